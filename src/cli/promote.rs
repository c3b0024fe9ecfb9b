//! `promote`: reads the objects, and writes the files.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    args::{Common, Promotion},
    exit::OK,
    output::{print, print_json, warn},
};
use crate::{
    api::Kube,
    promote::{self, Choice, Request},
    words::count,
};

pub async fn promote(common: &Common, promotion: Promotion) -> Result<u8> {
    let Promotion { objects, selector, release, cluster, namespace, to, name, out, .. } = promotion;
    let json = common.wants_json()?;
    ensure!(!to.contains(&cluster), "--to {cluster} is the cluster that runs the objects; use --in-place for that");
    if let Some(taken) = ["plan.yaml", "manifests"].map(|name| out.join(name)).iter().find(|path| path.exists()) {
        bail!("{} already exists; choose another --out, or remove it", taken.display());
    }
    let choice = match release {
        Some(name) => Choice::Release(name),
        None if objects.is_empty() => Choice::Labelled(selector.unwrap_or_default()),
        None => Choice::Named(objects),
    };
    let api = Kube::connect(&common.access()).await?;
    let promoted = promote::promote(
        &api,
        &Request { cluster, namespace, choice, targets: to, name, members: api.members().await },
    )
    .await?;
    fs::create_dir_all(out.join("manifests")).with_context(|| format!("creating {}", out.display()))?;
    let mut written = Vec::new();
    for (path, text) in &promoted.files {
        let path = out.join(path);
        fs::write(&path, text).with_context(|| format!("writing {}", path.display()))?;
        written.push(path.display().to_string());
    }
    if json {
        print_json(&json!({"files": written, "warnings": promoted.warnings}))?;
    } else {
        promoted.warnings.iter().for_each(warn);
        print(format!(
            "{}\nWrote a plan and {}. Review them, and commit.\n",
            written.join("\n"),
            count(written.len() - 1, "manifest")
        ));
    }
    Ok(OK)
}
