//! `promote -A`: a plan for each namespace of a cluster. Run again, it adds only what no plan has yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;
use serde_json::json;

use super::{
    caveats,
    draft::{Draft, Occupant, Promoted},
    needs::ClusterWide,
    read::{self, Read},
    request::{Request, Route},
};
use crate::{
    api::Api,
    estate::{self, Estate, Group, Plans, Scope, State},
    kinds::classes,
    object::{Json, Name, ObjectId, PlanName},
    plan::{
        Catalog,
        spec::{Approval, Cutover, MigrationPlan, Patch},
        yaml,
    },
    words::some,
};

/// What is there from before.
pub struct Earlier<'a> {
    pub plans: Catalog,
    /// Where the new files go.
    pub folder: &'a Path,
}

pub async fn promote_all(
    api: &impl Api,
    route: &Route,
    state_namespace: &str,
    earlier: &Earlier<'_>,
) -> Result<Promoted> {
    let mut promoted = Promoted::default();
    let warnings = &mut promoted.warnings;
    let scope = Scope {
        cluster: &route.cluster,
        targets: &route.targets,
        namespaces: &[],
        state_namespace,
        reads_secrets: true,
    };
    let mut estate = estate::read(api, &scope, warnings).await?;
    leave_out_what_has_moved(api, route, &mut estate, earlier, warnings).await?;
    let cluster_wide = ClusterWide::read(api, route, &estate.versions, warnings).await?;
    let requests: BTreeMap<Name, Request<'_>> = name_the_plans(&estate, route, earlier);

    let mut owners = earlier.owners(route);
    let mut drafts = BTreeMap::new();
    for (namespace, mut read) in read_releases(api, &mut estate, &requests, warnings).await? {
        // Secrets are in no plan, and what has been said of them need not be said again.
        let has_a_plan = earlier.has_a_plan_for(&namespace);
        read.objects.retain(|object| {
            let id = ObjectId::of(object);
            let is_dealt_with = owners.contains_key(&id) || earlier.may_declare(&id) || (has_a_plan && id.is_secret());
            !is_dealt_with
        });
        drafts.insert(namespace.clone(), Draft::new(&requests[&namespace], read, false, warnings));
    }
    let declared_earlier = owners.clone();
    for draft in drafts.values() {
        owners.extend(draft.manifests.keys().map(|id| (id.clone(), draft.request.name.clone())));
    }

    let whole = Whole { route, estate: &estate, cluster_wide, earlier, declared_earlier, owners };
    for group in &estate.calls.order {
        for (namespace, mut draft) in group.namespaces.iter().filter_map(|name| drafts.remove_entry(name)) {
            whole.add(api, &namespace, group, &mut draft, &mut promoted).await?;
        }
    }
    Ok(promoted)
}

/// A finished move has no plan any more, and must not get a new one.
async fn leave_out_what_has_moved(
    api: &impl Api,
    route: &Route,
    estate: &mut Estate,
    earlier: &Earlier<'_>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut moved = Vec::new();
    for target in route.targets.iter().filter(|target| estate.versions.knows(target)) {
        let there = estate.read_a_target(api, target, &[], warnings).await?;
        let plans = Plans::new(&route.cluster, Some(target), &earlier.plans, &BTreeMap::new());
        estate.namespaces.retain(|name, namespace| {
            let state = plans.state(name, namespace, &there);
            let is_there = |workload| there.objects.contains_key(&ObjectId::of(workload));
            if state == State::NotPlanned && namespace.workloads().any(is_there) {
                warnings.push(format!(
                    "{} has workloads on {target} already, which blocks its plan; delete the plan, or set conflictResolution",
                    ObjectId::namespace(name)
                ));
            }
            moved.extend((state == State::Moved).then(|| name.clone()));
            state != State::Moved
        });
    }
    if !moved.is_empty() {
        warnings.push(format!("no plan is written for what has moved already: {}", some(&moved, 10)));
    }
    Ok(())
}

/// A plan is named as its namespace, unless a plan somewhere else has that name.
fn name_the_plans<'a>(estate: &Estate, route: &'a Route, earlier: &Earlier<'_>) -> BTreeMap<Name, Request<'a>> {
    let is_taken = |name: &str| earlier.plans.plans.contains_key(&PlanName::from(name));
    let request = |namespace: &Name| {
        let suffixed = (2..).map(|number| format!("{:.57}-{number}", &**namespace));
        let suffixed = suffixed.filter(|name| !estate.namespaces.contains_key(&Name::from(name.as_str())));
        let free = [namespace.to_string()].into_iter().chain(suffixed).find(|name| !is_taken(name)).unwrap_or_default();
        let name = earlier.name_of_the_plan_for(namespace).unwrap_or(free).as_str().into();
        (namespace.clone(), Request { route, namespace: namespace.to_string(), name })
    };
    estate.namespaces.keys().map(request).collect()
}

