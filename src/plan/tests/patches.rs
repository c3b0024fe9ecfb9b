//! A target's patches.

use super::*;

const SERVICE: &str = "apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{name: http, port: 80}, {name: https, port: 443}]}
---
apiVersion: theirs.example/v1
kind: Widget
metadata: {name: web, namespace: default}
spec: {containers: [{name: a}, {name: b}]}
";

fn manifests() -> String {
    format!("{WEB}---\n{SERVICE}")
}

fn patched(patches: &str) -> Catalog {
    catalog(&format!("{PLAN}      patches: {patches}\n    - cluster: red\n"), manifests())
}

fn on(catalog: &Catalog, cluster: &str) -> Vec<Value> {
    let version = catalog.version(&"shop".into()).unwrap_or_else(|| panic!("{}", errors(catalog)));
    let claims = version.claims.iter().filter(|(key, _)| key.cluster.as_str() == cluster && !key.id.is_namespace());
    claims.map(|(_, claim)| version.manifest(claim).unwrap().object.unpack()).collect()
}

/// A strategic merge patch of the Deployment's pod spec.
fn of_pod(pod: &str) -> String {
    let patch = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: {pod}}}}}}}"
    );
    json!([{"patch": patch}]).to_string()
}

#[test]
fn containers_and_env_merge_by_name_on_one_target_only() {
    let catalog =
        patched(&of_pod("{containers: [{name: app, args: [c], env: [{name: B, value: new}, {name: C, value: c}]}]}"));
    let containers = on(&catalog, "green")[1].at("/spec/template/spec/containers").clone();
    assert_eq!(
        [&containers[0]["image"], &containers[0]["args"], &containers[1]["name"]],
        [&json!("app:1"), &json!(["c"]), &json!("proxy")]
    );
    assert_eq!(
        containers[0]["env"],
        json!([{"name": "B", "value": "new"}, {"name": "C", "value": "c"}, {"name": "A", "value": "a"}])
    );
    assert_eq!(on(&catalog, "red"), on(&patched("[]"), "green"));
}

#[test]
fn a_patch_may_come_from_a_file_and_may_set_instructions_and_string_data() {
    let plan = format!("{PLAN}      patches: [{{path: manifests/green.yaml}}]\n");
    let patch = "kind: Secret\nmetadata: {name: settings, annotations: {homeward.dev/on-removal: preserve}}\nstringData: {b: new}";
    let secret = SETTINGS.replace("ConfigMap", "Secret") + "stringData: {a: old}";
    let files = [
        ("plan.yaml", plan.as_bytes()),
        ("manifests/a.yaml", secret.as_bytes()),
        ("manifests/green.yaml", patch.as_bytes()),
    ];
    let catalog = read(folder(&files).path());
    assert_eq!(on(&catalog, "green")[0]["data"], json!({"a": "b2xk", "b": "bmV3"}));
    let claim = &catalog.versions().next().unwrap().1.claims[&"green//Secret/default/settings".parse().unwrap()];
    assert_eq!(claim.exit, Exit::Preserve);
}

#[test]
fn a_patch_that_cannot_do_what_it_says_is_an_error() {
    let operation =
        |operation: &str| json!([{"target": {"kind": "Deployment"}, "patch": format!("[{operation}]")}]).to_string();
    for (patches, expected) in [
        (
            "[{target: {name: wbe}, patch: 'spec: {}'}]".into(),
            "plan.yaml:9:17: spec.targets[0].patches[0]: this patch matches no object",
        ),
        ("[{patch: 'spec: {}'}]".into(), "does not say what to patch"),
        ("[{target: {kind: Service}}]".into(), "set either patch or path"),
        ("[{path: gone.yaml}]".into(), "gone.yaml does not exist"),
        ("[{target: {name: '*'}, patch: 'a: b'}]".into(), "not a regular expression"),
        ("[{target: {labelSelector: 'a b'}, patch: 'a: b'}]".into(), "is not a selector"),
        ("[{target: {}, patch: 'a: ['}]".into(), "patches[0].patch: in its line 1"),
        (
            operation("{op: remove, path: /spec/nothing}"),
            "on Deployment default/web: operation 1 fails at /spec/nothing",
        ),
        (operation("{op: replace, path: /metadata/name, value: other}"), "may not change the kind, name or namespace"),
        (
            operation("{op: replace, path: /spec/replicas, value: five}"),
            "is patched, spec.replicas: this must be a whole number",
        ),
        (operation("{op: swap}"), "a list of operations"),
        (of_pod("{containers: [{image: new}]}"), "are matched by name; give each one"),
    ] {
        let errors = errors(&patched(&patches));
        assert!(errors.contains(expected), "{patches}: {errors}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn patches_give_what_kustomize_gives() {
    let aimed = |target: Value, patch: &str| json!([{"target": target, "patch": patch}]).to_string();
    let labelled = "{kind: Any, metadata: {name: any, labels: {patched: 'yes'}}}";
    for patches in [
        of_pod("{containers: [{name: app, env: [{name: B, value: new}, {name: C, value: c}], args: [c]}]}"),
        of_pod("{containers: [{name: proxy, image: 'proxy:2'}, {name: new, image: 'new:1'}]}"),
        of_pod("{containers: [{name: proxy, $patch: delete}, {name: app, env: [{name: A, $patch: delete}]}]}"),
        of_pod("{containers: [{name: app, resources: {limits: {cpu: null}}, args: null}]}"),
        of_pod("{containers: [{name: app, resources: {$patch: replace, requests: {cpu: 1}}}]}"),
        of_pod("{containers: [{name: app, env: [{$patch: replace}, {name: Z, value: z}]}]}"),
        of_pod("{containers: [{name: app, ports: [{containerPort: 53, protocol: TCP, name: dns}]}]}"),
        of_pod("{volumes: [{name: data, emptyDir: {}}], nodeSelector: {disk: ssd}}"),
        aimed(
            json!({"kind": "Service"}),
            "{kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, targetPort: 8080}]}}",
        ),
        aimed(
            json!({"kind": "Widget"}),
            "{kind: Widget, metadata: {name: web}, spec: {containers: [{name: b, image: b}]}}",
        ),
        aimed(json!({"kind": "Service"}), "{kind: Service, metadata: {name: web}, $patch: delete}"),
        aimed(json!({"name": "w.*", "group": "apps|theirs.example"}), labelled),
        aimed(json!({"labelSelector": "tier in (front, back),!other"}), labelled),
        aimed(
            json!({"kind": "Deployment"}),
            "- {op: replace, path: /spec/replicas, value: 5}\n- {op: replace, path: /spec/paused, value: true}",
        ),
        aimed(json!({"kind": "Deployment"}), "- {op: add, path: /spec/template/spec/containers/0/args/-, value: c}"),
    ] {
        let kustomization = format!("resources: [../base]\npatches: {patches}");
        let manifests = manifests();
        let folder = folder(&[
            ("plan.yaml", PLAN.as_bytes()),
            ("manifests/kustomization.yaml", kustomization.as_bytes()),
            ("base/kustomization.yml", b"resources: [all.yaml]"),
            ("base/all.yaml", manifests.as_bytes()),
        ]);
        assert_eq!(on(&patched(&patches), "green"), on(&read(folder.path()), "green"), "{patches}");
    }
}
