//! What a person should know before they commit what `promote` has written.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::request::Route;
use crate::{
    api::{Address, Api},
    estate::Versions,
    kinds::{
        self, Kind,
        neighbour::CRD,
        tools::{Deployers, deploys_others},
    },
    object::{GroupKind, Json, ObjectId},
    words::some,
    world::{Live, Owner},
};

pub fn of_an_object(object: &Value, route: &Route) -> Option<String> {
    let id = ObjectId::of(object);
    let live = Live::new(object.clone(), "");
    match &live.owner {
        Owner::Foreign(owner) => Some(format!("{id} is managed by {owner}, which may conflict with this plan")),
        _ if route.is_a_move() && deploys_others(&id.kind) => {
            Some(format!("{id} deploys other objects, and would do so from the targets too; take it out, or mean that"))
        }
        _ if route.is_a_move() && live.pods.mount_volumes() => {
            Some(format!("{id} keeps data in a volume, which does not move with it unless source.volumeData is Copy"))
        }
        _ => None,
    }
}

/// It names no object, so that it is said once.
pub fn of_deployers(deployers: &Deployers, moves_with_its_release: bool, route: &Route) -> Option<String> {
    if *deployers == Deployers::default() {
        return None;
    }
    if !route.is_a_move() {
        return Some(format!(
            "{} manages objects here; stop it from doing so before Homeward takes them over",
            deployers.describe()
        ));
    }
    let release = deployers.release.as_ref().filter(|_| !moves_with_its_release)?;
    Some(format!("Helm will not know the release {release} on the targets; to move it whole, use --release {release}"))
}

pub fn of_secrets(secrets: &[ObjectId], manifests: &BTreeMap<ObjectId, Value>, route: &Route) -> Vec<String> {
    if !route.is_a_move() {
        let warning = "Secrets are left out of Git, and stay on the cluster as they are";
        return Vec::from_iter((!secrets.is_empty()).then(|| warning.into()));
    }
    let needed: BTreeSet<ObjectId> = manifests.values().flat_map(kinds::references).map(|named| named.id).collect();
    let warning = |secret| {
        format!(
            "{secret} is left out, and no object names it, so it will not be copied; put it on the targets yourself"
        )
    };
    secrets.iter().filter(|secret| !needed.contains(secret)).map(warning).collect()
}

/// The kinds that a target cannot take as they are written, and those that Karmada does not know.
pub async fn of_the_kinds(
    api: &impl Api,
    route: &Route,
    versions: &Versions,
    manifests: &BTreeMap<ObjectId, Value>,
) -> Vec<String> {
    let definitions = manifests.iter().filter(|(id, _)| id.kind == CRD.kind()).map(|(_, crd)| crd);
    let defined = |crd: &Value| GroupKind::new(crd.text("/spec/group"), crd.text("/spec/names/kind"));
    let brought: BTreeSet<GroupKind> = definitions.map(defined).collect();
    let written = BTreeSet::from_iter(manifests.iter().map(|(id, manifest)| (&id.kind, manifest.text("/apiVersion"))));
    let mut warnings = Vec::new();
    for (kind, version) in written {
        let (name, is_custom) = (&kind.kind, Kind::of(kind).is_custom() && kind.group.contains('.'));
        for target in &route.targets {
            warnings.extend(match versions.on(target, kind) {
                Some([]) | None if is_custom && brought.contains(kind) => None,
                Some([]) | None if is_custom => Some(format!("{name} needs its CRD on {target}; install it there")),
                Some([]) => Some(format!("{target} does not serve {name}; replace those manifests, or delete them")),
                Some(served) if served.iter().all(|its| its != version) => Some(format!(
                    "{name} is written as {version}, and {target} serves only {}; convert those manifests",
                    some(served, 3)
                )),
                Some(_) | None => None,
            });
        }
        let on_the_hub = Address::hub(version, name, "", "");
        if is_custom && route.hub_is_karmada && api.served_version(&on_the_hub).await == Ok(None) {
            warnings
                .push(format!("{name} needs its CRD on the hub, or Karmada will not dispatch it; install it there"));
        }
    }
    warnings
}
