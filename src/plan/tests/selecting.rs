//! Targets that are selected among the `Cluster` documents.

use super::{PLAN, SETTINGS, errors, folder, read};
use crate::plan::{Catalog, spec::ConflictResolution};

const INVENTORY: &str = "
apiVersion: homeward.dev/v1alpha1
kind: Cluster
metadata: {name: blue, labels: {env: prod}}
---
apiVersion: homeward.dev/v1alpha1
kind: Cluster
metadata: {name: green, labels: {env: prod}}
spec: {region: eu}
---
apiVersion: homeward.dev/v1alpha1
kind: Cluster
metadata: {name: red, labels: {env: staging}}
---
apiVersion: homeward.dev/v1alpha1
kind: Cluster
metadata: {name: grey, labels: {env: staging}}
spec:
  taints: [{key: legacy, effect: NoExecute}]
";

/// A move from blue to these `targets`.
fn with(inventory: &str, targets: &str) -> Catalog {
    let targets = format!("source: {{cluster: blue, retire: Keep}}\n  targets: [{targets}]\n");
    let plan = PLAN.replace("targets:\n    - cluster: green\n", &targets);
    let files = [("plan.yaml", &*plan), ("manifests/a.yaml", SETTINGS), ("clusters.yaml", inventory)];
    read(folder(&files.map(|(path, text)| (path, text.as_bytes()))).path())
}

/// A cluster on which the plan overwrites has a `!`.
fn selected(targets: &str) -> String {
    let catalog = with(INVENTORY, targets);
    let version = catalog.version(&"shop".into()).unwrap_or_else(|| panic!("{}", errors(&catalog)));
    let mark = |conflict| if conflict == ConflictResolution::Overwrite { "!" } else { "" };
    Vec::from_iter(version.targets.iter().map(|(name, policy)| format!("{name}{}", mark(policy.conflict)))).join(" ")
}

#[test]
fn an_affinity_selects_as_karmadas_does_and_never_the_source() {
    let tolerant = "clusterTolerations: [{key: legacy, operator: Exists}]";
    for (affinity, more, expected) in [
        ("", "", "green red"),
        ("", tolerant, "green grey red"),
        ("labelSelector: {matchLabels: {env: prod}}", "", "green"),
        ("labelSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}", tolerant, "grey red"),
        ("fieldSelector: {matchExpressions: [{key: region, operator: In, values: [eu]}]}", "", "green"),
        ("clusterNames: [blue, red]", "", "red"),
        ("exclude: [red]", "", "green"),
    ] {
        assert_eq!(selected(&format!("{{clusterAffinity: {{{affinity}}}, {more}}}")), expected, "{affinity} {more}");
    }
}

#[test]
fn a_named_cluster_wins_over_a_selector_and_an_earlier_selector_over_a_later() {
    let overwrite_all = "{clusterAffinity: {}, conflictResolution: Overwrite}";
    assert_eq!(selected(&format!("{overwrite_all}, {{cluster: red}}, {{cluster: grey}}")), "green! grey red");
    assert_eq!(selected(&format!("{{clusterAffinity: {{clusterNames: [green]}}}}, {overwrite_all}")), "green red!");
}

#[test]
fn no_typo_drops_a_cluster_from_a_selection() {
    let red = "apiVersion: homeward.dev/v1alpha1\nkind: Cluster\nmetadata: {name: red}\n";
    let plan = PLAN.replace("- cluster: green", "- clusterAffinity: {}");
    let green = red.replace("red", "green");
    let is_valid = |red: &str| {
        let files = [("plan.yaml", &*plan), ("manifests/a.yaml", SETTINGS), ("green.yaml", &green), ("red.yaml", red)];
        read(folder(&files.map(|(path, text)| (path, text.as_bytes()))).path()).version(&"shop".into()).is_some()
    };
    assert!(is_valid(red) && is_valid(&red.replace("homeward.dev", "postgresql.cnpg.io")));
    for (right, wrong) in [("homeward", "homward"), (".dev", ""), ("homeward.dev/", ""), ("Cluster", "MemberCluster")] {
        assert!(!is_valid(&red.replace(right, wrong)), "{right} as {wrong}");
    }
}

#[test]
fn a_selection_that_cannot_be_made_says_where_and_why() {
    let all = "{clusterAffinity: {}}";
    for (inventory, targets, expected) in [
        ("", all, "there is no Cluster document"),
        (INVENTORY, "{clusterAffinity: {clusterNames: [blue]}}", "selects no cluster, and the source never counts"),
        (INVENTORY, "{clusterAffinity: {clusterNames: [grey]}}", "but grey, with taints; add clusterTolerations"),
        (INVENTORY, "{cluster: red, clusterAffinity: {}}", "set either cluster or clusterAffinity"),
        (INVENTORY, "{wave: 1}", "name a cluster, or select some"),
        (
            &INVENTORY.replace("taints", "tiants"),
            all,
            "clusters.yaml:19:3: spec.tiants: unknown field; did you mean taints?",
        ),
        (&INVENTORY.replace("name: red", "name: green"), all, "the Cluster green is also in"),
        (&INVENTORY.replace("{env: staging}}\n---", "{env: staging\n---"), all, "clusters.yaml:"),
    ] {
        let catalog = with(inventory, targets);
        assert!(errors(&catalog).contains(expected), "{expected}: {}", errors(&catalog));
        assert!(catalog.version(&"shop".into()).is_none(), "{expected}");
    }
}
