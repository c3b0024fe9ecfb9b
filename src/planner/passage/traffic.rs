//! The gates that move a passage's traffic: step by step on the way out, and at once on the way back.
//!
//! They only change the share that is stored. `decide/weights.rs` then writes it to the routes.

use jiff::Timestamp;

use super::{
    checks, hooks,
    one_passage::OnePassage,
    restarts,
    routes::{self, Lag},
    routing_delay, sides, trial,
};
use crate::{
    object::{Cluster, PlanName},
    plan::{rollout::show_duration, spec::HookPoint},
    planner::{
        gate::{Pass, Verdict, incoming_side, window},
        reason::{Hold, HoldReason, Prerequisite, Wait},
    },
    state::passage::{Milestone, Way},
};

pub fn has_shifted(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        let stored = passage.stored;
        if stored.milestone >= Milestone::Shifted {
            return stays_where_it_is(passage);
        }
        if stored.way == Way::Revert {
            return Verdict::Go;
        }
        match may_begin(passage) {
            Verdict::Go if stored.procedure.moves_traffic() => step_by_step(passage),
            // The weights of an earlier version go back first.
            Verdict::Go => routes::unwritten(passage).map_or_else(|| arrive(passage), Lag::into_verdict),
            closed => closed,
        }
    })
}

/// A side is not stopped while it has a share. Someone may have given it one again since the shift.
fn stays_where_it_is(passage: &OnePassage<'_>) -> Verdict {
    let mut going_down = passage.pass.of_plan(passage.plan).filter(|step| step.goes_down());
    let takes_a_side_down = going_down.any(|step| !passage.stored.to.contains(&step.object.key.cluster));
    match routes::unwritten(passage).filter(|_| takes_a_side_down) {
        Some(lag) if passage.stored.way == Way::Revert => unless_given_up(passage, lag),
        Some(lag) => lag.into_verdict(),
        None => Verdict::Go,
    }
}

fn may_begin(passage: &OnePassage<'_>) -> Verdict {
    if passage.is_suspended() {
        // The time that a route is given to accept a step begins again afterwards.
        passage.passing().draft.traffic.since = None;
        return Verdict::Wait(Wait::Suspended);
    }
    let is_to_begin = passage.stored.milestone < Milestone::Shifting && passage.stored.procedure.moves_traffic();
    if is_to_begin && let Some(wait) = window::wait_for_a_window(passage.pass, passage.plan, false) {
        return Verdict::Wait(wait);
    }
    restarts::are_counted(passage.pass, passage.plan)
}

fn arrive(passage: &OnePassage<'_>) -> Verdict {
    passage.reach(Milestone::Shifted);
    Verdict::Go
}

fn step_by_step(passage: &OnePassage<'_>) -> Verdict {
    let stored = passage.stored;
    let percent = stored.traffic.percent;
    let end_of_the_step =
        if stored.milestone < Milestone::Shifting { Ok(Timestamp::MIN) } else { end_of_step(passage) };
    match end_of_the_step.map(|end| checks::have_passed_since(passage, end)) {
        Ok(Verdict::Go) => {}
        Ok(closed) => return closed,
        Err(wait) => return Verdict::Wait(wait),
    }
    if stored.milestone == Milestone::Shifting && percent == 100 {
        return arrive(passage);
    }
    let next = stored.procedure.steps.iter().map(|step| step.percent).find(|step| *step > percent);
    let next = next.filter(|_| has_two_sides(passage)).unwrap_or(100);
    raise_to(passage, next)
}

fn raise_to(passage: &OnePassage<'_>, percent: u8) -> Verdict {
    if has_two_sides(passage) {
        match routing_delay::is_over(passage) {
            Verdict::Go => {}
            closed => return closed,
        }
    }
    if passage.stored.way == Way::Move {
        passage.reach(Milestone::Shifting);
    }
    passage.passing().draft.traffic.set_percent(percent, passage.now());
    Verdict::Wait(Wait::Saving)
}

/// Whether the traffic has to move, and the side that it leaves still runs. Otherwise steps and waits protect no request.
fn has_two_sides(passage: &OnePassage<'_>) -> bool {
    let start = passage.stored.shares_at(0);
    let is_stopped = |side: &Cluster| routes::sharing(passage).iter().any(|one| sides::is_stopped(one, side));
    start != passage.stored.shares_at(100) && !start.keys().any(is_stopped)
}

