//! `homeward survey`: what runs on a cluster, how far its move is, and what would break on a target.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{
    api::{Address, Api},
    estate::{self, Estate, Group, Namespace, Plans, Scope, State},
    executor::store,
    kinds::{
        Health, Kind,
        neighbour::{CONFIG_MAP, NAMESPACE, WORKLOADS},
        pods,
        tools::{self, Deployers},
    },
    object::{Cluster, FieldManagers, GroupKind, Json, Name, ObjectId, PlanName},
    plan::{Catalog, Manifest, Version},
    preflight,
    state::Finding,
    world::{Arrival, Incoming, Live, Moment},
};

/// Its JSON form is a promise to scripts.
#[derive(Debug, Serialize)]
pub struct Survey {
    pub cluster: Cluster,
    pub to: Option<Cluster>,
    pub namespaces: Vec<Row>,
    #[serde(serialize_with = "only_the_names")]
    pub order: Vec<Group>,
    pub findings: Vec<Finding>,
    /// What could not be read.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: Name,
    pub state: State,
    pub plans: Vec<PlanName>,
    pub workloads: usize,
    pub managed_by: BTreeSet<String>,
    /// How many volume claims it has.
    pub volumes: usize,
    /// What those ask for together.
    pub volume_bytes: u64,
    /// The Services in other namespaces that it names, as `namespace/name`.
    pub calls: Vec<String>,
}

fn only_the_names<S: Serializer>(order: &[Group], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(order.iter().map(|group| &group.namespaces))
}

/// `scope` has one target at most.
pub async fn survey(api: &impl Api, scope: &Scope<'_>, in_git: &Catalog) -> Result<Survey> {
    let (source, target) = (scope.cluster, scope.targets.first());
    if let Some(target) = target {
        require_another_cluster(api, source, target).await?;
    }
    let mut warnings = Vec::from_iter(in_git.problems().iter().map(|problem| format!("a plan is left out: {problem}")));
    let estate = estate::read(api, scope, &mut warnings).await?;
    let in_force = match store::load(api, scope.state_namespace).await {
        Ok((ledger, _)) => ledger.plan_records(),
        Err(error) => {
            warnings.push(format!("the hub's ledger cannot be read, so no move shows as under way: {error}"));
            BTreeMap::new()
        }
    };
    let plans = Plans::new(source, target, in_git, &in_force);
    let on_the_target = match target {
        Some(target) => read_the_target(api, target, scope, &estate, &mut warnings).await?,
        None => BTreeMap::new(),
    };
    let running = estate::running(on_the_target.values());
    let describe = |(name, namespace): (&Name, &Namespace)| Row {
        name: name.clone(),
        state: plans.state(name, namespace, &running),
        plans: plans.of(name),
        workloads: namespace.workloads().count(),
        managed_by: namespace.objects.iter().flat_map(managers).collect(),
        volumes: namespace.volume_claims().count(),
        volume_bytes: namespace.volume_claims().map(size_of_a_claim).fold(0, u64::saturating_add),
        calls: estate.calls.from(name).map(|service| format!("{}/{}", service.namespace, service.name)).collect(),
    };
    let namespaces: Vec<Row> = estate.namespaces.iter().map(describe).collect();

    let to_move = namespaces.iter().zip(estate.namespaces.values()).filter(|(row, _)| row.state != State::Moved);
    let to_move: Vec<&Namespace> = to_move.map(|(_, namespace)| namespace).collect();
    let mut findings = unhealthy(&to_move, scope);
    if let Some(target) = target {
        // Any plan may bring what these need, whatever its source is.
        let in_force = in_force.iter().map(|(name, record)| (name, &record.version));
        let all_plans: Vec<_> = BTreeMap::from_iter(in_force.chain(in_git.versions())).into_values().cloned().collect();
        let trial = Trial { scope, planned: manifests_for(target, &all_plans), on_the_target };
        let incoming: Vec<Incoming> = to_move.iter().map(|namespace| trial.incoming(namespace)).collect();
        let answers = preflight::check(api, target, &Vec::from_iter(&incoming), &all_plans).await;
        findings.extend(answers.into_iter().flat_map(|found| found.findings));
    }
    Ok(Survey {
        cluster: source.clone(),
        to: target.cloned(),
        namespaces,
        order: estate.calls.order,
        findings: findings.into_iter().collect(),
        warnings,
    })
}

async fn require_another_cluster(api: &impl Api, source: &Cluster, target: &Cluster) -> Result<()> {
    api.served_version(&Address::every(target, NAMESPACE)).await.with_context(|| format!("reading {target}"))?;
    let identities = [api.identity(source).await.ok(), api.identity(target).await.ok()];
    let are_one = source == target || (identities[0].is_some() && identities[0] == identities[1]);
    ensure!(!are_one, "--to {target} is the same cluster as {source}; name the one to move to");
    Ok(())
}

