//! Fetching into a cache on the local disk, which may vanish or be damaged at any time.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Instant,
};

use anyhow::{Context, Result, anyhow};
use git2::{AutotagOption, Direction, ErrorClass, ErrorCode, FetchOptions, FetchPrune, Oid, Repository};

use super::{
    access::{Access, Url},
    revision::resolve,
};
use crate::{object::Digest, threads};

/// How many clones of one remote are kept, for processes that read it at once. Any more are temporary.
const COPIES: usize = 4;
/// Each fetch adds a pack, and libgit2 never merges them. So a cache with this many is fetched afresh, in one. A poll
/// that finds nothing new does that at half as many, so that a push seldom has to wait for it.
pub(super) const MOST_PACKS: usize = 64;

enum Failure {
    /// Starting again from an empty cache would not help.
    Remote(String),
    Cache(String),
}

impl Failure {
    fn remote(error: &git2::Error) -> Self {
        let fix = match (error.code(), error.class()) {
            (ErrorCode::Certificate, ErrorClass::Ssh) => "; put the server's key in --known-hosts",
            (ErrorCode::Certificate, _) => "; name the server's authority with --git-ca-file",
            _ => "",
        };
        Self::Remote(format!("{}{fix}", error.message()))
    }
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        use ErrorClass::{Callback, Http, Net, Ssh, Ssl};
        let remote = matches!(error.class(), Net | Http | Ssh | Ssl | Callback) || error.code() == ErrorCode::User;
        if remote { Self::remote(&error) } else { Self::Cache(error.message().into()) }
    }
}

/// A bare repository for one remote, locked against other processes.
pub struct Cache {
    folder: PathBuf,
    _lock: fs::File,
    _temporary: Option<tempfile::TempDir>,
}

impl Cache {
    /// Takes the first copy that is free. None is waited for, since its holder may be frozen.
    pub(super) fn lock(url: &Url) -> Result<Self> {
        let digest = Digest::of_bytes(url.address.as_bytes());
        let lock_in = |parent: &Path, copy: usize| -> std::io::Result<(PathBuf, fs::File)> {
            fs::create_dir_all(parent)?;
            let folder = parent.join(format!("{digest}-{copy}"));
            let lock = fs::File::create(folder.with_extension("lock"))?;
            lock.try_lock()?;
            Ok((folder, lock))
        };
        let kept = dirs::cache_dir().map(|cache| cache.join("homeward/git"));
        if let Some((folder, lock)) = kept.and_then(|kept| (0..COPIES).find_map(|copy| lock_in(&kept, copy).ok())) {
            return Ok(Self { folder, _lock: lock, _temporary: None });
        }
        let hint = "no folder for the Git cache is writable; set XDG_CACHE_HOME to one that is";
        let temporary = tempfile::tempdir().context(hint)?;
        let (folder, lock) = lock_in(temporary.path(), 0).context(hint)?;
        Ok(Self { folder, _lock: lock, _temporary: Some(temporary) })
    }

    /// Fetches `reference` with its whole history, which is what tells a removal from a wrong branch.
    pub(super) fn fetch(&self, url: &Url, access: &Access, reference: Option<&str>) -> Result<(Repository, Oid)> {
        let url = access.log_in(url)?;
        let deadline = Instant::now() + access.deadline;
        // libgit2 calls back only while a pack arrives, and a server can take any time before that. So the fetch
        // has a thread of its own, which is left behind if it is late.
        let attempt = || {
            let (sender, answer) = mpsc::channel();
            let folder = self.folder.clone();
            let url = url.clone();
            let access = access.clone();
            let reference = reference.map(str::to_owned);
            let late = Failure::Remote(format!(
                "it took longer than {:?}; check the server, or raise --git-timeout",
                access.deadline
            ));
            let fetch = move || drop(sender.send(fetch(&folder, &url, &access, reference.as_deref(), deadline)));
            threads::detach(thread::Builder::new(), fetch).map_err(|error| Failure::Remote(error.to_string()))?;
            answer.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or(Err(late))
        };
        let mut result = attempt();
        if matches!(result, Err(Failure::Cache(_))) {
            self.discard();
            result = attempt();
        }
        result.map_err(|(Failure::Remote(why) | Failure::Cache(why))| {
            anyhow!("fetching {url}: {}", access.proxy.iter().fold(url.scrub(&why), |why, proxy| proxy.scrub(&why)))
        })
    }

    pub(super) fn packs(&self) -> usize {
        let files = fs::read_dir(self.folder.join("objects/pack")).into_iter().flatten().flatten();
        files.filter(|file| file.path().extension().is_some_and(|extension| extension == "pack")).count()
    }

    pub(super) fn discard(&self) {
        fs::remove_dir_all(&self.folder).or_else(|_| fs::remove_file(&self.folder)).ok();
    }
}

fn fetch(
    folder: &Path,
    url: &Url,
    access: &Access,
    reference: Option<&str>,
    deadline: Instant,
) -> Result<(Repository, Oid), Failure> {
    let repo = Repository::open_bare(folder).or_else(|_| {
        let repo = Repository::init_bare(folder)?;
        // A redirect to another host would be offered the credential.
        repo.config()?.set_bool("http.followRedirects", false).map(|()| repo)
    })?;
    let wanted = reference.unwrap_or("HEAD");
    let mut remote = repo.remote_anonymous(&url.address)?;
    let advertised = {
        let connection = remote
            .connect_auth(Direction::Fetch, Some(access.callbacks(url, deadline)), Some(access.proxy()))
            .map_err(|error| Failure::remote(&error))?;
        let heads = connection.list()?;
        [wanted.to_owned(), format!("refs/heads/{wanted}"), format!("refs/tags/{wanted}")]
            .into_iter()
            .find_map(|name| Some((heads.iter().find(|head| head.name() == name)?.oid(), name)))
    };
    let missing = || Failure::Remote(format!("no branch, tag or commit is named {wanted:?}; check --ref"));
    let mut download = |refspecs: &[String]| {
        let mut options = FetchOptions::new();
        options.remote_callbacks(access.callbacks(url, deadline)).proxy_options(access.proxy());
        options.follow_redirects(git2::RemoteRedirect::None);
        options.prune(FetchPrune::On).download_tags(AutotagOption::None).update_fetchhead(false);
        remote.fetch(refspecs, Some(&mut options), None)
    };
    let commit = match advertised {
        Some((tip, name)) => {
            // A flat local name, so that branch `x` giving way to `x/y` cannot clash in the cache.
            let local = format!("refs/homeward/{}", Digest::of_bytes(name.as_bytes()));
            if repo.refname_to_id(&local) != Ok(tip) {
                download(&[format!("+{name}:{local}")])?;
            }
            resolve(&repo, &local)?
        }
        None if wanted.len() >= 7 && wanted.chars().all(|c| c.is_ascii_hexdigit()) => {
            if resolve(&repo, wanted).is_err() {
                download(&["+refs/heads/*:refs/all/heads/*".into(), "+refs/tags/*:refs/all/tags/*".into()])?;
            }
            resolve(&repo, wanted).map_err(|_| missing())?
        }
        None => return Err(missing()),
    };
    drop(remote);
    Ok((repo, commit))
}
