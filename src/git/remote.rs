//! Fetching into a cache on the local disk, which may vanish or be damaged at any time.

use std::{
    fmt, fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use git2::{
    AutotagOption, Cred, CredentialType, Direction, ErrorClass, FetchOptions, FetchPrune, Oid, ProxyOptions,
    RemoteCallbacks, Repository,
};
use percent_encoding::percent_decode_str;

use crate::object::Digest;

/// How long a server may stay silent.
const SILENCE: Duration = Duration::from_secs(20);
/// How long one fetch may take in all.
const DEADLINE: Duration = Duration::from_secs(300);

/// libgit2 has no timeouts of its own. Call this before any thread starts.
#[expect(unsafe_code, reason = "libgit2 keeps these in unsynchronised globals")]
pub fn set_timeouts() {
    let millis = SILENCE.as_millis() as i32;
    // SAFETY: the caller has started no other thread, so nothing reads the globals meanwhile.
    unsafe {
        git2::opts::set_server_connect_timeout_in_milliseconds(millis).ok();
        git2::opts::set_server_timeout_in_milliseconds(millis).ok();
    }
}

/// A remote's address, with any credential taken out of it so that it can be shown.
#[derive(Clone)]
pub struct Url {
    address: String,
    /// User and password as they were written, percent-encoded. A token may stand in either.
    login: Option<(String, String)>,
}

impl Url {
    pub(super) fn parse(text: &str) -> Self {
        let plain = || Self { address: text.to_owned(), login: None };
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| *scheme != "file") else {
            return plain();
        };
        // Splitting at the last `@` also covers a password with an unencoded `/` or `@`.
        let Some((login, host)) = rest.rsplit_once('@') else { return plain() };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let port_and_path = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        if user.contains('/') || port_and_path {
            return plain();
        }
        let address =
            if scheme.contains("ssh") { format!("{scheme}://{user}@{host}") } else { format!("{scheme}://{host}") };
        let secret = !scheme.contains("ssh") || !password.is_empty();
        Self { address, login: secret.then(|| (user.to_owned(), password.to_owned())) }
    }

    fn decoded_login(&self) -> Option<(String, String)> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        self.login.as_ref().map(|(user, password)| (decode(user), decode(password)))
    }

    /// Removes every form of the credential from a message, since a server may echo it.
    fn scrub(&self, message: &str) -> String {
        let (Some((user, password)), Some((plain_user, plain))) = (&self.login, self.decoded_login()) else {
            return message.to_owned();
        };
        let header = BASE64_STANDARD.encode(format!("{plain_user}:{plain}"));
        let forms = if password.is_empty() { [&header, user, &plain_user] } else { [&header, password, &plain] };
        forms
            .into_iter()
            .filter(|form| !form.is_empty())
            .fold(message.to_owned(), |text, form| text.replace(form, "***"))
    }

    fn callbacks(&self, deadline: Instant) -> RemoteCallbacks<'_> {
        let mut callbacks = RemoteCallbacks::new();
        // libgit2 asks again for as long as a credential is rejected, so each is offered once.
        let mut offered = CredentialType::empty();
        callbacks.credentials(move |url, user, allowed| {
            let kinds = [CredentialType::USERNAME, CredentialType::SSH_KEY, CredentialType::USER_PASS_PLAINTEXT];
            let next = kinds.into_iter().find(|kind| allowed.contains(*kind) && !offered.contains(*kind));
            let refused = || git2::Error::from_str("the server needs a credential, or refused the one given");
            let kind = next.ok_or_else(refused)?;
            offered |= kind;
            match self.decoded_login() {
                _ if kind == CredentialType::USERNAME => Cred::username(user.unwrap_or("git")),
                _ if kind == CredentialType::SSH_KEY => Cred::ssh_key_from_agent(user.unwrap_or("git")),
                Some((user, password)) => Cred::userpass_plaintext(&user, &password),
                None => Cred::credential_helper(&git2::Config::open_default()?, url, user).map_err(|_| refused()),
            }
        });
        callbacks.transfer_progress(move |_| Instant::now() < deadline);
        callbacks.sideband_progress(move |_| Instant::now() < deadline);
        callbacks
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

fn proxy() -> ProxyOptions<'static> {
    let mut options = ProxyOptions::new();
    options.auto();
    options
}

enum Failure {
    /// Starting again from an empty cache would not help.
    Remote(String),
    Cache(String),
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        use ErrorClass::{Callback, Http, Net, Ssh, Ssl};
        let remote = matches!(error.class(), Net | Http | Ssh | Ssl | Callback);
        if remote { Self::Remote(error.message().into()) } else { Self::Cache(error.message().into()) }
    }
}

