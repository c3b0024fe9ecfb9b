//! Opens what `--repo` and `--ref` name: a commit, or the files on disk.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use git2::{Oid, Repository};

use super::{
    access::{Access, Url},
    files::{self, Files, Listing},
    remote,
    revision::{Revision, resolve},
    unreadable_clones,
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

/// What is being read: a commit, or the files on disk on top of one.
pub struct Checkout {
    /// None for a folder that is not in a repository.
    repo: Option<Repository>,
    /// None before the first commit.
    commit: Option<Oid>,
    working_tree: Option<PathBuf>,
    /// Keeps other processes from replacing the cache while it is read.
    cache: Option<remote::Cache>,
    last_listed: RefCell<Listing>,
}

impl Checkout {
    /// The commit that `reference` names, or HEAD. A remote is fetched first.
    pub fn commit(location: &Location, reference: Option<&str>) -> Result<Self> {
        let (repo, commit, cache) = match location {
            Location::Remote(url, access) => {
                let cache = remote::Cache::lock(url)?;
                if cache.packs() >= remote::MOST_PACKS {
                    cache.discard();
                }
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
        Ok(Self { repo: Some(repo), commit: Some(commit), working_tree: None, cache, last_listed: RefCell::default() })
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
        Ok(Self { repo, commit, working_tree: Some(root), cache: None, last_listed: RefCell::default() })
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
            let before = base.files()?;
            let mut after = self.files()?;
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
        let found =
            repo.merge_base(head, other).ok().and_then(|commit| Revision::find(repo, commit, &self.last_listed));
        found.with_context(|| format!("--base: the head has no commit in common with {base:?}; {shallow}"))
    }

    /// Throws a fetched copy away, so that the next fetch starts clean.
    /// Returns whether there was one.
    pub fn discard_cache(self) -> bool {
        let Some(cache) = self.cache else { return false };
        cache.discard();
        true
    }

    /// Whether this is a good time to have [`Self::discard_cache`] and a new fetch make the cache small again.
    pub fn has_a_crowded_cache(&self) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.packs() >= remote::MOST_PACKS / 2)
    }

    /// The files of a past commit then cost only what differs from those.
    pub fn list_past_commits_from(&self, listing: &Listing) {
        self.last_listed.replace(listing.clone());
    }

    pub fn is_in_a_repository(&self) -> bool {
        self.repo.is_some()
    }

    pub fn is_working_tree(&self) -> bool {
        self.working_tree.is_some()
    }

    /// The commit, or the one that the working tree is on.
    pub fn revision(&self) -> Option<Revision<'_>> {
        Revision::find(self.repo.as_ref()?, self.commit?, &self.last_listed)
    }

    /// The commit `id`, if this checkout descends from it.
    pub fn ancestor(&self, id: &str) -> Option<Revision<'_>> {
        if id.is_empty() {
            return None;
        }
        let ancestor = Revision::find(self.repo.as_ref()?, Oid::from_str(id).ok()?, &self.last_listed)?;
        let head = self.revision()?;
        if head.commit.id() != ancestor.commit.id() && !head.descends_from(&ancestor) {
            return None;
        }
        Some(ancestor)
    }
}

fn not_a_repository(path: &Path, error: &git2::Error) -> anyhow::Error {
    match unreadable_clones::explain(error) {
        Some(words) => anyhow!("{}: {words}", path.display()),
        None => anyhow!("{}: {}; point --repo at a Git repository", path.display(), error.message()),
    }
}
