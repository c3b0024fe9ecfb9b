//! A tiny operator that answers Homeward's soft-eviction mark: it lets a marked pod hand its work over, and then
//! deletes it. Run it against the source cluster:
//!
//! ```sh
//! cargo run --example operator -- CONTEXT NAMESPACE
//! ```

mod answer;

use kube::{Api, Client, Config, config::KubeConfigOptions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, context, namespace] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: operator CONTEXT NAMESPACE");
    };
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    let client = Client::try_from(Config::from_kubeconfig(&options).await?)?;
    answer::run(Api::namespaced(client, namespace)).await;
    Ok(())
}
