//! Brings each plan's [`Passage`] into line with its version, so that the two are stored in one write.

mod renames;

use std::{collections::BTreeSet, sync::Arc};

use self::renames::Renames;
use super::admission::{Admission, PlanRecords};
use crate::{
    kinds::{Kind, Tier},
    object::{Cluster, Digest, PlanName},
    plan::{Exit, Version, Want, spec::HookPoint},
    state::{
        Aim, PlanRecord,
        passage::{MadeFor, Milestone, Passage, Traffic, Way},
    },
    world::{Seen, World},
};

pub fn follow_the_versions(world: &World, stored: &PlanRecords, admission: &mut Admission) {
    let renames = Renames::find(world, stored, admission);
    let removed = admission.records().filter(|(_, record)| record.version.claims.is_empty());
    let of_removed_plans = Vec::from_iter(removed.filter_map(|(_, record)| record.passage.clone()));
    for (name, plan) in &mut admission.plans {
        let Some(record) = &mut plan.record else { continue };
        let passage = match renames.of_the_old_name(name) {
            // The old name keeps its copy, untouched, until the new one's is stored.
            Some(rename) => record.passage.clone().filter(|_| !rename.is_stored),
            None => {
                let old = record.passage.as_ref().or_else(|| renames.inherited_by(name, &record.version));
                let passage = for_the_version(world, &of_removed_plans, name, record, old);
                passage.map(|passage| with_a_real_home(world, &record.version, passage))
            }
        };
        if passage != record.passage {
            Arc::make_mut(record).passage = passage;
        }
    }
}

fn for_the_version(
    world: &World,
    of_removed_plans: &[Arc<Passage>],
    name: &PlanName,
    record: &PlanRecord,
    old: Option<&Arc<Passage>>,
) -> Option<Arc<Passage>> {
    let version = &record.version;
    let id = || Digest::of(&serde_json::json!([name, record.commit, version.digest, old.map(|old| old.id)]));
    let passage = match old {
        Some(old) if old.made_for.is(version) => return Some(old.clone()),
        None if version.claims.is_empty() || version.procedure.is_none() => return None,
        None => from_where_others_left_it(of_removed_plans, first(world, id(), record)),
        Some(old) if version.claims.is_empty() && is_finalized(record) => ended(old),
        Some(old) if goes_home(old, version) => going_back(id(), old, version, old.home.iter().cloned().collect()),
        Some(old) if leads_to_the_same_side(old, version) => continued(old, version),
        Some(old) if old.way == Way::Move && record.is_returning() => {
            going_back(id(), old, version, version.targets.keys().cloned().collect())
        }
        Some(old) if old.way == Way::Revert => moving_again(id(), old, version),
        Some(old) => following(id(), old, version),
    };
    Some(passage.into())
}

/// A plan may get its first hook or weight long after it has moved, and a new hub knows nothing of the move. Neither
/// makes it go through the stages again.
fn first(world: &World, id: Digest, record: &PlanRecord) -> Passage {
    let version = &record.version;
    let was_ready_on = |target: &Cluster| record.last_ready().is_some_and(|ready| ready.targets.contains_key(target));
    if !version.targets.keys().all(|target| was_ready_on(target) || has_started_on(world, version, target)) {
        return Passage::new(id, version);
    }
    let has_a_cutover_ahead = if version.retires() { !has_retired(world, version) } else { version.moves_traffic() };
    if has_a_cutover_ahead {
        return Passage { milestone: Milestone::Started, ..Passage::new(id, version) };
    }
    Passage::arrived(id, version)
}

/// A new plan may take back the traffic that a removed one has moved. Its source is then not where that was at first.
fn from_where_others_left_it(of_removed_plans: &[Arc<Passage>], mut passage: Passage) -> Passage {
    let earlier = of_removed_plans.iter().find(|other| {
        let has_the_same_route = other.traffic.weights.keys().any(|route| passage.traffic.weights.contains_key(route));
        has_the_same_route && other.home.as_ref().is_some_and(|home| passage.to.contains(home))
    });
    if let Some(earlier) = earlier {
        passage.home.clone_from(&earlier.home);
        passage.traffic.start = earlier.start_of_the_next();
    }
    passage
}

/// A plan may first have had its source and its target the wrong way round. The traffic was not found on a side that
/// never had its workloads, and so to go there is no way back, but a move.
fn with_a_real_home(world: &World, version: &Version, mut passage: Arc<Passage>) -> Arc<Passage> {
    let (Some(home), Some(source)) = (&passage.home, &version.source) else { return passage };
    if !version.targets.contains_key(home) || !never_had_the_workloads(world, version, home) {
        return passage;
    }
    if passage.way == Way::Revert {
        passage = following(Digest::of(&serde_json::json!([passage.id])), &passage, version).into();
    }
    Arc::make_mut(&mut passage).home = Some(source.cluster.clone());
    passage
}

/// None of them is there, and not because Homeward has deleted it.
fn never_had_the_workloads(world: &World, version: &Version, cluster: &Cluster) -> bool {
    let there = version.claims.keys().filter(|key| key.cluster == *cluster);
    let mut workloads = there.filter(|key| Kind::of(&key.id.kind).tier == Tier::Workload).peekable();
    let was_deleted = |key| world.ledger.object_record(key).is_some_and(|record| record.baseline.is_whole());
    workloads.peek().is_some()
        && workloads.all(|key| matches!(world.members.seen(key), Seen::Absent) && !was_deleted(key))
}

fn has_started_on(world: &World, version: &Version, target: &Cluster) -> bool {
    let mut there = version.claims.keys().filter(|key| key.cluster == *target);
    there.any(|key| {
        let runs = world.members.seen(key).live().is_some_and(|live| live.is_marked() && live.stamp.is_none());
        runs && Kind::of(&key.id.kind).tier >= Tier::Workload
    })
}

