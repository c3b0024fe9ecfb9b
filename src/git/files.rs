//! The files of one commit or working tree. Links are resolved within it, so nothing outside is ever read.

pub(super) mod disk;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use git2::{FileMode, Oid, Repository};

use crate::threads;

/// The largest file that is read. The largest public CRD bundles are about a quarter of this.
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_LINKS: usize = 40;

/// Why a path has no content. It is the user's to fix, unlike a failure to read the repository.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("does not exist; check the path, and that it is committed and not ignored")]
    Missing,
    #[error("leads outside the repository; copy the files into it")]
    Outside,
    #[error("is in a submodule, which is not read; copy the files into this repository")]
    Submodule,
    #[error("is a loop of symbolic links; remove one of them")]
    Loop,
    #[error("is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("is a Git LFS pointer, and its content is not fetched; take the file out of LFS, and commit it again")]
    LfsPointer,
    #[error("is encrypted with {0}, and Homeward does not decrypt; take it out of the plan")]
    Encrypted(&'static str),
}

/// How a file begins that another tool has put in the place of the real content.
const STAND_INS: [(&[u8], Unreadable); 6] = [
    (b"version https://git-lfs.github.com/spec/", Unreadable::LfsPointer),
    (b"version https://hawser.github.com/spec/", Unreadable::LfsPointer),
    (b"\0GITCRYPT\0", Unreadable::Encrypted("git-crypt")),
    (b"$ANSIBLE_VAULT;", Unreadable::Encrypted("Ansible Vault")),
    (b"# STRONGBOX ENCRYPTED RESOURCE", Unreadable::Encrypted("Strongbox")),
    (b"U2FsdGVkX1", Unreadable::Encrypted("transcrypt or OpenSSL")),
];

impl Unreadable {
    /// Whether the file is there, but holds a pointer or ciphertext in the place of its content.
    pub fn is_stand_in(&self) -> bool {
        matches!(self, Self::LfsPointer | Self::Encrypted(_))
    }
}

type Bytes = Result<Vec<u8>, Unreadable>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Content {
    Blob(Oid),
    Disk(PathBuf),
}

#[derive(Clone, PartialEq)]
enum Node {
    File(Content),
    Link(String),
    Submodule,
}

