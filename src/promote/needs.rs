//! What a namespace needs of its cluster: CRDs, classes, and the rights that its accounts have outside it.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::identity,
};

use anyhow::{Result, bail};
use futures::future::join_all;
use serde_json::Value;

use super::request::Route;
use crate::{
    api::{Address, Api, Cause},
    estate::{Versions, manifest_of, reason_to_skip},
    kinds::{
        self, CALLERS, classes,
        helm::RELEASE_NAME,
        neighbour::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, GATEWAY, Neighbour, ROLE, ROLE_BINDING},
    },
    object::{Cluster, GroupKind, Json, ObjectId},
};

/// A cloud serves these groups by itself, so a role that names one gives no reason to carry its CRDs.
const CLOUD_GROUPS: [&str; 6] = ["gke.io", "google.com", "k8s.aws", "amazonaws.com", "azure.com", "openshift.io"];

/// Operators are given rights there, to elect a leader or to read how the API server authenticates. It gets no plan.
const SYSTEM_NAMESPACE: &str = "kube-system";

pub struct ClusterWide {
    on_the_source: BTreeMap<ObjectId, Value>,
    on_the_targets: BTreeMap<Cluster, BTreeSet<ObjectId>>,
}

impl ClusterWide {
    pub async fn read(api: &impl Api, route: &Route, versions: &Versions, warnings: &mut Vec<String>) -> Result<Self> {
        let classes = classes::ALL.into_iter().filter(|class| *class != GATEWAY);
        let callers = CALLERS.map(|(api_version, kind)| Neighbour::new(api_version, kind));
        let rights = [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING];
        let kinds = BTreeSet::from_iter(classes.chain(callers).chain(rights).chain([CRD]));
        let mut read = Self { on_the_source: BTreeMap::new(), on_the_targets: BTreeMap::new() };
        for cluster in route.targets.iter().filter(|target| versions.knows(target)).chain([&route.cluster]) {
            let list = async |kind: &Neighbour| {
                let namespace = if [ROLE, ROLE_BINDING].contains(kind) { SYSTEM_NAMESPACE } else { "" };
                let at = Address::member(&ObjectId::every(kind.kind(), namespace).on(cluster), kind.api_version);
                if *cluster == route.cluster {
                    api.list_as(&at, identity).await
                } else {
                    api.list_metadata_as(&at, identity).await
                }
            };
            let mut objects = BTreeMap::new();
            for (kind, listing) in kinds.iter().zip(join_all(kinds.iter().map(list)).await) {
                match listing {
                    Ok(listing) => objects.extend(listing.into_iter().map(|one| (ObjectId::of(&one), one))),
                    Err(error) if error.cause == Cause::Forbidden => {
                        warnings.push(format!("no {} on {cluster} was looked at: {error}", kind.kind().kind));
                    }
                    Err(error) => bail!("listing {} on {cluster}: {error}", kind.kind().kind),
                }
            }
            if *cluster == route.cluster {
                read.on_the_source = objects;
            } else {
                read.on_the_targets.insert(cluster.clone(), objects.into_keys().collect());
            }
        }
        Ok(read)
    }

    pub fn is_on(&self, target: &Cluster, id: &ObjectId) -> bool {
        self.on_the_targets.get(target).is_some_and(|there| there.contains(id))
    }

    fn all(&self, kind: Neighbour) -> impl Iterator<Item = (&ObjectId, &Value)> {
        let every = ObjectId::every(kind.kind(), "");
        self.on_the_source.range(every.clone()..).take_while(move |(id, _)| every.covers(id))
    }

    /// What the source has, and people have put there, that `manifests` in `namespace` cannot do without.
    pub fn needed_by(&self, namespace: &str, manifests: &BTreeMap<ObjectId, Value>) -> BTreeSet<ObjectId> {
        let is_its_account = |subject: &Value| match subject.text("/kind") {
            "Group" => subject.text("/name").strip_prefix("system:serviceaccounts:") == Some(namespace),
            kind => kind == "ServiceAccount" && subject.text("/namespace") == namespace,
        };
        let bindings = self.all(CLUSTER_ROLE_BINDING).chain(self.all(ROLE_BINDING));
        let bindings = bindings.filter(|(_, one)| one.items("/subjects").iter().any(is_its_account));
        let bindings: BTreeMap<_, _> = bindings.filter(|(_, binding)| reason_to_skip(binding).is_none()).collect();
        let mut needed: BTreeSet<ObjectId> = bindings.keys().copied().cloned().collect();
        for binding in bindings.values().copied().chain(manifests.values()) {
            let role = binding.text("/roleRef/name");
            needed.extend(match binding.text("/roleRef/kind") {
                "ClusterRole" => Some(ObjectId::new(CLUSTER_ROLE.kind(), "", role)),
                "Role" => Some(ObjectId::new(ROLE.kind(), binding.text("/metadata/namespace"), role)),
                _ => None,
            });
        }
        needed.retain(|id| self.is_peoples(id));

        // An operator does not start without the CRDs that it watches, even if nobody has made such an object yet.
        let roles = needed.iter().filter_map(|id| self.on_the_source.get(id)).chain(manifests.values());
        let rules: Vec<&Value> = roles.flat_map(|role| role.items("/rules")).collect();
        let in_use: BTreeSet<&GroupKind> = manifests.keys().map(|id| &id.kind).collect();
        let is_needed = |crd: &Value| {
            let kind = GroupKind::new(crd.text("/spec/group"), crd.text("/spec/names/kind"));
            in_use.contains(&kind) || rules.iter().any(|rule| is_watched_under(rule, crd))
        };
        let definitions = Vec::from_iter(self.all(CRD).filter(|(_, crd)| is_needed(crd)).map(|(id, _)| id.clone()));
        needed.extend(definitions);
        needed.extend(manifests.values().flat_map(classes::named_by));
        needed.retain(|id| self.is_peoples(id));
        needed
    }

    fn is_peoples(&self, id: &ObjectId) -> bool {
        self.on_the_source.get(id).is_some_and(|object| reason_to_skip(object).is_none())
    }

    /// It is the same in every plan that has it, as plans that share an object must agree on it.
    pub fn manifest(&self, id: &ObjectId) -> Option<Value> {
        let live = self.on_the_source.get(id)?;
        let mut manifest = manifest_of(live, live.annotation(RELEASE_NAME).is_some());
        // The target has its own defaults, and two would be one too many.
        manifest.unset_keys("/metadata/annotations", &classes::DEFAULT_MARKS);
        manifest.unset("/globalDefault");
        Some(manifest)
    }

    /// The webhooks and APIServices that send requests to a Service in the namespace.
    pub fn callers_of<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a ObjectId> {
        let calls_it = move |object: &Value| kinds::backends(object).iter().any(|id| &*id.namespace == namespace);
        self.on_the_source
            .iter()
            .filter(move |(id, object)| id.kind != CRD.kind() && calls_it(object))
            .map(|(id, _)| id)
    }
}

fn is_watched_under(rule: &Value, crd: &Value) -> bool {
    let has = |list: &str, word: &str| rule.items(list).iter().any(|item| item == word);
    let has_or_all = |list: &str, word: &str| has(list, word) || has(list, "*");
    let group = crd.text("/spec/group");
    has("/apiGroups", group)
        && has_or_all("/resources", crd.text("/spec/names/plural"))
        && has_or_all("/verbs", "watch")
        && !CLOUD_GROUPS.iter().any(|cloud| group.ends_with(cloud))
}
