//! Argo CD's sync waves, and its hooks and Helm's.
//!
//! To the tool that a move comes from, the application is installed already. Its install hooks, such as a Job that
//! seeds a database, would run again on live data. So a hook that runs something is left out unless it says otherwise.

use serde_json::Value;

use crate::{
    kinds::{Kind, Tier},
    object::{GroupKind, Json, ObjectId, marks},
    words::one_line,
};

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
/// All that this module reads.
pub const ANNOTATIONS: [&str; 4] = [SYNC_WAVE, ARGO_HOOK, HELM_HOOK, HELM_WEIGHT];

/// When an object is applied, beside the others of its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncWave {
    phase: Phase,
    number: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Before,
    During,
    After,
    /// It is for a test, a failure, a rollback or a deletion.
    Never,
}

struct Hook<'a> {
    tool: &'static str,
    events: &'a str,
    phase: Phase,
}

impl<'a> Hook<'a> {
    /// Argo CD ignores Helm's annotation on an object that has its own.
    fn of(object: &'a Value) -> Option<Self> {
        let argo = object.annotation(ARGO_HOOK).map(|events| ("Argo CD", events));
        let (tool, events) = argo.or(object.annotation(HELM_HOOK).map(|events| ("Helm", events)))?;
        let phase = events.split(',').map(|event| phase_of(event.trim())).min()?;
        Some(Self { tool, events, phase })
    }
}

fn phase_of(event: &str) -> Phase {
    match event {
        "PreSync" | "pre-install" | "pre-upgrade" | "crd-install" => Phase::Before,
        "Sync" => Phase::During,
        "PostSync" | "post-install" | "post-upgrade" => Phase::After,
        _ => Phase::Never,
    }
}

pub fn is_a_hook(object: &Value) -> bool {
    Hook::of(object).is_some()
}

pub fn never_runs(object: &Value) -> bool {
    Hook::of(object).is_some_and(|hook| hook.phase == Phase::Never)
}

/// Removes the events that are no part of an install from a hook of Helm's.
pub fn keep_install_events(object: &mut Value) {
    let Some(events) = object.annotation(HELM_HOOK) else { return };
    let kept: Vec<&str> = events.split(',').filter(|event| phase_of(event.trim()) != Phase::Never).collect();
    object.set_annotation(HELM_HOOK, kept.join(","));
}

/// Other hooks, such as a Secret or a ServiceAccount, only use the annotation to be there in time.
fn runs_something(object: &Value) -> bool {
    let kind = GroupKind::of(object);
    kind.is("batch", "Job") || kind.is("", "Pod") || kind.is("argoproj.io", "Workflow")
}

/// `is_asked_for` says that the object has the annotation by which a hook runs all the same.
pub fn is_left_out(object: &Value, is_asked_for: bool) -> bool {
    Hook::of(object).is_some_and(|hook| hook.phase == Phase::Never || (runs_something(object) && !is_asked_for))
}

/// What `validate` says of a hook, or of a wave that is no number.
pub fn remark(object: &Value, is_asked_for: bool) -> Option<String> {
    let id = ObjectId::of(object);
    let Some(Hook { tool, events, phase }) = Hook::of(object) else {
        let is_garbled = object.annotation(SYNC_WAVE).is_some_and(|wave| wave.trim().parse::<i64>().is_err());
        return is_garbled.then(|| format!("the sync wave of {id} is not a whole number, so it is taken as 0"));
    };
    let outcome = if phase == Phase::Never {
        "it is left out".into()
    } else if !runs_something(object) {
        "it is applied like any other object".into()
    } else if is_asked_for {
        "it runs once on each target".into()
    } else {
        format!("it is left out, since it would run on live data; to run it, annotate it with {}: run", marks::HOOK)
    };
    Some(format!("{id} is a hook of {tool}'s ({}), and {outcome}", one_line(events)))
}

/// None for what all waves need: a Namespace, or a CRD that names no wave.
pub fn sync_wave(object: &Value) -> Option<SyncWave> {
    let id = ObjectId::of(object);
    let hook = Hook::of(object);
    let written = object.annotation(SYNC_WAVE).or(object.annotation(HELM_WEIGHT).filter(|_| hook.is_some()));
    if id.is_namespace() || (Kind::of(&id.kind).tier == Tier::Foundation && written.is_none()) {
        return None;
    }
    let number = written.and_then(|number| number.trim().parse().ok()).unwrap_or(0);
    Some(SyncWave { phase: hook.map_or(Phase::During, |hook| hook.phase), number })
}
