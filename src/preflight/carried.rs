//! What the objects bring with them from the source, or leave behind there, and should not.

use super::case::Case;
use crate::{
    kinds::{self, Health, Kind},
    object::{Json, Key, json::LABELS},
    state::{Check, Finding, Severity},
    words::some,
    world::{Found, Live},
};

/// Each annotation that gives a ServiceAccount a cloud identity, and what has to trust a cluster for that to work.
const CLOUD_IDENTITIES: [(&str, &str); 3] = [
    ("eks.amazonaws.com/role-arn", "the role's trust policy"),
    ("iam.gke.io/gcp-service-account", "that account's workloadIdentityUser binding"),
    ("azure.workload.identity/client-id", "that identity's federated credentials"),
];

/// The cloud is not asked, so the trust may well have been extended already.
pub fn cloud_identities(case: &Case<'_>, found: &mut Found) {
    let Some(source) = &case.incoming.source else { return };
    for account in case.objects.iter().filter(|object| object.id.kind.is("", "ServiceAccount")) {
        let original = account.on_the_source.as_ref().map(|live| live.object.unpack()).unwrap_or_default();
        for (key, trust) in CLOUD_IDENTITIES {
            if account.content.annotation(key).is_some_and(|identity| original.annotation(key) == Some(identity)) {
                let target = case.target;
                let message = format!(
                    "{key} names the identity that trusts {source}; add {target} to {trust}, or patch the annotation"
                );
                found.findings.push(case.warning(Check::CloudIdentity, account, message));
            }
        }
    }
}

/// Pod Security, sidecars and network policies all go by these.
pub fn namespace_labels(case: &Case<'_>, found: &mut Found) {
    for namespace in case.objects.iter().filter(|object| object.id.is_namespace()) {
        let Some((source, original)) = case.incoming.source.as_ref().zip(namespace.on_the_source.as_ref()) else {
            continue;
        };
        // A plan that declares labels has had its say.
        if namespace.content.has(LABELS) {
            continue;
        }
        let original = kinds::portable(original.object.unpack());
        let there = namespace.on_the_target.as_ref().map(|live| live.object.unpack()).unwrap_or_default();
        let lost = some(original.fields(LABELS).map(|(key, _)| key).filter(|key| there.label(key).is_none()), 5);
        if !lost.is_empty() {
            let message = format!("{} will lack the labels {lost} that {source} has; add it to the plan", case.target);
            found.findings.push(case.warning(Check::NamespaceLabels, namespace, message));
        }
    }
}

pub fn sources_are_healthy(case: &Case<'_>, found: &mut Found) {
    let Some(source) = &case.incoming.source else { return };
    for object in &case.objects {
        found.findings.extend(object.on_the_source.as_ref().and_then(|live| source_health(object.id.on(source), live)));
    }
}

/// For workloads and custom resources. A Job is not healthy while it runs, which is as it should be.
pub fn source_health(key: Key, live: &Live) -> Option<Finding> {
    let kind = Kind::of(&key.id.kind);
    let (Health::Unhealthy(why) | Health::Failed(why)) = &live.health else { return None };
    if !(kind.keeps_pods_running() || kind.is_custom()) || live.pods.is_stopped() || live.health.is_outdated() {
        return None;
    }
    let message =
        format!("it is not healthy on {} already: {why}; mend it first, or its copy may fail too", key.cluster);
    Some(Finding::new(Severity::Warning, Check::SourceHealth, key, message))
}
