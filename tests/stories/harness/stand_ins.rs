//! Stand-ins for Flux, Argo CD, KEDA and operators. Each reads and writes the fields that the real controller does,
//! and undoes what that would undo.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use http::Method;
use serde_json::{Value, json};

use super::{
    ANY_FIELDS, BLUE, Clusters, GREEN, HUB, RED, Story,
    clusters::{kind_of, path, resource},
    custom_kind, documents, eventually, object, text,
};

pub const KUSTOMIZATION: &str = "Kustomization.v1.kustomize.toolkit.fluxcd.io/apps";
pub const HELM_RELEASE: &str = "HelmRelease.v2.helm.toolkit.fluxcd.io/shop";
pub const SCALED_OBJECT: &str = "ScaledObject.v1alpha1.keda.sh/web";
pub const APPLICATION: &str = "Application.v1alpha1.argoproj.io/shop";
pub const APPLICATION_SET: &str = "ApplicationSet.v1alpha1.argoproj.io/fleet";

pub const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
pub const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";

/// It runs until it is dropped.
pub struct Controller {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "a stand-in has died");
    }
}

/// A controller's view of the story's namespace. Its writes may fail, since it tries again.
pub struct Client {
    clusters: &'static Clusters,
    ns: String,
    manager: &'static str,
}

impl Client {
    fn path(&self, object: &str) -> String {
        let (kind, name) = object.split_once('/').unwrap();
        format!("{}/{name}?fieldManager={}", path(&kind.replace("NS", &self.ns), &self.ns), self.manager)
    }

    pub fn get(&self, cluster: &str, object: &str) -> Value {
        self.clusters.call(cluster, Method::GET, &self.path(object), None).unwrap_or_default()
    }

    pub fn patch(&self, cluster: &str, object: &str, patch: Value) {
        self.clusters.call(cluster, Method::PATCH, &self.path(object), Some(&patch)).ok();
    }

    /// Server-side, with force. It passes over an object for which `is_exempt` holds.
    pub fn apply(&self, cluster: &str, yaml: &str, is_exempt: impl Fn(&Value) -> bool) {
        for manifest in documents(&yaml.replace("NS", &self.ns)) {
            let object = format!("{}/{}", kind_of(&manifest), text(&manifest["metadata"]["name"]));
            if !is_exempt(&self.get(cluster, &object)) {
                self.clusters.call(cluster, Method::PATCH, &(self.path(&object) + "&force=true"), Some(&manifest)).ok();
            }
        }
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

/// Adds these labels or annotations to each document.
fn marked(yaml: &str, map: &str, marks: Value) -> String {
    let mut objects = documents(yaml);
    objects.iter_mut().for_each(|object| object["metadata"][map] = marks.clone());
    objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}

fn from_the_kustomization(manifests: &str) -> String {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "NS"});
    marked(manifests, "labels", labels)
}

impl Story {
    fn client(&self, manager: &'static str) -> Client {
        Client { clusters: self.clusters, ns: self.ns.clone(), manager }
    }

