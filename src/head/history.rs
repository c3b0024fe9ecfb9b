//! What earlier commits say of a plan: who changed it, whether it was really removed, and what its last policy was.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;

use super::{
    emptied,
    findings::{Doubt, Head, Question},
};
use crate::{
    git::{self, Checkout, Commit, Files, Revision},
    object::{Key, PlanName},
    plan::{self, Catalog, Claim, Finder, Invalid, Origin, Plan, Problem, Version},
    state::PlanRecord,
};

/// How far back a hub with no state looks for plans that it may have lost.
pub const REMOVED_PLAN_DEPTH: usize = 100;
/// How far back the commit that changed a plan is looked for.
const BLAME_DEPTH: usize = 20;

#[derive(Default)]
struct Past {
    versions: Vec<(PlanName, Arc<Version>)>,
    /// Plans that may have been valid, but cannot be built here.
    unknown: BTreeMap<PlanName, Problem>,
}

pub(super) struct Reader<'a> {
    pub checkout: &'a Checkout,
    pub files: &'a Files<'a>,
    pub path: &'a str,
    pub question: &'a Question,
    pub plans: &'a mut plan::Reader,
    /// The plans of the whole repository, whatever the path.
    everywhere: Option<plan::Discovery>,
    /// The head's invalid plans that are not in force. Any of them could be a vanished plan under a new name.
    broken_newcomers: OnceCell<Vec<Arc<Plan>>>,
}

/// The commit that is being read. None if it is the working tree, whose files may differ from any commit's.
pub fn committed_head(checkout: &Checkout) -> Option<Revision<'_>> {
    if checkout.is_working_tree() { None } else { checkout.revision() }
}

impl<'a> Reader<'a> {
    pub fn new(
        checkout: &'a Checkout,
        files: &'a Files<'a>,
        path: &'a str,
        question: &'a Question,
        plans: &'a mut plan::Reader,
    ) -> Self {
        Self { checkout, files, path, question, plans, everywhere: None, broken_newcomers: OnceCell::new() }
    }

    /// The commits before what is being read, newest first.
    fn past(&self) -> impl Iterator<Item = Revision<'a>> + use<'a> {
        let current = usize::from(!self.checkout.is_working_tree());
        self.checkout.revision().into_iter().flat_map(Revision::lineage).skip(current)
    }

    /// The oldest recent commit since which none of `paths` has changed. That is the one that changed them last.
    pub fn blame(&self, paths: &[&String]) -> Option<Commit> {
        let head = self.checkout.revision()?;
        let same = |older: &Revision<'_>| paths.iter().all(|path| older.agrees_with(&head, path));
        head.clone().lineage().take(BLAME_DEPTH).take_while(same).last().map(|revision| revision.describe())
    }

