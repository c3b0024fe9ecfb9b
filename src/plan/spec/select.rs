//! Turns each target that has a `clusterAffinity` into one target for each cluster that it selects.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Spec, Target,
    clusters::{ClusterAffinity, Operator, TolerationOperator},
};
use crate::{
    kinds::scheduling,
    object::{Cluster, Json},
    plan::types::Flaw,
    words::some,
};

/// `clusters` are the `Cluster` documents. None if some cannot be read, which is an error of its own.
pub fn resolve(spec: &mut Spec, clusters: Option<&[&Value]>, flaws: &mut Vec<Flaw>) {
    let source = spec.source.as_ref().map(|source| &source.cluster);
    let mut taken: BTreeSet<Cluster> = spec.targets.iter().map(|target| target.cluster.clone()).collect();
    let mut resolved = Vec::new();
    for (position, target) in std::mem::take(&mut spec.targets).into_iter().enumerate() {
        let target = Target { position, ..target };
        let pointer = format!("/spec/targets/{position}");
        check(&target, &pointer, flaws);
        let Some(affinity) = &target.cluster_affinity else {
            resolved.extend(target.is_named().then_some(target));
            continue;
        };
        let Some(clusters) = clusters else { continue };
        match select(affinity, &target, clusters, source) {
            Ok(selected) => {
                let new = selected.into_iter().filter(|cluster| taken.insert(cluster.clone()));
                resolved.extend(new.map(|cluster| Target { cluster, ..target.clone() }));
            }
            Err(why) => flaws.push(Flaw::new(&format!("{pointer}/clusterAffinity"), why)),
        }
    }
    spec.targets = resolved;
}

/// At least one cluster, or else why there is none.
fn select(
    affinity: &ClusterAffinity,
    target: &Target,
    clusters: &[&Value],
    source: Option<&Cluster>,
) -> Result<Vec<Cluster>, String> {
    if clusters.is_empty() {
        return Err("there is no Cluster document to select from; `homeward clusters` writes them".into());
    }
    let name = |cluster: &&Value| Cluster::from(cluster.text("/metadata/name"));
    let tolerations = json!(target.cluster_tolerations);
    let is_tolerated =
        |cluster: &&Value| scheduling::untolerated(cluster.items("/spec/taints"), tolerations.items("")).is_none();
    let matching =
        clusters.iter().copied().filter(|cluster| matches(affinity, cluster) && source != Some(&name(cluster)));
    let (selected, tainted): (Vec<_>, Vec<_>) = matching.partition(is_tolerated);
    if !selected.is_empty() {
        Ok(selected.iter().map(name).collect())
    } else if tainted.is_empty() {
        Err("this selects no cluster, and the source never counts; change it, or the Cluster documents".into())
    } else {
        Err(format!(
            "this selects no cluster but {}, with taints; add clusterTolerations",
            some(tainted.iter().map(name), 5)
        ))
    }
}

fn matches(affinity: &ClusterAffinity, cluster: &Value) -> bool {
    let name = Cluster::from(cluster.text("/metadata/name"));
    let values_of = |field: &str| match field {
        "zone" => cluster.items("/spec/zones").iter().filter_map(Value::as_str).collect(),
        _ => Vec::from_iter(cluster.at("/spec")[field].as_str()),
    };
    let mut fields = affinity.field_selector.match_expressions.iter();
    !affinity.exclude.contains(&name)
        && (affinity.cluster_names.is_empty() || affinity.cluster_names.contains(&name))
        && scheduling::is_selected(cluster, &json!(affinity.label_selector))
        && fields.all(|expression| scheduling::meets(&json!(expression), &values_of(&expression.key)))
}

fn check(target: &Target, pointer: &str, flaws: &mut Vec<Flaw>) {
    let mut require = |holds: bool, field: &str, message: &str| {
        flaws.extend((!holds).then(|| Flaw::new(&format!("{pointer}{field}"), message)));
    };
    let Some(affinity) = &target.cluster_affinity else {
        require(target.is_named(), "/cluster", "this is missing; name a cluster, or select some with clusterAffinity");
        let message = "a cluster that is named is a target whatever its taints; remove this, or use clusterAffinity";
        return require(target.cluster_tolerations.is_empty(), "/clusterTolerations", message);
    };
    require(!target.is_named(), "/clusterAffinity", "set either cluster or clusterAffinity");
    let selectors = [
        ("labelSelector", &affinity.label_selector.match_expressions),
        ("fieldSelector", &affinity.field_selector.match_expressions),
    ];
    for (selector, expressions) in selectors {
        for (index, expression) in expressions.iter().enumerate() {
            let at = format!("/clusterAffinity/{selector}/matchExpressions/{index}");
            let needs_values = matches!(expression.operator, Operator::In | Operator::NotIn);
            require(
                needs_values != expression.values.is_empty(),
                &at,
                "give values for In and NotIn, and for no other",
            );
            let is_a_key = selector == "labelSelector" || ["provider", "region", "zone"].contains(&&*expression.key);
            require(is_a_key, &format!("{at}/key"), "unknown field; use provider, region or zone");
        }
    }
    for (index, toleration) in target.cluster_tolerations.iter().enumerate() {
        let at = format!("/clusterTolerations/{index}");
        match toleration.operator {
            TolerationOperator::Equal => require(!toleration.key.is_empty(), &at, "give a key, or operator: Exists"),
            TolerationOperator::Exists => require(toleration.value.is_empty(), &at, "Exists takes no value; remove it"),
        }
    }
}
