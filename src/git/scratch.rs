//! A throwaway repository that the demo commits to, so that it needs no `git` program.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use git2::{IndexAddOption, Repository, Signature};

use super::revision::{Commit, Revision};

pub struct Scratch(Repository);

impl Scratch {
    pub fn init(folder: &Path) -> Result<Self> {
        Ok(Self(Repository::init(folder)?))
    }

    pub fn commit(&self, files: &[(&str, &str)], message: &str) -> Result<Commit> {
        for (path, content) in files {
            let path = self.0.workdir().context("no working tree")?.join(path);
            fs::create_dir_all(path.parent().context("no parent folder")?)?;
            fs::write(path, content)?;
        }
        self.0.index()?.add_all(["*"], IndexAddOption::FORCE, None)?;
        self.commit_index(message)
    }

    /// `git revert HEAD`.
    pub fn revert(&self) -> Result<Commit> {
        let head = self.0.head()?.peel_to_commit()?;
        self.0.revert(&head, None)?;
        let commit = self.commit_index(&format!("Revert \"{}\"", head.summary()?.unwrap_or_default()))?;
        self.0.cleanup_state()?;
        Ok(commit)
    }

    fn commit_index(&self, message: &str) -> Result<Commit> {
        let mut index = self.0.index()?;
        index.write()?;
        let tree = self.0.find_tree(index.write_tree()?)?;
        let author = Signature::now("homeward demo", "demo@homeward.invalid")?;
        let parent = self.0.head().and_then(|head| head.peel_to_commit()).ok();
        let id = self.0.commit(Some("HEAD"), &author, &author, message, &tree, &Vec::from_iter(parent.as_ref()))?;
        Ok(Revision::find(&self.0, id, &Default::default()).context("the new commit is missing")?.describe())
    }
}
