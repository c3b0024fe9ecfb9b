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
    history::{REMOVED_PLAN_DEPTH, Reader},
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
    /// The last head, and the commits of records that it was found to descend from.
    lineage: (String, BTreeSet<String>),
}

impl Source {
    /// Compares with where the head branched off from `base`. The commits between are not looked at, since the
    /// branch may be squashed.
    pub fn compare(&self, base: &str) -> Result<Comparison> {
        let (checkout, mut plans) = (self.checkout()?, plan::Reader::default());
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
            let course = RolloutState { ready: true, passed: Some(Checkpoint::Cutover), ..RolloutState::default() };
            let (file, suspension) = (before.plans[name].file.clone(), version.suspension.clone());
            (
                name.clone(),
                Arc::new(PlanRecord {
                    file,
                    commit: since.id(),
                    version: version.clone(),
                    suspension,
                    rollout_state: course,
                    ..PlanRecord::default()
                }),
            )
        };
        let question = Question { records: before.versions().map(record).collect(), ..Question::default() };
        let mut reader = Reader {
            checkout: &checkout,
            files: &files,
            path: &self.path,
            question: &question,
            plans: &mut plans,
            everywhere: None,
        };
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
        Ok(Comparison { base: question.records, invalid, invalid_and_gone, head, plans: names })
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
                return Ok(None);
            }
            if let Some(signers) = &self.signers {
                checkout.revision().context("there is no commit whose signature could be checked")?.verify(signers)?;
            }
            Ok(Some(checkout))
        };
        let Some(checkout) = trusted()? else { return Ok(None) };
        match self.read_from(&checkout, question, memory) {
            Err(_) if checkout.discard_cache() => {
                trusted()?.map(|again| self.read_from(&again, question, memory)).transpose()
            }
            result => result.map(Some),
        }
    }

    fn read_from(&self, checkout: &Checkout, question: &Question, memory: &mut Memory) -> Result<Head> {
        let Memory { plans, listing, lineage } = memory;
        let (files, changed) = match checkout.revision().filter(|_| !checkout.is_working_tree()) {
            Some(revision) => revision.files_after(listing)?,
            None => (checkout.files()?, None),
        };
        plans.set_scopes(&question.scopes);
        let catalog = plans.catalog_after(&files, &self.path, changed.as_ref())?;
        let commit = checkout.revision().map(|revision| revision.describe()).unwrap_or_default();
        let mut reader = Reader { checkout, files: &files, path: &self.path, question, plans, everywhere: None };
        let mut head = Head { commit, catalog, ..Head::default() };
        let in_force = || question.records.iter().filter(|(_, record)| record.removal.is_none());
        let (known, mut ancestors) = (checkout.ancestor(&lineage.0).map(|_| &lineage.1), BTreeMap::new());
        let mut changed = Vec::new();
        for (name, record) in in_force() {
            let is_ancestor = || {
                known.is_some_and(|known| known.contains(&record.commit)) || checkout.ancestor(&record.commit).is_some()
            };
            let continuous = *ancestors.entry(&record.commit).or_insert_with(is_ancestor);
            let mut trace = Trace { since: record.commit.clone(), continuous, ..Trace::default() };
            let plan = head.catalog.plans.get(name);
            let stays = plan
                .is_some_and(|plan| plan.version.as_ref().ok().is_none_or(|now| now.digest == record.version.digest));
            let since = (continuous && !stays).then(|| checkout.ancestor(&record.commit)).flatten();
            match plan {
                Some(_) if stays => {}
                Some(plan) => trace.doubt = emptied::doubt_about_inputs(plan, &record.version, &files, since.as_ref())?,
                None => {
                    trace.doubt = reader.doubt(name, record, since.as_ref(), &head.catalog)?;
                    head.blame.extend(reader.blame(&[&record.file]).map(|commit| (name.clone(), commit)));
                }
            }
            changed.extend(since.map(|since| (name, record, since)));
            head.traces.insert(name.clone(), trace);
        }
        *lineage =
            (head.commit.id.clone(), ancestors.into_iter().filter(|(_, is)| *is).map(|(id, _)| id.clone()).collect());
        reader.last_words(changed.into_iter(), &mut head)?;
        let by_file: OnceCell<BTreeMap<&String, &Arc<PlanRecord>>> = OnceCell::new();
        for (name, plan) in &head.catalog.plans {
            let accepted = question.in_force_digest(name);
            if plan.version.as_ref().is_ok_and(|version| Some(version.digest) == accepted) {
                continue;
            }
            let paths: Vec<&String> = plan.inputs.iter().chain([&plan.file]).collect();
            head.blame.extend(reader.blame(&paths).map(|commit| (name.clone(), commit)));
            // What its file held under another name is not this plan's doing.
            let own = question.records.get(name).filter(|record| record.removal.is_none());
            let by_file = by_file.get_or_init(|| in_force().map(|(_, record)| (&record.file, record)).collect());
            let since = own.or(by_file.get(&plan.file).copied()).map(|record| &*record.commit);
            head.changes.insert(name.clone(), reader.changes(&plan.file, &paths, since));
        }
        if question.blank {
            head.removed_plans = reader.removed_plans(&head.catalog)?;
        }
        Ok(head)
    }
}
