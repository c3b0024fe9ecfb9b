//! Commands and flags. They are a promise to scripts: add to them, and never take away.

mod common;
mod values;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser, Subcommand};

pub use self::common::{Common, LogFormat, Logging, Output};
use self::values::{address, cluster_name, duration, namespace, plan_name, retire, url_prefix};
use crate::{
    object::{Cluster, PlanName},
    plan::spec::Retire,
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
    /// Show what runs on a cluster, how far its move is, and what a target lacks; write nothing
    #[command(after_help = "Exit codes: 0 no blocker, 2 error, 3 blockers.")]
    Survey {
        /// The cluster to look at
        #[arg(short = 'C', long, value_parser = cluster_name)]
        cluster: Cluster,
        /// Check what would break on this cluster
        #[arg(long, value_name = "CLUSTER", value_parser = cluster_name)]
        to: Option<Cluster>,
        /// Only this namespace. It may be given several times [default: all that are not the cluster's own]
        #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
        namespaces: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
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
        after_help = "Exit codes: 0 no changes, 1 changes, 2 error, 3 a blocker, or a plan would be blocked or held (never with --base)."
    )]
    Diff {
        /// Compare with the merge base of this revision, and ask no cluster
        #[arg(long, env = "HOMEWARD_BASE", value_name = "REV")]
        base: Option<String>,
        /// Leave out the objects' diffs
        #[arg(long, env = "HOMEWARD_SUMMARY")]
        summary: bool,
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
        /// List every object, those that are done too
        #[arg(long, conflicts_with = "watch")]
        objects: bool,
        /// Only this plan, with each of its objects that is not done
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

/// For the commands that apply a commit.
#[derive(Args, Default)]
pub struct Writer {
    /// Apply only a head that is signed by one of these SSH or OpenPGP keys
    #[arg(long, env = "HOMEWARD_ALLOWED_SIGNERS", value_name = "FILE")]
    pub allowed_signers: Option<PathBuf>,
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
            Self::Survey { common, .. }
            | Self::Promote { common, .. }
            | Self::Validate { common }
            | Self::Render { common, .. }
            | Self::Diff { common, .. }
            | Self::Sync { common, .. }
            | Self::Run { common, .. } => Some(common),
            _ => None,
        }
    }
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
#[command(group(ArgGroup::new("what").required(true).multiple(true).args(["objects", "selector", "release", "all", "all_namespaces"])))]
#[command(group(ArgGroup::new("which").args(["objects", "selector", "release", "all"])))]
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
    /// In place of -n and --name: a plan for each namespace that is not the cluster's own. Run again, it adds what is new
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "name", "objects", "selector", "release"])]
    pub all_namespaces: bool,
    /// The cluster that runs them
    #[arg(short = 'C', long, value_parser = cluster_name)]
    pub cluster: Cluster,
    #[arg(short, long, value_parser = namespace, required_unless_present = "all_namespaces")]
    pub namespace: Option<String>,
    /// Write a move to these clusters
    #[arg(long, value_name = "CLUSTER", num_args = 1.., value_delimiter = ',', value_parser = cluster_name)]
    pub to: Vec<Cluster>,
    /// Write a takeover of the objects where they are
    #[arg(long)]
    pub in_place: bool,
    /// What the plans do to the source once the targets are healthy: Keep, ScaleToZero or Delete
    #[arg(long, default_value = "Keep", conflicts_with = "in_place", value_parser = retire)]
    pub retire: Retire,
    /// The plan's name
    #[arg(long, value_name = "PLAN", value_parser = plan_name, required_unless_present = "all_namespaces")]
    pub name: Option<PlanName>,
    /// The folder to write plan.yaml and manifests/ in. With -A, each plan gets a folder inside it
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[cfg(feature = "sandbox")]
#[derive(Args, Clone)]
pub struct Programs {
    /// A folder with etcd, kube-apiserver and kube-controller-manager [default: PATH, or else a download]
    #[arg(long, env = "HOMEWARD_BIN_DIR", value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
    /// Run a member on an old Kubernetes, 1.21 or 1.25, which is downloaded. It may be given several times
    #[arg(long, value_name = "CLUSTER=VERSION", value_delimiter = ',', value_parser = values::old_version)]
    pub old: Vec<(Cluster, String)>,
}
