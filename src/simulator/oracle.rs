//! The promises, judged from what the servers hold and never from the planner's own view.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::Value;

use super::{
    fake::{Change, Servers},
    history::{CLUSTERS, Git, NAMESPACE, key, names},
    run::STATE,
};
use crate::{
    api::Address,
    kinds::{self, neighbour::POD},
    object::{
        Json, Key, ObjectId,
        marks::{self, Stamp},
    },
    state::{Baseline, Ledger, Outgoing},
    work,
    world::Place,
};

pub const BASELINE: &str = "no baseline is lost";
pub const LAST_COPY: &str = "the last healthy copy never goes down unapproved";
pub const SUSPENDED: &str = "nothing is written to a suspended cluster";
pub const REVERTED: &str = "reverting everything gives the start";
pub const IDEMPOTENT: &str = "planning again changes nothing";
pub const SETTLES: &str = "work comes to an end";
pub const DIFF: &str = "what the diff shows is what happens";
pub const INCREMENTAL: &str = "replanning what an event touches gives what replanning everything gives";
pub const SOFT: &str = "no scale-down takes a pod that is waiting for its owner";
pub const WAVES: &str = "a broken version stops at the first wave";
pub const CUTOVER: &str = "a manual cutover waits for a person";
pub const READY: &str = "a plan that is Ready is made so";

#[derive(Debug)]
pub struct Failure {
    pub promise: &'static str,
    detail: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.promise, self.detail)
    }
}

pub type Verdict = Result<(), Failure>;

pub fn require(holds: bool, promise: &'static str, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Failure { promise, detail: detail() }) }
}

pub fn ledger(servers: &Servers) -> Ledger {
    let secrets: Vec<Value> = servers.all(&Place::Hub, &Address::hub("v1", "Secret", STATE, "").id).cloned().collect();
    Ledger::decode(&secrets).unwrap().0
}

pub fn member<'a>(servers: &'a Servers, key: &Key) -> &'a Value {
    servers.get(&Place::Member(key.cluster.clone()), &key.id).unwrap_or(&Value::Null)
}

fn is_suspended(servers: &Servers, key: &Key) -> bool {
    let at = Address::hub(work::API_VERSION, work::KIND, &work::namespace(&key.cluster), &work::karmada_name(&key.id));
    servers.get(&Place::Hub, &at.id).is_some_and(|work| work.flag("/spec/suspendDispatching"))
}

fn is_marked(object: &Value) -> bool {
    object.label(marks::INSTALLATION).is_some()
}

fn runs(deployment: &Value) -> bool {
    deployment.int("/spec/replicas") > Some(0)
}

fn serves(deployment: &Value) -> bool {
    runs(deployment) && deployment.flag("/status/serving")
}

pub struct Oracle {
    start: BTreeMap<Key, Value>,
    deleted: BTreeSet<Key>,
    pub sick: BTreeSet<&'static str>,
    /// Objects for which a person has approved a step that may leave no copy.
    pub approved: BTreeSet<ObjectId>,
    pub has_approved: bool,
}

pub fn every_key() -> impl Iterator<Item = Key> {
    CLUSTERS.into_iter().flat_map(|cluster| names().map(move |name| key(cluster, name)))
}

impl Oracle {
    pub fn new(servers: &Servers) -> Self {
        let start = every_key().map(|key| (key.clone(), member(servers, &key).clone())).collect();
        Self { start, deleted: BTreeSet::new(), sick: BTreeSet::new(), approved: BTreeSet::new(), has_approved: false }
    }

    pub fn note(&mut self, change: &Change) {
        if let (Place::Member(cluster), true) = (&change.place, change.after.is_null()) {
            self.deleted.insert(change.id.on(cluster));
        }
    }

    /// Judges a write that Homeward or a dispatcher has just made. `suspended` is what was so when it was planned.
    pub fn judge(&self, servers: &Servers, git: &Git, change: &Change, suspended: &BTreeSet<Key>) -> Verdict {
        let Place::Member(cluster) = &change.place else { return Ok(()) };
        if change.id.kind == POD.kind() {
            let owner = key(cluster.as_str(), change.before.text("/metadata/ownerReferences/0/name"));
            return require(!suspended.contains(&owner), SUSPENDED, || format!("a pod of {owner} was written"));
        }
        self.judge_the_pace(git, cluster.as_str(), change)?;
        let (key, before, after, ledger) = (change.id.on(cluster), &change.before, &change.after, ledger(servers));
        require(!suspended.contains(&key), SUSPENDED, || format!("{key} was written"))?;

        let baseline = ledger.entry(&key).map(|entry| &entry.baseline);
        require(baseline.is_some(), BASELINE, || format!("{key} was written with no entry"))?;
        let ours = is_marked(before) || before.annotation(marks::RETAINED).is_some();
        if !before.is_null() && !ours && (after.is_null() || is_marked(after)) {
            let mut original = kinds::without_server_fields(before.clone());
            Stamp::of(before).inspect(|stamp| stamp.undo(&mut original));
            let stored = matches!(baseline, Some(Baseline::Whole { object, .. }) if object.unpack() == original);
            require(stored, BASELINE, || {
                format!("{key} was overwritten or deleted, and its baseline is {baseline:?}")
            })?;
        }

        let copies = || CLUSTERS.into_iter().map(|cluster| (cluster, key.id.on(&cluster.into())));
        let ran_at_the_start = copies().any(|(_, copy)| runs(&self.start[&copy]));
        let drained = Stamp::of(after).is_some() && after.int("/spec/replicas") < before.int("/spec/replicas");
        if serves(before) && (!runs(after) || drained) && ran_at_the_start && !self.approved.contains(&key.id) {
            // A copy that no plan counts on may fail by itself. That is not Homeward's to notice.
            let counted_on = |copy: &Key| {
                ledger.records().values().any(|record| {
                    let comes_back = |outgoing: &Outgoing| {
                        outgoing.claim.is_source() || ledger.entry(copy).is_some_and(|entry| entry.home)
                    };
                    record.outgoing.get(copy).is_some_and(comes_back) || {
                        record.version.claims.get(copy).is_some_and(|claim| !claim.is_source())
                    }
                })
            };
            let remains = copies().filter(|(_, copy)| *copy != key).any(|(cluster, copy)| {
                let object = member(servers, &copy);
                serves(object)
                    || (runs(object)
                        && !counted_on(&copy)
                        && (self.sick.contains(cluster) || !object.flag("/status/serving")))
            });
            require(remains, LAST_COPY, || format!("{key} went down"))?;
        }
        Ok(())
    }

