//! A plan that is renamed in mid-move goes on with the same passage. Git shows only that one plan has gone and another
//! has come, so the two are matched by what they move.

use std::sync::Arc;

use crate::{
    object::PlanName,
    plan::Version,
    planner::admit::admission::{Admission, PlanRecords},
    state::{
        PlanRecord,
        passage::{Milestone, Passage},
    },
    world::World,
};

pub struct Renames<'a> {
    world: &'a World,
    stored: &'a PlanRecords,
    all: Vec<Rename>,
}

/// A removed plan whose move goes on under another name.
pub struct Rename {
    from: PlanName,
    to: PlanName,
    passage: Arc<Passage>,
    /// The ledger has the passage under the new name.
    pub is_stored: bool,
}

impl<'a> Renames<'a> {
    pub fn find(world: &'a World, stored: &'a PlanRecords, admission: &Admission) -> Self {
        let removed = admission.records().filter(|(_, record)| record.removal.is_some());
        let all = removed.filter_map(|(name, record)| Rename::of(world, stored, admission, name, record)).collect();
        Self { world, stored, all }
    }

    pub fn of_the_old_name(&self, name: &PlanName) -> Option<&Rename> {
        self.all.iter().find(|rename| rename.from == *name)
    }

    /// The passage that a plan with none of its own goes on with.
    pub fn inherited_by(&self, name: &PlanName, version: &Version) -> Option<&Arc<Passage>> {
        let rename = self.all.iter().find(|rename| rename.to == *name && !rename.is_stored);
        rename.map(|rename| &rename.passage).or_else(|| self.under_a_name_that_is_held(version))
    }

    /// The removal of the old name may be held, as it is if that was suspended. Both names have the passage until then.
    fn under_a_name_that_is_held(&self, version: &Version) -> Option<&Arc<Passage>> {
        let at_head = &self.world.head.as_ref().filter(|_| version.procedure.is_some())?.catalog.plans;
        let held = self.stored.iter().filter(|(name, record)| record.removal.is_none() && !at_head.contains_key(*name));
        held.filter(|(_, record)| goes_on_with(version, record)).find_map(|(_, record)| record.passage.as_ref())
    }
}

impl Rename {
    /// None if the plan `from` has really been removed.
    fn of(
        world: &World,
        stored: &PlanRecords,
        admission: &Admission,
        from: &PlanName,
        removed: &PlanRecord,
    ) -> Option<Self> {
        let passage = removed.passage.as_ref().filter(|passage| !passage.made_for.is(&removed.version))?;
        let rename =
            |to: &PlanName, is_stored| Self { from: from.clone(), to: to.clone(), passage: passage.clone(), is_stored };

        // Two names that go at once must not each leave the passage to the other.
        let mut remaining =
            stored.iter().filter(|(name, other)| other.removal.is_none() && remains(world, admission, name));
        if let Some((to, _)) = remaining.find(|(_, other)| has_taken_over(other, removed, passage)) {
            return Some(rename(to, true));
        }
        let Some(head) = &world.head else {
            // Only Git can say whether the plan that may have taken over is still there.
            return removed.contested.then(|| rename(from, false));
        };
        let is_new = |name: &PlanName| stored.get(name).is_none_or(|other| other.passage.is_none());
        let (to, _) = head.catalog.versions().find(|(name, new)| is_new(name) && goes_on_with(new, removed))?;
        Some(rename(to, false))
    }
}

/// Whether the plan is in force, and is not going. One whose removal is held has only an outdated copy of the passage.
fn remains(world: &World, admission: &Admission, name: &PlanName) -> bool {
    let is_in_git = world.head.as_ref().is_none_or(|head| head.catalog.plans.contains_key(name));
    let record = admission.plans.get(name).and_then(|plan| plan.record.as_ref());
    is_in_git && record.is_some_and(|record| record.removal.is_none())
}

/// Whether `other` has the removed plan's passage. If that was renamed as it was first being stored, the new name has
/// begun one of its own, which is as good.
fn has_taken_over(other: &PlanRecord, removed: &PlanRecord, passage: &Passage) -> bool {
    let Some(theirs) = &other.passage else { return false };
    let has_done_nothing = passage.milestone == Milestone::Begun
        && passage.jobs().next().is_none()
        && passage.is_as_found_at(passage.traffic.percent);
    theirs.id == passage.id || (has_done_nothing && goes_on_with(&other.version, removed))
}

/// Whether `version` makes the same move as the removed plan did, with some of its objects.
fn goes_on_with(version: &Version, removed: &PlanRecord) -> bool {
    let source = |version: &Version| version.source.as_ref().map(|source| source.cluster.clone());
    let mut targets = version.claims.iter().filter(|(key, claim)| !claim.is_source() && !key.id.is_namespace());
    let had = |key| removed.dropped.contains_key(key) || removed.version.claims.contains_key(key);
    source(version) == source(&removed.version) && targets.any(|(key, _)| had(key))
}