    pub fn controller(&self, manager: &'static str, reconcile: impl Fn(&Client) + Send + 'static) -> Controller {
        let client = self.client(manager);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        reconcile(&client);
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                reconcile(&client);
                thread::sleep(Duration::from_millis(150));
            }
        });
        Controller { stop, thread: Some(thread) }
    }

    /// Installs the CRD for one of this file's objects on every cluster, and returns the object with this `spec`.
    /// Stories share that CRD, so it stays.
    pub fn tools_object(&self, named: &str, spec: &str) -> String {
        let (kind, name) = named.split_once('/').unwrap();
        let [kind, version, group] = kind.splitn(3, '.').collect::<Vec<_>>()[..] else { panic!("{named}") };
        self.tools_kind(&[BLUE, GREEN, RED, HUB], kind, version, group);
        object(&format!("{group}/{version}"), kind, name, &format!("spec: {{{spec}}}"))
    }

    /// Defines another tool's kind, with any fields.
    pub fn tools_kind(&self, clusters: &[&str], kind: &str, version: &str, group: &str) {
        let mut crd = self.parse(&custom_kind(kind, &[(version, ANY_FIELDS)]).replace("NS.example", group));
        let (_, plural, is_namespaced) = resource(kind);
        crd["metadata"] = json!({
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        });
        crd["spec"]["names"]["plural"] = json!(plural);
        crd["spec"]["scope"] = json!(if is_namespaced { "Namespaced" } else { "Cluster" });
        for cluster in clusters {
            self.clusters.try_create(cluster, "", &crd).ok();
            let is_served = || self.clusters.serves(cluster, &format!("{group}/{version}"), kind);
            eventually(&format!("{kind} is served"), is_served);
        }
    }

    /// A Flux Kustomization that keeps `manifests` applied on blue.
    pub fn flux(&self, manifests: &str) -> Controller {
        self.create(BLUE, &self.tools_object(KUSTOMIZATION, "interval: 1m"));
        let manifests = from_the_kustomization(manifests);
        self.controller("kustomize-controller", move |client| {
            if client.get(BLUE, KUSTOMIZATION)["spec"]["suspend"] != true {
                client.apply(BLUE, &manifests, |live| annotation(live, FLUX_RECONCILE) == "disabled");
            }
        })
    }

    /// The end of a reconcile that began before any pause.
    pub fn flux_applies(&self, manifests: &str) {
        self.client("kustomize-controller").apply(BLUE, &from_the_kustomization(manifests), |_| false);
    }

    /// Flux's controller for the [`HELM_RELEASE`] on blue, with drift detection.
    pub fn flux_helm(&self, manifests: &str) -> Controller {
        let labels = json!({"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "NS"});
        let manifests = marked(manifests, "labels", labels);
        self.controller("helm-controller", move |client| {
            if client.get(BLUE, HELM_RELEASE)["spec"]["suspend"] != true {
                client.apply(BLUE, &manifests, |_| false);
            }
        })
    }

    /// An Argo CD on `home` whose [`APPLICATION`] keeps `manifests` applied on `cluster`, with `selfHeal`.
    pub fn argo_cd(&self, home: &'static str, cluster: &'static str, manifests: &str) -> Controller {
        let destination = if home == cluster { "in-cluster" } else { cluster };
        let spec = format!("destination: {{name: {destination}}}, syncPolicy: {{automated: {{}}}}");
        self.create(home, &self.tools_object(APPLICATION, &spec));
        self.create(cluster, "");
        let tracking = json!({"argocd.argoproj.io/tracking-id": "NS_shop:apps/Deployment:NS/web"});
        let manifests = marked(manifests, "annotations", tracking);
        self.controller("argocd-controller", move |client| {
            let application = client.get(home, APPLICATION);
            let automated = &application["spec"]["syncPolicy"]["automated"];
            if annotation(&application, SKIP_RECONCILE) != "true"
                && automated.is_object()
                && automated["enabled"] != false
            {
                client.apply(cluster, &manifests, |_| false);
            }
        })
    }

    /// An ApplicationSet that owns the [`APPLICATION`], and takes off each annotation that it is not told to preserve.
    pub fn application_set(&self, home: &'static str) -> Controller {
        self.create(home, &self.tools_object(APPLICATION_SET, "preservedFields: {annotations: [team]}"));
        self.patch(home, APPLICATION, &format!("metadata: {{{}}}", self.owned_by(home, APPLICATION_SET)));
        self.controller("argocd-applicationset-controller", move |client| {
            let application = client.get(home, APPLICATION);
            let set = client.get(home, APPLICATION_SET);
            let preserved = set["spec"]["preservedFields"]["annotations"].as_array().unwrap();
            for (key, _) in application["metadata"]["annotations"].as_object().into_iter().flatten() {
                if !preserved.contains(&json!(key)) {
                    client.patch(home, APPLICATION, json!({"metadata": {"annotations": {key: null}}}));
                }
            }
        })
    }

    /// KEDA, for the [`SCALED_OBJECT`] with an active trigger: it raises a zero, unless it is paused.
    pub fn keda(&self, cluster: &'static str) -> Controller {
        self.controller("keda", move |client| {
            let scaled = client.get(cluster, SCALED_OBJECT);
            if scaled.is_null() {
                return;
            }
            let held_at =
                annotation(&scaled, "autoscaling.keda.sh/paused-replicas").as_str().map(|count| count.parse().unwrap());
            let is_paused = held_at.is_some() || annotation(&scaled, "autoscaling.keda.sh/paused") == "true";
            let is_at_zero = client.get(cluster, "Deployment/web")["spec"]["replicas"] == 0;
            if let Some::<i64>(count) = held_at.or((is_at_zero && !is_paused).then_some(1)) {
                client.patch(cluster, "Deployment/web/scale", json!({"spec": {"replicas": count}}));
            }
            let paused = json!({"type": "Paused", "status": if is_paused { "True" } else { "False" }});
            let status =
                json!({"conditions": [{"type": "Ready", "status": "True"}, paused], "pausedReplicaCount": held_at});
            client.patch(cluster, &format!("{SCALED_OBJECT}/status"), json!({"status": status}));
        })
    }

    /// An operator that runs a Deployment `db` for `resource`. `wanted` reads how many pods that asks for, and `status`
    /// makes its status from how many are ready. `pod` is more of the pods' spec.
    pub fn operator(
        &self,
        cluster: &'static str,
        resource: &'static str,
        pod: &'static str,
        wanted: fn(&Value) -> i64,
        status: fn(&Value, i64) -> Value,
    ) -> Controller {
        self.controller("operator", move |client| {
            let owner = client.get(cluster, resource);
            if owner.is_null() {
                return;
            }
            let mut deployment = documents(&super::workload("Deployment", "db", "db:1", "", pod)).remove(0);
            deployment["spec"]["replicas"] = json!(wanted(&owner));
            deployment["metadata"]["ownerReferences"] = json!([{
                "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
                "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
            }]);
            client.apply(cluster, &deployment.to_string(), |_| false);
            let ready = client.get(cluster, "Deployment/db")["status"]["readyReplicas"].as_i64().unwrap_or(0);
            client.patch(cluster, &format!("{resource}/status"), json!({"status": status(&owner, ready)}));
        })
    }
}
