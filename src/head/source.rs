//! Reads the plans from a repository, and asks history about each one that has changed.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail};

use super::{
    emptied,
    findings::{Comparison, Head, Question, Trace},
    history::{REMOVED_PLAN_DEPTH, Reader, committed_head},
};
use crate::{
    git::{self, Checkout, Files, Location, Revision},
    object::PlanName,
    plan::{self, Invalid, Version},
    state::{Checkpoint, PlanRecord, RolloutState},
};

#[derive(Clone, Debug)]
pub struct Source {
    pub location: Location,
    pub reference: Option<String>,
    /// From the repository's root, normalised.
    pub path: String,
    /// Read a local repository's files on disk, unless there is a `reference`.
    pub working_tree: bool,
    /// A file of keys. A head that none of them has signed is not read.
    pub signers: Option<PathBuf>,
}

/// What one reading leaves for the next, so that a commit costs about as much as it changes.
#[derive(Default)]
pub struct Memory {
    plans: plan::Reader,
    listing: git::Listing,
    lineage: Lineage,
}

/// The last head, and the commits of plan records that it was found to descend from.
#[derive(Default)]
struct Lineage {
    head: String,
    ancestors: BTreeSet<String>,
}

impl Source {
    /// Compares with where the head branched off from `base`. The commits between are not looked at, since the
    /// branch may be squashed.
    pub fn compare(&self, base: &str) -> Result<Comparison> {
        let checkout = self.checkout()?;
        let mut plans = plan::Reader::offline();
        let since = checkout.merge_base(&self.location, base)?;
        let [old_files, files] = checkout.files_beside(&since)?;
        self.require_path(&checkout, &files)?;
        let ([before, catalog], names) = plans.compare([&old_files, &files], &self.path)?;
        let invalid = before.plans.iter().filter(|(_, plan)| plan.version.is_err());
        if let Some(Invalid { problems, .. }) =
            invalid.clone().find_map(|(_, plan)| plan.version.as_ref().err().filter(|invalid| invalid.not_run))
        {
            bail!(
                "the base cannot be read: {}",
                problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
            );
        }
        let record = |(name, version): (&PlanName, &Arc<Version>)| {
            let record = PlanRecord {
                file: before.plans[name].file.clone(),
                commit: since.id(),
                version: version.clone(),
                suspension: version.suspension.clone(),
                rollout_state: RolloutState {
                    ready: true,
                    passed: Some(Checkpoint::Cutover),
                    ..RolloutState::default()
                },
                ..PlanRecord::default()
            };
            (name.clone(), Arc::new(record))
        };
        let question = Question { records: before.versions().map(record).collect(), ..Question::default() };
        let mut reader = Reader::new(&checkout, &files, &self.path, &question, &mut plans);
        let mut head = Head { catalog, ..Head::default() };
        for (name, record) in &question.records {
            let doubt = match head.catalog.plans.get(name) {
                Some(plan) => emptied::doubt_about_inputs(plan, &record.version, &files, Some(&since))?,
                None => reader.doubt(name, record, Some(&since), &head.catalog)?,
            };
            head.traces.insert(name.clone(), Trace { since: since.id(), continuous: true, doubt, ..Trace::default() });
        }
        let (invalid, mut invalid_and_gone): (Vec<_>, _) =
            invalid.map(|(name, _)| name.clone()).partition(|name| names.contains(name));
        let nameless = before.nameless.iter().filter(|(file, _)| files.file(file).is_err());
        invalid_and_gone.extend(nameless.map(|(file, _)| file.as_str().into()));
        let mut unread = BTreeSet::new();
        for path in before.plans.values().chain(head.catalog.plans.values()).flat_map(|plan| &plan.unread) {
            if content(&old_files, path)? != content(&files, path)? {
                unread.insert(path.clone());
            }
        }
        Ok(Comparison { base: question.records, invalid, invalid_and_gone, unread, head, plans: names })
    }

