//! What the target has to provide: the objects' kinds, the classes and Gateways that they name, and their node ports.

use serde_json::Value;

use super::case::{Case, Object};
use crate::{
    api::Error,
    kinds::{
        Kind, classes,
        neighbour::{CRD, PERSISTENT_VOLUME, SERVICE, STORAGE_CLASS},
    },
    object::{Json, ObjectId},
    state::Check,
    world::Found,
};

/// The version in which the target has the object's kind.
fn served<'a>(case: &Case<'a>, object: &Object<'_>) -> Result<Option<&'a str>, &'a Error> {
    let answer = case.reading.served.get(&(object.manifest.api_version.clone(), object.id.kind.clone()));
    answer.map_or(Ok(None), |answer| answer.as_ref().map(Option::as_deref))
}

pub fn kinds_are_served(case: &Case<'_>, found: &mut Found) {
    let target = case.target;
    for object in &case.objects {
        let (wanted, kind) = (&object.manifest.api_version, &object.id.kind.kind);
        let group = &object.id.kind.group;
        let was_built_in = !Kind::of(&object.id.kind).is_custom() || !group.contains('.');
        let (check, message) = match served(case, object) {
            Err(error) => {
                case.could_not_read(Check::ApiVersion, error, found);
                continue;
            }
            Ok(Some(version)) if version == wanted => continue,
            Ok(_) if its_definition_is_brought(case, object, found) => continue,
            Ok(Some(version)) => {
                (Check::ApiVersion, format!("{target} serves {kind} as {version}, not {wanted}; convert the manifest"))
            }
            Ok(None) if was_built_in => (
                Check::ApiVersion,
                format!("{target} does not serve {kind} in {wanted}; convert the manifest, or drop it"),
            ),
            Ok(None) => (
                Check::CustomResourceDefinition,
                format!(
                    "{target} has no CRD for {kind} in {group}; install it with its operator, or add it to the plan"
                ),
            ),
        };
        found.findings.push(case.blocker(check, object, message));
    }
}

fn its_definition_is_brought(case: &Case<'_>, object: &Object<'_>, found: &mut Found) -> bool {
    let (group, version) = object.manifest.api_version.split_once('/').unwrap_or_default();
    let defines_it = |crd: Value| {
        let is_the_version = |one: &Value| one.text("/name") == version && one.flag("/served");
        crd.text("/spec/names/kind") == &*object.id.kind.kind && crd.items("/spec/versions").iter().any(is_the_version)
    };
    case.coming(CRD)
        .filter(|(id, _)| id.name.split_once('.').is_some_and(|(_, its_group)| its_group == group))
        .filter(|(_, manifest)| defines_it(manifest.object.unpack()))
        .any(|(id, _)| case.is_brought(id, found))
}

pub fn classes_exist(case: &Case<'_>, found: &mut Found) {
    let target = case.target;
    // An object whose kind is missing has its finding already.
    for object in case.objects.iter().filter(|object| served(case, object) != Ok(None)) {
        for class in classes::named_by(&object.content) {
            let (check, field) = match &*class.kind.kind {
                "StorageClass" => (Check::StorageClass, "storageClassName"),
                "IngressClass" => (Check::IngressClass, "ingressClassName"),
                "PriorityClass" => (Check::PriorityClass, "priorityClassName"),
                "RuntimeClass" => (Check::RuntimeClass, "runtimeClassName"),
                "GatewayClass" => (Check::Gateway, "gatewayClassName"),
                _ => (Check::Gateway, "parentRefs"),
            };
            let is_missing = case.listed(&class.kind, check, found).is_some_and(|there| !there.contains_key(&class));
            if !is_missing || case.is_brought(&class, found) || does_without(case, object, &class, found) {
                continue;
            }
            let message = format!("{target} has no {class}; create it there, add it to the plan, or patch {field}");
            // A controller may go by the older annotation alone.
            let is_certain = check != Check::IngressClass || object.content.has("/spec/ingressClassName");
            let finding = if is_certain { Case::blocker } else { Case::warning };
            found.findings.push(finding(case, check, object, message));
        }
        default_storage_class_exists(case, object, found);
    }
}

/// Whether the object works all the same: a volume has been made by hand for its claim, or a controller has taken it.
fn does_without(case: &Case<'_>, object: &Object<'_>, class: &ObjectId, found: &mut Found) -> bool {
    if class.kind == STORAGE_CLASS.kind() {
        return has_a_volume(case, &class.name, found);
    }
    let there = object.on_the_target.as_ref().map(|live| live.object.unpack()).unwrap_or_default();
    let has_an_address = !there.items("/status/loadBalancer/ingress").is_empty();
    (has_an_address || !there.items("/status/parents").is_empty()) && classes::named_by(&there).contains(class)
}

/// Also true if that cannot be known.
fn has_a_volume(case: &Case<'_>, class: &str, found: &mut Found) -> bool {
    let Some(there) = case.listed(&PERSISTENT_VOLUME.kind(), Check::StorageClass, found) else { return true };
    let has_the_class = |volume: &Value| volume.text("/spec/storageClassName") == class;
    let mut coming = case.coming(PERSISTENT_VOLUME);
    there.values().any(has_the_class)
        || coming.any(|(id, volume)| has_the_class(&volume.object.unpack()) && case.is_brought(id, found))
}

fn default_storage_class_exists(case: &Case<'_>, object: &Object<'_>, found: &mut Found) {
    if classes::claims(&object.content).into_iter().all(|claim| classes::storage_class(claim).is_some()) {
        return;
    }
    let Some(there) = case.listed(&STORAGE_CLASS.kind(), Check::StorageClass, found) else { return };
    let mut all = there.values().chain(case.objects.iter().map(|object| &object.content));
    if !all.any(classes::is_the_default) && !has_a_volume(case, "", found) {
        let message = format!("{} has no default StorageClass; make one the default, or name one", case.target);
        found.findings.push(case.warning(Check::StorageClass, object, message));
    }
}

fn node_ports(service: &Value) -> impl Iterator<Item = i64> {
    let ports = service.items("/spec/ports").iter().map(|port| port.int("/nodePort"));
    ports.chain([service.int("/spec/healthCheckNodePort")]).flatten().filter(|port| *port != 0)
}

pub fn node_ports_are_free(case: &Case<'_>, found: &mut Found) {
    for service in case.objects.iter().filter(|object| object.id.kind == SERVICE.kind()) {
        for port in node_ports(&service.content) {
            let Some(there) = case.listed(&SERVICE.kind(), Check::NodePort, found) else { return };
            // One that the plan declares too may be about to give the port up.
            let has_it =
                |(id, other): &(&ObjectId, &Value)| node_ports(other).any(|its| its == port) && case.own(id).is_none();
            if let Some((holder, _)) = there.iter().find(has_it) {
                let message =
                    format!("{holder} has the node port {port} on {}; free it, or change nodePort", case.target);
                found.findings.push(case.blocker(Check::NodePort, service, message));
            }
        }
    }
}
