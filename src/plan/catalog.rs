//! The plans that one commit has, valid or not.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{discover::Suspect, problem::Problem, version::Version};
use crate::object::{ObjectId, PlanName};

/// The plans of one commit.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub plans: BTreeMap<PlanName, Arc<Plan>>,
    /// Files that cannot be read far enough to say which plan they hold, if any.
    pub suspects: Arc<[Suspect]>,
    /// Those of them that look like plans, each with the words of the files in its folder.
    pub nameless: Arc<[(String, Invalid)]>,
}

impl Catalog {
    pub fn version(&self, name: &PlanName) -> Option<&Arc<Version>> {
        self.plans.get(name)?.version.as_ref().ok()
    }

    pub fn versions(&self) -> impl Iterator<Item = (&PlanName, &Arc<Version>)> {
        self.plans.iter().filter_map(|(name, plan)| Some((name, plan.version.as_ref().ok()?)))
    }

    /// The errors in files that look like plans, but whose name cannot be read.
    pub fn nameless_problems(&self) -> impl Iterator<Item = &Problem> {
        self.suspects.iter().filter(|suspect| suspect.looks_like_a_plan).map(|suspect| &suspect.problem)
    }

    pub fn problems(&self) -> BTreeSet<&Problem> {
        let invalid = self.plans.values().filter_map(|plan| plan.version.as_ref().err());
        invalid.flat_map(|invalid| &invalid.problems).chain(self.nameless_problems()).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        self.plans.values().flat_map(|plan| &plan.warnings)
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub file: String,
    /// The files and folders that its manifests come from.
    pub inputs: Vec<String>,
    /// Where its charts' values files are looked for first.
    pub values_files: Vec<String>,
    pub selects_clusters: bool,
    /// The encrypted files for which there was no key.
    pub unread: Vec<String>,
    pub version: Result<Arc<Version>, Invalid>,
    pub warnings: Vec<Problem>,
    /// The plans that it depends on, each with the start of a problem at the place that names it.
    pub dependencies: Vec<(PlanName, Problem)>,
}

impl Plan {
    /// One that comes from no files.
    #[cfg(test)]
    pub fn of(name: &str, version: Result<Arc<Version>, Invalid>) -> Self {
        Self {
            file: name.into(),
            inputs: vec![],
            values_files: vec![],
            selects_clusters: false,
            unread: vec![],
            version,
            warnings: vec![],
            dependencies: vec![],
        }
    }

    /// A problem for each plan that it depends on and that `exists` denies.
    pub fn missing_dependencies(&self, exists: impl Fn(&PlanName) -> bool) -> impl Iterator<Item = Problem> {
        let missing = self.dependencies.iter().filter(move |(name, _)| self.version.is_ok() && !exists(name));
        missing.map(|(name, at)| at.continued(&format!("no plan is named {name}; add it, or take it out of this list")))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Invalid {
    pub problems: Vec<Problem>,
    /// The objects that could be read.
    pub objects: BTreeSet<ObjectId>,
    /// Every word in the files that could not.
    pub words: BTreeSet<String>,
    /// A program could not be run or a key is missing, so the plan may well be valid.
    pub not_run: bool,
}

impl Invalid {
    /// Whether the plan might declare this object once it is mended.
    pub fn may_declare(&self, id: &ObjectId) -> bool {
        let named = self.words.contains(&*id.name) && self.words.contains(&*id.kind.kind);
        self.objects.contains(id) || (named && (id.namespace.is_empty() || self.words.contains(&*id.namespace)))
    }
}
