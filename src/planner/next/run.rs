//! A target: store the baseline, write the Work, and wait until the member's object is applied and healthy.

use std::{sync::Arc, time::Duration};

use super::{
    Flow, Move, Next, Start, Witness, about, first_entry, health, neighbours, schedule, stateful_set, store,
    unusual_work_name, whole,
};
use crate::{
    dispatcher,
    kinds::{Health, Stop, Tier},
    object::{
        Json,
        json::{ANNOTATIONS, LABELS},
    },
    plan::{Exit, Manifest, Origin, spec::ConflictResolution},
    planner::{
        reason::{Block, Wait, Why},
        slot::{self, Board, Slot},
        step::{Action, Edit, Effect, Op},
        warn,
    },
    state::{Aim, Baseline, Finished, ObjectRecord, Owned},
    work::{self, Own, Shape},
    world::{Live, Owner},
};

/// How soon a member that refused a takeover is asked again.
const ASK_AGAIN: Duration = Duration::from_secs(15);

pub fn run(slot: &Slot<'_>, board: &Board<'_>, manifest: &Manifest) -> Move {
    let mut planned = Move { flow: Flow::Up { applied: false }, ..Move::default() };
    planned.next = climb(slot, board, manifest, &mut planned);
    // A CronJob that is parked on a suspended cluster could not start once the other side had stopped.
    let stuck = slot.suspended && slot.kind.stop == Some(Stop::Schedule) && !manifest.stopped;
    planned.witness = match planned.next {
        Next::Done if stuck && slot.live().is_some_and(|live| live.pods.is_stopped()) => Witness::Sick(Wait::Suspended),
        Next::Done => Witness::Up,
        _ => Witness::Coming,
    };
    planned
}

