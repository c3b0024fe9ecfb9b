//! The plans and manifests that stories are made of.

use serde_json::Value;

pub const PLAN: &str = "shop/plan.yaml";
pub const MANIFESTS: &str = "shop/manifests/all.yaml";
pub const WEB: &str = "shop/manifests/web.yaml";
pub const SETTINGS: &str = "shop/manifests/settings.yaml";

pub const TO_GREEN: &str = "targets: [{cluster: green}]";
pub const MOVE: &str = "source: {cluster: blue, retire: ScaleToZero}, targets: [{cluster: green}]";
pub const MOVE_AND_DELETE: &str = "source: {cluster: blue, retire: Delete}, targets: [{cluster: green}]";
pub const OVERWRITE: &str = "conflictResolution: Overwrite";

/// For the pods of a [`workload`].
pub const MOUNTS_SETTINGS: &str = "volumes: [{name: settings, configMap: {name: settings}}]";
pub const MOUNTS_DATA: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";

/// A schema that lets every field through.
pub const ANY_FIELDS: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
/// The [`widget`] named `w`, as `Story::get` takes it.
pub const WIDGET: &str = "Widget.NS.example/w";

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

pub fn join(documents: &[&str]) -> String {
    documents.join("\n---\n")
}

/// `spec` is the fields besides `resources` and `namespace`, in flow style.
pub fn plan(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: homeward.dev/v1alpha1\nkind: MigrationPlan\nmetadata: {{name: {name}}}\n\
         spec: {{resources: [manifests], namespace: NS, {spec}}}\n"
    )
}

/// The plan that moves the shop from blue to green, with `more` fields.
pub fn moving(more: &str) -> String {
    plan("shop", &format!("{MOVE}, {more}"))
}

/// The `source` and `targets` of a plan that copies its volumes from blue to green, with `more` under `volumeCopy`.
pub fn copying(more: &str) -> String {
    MOVE.replace("ScaleToZero", &format!("ScaleToZero, volumeData: Copy, volumeCopy: {{image: 'rsync:1', {more}}}"))
}

pub fn object(api_version: &str, kind: &str, name: &str, body: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\n{body}\n")
}

/// Adds `metadata` in flow style to an [`object`].
pub fn with(metadata: &str, object: &str) -> String {
    object.replacen("metadata: {name:", &format!("metadata: {{{metadata}, name:"), 1)
}

pub fn config_map(name: &str, data: &str) -> String {
    object("v1", "ConfigMap", name, &format!("data: {{{data}}}"))
}

pub fn secret(name: &str, data: &str) -> String {
    object("v1", "Secret", name, &format!("stringData: {{{data}}}"))
}

pub fn settings(theme: &str) -> String {
    config_map("settings", &format!("theme: {theme}"))
}

/// `spec` and `pod` are more fields of the workload's spec and of its pods'.
pub fn workload(kind: &str, name: &str, image: &str, spec: &str, pod: &str) -> String {
    let pod = format!("{{containers: [{{name: app, image: '{image}'}}], {pod}}}");
    let template = format!("template: {{metadata: {{labels: {{app: {name}}}}}, spec: {pod}}}");
    object("apps/v1", kind, name, &format!("spec: {{selector: {{matchLabels: {{app: {name}}}}}, {template}, {spec}}}"))
}

pub fn web(image: &str, replicas: i64) -> String {
    workload("Deployment", "web", image, &format!("replicas: {replicas}"), "")
}

pub fn service(spec: &str) -> String {
    object("v1", "Service", "web", &format!("spec: {{selector: {{app: web}}, ports: [{{port: 80}}], {spec}}}"))
}

pub fn shop() -> String {
    join(&[&settings("dark"), &web("app:1", 2)])
}

pub fn job(name: &str, image: &str) -> String {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: app, image: '{image}'}}]}}");
    object("batch/v1", "Job", name, &format!("spec: {{template: {{spec: {pod}}}}}"))
}

pub fn cron_job() -> String {
    let job = "{spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'app:1'}]}}}}";
    object("batch/v1", "CronJob", "report", &format!("spec: {{schedule: '0 0 29 2 *', jobTemplate: {job}}}"))
}

pub fn autoscaler(version: &str) -> String {
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    object(
        &format!("autoscaling/{version}"),
        "HorizontalPodAutoscaler",
        "web",
        &format!("spec: {{{target}, maxReplicas: 9}}"),
    )
}

/// The class of a [`claim`]. It binds on first use, so the claim is healthy with no volume.
pub fn storage_class() -> String {
    let fields = "provisioner: none.example/none\nvolumeBindingMode: WaitForFirstConsumer";
    object("storage.k8s.io/v1", "StorageClass", "NS", fields)
}

pub fn claim(name: &str) -> String {
    let spec = "spec: {storageClassName: NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    object("v1", "PersistentVolumeClaim", name, spec)
}

pub fn crd(kind: &str, group: &str, scope: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    let version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
    let spec = format!(
        "spec: {{group: {group}, scope: {scope}, names: {{kind: {kind}, plural: {plural}}}, versions: [{version}]}}"
    );
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), &spec)
}

/// A namespaced kind in the story's own group, with a status subresource. Each version comes with the schema of its
/// `spec`, and the first is the one that is stored.
pub fn custom_kind(kind: &str, versions: &[(&str, &str)]) -> String {
    let version = |(index, (name, spec)): (usize, &(&str, &str))| {
        let schema =
            format!("{{openAPIV3Schema: {{type: object, properties: {{spec: {spec}, status: {ANY_FIELDS}}}}}}}");
        let stored = index == 0;
        format!("{{name: {name}, served: true, storage: {stored}, subresources: {{status: {{}}}}, schema: {schema}}}")
    };
    let versions = versions.iter().enumerate().map(version).collect::<Vec<_>>().join(", ");
    let plural = kind.to_lowercase() + "s";
    let names = format!("{{kind: {kind}, plural: {plural}}}");
    let spec = format!("spec: {{group: NS.example, scope: Namespaced, names: {names}, versions: [{versions}]}}");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.NS.example"), &spec)
}

/// The definition of a [`widget`].
pub fn widgets() -> String {
    custom_kind("Widget", &[("v1", ANY_FIELDS)])
}

/// The same, with a scale subresource that stands for `field` in its spec and its status.
pub fn scalable_widgets(field: &str) -> String {
    let scale = format!("scale: {{specReplicasPath: .spec.{field}, statusReplicasPath: .status.{field}}}");
    widgets().replace("subresources: {", &format!("subresources: {{{scale}, "))
}

pub fn widget(spec: &str) -> String {
    object("NS.example/v1", "Widget", "w", &format!("spec: {{{spec}}}"))
}

pub fn pod(name: &str, spec: &str) -> String {
    object("v1", "Pod", name, &format!("spec: {{containers: [{{name: app, image: 'app:1'}}], {spec}}}"))
}
