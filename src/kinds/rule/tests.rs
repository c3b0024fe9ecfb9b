use serde_json::{Value, json};

use super::{BUILT_IN, KindRule, Rule};
use crate::{
    kinds::{Health, Scale},
    object::GroupKind,
};

fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status})
}

fn condition(kind: &str, status: &str, generation: i64) -> Value {
    json!({"type": kind, "status": status, "observedGeneration": generation})
}

fn is_healthy(object: &Value) -> bool {
    Rule::built_in(&GroupKind::of(object)).unwrap().health(object) == Health::Healthy
}

#[test]
fn every_built_in_rule_compiles() {
    for rule in BUILT_IN.values() {
        assert_eq!(rule.written.broken_expressions(), [], "{}", rule.written.kind);
    }
}

#[test]
fn a_kind_that_reports_ready_is_healthy_only_once_that_is_true_of_its_present_spec() {
    let kinds = [
        ("keda.sh/v1alpha1", "ScaledObject"),
        ("keda.sh/v1alpha1", "ScaledJob"),
        ("cert-manager.io/v1", "Certificate"),
        ("cert-manager.io/v1", "ClusterIssuer"),
        ("serving.knative.dev/v1", "Service"),
        ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ];
    for (api_version, kind) in kinds {
        let with =
            |conditions: Value| is_healthy(&object(api_version, kind, json!({}), json!({"conditions": conditions})));
        let answers = [condition("Ready", "True", 2), condition("Ready", "True", 1), condition("Ready", "Unknown", 2)];
        assert_eq!(answers.map(|answer| with(json!([answer]))), [true, false, false], "{kind}");
        assert!(!with(json!([])), "{kind}");
    }
}

#[test]
fn a_prometheus_that_is_degraded_or_behind_is_not_healthy() {
    let with = |available: Value| {
        let status = json!({"conditions": [available, condition("Reconciled", "True", 2)]});
        is_healthy(&object("monitoring.coreos.com/v1", "Prometheus", json!({}), status))
    };
    let answers = [("True", 2), ("Degraded", 2), ("True", 1)];
    assert_eq!(
        answers.map(|(status, generation)| with(condition("Available", status, generation))),
        [true, false, false]
    );
}

#[test]
fn a_postgres_cluster_needs_all_its_instances_and_hibernates_though_it_has_a_scale_subresource() {
    let cluster = |ready: i64, conditions: Value| {
        let status = json!({"phase": "Cluster in healthy state", "readyInstances": ready, "conditions": conditions});
        object("postgresql.cnpg.io/v1", "Cluster", json!({"instances": 3}), status)
    };
    assert_eq!([3, 2].map(|ready| is_healthy(&cluster(ready, json!([])))), [true, false]);

    let scale = Scale { wanted: "/spec/instances".into(), counted: "/status/instances".into() };
    let rule = Rule::of(&GroupKind::new("postgresql.cnpg.io", "Cluster"), None, Some(&scale)).unwrap();
    assert_eq!(
        Vec::from_iter(rule.stop.as_ref().unwrap().fields.keys()),
        ["/metadata/annotations/cnpg.io~1hibernation"]
    );
    let stopped = |status: &str| rule.has_stopped(&cluster(0, json!([condition("cnpg.io/hibernation", status, 2)])));
    assert_eq!(["False", "True"].map(stopped), [Some(false), Some(true)]);
}

#[test]
fn in_progress_is_asked_before_failed_and_failed_before_current() {
    let own = KindRule {
        in_progress: Some("status.busy".into()),
        failed: Some("status.broken".into()),
        current: Some("status.up".into()),
        ..KindRule::default()
    };
    let rule = Rule::of(&GroupKind::new("example.com", "Database"), Some(&own), None).unwrap();
    let health = |status: Value| rule.health(&object("example.com/v1", "Database", json!({}), status));
    assert!(matches!(health(json!({"busy": true, "broken": true, "up": true})), Health::Unhealthy(_)));
    assert!(matches!(health(json!({"broken": true, "up": true})), Health::Failed(_)));
    assert_eq!(health(json!({"up": true})), Health::Healthy);
    assert_eq!(health(Value::Null), Health::Unhealthy("no controller has answered".into()));
}
