//! What Homeward is measured against. Each figure runs until every object exists on both members.

use std::{
    process::{Command, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

use http::Method;
use serde_json::{Value, json};

use crate::{
    harness::HUB,
    load::{Load, MEMBERS},
};

const WRITERS: usize = 16;

fn write_all(load: &Load, clusters: &[&str], objects: &[Value]) {
    let jobs = Mutex::new(objects.iter().flat_map(|object| clusters.iter().map(move |cluster| (cluster, object))));
    let next = || jobs.lock().unwrap().next();
    let servers = load.story.clusters;
    let namespace = &load.story.ns;
    std::thread::scope(|scope| {
        for _ in 0..WRITERS {
            scope.spawn(|| std::iter::from_fn(next).for_each(|(at, object)| servers.create(at, namespace, object)));
        }
    });
}

fn timed(load: &Load, work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    let time = load.arrival().wait() - began;
    load.await_rest();
    time
}

/// The objects are written straight to the members.
pub fn limit(load: &Load) -> Duration {
    let objects = load.objects();
    timed(load, || write_all(load, &MEMBERS, &objects))
}

/// On both members at once.
fn kubectl(load: &Load, verb: &str, file: &str) {
    let start = |member| {
        let mut kubectl = Command::new("kubectl");
        kubectl.args([verb, "--server-side", "--context", member, "-f", file]).stdout(Stdio::null());
        kubectl.env("KUBECONFIG", &load.story.clusters.kubeconfig).env("KUBECACHEDIR", load.story.scratch.path());
        kubectl.spawn().expect("kubectl is not on PATH")
    };
    MEMBERS.map(start).iter_mut().for_each(|kubectl| assert!(kubectl.wait().unwrap().success()));
}

fn in_one_file(load: &Load) -> String {
    load.story.file("load.json", &json!({"apiVersion": "v1", "kind": "List", "items": load.objects()}).to_string())
}

pub fn kubectl_apply(load: &Load) -> Duration {
    let file = in_one_file(load);
    timed(load, || kubectl(load, "apply", &file))
}

/// Of a load that has been applied.
pub fn kubectl_diff(load: &Load) -> Duration {
    let file = in_one_file(load);
    let began = Instant::now();
    kubectl(load, "diff", &file);
    began.elapsed()
}

/// The objects are written to a Karmada hub, and a PropagationPolicy takes them to the members.
pub fn policy(load: &Load) -> Duration {
    let objects = load.objects();
    let hub = load.story.clusters;
    let namespace = &load.story.ns;
    let labels = json!({"namespace.karmada.io/skip-auto-propagation": "true"});
    hub.create(HUB, "", &json!({"kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}));
    let selector = |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "labelSelector": {"matchLabels": {"load": "yes"}}});
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy",
        "metadata": {"name": "load"},
        "spec": {
            "resourceSelectors": objects[..4].iter().map(selector).collect::<Vec<_>>(),
            "placement": {"clusterAffinity": {"clusterNames": MEMBERS}},
        },
    });
    let path = format!("/apis/policy.karmada.io/v1alpha1/namespaces/{namespace}/propagationpolicies");
    let time = timed(load, || {
        hub.call(HUB, Method::POST, &path, Some(&policy)).unwrap();
        write_all(load, &[HUB], &objects);
    });
    // Karmada goes on collecting status for a while.
    let revision = || hub.call(HUB, Method::GET, "/apis/work.karmada.io/v1alpha1/works", None).unwrap()["items"].take();
    while revision() != (std::thread::sleep(Duration::from_secs(5)), revision()).1 {}
    time
}