/// Takes the objects out of the estate. One that a Helm release has put into another namespace goes with its release.
async fn read_releases(
    api: &impl Api,
    estate: &mut Estate,
    requests: &BTreeMap<Name, Request<'_>>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<Name, Read>> {
    let mut reads = BTreeMap::new();
    let mut abroad = BTreeMap::new();
    for (name, namespace) in &mut estate.namespaces {
        let objects = std::mem::take(&mut namespace.objects);
        let read = read::with_its_releases(api, &requests[name], &estate.versions, objects, warnings).await?;
        let elsewhere = read.objects.iter().map(ObjectId::of).filter(|id| id.namespace != *name && !id.is_secret());
        abroad.extend(elsewhere.filter(|id| !id.namespace.is_empty()).map(|id| (id, name.clone())));
        reads.insert(name.clone(), read);
    }
    for (name, read) in &mut reads {
        read.objects.retain(|object| abroad.get(&ObjectId::of(object)).is_none_or(|home| home == name));
    }
    Ok(reads)
}

/// What each plan has to know of the others.
struct Whole<'a> {
    route: &'a Route,
    estate: &'a Estate,
    cluster_wide: ClusterWide,
    earlier: &'a Earlier<'a>,
    declared_earlier: BTreeMap<ObjectId, PlanName>,
    /// Those, and the objects of the new plans.
    owners: BTreeMap<ObjectId, PlanName>,
}

impl Whole<'_> {
    async fn add(
        &self,
        api: &impl Api,
        namespace: &Name,
        group: &Group,
        draft: &mut Draft<'_>,
        promoted: &mut Promoted,
    ) -> Result<()> {
        let warnings = &mut promoted.warnings;
        let is_planned = self.declared_earlier.contains_key(&ObjectId::namespace(namespace));
        if self.route.is_a_move() && !is_planned && !self.earlier.has_a_plan_for(namespace) {
            draft.add_its_namespace(&self.estate.namespaces[namespace].itself);
        }
        if draft.manifests.is_empty() {
            return Ok(());
        }
        let needs = self.add_its_needs(draft, warnings);
        warnings.extend(caveats::of_the_kinds(api, self.route, &self.estate.versions, &draft.manifests).await);
        let folder = format!("{namespace}/");
        if !self.earlier.has_a_plan_for(namespace) {
            let mut plan = draft.plan(api, warnings).await?;
            if self.route.is_a_move() {
                plan.spec.depends_on = self.dependencies(group, &needs, &plan.metadata.name);
                self.spare_the_targets(&mut plan, needs.iter().filter(|id| draft.manifests.contains_key(id)))?;
                // `dependsOn` can have no circle, so only a person can keep one part from retiring before the rest is up.
                if group.namespaces.len() > 1 {
                    plan.spec.cutover = Some(Cutover { approval: Approval::Manual, ..Cutover::default() });
                    warnings.push(of_a_circle(group));
                }
            }
            promoted.add_plan(&folder, &plan)?;
        }
        promoted.subjects.insert(ObjectId::namespace(namespace).to_string());
        promoted.add_manifests(&folder, draft, |path, id| self.earlier.occupant(path, id))
    }

    /// Returns what it needs of the cluster, and some target lacks.
    fn add_its_needs(&self, draft: &mut Draft<'_>, warnings: &mut Vec<String>) -> BTreeSet<ObjectId> {
        let namespace = &draft.request.namespace;
        let is_lacking = |id: &ObjectId| self.route.targets.iter().any(|target| !self.cluster_wide.is_on(target, id));
        let mut needs = self.cluster_wide.needed_by(namespace, &draft.manifests);
        needs.retain(is_lacking);
        for id in needs.iter().filter(|id| !self.declared_earlier.contains_key(id)) {
            draft.manifests.extend(self.cluster_wide.manifest(id).map(|manifest| (id.clone(), manifest)));
            if classes::ALL.iter().any(|class| class.kind() == id.kind) && &*id.kind.kind != "PriorityClass" {
                warnings.push(format!("{id} is carried over; check that the targets run the driver that it names"));
            }
        }
        for id in self.cluster_wide.callers_of(namespace).filter(|id| is_lacking(id) && !self.owners.contains_key(id)) {
            warnings.push(format!("{id} calls a Service in {namespace}, and is left out; add it once that has moved"));
        }
        needs
    }

    /// The plans of what its group calls, and those from earlier runs that bring what it needs. A circle counts as one,
    /// whether it calls or is called, since no part of it works without the rest.
    fn dependencies(&self, group: &Group, needs: &BTreeSet<ObjectId>, own: &PlanName) -> Vec<PlanName> {
        let calls = &self.estate.calls;
        let plan_in = |namespace: &Name| Some(self.owners.iter().find(|(id, _)| id.namespace == *namespace)?.1);
        let mut plans = BTreeSet::from_iter(needs.iter().filter_map(|id| self.declared_earlier.get(id)));
        let called = group.namespaces.iter().flat_map(|namespace| calls.from(namespace));
        for service in called.filter(|service| !group.namespaces.contains(&service.namespace)) {
            let Some(its_group) = calls.group_of(&service.namespace) else { continue };
            // A Service that an operator makes is in no plan, but what it is made from is in its namespace's.
            plans.extend(self.owners.get(service).or_else(|| plan_in(&service.namespace)));
            plans.extend(its_group.namespaces.iter().filter(|name| **name != service.namespace).filter_map(plan_in));
        }
        plans.into_iter().filter(|plan| *plan != own).cloned().collect()
    }

    /// A target that has one of these already keeps its own.
    fn spare_the_targets<'a>(&self, plan: &mut MigrationPlan, needs: impl Iterator<Item = &'a ObjectId>) -> Result<()> {
        for id in needs {
            let Some(resource) = self.estate.versions.resource(&id.kind) else { continue };
            let mut metadata = json!({"name": id.name});
            if !id.namespace.is_empty() {
                metadata["namespace"] = json!(id.namespace);
            }
            let patch = json!({"apiVersion": resource.api_version, "kind": id.kind.kind, "metadata": metadata, "$patch": "delete"});
            for target in plan.spec.targets.iter_mut().filter(|target| self.cluster_wide.is_on(&target.cluster, id)) {
                target.patches.push(Patch { target: None, patch: Some(yaml::write(&patch)?), path: None });
            }
        }
        Ok(())
    }
}