    /// Only what holds for every plan that has been committed is judged, since any of them may be in force.
    fn judge_the_pace(&self, git: &Git, cluster: &str, Change { id, before, after, .. }: &Change) -> Verdict {
        let mut plans = git.0.iter().flat_map(|tree| tree.values());
        if is_marked(after) && after.text("/spec/template/spec/containers/0/image").ends_with(":broken") {
            let first = |plan: &super::history::Plan| {
                plan.targets
                    .iter()
                    .position(|target| *target == cluster)
                    .is_some_and(|index| index == 0 || !plan.pace.waves)
            };
            let allowed = plans.any(|plan| plan.objects.get(&*id.name) == Some(&"broken") && first(plan));
            return require(allowed, WAVES, || format!("{id} reached {cluster}"));
        }
        let retired = serves(before) && !runs(after) && Stamp::of(after).is_some();
        require(!retired || self.has_approved || plans.any(|plan| !plan.pace.manual), CUTOVER, || {
            format!("{id} was retired on {cluster}")
        })
    }

    /// With every plan removed. The exceptions are what some plan preserved or finalized, and what holds data.
    pub fn judge_the_end(&self, servers: &Servers, git: &Git) -> Verdict {
        let left: Vec<_> = servers
            .objects
            .get(&Place::Hub)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .filter(|id| &*id.name != "history")
            .collect();
        require(left.is_empty(), REVERTED, || format!("the hub still holds {left:?}"))?;
        let pods = servers.objects.values().flat_map(BTreeMap::values).filter(|object| object.text("/kind") == "Pod");
        require(!pods.into_iter().any(super::run::is_marked_pod), REVERTED, || "a pod still has our marks".into())?;
        let lasting = git.0.iter().flat_map(|tree| tree.values()).any(|plan| plan.preserve || plan.finalized);
        for (key, start) in &self.start {
            let end = member(servers, key);
            require(!is_marked(end) && Stamp::of(end).is_none(), REVERTED, || format!("{key} still has our marks"))?;
            let retained = start.is_null()
                && end.annotation(marks::RETAINED).is_some()
                && [NAMESPACE, "data"].contains(&&*key.id.name);
            let content = |object: &Value| kinds::without_server_fields(object.clone());
            let same = content(start) == content(end)
                && (start.at("/metadata/uid") == end.at("/metadata/uid") || self.deleted.contains(key));
            require(same || retained || lasting, REVERTED, || format!("{key} was\n{start}\nand is\n{end}"))?;
        }
        Ok(())
    }

    /// At rest, for the plans at the head that say they are Ready.
    pub fn judge_ready(&self, servers: &Servers, plan: &super::history::Plan, karmada: bool) -> Verdict {
        for (name, version) in &plan.objects {
            for target in &plan.targets {
                let (mut actual, wanted) =
                    (kinds::prune(member(servers, &key(target, name)).clone()), super::history::object(name, version));
                actual.unset("/spec/suspend");
                // Only Karmada sees drift on its members, and another plan that shares the object may have stopped it.
                if karmada && is_suspended(servers, &key(target, name)) {
                    actual.unset("/data/drift");
                }
                require(actual == wanted, READY, || format!("{name} on {target} is {actual}"))?;
            }
            let Some((source, retire)) = plan.source.filter(|_| matches!(*name, "web" | "api" | "report")) else {
                continue;
            };
            let object = member(servers, &key(source, name));
            let active = runs(object) || (*name == "report" && !object.is_null() && !object.flag("/spec/suspend"));
            require(retire == "Keep" || !active, READY, || format!("{name} still runs on {source}"))?;
            let twice = *name == "report"
                && active
                && plan.targets.iter().any(|target| !member(servers, &key(target, name)).flag("/spec/suspend"));
            require(!twice, READY, || format!("{name} is active on both sides"))?;
        }
        Ok(())
    }
}
