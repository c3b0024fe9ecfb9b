//! What is wrong with a plan's traffic, checks and hooks.

use percent_encoding::percent_decode_str;

use super::{
    CLUSTER_NAME_RULE, Check, CheckService, HookDirection, HookPoint, Spec, Traffic, VolumeData, Weight,
    check_tools::check_reference,
    is_cluster_name,
    tools::{NAMESPACE_RULE, check_borrowed},
};
use crate::{
    kinds::weights::has_backends,
    object::{Cluster, is_dns_label},
    plan::types::Flaw,
};

/// Each check and each hook has a line in the plan's status.
const MOST_OF_EACH: usize = 50;

/// Notes the flaws of the field at `pointer`, and of those below it.
struct Field<'a> {
    pointer: String,
    flaws: &'a mut Vec<Flaw>,
}

impl Field<'_> {
    fn below(&mut self, field: impl std::fmt::Display) -> Field<'_> {
        Field { pointer: format!("{}/{field}", self.pointer), flaws: self.flaws }
    }

    fn require(&mut self, holds: bool, message: &str) {
        self.flaws.extend((!holds).then(|| Flaw::new(&self.pointer, message)));
    }

    fn require_a_cluster(&mut self, cluster: Option<&Cluster>) {
        self.below("cluster").require(cluster.is_none_or(|name| is_cluster_name(name.as_str())), CLUSTER_NAME_RULE);
    }

    /// For a list whose items have these names.
    fn require_names(&mut self, names: &[&str]) {
        self.require(
            names.len() <= MOST_OF_EACH,
            &format!("the limit is {MOST_OF_EACH}; merge some, or split the plan"),
        );
        for (index, name) in names.iter().enumerate().take(MOST_OF_EACH) {
            let mut field = self.below(format!("{index}/name"));
            field.require(is_dns_label(name), NAMESPACE_RULE);
            field.require(!names[..index].contains(name), "an earlier one has this name; rename one");
        }
    }
}

pub(super) fn check(spec: &Spec, flaws: &mut Vec<Flaw>) {
    let mut root = Field { pointer: "/spec".into(), flaws };
    check_hooks(spec, &mut root.below("hooks"));
    let Some(cutover) = &spec.cutover else { return };
    if let Some(traffic) = &cutover.traffic {
        check_weights(spec, traffic, &mut root.below("cutover/traffic/weights"));
        check_steps(spec, traffic, &mut root.below("cutover/traffic/steps"));
    }
    let mut checks = root.below("cutover/checks");
    checks.require_names(&Vec::from_iter(cutover.checks.iter().map(|check| check.name.as_str())));
    for (index, check) in cutover.checks.iter().enumerate() {
        check_address(check, &mut checks.below(index));
        check_bounds(check, &mut checks.below(index));
    }
}

fn check_weights(spec: &Spec, traffic: &Traffic, list: &mut Field<'_>) {
    let Some(source) = spec.source.as_ref().map(|source| &source.cluster) else {
        return list.require(false, "there is no source to take traffic from; add spec.source, or remove traffic");
    };
    let is_a_target = |side: &Cluster| spec.targets.iter().any(|target| target.cluster == *side);
    let has_one = |wanted: &dyn Fn(&Cluster) -> bool| traffic.weights.iter().any(|weight| wanted(&weight.side));
    list.require(has_one(&|side| side == source), &format!("{source} would keep its share; add a weight for it"));
    list.require(has_one(&is_a_target), "the traffic has nowhere to go; add a weight for a target");
    for (index, weight) in traffic.weights.iter().enumerate() {
        let mut item = list.below(index);
        let is_a_side = weight.side == *source || is_a_target(&weight.side);
        item.below("for").require(is_a_side, "name the source or a target");
        item.require_a_cluster(weight.cluster.as_ref());
        check_reference(&weight.target, &format!("{}/target", item.pointer), item.flaws);
        check_the_field(weight, &mut item);
        let is_repeated = traffic.weights[..index].iter().any(|earlier| is_the_same_field(earlier, weight));
        item.require(!is_repeated, "an earlier weight is for the same field; give each side a field of its own");
    }
}

fn is_the_same_field(one: &Weight, other: &Weight) -> bool {
    let cluster = |weight: &Weight| weight.cluster.clone().unwrap_or_else(|| weight.side.clone());
    cluster(one) == cluster(other)
        && (&one.target, &one.backend, &one.path) == (&other.target, &other.backend, &other.path)
}

