//! The promises that hold once nothing moves: for a plan that is Ready, and at the end, when every plan is gone.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    OWNED_IS_BACK, Oracle, PODS_GONE, READY, REVERTED, TERMINATING, Verdict, approvals::MAY_LEAVE_TERMINATING, content,
    hooks, lasting::lasting_keys, require, volumes,
};
use crate::{
    api::Address,
    kinds::{self, neighbour::POD},
    object::{Json, Key, ObjectId, marks},
    simulator::{
        fake::Servers,
        history::{Git, Plan},
        objects::{self, DNS_WEIGHT, DOOR, NAMESPACE, is_marked_or_stamped, is_terminating, key, owner_names, runs},
    },
    state::INDEX,
    work,
    world::Place,
};

fn has_suspended_work(servers: &Servers, key: &Key) -> bool {
    let at = Address::hub(work::API_VERSION, work::KIND, &work::namespace(&key.cluster), &work::karmada_name(&key.id));
    servers.get(&Place::Hub, &at.id).is_some_and(|work| work.flag("/spec/suspendDispatching"))
}

fn is_active_cron_job(object: &Value) -> bool {
    object.text("/kind") == "CronJob" && !object.flag("/spec/suspend")
}

/// Also those of an earlier workload of its name.
fn pods_of<'a>(servers: &'a Servers, workload: &Key) -> Vec<&'a Value> {
    let place = Place::Member(workload.cluster.clone());
    let every = ObjectId::every(POD.kind(), NAMESPACE);
    servers.all(&place, &every).filter(|pod| owner_names(pod) == [&*workload.id.name]).collect()
}

fn has_drain_marks(pod: &Value) -> bool {
    let marks = [marks::SOFT_EVICTION, marks::OWN_DELETION_COST, marks::DELETION_COST];
    marks.iter().any(|mark| pod.annotation(mark).is_some())
}

/// Homeward never deletes a volume claim that it created, nor a Namespace with something in it.
fn is_retained(servers: &Servers, key: &Key) -> bool {
    let holds_data = key.id.kind.is("", "PersistentVolumeClaim")
        || !servers.contents(&Place::Member(key.cluster.clone()), &key.id).is_empty();
    holds_data && servers.member(key).annotation(marks::RETAINED).is_some()
}

impl Oracle {
    /// For a plan at the head that says it is Ready.
    pub fn judge_ready(&self, servers: &Servers, plan: &Plan, karmada: bool) -> Verdict {
        for (name, version) in &plan.objects {
            let targets = Vec::from_iter(plan.targets.iter().map(|target| key(target, name)));
            for target in &targets {
                let mut actual = kinds::prune(servers.member(target).clone());
                actual.unset("/spec/suspend");
                if *name == DOOR && plan.weights == Some(DOOR) {
                    require(actual.annotation(DNS_WEIGHT) == Some("100"), READY, || format!("{target} is {actual}"))?;
                    actual.set("/metadata", objects::object(name, version).at("/metadata").clone());
                }
                // Only Karmada sees drift on its members, and another plan that shares the object may have stopped it.
                if karmada && has_suspended_work(servers, target) {
                    actual.unset("/data/drift");
                }
                require(actual == objects::object(name, version), READY, || format!("{target} is {actual}"))?;
            }
            let Some((source, retire)) = plan.source else { continue };
            let object = servers.member(&key(source, name));
            let active = runs(object) || is_active_cron_job(object);
            require(retire == "Keep" || !active, READY, || format!("{name} still runs on {source}"))?;
            let twice = active && targets.iter().any(|target| is_active_cron_job(servers.member(target)));
            require(!twice, READY, || format!("{name} is active on both sides"))?;
        }
        self.judge_the_pods(servers, plan)
    }

    /// For a plan that says it is Ready, at rest or not.
    pub(super) fn judge_the_pods(&self, servers: &Servers, plan: &Plan) -> Verdict {
        for source in plan.source_keys() {
            // A status takes a while to write. If the source runs by then, a later version has woken it.
            if plan.retires(source.cluster.as_str(), &source.id.name) && !runs(servers.member(&source)) {
                require(pods_of(servers, &source).is_empty(), PODS_GONE, || format!("{source} still has pods"))?;
            }
        }
        Ok(())
    }

    /// With every plan removed.
    pub fn judge_the_end(&self, servers: &Servers, git: &Git) -> Verdict {
        let on_the_hub = servers.objects.get(&Place::Hub).into_iter().flat_map(BTreeMap::keys);
        let left = Vec::from_iter(on_the_hub.filter(|id| !["history", INDEX].contains(&&*id.name)));
        require(left.is_empty(), REVERTED, || format!("the hub still holds {left:?}"))?;

        volumes::judge_the_helpers(servers)?;
        hooks::judge_the_jobs(servers)?;

        let lasting = lasting_keys(git);
        for (key, start) in self.start.iter().filter(|(key, _)| !self.replacements.is_abandoned(key)) {
            let end = servers.member(key);
            if is_terminating(end) {
                require(self.was_left_to_end(key), TERMINATING, || format!("{key} is terminating"))?;
                continue;
            }
            require(!is_marked_or_stamped(end), REVERTED, || format!("{key} still has our marks"))?;
            require(!pods_of(servers, key).into_iter().any(has_drain_marks), REVERTED, || {
                format!("a pod of {key} still has our marks")
            })?;
            let excused = self.may_differ(key, &lasting)
                || self.went_with_its_owner(key, &lasting)
                || self.may_keep_its_weights(git, key)
                || (start.is_null() && is_retained(servers, key));
            if !excused {
                self.judge_the_object(key, start, end)?;
            }
        }
        Ok(())
    }

    fn judge_the_object(&self, key: &Key, start: &Value, end: &Value) -> Verdict {
        let describe = || format!("{key} was\n{start}\nand is\n{end}");
        // The collector has caught up, so each reference that is left leads to an object that exists.
        require(owner_names(start) == owner_names(end), OWNED_IS_BACK, describe)?;
        let same_object = start.at("/metadata/uid") == end.at("/metadata/uid") || self.deleted.contains(key);
        require(same_object && content(start) == content(end), REVERTED, describe)
    }

    /// Whether it has been terminating, and a person let its plan go on regardless.
    pub(super) fn was_left_to_end(&self, key: &Key) -> bool {
        self.lingered.contains(key) && self.approvals.covers(&MAY_LEAVE_TERMINATING, key)
    }

    fn may_differ(&self, key: &Key, lasting: &BTreeSet<Key>) -> bool {
        lasting.contains(key)
            || self.given_up.contains(key)
            || self.replacements.is_overwritten(key)
            || self.replacements.is_abandoned(key)
            // A rollback that went on without it has not created it again.
            || (self.lingered.contains(key) && self.approvals.covers(&["Stuck"], key))
    }

    /// Whether an owner was deleted that need not come back, or whose deletion a person approved with all it owns.
    fn went_with_its_owner(&self, owned: &Key, lasting: &BTreeSet<Key>) -> bool {
        owner_names(&self.start[owned]).into_iter().any(|name| {
            let owner = key(owned.cluster.as_str(), name);
            self.deleted.contains(&owner)
                && (self.may_differ(&owner, lasting) || self.approvals.covers(&["DeletesOwned"], &owner))
        })
    }
}
