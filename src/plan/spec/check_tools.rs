//! What is wrong with the fields of a plan that are about other tools.

use super::{
    CLUSTER_NAME_RULE, Mode, ObjectReference, Pause, Spec, is_cluster_name,
    tools::{NAMESPACE_RULE, RELEASE_NAME_RULE, check_borrowed, is_release_name},
};
use crate::{
    kinds::{Kind, KindRule},
    object::{borrowed::Borrow, is_dns_label, is_dns_subdomain},
    plan::types::Flaw,
};

pub(super) fn check(spec: &Spec, flaws: &mut Vec<Flaw>) {
    for (index, pause) in spec.source.iter().flat_map(|source| source.pause.iter().enumerate()) {
        check_pause(pause, &format!("/spec/source/pause/{index}"), flaws);
    }
    for (index, chart) in spec.charts.iter().enumerate() {
        flaws.extend(chart.flaws(&format!("/spec/charts/{index}")));
    }
    for (index, release) in spec.source.iter().flat_map(|source| source.helm_releases.iter().enumerate()) {
        let pointer = format!("/spec/source/helmReleases/{index}");
        flaws.extend((!is_release_name(release)).then(|| Flaw::new(&pointer, RELEASE_NAME_RULE)));
        flaws.extend(
            (!spec.propagate_deps)
                .then(|| Flaw::new(&pointer, "copying a release needs propagateDeps: true; set that")),
        );
    }
    for (index, rule) in spec.kind_rules.iter().enumerate() {
        let pointer = format!("/spec/kindRules/{index}");
        if spec.kind_rules[..index].iter().any(|earlier| earlier.group_kind() == rule.group_kind()) {
            flaws.push(Flaw::new(&pointer, "this kind has a rule already; merge the two"));
        }
        check_rule(rule, &pointer, flaws);
    }
    for target in spec.targets.iter().filter(|target| target.mode == Mode::Observe) {
        if target.conflict_resolution.is_some() || target.preserve_resources_on_deletion.is_some() {
            let message = "nothing is written there, so remove conflictResolution and preserveResourcesOnDeletion";
            flaws.push(Flaw::new(&format!("/spec/targets/{}/mode", target.position), message));
        }
    }
}

fn check_pause(pause: &Pause, pointer: &str, flaws: &mut Vec<Flaw>) {
    if pause.cluster.as_ref().is_some_and(|name| !is_cluster_name(name.as_str())) {
        flaws.push(Flaw::new(&format!("{pointer}/cluster"), CLUSTER_NAME_RULE));
    }
    check_reference(&pause.target, &format!("{pointer}/target"), flaws);
    if let Err(why) = pause.parsed_patch() {
        flaws.push(Flaw::new(&format!("{pointer}/patch"), why));
    }
}

pub(super) fn check_reference(reference: &ObjectReference, pointer: &str, flaws: &mut Vec<Flaw>) {
    let mut require = |holds: bool, field: &str, message: &str| {
        flaws.extend((!holds).then(|| Flaw::new(&format!("{pointer}/{field}"), message)));
    };
    let ObjectReference { api_version, kind, namespace, name } = reference;
    let is_a_version = api_version.split('/').count() <= 2 && api_version.split('/').all(is_dns_subdomain);
    require(is_a_version, "apiVersion", "write it as group/version in lower case, such as argoproj.io/v1alpha1");
    require(is_dns_label(&kind.to_lowercase()), "kind", "use only letters and digits");
    require(namespace.as_deref().is_none_or(is_dns_label), "namespace", NAMESPACE_RULE);
    require(!name.is_empty() && !name.contains(['/', '%']), "name", "give the name of one object");
}

fn check_rule(rule: &KindRule, pointer: &str, flaws: &mut Vec<Flaw>) {
    let mut refuse = |field: &str, message: &str| flaws.push(Flaw::new(&format!("{pointer}{field}"), message));
    let kind = rule.group_kind();
    if !kind.group.contains('.') || !Kind::of(&kind).is_custom() {
        refuse("/apiVersion", "rules are for custom kinds; give the group and version, such as example.com/v1");
    }
    for (field, why) in rule.broken_expressions() {
        refuse(&format!("/{field}"), &why);
    }
    if let Some(stop) = &rule.stop
        && let Err(why) = check_borrowed(&Vec::from_iter(Borrow::of_merge_patch("", stop).fields.into_keys()))
    {
        refuse("/stop", &why);
    }
    if *rule == (KindRule { api_version: rule.api_version.clone(), kind: rule.kind.clone(), ..KindRule::default() }) {
        refuse("", "this says nothing; add current or stop");
    }
}
