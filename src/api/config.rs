//! Finds the hub and the members in kubeconfig files.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{
    error::{Cause, Error},
    transport,
};
use crate::object::{Cluster, Digest};

/// How long a credential plugin may take. That leaves a person time to log in with a browser.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Without it: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub members: Option<PathBuf>,
}

/// A parse error quotes the file, which holds credentials, so that one is put in other words.
fn explain(name: &str, error: &KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(_) => {
            anyhow!("{name}: this is not a valid kubeconfig; check it with `kubectl config view`")
        }
        KubeconfigError::ReadConfig(cause, path) => {
            anyhow!("{}: {cause}; name a kubeconfig with --kubeconfig or KUBECONFIG", path.display())
        }
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("{name}: no context is current; name the hub's with --context")
        }
        KubeconfigError::LoadContext(context) => {
            anyhow!("{name}: there is no context named {context:?}; check --context")
        }
        error => anyhow!("{name}: {error}"),
    }
}

fn read(path: Option<&PathBuf>) -> Result<Kubeconfig> {
    match path {
        Some(path) => Kubeconfig::read_from(path).map_err(|error| explain(&path.display().to_string(), &error)),
        None => Kubeconfig::read().map_err(|error| explain("the kubeconfig", &error)),
    }
}

/// Turns kube's retries off, which would run for minutes. Every call has its own deadline, and the controller its own
/// backoff.
fn tune(mut config: Config) -> Config {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    config
}

async fn context(kubeconfig: &Kubeconfig, name: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: name.map(Into::into), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await;
    config.map(tune).map_err(|error| explain("the kubeconfig", &error))
}

/// This runs the credential plugin, if there is one.
pub(super) async fn client(config: Config) -> Result<Client, Error> {
    let building = tokio::task::spawn_blocking(|| transport::client(config));
    let built = tokio::time::timeout(PLUGIN_DEADLINE, building).await;
    let late = || Error::new(Cause::Unreachable, "the kubeconfig's credential plugin did not finish; try it by hand");
    built.map_err(|_| late())?.map_err(|_| late())?.map_err(|error| Error::from_kube(error, false))
}

/// The kubeconfig files as they were at one time.
pub(super) struct Loaded {
    /// None in a pod that has none, where the hub is the pod's own cluster.
    hub: Option<Kubeconfig>,
    members: Kubeconfig,
    pub digest: Digest,
}

impl Access {
    pub(super) fn load(&self) -> Result<Loaded> {
        let unnamed = self.kubeconfig.is_none() && self.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
        let hub = match read(self.kubeconfig.as_ref()) {
            Err(_) if unnamed && Config::incluster().is_ok() => None,
            hub => Some(hub?),
        };
        let members = match &self.members {
            Some(path) => read(Some(path))?,
            None => hub.clone().unwrap_or_default(),
        };
        // A file that is being written again is empty for a moment.
        if let Some(path) = &self.members {
            ensure!(!members.contexts.is_empty(), "{}: this has no contexts; add one for each member", path.display());
        }
        Ok(Loaded { digest: Digest::of(&serde_json::json!([hub, members])), hub, members })
    }
}

impl Loaded {
    pub async fn hub(&self, name: Option<&str>) -> Result<Config> {
        match &self.hub {
            Some(kubeconfig) => context(kubeconfig, name).await,
            None => Ok(tune(Config::incluster()?)),
        }
    }

    pub async fn member(&self, cluster: &Cluster) -> Result<Config> {
        let known = self.members.contexts.iter().any(|context| context.name == cluster.as_str());
        ensure!(known, "the kubeconfig has no context named {cluster}; add one, or pass --members");
        context(&self.members, Some(cluster.as_str())).await
    }

    pub fn member_names(&self) -> Vec<Cluster> {
        let names = self.members.contexts.iter().map(|context| context.name.as_str());
        names.map(Cluster::from).collect()
    }

    pub fn is_hub(&self, cluster: &Cluster, hub_context: Option<&str>) -> bool {
        fn address(kubeconfig: &Kubeconfig, context: &str) -> Option<String> {
            let name = &kubeconfig.contexts.iter().find(|named| named.name == context)?.context.as_ref()?.cluster;
            kubeconfig.clusters.iter().find(|named| named.name == *name)?.cluster.as_ref()?.server.clone()
        }
        let hub = self.hub.as_ref().and_then(|hub| address(hub, hub_context.or(hub.current_context.as_deref())?));
        hub.is_some() && hub == address(&self.members, cluster.as_str())
    }
}
