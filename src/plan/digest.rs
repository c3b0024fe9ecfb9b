//! The digest by which a plan's version is recognised.
//!
//! It is stored on the hub. If a later release gave the same files another digest, an upgrade would take every plan
//! for a new version, and roll it out again. So the digest is not of [`Version`] as it happens to be declared, but of
//! the frozen forms in this file.
//!
//! Each form takes its struct apart without `..`, so a new field does not compile until it is dealt with here. Add it
//! to the end of its form with `skip_serializing_if`, so that only the plans that use it get a new digest.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::{
    procedure::Procedure,
    rollout::{Cutover, Eviction, Rate, Rollout, Share},
    spec::{ConflictResolution, EvictionPolicy, Namespaces, OnFailure, OnTimeout, Retire, VolumeData, WindowKind},
    version::{
        Claim, Exit, HelmRelease, Manifest, Origin, Pause, Policy, Source, Suspension, Version, Want, Weight, Writes,
    },
    window::Written,
};
use crate::{
    kinds::{Kind, KindRule},
    object::{Cluster, Digest, Key, PlanName},
};

pub fn of(version: &Version) -> Digest {
    Digest::of(&VersionForm::of(version))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VersionForm<'a> {
    /// Always zero.
    digest: Digest,
    source: Option<SourceForm<'a>>,
    targets: BTreeMap<&'a Cluster, PolicyForm>,
    policy: PolicyForm,
    propagate_deps: bool,
    suspension: &'a Suspension,
    rollout: RolloutForm<'a>,
    claims: BTreeMap<&'a Key, ClaimForm<'a>>,
    manifests: &'a BTreeMap<Digest, Manifest>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    helm_releases: &'a [HelmRelease],
    #[serde(skip_serializing_if = "Option::is_none")]
    procedure: Option<&'a Procedure>,
}

impl<'a> VersionForm<'a> {
    fn of(version: &'a Version) -> Self {
        let Version {
            digest: _,
            source,
            targets,
            policy,
            propagate_deps,
            suspension,
            rollout,
            claims,
            manifests,
            helm_releases,
            procedure,
        } = version;
        Self {
            digest: Digest::default(),
            source: source.as_ref().map(SourceForm::of),
            targets: targets.iter().map(|(cluster, policy)| (cluster, PolicyForm::of(*policy))).collect(),
            policy: PolicyForm::of(*policy),
            propagate_deps: *propagate_deps,
            suspension,
            rollout: RolloutForm::of(rollout),
            claims: claims.iter().map(|(key, claim)| (key, ClaimForm::of(key, claim))).collect(),
            manifests,
            helm_releases,
            procedure: procedure.as_deref(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SourceForm<'a> {
    cluster: &'a Cluster,
    retire: Retire,
    volume_data: Option<VolumeData>,
}

impl<'a> SourceForm<'a> {
    fn of(&Source { ref cluster, retire, volume_data }: &'a Source) -> Self {
        Self { cluster, retire, volume_data }
    }
}

#[derive(Serialize)]
struct PolicyForm {
    conflict: ConflictResolution,
    exit: Exit,
}

impl PolicyForm {
    fn of(Policy { conflict, exit }: Policy) -> Self {
        Self { conflict, exit }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClaimForm<'a> {
    want: Want,
    origin: Origin,
    api_version: &'a str,
    conflict: ConflictResolution,
    exit: Exit,
    disposable: bool,
    ignore_health: bool,
    autoscaled: bool,
    wave: u32,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ignored_fields: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    runs_hook: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a KindRule>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pauses: &'a [Pause],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    hidden_fields: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    writes: Option<&'a Writes>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    weights: &'a [Weight],
}

impl<'a> ClaimForm<'a> {
    fn of(key: &Key, claim: &'a Claim) -> Self {
        let &Claim {
            want,
            origin,
            ref api_version,
            conflict,
            exit,
            disposable,
            ignore_health,
            autoscaled,
            wave,
            ref ignored_fields,
            runs_hook,
            ref rule,
            ref pauses,
            ref hidden_fields,
            ref writes,
            ref weights,
            // These follow from the manifests.
            sync_wave: _,
            scaled_by_keda: _,
        } = claim;
        // Format 1 stopped no custom resource, and the same files have to give the same digest.
        let want = if want == Want::Stopped && Kind::of(&key.id.kind).is_custom() { Want::Intact } else { want };
        Self {
            want,
            origin,
            api_version,
            conflict,
            exit,
            disposable,
            ignore_health,
            autoscaled,
            wave,
            ignored_fields,
            runs_hook,
            rule: rule.as_deref(),
            pauses,
            hidden_fields,
            writes: writes.as_deref(),
            weights,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutForm<'a> {
    waves: &'a BTreeMap<Cluster, u32>,
    cutover: CutoverForm,
    windows: Vec<WindowForm<'a>>,
    depends_on: &'a BTreeSet<PlanName>,
    health_timeout: Duration,
    on_failure: OnFailure,
    eviction: Option<EvictionForm<'a>>,
}

#[derive(Serialize)]
struct CutoverForm {
    manual: bool,
    delay: Duration,
}

impl<'a> RolloutForm<'a> {
    fn of(rollout: &'a Rollout) -> Self {
        let Rollout { waves, cutover, windows, depends_on, health_timeout, on_failure, eviction } = rollout;
        let Cutover { manual, delay } = *cutover;
        Self {
            waves,
            cutover: CutoverForm { manual, delay },
            windows: windows.iter().map(|window| WindowForm::of(&window.written)).collect(),
            depends_on,
            health_timeout: *health_timeout,
            on_failure: *on_failure,
            eviction: eviction.as_ref().map(EvictionForm::of),
        }
    }
}

#[derive(Serialize)]
struct WindowForm<'a> {
    kind: WindowKind,
    schedule: &'a str,
    duration: Duration,
    zone: &'a str,
}

impl<'a> WindowForm<'a> {
    fn of(&Written { kind, ref schedule, duration, ref zone }: &'a Written) -> Self {
        Self { kind, schedule, duration, zone }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EvictionForm<'a> {
    policy: EvictionPolicy,
    rate: RateForm,
    max_unavailable: Share,
    local_storage_pods: bool,
    volume_claim_pods: bool,
    namespaces: NamespacesForm<'a>,
    timeout: Duration,
    on_timeout: OnTimeout,
}

#[derive(Serialize)]
struct RateForm {
    interval: Duration,
    burst: u32,
}

#[derive(Serialize)]
struct NamespacesForm<'a> {
    include: &'a [String],
    exclude: &'a [String],
}

impl<'a> EvictionForm<'a> {
    fn of(eviction: &'a Eviction) -> Self {
        let &Eviction {
            policy,
            rate: Rate { interval, burst },
            max_unavailable,
            local_storage_pods,
            volume_claim_pods,
            namespaces: Namespaces { ref include, ref exclude },
            timeout,
            on_timeout,
        } = eviction;
        let rate = RateForm { interval, burst };
        let namespaces = NamespacesForm { include, exclude };
        Self { policy, rate, max_unavailable, local_storage_pods, volume_claim_pods, namespaces, timeout, on_timeout }
    }
}
