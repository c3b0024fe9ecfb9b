//! A plan after rendering: one claim for each object on each cluster. These types are stored on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use thin_vec::ThinVec;

use super::{
    procedure::Procedure,
    rollout::Rollout,
    spec::{ConflictResolution, Retire, VolumeCopy, VolumeData, is_default},
};
use crate::{
    kinds::{self, Kind, KindRule, Reference, neighbour::VOLUME_CLAIM, weights::WeightField},
    object::{Cluster, Digest, Json, Key, ObjectId, Packed},
};

/// What a plan wants of one copy of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Want {
    /// On a target: this manifest.
    Run(Digest),
    /// On a target that another tool deploys: there, and healthy.
    Observed,
    /// On a source: as it was.
    Intact,
    Stopped,
    Absent,
}

/// What happens to a copy when its last claim goes. A later variant changes less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Exit {
    /// Back to the baseline.
    #[default]
    Revert,
    /// A target is left running. A source is restored.
    Preserve,
    /// A target is left running, and a source retired.
    Finalize,
}

/// Why a plan claims an object. Where claims meet, the first variant supplies the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    /// It is in Git.
    Declared,
    /// It is a dependency, copied from the source.
    Copied,
    /// It is a volume claim that a declared StatefulSet would make. One that is there already is used as it is.
    Templated,
    /// It is the Namespace of a declared object.
    Implied,
    /// Only a few of its fields are borrowed: it is a manager that is paused, or a route whose weights move.
    Borrowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub want: Want,
    pub origin: Origin,
    pub api_version: Arc<str>,
    pub conflict: ConflictResolution,
    pub exit: Exit,
    /// The object says `on-removal: delete`.
    pub disposable: bool,
    pub ignore_health: bool,
    /// An autoscaler in the plan owns its replicas.
    pub autoscaled: bool,
    pub wave: u32,
    /// The JSON pointers of the fields that are set on creation, and are the member's after that.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub ignored_fields: ThinVec<String>,
    /// The place of its sync wave among those of the plan, from 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_wave: u32,
    /// It is another tool's hook, and says to run all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runs_hook: bool,
    /// A KEDA ScaledObject in the plan owns its replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scaled_by_keda: bool,
    /// The plan's rule for its kind. It is here so that it outlasts the plan's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Arc<KindRule>>,
    /// These are applied before the plan's source goes down, whatever else is wanted of the object.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub pauses: ThinVec<Pause>,
    /// The JSON pointers of the fields that came from a decrypted value, and so are never shown. `*` is every item.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub hidden_fields: ThinVec<String>,
    /// Set for a workload that mounts volume claims, if its plan copies them. It is here so that going back has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes: Option<Arc<Writes>>,
    /// These move with the plan's traffic, whatever else is wanted of the object.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub weights: ThinVec<Weight>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weight {
    /// The cluster whose share of the traffic the field holds.
    pub side: Cluster,
    pub field: WeightField,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writes {
    /// The names of the volume claims that move with the workload.
    pub claims: Vec<String>,
    pub copy: VolumeCopy,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    /// Lower ones are applied first, and undone last.
    pub order: u32,
    /// A merge patch, or a list of JSON 6902 operations.
    pub patch: Packed,
    /// The source whose manager Homeward has found by itself. None for a pause that is in Git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_for: Option<Key>,
}

impl Claim {
    pub fn new(want: Want, origin: Origin, api_version: &str, policy: Policy) -> Self {
        Self {
            want,
            origin,
            api_version: api_version.into(),
            conflict: policy.conflict,
            exit: policy.exit,
            disposable: false,
            ignore_health: false,
            autoscaled: false,
            wave: 0,
            ignored_fields: ThinVec::new(),
            sync_wave: 0,
            runs_hook: false,
            scaled_by_keda: false,
            rule: None,
            pauses: ThinVec::new(),
            hidden_fields: ThinVec::new(),
            writes: None,
            weights: ThinVec::new(),
        }
    }

    pub fn is_source(&self) -> bool {
        matches!(self.want, Want::Intact | Want::Stopped | Want::Absent)
    }

    /// Whether it is on a target that Homeward writes to.
    pub fn is_applied(&self) -> bool {
        matches!(self.want, Want::Run(_))
    }

    /// Whether it comes from what is on the source, and is not in Git.
    pub fn is_added_by_admission(&self) -> bool {
        let is_a_found_manager = self.origin == Origin::Borrowed
            && self.weights.is_empty()
            && self.pauses.iter().all(|pause| pause.found_for.is_some());
        self.origin == Origin::Copied || is_a_found_manager
    }

    /// Whether it pauses the object, or moves weights of it.
    pub fn borrows_fields(&self) -> bool {
        !self.pauses.is_empty() || !self.weights.is_empty()
    }