fn check_the_field(weight: &Weight, item: &mut Field<'_>) {
    match (&weight.backend, &weight.path) {
        (Some(name), None) => {
            let mut backend = item.below("backend");
            backend.require(!name.is_empty(), "give the backend's name");
            backend.require(
                has_backends(&weight.target.id("").kind),
                "only Gateway API routes and Istio's VirtualService have backends; check the apiVersion, or use path",
            );
        }
        (None, Some(pointer)) if pointer.starts_with('/') && !pointer.ends_with('/') => {
            let mut path = item.below("path");
            if let Err(why) = check_borrowed(std::slice::from_ref(pointer)) {
                path.require(false, &why);
            }
            let is_one_key = !pointer.starts_with("/metadata/") || pointer.matches('/').count() == 3;
            path.require(is_one_key, "name one label or annotation, and write each slash in its key as ~1");
        }
        (None, Some(_)) => item.below("path").require(false, "give a JSON pointer, such as /spec/to/weight"),
        _ => item.require(false, "set either backend or path"),
    }
}

fn check_steps(spec: &Spec, traffic: &Traffic, list: &mut Field<'_>) {
    let copies_volumes = spec.source.as_ref().is_some_and(|source| source.volume_data == Some(VolumeData::Copy));
    list.require(
        !copies_volumes || traffic.steps.iter().all(|step| step.weight == 100),
        "with volumeData: Copy the source stops before the target starts, so traffic moves at once; remove the steps",
    );
    let mut last = 0;
    for (index, step) in traffic.steps.iter().enumerate() {
        let mut weight = list.below(format!("{index}/weight"));
        weight.require((1..=100).contains(&step.weight), "give a percentage from 1 to 100");
        weight.require(step.weight > last || step.weight == 0, "give more than the step before it");
        last = step.weight;
    }
}

/// Whether it is a path, with or without a query string, that cannot lead out of the prefix that it is put under.
fn is_a_plain_path(path: &str) -> bool {
    let decoded = percent_decode_str(path.split('?').next().unwrap_or_default()).decode_utf8_lossy();
    path.starts_with('/')
        && path.parse::<http::uri::PathAndQuery>().is_ok_and(|parsed| parsed == path)
        && path.is_ascii()
        && !decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}

fn is_a_plain_url(url: &str) -> bool {
    url.parse::<http::Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|authority| !authority.as_str().contains('@'))
            && is_a_plain_path(uri.path())
            && !url.contains('#')
    })
}

fn check_address(check: &Check, item: &mut Field<'_>) {
    item.require(check.service.is_some() != check.url.is_some(), "set either service or url");
    if let Some(service) = &check.service {
        check_service(service, &mut item.below("service"));
    }
    if let Some(url) = &check.url {
        let message = "give an http or https URL, with no password, no `..` and no fragment";
        item.below("url").require(is_a_plain_url(url), message);
        item.below("path").require(check.path.is_none(), "this is for a service; put it into the url");
    }
    if let Some(path) = &check.path {
        let message = "start it with a slash, leave out `..` and any fragment, and percent-encode spaces and the like";
        item.below("path").require(is_a_plain_path(path), message);
    }
}

fn check_service(service: &CheckService, field: &mut Field<'_>) {
    field.require_a_cluster(service.cluster.as_ref());
    field.below("namespace").require(service.namespace.as_deref().is_none_or(is_dns_label), NAMESPACE_RULE);
    field.below("name").require(is_dns_label(&service.name), NAMESPACE_RULE);
    let port = service.port.text();
    let is_a_name = is_dns_label(&port) && port.contains(|letter: char| letter.is_ascii_lowercase());
    let is_a_port = port.parse::<u16>().is_ok_and(|number| number > 0) || is_a_name;
    field.below("port").require(is_a_port, "give the number or the name of one of the Service's ports");
}

fn check_bounds(check: &Check, item: &mut Field<'_>) {
    let has_a_bound = check.min.is_some() || check.max.is_some();
    let Some(query) = &check.query else {
        return item.require(!has_a_bound, "min and max are for a query; add one, or remove them");
    };
    item.below("query").require(!query.trim().is_empty(), "give a PromQL expression");
    item.require(has_a_bound, "nothing says which results pass; add max, min or both");
    let [min, max] = [&check.min, &check.max].map(|bound| bound.as_ref()?.as_f64());
    item.below("min")
        .require(min.zip(max).is_none_or(|(min, max)| min <= max), "no result could pass; lower it to max");
    let has_parameters = [&check.path, &check.url].into_iter().flatten().any(|prefix| prefix.contains('?'));
    item.require(!has_parameters, "with a query, the path or url is only a prefix; remove its query string");
}

fn check_hooks(spec: &Spec, list: &mut Field<'_>) {
    list.require_names(&Vec::from_iter(spec.hooks.iter().map(|hook| hook.name.as_str())));
    for (index, hook) in spec.hooks.iter().enumerate() {
        let mut item = list.below(index);
        item.require_a_cluster(hook.cluster.as_ref());
        if spec.source.is_some() {
            continue;
        }
        item.require(
            hook.direction == HookDirection::Move || hook.cluster.is_some(),
            "with no source, no cluster comes up on a revert; name the cluster that this hook runs on",
        );
        item.below("at").require(
            hook.at != HookPoint::AfterRetire || hook.direction == HookDirection::Revert,
            "there is no source to retire; use AfterCutover",
        );
    }
}
