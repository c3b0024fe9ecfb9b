//! The files of a working tree.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use git2::{FileMode, IndexEntry, IndexEntryExtendedFlag, ObjectType, Oid, Repository};

use super::{Content, Files, MAX_FILE_BYTES, Node, join};
use crate::git::unreadable_clones::in_plain_words;

impl<'a> Files<'a> {
    /// What `git add --all` would commit.
    pub(in crate::git) fn on_disk(root: &Path, repo: Option<&'a Repository>) -> Result<Self> {
        let mut tracked = HashSet::new();
        let mut nodes = Vec::new();
        let mut sparse = false;
        let index = repo.map(Repository::index).transpose().map_err(in_plain_words);
        for entry in index.with_context(|| root.display().to_string())?.iter().flat_map(git2::Index::iter) {
            let path = String::from_utf8_lossy(&entry.path);
            let left_out = IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree()
                && root.join(&*path).symlink_metadata().is_err();
            // A submodule that is not checked out looks like an empty folder, and a sparse checkout like a removal.
            let is_submodule = entry.mode == u32::from(FileMode::Commit) && root.join(&*path).is_dir();
            if let Some(repo) = repo
                && (left_out || is_submodule)
            {
                nodes.push((path.to_string(), Node::in_git(repo, entry.mode as i32, entry.id)?));
                sparse |= left_out;
            }
            let ancestors = std::iter::successors(Some(&*path), |path| Some(path.rsplit_once('/')?.0));
            for ancestor in ancestors {
                // The folders above one that is known are known too.
                if !tracked.insert(ancestor.to_owned()) {
                    break;
                }
            }
        }
        let ignored = |path: &str| !tracked.contains(path) && repo.is_some_and(|r| r.is_path_ignored(path) == Ok(true));
        let mut folders = vec![(String::new(), root.to_owned())];
        while let Some((folder, on_disk)) = folders.pop() {
            let entries = fs::read_dir(&on_disk).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let entries = entries.with_context(|| format!("reading {}", on_disk.display()))?;
            if !folder.is_empty() && entries.iter().any(|entry| entry.file_name() == ".git") {
                nodes.push((folder, Node::Submodule));
                continue;
            }
            for entry in entries {
                let path = join(&folder, &entry.file_name().to_string_lossy());
                let kind = entry.file_type()?;
                if path == ".git" || ignored(&path) {
                    continue;
                } else if kind.is_symlink() {
                    nodes.push((path, Node::Link(fs::read_link(entry.path())?.to_string_lossy().into())));
                } else if kind.is_file() {
                    nodes.push((path, Node::File(Content::Disk(entry.path()))));
                } else if kind.is_dir() {
                    folders.push((path, entry.path()));
                }
            }
        }
        let root = if sparse { None } else { Some(root.to_owned()) };
        Ok(Self { repo, root, nodes: BTreeMap::from_iter(nodes).into() })
    }

    /// Has these files on disk stand for their blobs.
    pub(in crate::git) fn recognise(&mut self, unedited: Vec<(String, Oid)>) {
        let nodes = Arc::make_mut(&mut self.nodes);
        for (path, blob) in unedited {
            if let Some(Node::File(content)) = nodes.get_mut(&path) {
                *content = Content::Blob(blob);
            }
        }
    }
}

/// The files in the index of the repository at `root` that have not been edited since, with their blobs.
/// libgit2's own comparison also looks for new files, which takes four times as long.
pub(in crate::git) fn unedited(root: &Path) -> Result<Vec<(String, Oid)>> {
    let index = Repository::open(root)?.index().map_err(in_plain_words)?;
    let written = index.path().and_then(|path| path.metadata().and_then(|index| index.modified()).ok());
    let is_unedited = |path: &Path, entry: &IndexEntry| {
        let Ok(file) = path.symlink_metadata() else { return false };
        if !file.is_file() || file.len() > MAX_FILE_BYTES as u64 {
            return false;
        }
        let times = [entry.mtime, entry.ctime].map(|time| (i64::from(time.seconds()), i64::from(time.nanoseconds())));
        // A file that is no older than the index may have changed again within the same tick of the clock.
        let untouched = times == [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())]
            && file.len() == u64::from(entry.file_size)
            && file.modified().ok() < written;
        untouched || Oid::hash_file(ObjectType::Blob, path) == Ok(entry.id)
    };
    let mut unedited = Vec::new();
    for entry in index.iter() {
        if let Ok(path) = str::from_utf8(&entry.path)
            && is_unedited(&root.join(path), &entry)
        {
            unedited.push((path.to_owned(), entry.id));
        }
    }
    Ok(unedited)
}
