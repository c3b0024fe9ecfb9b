//! A target that another tool deploys. Nothing is written there, and it is up once it exists and is healthy.

use super::health;
use crate::planner::{
    decision::{Decision, Direction, Readiness},
    objects::{ObjectState, Objects},
    reason::Wait,
};

pub fn decide(object: &ObjectState<'_>, objects: &Objects<'_>) -> Decision {
    let wait = Wait::to_know(object.seen).or_else(|| match object.live() {
        None => Some(Wait::Unhealthy("it does not exist, and with mode: Observe another tool has to deploy it".into())),
        Some(live) if live.terminating => Some(Wait::Unhealthy("it is being deleted".into())),
        Some(live) => health::sickness(object, objects, live),
    });
    let decision = match wait {
        Some(wait) => Decision::wait(wait).with_readiness(Readiness::Coming),
        None => Decision::done().with_readiness(Readiness::Up),
    };
    decision.going(Direction::APPLIED)
}

/// For an object that Homeward is still letting go of. It is watched only after that, so until then it is not up.
pub fn while_it_is_handed_over(decision: Decision) -> Decision {
    let direction = if decision.direction == Direction::ForgetSource { Direction::Neither } else { decision.direction };
    decision.going(direction).with_readiness(Readiness::Coming)
}
