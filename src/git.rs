//! Reading commits and working trees. This is the only module that knows git2.

mod access;
mod files;
mod remote;
#[cfg(feature = "sandbox")]
mod scratch;
mod signature;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use git2::{Oid, Repository};
use serde::{Deserialize, Serialize};

#[cfg(feature = "sandbox")]
pub use self::scratch::Scratch;
pub use self::{
    access::{Access, Url},
    files::{File, Files, Listing, Unreadable, is_under, normalise, parent},
};

/// Where the plans are.
#[derive(Clone, Debug)]
pub enum Location {
    Local(PathBuf),
    Remote(Url, Box<Access>),
}

impl Location {
    pub fn parse(text: &str, access: Access) -> Self {
        let scp_style = text.split_once(':').is_some_and(|(host, _)| !host.contains('/')) && !Path::new(text).exists();
        if text.contains("://") || scp_style {
            Self::Remote(Url::parse(text), access.into())
        } else {
            Self::Local(text.into())
        }
    }
}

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

/// What is being read: a commit, or the files on disk on top of one.
pub struct Checkout {
    /// None for a folder that is not in a repository.
    repo: Option<Repository>,
    /// None before the first commit.
    commit: Option<Oid>,
    working_tree: Option<PathBuf>,
    /// Keeps other processes from replacing the cache while it is read.
    cache: Option<remote::Cache>,
}

impl Checkout {
    /// The commit that `reference` names, or HEAD. A remote is fetched first.
    pub fn commit(location: &Location, reference: Option<&str>) -> Result<Self> {
        let (repo, commit, cache) = match location {
            Location::Remote(url, access) => {
                let cache = remote::Cache::lock(url)?;
                let (repo, commit) = cache.fetch(url, access, reference)?;
                (repo, commit, Some(cache))
            }
            Location::Local(path) => {
                let repo = Repository::discover(path).map_err(|error| not_a_repository(path, &error))?;
                let commit = resolve(&repo, reference.unwrap_or("HEAD")).map_err(|_| match reference {
                    Some(name) => {
                        anyhow!("{}: no branch, tag or commit is named {name:?}; check --ref", path.display())
                    }
                    None => anyhow!("{}: HEAD names no commit; commit the plans first", path.display()),
                })?;
                (repo, commit, None)
            }
        };
        Ok(Self { repo: Some(repo), commit: Some(commit), working_tree: None, cache })
    }

    /// The files on disk if there are any and no `reference` is given, or else a commit.
    pub fn latest(location: &Location, reference: Option<&str>) -> Result<Self> {
        let (Location::Local(path), None) = (location, reference) else { return Self::commit(location, reference) };
        if !path.is_dir() {
            bail!("{}: no such folder; point --repo at a repository, and --path at the plans in it", path.display());
        }
        let repo = match Repository::discover(path) {
            Ok(repo) if repo.is_bare() => return Self::commit(location, None),
            Ok(repo) => Some(repo),
            Err(error) if error.code() == git2::ErrorCode::NotFound => None,
            Err(error) => return Err(not_a_repository(path, &error)),
        };
        let commit = repo.as_ref().and_then(|repo| resolve(repo, "HEAD").ok());
        let root = repo.as_ref().and_then(Repository::workdir).unwrap_or(path).to_owned();
        Ok(Self { repo, commit, working_tree: Some(root), cache: None })
    }

