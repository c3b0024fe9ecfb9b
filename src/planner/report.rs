//! Derives each plan's phase and message from its steps.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    admit::{Issue, Standing},
    course::Courses,
    next::{Flow, Move, Next, Witness, dependents},
    reason::{Block, Hold, Wait, Why},
    slot::{Board, Goal, Slot},
    step::Op,
    ties,
};
use crate::{
    git,
    object::{Cluster, Key, PlanName},
    plan::{Exit, Suspension, spec::Retire},
    state::{
        PlanRecord,
        history::Event,
        migration::{ClusterProgress, ClusterState, Held, Phase, Progress, Role},
    },
    world::{Seen, World},
};

/// A Migration's message lists this many conflicts or errors. A diff lists them all.
const LISTED: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub progress: Progress,
    /// The version that the head has, for the plan's history.
    pub event: Option<Event>,
    /// Errors, blocks and holds.
    pub obstacles: Vec<Obstacle>,
    /// What a person should know, though it stops nothing. They end the message.
    pub remarks: Vec<String>,
    /// Clusters that the plan still needs and that cannot be read, with the cause.
    pub unreachable: BTreeMap<Cluster, String>,
    pub activity: Activity,
    /// The message says no more than that work is under way.
    pub routine: bool,
    /// The plan has been removed, and is rolled back now or once that is approved.
    pub rollback: bool,
    /// The version at the head is in force, and has been Ready.
    pub proven: bool,
    /// When the change to the plan was committed, in Unix seconds.
    pub committed: i64,
    pub replan_after: ReplanAfter,
    /// When something changes for it by time alone.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// Some of its objects are being read for the first time, so the rest of the report says little.
    Loading,
    /// Something is left to do that needs only time.
    Moving,
    /// Something is left to do, and it needs a person, a commit, a window or another plan.
    Stopped,
    /// Nothing is left to do.
    #[default]
    AtRest,
    /// The plan is removed and done with, so its Migration is to go.
    Finished,
}

impl Activity {
    pub fn goes_on_by_itself(self) -> bool {
        matches!(self, Self::Loading | Self::Moving)
    }

    pub fn has_work_left(self) -> bool {
        matches!(self, Self::Loading | Self::Moving | Self::Stopped)
    }
}

/// Which writes to the ledger matter to a plan, even if they are for plans that it has no link to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplanAfter {
    #[default]
    OnlyItsOwn,
    /// It has dropped claims, and is done with a Namespace once another plan's record has that.
    AnyPlanRecord,
    /// It deletes a custom resource with a finalizer, and any workload that is retired may be its operator.
    AnyRecord,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub phase: Phase,
    pub reason: &'static str,
    pub message: String,
}

pub fn plans(board: &Board<'_>, moves: &[Move], courses: &Courses<'_>) -> BTreeMap<PlanName, Report> {
    let report = |(name, standing): (&PlanName, &Standing)| {
        let own: Vec<_> = board.of(name).iter().map(|index| (&board.slots[*index], &moves[*index])).collect();
        (name.clone(), report(board, courses, name, standing, &own))
    };
    let mut reports: BTreeMap<_, _> = board.admission.plans.iter().map(report).collect();
    // What is said of a plan that is still being read means as little in another plan's report.
    let loading: BTreeSet<&PlanName> =
        board.admission.plans.keys().filter(|name| reports[*name].activity == Activity::Loading).collect();
    let awaits_one = |planned: &Move| matches!(&planned.next, Next::Wait(Wait::Wanted(plan)) if loading.contains(plan));
    let waiting = board.slots.iter().zip(moves).filter(|(_, planned)| awaits_one(planned));
    let waiting: Vec<PlanName> = waiting.flat_map(|(slot, _)| slot.plans().cloned()).collect();
    for plan in ties::tied_to(board.admission, loading).into_iter().chain(waiting) {
        reports.entry(plan).and_modify(|report| {
            if report.activity != Activity::Finished {
                report.activity = Activity::Loading
            }
        });
    }
    reports
}

/// What a plan's steps come to.
#[derive(Default)]
struct Tally<'a> {
    blocks: Vec<Block>,
    holds: BTreeMap<&'static str, Vec<&'a Hold>>,
    waits: Vec<(&'a Key, Wait)>,
}

