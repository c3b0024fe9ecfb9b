//! The flags that every command takes.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::values::{duration, namespace};
use crate::{
    api::Access,
    git::{self, Location},
    head::Source,
    plan::Catalog,
};

/// Every command takes all of these, so that one set of flags serves a whole script.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The Git repository that holds the plans
    #[arg(long, env = "HOMEWARD_REPO", hide_env_values = true, value_name = "PATH|URL", default_value = ".")]
    pub repo: String,
    /// A branch, tag or commit [default: HEAD, or the working tree for validate, render, diff and survey]
    #[arg(long = "ref", env = "HOMEWARD_REF", value_name = "REF")]
    pub reference: Option<String>,
    /// The folder to look for plans in, from the repository's root [default: all of it]
    #[arg(long, env = "HOMEWARD_PATH")]
    pub path: Option<String>,
    /// The hub's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "HOMEWARD_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The hub's context [default: the current one]
    #[arg(long, env = "HOMEWARD_CONTEXT")]
    pub context: Option<String>,
    /// A kubeconfig with a context for each member [default: Karmada's proxy, or the hub's kubeconfig]
    #[arg(long, env = "HOMEWARD_MEMBERS", value_name = "FILE")]
    pub members: Option<PathBuf>,
    /// Where state is kept on the hub. It also names the installation
    #[arg(long, env = "HOMEWARD_STATE_NAMESPACE", default_value = "homeward-system", value_parser = namespace)]
    pub state_namespace: String,
    /// The form of the result. Diff and survey have markdown, survey has html, and those that print manifests have yaml
    #[arg(short, long, env = "HOMEWARD_OUTPUT", default_value = "text")]
    pub output: Output,
    #[command(flatten)]
    pub log: Logging,
    #[command(flatten)]
    pub git: GitAccess,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options for a Git URL")]
pub struct GitAccess {
    /// The user that goes with the password [default: the URL's, or git]
    #[arg(long, env = "HOMEWARD_GIT_USERNAME", value_name = "NAME")]
    git_username: Option<String>,
    /// A token or password for HTTPS. It is read again for each fetch
    #[arg(long, env = "HOMEWARD_GIT_PASSWORD_FILE", value_name = "FILE")]
    git_password_file: Option<PathBuf>,
    /// A private authority to trust as well, as PEM
    #[arg(long, env = "HOMEWARD_GIT_CA_FILE", value_name = "FILE")]
    git_ca_file: Option<PathBuf>,
    /// An HTTP proxy [default: Git's http.proxy, or HTTPS_PROXY]
    #[arg(long, env = "HOMEWARD_GIT_PROXY", hide_env_values = true, value_name = "URL")]
    git_proxy: Option<String>,
    /// A private key with no passphrase [default: the SSH agent's keys]
    #[arg(long, env = "HOMEWARD_SSH_KEY", value_name = "FILE")]
    ssh_key: Option<PathBuf>,
    /// The only host keys to accept [default: ~/.ssh/known_hosts]
    #[arg(long, env = "HOMEWARD_KNOWN_HOSTS", value_name = "FILE")]
    known_hosts: Option<PathBuf>,
    /// How long one fetch may take [default: 5m]
    #[arg(long, env = "HOMEWARD_GIT_TIMEOUT", value_parser = duration, value_name = "DURATION")]
    git_timeout: Option<Duration>,
}

impl GitAccess {
    pub fn access(&self) -> git::Access {
        git::Access {
            username: self.git_username.clone(),
            password_file: self.git_password_file.clone(),
            ca_file: self.git_ca_file.clone(),
            proxy: self.git_proxy.as_deref().filter(|proxy| !proxy.is_empty()).map(git::Url::parse),
            ssh_key: self.ssh_key.clone(),
            known_hosts: self.known_hosts.clone(),
            deadline: self.git_timeout.unwrap_or(Duration::from_secs(300)),
        }
    }
}

#[derive(Args, Clone, Default)]
pub struct Logging {
    /// The form of the log
    #[arg(long, env = "HOMEWARD_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// The least that is logged: error, warn, info or debug [default: info for sync and run]
    #[arg(long, env = "HOMEWARD_LOG_LEVEL", value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Yaml,
    Markdown,
    Html,
}

impl Common {
    pub fn source(&self, working_tree: bool) -> Result<Source> {
        let path = self.path.as_deref().unwrap_or_default();
        let path =
            git::normalise(path).with_context(|| format!("--path {path}: give a folder from the repository's root"))?;
        let reference = self.reference.clone().filter(|reference| !reference.is_empty());
        Ok(Source {
            location: Location::parse(&self.repo, self.git.access()),
            reference,
            path,
            working_tree,
            signers: None,
        })
    }

    /// For the commands that also work outside a repository.
    pub fn plans_if_any(&self) -> Result<Catalog> {
        self.source(true)?.plans_if_any(self.repo != ".")
    }

    pub fn access(&self) -> Access {
        Access { kubeconfig: self.kubeconfig.clone(), context: self.context.clone(), members: self.members.clone() }
    }

    pub fn output_of_diff(&self) -> Result<Output> {
        ensure!(self.output_of_survey()? != Output::Html, "-o html is only for survey; use text or json");
        Ok(self.output)
    }

    pub fn output_of_survey(&self) -> Result<Output> {
        ensure!(self.output != Output::Yaml, "-o yaml is only for render, baselines and clusters; use text or json");
        Ok(self.output)
    }

    pub fn wants_json(&self) -> Result<bool> {
        ensure!(
            self.output_of_diff()? != Output::Markdown,
            "-o markdown is only for diff and survey; use text or json"
        );
        Ok(self.output == Output::Json)
    }
}