fn climb(slot: &Slot<'_>, board: &Board<'_>, manifest: &Manifest, planned: &mut Move) -> Next {
    if let Some(wait) = Wait::to_know(slot.seen) {
        return Next::Wait(wait);
    }
    let live = slot.live();
    if let Some(live) = live.filter(|live| live.terminating) {
        planned.flow = Flow::behind_a_deletion(live);
        return Next::Wait(Wait::to_go(live));
    }
    if is_a_namespace_that_will_do(slot, manifest) {
        planned.flow = Flow::Up { applied: true };
        return Next::Done;
    }
    let targets = || slot.holders.iter().map(|holder| holder.claim).filter(|claim| !claim.is_source());
    let overwrite = targets().all(|claim| claim.conflict == ConflictResolution::Overwrite);
    let policy = if overwrite { ConflictResolution::Overwrite } else { ConflictResolution::Abort };
    if let Some(block) =
        slot::conflict(slot.world, slot.key, slot.claim(), policy, targets().count() < slot.holders.len())
    {
        return Next::Block(block);
    }

    let entry = ObjectRecord { work_name: unusual_work_name(slot, board), ..entry(slot, manifest) };
    let shape = match shape(slot, board, manifest, &entry) {
        Ok(shape) => shape,
        Err(wait) => return Next::Wait(wait),
    };
    let own = slot.work().map(|(_, own)| own);
    let old = own.and_then(|own| own.shape.as_ref());
    let same_content = old
        .is_some_and(|old| (old.declared, old.replicas, old.parked) == (shape.declared, shape.replicas, shape.parked));
    let applied =
        live.zip(own).is_some_and(|(live, own)| same_content && is_applied(slot, live, own, manifest, &shape));
    let current = old == Some(&shape);
    let only_renamed = || old.is_some_and(|old| Shape { plan: shape.plan.clone(), ..old.clone() } == shape);
    planned.action = match live {
        None if entry.finished.is_some() => None,
        None => Some(Action::Create),
        Some(live) if !live.is_marked() && !entry.has_our_content() => Some(Action::TakeOver),
        Some(_) => (!applied || !(current || only_renamed())).then_some(Action::Update),
    }
    .map(|action| (action, Effect::Apply { manifest: manifest.clone(), shape: shape.clone(), old: old.cloned() }));

    if planned.action.is_none() && shape.parked && !manifest.stopped && schedule::rivals_will_stop(slot, board) {
        let shape = Shape { parked: false, ..shape.clone() };
        planned.action = Some((Action::Update, Effect::Apply { manifest: manifest.clone(), shape, old: old.cloned() }));
    }

    let replicas = shape.replicas.or(manifest.replicas).or(Some(1));
    let shrinks = !shape.retain_replicas && live.is_some_and(|live| replicas < live.pods.replicas);
    if !same_content
        && manifest.sheds_volumes
        && shrinks
        && let Some(hold) = board.hold(slot, Why::DeletesVolumes(slot.key.clone(), replicas))
    {
        return Next::Hold(hold);
    }
    if let (Some((Action::TakeOver, _)), Some(live), None) = (&planned.action, live, own)
        && let Some(next) = rehearse(slot, manifest, &shape, live, planned)
    {
        return next;
    }
    planned.start = old.is_none_or(|old| old.declared != shape.declared).then_some(Start::Target);
    if let Some(next) = store(slot, &entry) {
        return next;
    }
    if let Some(live) =
        live.filter(|live| live.owner == Owner::Retained && entry.baseline == Baseline::Absent && !slot.suspended)
    {
        return Next::Do(Op::Edit(live.clone(), Edit::Mark { work: board.work_name(slot) }));
    }
    if let Some(next) = nudge(slot, &entry) {
        return next;
    }
    if !current {
        // A takeover overwrites the object, so the baseline must be what is there at this moment.
        // The built-in dispatcher's write is guarded by the version that the planner saw, and Karmada's is not.
        let unguarded = slot.world.settings.karmada && live.is_some_and(|live| !live.is_marked());
        planned.checks.extend(board.index_of(slot.key).filter(|_| unguarded));
        if slot.kind.stop == Some(Stop::Schedule) && !shape.parked && !same_content {
            planned.checks.extend(schedule::stopped_copies(slot, board));
        }
        if shape.suspended {
            planned.checks.clear();
        }
        let (name, existing) = (board.work_name(slot), slot.work().map(|(work, _)| work.clone()));
        return Next::Do(Op::PutWork { name, manifest: manifest.clone(), shape, existing, live: live.cloned() });
    }

    let Some(live) = live.filter(|_| applied) else {
        planned.flow = Flow::Up { applied: live.is_none() && entry.finished.is_some() };
        return match entry.finished.filter(|_| live.is_none()) {
            Some(Finished { complete: true, .. }) => Next::Done,
            Some(_) => Next::Wait(Wait::Unhealthy("it failed, and is not run again until its manifest changes".into())),
            None if slot.suspended => Next::Wait(Wait::Suspended),
            None => Next::Wait(Wait::Applying(
                own.and_then(|own| failure(slot, own).or_else(|| overruled(own, live.filter(|_| same_content)?))),
            )),
        };
    };
    if live.stamp.is_some() {
        return Next::Do(Op::Edit(live.clone(), Edit::Stamp(None)));
    }
    // A custom resource cannot be created until its CRD is established.
    planned.flow = Flow::Up { applied: slot.kind.tier != Tier::Foundation || live.health == Health::Healthy };
    let finished = live
        .pods
        .is_finished()
        .then_some(Finished { manifest: manifest.digest, complete: live.health == Health::Healthy });
    if let Some(next) = store(slot, &about(ObjectRecord { finished, ..entry.up_again() }, live)) {
        return next;
    }
    planned.remark = own.and_then(|own| dropped_fields(slot, manifest, live, own));
    stateful_set::unstick(slot, live, planned)
        .or_else(|| health::sickness(slot, board, live).map(Next::Wait))
        .unwrap_or_default()
}

/// A member drops a field that its schema lacks without a word, be that a misspelling or a field that it is too old for.
fn dropped_fields(slot: &Slot<'_>, manifest: &Manifest, live: &Live, own: &Own) -> Option<String> {
    let dropped = if live.api_version == manifest.api_version {
        live.dropped_from(&manifest.object)
    } else {
        &own.status.dropped
    };
    (!dropped.is_empty()).then(|| warn::unknown_fields(slot.key, dropped))
}

