//! For each plan on each cluster, the unfinished object that comes first in some order.

use std::collections::HashMap;

use crate::{
    object::{Cluster, Key, PlanName},
    planner::objects::ObjectState,
};

pub struct FirstPending<Place>(HashMap<PlanName, HashMap<Cluster, (Place, Key)>>);

impl<Place: Ord + Copy> FirstPending<Place> {
    /// From the unfinished objects, each with its place in the order.
    pub fn new<'a>(pending: impl Iterator<Item = (&'a ObjectState<'a>, Place)>) -> Self {
        Self::by_claim(pending.flat_map(|(object, place)| object.plans().map(move |plan| (object, plan, place))))
    }

    /// The same, where an object's place differs from plan to plan.
    pub fn by_claim<'a>(pending: impl Iterator<Item = (&'a ObjectState<'a>, &'a PlanName, Place)>) -> Self {
        let mut first = Self(HashMap::new());
        for (object, plan, place) in pending {
            if first.get(plan, &object.key.cluster).is_none_or(|(known, _)| place < *known) {
                let clusters = first.0.entry(plan.clone()).or_default();
                clusters.insert(object.key.cluster.clone(), (place, object.key.clone()));
            }
        }
        first
    }

    pub fn get(&self, plan: &PlanName, cluster: &Cluster) -> Option<&(Place, Key)> {
        self.0.get(plan)?.get(cluster)
    }

    /// An unfinished object that comes before `place`.
    pub fn before(&self, plan: &PlanName, cluster: &Cluster, place: Place) -> Option<&Key> {
        self.get(plan, cluster).filter(|(first, _)| *first < place).map(|(_, key)| key)
    }
}
