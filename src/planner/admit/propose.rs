//! Makes a candidate of each valid version at the head that differs from the one in force, and looks for all that
//! would stop it before its first write.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    admission::{Admission, Issue, PlanRecords, trace},
    clusters,
    copies::{Copier, Obstacle},
    managers::ManagerFinder,
};
use crate::{
    head::{Doubt, Head},
    object::{Key, ObjectId, PlanName},
    plan::{Plan, Problem, Version, procedure::Endpoint},
    planner::{
        claims, karmada,
        reason::{Block, Hold, HoldReason, Wait},
    },
    state::{PlanRecord, migration::Controls, rollout_state::Failure},
    world::{Seen, World},
};

pub fn candidates(world: &World, head: &Head, stored: &PlanRecords, admission: &mut Admission) {
    let claims = head.catalog.versions().flat_map(|(_, version)| &version.claims);
    let sources = claims.filter(|(_, claim)| claim.is_source()).map(|(key, _)| key).collect();
    let proposer = Proposer {
        world,
        head,
        stored,
        sources,
        copier: Copier::new(world, head, stored),
        managers: ManagerFinder::new(world, stored),
    };
    for (name, plan) in &head.catalog.plans {
        let Proposed { candidate, issue } = proposer.propose(name, plan);
        admission.stale_head |= matches!(issue, Some(Issue::Waiting(None, Wait::Loading)));
        let admitted = admission.plan(name);
        admitted.candidate = candidate;
        admitted.issue = issue;
    }
}

#[derive(Default)]
struct Proposed {
    candidate: Option<Arc<Version>>,
    issue: Option<Issue>,
}

struct Proposer<'a> {
    world: &'a World,
    head: &'a Head,
    stored: &'a PlanRecords,
    /// Every object that some plan at the head has as its source.
    sources: BTreeSet<&'a Key>,
    copier: Copier<'a>,
    managers: ManagerFinder<'a>,
}

impl Proposer<'_> {
    fn propose(&self, name: &PlanName, plan: &Plan) -> Proposed {
        let declared = match &plan.version {
            Ok(version) => version,
            Err(invalid) => return Proposed { candidate: None, issue: Some(Issue::Invalid(invalid.problems.clone())) },
        };
        let in_force = self.in_force(name);
        let same_in_git = in_force.map(|record| &record.version).filter(|version| version.digest == declared.digest);

        let exists = |other: &PlanName| self.head.catalog.plans.contains_key(other) || self.in_force(other).is_some();
        let missing: Vec<Problem> = plan.missing_dependencies(exists).collect();
        if !missing.is_empty() {
            let candidate = same_in_git.is_none().then(|| declared.clone());
            return Proposed { candidate, issue: Some(Issue::Invalid(missing)) };
        }

        // A version that was rolled back is not tried again until Git changes, or a person asks.
        let failure = in_force.and_then(|record| record.rollout_state.failure.as_ref());
        let is_retried = |failure: &Failure| {
            self.world.controls(name).approved.contains(&Controls::retrying(&failure.retry_token()))
        };
        if failure.is_some_and(|failure| failure.version == declared.digest && !is_retried(failure)) {
            return Proposed::default();
        }

        let with_copies = self.copier.complete(name, declared, same_in_git);
        let still_being_read = |key| Obstacle::Unknown(key, Wait::Loading.into());
        let version = match with_copies.and_then(|version| self.managers.complete(version).map_err(still_being_read)) {
            Ok(version) => version,
            Err(obstacle) => return Proposed { candidate: Some(declared.clone()), issue: Some(issue_for(obstacle)) },
        };
        if failure.is_none() && in_force.is_some_and(|record| record.version == version) {
            return Proposed::default();
        }

        let needs_history = same_in_git.is_none() || failure.is_some();
        let issue = match in_force {
            // Git has to be read again, to learn what happened between the version in force and this one.
            Some(record) if needs_history && trace(self.head, name, record).is_none() => {
                Some(Issue::Waiting(None, Wait::Loading))
            }
            Some(record) => self.emptied_file(name, record).or_else(|| self.examine(name, &version)),
            None => self.examine(name, &version),
        };
        Proposed { candidate: Some(version), issue }
    }

    fn in_force(&self, name: &PlanName) -> Option<&PlanRecord> {
        self.stored.get(name).map(|record| &**record).filter(|record| record.removal.is_none())
    }

    /// A file that was cut to nothing by accident reads just like one whose objects were taken out on purpose.
    fn emptied_file(&self, name: &PlanName, record: &PlanRecord) -> Option<Issue> {
        let (reason, file) = match trace(self.head, name, record)?.doubt.as_ref()? {
            Doubt::Emptied(file) => (HoldReason::Emptied(file.clone()), file),
            Doubt::ValuesLost(file) => (HoldReason::ValuesLost(file.clone()), file),
            Doubt::Broken(problem) => return Some(Issue::Invalid(vec![problem.clone()])),
            _ => return None,
        };
        let hold = Hold::on_plan(reason, name, &format!("{} {file}", record.version.digest));
        (!hold.is_approved(self.world.controls(name))).then_some(Issue::Held(hold))
    }

    /// Everything that would stop `version`. A cluster that is down stops nothing here: the others go ahead, and that
    /// one is checked when it is back.
    fn examine(&self, plan: &PlanName, version: &Version) -> Option<Issue> {
        let world = self.world;
        let in_force = world.ledger.plan_record(plan).into_iter().flat_map(|record| record.claims());
        let cluster_names = version.claims.iter().chain(in_force).map(|(key, _)| &key.cluster);
        if let Some(block) = clusters::same_cluster(world, cluster_names) {
            return Some(Issue::Blocked(vec![block]));
        }

        let mut blocks = urls_that_are_not_allowed(world, version);
        let abandoned = &world.controls(plan).abandoned;
        for (key, claim) in &version.claims {
            let loading = || Some(Issue::Waiting(Some(key.clone()), Wait::Loading));
            match world.members.seen(key) {
                _ if claim.is_source() && abandoned.contains(&key.cluster) => {}
                Seen::Loading => return loading(),
                Seen::Unknown(outage) if outage.no_route => {
                    push_once(&mut blocks, Block::NoRoute(key.cluster.clone(), outage.clone()));
                }
                _ => blocks.extend(claims::conflict(world, key, claim, claim.conflict, self.sources.contains(key))),
            }
            if let Some(kind) = karmada::kind_that_the_hub_needs(world, key, claim) {
                let Some(is_served) = world.hub_serves.get(&kind) else { return loading() };
                if !is_served {
                    push_once(&mut blocks, Block::UnknownToKarmada(ObjectId::every(key.id.kind.clone(), "")));
                }
            }
        }
        (!blocks.is_empty()).then_some(Issue::Blocked(blocks))
    }
}

fn urls_that_are_not_allowed(world: &World, version: &Version) -> Vec<Block> {
    let mut blocks = Vec::new();
    for check in version.procedure.iter().flat_map(|procedure| &procedure.checks) {
        if let Endpoint::Url(url) = &check.endpoint
            && !world.settings.allows_check_url(url)
        {
            blocks.push(Block::UrlNotAllowed { check: check.name.clone(), url: url.clone() });
        }
    }
    blocks
}

fn issue_for(obstacle: Obstacle) -> Issue {
    match obstacle {
        Obstacle::Missing(blocks) => Issue::Blocked(blocks),
        Obstacle::Unknown(key, wait) => Issue::Waiting(Some(key), *wait),
    }
}

fn push_once(blocks: &mut Vec<Block>, block: Block) {
    if !blocks.contains(&block) {
        blocks.push(block);
    }
}
