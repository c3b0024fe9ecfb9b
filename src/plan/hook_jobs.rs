//! Reads the Job of each of a plan's own hooks. `hooks.rs` is about the hooks of other tools.

use anyhow::Result;

use super::{
    discover::Draft,
    inputs::Inputs,
    manifests::{Manifests, Unparsed},
    procedure::HookJobs,
};
use crate::{
    git::Files,
    kinds,
    object::{GroupKind, Json, Packed, marks},
};

/// What is wrong with their files is added to `manifests`, which are those of the same plan.
pub fn read(draft: &Draft, inputs: &Inputs, files: &Files<'_>, manifests: &mut Manifests) -> Result<HookJobs> {
    let mut jobs = HookJobs::new();
    for (&index, file) in &inputs.hook_jobs {
        let parsed = Unparsed::read([file], files, manifests.without_a_key)?.parse();
        match &parsed.objects[..] {
            _ if !parsed.problems.is_empty() => {}
            [declared] if GroupKind::of(&declared.object()).is("batch", "Job") => {
                let mut job = kinds::prune(declared.object().into_owned());
                if job.text("/metadata/namespace").is_empty() {
                    job.set("/metadata/namespace", draft.namespace().unwrap_or("default"));
                }
                if !declared.hidden_fields.is_empty() {
                    job.set_annotation(marks::DECRYPTED, declared.hidden_fields.join(","));
                }
                jobs.insert(index, Packed::new(job));
            }
            // Even its kind may be encrypted.
            [] if !parsed.unread.is_empty() => {}
            _ => {
                let message = format!("{} must hold one Job and nothing else; list the rest in resources", file.path);
                manifests.problems.push(draft.problem(&format!("/spec/hooks/{index}/job"), message));
            }
        }
        manifests.problems.extend(parsed.problems);
        manifests.warnings.extend(parsed.warnings);
        manifests.not_run |= parsed.not_run;
    }
    Ok(jobs)
}