fn tally<'a>(world: &World, standing: &'a Standing, own: &[(&'a Slot<'a>, &'a Move)]) -> Tally<'a> {
    let mut tally = Tally::default();
    let mut holds = Vec::new();
    match &standing.issue {
        Some(Issue::Blocked(blocks)) => tally.blocks.clone_from(blocks),
        Some(Issue::Held(hold)) => holds.push(hold),
        Some(Issue::Waiting(Some(key), wait)) => tally.waits.push((key, wait.clone())),
        _ => {}
    }
    let mut no_route = BTreeSet::new();
    let failure = |slot: &Slot<'_>| Some(Wait::Applying(Some(world.failures.get(slot.key)?.message.clone())));
    for (slot, planned) in own {
        holds.extend(&planned.ahead);
        match (&planned.next, &planned.refused) {
            (Next::Done, _) => {}
            (Next::Do(Op::DryRun { .. } | Op::Confirm { .. }) | Next::Wait(Wait::Surveying), _)
                if !world.failures.contains_key(slot.key) =>
            {
                tally.waits.push((slot.key, Wait::Loading))
            }
            (Next::Hold(hold), _) | (Next::Do(_), Some(hold)) => holds.push(hold),
            (Next::Block(block), _) if tally.blocks.contains(block) => {}
            (Next::Block(block), _) => tally.blocks.push(block.clone()),
            (Next::Wait(Wait::Unreachable(outage)), _) if outage.no_route => {
                if no_route.insert(&slot.key.cluster) {
                    tally.blocks.push(Block::NoRoute(slot.key.cluster.clone(), outage.clone()));
                }
            }
            (Next::Wait(Wait::Surveying), _) => tally.waits.push((slot.key, failure(slot).unwrap_or(Wait::Surveying))),
            (Next::Wait(wait), _) => tally.waits.push((slot.key, wait.clone())),
            (Next::Store(_), _) => {
                tally.waits.push((slot.key, failure(slot).unwrap_or(Wait::Step("store the state of"))))
            }
            (Next::Do(op), _) => tally.waits.push((slot.key, failure(slot).unwrap_or(Wait::Step(op.verb())))),
        }
    }
    // The gate names one copy that is gone. One approval is to cover them all.
    let reasons: BTreeSet<_> = holds.iter().map(|hold| hold.why.reason()).collect();
    holds.extend(own.iter().filter_map(|(_, planned)| match &planned.witness {
        Witness::Gone(hold) if reasons.contains(hold.why.reason()) => Some(hold),
        _ => None,
    }));
    let mut tokens = BTreeSet::new();
    for hold in holds.into_iter().filter(|hold| tokens.insert(&hold.token)) {
        tally.holds.entry(hold.why.reason()).or_default().push(hold);
    }
    tally
}

fn report(
    board: &Board<'_>,
    courses: &Courses<'_>,
    name: &PlanName,
    standing: &Standing,
    own: &[(&Slot<'_>, &Move)],
) -> Report {
    let (world, record) = (board.world, board.record(name));
    let Tally { blocks, holds, waits } = tally(world, standing, own);

    let mut obstacles = Vec::new();
    if let Some(Issue::Invalid(problems)) = &standing.issue {
        obstacles.extend(problems.iter().map(|problem| Obstacle {
            phase: Phase::Invalid,
            reason: "Invalid",
            message: problem.to_string(),
        }));
    }
    obstacles.extend(blocks.iter().map(|block| Obstacle {
        phase: Phase::Blocked,
        reason: block.reason(),
        message: block.to_string(),
    }));
    let holds = holds.into_iter().map(|(reason, holds)| {
        let more = if holds.len() > 1 { format!(" ({} steps are held for this)", holds.len()) } else { String::new() };
        let message = holds[0].why.describe(name) + &more;
        obstacles.push(Obstacle { phase: Phase::Held, reason, message: message.clone() });
        Held { reason: reason.into(), message, steps: holds.iter().map(|hold| hold.token.clone()).collect() }
    });
    let holds: Vec<Held> = holds.collect();

    let loading = waits.iter().any(|(_, wait)| wait.is_loading())
        || own.iter().any(|(slot, _)| matches!(slot.seen, Seen::Loading));
    let housekeeping =
        !standing.saved || courses.is_changing(name, board) || matches!(standing.issue, Some(Issue::Waiting(None, _)));
    let (failed, rolled_back) = (courses.failed.get(name), record.rollout_state.failure.as_ref());
    let working = housekeeping || loading || waits.iter().any(|(_, wait)| wait.ends_by_itself() && !wait.is_planned());
    let waiting = !working && waits.iter().any(|(_, wait)| wait.is_planned());
    let moving = match failed {
        Some(_) => housekeeping,
        None => working || waits.iter().any(|(_, wait)| wait.ends_by_itself()),
    };
    let letting_go = !record.dropped.is_empty() && !own.iter().any(|(_, planned)| planned.lingers);
    let pending = moving || !waits.is_empty() || !obstacles.is_empty() || letting_go;
    let by_hand = world.decisions(name).suspended;
    let suspended = by_hand || record.suspension != Suspension::None;
    let exits = || record.claims().map(|(_, claim)| claim.exit);
    let finalized = exits().any(|exit| exit == Exit::Finalize) || record.version.policy.exit == Exit::Finalize;
    let phase = match obstacles.first().map(|obstacle| obstacle.phase) {
        // A hold is the phase once there is nothing else to wait for.
        Some(phase) if phase != Phase::Held || !moving || standing.issue.is_some() => phase,
        _ if suspended => Phase::Suspended,
        _ if failed.is_some() => Phase::Failed,
        _ if waiting => Phase::Waiting,
        _ if rolled_back.is_some() => Phase::RolledBack,
        _ if record.removal.is_some() => Phase::Reverting,
        _ if pending => Phase::Progressing,
        _ => Phase::Ready,
    };

    let wait = waits.iter().rev().max_by_key(|(_, wait)| wait.weight());
    let routine =
        matches!(phase, Phase::Progressing | Phase::Reverting) && wait.is_none_or(|(_, wait)| wait.weight() <= 1);
    let until = waits.iter().filter_map(|(_, wait)| wait.until()).min();
    let waits_until = until.map(|time| format!("{time:.0}"));
    let wait = wait.map(|(key, wait)| wait.describe(key).replace("approve PLAN", &format!("approve {name}")));
    let message = match phase {
        Phase::Invalid | Phase::Blocked | Phase::Held => {
            list(obstacles.iter().filter(|obstacle| obstacle.phase == phase))
        }
        Phase::Suspended if by_hand => format!("suspended by hand; run `homeward resume {name}` to go on"),
        Phase::Suspended => "suspended in Git; remove spec.suspension to go on".into(),
        Phase::Ready => ready(record),
        Phase::Failed => {
            format!("{}; it goes on if that heals, or {}", failed.cloned().unwrap_or_default(), revert(record))
        }
        Phase::RolledBack if !pending => String::new(),
        _ => wait.unwrap_or_else(|| "storing the plan's state".into()),
    };
    let message = match rolled_back {
        Some(failure) => {
            let to = if record.version.claims.is_empty() { "the baselines" } else { "its last Ready version" };
            let tense = if pending { "rolling" } else { "rolled" };
            let why =
                format!("{tense} back to {to}, because {}; to bring Git into line, {}", failure.cause, revert(record));
            [why, message].join("\n").trim_end().to_owned()
        }
        None => message,
    };
    let remarks: Vec<String> = own.iter().filter_map(|(_, planned)| planned.remark.clone()).take(LISTED).collect();
    let message = [&message].into_iter().chain(&remarks).cloned().collect::<Vec<_>>().join("\n");
    let unreachable = waits.iter().filter_map(|(key, wait)| unreachable(key, wait)).collect();
    let finished = standing.is_finished();
    let outcome = match phase {
        _ if finished && finalized => "Finished".into(),
        _ if finished => "Removed".into(),
        phase => phase.to_string(),
    };
    let progress = Progress {
        phase,
        stage: None,
        commit: record.commit.clone(),
        message,
        clusters: clusters(name, own),
        holds,
        waits_until,
        preserve_resources_on_deletion: record.version.targets.values().any(|policy| policy.exit != Exit::Revert),
        finalized,
    };
    let held_back = matches!(&standing.issue, Some(Issue::Held(hold)) if hold.why == Why::RemovedWhileSuspended);
    let reverts = record.removal.is_some() && own.iter().any(|(_, planned)| planned.action.is_some());
    let rollback = !finalized && (reverts || held_back);
    Report {
        progress,
        event: event(world, name, standing, outcome),
        obstacles,
        remarks,
        unreachable,
        activity: if finished {
            Activity::Finished
        } else if loading {
            Activity::Loading
        } else if moving {
            Activity::Moving
        } else if pending {
            Activity::Stopped
        } else {
            Activity::AtRest
        },
        routine,
        rollback,
        proven: record.rollout_state.ready && rolled_back.is_none(),
        committed: record.change.time,
        replan_after: if own.iter().any(|(slot, _)| dependents::may_need_any_workload(slot)) {
            ReplanAfter::AnyRecord
        } else if record.dropped.is_empty() {
            ReplanAfter::OnlyItsOwn
        } else {
            ReplanAfter::AnyPlanRecord
        },
        wake_at: own
            .iter()
            .filter_map(|(_, planned)| planned.wake_at)
            .chain(until)
            .chain(courses.wake_at.get(name).copied())
            .min(),
    }
}

/// The command that undoes every commit since the plan was last Ready.
fn revert(record: &PlanRecord) -> String {
    let commits = record.rollout_state.commits.iter().rev();
    let merges = if commits.clone().any(|commit| commit.ends_with(git::MERGE)) { " -m 1" } else { "" };
    let commits: Vec<&str> = commits.map(|commit| git::short(commit)).collect();
    let commits = if commits.is_empty() { git::short(&record.change.id).into() } else { commits.join(" ") };
    format!("run `git revert{merges} {commits}`")
}

fn unreachable(key: &Key, wait: &Wait) -> Option<(Cluster, String)> {
    match wait {
        Wait::Unreachable(outage) => Some((key.cluster.clone(), outage.message.clone())),
        Wait::Behind(other, wait) => unreachable(other, wait),
        _ => None,
    }
}

fn list<'a>(obstacles: impl Iterator<Item = &'a Obstacle>) -> String {
    let messages: Vec<&str> = obstacles.map(|obstacle| &*obstacle.message).collect();
    let shown = messages[..messages.len().min(LISTED)].join("\n");
    if messages.len() > LISTED {
        format!("{shown}\nand {} more; `homeward diff` lists them all", messages.len() - LISTED)
    } else {
        shown
    }
}

fn ready(record: &PlanRecord) -> String {
    let targets = record.version.targets.keys().map(Cluster::as_str).collect::<Vec<_>>().join(", ");
    match &record.version.source {
        Some(source) if source.retire == Retire::Keep => {
            format!("healthy on {targets}; {} is kept as it was", source.cluster)
        }
        Some(source) => format!("healthy on {targets}; {} is retired", source.cluster),
        None => format!("healthy on {targets}"),
    }
}

fn event(world: &World, name: &PlanName, standing: &Standing, outcome: String) -> Option<Event> {
    let (commit, summary) = match (&standing.issue, world.head.as_ref().and_then(|head| head.blame.get(name))) {
        (Some(Issue::Waiting(..)), _) => return None,
        (Some(_), Some(commit)) => (commit, "not accepted"),
        _ => standing.record.as_ref().map(|record| (&record.change, &*record.summary))?,
    };
    let (author, subject) = (commit.author.clone(), commit.subject.clone());
    Some(Event { time: String::new(), commit: commit.id.clone(), author, subject, summary: summary.into(), outcome })
}

fn clusters(plan: &PlanName, own: &[(&Slot<'_>, &Move)]) -> Vec<ClusterProgress> {
    let mut groups: BTreeMap<&Cluster, Vec<(&Slot<'_>, &Move)>> = BTreeMap::new();
    own.iter().for_each(|(slot, planned)| groups.entry(&slot.key.cluster).or_default().push((slot, planned)));
    let progress = |(name, group): (&Cluster, Vec<(&Slot<'_>, &Move)>)| {
        let is_done = |planned: &Move| matches!(planned.next, Next::Done) || planned.flow == Flow::Last;
        let done = group.iter().filter(|(_, planned)| is_done(planned)).count();
        let any = |test: fn(&Slot<'_>) -> bool| group.iter().any(|(slot, _)| test(slot));
        // Another plan may have the same Namespace in the other role.
        let is_source =
            |slot: &Slot<'_>| slot.holders.iter().all(|holder| holder.plan != plan || holder.claim.is_source());
        let runs = group.iter().any(|(slot, _)| !is_source(slot) && !matches!(slot.goal, Goal::Leave));
        let role = if !runs && group.iter().any(|(slot, _)| is_source(slot)) { Role::Source } else { Role::Target };
        let leaving = !any(|slot| !matches!(slot.goal, Goal::Leave));
        let retiring = any(|slot| matches!(slot.goal, Goal::Stopped | Goal::Absent));
        let waits =
            |planned: &Move| matches!(&planned.next, Next::Wait(wait) if wait.is_planned() || *wait == Wait::Wave);
        let waiting = group.iter().any(|(_, planned)| waits(planned) && !planned.flow.is_down());
        let state = match (role, done == group.len()) {
            _ if any(|slot| matches!(slot.seen, Seen::Unknown(_))) => ClusterState::Unknown,
            _ if any(|slot| slot.suspended) => ClusterState::Suspended,
            _ if waiting => ClusterState::Waiting,
            _ if any(|slot| slot.entry.is_some_and(|entry| entry.drain.is_some())) && retiring => {
                ClusterState::Draining
            }
            (_, true) if leaving => ClusterState::Reverted,
            (_, false) if leaving => ClusterState::Reverting,
            (Role::Target, true) => ClusterState::Healthy,
            (Role::Target, false) => ClusterState::Progressing,
            (Role::Source, true) if retiring => ClusterState::Retired,
            (Role::Source, _) => ClusterState::Running,
        };
        ClusterProgress { name: name.clone(), role, state, done: done as i64, total: group.len() as i64 }
    };
    let mut clusters: Vec<_> = groups.into_iter().map(progress).collect();
    clusters.sort_by_key(|cluster| cluster.role);
    clusters
}