    /// The commits after `since` that touched `paths`, as far back as the plan's `file` goes.
    pub fn changes(&self, file: &str, paths: &[&String], since: Option<&str>) -> Vec<String> {
        let lineage = self.checkout.revision().into_iter().flat_map(Revision::lineage).take(BLAME_DEPTH);
        let lineage = lineage.take_while(|revision| Some(&*revision.id()) != since && revision.has(file));
        let touches = |revision: &Revision<'_>| {
            let parent = revision.clone().lineage().nth(1);
            parent.is_none_or(|parent| paths.iter().any(|path| !parent.agrees_with(revision, path)))
        };
        let mut changes: Vec<String> = lineage.filter(touches).map(|revision| revision.name_for_revert()).collect();
        changes.reverse();
        changes
    }

    /// Why a plan that has vanished may not have been removed on purpose. None if it was. `since` is the commit of its
    /// version in force, if history still has that.
    pub fn doubt(
        &mut self,
        name: &PlanName,
        record: &PlanRecord,
        since: Option<&Revision<'_>>,
        catalog: &Catalog,
    ) -> Result<Option<Doubt>> {
        let own_file = catalog.suspects.iter().find(|suspect| git::is_under(&record.file, &suspect.problem.file));
        if let Some(problem) =
            own_file.map(|suspect| suspect.problem.clone()).or(Finder::garbled(self.files, &record.file)?)
        {
            return Ok(Some(Doubt::Broken(problem)));
        }
        if emptied::holds_no_document(self.files, &record.file)? {
            return Ok(Some(Doubt::Emptied(record.file.clone())));
        }
        if !self.path.is_empty() && self.everywhere.is_none() {
            self.everywhere = Some(self.plans.finder.find(self.files, "")?);
        }
        let Some(since) = since else { return Ok(Some(Doubt::NotInHistory)) };
        if !git::is_under(&record.file, self.path) {
            return Ok(Some(Doubt::NotInHistory));
        }

        // Another installation's folder may have had a plan of this name all along.
        let namesakes = self.everywhere.iter().flat_map(|all| all.drafts.get(name)).flatten();
        for file in namesakes.map(|draft| &draft.file.path) {
            if since.files()?.resolve(file).is_err() {
                return Ok(Some(Doubt::Moved(file.clone())));
            }
        }
        Ok(self.broken_file_that_may_be(record, since, catalog).map(Doubt::Hidden))
    }

    /// A problem in a file that has changed after `since`, and that could be the plan of `record` under a new name.
    fn broken_file_that_may_be(&self, record: &PlanRecord, since: &Revision<'_>, catalog: &Catalog) -> Option<Problem> {
        let head = committed_head(self.checkout);
        let changed = |file: &str| head.as_ref().is_none_or(|head| !head.agrees_with(since, file));
        let newcomers = self.broken_newcomers.get_or_init(|| {
            let broken = catalog.plans.iter().filter(|(_, plan)| plan.version.is_err());
            let unknown = broken.filter(|(name, _)| self.question.in_force_digest(name).is_none());
            unknown.map(|(_, plan)| plan.clone()).collect()
        });
        let invalid = newcomers.iter().filter_map(|plan| Some((plan, plan.version.as_ref().err()?)));
        let renamed = invalid.filter(|(plan, invalid)| {
            let overlaps = record.version.claims.keys().any(|key| invalid.may_declare(&key.id));
            changed(&plan.file) && (overlaps || invalid.objects.is_empty() || plan.file == record.file)
        });
        let accounted = |file: &str| {
            self.question.records.iter().any(|(other, r)| r.file == file && !catalog.plans.contains_key(other))
        };
        let nameless = catalog
            .suspects
            .iter()
            .filter(|s| s.may_hide_a_plan() && changed(&s.problem.file) && !accounted(&s.problem.file));
        let mut problems =
            renamed.flat_map(|(_, invalid)| &invalid.problems).chain(nameless.map(|suspect| &suspect.problem));
        problems.next().cloned()
    }

    /// The plans of a past commit that `wanted` picks.
    fn versions_at(&mut self, revision: &Revision<'_>, wanted: impl Fn(&PlanName) -> bool) -> Result<Past> {
        let files = revision.files()?;
        let mut past = Past::default();
        for (name, drafts) in
            self.plans.finder.find(&files, self.path)?.drafts.into_iter().filter(|(name, _)| wanted(name))
        {
            match &self.plans.plan(name.clone(), &drafts, &files)?.version {
                Ok(version) => past.versions.push((name, version.clone())),
                Err(Invalid { not_run: true, problems, .. }) => {
                    past.unknown.extend(problems.first().map(|first| (name, first.clone())))
                }
                Err(_) => {}
            }
        }
        Ok(past)
    }

    /// Homeward may never have seen some commits as the head. One of those may have set a policy, such as `preserve`,
    /// just before the next dropped the object. This walks back through them, and notes such claims in each plan's
    /// trace.
    pub fn find_skipped_policies<'r>(
        &mut self,
        plans: impl Iterator<Item = (&'r PlanName, &'r Arc<PlanRecord>, Revision<'r>)>,
        head: &mut Head,
    ) -> Result<()> {
        let mut open: BTreeMap<&PlanName, (Revision<'_>, BTreeSet<&Key>)> = BTreeMap::new();
        for (name, record, since) in plans {
            let now = head.catalog.version(name);
            let in_git = record.version.claims.iter().filter(|(_, claim)| claim.origin != Origin::Copied);
            let dropped: BTreeSet<&Key> =
                in_git.map(|(key, _)| key).filter(|key| now.is_none_or(|now| !now.claims.contains_key(key))).collect();
            open.insert(name, (since, dropped));
        }
        let question = self.question;
        for revision in self.past() {
            open.retain(|_, (since, dropped)| !dropped.is_empty() && revision.descends_from(since));
            if open.is_empty() {
                break;
            }
            // A plan that the hub has never heard of may be one of these under a new name.
            let Past { versions, mut unknown } =
                self.versions_at(&revision, |name| open.contains_key(name) || !question.records.contains_key(name))?;
            let (known, newcomers): (BTreeMap<_, _>, _) =
                versions.into_iter().partition(|(name, _)| question.records.contains_key(name));
            for (name, (_, dropped)) in &mut open {
                let Some(trace) = head.traces.get_mut(*name) else { continue };
                trace.doubt = trace.doubt.take().or(unknown.remove(*name).map(Doubt::Hidden));
                let mut candidates = Vec::from_iter(known.get_key_value(*name).into_iter().chain(&newcomers));
                candidates.sort_by_key(|(name, _)| *name);
                for (other, version) in candidates {
                    let found: Vec<(&Key, &Claim)> =
                        dropped.iter().filter_map(|key| Some((*key, version.claims.get(*key)?))).collect();
                    if trace.skipped.is_none()
                        && (other == *name || found.iter().any(|(_, claim)| claim.origin == Origin::Declared))
                    {
                        trace.skipped = Some(version.clone());
                    }
                    for (key, claim) in found {
                        let last = trace.last_claims.entry(key.clone()).or_insert_with(|| claim.clone());
                        last.exit = last.exit.max(claim.exit);
                    }
                }
                dropped.retain(|key| !trace.last_claims.contains_key(*key));
            }
        }
        Ok(())
    }

    /// The last version of each plan that recent commits had and the head lacks.
    pub fn removed_plans(&mut self, catalog: &Catalog) -> Result<BTreeMap<PlanName, Arc<Version>>> {
        let mut removed_plans = BTreeMap::new();
        let mut newer = committed_head(self.checkout);
        for revision in self.past().take(REMOVED_PLAN_DEPTH) {
            if newer.replace(revision.clone()).is_none_or(|newer| !newer.agrees_with(&revision, self.path)) {
                let found = self.versions_at(&revision, |name| {
                    !catalog.plans.contains_key(name) && !removed_plans.contains_key(name)
                })?;
                removed_plans.extend(found.versions);
            }
        }
        Ok(removed_plans)
    }
}
