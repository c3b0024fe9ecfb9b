//! The annotations with which a manifest instructs Homeward. They are taken out, and never reach a cluster.

use serde_json::Value;

use super::{spec::ConflictResolution, types::Flaw};
use crate::{
    object::{
        Json,
        json::{ANNOTATIONS, child},
        marks,
    },
    words::some,
};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Instructions {
    pub conflict: Option<ConflictResolution>,
    pub preserve: Option<bool>,
    pub ignore_health: bool,
    pub ignored_fields: Vec<String>,
    /// It is another tool's hook, and is to run all the same.
    pub runs_hook: bool,
}

const KNOWN: [&str; 5] = [marks::HOOK, marks::ON_REMOVAL, marks::HEALTH, marks::CIPHERTEXT, marks::IGNORE_FIELDS];

pub fn take_instructions(object: &mut Value, flaws: &mut Vec<Flaw>) -> Instructions {
    use ConflictResolution::{Abort, Overwrite};
    if !object.has(ANNOTATIONS) {
        return Instructions::default();
    }
    let instructions = Instructions {
        conflict: take(object, marks::CONFLICT_RESOLUTION, &[("overwrite", Overwrite), ("abort", Abort)], flaws),
        preserve: take(object, marks::ON_REMOVAL, &[("preserve", true), ("delete", false)], flaws),
        ignore_health: take(object, marks::HEALTH, &[("ignore", ())], flaws).is_some(),
        ignored_fields: take_pointers(object, flaws),
        runs_hook: take(object, marks::HOOK, &[("run", ())], flaws).is_some(),
    };
    // The search for ciphertext has obeyed this one already.
    take(object, marks::CIPHERTEXT, &[("allow", ())], flaws);
    // A misspelt `on-removal: preserve` would otherwise end in a deletion.
    let written_by_us = [marks::DIGEST, marks::STAMP, marks::PAUSED, marks::DECRYPTED, marks::RETAINED];
    let ours = object.fields(ANNOTATIONS).map(|(key, _)| key).filter(|key| key.starts_with("homeward.dev/"));
    for key in ours.filter(|key| !written_by_us.contains(&key.as_str())) {
        let message = format!("unknown annotation; Homeward's are {}", some(KNOWN, KNOWN.len()));
        flaws.push(Flaw::new(&child(ANNOTATIONS, key), message));
    }
    instructions
}

fn take<T: Copy>(object: &mut Value, key: &str, choices: &[(&str, T)], flaws: &mut Vec<Flaw>) -> Option<T> {
    let pointer = child(ANNOTATIONS, key);
    let value = object.unset(&pointer)?;
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.text("")));
    if chosen.is_none() {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        flaws.push(Flaw::new(&pointer, format!("unknown value; use {}", names.join(" or "))));
    }
    chosen.map(|(_, choice)| *choice)
}

fn take_pointers(object: &mut Value, flaws: &mut Vec<Flaw>) -> Vec<String> {
    let at = child(ANNOTATIONS, marks::IGNORE_FIELDS);
    let mut pointers = marks::list(object.unset(&at).as_ref().and_then(Value::as_str));
    pointers.sort();
    pointers.dedup();
    for pointer in &pointers {
        if json_patch::jsonptr::Pointer::parse(pointer).is_err() || pointer.ends_with('/') || pointer.contains('*') {
            flaws
                .push(Flaw::new(&at, "list JSON pointers with commas, such as /spec/replicas; write / in a key as ~1"));
        } else if is_homewards_to_keep(pointer) {
            flaws.push(Flaw::new(
                &at,
                format!("{pointer} cannot be ignored; name one label, annotation or other field"),
            ));
        }
    }
    pointers
}

/// The object's identity, and the labels and annotations by which it is known as ours.
fn is_homewards_to_keep(pointer: &str) -> bool {
    match pointer.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["metadata", "labels" | "annotations", key] => key.contains("homeward.dev~1") || key.contains("karmada.io~1"),
        ["apiVersion" | "kind" | "metadata" | "status", ..] => true,
        _ => false,
    }
}