    pub fn files(&self) -> Result<Files<'_>> {
        match (&self.working_tree, self.revision()) {
            (Some(root), _) => Files::on_disk(root, self.repo.as_ref()),
            (None, Some(revision)) => revision.files(),
            (None, None) => bail!("there is no commit to read"),
        }
    }

    /// The files of `base`, and these. One on disk that has not been edited compares equal to the same in a commit.
    pub fn files_beside<'a>(&'a self, base: &Revision<'a>) -> Result<[Files<'a>; 2]> {
        let Some(root) = &self.working_tree else {
            let mut listing = Listing::default();
            let head = self.revision().context("there is no commit to read")?;
            return Ok([base.files_after(&mut listing)?.0, head.files_after(&mut listing)?.0]);
        };
        std::thread::scope(|scope| {
            let unedited = scope.spawn(|| files::disk::unedited(root));
            let [before, mut after] = [base.files()?, self.files()?];
            after.recognise(unedited.join().map_err(|_| anyhow!("the index could not be read"))??);
            Ok([before, after])
        })
    }

    /// Where this checkout branched off from `base`.
    pub fn merge_base(&self, location: &Location, base: &str) -> Result<Revision<'_>> {
        let (repo, head) =
            self.repo.as_ref().zip(self.commit).context("--base needs a Git repository with a commit")?;
        let shallow = "in CI, fetch the whole history, as `fetch-depth: 0` and `GIT_DEPTH: 0` do";
        let other = match (location, &self.cache) {
            (Location::Remote(url, access), Some(cache)) => {
                match resolve(repo, &base.replacen("HEAD", &head.to_string(), 1)) {
                    Ok(commit) if base.starts_with("HEAD") => commit,
                    _ => cache.fetch(url, access, Some(base))?.1,
                }
            }
            // A clone made for CI has the base only as a remote's branch.
            _ => resolve(repo, base)
                .or_else(|_| resolve(repo, &format!("origin/{base}")))
                .map_err(|_| anyhow!("--base: no branch, tag or commit is named {base:?}; {shallow}"))?,
        };
        let found = repo.merge_base(head, other).ok().and_then(|commit| Revision::find(repo, commit));
        found.with_context(|| format!("--base: the head has no commit in common with {base:?}; {shallow}"))
    }

    /// Throws a fetched copy away after it failed to read, so that the next fetch starts clean.
    /// Returns whether there was one.
    pub fn discard_cache(self) -> bool {
        self.cache.inspect(remote::Cache::discard).is_some()
    }

    pub fn is_working_tree(&self) -> bool {
        self.working_tree.is_some()
    }

    /// The commit, or the one that the working tree is on.
    pub fn revision(&self) -> Option<Revision<'_>> {
        Revision::find(self.repo.as_ref()?, self.commit?)
    }

    /// The commit `id`, if this checkout descends from it.
    pub fn ancestor(&self, id: &str) -> Option<Revision<'_>> {
        let ancestor = Revision::find(self.repo.as_ref()?, Oid::from_str(id).ok().filter(|_| !id.is_empty())?)?;
        let head = self.revision()?;
        (head.commit.id() == ancestor.commit.id() || head.descends_from(&ancestor)).then_some(ancestor)
    }
}

fn resolve(repo: &Repository, reference: &str) -> Result<Oid, git2::Error> {
    Ok(repo.revparse_single(reference)?.peel_to_commit()?.id())
}

fn not_a_repository(path: &Path, error: &git2::Error) -> anyhow::Error {
    anyhow!("{}: {}; point --repo at a Git repository", path.display(), error.message())
}

/// One commit in a checkout's history.
#[derive(Clone)]
pub struct Revision<'a> {
    repo: &'a Repository,
    commit: git2::Commit<'a>,
}

impl<'a> Revision<'a> {
    fn find(repo: &'a Repository, id: Oid) -> Option<Self> {
        Some(Self { repo, commit: repo.find_commit(id).ok()? })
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
        Ok(self.files_after(&mut Listing::default())?.0)
    }

    /// Also returns the paths that have changed since `last`, if that can be told. `last` moves on to this commit.
    pub fn files_after(&self, last: &mut Listing) -> Result<(Files<'a>, Option<BTreeSet<String>>)> {
        Files::in_commit(self.repo, &self.commit, last).with_context(|| format!("reading commit {}", self.commit.id()))
    }

    /// This commit, then its first parents.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |child| Self::find(child.repo, child.commit.parent_id(0).ok()?))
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