/// Has the member asked whether it would accept a takeover, so that a refusal comes before the plan's first write.
fn rehearse(slot: &Slot<'_>, manifest: &Manifest, shape: &Shape, live: &Arc<Live>, planned: &mut Move) -> Option<Next> {
    let op = || Op::DryRun { manifest: manifest.clone(), shape: shape.clone(), live: live.clone() };
    let known = slot.world.dry_runs.get(slot.key).filter(|known| known.of == (manifest.digest, live.original_digest));
    let Some(known) = known else { return Some(Next::Do(op())) };
    let refusal = known.refusal.clone()?;
    match known.at.checked_add(ASK_AGAIN).ok().filter(|again| *again > slot.world.now) {
        None => planned.probe = Some(op()),
        again => planned.wake_at = again,
    }
    Some(Next::Block(Block::Refused(slot.key.clone(), refusal)))
}

/// An existing Namespace is left alone if it has all that is declared, or if someone else manages it.
fn is_a_namespace_that_will_do(slot: &Slot<'_>, manifest: &Manifest) -> bool {
    let Some(live) = slot.live().filter(|_| slot.key.id.is_namespace()) else { return false };
    let has_all = || {
        let (wanted, there) = (manifest.object.unpack(), live.object.unpack());
        [LABELS, ANNOTATIONS]
            .iter()
            .all(|map| wanted.fields(map).all(|(key, value)| there.at(map).get(key) == Some(value)))
    };
    let untouched = live.owner == Owner::Nobody
        && slot.entry.is_none_or(|entry| !entry.has_our_content() || entry.uid.as_ref() != Some(&live.uid));
    let taking_over =
        slot.entry.is_some_and(|entry| matches!(entry.baseline, Baseline::Whole { .. }) && entry.aim == Aim::Run);
    slot::foreign_owner(slot.world, slot.key).is_some()
        || (untouched && !taking_over && (slot.claim().origin == Origin::Implied || has_all()))
}

/// The entry that must be stored before the Work may exist.
fn entry(slot: &Slot<'_>, manifest: &Manifest) -> ObjectRecord {
    let live = slot.live();
    let before_it_was_absent =
        || slot.world.ledger.stored_with_its_owner(slot.key).map_or(Baseline::Absent, Owned::to_baseline);
    let mut entry = match (slot.entry, live) {
        (Some(entry), _) => entry.aiming_at(Aim::Run),
        (None, Some(live)) => first_entry(slot, live, Aim::Run),
        (None, None) => ObjectRecord::new(before_it_was_absent(), Aim::Run, &manifest.api_version),
    };
    entry.finished = entry.finished.filter(|finished| finished.manifest == manifest.digest);
    let partial = matches!(entry.baseline, Baseline::Intact | Baseline::Fields(_));
    let Some(live) = live else {
        if partial {
            return ObjectRecord { baseline: before_it_was_absent(), side: false.into(), uid: None, ..entry };
        }
        let deleted_by_us = slot.entry.is_some_and(|stored| stored.aim == Aim::Delete);
        return if deleted_by_us { ObjectRecord { uid: None, content: false.into(), ..entry } } else { entry };
    };
    if live.is_marked() {
        // Homeward deleted the original and has created this one, so restoring over it later needs no approval.
        if let (Baseline::Whole { uid, .. }, None) = (&mut entry.baseline, &entry.uid) {
            uid.clone_from(&live.uid);
        }
        return ObjectRecord { baseline: if partial { Baseline::Lost } else { entry.baseline.clone() }, ..entry };
    }
    // It was restored or released, and is claimed again before its entry has gone.
    entry.content = (entry.has_our_content() && slot.entry.is_none_or(|stored| stored.aim != Aim::Leave)).into();
    // Karmada may be overwriting it at this moment, and the built-in dispatcher may have done so already.
    let racing = slot
        .work()
        .is_some_and(|(_, own)| own.status.applied.is_some() || (slot.world.settings.karmada && !own.suspended));
    let capture = match entry.baseline {
        Baseline::Intact | Baseline::Fields(_) => true,
        // Another UID is another object, which someone has put where ours was.
        Baseline::Whole { .. } if entry.uid.as_ref().is_some_and(|uid| *uid != live.uid) => true,
        Baseline::Whole { .. } => !entry.has_our_content() && !racing,
        Baseline::Absent | Baseline::Lost => {
            let same = entry.has_our_content() && entry.uid.as_ref() == Some(&live.uid);
            !same && live.stamp.is_none() && live.owner != Owner::Retained
        }
    };
    if capture {
        ObjectRecord {
            baseline: whole(slot, live),
            uid: Some(live.uid.clone()),
            content: false.into(),
            progress: false.into(),
            ..entry
        }
    } else {
        entry
    }
}

