//! Karmada's Work: one for each object on each target, written so that Karmada and the built-in dispatcher
//! treat it alike.
//!
//! Our Works carry no finalizer. With one, deleting a Work or unjoining a cluster would delete the workload.

mod name;
mod resource;

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use thin_vec::ThinVec;

pub use self::{
    name::{karmada_name, names, unusual_names},
    resource::{Applied, Condition, Identifier, ManifestStatus, Resource, Status},
};
use crate::{
    kinds::{self, Kind, weights::WeightField},
    object::{
        Cluster, Digest, GroupKind, Json, Key, Name, ObjectId, Packed, PlanName,
        json::{ANNOTATIONS, LABELS, child},
        marks,
    },
    plan::Manifest,
};

pub const API_VERSION: &str = "work.karmada.io/v1alpha1";
pub const KIND: &str = "Work";
const NAMESPACE_PREFIX: &str = "karmada-es-";
const MANIFEST: &str = "/spec/workload/manifests/0";

/// Annotations: the digest of the plan's manifest, and the three ways in which a Work's may differ from it.
pub const DECLARED: &str = "homeward.dev/declared";
const REPLICAS: &str = "homeward.dev/start-replicas";
const PARKED: &str = "homeward.dev/parked";
const WEIGHTS: &str = "homeward.dev/traffic";
/// Annotations: the fields that are left to the member, and the digest of the manifest once it has their values.
const MEMBERS_FIELDS: &str = "homeward.dev/members-fields";
const WITH_MEMBERS_FIELDS: &str = "homeward.dev/digest-with-members-fields";

pub fn namespace(cluster: &Cluster) -> String {
    format!("{NAMESPACE_PREFIX}{cluster}")
}

pub fn id(cluster: &Cluster, name: &str) -> ObjectId {
    static WORK: LazyLock<GroupKind> = LazyLock::new(|| GroupKind::from_api_version(API_VERSION, KIND));
    ObjectId::new(WORK.clone(), &namespace(cluster), name)
}

/// All that decides a Work's content. A Work is rewritten only when this changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub plan: PlanName,
    pub declared: Digest,
    pub overwrite: bool,
    pub preserve: bool,
    pub suspended: bool,
    /// The member's replica count stands.
    pub retain_replicas: bool,
    /// The count that an autoscaled workload starts from, in place of the manifest's.
    pub replicas: Option<i64>,
    /// A CronJob that is kept suspended, because another copy is still active.
    pub parked: bool,
    /// The traffic weights that it has in place of the manifest's.
    pub weights: ThinVec<(WeightField, u8)>,
    /// The JSON pointers of the fields that are set on creation, and are the member's after that.
    pub members_fields: ThinVec<String>,
    /// Those of the fields that came from a decrypted value.
    pub hidden_fields: ThinVec<String>,
}

impl Shape {
    /// The object as it is to be on the member, before marks.
    pub fn content(&self, manifest: &Manifest) -> Value {
        let mut object = manifest.object.unpack();
        if let Some(replicas) = self.replicas {
            object.set("/spec/replicas", replicas);
        }
        if self.parked
            && let Some(stop) = Kind::of(&manifest.id.kind).stop
        {
            object.set(stop.field(), stop.value());
        }
        for (field, weight) in &self.weights {
            field.set(*weight, &mut object);
        }
        object
    }

    /// Whether both put the same object on the member. Their policies may differ.
    pub fn has_the_content_of(&self, other: &Self) -> bool {
        (self.declared, self.replicas, self.parked) == (other.declared, other.replicas, other.parked)
            && self.weights == other.weights
    }