    /// The plans that are not on disk as they are in the last commit.
    pub fn uncommitted_plans(&self) -> Result<BTreeSet<PlanName>> {
        if !matches!(self.location, Location::Local(_)) {
            return Ok(BTreeSet::new());
        }
        let checkout = self.checkout()?;
        let Some(head) = checkout.revision().filter(|_| checkout.is_working_tree()) else { return Ok(BTreeSet::new()) };
        let [committed, on_disk] = checkout.files_beside(&head)?;
        if committed.differences(&on_disk).is_some_and(|paths| paths.is_empty()) {
            return Ok(BTreeSet::new());
        }
        let ([before, after], _) = plan::Reader::offline().compare([&committed, &on_disk], &self.path)?;
        let differs = |name: &&PlanName| {
            let [old, new] = [&before, &after].map(|catalog| {
                catalog.plans.get(*name).map(|plan| plan.version.as_ref().ok().map(|version| version.digest))
            });
            old != new
        };
        Ok(before.plans.keys().chain(after.plans.keys()).filter(differs).cloned().collect())
    }

    /// The plans on disk, for a command that also works without any. A folder that is in no repository may be
    /// someone's home, so it is searched only if they have `named` it.
    pub fn plans_if_any(&self, named: bool) -> Result<plan::Catalog> {
        let checkout = self.checkout()?;
        if !named && !checkout.is_in_a_repository() {
            return Ok(plan::Catalog::default());
        }
        plan::Reader::offline().catalog(&checkout.files()?, &self.path)
    }

    /// Refuses a `--path` that is misspelt. One that has gone with the last plan in it is fine.
    pub fn require_path(&self, checkout: &Checkout, files: &Files<'_>) -> Result<()> {
        let mut history = checkout.revision().into_iter().flat_map(Revision::lineage).take(REMOVED_PLAN_DEPTH);
        match files.resolve(&self.path) {
            Err(why) if !history.any(|past| past.has(&self.path)) => bail!("--path {} {why}", self.path),
            _ => Ok(()),
        }
    }

    pub fn checkout(&self) -> Result<Checkout> {
        let open = if self.working_tree { Checkout::latest } else { Checkout::commit };
        open(&self.location, self.reference.as_deref())
    }

    /// None if the head is still `question.known`. This blocks.
    pub fn read(&self, question: &Question, memory: &mut Memory) -> Result<Option<Head>> {
        let trusted = || -> Result<Option<Checkout>> {
            let checkout = self.checkout()?;
            if question.known == Some(checkout.revision().map(|head| head.id()).unwrap_or_default()) {
                if checkout.has_a_crowded_cache() && checkout.discard_cache() {
                    self.checkout()?;
                }
                return Ok(None);
            }
            if let Some(signers) = &self.signers {
                checkout.revision().context("there is no commit whose signature could be checked")?.verify(signers)?;
            }
            Ok(Some(checkout))
        };
        let Some(checkout) = trusted()? else { return Ok(None) };
        match self.read_from(&checkout, question, memory) {
            // The cache of a remote repository may be damaged, so it is fetched afresh, once.
            Err(_) if checkout.discard_cache() => {
                trusted()?.map(|again| self.read_from(&again, question, memory)).transpose()
            }
            result => result.map(Some),
        }
    }

    fn read_from(&self, checkout: &Checkout, question: &Question, memory: &mut Memory) -> Result<Head> {
        let Memory { plans, listing, lineage } = memory;
        checkout.list_past_commits_from(listing);
        let (files, changed) = match committed_head(checkout) {
            Some(revision) => revision.files_after(listing)?,
            None => (checkout.files()?, None),
        };
        plans.set_scopes(&question.scopes);
        let catalog = plans.catalog_after(&files, &self.path, changed.as_ref())?;
        let commit = checkout.revision().map(|revision| revision.describe()).unwrap_or_default();
        let mut reader = Reader::new(checkout, &files, &self.path, question, plans);
        let mut head = Head { commit, catalog, ..Head::default() };
        trace_plans_in_force(&mut reader, lineage, &mut head)?;
        blame_changed_plans(&reader, &mut head);
        if question.blank {
            head.removed_plans = reader.removed_plans(&head.catalog)?;
        }
        Ok(head)
    }
}

