//! The promises about weights, checks and hooks. They are judged in the histories whose plans all move traffic.

use serde_json::Value;

use super::{Oracle, Verdict, approvals::MAY_LEAVE_NO_COPY, require};
use crate::{
    object::{Json, Key, borrowed::Stamp},
    simulator::{
        fake::{Change, Servers},
        history::{Git, Plan},
        objects::{DNS_WEIGHT, DOOR, EDGE, ROUTE, id, is_marked, key, runs, serves},
    },
};

pub const ONLY_TO_A_SIDE_THAT_IS_UP: &str = "no weight is raised for a side that is not up";
pub const NOT_WITH_A_SHARE: &str = "a side is not stopped while it has a share";
pub const SOMEWHERE: &str = "the weights are never all 0";
pub const CHECKED: &str = "a side that has never passed its check gets no traffic";
pub const SENT_BACK: &str = "a plan that has failed its trial has sent the traffic back";
pub const HOOKS_IN_ORDER: &str = "nothing gets ahead of a hook unapproved";

const SIDES: [&str; 2] = ["blue", "green"];

fn weight_among(backends: &[Value], side: &str) -> u64 {
    let backend = backends.iter().find(|backend| backend.text("/name") == side);
    backend.and_then(|backend| backend.at("/weight").as_u64()).unwrap_or(0)
}

fn weight_of_a_door(door: &Value) -> u64 {
    door.annotation(DNS_WEIGHT).map_or(0, |weight| weight.parse().unwrap())
}

/// Whether the side has a share in `object`, which is the route or that side's door.
fn has_a_share_in(object: &Value, side: &str) -> bool {
    weight_among(object.items("/spec/rules/0/backendRefs"), side) + weight_of_a_door(object) > 0
}

/// Whether requests reach the side, or are about to.
fn gets_traffic(servers: &Servers, weights: &str, side: &str) -> bool {
    let object = servers.member(&if weights == ROUTE { key(EDGE, ROUTE) } else { key(side, DOOR) });
    has_a_share_in(object, side) || weight_among(object.items("/status/served"), side) > 0
}

/// The object that holds the weights of the history's plans.
fn weights_of(git: &Git) -> Option<&'static str> {
    git.plans().next()?.weights
}

impl Oracle {
    /// Of a write of Homeward's or of Karmada's.
    pub(super) fn judge_the_traffic(&self, servers: &Servers, git: &Git, key: &Key, change: &Change) -> Verdict {
        let Some(weights) = weights_of(git) else { return Ok(()) };
        let is_waived = self.approvals.covers_a_copy(&MAY_LEAVE_NO_COPY, &id("web"))
            || self.approvals.covers_a_copy(&["TrafficStays"], &id("web"));
        match &*key.id.name {
            _ if is_waived => Ok(()),
            "web" => self.judge_a_workload(servers, git, weights, key, change),
            name if name == weights => self.judge_the_weights(servers, git, key, change),
            _ => Ok(()),
        }
    }

    /// To approve that hold is to leave the weights as they are. And a copy that was preserved on green can be the source
    /// of a later plan, whose revert gives it the traffic.
    pub(super) fn may_keep_its_weights(&self, git: &Git, key: &Key) -> bool {
        let has_a_preserved_source =
            |plan: &Plan| plan.preserve && plan.source.is_some_and(|(side, _)| side == "green");
        let is_given_up = self.approvals.covers_a_copy(&["TrafficStays"], &id("web"));
        weights_of(git) == Some(&*key.id.name) && (is_given_up || git.plans().any(has_a_preserved_source))
    }

    fn judge_a_workload(&self, servers: &Servers, git: &Git, weights: &str, web: &Key, change: &Change) -> Verdict {
        let Change { before, after, .. } = change;
        if before.is_null() && web.cluster.as_str() == "green" {
            self.require_the_hook(git, "before-start", || format!("{web} was created"))?;
        }
        let drains = Stamp::of(after).is_some() && after.int("/spec/replicas") < before.int("/spec/replicas");
        if !runs(before) || (runs(after) && !drains) {
            return Ok(());
        }
        require(!gets_traffic(servers, weights, web.cluster.as_str()), NOT_WITH_A_SHARE, || {
            format!("{web} went down")
        })?;
        self.require_the_hook(git, "after-cutover", || format!("{web} went down"))
    }

    fn judge_the_weights(&self, servers: &Servers, git: &Git, route: &Key, change: &Change) -> Verdict {
        let weights = &*route.id.name;
        let sides = SIDES.into_iter().filter(|side| weights == ROUTE || route.cluster.as_str() == *side);
        for side in sides.filter(|side| has_a_share_in(&change.after, side) && !has_a_share_in(&change.before, side)) {
            let web = key(side, "web");
            let object = servers.member(&web);
            // A dispatcher applies a Work some time after it was written. A source need be no healthier than it was.
            let may_be_sick = is_marked(&change.after) || !self.has_to_serve(&web);
            require(serves(object) || (runs(object) && may_be_sick), ONLY_TO_A_SIDE_THAT_IS_UP, || {
                format!("{route} has {side}")
            })?;
            if side == "green" && git.plans().all(|plan| plan.targets == ["green"]) {
                let has_passed = servers.have_answered.contains(side) || git.plans().any(|plan| !plan.checks);
                require(has_passed, CHECKED, || format!("{route} has {side}"))?;
                self.require_the_hook(git, "before-cutover", || format!("{route} has {side}"))?;
            }
        }
        let is_somewhere = SIDES.iter().any(|side| gets_traffic(servers, weights, side));
        require(is_somewhere, SOMEWHERE, || format!("{route} was written"))
    }

    fn require_the_hook(&self, git: &Git, hook: &str, what: impl FnOnce() -> String) -> Verdict {
        let is_excused =
            git.plans().any(|plan| !plan.hooks) || self.approvals.covers_a_copy(&["HookFailed"], &id("web"));
        require(is_excused || self.hooks.has_succeeded(hook), HOOKS_IN_ORDER, || format!("{} before {hook}", what()))
    }

    /// At rest, for a plan at the head that can be retried.
    pub fn judge_a_failed_trial(&self, servers: &Servers, git: &Git, plan: &Plan) -> Verdict {
        let Some(weights) = plan.weights.filter(|_| git.plans().all(|plan| plan.targets == ["green"])) else {
            return Ok(());
        };
        let has_no_way_back = !serves(servers.member(&key("blue", "web")));
        require(has_no_way_back || !gets_traffic(servers, weights, "green"), SENT_BACK, || "green has a share".into())
    }
}