    /// The Work named `name` that holds `object`, which comes from [`Self::content`].
    pub fn build(&self, mut object: Value, cluster: &Cluster, name: &str, installation: &str) -> Value {
        let digest = Digest::of(&object);
        object.set_annotation(marks::DIGEST, digest);
        mark(&mut object, cluster, name, installation);
        if self.overwrite {
            object.set_annotation(marks::CONFLICT_RESOLUTION, "overwrite");
        }
        if !self.hidden_fields.is_empty() {
            object.set_annotation(marks::DECRYPTED, self.hidden_fields.join(","));
        }
        if self.retain_replicas {
            object.set_label(marks::RETAIN_REPLICAS, "true");
        }
        let mut work = json!({
            "apiVersion": API_VERSION,
            "kind": KIND,
            "metadata": {
                "name": name,
                "namespace": namespace(cluster),
                "labels": {marks::INSTALLATION: installation, marks::PLAN: self.plan},
                "annotations": {DECLARED: self.declared},
            },
            "spec": {"suspendDispatching": self.suspended, "preserveResourcesOnDeletion": self.preserve},
        });
        work.set("/spec/workload/manifests", vec![object]);
        if let Some(replicas) = self.replicas {
            work.set_annotation(REPLICAS, replicas.to_string());
        }
        if self.parked {
            work.set_annotation(PARKED, "true");
        }
        if !self.weights.is_empty() {
            work.set_annotation(WEIGHTS, json!(self.weights).to_string());
        }
        if !self.members_fields.is_empty() {
            work.set_annotation(MEMBERS_FIELDS, self.members_fields.join(","));
        }
        work
    }

    /// Puts the member's values into a Work from [`Self::build`], for a dispatcher that would not keep them. The digest
    /// in its manifest stays as it is, so the member's object does not change.
    pub fn add_members_fields(&self, work: &mut Value, live: &Value) {
        let Some(manifest) = work.at_mut(MANIFEST).filter(|_| !self.members_fields.is_empty()) else { return };
        kinds::carry_over(manifest, live, &self.members_fields);
        let digest = Digest::of(&kinds::prune(manifest.clone()));
        work.set_annotation(WITH_MEMBERS_FIELDS, digest);
    }

    /// None if the Work is not as we wrote it.
    fn of(work: &Value, cluster: &Cluster, installation: &str) -> Option<Self> {
        let manifest = work.at(MANIFEST);
        let shape = Self {
            plan: work.label(marks::PLAN)?.into(),
            declared: Digest::parse(work.annotation(DECLARED)?)?,
            overwrite: manifest.annotation(marks::CONFLICT_RESOLUTION) == Some("overwrite"),
            preserve: work.flag("/spec/preserveResourcesOnDeletion"),
            suspended: work.flag("/spec/suspendDispatching"),
            retain_replicas: manifest.label(marks::RETAIN_REPLICAS) == Some("true"),
            replicas: work.annotation(REPLICAS).and_then(|replicas| replicas.parse().ok()),
            parked: work.annotation(PARKED).is_some(),
            weights: work.annotation(WEIGHTS).map_or(Ok(ThinVec::new()), serde_json::from_str).ok()?,
            members_fields: marks::list(work.annotation(MEMBERS_FIELDS)).into(),
            hidden_fields: marks::list(manifest.annotation(marks::DECRYPTED)).into(),
        };
        let mut marked = manifest.clone();
        mark(&mut marked, cluster, work.text("/metadata/name"), installation);
        let digest = work.annotation(WITH_MEMBERS_FIELDS).or(manifest.annotation(marks::DIGEST));
        let intact = marked == *manifest
            && digest.and_then(Digest::parse) == Some(Digest::of(&kinds::prune(marked)))
            && work.items("/spec/workload/manifests").len() == 1;
        intact.then_some(shape)
    }
}

/// The marks by which we know an object as ours, and without which Karmada reports no status for it.
pub fn mark(object: &mut Value, cluster: &Cluster, work: &str, installation: &str) {
    object.set_label(marks::INSTALLATION, installation);
    object.set_label(marks::MANAGED, "true");
    object.set_annotation(marks::WORK_NAME, work);
    object.set_annotation(marks::WORK_NAMESPACE, namespace(cluster));
    // For a workload it must be a number. Which one does not matter, since the digest tells versions apart.
    object.set_annotation(marks::GENERATION, "1");
}