    /// The volume claims that move with the workload `id`, which this is a claim on.
    pub fn volumes<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = ObjectId> + 'a {
        let names = self.writes.iter().flat_map(|writes| &writes.claims);
        names.map(|name| ObjectId::new(VOLUME_CLAIM.kind(), &id.namespace, name))
    }

    pub fn is_autoscaled(&self) -> bool {
        self.autoscaled || self.scaled_by_keda
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub conflict: ConflictResolution,
    pub exit: Exit,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suspension {
    #[default]
    None,
    All,
    Clusters(BTreeSet<Cluster>),
}

impl Suspension {
    pub fn covers(&self, cluster: &Cluster) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Clusters(clusters) => clusters.contains(cluster),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub cluster: Cluster,
    pub retire: Retire,
    pub volume_data: Option<VolumeData>,
}

/// Everything that a plan asks for at one commit. It does not depend on the plan's name or on file names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// Of what Git holds. Copied dependencies do not change it.
    pub digest: Digest,
    pub source: Option<Source>,
    pub targets: BTreeMap<Cluster, Policy>,
    /// For clusters that are not targets.
    pub policy: Policy,
    pub propagate_deps: bool,
    pub suspension: Suspension,
    pub rollout: Rollout,
    pub claims: BTreeMap<Key, Claim>,
    /// Each once, however many clusters run it.
    pub manifests: BTreeMap<Digest, Manifest>,
    /// The releases whose Secrets are copied from the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub helm_releases: Vec<HelmRelease>,
    /// None if it has no traffic, check or hook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub procedure: Option<Arc<Procedure>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HelmRelease {
    pub namespace: String,
    pub name: String,
    /// The plan names it. That of a chart need not have been installed with Helm.
    pub required: bool,
}

impl Version {
    pub fn policy_on(&self, cluster: &Cluster) -> Policy {
        self.targets.get(cluster).copied().unwrap_or(self.policy)
    }

    pub fn retires(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.retire != Retire::Keep)
    }

    /// The lowest wave that a target is in. Waves need not be numbered from 0.
    pub fn first_wave(&self) -> u32 {
        self.targets.keys().map(|target| self.rollout.wave(target)).min().unwrap_or(0)
    }

    pub fn manifest(&self, claim: &Claim) -> Option<&Manifest> {
        let Want::Run(digest) = claim.want else { return None };
        self.manifests.get(&digest)
    }

    /// The targets that another tool deploys.
    pub fn observed(&self) -> BTreeSet<&Cluster> {
        self.claims.iter().filter(|(_, claim)| claim.want == Want::Observed).map(|(key, _)| &key.cluster).collect()
    }

    pub fn moves_traffic(&self) -> bool {
        !self.claims.is_empty() && self.procedure.as_ref().is_some_and(|procedure| procedure.moves_traffic())
    }

    /// The claim on an object whose fields are to be borrowed. Unless the plan declares the object, that is all it wants.
    pub fn borrow_from(&mut self, key: Key, api_version: &str) -> &mut Claim {
        let only_borrowed =
            Claim { ignore_health: true, ..Claim::new(Want::Intact, Origin::Borrowed, api_version, self.policy) };
        self.claims.entry(key).or_insert(only_borrowed)
    }

    /// Wants `manifest` on `cluster`, under that cluster's policies.
    pub fn run(&mut self, cluster: &Cluster, manifest: &Manifest, origin: Origin) -> &mut Claim {
        let claim = Claim::new(Want::Run(manifest.digest), origin, &manifest.api_version, self.policy_on(cluster));
        let claim = Claim { wave: self.rollout.wave(cluster), ..claim };
        self.manifests.entry(manifest.digest).or_insert_with(|| manifest.clone());
        self.claims.entry(manifest.id.on(cluster)).insert_entry(claim).into_mut()
    }
}

/// An object as it is to be applied, with the facts about it that the planner needs at hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
pub struct Manifest(Arc<Facts>);

#[derive(Debug)]
pub struct Facts {
    pub object: Packed,
    pub digest: Digest,
    pub id: ObjectId,
    pub api_version: String,
    pub replicas: Option<i64>,
    /// It runs no pods, as declared.
    pub stopped: bool,
    /// A StatefulSet that deletes the claims of the replicas that it loses.
    pub sheds_volumes: bool,
    pub references: Vec<Reference>,
}

impl Manifest {
    pub fn new(object: Value) -> Self {
        Self::with_facts(Packed::of(&object), &object)
    }

    pub fn namespace(name: &str) -> Self {
        Self::new(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
    }

    /// `packed` and `object` have the same content.
    fn with_facts(packed: Packed, object: &Value) -> Self {
        let id = ObjectId::of(object);
        Self(Arc::new(Facts {
            digest: packed.digest(),
            object: packed,
            api_version: object.text("/apiVersion").into(),
            replicas: object.int("/spec/replicas"),
            stopped: Kind::of(&id.kind).stop.is_some_and(|stop| stop.is_set(object)),
            sheds_volumes: kinds::deletes_volumes(object, "whenScaled"),
            references: kinds::references(object),
            id,
        }))
    }
}

impl From<Packed> for Manifest {
    fn from(packed: Packed) -> Self {
        let object = packed.unpack();
        Self::with_facts(packed, &object)
    }
}

impl From<Manifest> for Packed {
    fn from(manifest: Manifest) -> Self {
        manifest.object.clone()
    }
}

impl std::ops::Deref for Manifest {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Manifest {}
