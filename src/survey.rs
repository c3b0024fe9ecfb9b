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
    estate::{self, Group, Namespace, OnTheTarget, Plans, Scope, State},
    executor::store,
    kinds::{
        Health, Kind,
        neighbour::{CONFIG_MAP, NAMESPACE},
        pods,
        tools::{self, Deployers},
    },
    object::{Cluster, FieldManagers, GroupKind, Json, Name, ObjectId, PlanName},
    plan::{Catalog, Manifest, Version},
    preflight,
    state::{Finding, Severity},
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
        Some(target) => estate.read_a_target(api, target, scope.namespaces, &mut warnings).await?,
        None => OnTheTarget::default(),
    };
    let describe = |(name, namespace): (&Name, &Namespace)| Row {
        name: name.clone(),
        state: plans.state(name, namespace, &on_the_target),
        plans: plans.of(name),
        workloads: namespace.workloads().count(),
        managed_by: namespace.objects.iter().flat_map(managers).collect(),
        volumes: namespace.volume_claims().count(),
        volume_bytes: namespace.volume_claims().map(size_of_a_claim).fold(0, u64::saturating_add),
        calls: estate.calls.from(name).map(|service| format!("{}/{}", service.namespace, service.name)).collect(),
    };
    let namespaces: Vec<Row> = estate.namespaces.iter().map(describe).collect();

    let to_move = namespaces.iter().zip(estate.namespaces.values()).filter(|(row, _)| row.state != State::Moved);
    let to_move: Vec<(&Name, &Namespace)> = to_move.map(|(row, namespace)| (&row.name, namespace)).collect();
    let mut findings = unhealthy(&to_move, scope);
    if let Some(target) = target {
        // Any plan may bring what these need, whatever its source is.
        let in_force = in_force.iter().map(|(name, record)| (name, &record.version));
        let all_plans: Vec<_> = BTreeMap::from_iter(in_force.chain(in_git.versions())).into_values().cloned().collect();
        let trial = Trial { scope, planned: manifests_for(target, &all_plans), on_the_target };
        let (incoming, gravest): (Vec<_>, Vec<_>) =
            to_move.iter().flat_map(|(name, namespace)| trial.cases(name, namespace)).unzip();
        let answers = preflight::check(api, target, &Vec::from_iter(&incoming), &all_plans).await;
        for (found, gravest) in answers.into_iter().zip(gravest) {
            // Blockers sort before warnings.
            findings
                .extend(found.findings.into_iter().map(|one| Finding { severity: one.severity.max(gravest), ..one }));
        }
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
fn unhealthy(namespaces: &[(&Name, &Namespace)], scope: &Scope<'_>) -> BTreeSet<Finding> {
    let objects = namespaces.iter().flat_map(|(_, namespace)| &namespace.objects);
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
    on_the_target: OnTheTarget,
}

impl Trial<'_> {
    /// A namespace that has no plan is checked as `promote` would write it. Any other is checked as its plans have it,
    /// patches included. What those leave out may never move, so its findings are only warnings.
    fn cases(&self, name: &Name, namespace: &Namespace) -> Vec<(Incoming, Severity)> {
        let on_the_source = namespace.objects.iter().chain([&namespace.itself]);
        let on_the_source = BTreeMap::from_iter(on_the_source.map(|object| (ObjectId::of(object), object)));
        let incoming = |mut manifests: Vec<Manifest>| {
            manifests.push(self.manifest_of_its_namespace(namespace));
            let arrival = |manifest: Manifest| self.arrival(on_the_source.get(&manifest.id).copied(), manifest);
            Incoming {
                source: Some(self.scope.cluster.clone()),
                retires: true,
                objects: manifests.into_iter().map(arrival).collect(),
                moment: Moment::BeforeTheFirstWrite,
            }
        };
        let planned = self.planned.values().filter(|manifest| manifest.id.namespace == *name);
        let planned: Vec<Manifest> = planned.copied().cloned().collect();
        let is_unplanned = |object: &&Value| {
            estate::reason_to_skip(object).is_none() && !self.planned.contains_key(&ObjectId::of(object))
        };
        let rest = incoming(namespace.objects.iter().filter(is_unplanned).map(promoted).collect());
        if planned.is_empty() {
            return vec![(rest, Severity::Blocker)];
        }
        vec![(incoming(planned), Severity::Blocker), (rest, Severity::Warning)]
    }

    fn manifest_of_its_namespace(&self, namespace: &Namespace) -> Manifest {
        let planned = self.planned.get(&ObjectId::of(&namespace.itself));
        planned.map_or_else(|| promoted(&namespace.itself), |planned| (*planned).clone())
    }

    fn arrival(&self, on_the_source: Option<&Value>, manifest: Manifest) -> Arrival {
        let id = &manifest.id;
        let live = |object: &Value| Arc::new(Live::new(object.clone(), self.scope.state_namespace));
        let on_the_target = self.on_the_target.objects.get(id).map(live);
        let is_up = |there: &Arc<Live>| there.health == Health::Healthy && there.pods.is_serving();
        Arrival {
            on_the_source: on_the_source.filter(|_| id.kind != CONFIG_MAP.kind()).map(live),
            is_running: Kind::of(&id.kind).keeps_pods_running() && on_the_target.as_ref().is_some_and(is_up),
            on_the_target,
            manifest,
        }
    }
}

fn promoted(live: &Value) -> Manifest {
    Manifest::new(estate::manifest_of(live, false))
}
