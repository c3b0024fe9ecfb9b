//! Commands and flags. They are a promise to scripts: add to them, and never take away.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

use crate::{
    api::Access,
    git::{self, Location},
    head::Source,
    object::{Cluster, PlanName, is_dns_label},
    plan::{
        rollout::{DURATION_RULE, parse_duration},
        spec::{CLUSTER_NAME_RULE, is_cluster_name, is_plan_name},
    },
};

/// Moves Kubernetes workloads between clusters from plans kept in Git. Rollback is a `git revert`.
#[derive(Parser)]
#[command(name = "homeward", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check plans and manifests, offline
    Validate {
        #[command(flatten)]
        common: Common,
    },
    /// Print the Works that the plans describe, offline
    Render {
        /// Print the values of Secrets
        #[arg(long, env = "HOMEWARD_SHOW_SECRETS")]
        show_secrets: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show what would change on the clusters, and write nothing
    #[command(
        after_help = "Exit codes: 0 no changes, 1 changes, 2 error, 3 a plan would be blocked or held (never with --base)."
    )]
    Diff {
        /// Compare with the merge base of this revision, and ask no cluster
        #[arg(long, env = "HOMEWARD_BASE", value_name = "REV")]
        base: Option<String>,
        #[command(flatten)]
        limits: Limits,
        #[command(flatten)]
        common: Common,
    },
    /// Reconcile one commit, and exit when it has settled
    #[command(after_help = "Exit codes: 0 converged, 2 error or invalid plan, 3 changes remain.")]
    Sync {
        /// How long to wait for it to settle
        #[arg(long, env = "HOMEWARD_TIMEOUT", default_value = "10m", value_parser = duration)]
        timeout: Duration,
        #[command(flatten)]
        limits: Limits,
        #[command(flatten)]
        writer: Writer,
        #[command(flatten)]
        common: Common,
    },
    /// Run as a daemon: follow Git, and watch the clusters
    Run {
        #[command(flatten)]
        serving: Serving,
        #[command(flatten)]
        writer: Writer,
        #[command(flatten)]
        limits: Limits,
        #[command(flatten)]
        common: Common,
    },
    /// Show where each plan stands
    Status {
        /// Keep showing it as it changes
        #[arg(short, long, env = "HOMEWARD_WATCH")]
        watch: bool,
        #[arg(value_parser = plan_name)]
        plan: Option<PlanName>,
        #[command(flatten)]
        common: Common,
    },
    /// Show a plan's versions and what became of each
    History {
        #[arg(value_parser = plan_name)]
        plan: PlanName,
        #[command(flatten)]
        common: Common,
    },
    /// Print what a revert of a plan would restore, as manifests
    Baselines {
        #[arg(value_parser = plan_name)]
        plan: PlanName,
        /// Only those of this cluster
        #[arg(short = 'C', long, value_parser = cluster_name)]
        cluster: Option<Cluster>,
        /// Print the values of Secrets
        #[arg(long, env = "HOMEWARD_SHOW_SECRETS")]
        show_secrets: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Release the steps that are held now
    #[command(group(ArgGroup::new("which").required(true).args(["plan", "all"])))]
    Approve {
        #[arg(value_parser = plan_name)]
        plan: Option<PlanName>,
        /// For every plan
        #[arg(long)]
        all: bool,
        /// Instead, stop waiting for a cluster that is gone for good, and forget its baselines
        #[arg(long, value_name = "CLUSTER", value_parser = cluster_name)]
        abandon: Vec<Cluster>,
        /// Answer the hold VolumeWrites by waking the source on its old data, and not by copying the new writes back
        #[arg(long, conflicts_with = "abandon")]
        discard_writes: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Run a failed hook again, or try again after failed checks
    Retry {
        #[arg(value_parser = plan_name)]
        plan: PlanName,
        #[command(flatten)]
        common: Common,
    },
    /// Stop writing to a plan's clusters until `resume`, whatever Git says
    Suspend {
        #[arg(value_parser = plan_name)]
        plan: PlanName,
        #[command(flatten)]
        common: Common,
    },
    /// End a suspension that `suspend` began
    Resume {
        #[arg(value_parser = plan_name)]
        plan: PlanName,
        #[command(flatten)]
        common: Common,
    },
    /// Write a plan and clean manifests from live objects, and change no cluster
    Promote {
        #[command(flatten)]
        promotion: Promotion,
        #[command(flatten)]
        common: Common,
    },
    /// Print a Cluster document for each of Karmada's clusters, or for each context of the members' kubeconfig
    Clusters {
        /// Write a file for each into this folder instead, unless it has one already
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Run a hub and member clusters on this machine, until interrupted
    #[cfg(feature = "sandbox")]
    Sandbox {
        /// An empty or new folder for the kubeconfig, data and logs [default: a temporary one]
        #[arg(long, env = "HOMEWARD_SANDBOX_DIR")]
        dir: Option<PathBuf>,
        /// The names of the members
        #[arg(long, env = "HOMEWARD_CLUSTERS", value_delimiter = ',', default_value = "blue,green", value_parser = cluster_name)]
        clusters: Vec<Cluster>,
        #[command(flatten)]
        programs: Programs,
    },
    /// Move a shop and roll it back, in a sandbox
    #[cfg(feature = "sandbox")]
    Demo {
        #[command(flatten)]
        programs: Programs,
    },
}

/// Every command takes all of these, so that one set of flags serves a whole script.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The Git repository that holds the plans
    #[arg(long, env = "HOMEWARD_REPO", hide_env_values = true, value_name = "PATH|URL", default_value = ".")]
    pub repo: String,
    /// A branch, tag or commit [default: HEAD, or the working tree for validate, render and diff]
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
    /// The form of the result. Only diff has markdown, and only render and baselines have yaml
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

/// For the commands that apply a commit.
#[derive(Args, Default)]
pub struct Writer {
    /// Apply only a head that is signed by one of these SSH or OpenPGP keys
    #[arg(long, env = "HOMEWARD_ALLOWED_SIGNERS", value_name = "FILE")]
    pub allowed_signers: Option<PathBuf>,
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

#[derive(Args)]
pub struct Serving {
    /// How often to fetch
    #[arg(long, env = "HOMEWARD_INTERVAL", default_value = "30s", value_parser = duration)]
    pub interval: Duration,
    /// Where to serve the status page, probes, metrics and the webhook [default: 127.0.0.1:8080, or a free port]
    #[arg(long, env = "HOMEWARD_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    pub listen: Option<SocketAddr>,
    /// Accept push webhooks with this secret at /webhook. It is read again for each
    #[arg(long, env = "HOMEWARD_WEBHOOK_SECRET_FILE", value_name = "FILE")]
    pub webhook_secret_file: Option<PathBuf>,
    /// Post each change of phase here, in the form that Slack takes
    #[arg(long, env = "HOMEWARD_NOTIFY_URL", hide_env_values = true, value_name = "URL")]
    pub notify_url: Option<String>,
}

impl Command {
    /// For the commands that read Git.
    pub fn reading(&self) -> Option<&Common> {
        match self {
            Self::Validate { common }
            | Self::Render { common, .. }
            | Self::Diff { common, .. }
            | Self::Sync { common, .. }
            | Self::Run { common, .. } => Some(common),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Yaml,
    Markdown,
}

#[derive(Args)]
pub struct Limits {
    /// Hold the rollbacks when more plans than this vanish at once
    #[arg(long, env = "HOMEWARD_MAX_REMOVALS", default_value_t = 10)]
    pub max_removals: usize,
    /// Let checks ask for URLs that start with this. It may be given several times
    #[arg(long, env = "HOMEWARD_ALLOW_CHECK_URL", value_name = "PREFIX", value_delimiter = ',', value_parser = url_prefix)]
    pub allow_check_url: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["objects", "selector", "release", "all"])))]
#[command(group(ArgGroup::new("where").required(true).args(["to", "in_place"])))]
pub struct Promotion {
    /// Objects by name
    #[arg(value_name = "KIND/NAME")]
    pub objects: Vec<String>,
    /// Objects by label
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// The objects of a Helm release, which stays one on the targets
    #[arg(long, value_name = "NAME")]
    pub release: Option<String>,
    /// Everything in the namespace, with its Helm releases whole
    #[arg(long)]
    pub all: bool,
    /// The cluster that runs them
    #[arg(short = 'C', long, value_parser = cluster_name)]
    pub cluster: Cluster,
    #[arg(short, long, value_parser = namespace)]
    pub namespace: String,
    /// Write a move to these clusters
    #[arg(long, value_name = "CLUSTER", num_args = 1.., value_delimiter = ',', value_parser = cluster_name)]
    pub to: Vec<Cluster>,
    /// Write a takeover of the objects where they are
    #[arg(long)]
    pub in_place: bool,
    /// The plan's name
    #[arg(long, value_name = "PLAN", value_parser = plan_name)]
    pub name: PlanName,
    /// The folder to write plan.yaml and manifests/ in
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[cfg(feature = "sandbox")]
#[derive(Args)]
pub struct Programs {
    /// A folder with etcd, kube-apiserver and kube-controller-manager [default: PATH, or else a download]
    #[arg(long, env = "HOMEWARD_BIN_DIR", value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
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

    pub fn access(&self) -> Access {
        Access { kubeconfig: self.kubeconfig.clone(), context: self.context.clone(), members: self.members.clone() }
    }

    pub fn output_of_diff(&self) -> Result<Output> {
        ensure!(self.output != Output::Yaml, "-o yaml is only for render; use text or json");
        Ok(self.output)
    }

    pub fn wants_json(&self) -> Result<bool> {
        ensure!(self.output_of_diff()? != Output::Markdown, "-o markdown is only for diff; use text or json");
        Ok(self.output == Output::Json)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).filter(|duration| !duration.is_zero()).ok_or(DURATION_RULE)
}

/// `:8080` means every interface, as it does to programs written in Go.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replacen("localhost:", "127.0.0.1:", 1) };
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}

fn url_prefix(text: &str) -> Result<String, &'static str> {
    let is_one = text.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_one.then(|| text.into()).ok_or("give at least a scheme and a host, such as https://prometheus.example.com")
}

fn plan_name(text: &str) -> Result<PlanName, &'static str> {
    is_plan_name(text)
        .then(|| text.into())
        .ok_or("a plan's name is at most 63 lower-case letters, digits, dashes and dots")
}

fn cluster_name(text: &str) -> Result<Cluster, &'static str> {
    is_cluster_name(text).then(|| text.into()).ok_or(CLUSTER_NAME_RULE)
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text)
        .then(|| text.into())
        .ok_or("a namespace's name is at most 63 lower-case letters, digits and dashes")
}
