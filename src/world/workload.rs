//! What a workload's spec and status say about its pods.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    kinds::{self, Rule, Stop},
    object::Json,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pods {
    pub replicas: Option<i64>,
    pub ready: i64,
    /// The ordinal of a StatefulSet's first pod.
    pub first_ordinal: i64,
    /// The last scheduled time for which a CronJob started a Job.
    pub last_scheduled: Option<Timestamp>,
    /// Its status counts no pods.
    pub drained: bool,
    state: State,
    controller: Controller,
    creation: Creation,
    volumes: Volumes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    /// Its spec says to run no pods.
    Stopped,
    /// A Job that has completed or failed.
    Finished,
    /// Such a Job, suspended as well.
    FinishedAndStopped,
}

/// How far the workload's controller has got with the present spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Controller {
    Behind,
    /// It has seen the spec, and still runs more pods than that asks for.
    ScalingDown,
    CaughtUp,
}

/// Whether the API server lets the controller create pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Creation {
    NoneYet,
    Admitted,
    Refused,
    /// It has some, and is refused more, as by a quota.
    PartlyRefused,
}

/// Whether the pods mount volume claims, and when a StatefulSet's retention policy deletes those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Volumes {
    None,
    Kept,
    DeletedWhenScaled,
    DeletedWithTheWorkload,
    DeletedEitherWay,
}

impl Pods {
    pub fn of(object: &Value, stop: Option<Stop>) -> Self {
        let counts = ["/status/readyReplicas", "/status/availableReplicas", "/status/numberReady"];
        Self {
            replicas: object.int("/spec/replicas"),
            ready: counts.iter().filter_map(|count| object.int(count)).max().unwrap_or(0),
            first_ordinal: object.int("/spec/ordinals/start").unwrap_or(0),
            last_scheduled: object.text("/status/lastScheduleTime").parse().ok(),
            drained: stop.is_none_or(|stop| stop.has_drained(object)),
            state: State::of(object, stop),
            controller: Controller::of(object),
            creation: Creation::of(object),
            volumes: Volumes::of(object),
        }
    }

    /// For a custom resource.
    pub fn by_rule(self, rule: &Rule, object: &Value) -> Self {
        let is_stopped = rule.stop.as_ref().is_some_and(|stop| stop.is_set(object));
        let state = if is_stopped { State::Stopped } else { State::Running };
        Self { state, drained: rule.has_stopped(object).unwrap_or(true), ..self }
    }

    /// Whether its spec says to run none. Some may still be ending.
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, State::Stopped | State::FinishedAndStopped)
    }

    /// Whether it is a Job that has completed or failed.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished | State::FinishedAndStopped)
    }

    pub fn is_serving(&self) -> bool {
        self.ready > 0
    }

    /// Whether its controller has seen its spec.
    pub fn is_observed(&self) -> bool {
        self.controller != Controller::Behind
    }

    /// Whether its controller has seen its replica count, and runs no more pods than that.
    pub fn is_trimmed(&self) -> bool {
        self.controller == Controller::CaughtUp
    }

    /// Whether its controller has been allowed to create some.
    pub fn were_admitted(&self) -> bool {
        matches!(self.creation, Creation::Admitted | Creation::PartlyRefused)
    }

    /// Whether its status says why pods cannot be created.
    pub fn are_refused(&self) -> bool {
        matches!(self.creation, Creation::Refused | Creation::PartlyRefused)
    }

    pub fn mount_volumes(&self) -> bool {
        self.volumes != Volumes::None
    }

    pub fn lose_volumes_when_scaled(&self) -> bool {
        matches!(self.volumes, Volumes::DeletedWhenScaled | Volumes::DeletedEitherWay)
    }

    pub fn lose_volumes_when_deleted(&self) -> bool {
        matches!(self.volumes, Volumes::DeletedWithTheWorkload | Volumes::DeletedEitherWay)
    }
}

impl State {
    fn of(object: &Value, stop: Option<Stop>) -> Self {
        let has = |condition: &str| object.condition_is(condition) == Some(true);
        let finished = stop == Some(Stop::Suspend) && (has("Complete") || has("Failed"));
        let stopped = stop.is_some_and(|stop| stop.is_set(object));
        if finished && stopped {
            Self::FinishedAndStopped
        } else if finished {
            Self::Finished
        } else if stopped {
            Self::Stopped
        } else {
            Self::Running
        }
    }
}

impl Controller {
    fn of(object: &Value) -> Self {
        if object.int("/status/observedGeneration") < object.int("/metadata/generation") {
            Self::Behind
        } else if object.int("/status/replicas") > object.int("/spec/replicas") {
            Self::ScalingDown
        } else {
            Self::CaughtUp
        }
    }
}

impl Creation {
    fn of(object: &Value) -> Self {
        let has_pods = object.int("/status/replicas") > Some(0);
        let refused = object.condition_is("ReplicaFailure") == Some(true);
        if has_pods && refused {
            Self::PartlyRefused
        } else if has_pods {
            Self::Admitted
        } else if refused {
            Self::Refused
        } else {
            Self::NoneYet
        }
    }
}

impl Volumes {
    fn of(object: &Value) -> Self {
        let when_scaled = kinds::deletes_volumes(object, "whenScaled");
        let when_deleted = kinds::deletes_volumes(object, "whenDeleted");
        if when_scaled && when_deleted {
            Self::DeletedEitherWay
        } else if when_scaled {
            Self::DeletedWhenScaled
        } else if when_deleted {
            Self::DeletedWithTheWorkload
        } else if kinds::mounts_volume(object) {
            Self::Kept
        } else {
            Self::None
        }
    }
}
