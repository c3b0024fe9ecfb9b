//! The other objects that an object names: what its pods need, its volumes, and what it scales.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{by_products::IN_EVERY_NAMESPACE, fields::is_generated_pull_secret, neighbour::AUTOSCALER, table::Kind};
use crate::object::{GroupKind, Json, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub id: ObjectId,
    /// The object works without it.
    pub optional: bool,
}

/// A place that names another object: the path to the reference (`*` is every element), its kind, and its name field.
type Place = (&'static str, &'static str, &'static str);

const IN_CONTAINER: [Place; 4] = [
    ("env/*/valueFrom/configMapKeyRef", "ConfigMap", "name"),
    ("env/*/valueFrom/secretKeyRef", "Secret", "name"),
    ("envFrom/*/configMapRef", "ConfigMap", "name"),
    ("envFrom/*/secretRef", "Secret", "name"),
];

const IN_POD: [Place; 17] = [
    ("", "ServiceAccount", "serviceAccountName"),
    ("", "ServiceAccount", "serviceAccount"),
    ("imagePullSecrets/*", "Secret", "name"),
    ("volumes/*/configMap", "ConfigMap", "name"),
    ("volumes/*/secret", "Secret", "secretName"),
    ("volumes/*/projected/sources/*/configMap", "ConfigMap", "name"),
    ("volumes/*/projected/sources/*/secret", "Secret", "name"),
    ("volumes/*/persistentVolumeClaim", "PersistentVolumeClaim", "claimName"),
    ("volumes/*/azureFile", "Secret", "secretName"),
    ("volumes/*/csi/nodePublishSecretRef", "Secret", "name"),
    ("volumes/*/cephfs/secretRef", "Secret", "name"),
    ("volumes/*/cinder/secretRef", "Secret", "name"),
    ("volumes/*/flexVolume/secretRef", "Secret", "name"),
    ("volumes/*/iscsi/secretRef", "Secret", "name"),
    ("volumes/*/rbd/secretRef", "Secret", "name"),
    ("volumes/*/scaleIO/secretRef", "Secret", "name"),
    ("volumes/*/storageos/secretRef", "Secret", "name"),
];

fn select<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    path.split('/').filter(|step| !step.is_empty()).fold(vec![root], |found, step| match step {
        "*" => found.into_iter().flat_map(|value| value.items("")).collect(),
        field => found.into_iter().filter_map(|value| value.get(field)).collect(),
    })
}

/// Every object that `object` names, less those that each cluster makes for itself.
pub fn references(object: &Value) -> Vec<Reference> {
    let own = ObjectId::of(object);
    let mut found: BTreeMap<ObjectId, bool> = BTreeMap::new();
    let mut look = |root: &Value, (path, kind, field): Place| {
        for reference in select(root, path) {
            let name = reference.get(field).and_then(Value::as_str).unwrap_or_default();
            // A kubelet only warns about a missing pull secret.
            let optional = reference.flag("/optional") || path.starts_with("imagePullSecrets");
            let generated = match kind {
                "ConfigMap" => IN_EVERY_NAMESPACE.contains(&name),
                "Secret" => own.kind.is("", "ServiceAccount") && is_generated_pull_secret(reference, &own.name),
                _ => (kind, name) == ("ServiceAccount", "default"),
            };
            if !name.is_empty() && !name.contains('/') && !generated {
                *found.entry(ObjectId::new(GroupKind::new("", kind), &own.namespace, name)).or_insert(true) &= optional;
            }
        }
    };
    if let Some(pod) = Kind::of(&own.kind).pod.map(|pod| object.at(pod)) {
        IN_POD.into_iter().for_each(|place| look(pod, place));
        for list in ["containers/*", "initContainers/*", "ephemeralContainers/*"] {
            for container in select(pod, list) {
                IN_CONTAINER.into_iter().for_each(|place| look(container, place));
            }
        }
    } else if own.kind.is("networking.k8s.io", "Ingress") {
        look(object, ("spec/tls/*", "Secret", "secretName"));
    } else if own.kind.is("", "ServiceAccount") {
        look(object, ("imagePullSecrets/*", "Secret", "name"));
    }
    // A StatefulSet's claim template replaces a pod volume of the same name, so that claim is never used.
    for volume in object.items("/spec/template/spec/volumes") {
        if object.items("/spec/volumeClaimTemplates").iter().any(|t| t.at("/metadata/name") == volume.at("/name")) {
            let name = volume.text("/persistentVolumeClaim/claimName");
            found.remove(&ObjectId::new(GroupKind::new("", "PersistentVolumeClaim"), &own.namespace, name));
        }
    }
    found.into_iter().map(|(id, optional)| Reference { id, optional }).collect()
}

