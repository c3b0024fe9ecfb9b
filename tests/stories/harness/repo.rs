//! A story's Git repository.

use std::{
    fs,
    path::{Path, PathBuf},
};

use git2::{IndexAddOption, Oid, Repository, ResetType, Signature};

pub struct Repo {
    pub folder: PathBuf,
    pub git: Repository,
    ns: String,
}

impl Repo {
    pub fn new(folder: &Path, ns: &str) -> Self {
        let git = Repository::init_opts(folder, git2::RepositoryInitOptions::new().initial_head("main")).unwrap();
        let repo = Self { folder: folder.into(), git, ns: ns.into() };
        repo.commit(&[("README.md", "Plans.\n")]);
        repo
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.replace("NS", &self.ns)).unwrap();
    }

    /// Takes effect with the next commit.
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.folder.join(path);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        self
    }

    /// Writes `files`, and commits the whole working tree.
    pub fn commit(&self, files: &[(&str, &str)]) -> Oid {
        files.iter().for_each(|(path, content)| self.write(path, content));
        let mut index = self.git.index().unwrap();
        index.clear().unwrap();
        index.add_all(["*"], IndexAddOption::FORCE, None).unwrap();
        index.write().unwrap();
        let tree = self.git.find_tree(index.write_tree().unwrap()).unwrap();
        let author = Signature::now("A Story", "story@homeward.invalid").unwrap();
        let parent = self.git.head().and_then(|head| head.peel_to_commit()).ok();
        let message = format!("Change {:04x}", fastrand::u16(..));
        self.git.commit(Some("HEAD"), &author, &author, &message, &tree, &Vec::from_iter(parent.as_ref())).unwrap()
    }

    pub fn head(&self) -> Oid {
        self.git.head().unwrap().target().unwrap()
    }

    /// `git revert HEAD`.
    pub fn revert(&self) -> Oid {
        self.git.revert(&self.git.find_commit(self.head()).unwrap(), None).unwrap();
        self.git.cleanup_state().unwrap();
        self.commit(&[])
    }

    /// `git reset --hard`, which is what a force-push looks like from the other side.
    pub fn reset(&self, commit: Oid) {
        self.git.reset(&self.git.find_object(commit, None).unwrap(), ResetType::Hard, None).unwrap();
    }
}
