//! The volume claims that a workload's pods mount, and those that a StatefulSet makes for them.

use std::ops::Range;

use serde_json::{Value, json};

use super::{neighbour::VOLUME_CLAIM, quantity, references::references};
use crate::object::{Json, ObjectId};

/// A StatefulSet may say that it has billions of replicas. No claim beyond these is looked at.
pub const MOST_REPLICAS: i64 = 500;

/// One claim that a workload mounts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub claim: ObjectId,
    /// For a claim that a StatefulSet makes: the name of its template, and the ordinal of its pod.
    pub made_from: Option<(String, i64)>,
}

impl Mount {
    /// A template's name stands for all the claims that are made from it.
    pub fn is_called(&self, name: &str) -> bool {
        *self.claim.name == *name || self.made_from.as_ref().is_some_and(|(template, _)| template == name)
    }
}

pub fn mounts(workload: &Value) -> Vec<Mount> {
    let named = references(workload).into_iter().filter(|reference| reference.id.kind == VOLUME_CLAIM.kind());
    let mut mounts: Vec<Mount> = named.map(|reference| Mount { claim: reference.id, made_from: None }).collect();
    let own = ObjectId::of(workload);
    for template in templates(workload).iter().map(|template| template.text("/metadata/name")) {
        for ordinal in ordinals(workload) {
            let name = format!("{template}-{}-{ordinal}", own.name);
            let claim = ObjectId::new(VOLUME_CLAIM.kind(), &own.namespace, &name);
            mounts.push(Mount { claim, made_from: Some((template.into(), ordinal)) });
        }
    }
    mounts
}

fn templates(workload: &Value) -> &[Value] {
    if ObjectId::of(workload).kind.is("apps", "StatefulSet") {
        workload.items("/spec/volumeClaimTemplates")
    } else {
        &[]
    }
}

fn ordinals(set: &Value) -> Range<i64> {
    let first = set.int("/spec/ordinals/start").unwrap_or(0);
    first..first.saturating_add(set.int("/spec/replicas").unwrap_or(1).min(MOST_REPLICAS))
}

/// The claim as the StatefulSet's controller would make it. That controller uses one which is there already.
pub fn claim_from_template(set: &Value, mount: &Mount) -> Option<Value> {
    let (name, _) = mount.made_from.as_ref()?;
    let template = templates(set).iter().find(|template| template.text("/metadata/name") == name)?;
    let metadata = json!({"name": mount.claim.name, "namespace": mount.claim.namespace});
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
    claim.set("/spec", template.at("/spec").clone());
    for (key, value) in template.fields("/metadata/labels").chain(set.fields("/spec/selector/matchLabels")) {
        claim.set_label(key, value.text(""));
    }
    for (key, value) in template.fields("/metadata/annotations") {
        claim.set_annotation(key, value.text(""));
    }
    Some(claim)
}

/// Such a claim has no file system.
pub fn is_a_block_device(claim: &Value) -> bool {
    claim.text("/spec/volumeMode") == "Block"
}

/// In bytes: what it has been given, or what it asks for if that is more.
pub fn capacity(claim: &Value) -> Option<u64> {
    ["/status/capacity/storage", "/spec/resources/requests/storage"]
        .into_iter()
        .filter_map(|field| quantity::whole_units(claim.at(field)))
        .max()
}

pub fn has_access_mode(claim: &Value, mode: &str) -> bool {
    claim.items("/spec/accessModes").iter().any(|has| has == mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set() -> Value {
        let yaml = "
            apiVersion: apps/v1
            kind: StatefulSet
            metadata: {name: db, namespace: shop}
            spec:
              replicas: 2
              ordinals: {start: 3}
              selector: {matchLabels: {app: db}}
              template: {spec: {volumes: [{name: shared, persistentVolumeClaim: {claimName: backups}}]}}
              volumeClaimTemplates:
                - {metadata: {name: data}, spec: {resources: {requests: {storage: 1.5Gi}}}}";
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn a_stateful_set_mounts_what_it_names_and_a_claim_for_each_pod() {
        let names: Vec<String> = mounts(&set()).iter().map(|mount| mount.claim.name.to_string()).collect();
        assert_eq!(names, ["backups", "data-db-3", "data-db-4"]);
    }

    #[test]
    fn a_claim_from_a_template_has_the_labels_of_the_selector() {
        let claim = claim_from_template(&set(), &mounts(&set())[1]).unwrap();
        assert_eq!(claim["metadata"], json!({"name": "data-db-3", "namespace": "shop", "labels": {"app": "db"}}));
        assert_eq!(capacity(&claim), Some(3 << 29));
    }
}