/// When the present step ended. The error says why it has not.
fn end_of_step(passage: &OnePassage<'_>) -> Result<Timestamp, Wait> {
    let traffic = &passage.stored.traffic;
    if let Some(lag) = routes::unaccepted(passage) {
        return Err(await_the_route(passage, lag));
    }
    let Some(accepted) = traffic.accepted else {
        passage.passing().draft.traffic.accepted = Some(passage.now());
        return Err(Wait::Saving);
    };
    let step = passage.stored.procedure.steps.iter().find(|step| step.percent == traffic.percent);
    let end = accepted.checked_add(step.map(|step| step.pause).unwrap_or_default()).unwrap_or(Timestamp::MAX);
    if end > passage.now() { Err(Wait::Pause(traffic.percent, end)) } else { Ok(end) }
}

/// A step that no route takes within `healthTimeout` has failed. Another plan's turn or an outage is no fault of it.
fn await_the_route(passage: &OnePassage<'_>, lag: Lag) -> Wait {
    let counts = lag.other_plan().is_none() && !matches!(lag.wait, Wait::Unreachable(_));
    if !counts {
        passage.passing().draft.traffic.since = None;
    } else if passage.stored.traffic.accepted.is_none() && !lag.wait.is_loading() && is_overdue(passage) {
        let (percent, patience) = (passage.stored.traffic.percent, show_duration(passage.record.patience()));
        let why = lag.wait.describe(&lag.route, passage.plan);
        trial::fail(passage, format!("the step to {percent}% was not in effect within {patience}: {why}"));
    }
    lag.into_wait()
}

fn is_overdue(passage: &OnePassage<'_>) -> bool {
    let mut passing = passage.passing();
    let since = *passing.draft.traffic.since.get_or_insert(passage.now());
    let deadline = since.checked_add(passage.record.patience()).unwrap_or(Timestamp::MAX);
    if deadline > passage.now() {
        passing.wakes_at(deadline);
    }
    deadline <= passage.now()
}

/// On the way back the traffic returns as soon as its side is up. Nothing that holds the other side's going down, such as
/// a manual cutover, holds that.
pub fn has_returned(pass: &Pass<'_>, plan: &PlanName) -> Verdict {
    OnePassage::gate(pass, plan, |passage| {
        let stored = passage.stored;
        if stored.way == Way::Move || stored.milestone >= Milestone::Shifted || stored.traffic.weights.is_empty() {
            return Verdict::Go;
        }
        if stored.traffic.percent < 100 {
            return send_it_back(passage);
        }
        routes::unaccepted(passage).map_or_else(|| arrive(passage), |lag| unless_given_up(passage, lag))
    })
}

fn send_it_back(passage: &OnePassage<'_>) -> Verdict {
    let receivers = passage.stored.receivers();
    let verdict = incoming_side::gravest(receivers.iter().map(|side| sides::can_take_traffic(passage, side)));
    // Another plan keeps that side stopped, so waiting would not help.
    if let Verdict::Wait(wait @ Wait::For(Prerequisite::Serving(_))) = verdict {
        let routes = passage.stored.traffic.weights.keys();
        return incoming_side::gravest(
            routes.map(|route| hold(passage, &Lag { route: route.clone(), wait: wait.clone() })),
        );
    }
    if verdict != Verdict::Go {
        return verdict;
    }
    match hooks::run(passage, HookPoint::BeforeCutover) {
        Verdict::Go => {}
        closed => return closed,
    }
    raise_to(passage, 100)
}

/// Every rollback ends, or becomes a hold.
fn unless_given_up(passage: &OnePassage<'_>, lag: Lag) -> Verdict {
    let is_for_its_controller = matches!(lag.wait, Wait::Passage(_));
    if lag.other_plan().is_some() || (is_for_its_controller && is_overdue(passage)) {
        return hold(passage, &lag);
    }
    lag.into_verdict()
}

/// Once it is approved, the passage lets go of that route.
fn hold(passage: &OnePassage<'_>, Lag { route, wait }: &Lag) -> Verdict {
    let reason = HoldReason::TrafficStays(wait.describe(route, passage.plan));
    let hold = Hold::on_plan(reason, passage.plan, &format!("{} {route}", passage.stored.id));
    if !hold.is_approved(passage.controls()) {
        return Verdict::Hold(hold);
    }
    passage.passing().draft.traffic.weights.remove(route);
    Verdict::Wait(Wait::Saving)
}