pub fn can_be_named_by_a_pod(kind: &GroupKind) -> bool {
    kind.group.is_empty() && ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"].contains(&&*kind.kind)
}

/// Whether the object's pods keep data in a volume claim.
pub fn mounts_volume(object: &Value) -> bool {
    Kind::of(&GroupKind::of(object)).pod.is_some_and(|pod| {
        !object.items("/spec/volumeClaimTemplates").is_empty()
            || !select(object.at(pod), "volumes/*/persistentVolumeClaim").is_empty()
    })
}

/// Whether a StatefulSet deletes its volume claims on `event`, which is `whenScaled` or `whenDeleted`.
pub fn deletes_volumes(object: &Value, event: &str) -> bool {
    !object.items("/spec/volumeClaimTemplates").is_empty()
        && object.at("/spec/persistentVolumeClaimRetentionPolicy").get(event).is_some_and(|policy| policy == "Delete")
}

/// Whether traffic enters the cluster through it, and so has to be moved by someone.
pub fn takes_traffic(object: &Value) -> bool {
    let kind = GroupKind::of(object);
    match (&*kind.group, &*kind.kind) {
        ("", "Service") => object.text("/spec/type") == "LoadBalancer",
        ("gateway.networking.k8s.io", kind) => kind == "Gateway" || kind.ends_with("Route"),
        ("traefik.io" | "traefik.containo.us", kind) => kind.starts_with("IngressRoute"),
        ("networking.k8s.io", "Ingress")
        | ("networking.istio.io", "VirtualService")
        | ("projectcontour.io", "HTTPProxy")
        | ("route.openshift.io", "Route") => true,
        _ => false,
    }
}

/// The workload whose replicas a HorizontalPodAutoscaler owns.
pub fn scale_target(object: &Value) -> Option<ObjectId> {
    if !object.has("/spec/scaleTargetRef") || GroupKind::of(object) != AUTOSCALER.kind() {
        return None;
    }
    let target = object.at("/spec/scaleTargetRef");
    let api_version = Some(target.text("/apiVersion")).filter(|version| !version.is_empty()).unwrap_or("apps/v1");
    let kind = GroupKind::from_api_version(api_version, target.text("/kind"));
    Some(ObjectId::new(kind, object.text("/metadata/namespace"), target.text("/name")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(yaml: &str) -> Vec<String> {
        let found = references(&serde_saphyr::from_str(yaml).unwrap());
        found.iter().map(|r| format!("{}{}", r.id, if r.optional { "?" } else { "" })).collect()
    }

    #[test]
    fn every_way_that_a_pod_names_an_object_is_found() {
        let found = names(
            "
            apiVersion: batch/v1
            kind: CronJob
            metadata: {name: report, namespace: n1}
            spec: {jobTemplate: {spec: {template: {spec: {
              serviceAccountName: runner,
              imagePullSecrets: [{name: pull}],
              initContainers: [{envFrom: [{configMapRef: {name: from}}, {secretRef: {name: from, optional: true}}]}],
              containers: [{env: [
                {valueFrom: {configMapKeyRef: {name: key, optional: true}}},
                {valueFrom: {secretKeyRef: {name: both, optional: true}}}]}],
              volumes: [
                {configMap: {name: volume}}, {secret: {secretName: both}},
                {projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {secret: {name: projected}}]}},
                {csi: {nodePublishSecretRef: {name: csi}}}, {azureFile: {secretName: azure}},
                {rbd: {secretRef: {name: rbd}}}, {persistentVolumeClaim: {claimName: data}}]
              }}}}}",
        );
        let expected = "ConfigMap n1/from, ConfigMap n1/key?, ConfigMap n1/volume, PersistentVolumeClaim n1/data, \
            Secret n1/azure, Secret n1/both, Secret n1/csi, Secret n1/from?, Secret n1/projected, Secret n1/pull?, \
            Secret n1/rbd, ServiceAccount n1/runner";
        assert_eq!(found.join(", "), expected);
    }

    #[test]
    fn an_ingress_names_its_certificates_and_no_pod_needs_the_default_account_copied() {
        let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: n1}, spec: {tls: [{secretName: tls}, {}]}}";
        assert_eq!(names(ingress), ["Secret n1/tls"]);
        assert!(names("{apiVersion: v1, kind: Pod, spec: {serviceAccountName: default}}").is_empty());
    }
}
