//! Whether any node could take a pod. It is only ever a warning, since an autoscaler may add one that can.

use std::collections::BTreeSet;

use serde_json::Value;

use super::case::Case;
use crate::{
    kinds::{neighbour::NODE, pods, scheduling},
    object::Json,
    state::Check,
    world::Found,
};

const REQUIRED_TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

pub fn a_node_fits(case: &Case<'_>, found: &mut Found) {
    for object in case.objects.iter().filter(|object| !object.manifest.stopped) {
        let Some(pod) = object.untried_pod() else { continue };
        let Some(nodes) = case.listed(&NODE.kind(), Check::Nodes, found) else { return };
        if let Some(why) = why_none_fits(&pod, nodes.values().collect()) {
            let message = format!("no node of {} {why}; add one that does, or patch the pod", case.target);
            found.findings.push(case.warning(Check::Nodes, object, message));
        }
    }
}

/// Narrows the nodes down as the scheduler does, and names the step that leaves none.
fn why_none_fits(pod: &Value, mut nodes: Vec<&Value>) -> Option<String> {
    let has_a_preference = pod.fields("/spec/nodeSelector").next().is_some() || pod.has(REQUIRED_TERMS);
    // A cluster with no nodes at all makes them on demand, and there is nothing to compare with.
    if nodes.is_empty() && !has_a_preference {
        return None;
    }
    nodes.retain(|node| scheduling::has_labels(node, pod.at("/spec/nodeSelector")));
    if nodes.is_empty() && pod.has("/spec/nodeSelector") {
        let labels = pod.fields("/spec/nodeSelector").map(|(key, value)| format!("{key}={}", value.text("")));
        return Some(format!("matches the nodeSelector {}", labels.collect::<Vec<_>>().join(",")));
    }
    nodes.retain(|node| !pod.has(REQUIRED_TERMS) || pod.items(REQUIRED_TERMS).iter().any(|term| meets(node, term)));
    let Some(&example) = nodes.first() else { return Some("matches the pod's node affinity".into()) };
    nodes.retain(|node| taint_against(pod, node).is_none());
    if let Some(taint) = taint_against(pod, example).filter(|_| nodes.is_empty()) {
        return Some(format!("is free of taints that the pod does not tolerate, such as {}", taint.text("/key")));
    }
    for resource in requested_resources(pod) {
        let request = pods::request(pod, resource);
        nodes.retain(|node| has_room(node, resource, request));
        if nodes.is_empty() {
            return Some(format!("has {} of {resource} for one pod", pods::show(request)));
        }
    }
    None
}

fn meets(node: &Value, term: &Value) -> bool {
    let name = [node.text("/metadata/name")];
    scheduling::is_selected(node, term) && term.items("/matchFields").iter().all(|one| scheduling::meets(one, &name))
}

/// Kubernetes' own taints say how a node is just now, and pass.
fn taint_against<'a>(pod: &Value, node: &'a Value) -> Option<&'a Value> {
    let lasting =
        node.items("/spec/taints").iter().filter(|taint| !taint.text("/key").starts_with("node.kubernetes.io/"));
    scheduling::untolerated(lasting, pod.items("/spec/tolerations"))
}

fn requested_resources(pod: &Value) -> BTreeSet<&String> {
    let containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    let amounts = containers.flat_map(|one| one.fields("/resources/requests").chain(one.fields("/resources/limits")));
    amounts.map(|(resource, _)| resource).collect()
}

/// When it is empty. A node that does not report its size is given the benefit of the doubt.
fn has_room(node: &Value, resource: &str, request: i128) -> bool {
    let size = node.at("/status/allocatable");
    size.is_null() || pods::amount(&size[resource]).unwrap_or(0) >= request
}