fn of_a_circle(group: &Group) -> String {
    let names = some(&group.namespaces, 10);
    format!("{names} call each other, so each has a manual cutover; approve them together, once all are healthy")
}

impl Earlier<'_> {
    /// The plan that puts each object on one of the route's targets.
    fn owners(&self, route: &Route) -> BTreeMap<ObjectId, PlanName> {
        let targets = if route.is_a_move() { &route.targets[..] } else { std::slice::from_ref(&route.cluster) };
        let mut owners = BTreeMap::new();
        for (plan, version) in self.plans.versions() {
            let leaves_the_source = version.source.as_ref().is_some_and(|source| source.cluster == route.cluster);
            let claims = version.claims.iter().filter(|(_, claim)| claim.is_applied());
            let declared = claims.filter(|(key, _)| leaves_the_source || targets.contains(&key.cluster));
            owners.extend(declared.map(|(key, _)| (key.id.clone(), plan.clone())));
        }
        owners
    }

    /// Whether a plan that is invalid just now may have the object.
    fn may_declare(&self, id: &ObjectId) -> bool {
        self.plans.plans.values().any(|plan| plan.version.as_ref().is_err_and(|invalid| invalid.may_declare(id)))
    }

    fn has_a_plan_for(&self, namespace: &str) -> bool {
        self.folder.join(namespace).join("plan.yaml").exists()
    }

    fn name_of_the_plan_for(&self, namespace: &str) -> Option<String> {
        Some(self.documents(&format!("{namespace}/plan.yaml"))?.first()?.text("/metadata/name").into())
    }

    fn occupant(&self, path: &str, id: &ObjectId) -> Occupant {
        if !self.folder.join(path).exists() {
            return Occupant::Nobody;
        }
        let is_another = |other: ObjectId| (&other.kind, &other.name) != (&id.kind, &id.name);
        let holds_another = self.documents(path).is_some_and(|all| all.iter().map(ObjectId::of).any(is_another));
        if holds_another { Occupant::Another } else { Occupant::TheSame }
    }

    fn documents(&self, path: &str) -> Option<Vec<serde_json::Value>> {
        let text = yaml::decode(&fs::read(self.folder.join(path)).ok()?)?;
        Some(yaml::parse(path, &text).into_iter().flatten().map(|document| document.value).collect())
    }
}