fn shape(slot: &Slot<'_>, board: &Board<'_>, manifest: &Manifest, entry: &ObjectRecord) -> Result<Shape, Wait> {
    let old = slot.work().and_then(|(_, own)| own.shape.as_ref());
    let (mut replicas, mut retain_replicas) = (None, false);
    if neighbours::is_autoscaled(slot)? {
        let running = slot.live().and_then(|live| live.pods.replicas);
        replicas = old.map_or_else(
            || neighbours::outgoing_replicas(slot, board).max(running).filter(|n| *n > 0),
            |old| old.replicas,
        );
        // An autoscaler leaves a workload at zero alone, so the count is set once before it is handed over.
        let enough = running.is_none_or(|running| running >= replicas.or(manifest.replicas).unwrap_or(1));
        retain_replicas = entry.is_reached() || enough || old.is_some_and(|old| old.retain_replicas);
    }
    Ok(Shape {
        plan: slot.plan().clone(),
        declared: manifest.digest,
        // Whatever the policy, a dispatcher may overwrite only what has been stored.
        overwrite: matches!(entry.baseline, Baseline::Whole { .. }),
        preserve: entry.baseline != Baseline::Absent || slot.exit() != Exit::Revert || slot.is_guarded(),
        suspended: slot.suspended || entry.finished.is_some(),
        retain_replicas,
        replicas,
        parked: slot.kind.stop == Some(Stop::Schedule)
            && schedule::must_stay_parked(slot, board, old.is_none_or(|old| old.parked)),
    })
}

/// Whether the member has this Work's content. A Work's own status has no generation, so it cannot say.
fn is_applied(slot: &Slot<'_>, live: &Live, own: &Own, manifest: &Manifest, shape: &Shape) -> bool {
    let drifted = own.status.applied.is_some_and(|applied| applied.has_drifted(dispatcher::applied(own, live)));
    // A workload that was scaled down by hand is healthy by every other measure, and replaces nothing.
    let runs_as_declared = match slot.kind.stop {
        Some(Stop::Replicas) => {
            shape.retain_replicas || live.pods.replicas >= shape.replicas.or(manifest.replicas).or(Some(1))
        }
        Some(_) => live.pods.is_stopped() == (manifest.stopped || shape.parked),
        None => true,
    };
    live.is_marked() && live.applied == own.digest && !drifted && runs_as_declared
}

fn failure(slot: &Slot<'_>, own: &Own) -> Option<String> {
    // Karmada passes on the member's answer, which may quote the Secret.
    let withheld = slot.key.id.is_secret() && slot.world.settings.karmada;
    own.status
        .failure()
        .map(|message| if withheld { "Karmada failed to apply it; see the Work's status" } else { message }.to_owned())
}

/// Why an object is not as its Work says, though it is just as the built-in dispatcher's write left it.
fn overruled(own: &Own, live: &Live) -> Option<String> {
    if own.status.applied != Some(dispatcher::applied(own, live)) || !live.is_marked() {
        return None;
    }
    let what =
        if live.applied == own.digest { "changes how many pods it runs" } else { "removes Homeward's marks from it" };
    Some(format!("something {what} on every write; look at the admission webhooks and policies there"))
}

/// Karmada notices that an object was deleted only if its Work has the name that Karmada expects. Otherwise the
/// Work is suspended for a moment, since resuming it makes Karmada apply it again.
fn nudge(slot: &Slot<'_>, entry: &ObjectRecord) -> Option<Next> {
    let lost = slot.world.settings.karmada && entry.is_reached() && entry.finished.is_none() && slot.live().is_none();
    let (work, own) = slot.work().filter(|(work, _)| lost && work.name != work::karmada_name(&slot.key.id))?;
    Some(if own.suspended {
        Next::Store(Some(ObjectRecord { progress: false.into(), ..entry.clone() }))
    } else {
        Next::Do(Op::Pause(work.clone()))
    })
}