/// Fills `head.traces`: for each plan in force, whether the head descends from its commit, and whether what the head
/// drops of it was dropped on purpose.
fn trace_plans_in_force(reader: &mut Reader<'_>, lineage: &mut Lineage, head: &mut Head) -> Result<()> {
    let Reader { checkout, files, question, .. } = *reader;
    // If the head descends from the last one, it descends from all that one did, and those need no new search.
    let follows_last_head = checkout.ancestor(&lineage.head).is_some();
    let mut is_ancestor: BTreeMap<&String, bool> = BTreeMap::new();
    let mut changed = Vec::new();
    for (name, record) in question.in_force() {
        let continuous = *is_ancestor.entry(&record.commit).or_insert_with(|| {
            (follows_last_head && lineage.ancestors.contains(&record.commit))
                || checkout.ancestor(&record.commit).is_some()
        });
        let mut trace = Trace { since: record.commit.clone(), continuous, ..Trace::default() };
        let plan = head.catalog.plans.get(name);
        // The version in force stays if the head has the same one, or an invalid one.
        let stays =
            plan.is_some_and(|plan| plan.version.as_ref().ok().is_none_or(|now| now.digest == record.version.digest));
        let since = if continuous && !stays { checkout.ancestor(&record.commit) } else { None };
        match plan {
            Some(_) if stays => {}
            Some(plan) => trace.doubt = emptied::doubt_about_inputs(plan, &record.version, files, since.as_ref())?,
            None => {
                trace.doubt = reader.doubt(name, record, since.as_ref(), &head.catalog)?;
                head.blame.extend(reader.blame(&[&record.file]).map(|commit| (name.clone(), commit)));
            }
        }
        if let Some(since) = since {
            changed.push((name, record, since));
        }
        head.traces.insert(name.clone(), trace);
    }
    is_ancestor.retain(|_, is_ancestor| *is_ancestor);
    *lineage = Lineage { head: head.commit.id.clone(), ancestors: is_ancestor.into_keys().cloned().collect() };
    reader.find_skipped_policies(changed.into_iter(), head)
}

/// Fills `head.blame` and `head.changes` for each plan that differs from its version in force.
fn blame_changed_plans(reader: &Reader<'_>, head: &mut Head) {
    let question = reader.question;
    let by_file: OnceCell<BTreeMap<&String, &Arc<PlanRecord>>> = OnceCell::new();
    for (name, plan) in &head.catalog.plans {
        let accepted = question.in_force_digest(name);
        if plan.version.as_ref().is_ok_and(|version| Some(version.digest) == accepted) {
            continue;
        }
        let paths: Vec<&String> = plan.inputs.iter().chain([&plan.file]).collect();
        head.blame.extend(reader.blame(&paths).map(|commit| (name.clone(), commit)));
        // A renamed plan has no record yet. Its changes count from the record of the plan that its file held before,
        // since the commits up to then are that plan's.
        let own = question.records.get(name).filter(|record| record.removal.is_none());
        let by_file = by_file.get_or_init(|| question.in_force().map(|(_, record)| (&record.file, record)).collect());
        let since = own.or(by_file.get(&plan.file).copied()).map(|record| &*record.commit);
        head.changes.insert(name.clone(), reader.changes(&plan.file, &paths, since));
    }
}

/// None if there is no such file.
fn content(files: &Files<'_>, path: &str) -> Result<Option<Vec<u8>>> {
    files.file(path).map_or(Ok(None), |file| Ok(files.read(&file)?.ok()))
}
