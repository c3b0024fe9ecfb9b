//! How each kind of workload is stopped without deleting it.

use serde_json::Value;

use crate::object::{Json, borrowed::Borrow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Replicas,
    /// A DaemonSet has no replicas, so it gets a node selector that no node matches.
    NodeSelector,
    /// A Job.
    Suspend,
    /// A CronJob. Unlike the others, it must never be active on both sides of a move.
    Schedule,
}

impl Stop {
    /// The one field that changes.
    pub fn field(self) -> &'static str {
        match self {
            Self::Replicas => "/spec/replicas",
            Self::NodeSelector => "/spec/template/spec/nodeSelector/homeward.dev~1retired",
            Self::Suspend | Self::Schedule => "/spec/suspend",
        }
    }

    pub fn value(self) -> Value {
        match self {
            Self::Replicas => 0.into(),
            Self::NodeSelector => "true".into(),
            Self::Suspend | Self::Schedule => true.into(),
        }
    }

    /// Whether the spec says stop.
    pub fn is_set(self, object: &Value) -> bool {
        *object.at(self.field()) == self.value()
    }

    /// Whether the controller has wound the pods down.
    pub fn has_drained(self, object: &Value) -> bool {
        let none = |field: &str| object.int(field).unwrap_or(0) == 0;
        match self {
            Self::Replicas => none("/status/replicas"),
            Self::NodeSelector => none("/status/currentNumberScheduled") && none("/status/numberMisscheduled"),
            Self::Suspend => none("/status/active"),
            Self::Schedule => object.items("/status/active").is_empty(),
        }
    }

    /// Stopping a workload borrows one field of it.
    pub fn borrow(self) -> Borrow {
        Borrow { verb: "stop", fields: [(self.field().to_owned(), self.value())].into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::borrowed::Stamp;

    #[test]
    fn the_stamp_undoes_every_kind_of_stop_exactly() {
        let template = json!({"spec": {"containers": []}});
        let cases = [
            (Stop::Replicas, json!({"replicas": 3})),
            (Stop::Suspend, json!({"suspend": false})),
            (Stop::Schedule, json!({"schedule": "@daily"})),
            (Stop::NodeSelector, json!({"template": template})),
            (Stop::NodeSelector, json!({"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}})),
        ];
        for (stop, spec) in cases {
            let start = json!({"metadata": {"name": "web"}, "spec": spec});
            let mut object = start.clone();
            stop.borrow().apply(&mut object, None, "homeward-system");
            assert!(stop.is_set(&object) && !stop.is_set(&start));
            Stamp::of(&object).unwrap().give_back(&mut object);
            assert_eq!(object, start);
        }
    }
}
