//! A Deployment's controller copies its annotations to its ReplicaSets, and never takes one off. `kubectl rollout undo`
//! would copy them back. So those that Homeward has taken off a Deployment are taken off its ReplicaSets too.

use serde_json::Value;

use super::Executor;
use crate::{
    api::{Address, Api, Result, Write},
    object::{GroupKind, Json, Key, ObjectId, Uid, json::ANNOTATIONS, marks},
    planner::Edit,
    world::{Live, Place},
};

/// The controller is scaling them at this very moment, so a write may conflict.
const ATTEMPTS: usize = 12;

impl<A: Api> Executor<'_, A> {
    /// `edit` has just been made to `live`.
    pub(super) async fn tidy_replica_sets(&self, key: &Key, live: &Live, edit: &Edit) -> Result<()> {
        if !key.id.kind.is("apps", "Deployment") || matches!(edit, Edit::HandBack(_)) {
            return Ok(());
        }
        let before = live.object.unpack();
        let after = edit.apply(key, live, &self.settings.installation);
        let ours = [marks::STAMP, marks::PAUSED];
        if after.label(marks::INSTALLATION).is_some() || ours.iter().any(|stamp| after.annotation(stamp).is_some()) {
            return Ok(());
        }
        let names = before.fields(ANNOTATIONS).map(|(name, _)| name.as_str());
        let resumed: Vec<&str> =
            names.filter(|name| matches!(edit, Edit::Pause(_)) && after.annotation(name).is_none()).collect();
        let is_its_own = |set: &&Value| {
            set.items("/metadata/ownerReferences").iter().any(|owner| Uid::from(owner.text("/uid")) == live.uid)
        };

        let member = Place::Member(key.cluster.clone());
        let id = ObjectId::every(GroupKind::new("apps", "ReplicaSet"), &key.id.namespace);
        let at = Address { place: member.clone(), api_version: "apps/v1".into(), id };
        let labels = before.fields("/spec/selector/matchLabels");
        let selector = Vec::from_iter(labels.map(|(name, value)| format!("{name}={}", value.text("")))).join(",");
        for _ in 0..ATTEMPTS {
            let mut raced = false;
            for set in self.api.list(&at, &selector).await?.items.iter().filter(is_its_own) {
                let mut tidy = set.clone();
                marks::strip(&mut tidy);
                tidy.unset_keys(ANNOTATIONS, &resumed);
                if tidy != *set {
                    raced |= self.api.write(&member, Write::Replace, &tidy).await.is_err();
                }
            }
            if !raced {
                break;
            }
        }
        Ok(())
    }
}
