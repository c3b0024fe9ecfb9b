//! Finds the hub and the members in kubeconfig files.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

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

/// Every call has its own deadline, and the controller its own backoff. kube's retries would run for minutes.
fn tune(mut config: Config) -> Config {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    config
}

pub(super) async fn context(kubeconfig: &Kubeconfig, name: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: name.map(Into::into), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await;
    config.map(tune).map_err(|error| explain("the kubeconfig", &error))
}

impl Access {
    /// The hub's configuration, and the kubeconfig in which members are contexts.
    pub(super) async fn load(&self) -> Result<(Config, Kubeconfig)> {
        let (hub, contexts) = match read(self.kubeconfig.as_ref()) {
            Ok(kubeconfig) => (context(&kubeconfig, self.context.as_deref()).await?, kubeconfig),
            Err(error) => {
                let unnamed =
                    self.kubeconfig.is_none() && self.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
                (Config::incluster().ok().filter(|_| unnamed).map(tune).ok_or(error)?, Kubeconfig::default())
            }
        };
        Ok((hub, self.members.as_ref().map_or(Ok(contexts), |path| read(Some(path)))?))
    }
}