impl Node {
    fn in_git(repo: &Repository, mode: i32, id: Oid) -> Result<Self> {
        Ok(match mode {
            _ if mode == i32::from(FileMode::Commit) => Self::Submodule,
            _ if mode == i32::from(FileMode::Link) => {
                Self::Link(String::from_utf8_lossy(repo.find_blob(id)?.content()).into())
            }
            _ => Self::File(Content::Blob(id)),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct File {
    /// The path by which it was found.
    pub path: String,
    /// The path with links resolved.
    pub real_path: String,
    content: Content,
}

pub struct Files<'a> {
    repo: Option<&'a Repository>,
    /// Of a working tree that has every file. A file that is known to equal a blob is still quicker to read from there.
    root: Option<PathBuf>,
    /// By path from the root. Folders are implied, as in Git.
    nodes: Arc<BTreeMap<String, Node>>,
}

/// The files of the commit that was read last, so that the next costs only what has changed.
#[derive(Default)]
pub struct Listing {
    tree: Option<Oid>,
    nodes: Arc<BTreeMap<String, Node>>,
}

/// The entries of a tree, by name. None is an empty one.
fn entries(repo: &Repository, tree: Option<Oid>) -> Result<BTreeMap<String, (i32, Oid)>> {
    let tree = tree.map(|id| repo.find_tree(id)).transpose()?;
    let entries = tree.iter().flatten();
    Ok(entries
        .map(|entry| (String::from_utf8_lossy(entry.name_bytes()).into(), (entry.filemode(), entry.id())))
        .collect())
}

impl Listing {
    /// Moves on to `tree`, and returns the paths that differ. It does not look into folders that are the same.
    fn advance(&mut self, repo: &Repository, tree: Oid) -> Result<BTreeSet<String>> {
        let (nodes, mut changed) = (Arc::make_mut(&mut self.nodes), BTreeSet::new());
        let mut folders = vec![(String::new(), self.tree.replace(tree), Some(tree))];
        while let Some((folder, old, new)) = folders.pop() {
            let (old, new) = (entries(repo, old)?, entries(repo, new)?);
            let gone = old.keys().filter(|name| !new.contains_key(*name));
            for name in new.keys().filter(|name| old.get(*name) != new.get(*name)).chain(gone) {
                let is = |mode: FileMode, entry: &&(i32, Oid)| entry.0 == i32::from(mode);
                let trees =
                    [old.get(name), new.get(name)].map(|entry| entry.filter(|e| is(FileMode::Tree, e)).map(|e| e.1));
                let path = join(&folder, name);
                let leaf = new.get(name).filter(|entry| !is(FileMode::Tree, entry));
                let node = leaf.map(|(mode, id)| Node::in_git(repo, *mode, *id)).transpose()?;
                let was_there = nodes.remove(&path).is_some();
                changed.extend((was_there || node.is_some()).then(|| path.clone()));
                nodes.extend(node.map(|node| (path.clone(), node)));
                folders.extend((trees != [None, None]).then_some((path, trees[0], trees[1])));
            }
        }
        Ok(changed)
    }
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// A path from the root, without `.`, `..` or repeated slashes. None if it leaves the root.
pub fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn is_under(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<'a> Files<'a> {
    /// Also returns the paths that differ from the commit that `last` has, unless links make that unsafe to go by.
    pub(super) fn in_commit(
        repo: &'a Repository,
        commit: &git2::Commit<'_>,
        last: &mut Listing,
    ) -> Result<(Self, Option<BTreeSet<String>>)> {
        let has_links = |listing: &Listing| listing.nodes.values().any(|node| matches!(node, Node::Link(_)));
        // The last commit is gone if the cache has been replaced since.
        let mut listing =
            Some(std::mem::take(last)).filter(|last| last.tree.is_some_and(|tree| repo.find_tree(tree).is_ok()));
        let comparable = listing.as_ref().is_some_and(|listing| !has_links(listing));
        let changed = listing.get_or_insert_default().advance(repo, commit.tree_id())?;
        *last = listing.unwrap_or_default();
        Ok((
            Self { repo: Some(repo), root: None, nodes: last.nodes.clone() },
            (comparable && !has_links(last)).then_some(changed),
        ))
    }

    /// The paths that differ, unless links make that unsafe to go by.
    pub fn differences(&self, other: &Self) -> Option<BTreeSet<String>> {
        let has_links = |files: &Self| files.nodes.values().any(|node| matches!(node, Node::Link(_)));
        let changed = self.nodes.iter().filter(|(path, node)| other.nodes.get(*path) != Some(node));
        let changed = changed.chain(other.nodes.iter().filter(|(path, _)| !self.nodes.contains_key(*path)));
        (!has_links(self) && !has_links(other)).then(|| changed.map(|(path, _)| path.clone()).collect())
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> {
        let prefix = join(folder, "");
        self.nodes.range(prefix.clone()..).map_while(move |(path, node)| Some((path.strip_prefix(&prefix)?, node)))
    }

    /// The real path of a file or folder.
    pub fn resolve(&self, path: &str) -> Result<String, Unreadable> {
        let mut ahead: Vec<&str> = path.split('/').rev().collect();
        let mut real: Vec<&str> = Vec::new();
        let mut links = 0;
        if path.starts_with('/') {
            return Err(Unreadable::Outside);
        }
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." => drop(real.pop().ok_or(Unreadable::Outside)?),
                name => real.push(name),
            }
            match self.nodes.get(&real.join("/")) {
                Some(Node::Submodule) => return Err(Unreadable::Submodule),
                Some(Node::Link(target)) if target.starts_with('/') => return Err(Unreadable::Outside),
                Some(Node::Link(_)) if links == MAX_LINKS => return Err(Unreadable::Loop),
                Some(Node::Link(target)) => {
                    links += 1;
                    real.pop();
                    ahead.extend(target.split('/').rev());
                }
                Some(Node::File(_)) | None => {}
            }
        }
        let real = real.join("/");
        let exists = real.is_empty() || self.nodes.contains_key(&real) || self.below(&real).next().is_some();
        if exists { Ok(real) } else { Err(Unreadable::Missing) }
    }

    /// The file at `path`. A folder counts as missing.
    pub fn file(&self, path: &str) -> Result<File, Unreadable> {
        let real_path = self.resolve(path)?;
        let Some(Node::File(content)) = self.nodes.get(&real_path) else { return Err(Unreadable::Missing) };
        Ok(File { path: normalise(path).unwrap_or_else(|| real_path.clone()), real_path, content: content.clone() })
    }

    /// The file at `path`, or every file below it, each once. What cannot be followed is returned with its path.
    pub fn walk(&self, path: &str) -> Vec<Result<File, (String, Unreadable)>> {
        let mut found = Vec::new();
        let mut visited = BTreeSet::new();
        // Links are followed last, so that a file that is also there directly is found under its own path.
        let mut ahead = std::collections::VecDeque::from([path.to_owned()]);
        while let Some(path) = ahead.pop_front() {
            let real = match self.resolve(&path) {
                Ok(real) => real,
                Err(why) => {
                    found.push(Err((path, why)));
                    continue;
                }
            };
            let shown = normalise(&path).unwrap_or_else(|| real.clone());
            let itself = self.nodes.get(&real).map(|node| (shown.clone(), real.clone(), node));
            let inside = self.below(&real).map(|(rest, node)| (join(&shown, rest), join(&real, rest), node));
            for (path, real_path, node) in itself.into_iter().chain(inside) {
                if visited.insert(real_path.clone()) {
                    match node {
                        Node::File(content) => found.push(Ok(File { path, real_path, content: content.clone() })),
                        Node::Link(_) | Node::Submodule => ahead.push_back(path),
                    }
                }
            }
        }
        found
    }

    /// The outer error is a failure of the repository or the disk, after which nothing may be concluded.
    pub fn read(&self, file: &File) -> Result<Bytes> {
        let in_git = |id: Oid| -> Result<Option<Vec<u8>>> {
            let objects = self.repo.context("it is in no commit")?.odb()?;
            let fits = objects.read_header(id)?.0 <= MAX_FILE_BYTES;
            Ok(fits.then(|| objects.read(id)).transpose()?.map(|blob| blob.data().to_vec()))
        };
        file.outcome(match (&file.content, &self.root) {
            (_, Some(root)) => disk::read(&file.on_disk(root)),
            (Content::Disk(path), None) => disk::read(path),
            (Content::Blob(id), None) => in_git(*id),
        })
    }

    /// What `work` makes of each file, in order. A working tree is read on every core.
    pub fn read_each<R: Send>(&self, files: &[&File], work: impl Fn(&File, Bytes) -> R + Sync) -> Result<Vec<R>> {
        let Some(root) = &self.root else { return files.iter().map(|file| Ok(work(file, self.read(file)?))).collect() };
        threads::map(files, |file| Ok(work(file, file.outcome(disk::read(&file.on_disk(root)))?)))?
            .into_iter()
            .collect()
    }
}

impl File {
    fn on_disk(&self, root: &Path) -> PathBuf {
        if let Content::Disk(path) = &self.content { path.clone() } else { root.join(&self.real_path) }
    }

    fn outcome(&self, read: Result<Option<Vec<u8>>>) -> Result<Bytes> {
        let Some(bytes) = read.with_context(|| format!("reading {}", self.path))? else {
            return Ok(Err(Unreadable::TooLarge));
        };
        match STAND_INS.into_iter().find(|(start, _)| bytes.starts_with(start)) {
            Some((_, why)) => Ok(Err(why)),
            None => Ok(Ok(bytes)),
        }
    }
}
