//! The files of one commit or working tree. Links are resolved within it, so nothing outside is ever read.

pub(super) mod disk;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use git2::{FileMode, Oid, Repository};

use super::unreadable_clones::in_plain_words;
use crate::threads;

/// The largest file that is read. The largest public CRD bundles are about a quarter of this.
const MAX_FILE_BYTES: usize = 32 << 20;
/// How much is read from a repository before it is worked on.
const BATCH_BYTES: usize = 1 << 20;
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
        if mode == i32::from(FileMode::Commit) {
            return Ok(Self::Submodule);
        }
        if mode == i32::from(FileMode::Link) {
            return Ok(Self::Link(
                String::from_utf8_lossy(repo.find_blob(id).map_err(in_plain_words)?.content()).into(),
            ));
        }
        Ok(Self::File(Content::Blob(id)))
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
#[derive(Clone, Default)]
pub struct Listing {
    tree: Option<Oid>,
    nodes: Arc<BTreeMap<String, Node>>,
}

/// A file, link, submodule or folder, as a Git tree lists it.
#[derive(PartialEq)]
struct TreeEntry {
    mode: i32,
    id: Oid,
}

impl TreeEntry {
    fn is_folder(&self) -> bool {
        self.mode == i32::from(FileMode::Tree)
    }

    /// The tree that lists its content, if it is a folder.
    fn tree(&self) -> Option<Oid> {
        if self.is_folder() { Some(self.id) } else { None }
    }
}

/// The entries of a tree, by name. None is an empty one.
fn entries(repo: &Repository, tree: Option<Oid>) -> Result<BTreeMap<String, TreeEntry>> {
    let Some(tree) = tree else { return Ok(BTreeMap::new()) };
    let named = |entry: git2::TreeEntry<'_>| {
        (String::from_utf8_lossy(entry.name_bytes()).into(), TreeEntry { mode: entry.filemode(), id: entry.id() })
    };
    Ok(repo.find_tree(tree).map_err(in_plain_words)?.iter().map(named).collect())
}

fn has_links(nodes: &BTreeMap<String, Node>) -> bool {
    nodes.values().any(|node| matches!(node, Node::Link(_)))
}

impl Listing {
    /// Moves on to `tree`, and returns the paths that differ. It does not look into folders that are the same.
    fn advance(&mut self, repo: &Repository, tree: Oid) -> Result<BTreeSet<String>> {
        let nodes = Arc::make_mut(&mut self.nodes);
        let mut changed = BTreeSet::new();
        let mut folders = vec![(String::new(), self.tree.replace(tree), Some(tree))];
        while let Some((folder, old_tree, new_tree)) = folders.pop() {
            let old = entries(repo, old_tree)?;
            let new = entries(repo, new_tree)?;
            let added_or_edited = new.keys().filter(|name| old.get(*name) != new.get(*name));
            let removed = old.keys().filter(|name| !new.contains_key(*name));
            for name in added_or_edited.chain(removed) {
                let path = join(&folder, name);
                if let Some(entry) = new.get(name)
                    && !entry.is_folder()
                {
                    nodes.insert(path.clone(), Node::in_git(repo, entry.mode, entry.id)?);
                    changed.insert(path.clone());
                } else if nodes.remove(&path).is_some() {
                    changed.insert(path.clone());
                }
                let old_subtree = old.get(name).and_then(TreeEntry::tree);
                let new_subtree = new.get(name).and_then(TreeEntry::tree);
                if old_subtree.is_some() || new_subtree.is_some() {
                    folders.push((path, old_subtree, new_subtree));
                }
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
    if path.starts_with('/') {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn is_under(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<'a> Files<'a> {
    /// It costs only what differs from the commit that `last` has.
    pub(super) fn in_commit(repo: &'a Repository, commit: &git2::Commit<'_>, last: &mut Listing) -> Result<Self> {
        if last.tree == Some(commit.tree_id()) {
            return Ok(Self { repo: Some(repo), root: None, nodes: last.nodes.clone() });
        }
        Ok(Self::in_commit_after(repo, commit, last)?.0)
    }

    /// Also returns the paths that differ from that commit, unless links make that unsafe to go by.
    pub(super) fn in_commit_after(
        repo: &'a Repository,
        commit: &git2::Commit<'_>,
        last: &mut Listing,
    ) -> Result<(Self, Option<BTreeSet<String>>)> {
        // `last` is left empty if reading fails, so that a half-updated listing is never used.
        let mut listing = std::mem::take(last);
        // The last commit is gone if the cache has been replaced since.
        let has_last_commit = listing.tree.is_some_and(|tree| repo.find_tree(tree).is_ok());
        if !has_last_commit {
            listing = Listing::default();
        }
        let had_links = has_links(&listing.nodes);
        let changed = listing.advance(repo, commit.tree_id())?;
        *last = listing;
        let files = Self { repo: Some(repo), root: None, nodes: last.nodes.clone() };
        if !has_last_commit || had_links || has_links(&files.nodes) {
            return Ok((files, None));
        }
        Ok((files, Some(changed)))
    }

    /// The paths that differ, unless links make that unsafe to go by.
    pub fn differences(&self, other: &Self) -> Option<BTreeSet<String>> {
        if has_links(&self.nodes) || has_links(&other.nodes) {
            return None;
        }
        let changed = self.nodes.iter().filter(|(path, node)| other.nodes.get(*path) != Some(node));
        let only_in_other = other.nodes.iter().filter(|(path, _)| !self.nodes.contains_key(*path));
        Some(changed.chain(only_in_other).map(|(path, _)| path.clone()).collect())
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
            let (size, _) = objects.read_header(id).map_err(in_plain_words)?;
            if size > MAX_FILE_BYTES {
                return Ok(None);
            }
            Ok(Some(objects.read(id)?.data().to_vec()))
        };
        file.outcome(match (&file.content, &self.root) {
            (_, Some(root)) => read_from_disk(&file.on_disk(root)),
            (Content::Disk(path), None) => read_from_disk(path),
            (Content::Blob(id), None) => in_git(*id),
        })
    }

    /// What `work` makes of each file, in order. It runs on every core.
    pub fn read_each<R: Send>(&self, files: &[&File], work: impl Fn(&File, Bytes) -> R + Sync) -> Result<Vec<R>> {
        let Some(root) = &self.root else { return self.read_each_from_git(files, work) };
        threads::map(files, |file| Ok(work(file, file.outcome(read_from_disk(&file.on_disk(root)))?)))?
            .into_iter()
            .collect()
    }

    /// A repository can be used by only one thread, so this one reads a batch, and then all of them work on it.
    fn read_each_from_git<R: Send>(&self, files: &[&File], work: impl Fn(&File, Bytes) -> R + Sync) -> Result<Vec<R>> {
        let mut results = Vec::with_capacity(files.len());
        let mut files = files.iter().peekable();
        while files.peek().is_some() {
            let mut batch = Vec::new();
            let mut size = 0;
            while size < BATCH_BYTES
                && let Some(file) = files.next()
            {
                let bytes = self.read(file)?;
                size += bytes.as_ref().map_or(0, Vec::len);
                batch.push((*file, bytes));
            }
            results.extend(threads::map(&batch, |(file, bytes)| work(file, bytes.clone()))?);
        }
        Ok(results)
    }
}

/// None if it is too large.
fn read_from_disk(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = fs::File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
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
