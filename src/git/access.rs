//! How a remote is reached, and keeping its credentials out of sight.

use std::{
    ffi::CString,
    fmt, fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use git2::{Cred, CredentialType, ProxyOptions, RemoteCallbacks};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tempfile::TempDir;

/// How long a server may stay silent.
const SILENCE: Duration = Duration::from_secs(20);

/// The files are read again for each fetch, so that they can rotate. Only `ca_file` is read once.
#[derive(Clone, Debug)]
pub struct Access {
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Url>,
    pub ssh_key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    /// For one fetch in all.
    pub deadline: Duration,
}

fn require_readable(file: &Path, flag: &str) -> Result<()> {
    fs::File::open(file).map(drop).with_context(|| format!("{flag} {}", file.display()))
}

impl Access {
    /// Sets what libgit2 keeps in globals. Call this before any thread starts, and keep what it returns.
    #[expect(unsafe_code, reason = "libgit2's globals are not synchronised")]
    pub fn install(&self) -> Result<Option<TempDir>> {
        // SAFETY, for each block: the caller has started no other thread, so nothing reads the globals meanwhile.
        let millis = SILENCE.min(self.deadline).as_millis() as i32;
        unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(millis)?;
            git2::opts::set_server_timeout_in_milliseconds(millis)?;
            // By default a folder of many plans is too large to be cached, and is inflated again for each of them.
            git2::opts::set_cache_object_limit(git2::ObjectType::Tree, 4 << 20)?;
        }
        if let Some(file) = &self.ca_file {
            require_readable(file, "--git-ca-file")?;
            let loaded = unsafe { git2::opts::set_ssl_cert_file(file) };
            ensure!(loaded.is_ok(), "--git-ca-file {}: this holds no certificate; give a PEM file", file.display());
        }
        let Some(file) = &self.known_hosts else { return Ok(None) };
        require_readable(file, "--known-hosts")?;
        // libgit2 checks host keys itself, but only against `.ssh/known_hosts` in what it takes to be the home folder.
        let home = tempfile::tempdir().context("--known-hosts needs a scratch folder; set TMPDIR to a writable one")?;
        fs::create_dir(home.path().join(".ssh"))?;
        std::os::unix::fs::symlink(std::path::absolute(file)?, home.path().join(".ssh/known_hosts"))?;
        let path = CString::new(home.path().as_os_str().as_bytes())?;
        let code = unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_SET_HOMEDIR as _, path.as_ptr()) };
        ensure!(code == 0, "libgit2 does not take --known-hosts");
        Ok(Some(home))
    }

    /// `url` with the credential that is in the password file now.
    pub(super) fn log_in(&self, url: &Url) -> Result<Url> {
        self.ssh_key.iter().try_for_each(|key| require_readable(key, "--ssh-key"))?;
        let Some(file) = &self.password_file else { return Ok(url.clone()) };
        let password = fs::read_to_string(file).with_context(|| format!("--git-password-file {}", file.display()))?;
        let password = password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!(!password.is_empty(), "--git-password-file {}: this is empty; put the token in it", file.display());
        // Forges ignore the name that comes with a token, but some need there to be one.
        let user = self.username.clone().or(url.decoded_login().map(|(user, _)| user)).unwrap_or("git".into());
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        Ok(Url { login: Some((encode(&user), encode(password))), ..url.clone() })
    }

    pub(super) fn proxy(&self) -> ProxyOptions<'static> {
        let mut options = ProxyOptions::new();
        match &self.proxy {
            Some(Url { address, login: Some((user, password)) }) => {
                options.url(&address.replacen("://", &format!("://{user}:{password}@"), 1))
            }
            Some(proxy) => options.url(&proxy.address),
            None => options.auto(),
        };
        options
    }

    pub(super) fn callbacks<'a>(&'a self, remote: &'a Url, deadline: Instant) -> RemoteCallbacks<'a> {
        let mut callbacks = RemoteCallbacks::new();
        // libgit2 asks again for as long as a credential is rejected, so each is offered once.
        let mut offered = CredentialType::empty();
        callbacks.credentials(move |url, user, allowed| {
            let kinds = [CredentialType::USERNAME, CredentialType::SSH_KEY, CredentialType::USER_PASS_PLAINTEXT];
            let next = kinds.into_iter().find(|kind| allowed.contains(*kind) && !offered.contains(*kind));
            let refused = || {
                git2::Error::from_str(
                    "the server needs a credential, or refused the one given; check --git-password-file or --ssh-key",
                )
            };
            let kind = next.ok_or_else(refused)?;
            offered |= kind;
            let name = user.or(self.username.as_deref()).unwrap_or("git");
            if kind == CredentialType::USERNAME {
                return Cred::username(name);
            }
            if kind == CredentialType::SSH_KEY {
                return match &self.ssh_key {
                    Some(key) => Cred::ssh_key(name, None, key, None),
                    None => Cred::ssh_key_from_agent(name),
                };
            }
            match remote.decoded_login() {
                Some((user, password)) => Cred::userpass_plaintext(&user, &password),
                None => Cred::credential_helper(&git2::Config::open_default()?, url, user).map_err(|_| refused()),
            }
        });
        callbacks.transfer_progress(move |_| Instant::now() < deadline);
        callbacks.sideband_progress(move |_| Instant::now() < deadline);
        callbacks
    }
}

/// A remote's address, with any credential taken out of it so that it can be shown.
#[derive(Clone)]
pub struct Url {
    pub(super) address: String,
    /// User and password as they were written, percent-encoded. A token may stand in either.
    login: Option<(String, String)>,
}

impl Url {
    pub fn parse(text: &str) -> Self {
        let plain = || Self { address: text.to_owned(), login: None };
        let Some((scheme, rest)) = text.split_once("://") else { return plain() };
        if scheme == "file" {
            return plain();
        }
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
    pub(super) fn scrub(&self, message: &str) -> String {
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
