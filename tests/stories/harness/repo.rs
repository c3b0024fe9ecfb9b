//! A story's Git repository.

use std::{
    fs,
    path::{Path, PathBuf},
};

use git2::{
    Commit, FileMode, Index, IndexAddOption, Oid, Repository, ResetType, Signature, Tree,
    build::{CheckoutBuilder, TreeUpdateBuilder},
};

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
        let parent = self.git.head().and_then(|head| head.peel_to_commit()).ok();
        self.record(Some("HEAD"), &tree, &Vec::from_iter(parent.as_ref()))
    }

    fn record(&self, reference: Option<&str>, tree: &Tree<'_>, parents: &[&Commit<'_>]) -> Oid {
        let author = Signature::now("A Story", "story@homeward.invalid").unwrap();
        let message = format!("Change {:04x}", fastrand::u16(..));
        self.git.commit(reference, &author, &author, &message, tree, parents).unwrap()
    }

    /// Commits one file on a branch that starts at `from`, and returns the branch's tip. HEAD never moves, since a
    /// daemon may be following it.
    pub fn branch(&self, from: Oid, path: &str, content: &str) -> Oid {
        let from = self.git.find_commit(from).unwrap();
        let blob = self.git.blob(content.replace("NS", &self.ns).as_bytes()).unwrap();
        let mut update = TreeUpdateBuilder::new();
        update.upsert(path, blob, FileMode::Blob);
        let tree = update.create_updated(&self.git, &from.tree().unwrap()).unwrap();
        self.record(None, &self.git.find_tree(tree).unwrap(), &[&from])
    }

    /// `git merge --no-ff`. On a conflict it changes nothing, and returns None.
    pub fn merge(&self, tip: Oid) -> Option<Oid> {
        let [head, tip] = [self.head(), tip].map(|id| self.git.find_commit(id).unwrap());
        self.land(self.git.merge_commits(&head, &tip, None).unwrap(), &[&head, &tip])
    }

    /// `git revert COMMIT`, with `--mainline 1` for a merge. On a conflict it changes nothing, and returns None.
    pub fn revert_commit(&self, commit: Oid) -> Option<Oid> {
        let [head, commit] = [self.head(), commit].map(|id| self.git.find_commit(id).unwrap());
        let mainline = u32::from(commit.parent_count() > 1);
        self.land(self.git.revert_commit(&commit, &head, mainline, None).unwrap(), &[&head])
    }

    fn land(&self, mut merged: Index, parents: &[&Commit<'_>]) -> Option<Oid> {
        if merged.has_conflicts() {
            return None;
        }
        let tree = self.git.find_tree(merged.write_tree_to(&self.git).unwrap()).unwrap();
        self.git.checkout_tree(tree.as_object(), Some(CheckoutBuilder::new().force())).unwrap();
        Some(self.record(Some("HEAD"), &tree, parents))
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
