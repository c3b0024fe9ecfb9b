//! `clusters`: writes a `Cluster` document for each of Karmada's clusters, or for each context of a kubeconfig.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    args::{Common, Output},
    exit::OK,
    output::{print, print_json, tell, warn},
};
use crate::{
    api::Kube,
    object::{Cluster, Json},
    plan::{
        spec::{API_VERSION, CLUSTER_KIND, CLUSTER_NAME_RULE, is_cluster_name},
        yaml,
    },
};

pub async fn clusters(common: &Common, out: Option<&Path>) -> Result<u8> {
    let json = common.output != Output::Yaml && common.wants_json()?;
    let api = Kube::connect(&common.access()).await?;
    let mut documents = Vec::new();
    for member in api.describe_members().await.context("listing Karmada's clusters")? {
        let name = member.text("/metadata/name");
        if !is_cluster_name(name) {
            warn(format!("{name} is left out: {CLUSTER_NAME_RULE}"));
            continue;
        }
        if api.is_hub(&Cluster::from(name)) {
            warn(format!("{name} is the hub; delete its document, unless plans may select it"));
        }
        documents.push(document(&member));
    }
    ensure!(!documents.is_empty(), "there is no cluster to describe; join one to Karmada, or pass --members");
    let files = out.map(|folder| write(folder, &documents)).transpose()?;
    if json {
        print_json(&json!({"clusters": documents, "files": files.unwrap_or_default()}))?;
    } else if let Some(files) = files {
        files.iter().for_each(|file| print(format!("{file}\n")));
    } else {
        print(documents.iter().map(yaml::write).collect::<Result<Vec<_>>>()?.join("---\n"));
    }
    Ok(OK)
}

fn document(member: &Value) -> Value {
    let metadata = json!({"name": member.at("/metadata/name")});
    let mut document = json!({"apiVersion": API_VERSION, "kind": CLUSTER_KIND, "metadata": metadata});
    for field in ["/metadata/labels", "/spec/provider", "/spec/region", "/spec/zones"] {
        if member.has(field) {
            document.set(field, member.at(field).clone());
        }
    }
    // Karmada's own taints say that a cluster is down just now. In Git they would take it out of its plans.
    let lasts = |taint: &&Value| {
        !taint.text("/key").starts_with("cluster.karmada.io/") && taint.text("/effect") != "PreferNoSchedule"
    };
    let mut taints: Vec<Value> = member.items("/spec/taints").iter().filter(lasts).cloned().collect();
    for taint in &mut taints {
        taint.unset("/timeAdded");
    }
    if !taints.is_empty() {
        document.set("/spec/taints", taints);
    }
    document
}

/// Returns the new files. People add labels to them, so one that is there already is kept.
fn write(folder: &Path, documents: &[Value]) -> Result<Vec<String>> {
    fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    let mut written = Vec::new();
    for document in documents {
        let path = folder.join(format!("{}.yaml", document.text("/metadata/name")));
        if path.exists() {
            tell(format!("{} is kept as it is; delete it to have it written again", path.display()));
            continue;
        }
        fs::write(&path, yaml::write(document)?).with_context(|| format!("writing {}", path.display()))?;
        written.push(path.display().to_string());
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_karmada_cluster_keeps_its_labels_and_lasting_taints() {
        let legacy = json!({"key": "legacy", "effect": "NoSchedule"});
        let mut dated = legacy.clone();
        dated.set("/timeAdded", "2026-01-01T00:00:00Z");
        let taints = json!([dated, {"key": "cluster.karmada.io/not-ready", "effect": "NoSchedule"}]);
        let metadata = json!({"name": "green", "labels": {"env": "prod"}});
        let spec = json!({"region": "eu", "apiEndpoint": "https://green.example", "taints": taints});
        let written = document(&json!({"metadata": metadata, "spec": spec}));
        assert_eq!((&written["metadata"], &written["spec"]), (&metadata, &json!({"region": "eu", "taints": [legacy]})));
    }
}