/// Its workloads, and its objects of the kinds that the source has any of.
async fn read_the_target(
    api: &impl Api,
    target: &Cluster,
    scope: &Scope<'_>,
    estate: &Estate,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<ObjectId, Value>> {
    let on_the_source = estate.namespaces.values().flat_map(|namespace| &namespace.objects).map(GroupKind::of);
    let wanted: BTreeSet<GroupKind> = on_the_source.chain(WORKLOADS.map(|workload| workload.kind())).collect();
    let kinds = estate.versions.resources.iter().filter(|resource| wanted.contains(&resource.kind));
    let mut objects = estate::list(api, target, kinds, scope.namespaces, warnings).await?;
    // If these cannot be listed, the checks that need them say so.
    objects.extend(api.list(&Address::every(target, NAMESPACE), "").await.unwrap_or_default().items);
    Ok(objects.into_iter().map(|object| (ObjectId::of(&object), object)).collect())
}

fn managers(object: &Value) -> Vec<String> {
    let deployers = Deployers::of(object, &FieldManagers::of(object)).unwrap_or_default();
    let tools = [
        (deployers.application.is_some(), "Argo CD"),
        (deployers.kustomization.is_some() || deployers.helm_release.is_some(), "Flux"),
        (deployers.release.is_some(), "Helm"),
        (tools::scaled_by(object).is_some(), "KEDA"),
    ];
    let mut managers: Vec<String> =
        tools.iter().filter(|(applies, _)| *applies).map(|(_, name)| (*name).into()).collect();
    let owners = object.items("/metadata/ownerReferences").iter().map(GroupKind::of);
    managers.extend(owners.filter(|kind| Kind::of(kind).is_custom()).map(|kind| format!("{} operator", kind.kind)));
    managers
}

fn size_of_a_claim(claim: &Value) -> u64 {
    let billionths = pods::amount(claim.at("/spec/resources/requests/storage")).unwrap_or(0);
    u64::try_from(billionths / 1_000_000_000).unwrap_or(0)
}

/// This needs no target, and covers what operators have made too.
fn unhealthy(namespaces: &[&Namespace], scope: &Scope<'_>) -> BTreeSet<Finding> {
    let objects = namespaces.iter().flat_map(|namespace| &namespace.objects);
    let sick = objects.filter(|object| Kind::of(&GroupKind::of(object)).health(object) != Health::Healthy);
    let finding = |object: &Value| {
        let live = Live::new(object.clone(), scope.state_namespace);
        preflight::source_health(ObjectId::of(object).on(scope.cluster), &live)
    };
    sick.filter_map(finding).collect()
}

fn manifests_for<'a>(target: &Cluster, plans: &'a [Arc<Version>]) -> BTreeMap<&'a ObjectId, &'a Manifest> {
    let mut manifests = BTreeMap::new();
    for version in plans {
        let there = version.claims.iter().filter(|(key, _)| key.cluster == *target);
        manifests.extend(there.filter_map(|(key, claim)| Some((&key.id, version.manifest(claim)?))));
    }
    manifests
}

/// Puts a namespace to the checks as if it were moved.
struct Trial<'a> {
    scope: &'a Scope<'a>,
    planned: BTreeMap<&'a ObjectId, &'a Manifest>,
    on_the_target: BTreeMap<ObjectId, Value>,
}

impl Trial<'_> {
    fn incoming(&self, namespace: &Namespace) -> Incoming {
        let objects = namespace.objects.iter().filter(|object| estate::reason_to_skip(object).is_none());
        Incoming {
            source: Some(self.scope.cluster.clone()),
            retires: true,
            objects: objects.chain([&namespace.itself]).map(|object| self.arrival(object)).collect(),
            moment: Moment::BeforeTheFirstWrite,
        }
    }

    /// An object is checked as its plan has it, patches included. One with no plan is as `promote` would write it.
    fn arrival(&self, object: &Value) -> Arrival {
        let id = ObjectId::of(object);
        let live = |object: &Value| Arc::new(Live::new(object.clone(), self.scope.state_namespace));
        let on_the_target = self.on_the_target.get(&id).map(live);
        let is_up = |there: &Arc<Live>| there.health == Health::Healthy && there.pods.is_serving();
        let promoted = || Manifest::new(estate::manifest_of(object, false));
        Arrival {
            manifest: self.planned.get(&id).map_or_else(promoted, |planned| (*planned).clone()),
            on_the_source: (id.kind != CONFIG_MAP.kind()).then(|| live(object)),
            is_running: Kind::of(&id.kind).keeps_pods_running() && on_the_target.as_ref().is_some_and(is_up),
            on_the_target,
        }
    }
}
