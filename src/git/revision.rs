//! One commit: what it says about itself, its files and its ancestors.

use std::{cell::RefCell, collections::BTreeSet, path::Path};

use anyhow::{Context, Result};
use git2::{Oid, Repository};
use serde::{Deserialize, Serialize};

use super::files::{Files, Listing};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Commit {
    pub id: String,
    pub author: String,
    pub subject: String,
    /// When it was committed, in Unix seconds.
    pub time: i64,
}

impl Commit {
    pub fn short(&self) -> &str {
        short(&self.id)
    }
}

/// Ends the ID of a merge commit, which `git revert` has to be told about.
pub const MERGE: &str = "+";

pub fn short(id: &str) -> &str {
    id.get(..7).unwrap_or(id)
}

pub(super) fn resolve(repo: &Repository, reference: &str) -> Result<Oid, git2::Error> {
    Ok(repo.revparse_single(reference)?.peel_to_commit()?.id())
}

/// One commit in a checkout's history.
#[derive(Clone)]
pub struct Revision<'a> {
    pub(super) repo: &'a Repository,
    pub(super) commit: git2::Commit<'a>,
    /// The checkout's. Each plan may ask for the files of the same commit, or of one near it.
    last_listed: &'a RefCell<Listing>,
}

impl<'a> Revision<'a> {
    pub(super) fn find(repo: &'a Repository, id: Oid, last_listed: &'a RefCell<Listing>) -> Option<Self> {
        Some(Self { repo, commit: repo.find_commit(id).ok()?, last_listed })
    }

    pub fn describe(&self) -> Commit {
        let line =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).chars().filter(|c| !c.is_control()).take(100).collect();
        Commit {
            id: self.commit.id().to_string(),
            author: line(self.commit.author().name_bytes()),
            subject: line(self.commit.summary_bytes().unwrap_or_default()),
            time: self.commit.time().seconds(),
        }
    }

    pub fn id(&self) -> String {
        self.commit.id().to_string()
    }

    pub fn name_for_revert(&self) -> String {
        self.id() + if self.commit.parent_count() > 1 { MERGE } else { "" }
    }

    pub fn files(&self) -> Result<Files<'a>> {
        let files = Files::in_commit(self.repo, &self.commit, &mut self.last_listed.borrow_mut());
        files.with_context(|| format!("reading commit {}", self.commit.id()))
    }

    /// Also returns the paths that have changed since `last`, if that can be told. `last` moves on to this commit.
    pub fn files_after(&self, last: &mut Listing) -> Result<(Files<'a>, Option<BTreeSet<String>>)> {
        Files::in_commit_after(self.repo, &self.commit, last)
            .with_context(|| format!("reading commit {}", self.commit.id()))
    }

    /// This commit, then its first parents.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |child| {
            Self::find(child.repo, child.commit.parent_id(0).ok()?, child.last_listed)
        })
    }

    pub fn descends_from(&self, other: &Self) -> bool {
        self.repo.graph_descendant_of(self.commit.id(), other.commit.id()).unwrap_or(false)
    }

    fn content_of(&self, path: &str) -> Option<Oid> {
        let tree = self.commit.tree().ok()?;
        if path.is_empty() { Some(tree.id()) } else { Some(tree.get_path(Path::new(path)).ok()?.id()) }
    }

    pub fn has(&self, path: &str) -> bool {
        self.content_of(path).is_some()
    }

    /// Whether a file or folder is the same in both commits, or missing from both.
    pub fn agrees_with(&self, other: &Self, path: &str) -> bool {
        self.content_of(path) == other.content_of(path)
    }
}
