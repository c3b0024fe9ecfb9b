//! The other tools that manage objects: how each marks what is its own, and how it is paused.

use serde_json::{Value, json};

use super::neighbour::Neighbour;
use crate::object::{FieldManagers, GroupKind, Json, Name, ObjectId};

pub const APPLICATION: Neighbour = Neighbour::new("argoproj.io/v1alpha1", "Application");
pub const KUSTOMIZATION: Neighbour = Neighbour::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
pub const HELM_RELEASE: Neighbour = Neighbour::new("helm.toolkit.fluxcd.io/v2", "HelmRelease");
pub const SCALED_OBJECT: Neighbour = Neighbour::new("keda.sh/v1alpha1", "ScaledObject");

pub const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";

/// Who has deployed an object, by the marks on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployers {
    /// Argo CD's. It may be on any cluster. Its namespace is a guess, unless the mark gives one.
    pub application: Option<ObjectId>,
    /// Flux's two.
    pub kustomization: Option<ObjectId>,
    pub helm_release: Option<ObjectId>,
    /// The name of its Helm release, whoever has run Helm.
    pub release: Option<Name>,
}

impl Deployers {
    /// None if there is no such mark.
    pub fn of(object: &Value, managers: &FieldManagers) -> Option<Self> {
        let named_by = |kind: Neighbour, name: &str, namespace: &str| {
            let name = object.label(name).filter(|name| !name.is_empty())?;
            Some(ObjectId::new(kind.kind(), object.label(namespace).filter(|namespace| !namespace.is_empty())?, name))
        };
        let deployers = Self {
            application: application(object, managers),
            kustomization: named_by(
                KUSTOMIZATION,
                "kustomize.toolkit.fluxcd.io/name",
                "kustomize.toolkit.fluxcd.io/namespace",
            ),
            helm_release: named_by(HELM_RELEASE, "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"),
            release: object.annotation(super::helm::RELEASE_NAME).map(Name::from),
        };
        (deployers != Self::default()).then_some(deployers)
    }

    /// The tool that keeps the object as it wants it, in words. Helm acts only when someone runs it, so it comes last.
    pub fn describe(&self) -> String {
        match self {
            Self { application: Some(id), .. } => format!("Argo CD's Application {}", id.name),
            Self { helm_release: Some(id), .. } | Self { kustomization: Some(id), .. } => format!("Flux's {id}"),
            _ => format!("the Helm release {}", self.release.as_deref().unwrap_or_default()),
        }
    }
}

fn application(object: &Value, managers: &FieldManagers) -> Option<ObjectId> {
    let by_annotation = object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
    // Before 3.0 the default was a label that charts set too, so that counts only if Argo CD has written to the object.
    let has_written = || managers.iter().any(|manager| manager.name.starts_with("argocd"));
    let by_label = || object.label("app.kubernetes.io/instance").filter(|_| has_written());
    let tracked = by_annotation.or_else(|| object.label("argocd.argoproj.io/instance")).or_else(by_label)?;
    let (namespace, name) = tracked.split_once('_').unwrap_or(("argocd", tracked));
    (!name.is_empty()).then(|| ObjectId::new(APPLICATION.kind(), namespace, name))
}

/// The workload that a KEDA ScaledObject scales.
pub fn scaled_by(object: &Value) -> Option<ObjectId> {
    if !object.has("/spec/scaleTargetRef/name") || GroupKind::of(object) != SCALED_OBJECT.kind() {
        return None;
    }
    let target = object.at("/spec/scaleTargetRef");
    let or = |field: &str, default: &'static str| {
        Some(target.text(field)).filter(|text| !text.is_empty()).unwrap_or(default)
    };
    let kind = GroupKind::from_api_version(or("/apiVersion", "apps/v1"), or("/kind", "Deployment"));
    Some(ObjectId::new(kind, object.text("/metadata/namespace"), target.text("/name")))
}

/// Whether objects of this kind deploy others, which they do not own.
pub fn deploys_others(kind: &GroupKind) -> bool {
    [APPLICATION, KUSTOMIZATION, HELM_RELEASE].iter().any(|deployer| deployer.kind() == *kind)
}

/// Whether a field manager of this name is one that applies manifests for Flux or Argo CD. `argocd-server` is not one,
/// since it writes what a person asks for.
pub fn is_a_reconciler(manager: &str) -> bool {
    matches!(manager, "kustomize-controller" | "helm-controller" | "argocd-controller")
}

/// On any object, this keeps a Flux Kustomization from applying or pruning that object alone.
pub fn hold_from_flux() -> Value {
    json!({"metadata": {"annotations": {FLUX_RECONCILE: "disabled"}}})
}

/// For a Kustomization or a HelmRelease. A Kustomization above it would take the suspension back, so it is held too.
pub fn suspend_flux() -> Value {
    json!({"metadata": {"annotations": {FLUX_RECONCILE: "disabled"}}, "spec": {"suspend": true}})
}

/// This leaves the replica count as it is. With `paused-replicas`, KEDA would stop the workload before its count was
/// stored, and without a drain.
pub fn freeze_keda() -> Value {
    json!({"metadata": {"annotations": {"autoscaling.keda.sh/paused": "true"}}})
}

pub fn pause_application() -> Value {
    json!({"metadata": {"annotations": {SKIP_RECONCILE: "true"}}})
}

/// An Application that is paused in the middle of a sync shows that sync as running until it is resumed.
pub fn is_too_busy_to_pause(manager: &Value) -> bool {
    GroupKind::of(manager) == APPLICATION.kind() && manager.text("/status/operationState/phase") == "Running"
}

/// KEDA goes on scaling for a moment after it has been paused.
pub fn has_yet_to_notice_its_pause(manager: &Value) -> bool {
    GroupKind::of(manager) == SCALED_OBJECT.kind() && manager.condition_is("Paused") == Some(false)
}