/// A Work as it is on the hub.
#[derive(Debug)]
pub struct Work {
    pub cluster: Cluster,
    pub name: Name,
    /// Karmada's own Works may hold several.
    pub objects: Vec<ObjectId>,
    /// None if it is not this installation's.
    pub own: Option<Own>,
}

#[derive(Debug)]
pub struct Own {
    pub object: Packed,
    pub shape: Option<Shape>,
    pub plan: Option<PlanName>,
    pub suspended: bool,
    pub api_version: Name,
    /// What a member's copy carries once this has been applied.
    pub digest: Option<Digest>,
    /// Of the manifest with its marks.
    pub manifest_digest: Digest,
    pub status: Status,
    /// It is only in this process's memory so far. See [`Work::draft`].
    pub is_a_draft: bool,
}

impl Work {
    /// A new Work that the built-in dispatcher applies before the hub has it. The hub then gets it in one write, with
    /// its status. If the process dies in between, that is as if someone had deleted the Work: the object's record is
    /// stored already, and the next process writes the Work again.
    ///
    /// An update is never drafted. After a crash, the old Work would be applied over the new object.
    pub fn draft(
        manifest: &Manifest,
        shape: &Shape,
        cluster: &Cluster,
        name: &str,
        installation: &str,
    ) -> Option<Self> {
        let mut work = Self::parse(shape.build(shape.content(manifest), cluster, name, installation), installation)?;
        work.own.as_mut()?.is_a_draft = true;
        Some(work)
    }

    /// None for a Work outside the namespaces that are dispatched.
    pub fn parse(mut work: Value, installation: &str) -> Option<Self> {
        let cluster: Cluster = work.text("/metadata/namespace").strip_prefix(NAMESPACE_PREFIX)?.into();
        let mut objects: Vec<ObjectId> = work.items("/spec/workload/manifests").iter().map(ObjectId::of).collect();
        let name = work.text("/metadata/name").into();
        let own = (work.label(marks::INSTALLATION) == Some(installation)).then(|| {
            work.unset("/metadata/managedFields");
            let status = work.unset("/status").and_then(|status| Status::deserialize(status).ok());
            let manifest = work.at(MANIFEST);
            Own {
                shape: Shape::of(&work, &cluster, installation),
                plan: work.label(marks::PLAN).map(PlanName::from),
                suspended: work.flag("/spec/suspendDispatching"),
                api_version: manifest.text("/apiVersion").into(),
                digest: manifest.annotation(marks::DIGEST).and_then(Digest::parse),
                manifest_digest: Digest::of(manifest),
                status: status.unwrap_or_default(),
                is_a_draft: false,
                object: Packed::new(work),
            }
        });
        if own.is_some() {
            objects.truncate(1);
        }
        Some(Self { cluster, name, objects, own })
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.objects.iter().filter(|id| !id.is_every()).map(|id| id.on(&self.cluster))
    }
}

impl Own {
    pub fn manifest(&self) -> Value {
        self.object.unpack().at_mut(MANIFEST).map(Value::take).unwrap_or_default()
    }

    /// With its status, which an update would erase where that is no subresource.
    pub fn whole(&self) -> Value {
        let mut work = self.object.unpack();
        if self.status != Status::default() {
            work.set("/status", json!(self.status));
        }
        work
    }

    /// `replacement`, as an update of this Work. It keeps what others added, such as Karmada's permanent ID.
    pub fn update(&self, mut replacement: Value) -> Value {
        let mut work = self.whole();
        work.unset_keys(ANNOTATIONS, &[REPLICAS, PARKED, WEIGHTS, MEMBERS_FIELDS, WITH_MEMBERS_FIELDS]);
        for map in [LABELS, ANNOTATIONS] {
            for (key, value) in replacement.fields(map) {
                work.set(&child(map, key), value.clone());
            }
        }
        work.set("/spec", replacement.unset("/spec"));
        work
    }
}
