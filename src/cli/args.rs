//! Commands and flags. They are a promise to scripts: add to them, and never take away.

use std::{path::PathBuf, time::Duration};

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
        common: Common,
    },
    /// Run as a daemon: follow Git, and watch the clusters
    Run {
        /// How often to fetch
        #[arg(long, env = "HOMEWARD_INTERVAL", default_value = "30s", value_parser = duration)]
        interval: Duration,
        #[command(flatten)]
        limits: Limits,
        #[command(flatten)]
        common: Common,
    },
    /// Show where each plan stands
    Status {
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
    /// The form of the result. Only diff has markdown, and only render has yaml
    #[arg(short, long, env = "HOMEWARD_OUTPUT", default_value = "text")]
    pub output: Output,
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
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["objects", "selector", "all"])))]
#[command(group(ArgGroup::new("where").required(true).args(["to", "in_place"])))]
pub struct Promotion {
    /// Objects by name
    #[arg(value_name = "KIND/NAME")]
    pub objects: Vec<String>,
    /// Objects by label
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Everything in the namespace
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
        Ok(Source { location: Location::parse(&self.repo), reference, path, working_tree })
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
