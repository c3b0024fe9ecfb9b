use serde_json::json;

use crate::plan::render_values;

/// The expected digests are what the release with format 1 gives. They never change.
#[test]
fn released_plans_keep_their_digests() {
    let least = json!({"resources": ["."], "targets": [{"cluster": "green"}]});
    let most = json!({
        "resources": ["."],
        "source": {"cluster": "blue", "retire": "Delete", "volumeData": "Migrated", "eviction": {
            "evictionPolicy": "SoftEviction", "evictQPS": 3, "evictBurst": 2, "maxUnavailable": "25%",
            "evictLocalStoragePods": true, "ignorePvcPods": true, "namespaces": {"exclude": ["db"]},
            "timeout": "1m", "onTimeout": "ScaleDown",
        }},
        "targets": [{"cluster": "green"}, {"cluster": "red", "wave": 1, "preserveResourcesOnDeletion": true}],
        "conflictResolution": "Overwrite",
        "propagateDeps": true,
        "suspension": {"dispatchingOnClusters": {"clusterNames": ["red"]}},
        "cutover": {"approval": "Manual", "delay": "5m"},
        "windows": [{"kind": "Deny", "schedule": "0 2 * * 1-5", "duration": "3h", "timeZone": "Europe/Berlin"}],
        "dependsOn": ["database"],
        "healthTimeout": "2m",
        "onFailure": "Rollback",
    });
    let annotations = json!({"homeward.dev/health": "ignore", "homeward.dev/on-removal": "delete"});
    let objects = vec![
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "annotations": annotations}}),
    ];
    let digests = [least, most].map(|spec| render_values(spec, objects.clone()).digest.to_string());
    assert_eq!(digests, ["ed22a8001ccef13c12c2b4b054ac7890", "71a7267789735109a1c1eae1eb4bb9c8"]);
}
