//! The files of a working tree.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use git2::{FileMode, IndexEntry, IndexEntryExtendedFlag, ObjectType, Oid, Repository};

use super::{Content, Files, MAX_FILE_BYTES, Node, join};

impl<'a> Files<'a> {
    /// What `git add --all` would commit.
    pub(in crate::git) fn on_disk(root: &Path, repo: Option<&'a Repository>) -> Result<Self> {
        let (mut tracked, mut nodes, mut sparse) = (HashSet::new(), Vec::new(), false);
        for entry in repo.map(Repository::index).transpose()?.iter().flat_map(git2::Index::iter) {
            let path = String::from_utf8_lossy(&entry.path);
            let left_out = IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree()
                && root.join(&*path).symlink_metadata().is_err();
            // A submodule that is not checked out looks like an empty folder, and a sparse checkout like a removal.
            if let Some(repo) = repo.filter(|_| left_out || entry.mode == u32::from(FileMode::Commit))
                && (left_out || root.join(&*path).is_dir())
            {
                nodes.push((path.to_string(), Node::in_git(repo, entry.mode as i32, entry.id)?));
                sparse |= left_out;
            }
            let ancestors = std::iter::successors(Some(&*path), |path| Some(path.rsplit_once('/')?.0));
            ancestors.take_while(|path| tracked.insert(path.to_string())).for_each(drop);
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
        Ok(Self { repo, root: (!sparse).then(|| root.to_owned()), nodes: BTreeMap::from_iter(nodes).into() })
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

/// None if it is too large.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = fs::File::open(path)?;
    let Some(size) = Some(file.metadata()?.len()).filter(|size| *size <= MAX_FILE_BYTES as u64) else {
        return Ok(None);
    };
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The files in the index of the repository at `root` that have not been edited since, with their blobs.
/// libgit2's own comparison also looks for new files, which takes four times as long.
pub(in crate::git) fn unedited(root: &Path) -> Result<Vec<(String, Oid)>> {
    let index = Repository::open(root)?.index()?;
    let written = index.path().and_then(|path| path.metadata().and_then(|index| index.modified()).ok());
    let is_unedited = |path: &Path, entry: &IndexEntry| {
        let file = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES as u64)?;
        let times = [entry.mtime, entry.ctime].map(|time| (i64::from(time.seconds()), i64::from(time.nanoseconds())));
        // A file that is no older than the index may have changed again within the same tick of the clock.
        let untouched = times == [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())]
            && file.len() == u64::from(entry.file_size)
            && file.modified().ok() < written;
        (untouched || Oid::hash_file(ObjectType::Blob, path).ok()? == entry.id).then_some(entry.id)
    };
    let entries = index.iter().filter_map(|entry| {
        let path = str::from_utf8(&entry.path).ok()?;
        Some((path.to_owned(), is_unedited(&root.join(path), &entry)?))
    });
    Ok(entries.collect())
}