fn has_retired(world: &World, version: &Version) -> bool {
    let mut to_retire = version.claims.iter().filter(|(_, claim)| matches!(claim.want, Want::Stopped | Want::Absent));
    let is_gone = to_retire.clone().all(|(key, _)| matches!(world.members.seen(key), Seen::Absent));
    is_gone
        || to_retire.any(|(key, _)| match world.ledger.object_record(key) {
            Some(record) => matches!(record.aim, Aim::Stopped | Aim::Absent),
            None => world.members.seen(key).live().is_some_and(|live| live.stamp.is_some()),
        })
}

fn is_finalized(record: &PlanRecord) -> bool {
    record.dropped.values().all(|dropped| dropped.claim.exit == Exit::Finalize)
}

/// The weights stay as they are, and the Jobs go.
fn ended(old: &Passage) -> Passage {
    let mut passage = Passage {
        made_for: MadeFor::default(),
        procedure: Arc::default(),
        milestone: Milestone::Retired,
        traffic: Traffic::default(),
        failure: None,
        ..old.clone()
    };
    passage.forget_runs(|_| true);
    passage
}

/// Whether the plan is removed, or the commit that added its traffic is undone and leaves the source running.
fn goes_home(old: &Passage, version: &Version) -> bool {
    let keeps_its_home = !version.retires() && version.source.iter().map(|source| &source.cluster).eq(&old.home);
    version.claims.is_empty() || (keeps_its_home && !version.moves_traffic() && !old.traffic.weights.is_empty())
}

/// Whether the version is only an edit. One that adds or drops a target which gets no traffic is.
fn leads_to_the_same_side(old: &Passage, version: &Version) -> bool {
    let new = Passage::new(old.id, version);
    let moves_no_share = old.receivers() == new.receivers() || old.receivers().is_empty() || !version.moves_traffic();
    let has_lost_a_receiver = old.receivers().iter().any(|receiver| !new.to.contains(receiver));
    !old.to.is_disjoint(&new.to) && moves_no_share && !has_lost_a_receiver
}

fn continued(old: &Passage, version: &Version) -> Passage {
    let Passage { to, made_for, procedure, .. } = Passage::new(old.id, version);
    let mut passage = Passage { to, made_for, procedure, ..old.clone() };
    passage.traffic.add_weights_of(version);
    passage.try_again_from(passage.milestone);

    let had_traffic = old.procedure.moves_traffic();
    let rested_without_a_cutover = old.milestone == Milestone::CutOver && !had_traffic;
    if old.way == Way::Revert || old.milestone >= Milestone::Retiring {
        passage.traffic.percent = if old.milestone >= Milestone::Shifted { 100 } else { old.traffic.percent };
    } else if old.milestone < Milestone::CutOver && made_for.manifests != old.made_for.manifests {
        // What has been tested is not what is to run.
        passage.forget_runs(|run| run.at > HookPoint::BeforeStart);
        passage.try_again_from(Milestone::Started);
    } else if rested_without_a_cutover && (version.retires() || version.moves_traffic()) {
        passage.try_again_from(Milestone::Started);
        passage.traffic.percent = 0;
    } else if old.milestone < Milestone::CutOver && version.moves_traffic() != had_traffic {
        passage.try_again_from(Milestone::Checking);
    }
    passage
}

/// A new move, which begins where `old` has left the traffic.
fn following(id: Digest, old: &Passage, version: &Version) -> Passage {
    let mut passage = Passage::new(id, version);
    let is_of_the_plan = |home: &Cluster| passage.to.contains(home) || passage.home.as_ref() == Some(home);
    if old.home.as_ref().is_some_and(is_of_the_plan) || !old.traffic.weights.is_empty() {
        passage.home.clone_from(&old.home);
    }
    passage.settled = match old.way {
        Way::Move if old.milestone >= Milestone::CutOver => old.to.clone(),
        Way::Move => old.settled.clone(),
        Way::Revert => BTreeSet::new(),
    };
    passage.old_jobs = old.jobs().cloned().collect();
    if old.traffic.weights.is_empty() {
        let source =
            version.source.iter().map(|source| &source.cluster).filter(|source| passage.home.as_ref() != Some(source));
        passage.traffic.start = source.map(|source| [(source.clone(), 100)].into()).next();
        return passage;
    }
    let start = old.start_of_the_next();
    passage.traffic = Traffic { weights: old.traffic.weights.clone(), start, ..Traffic::default() };
    passage.traffic.add_weights_of(version);
    passage
}

/// If a revert is undone before it could send the traffic back, a part of that is on the targets already. The move has
/// to earn that part again, and a failure sends it all back.
fn moving_again(id: Digest, reverting: &Passage, version: &Version) -> Passage {
    let mut passage = following(id, reverting, version);
    let shares = passage.shares();
    let arrived: u8 = passage.receivers().into_iter().filter_map(|receiver| shares.get(receiver)).sum();
    if (1..100).contains(&arrived) && reverting.to.is_disjoint(&passage.to) {
        passage.traffic.start = (!reverting.is_as_found_at(100)).then(|| reverting.shares_at(100));
        passage.traffic.percent = arrived;
    }
    passage
}

/// The way back has the hooks that the plan last had, or else those of the move that it undoes.
fn going_back(id: Digest, old: &Passage, version: &Version, to: BTreeSet<Cluster>) -> Passage {
    let last_in_git = version.procedure.clone().filter(|_| version.claims.is_empty());
    let procedure = last_in_git.unwrap_or_else(|| old.procedure.clone());
    let home = old.home.clone();
    Passage { way: Way::Revert, home, to, settled: BTreeSet::new(), procedure, ..following(id, old, version) }
}