/// A bare repository for one remote, locked against other processes.
pub struct Cache {
    folder: PathBuf,
    _lock: fs::File,
    _temporary: Option<tempfile::TempDir>,
}

impl Cache {
    pub(super) fn lock(url: &Url) -> Result<Self> {
        let name = Digest::of_bytes(url.address.as_bytes()).to_string();
        let lock_in = |parent: PathBuf| -> std::io::Result<(PathBuf, fs::File)> {
            fs::create_dir_all(&parent)?;
            let lock = fs::File::create(parent.join(format!("{name}.lock")))?;
            lock.lock()?;
            Ok((parent.join(&name), lock))
        };
        if let Some(Ok((folder, lock))) = dirs::cache_dir().map(|cache| lock_in(cache.join("homeward/git"))) {
            return Ok(Self { folder, _lock: lock, _temporary: None });
        }
        let hint = "no folder for the Git cache is writable; set XDG_CACHE_HOME to one that is";
        let temporary = tempfile::tempdir().context(hint)?;
        let (folder, lock) = lock_in(temporary.path().to_owned()).context(hint)?;
        Ok(Self { folder, _lock: lock, _temporary: Some(temporary) })
    }

    /// Fetches `reference` with its whole history, which is what tells a removal from a wrong branch.
    pub(super) fn fetch(&self, url: &Url, reference: Option<&str>) -> Result<(Repository, Oid)> {
        let mut result = self.try_fetch(url, reference);
        if matches!(result, Err(Failure::Cache(_))) {
            self.discard();
            result = self.try_fetch(url, reference);
        }
        result.map_err(|(Failure::Remote(why) | Failure::Cache(why))| anyhow!("fetching {url}: {}", url.scrub(&why)))
    }

    pub(super) fn discard(&self) {
        fs::remove_dir_all(&self.folder).or_else(|_| fs::remove_file(&self.folder)).ok();
    }

    fn try_fetch(&self, url: &Url, reference: Option<&str>) -> Result<(Repository, Oid), Failure> {
        let deadline = Instant::now() + DEADLINE;
        let repo = Repository::open_bare(&self.folder).or_else(|_| Repository::init_bare(&self.folder))?;
        let wanted = reference.unwrap_or("HEAD");
        let mut remote = repo.remote_anonymous(&url.address)?;
        let advertised = {
            let connection = remote
                .connect_auth(Direction::Fetch, Some(url.callbacks(deadline)), Some(proxy()))
                .map_err(|error| Failure::Remote(error.message().into()))?;
            let heads = connection.list()?;
            [wanted.to_owned(), format!("refs/heads/{wanted}"), format!("refs/tags/{wanted}")]
                .into_iter()
                .find_map(|name| Some((heads.iter().find(|head| head.name() == name)?.oid(), name)))
        };
        let missing = || Failure::Remote(format!("no branch, tag or commit is named {wanted:?}; check --ref"));
        let mut download = |refspecs: &[String]| {
            let mut options = FetchOptions::new();
            options.remote_callbacks(url.callbacks(deadline)).proxy_options(proxy());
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
                super::resolve(&repo, &local)?
            }
            None if wanted.len() >= 7 && wanted.chars().all(|c| c.is_ascii_hexdigit()) => {
                if super::resolve(&repo, wanted).is_err() {
                    download(&["+refs/heads/*:refs/all/heads/*".into(), "+refs/tags/*:refs/all/tags/*".into()])?;
                }
                super::resolve(&repo, wanted).map_err(|_| missing())?
            }
            None => return Err(missing()),
        };
        drop(remote);
        Ok((repo, commit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_a_password_is_shown() {
        let url = Url::parse("https://bot:p%40ss%2Fword@git.example/plans.git");
        assert_eq!(format!("{url} {url:?}"), "https://git.example/plans.git https://git.example/plans.git");
        let echoed = format!("p%40ss%2Fword, p@ss/word, Basic {}", BASE64_STANDARD.encode("bot:p@ss/word"));
        assert_eq!(url.scrub(&echoed), "***, ***, Basic ***");
    }

    #[test]
    fn a_credential_is_found_however_it_is_written() {
        for (text, shown) in [
            ("https://token@git.example/a.git", "https://git.example/a.git"),
            ("https://bot:p@s/s@git.example/a.git", "https://git.example/a.git"),
            ("ssh://git:secret@git.example/a.git", "ssh://git@git.example/a.git"),
            ("https://git.example:8443/a@b.git", "https://git.example:8443/a@b.git"),
            ("git@git.example:a.git", "git@git.example:a.git"),
        ] {
            assert_eq!(Url::parse(text).to_string(), shown);
        }
    }
}
