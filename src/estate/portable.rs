//! Which live objects belong in Git, and what they look like there.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    kinds::{self, is_generated, neighbour::SERVICE, platform},
    object::{
        FieldManagers, GroupKind, Json, ObjectId,
        borrowed::{self, Stamp},
        marks,
    },
    plan::hooks,
};

/// Why an object does not belong in Git.
pub struct Skipped {
    pub why: &'static str,
    /// Someone might have expected it there, so they are told even if they did not name it.
    pub surprising: bool,
}

pub fn reason_to_skip(object: &Value) -> Option<Skipped> {
    if object.has("/metadata/ownerReferences") {
        Some(Skipped { why: "it is made by its owner", surprising: false })
    } else if is_generated(object) || kinds::is_token(object) || platform::has_made(object) {
        Some(Skipped { why: "each cluster makes its own", surprising: false })
    } else if object.has("/metadata/deletionTimestamp") {
        Some(Skipped { why: "it is being deleted", surprising: true })
    } else if kinds::Kind::of(&GroupKind::of(object)).pod.is_some() && kinds::has_run(object) {
        Some(Skipped { why: "it has finished, and would run again", surprising: true })
    } else if object.annotation(marks::DECRYPTED).is_some() {
        Some(Skipped { why: "it holds what SOPS has decrypted; list its encrypted file instead", surprising: true })
    } else if hooks::is_left_out(object, false) {
        Some(Skipped { why: "it is a hook, and would run again", surprising: true })
    } else {
        None
    }
}

/// Kubernetes keeps the Endpoints of every Service that has a selector, and before 1.33 does not mark them.
pub fn without_generated_endpoints(mut objects: Vec<Value>) -> Vec<Value> {
    let selects = |object: &&Value| object.fields("/spec/selector").next().is_some();
    let selecting: BTreeSet<ObjectId> = objects.iter().filter(selects).map(ObjectId::of).collect();
    objects.retain(|object| {
        let id = ObjectId::of(object);
        !id.kind.is("", "Endpoints") || !selecting.contains(&ObjectId { kind: SERVICE.kind(), ..id })
    });
    objects
}

pub fn manifest_of(live: &Value, moves_with_its_release: bool) -> Value {
    // An object that an earlier move stopped or paused is promoted as it was.
    let mut object = borrowed::given_back(live.clone());
    if let Some(stamp) = Stamp::of_pause(&object) {
        stamp.resume(&mut object);
    }
    let portable = if moves_with_its_release { kinds::helm::portable_with_its_marks } else { kinds::portable };
    let mut manifest = portable(object.clone());
    // These give the order in which the objects are applied.
    for key in hooks::ANNOTATIONS {
        if let Some(value) = object.annotation(key) {
            manifest.set_annotation(key, value);
        }
    }
    hooks::keep_install_events(&mut manifest);
    for field in chosen_node_ports(live) {
        manifest.set(&field, live.at(&field).clone());
    }
    manifest.unset("/metadata/generateName");
    kinds::remove_defaults(&mut manifest);
    manifest
}

/// The node ports that someone has asked for, as JSON pointers. One that the cluster picked is in no manager's fields.
fn chosen_node_ports(service: &Value) -> Vec<String> {
    if GroupKind::of(service) != SERVICE.kind() {
        return Vec::new();
    }
    // This one is given every field that had no manager when server-side apply was first used.
    let managers = FieldManagers::of(service);
    let people = managers.iter().filter(|manager| &*manager.name != "before-first-apply");
    let mut chosen = Vec::new();
    for fields in people.map(|manager| manager.fields()) {
        let ports = fields.paths().filter(|path| matches!(path.name(), Some("nodePort" | "healthCheckNodePort")));
        chosen.extend(ports.filter_map(|path| path.pointer_in(service)));
    }
    // An object from before Kubernetes 1.18 has no managers, but kubectl may have noted what it applied.
    let applied: Value = service.annotation(marks::LAST_APPLIED).and_then(|text| text.parse().ok()).unwrap_or_default();
    for (index, port) in service.items("/spec/ports").iter().enumerate().filter(|(_, port)| port.has("/nodePort")) {
        if applied.items("/spec/ports").iter().any(|asked| asked.at("/nodePort") == port.at("/nodePort")) {
            chosen.push(format!("/spec/ports/{index}/nodePort"));
        }
    }
    chosen
}
