//! How long after a revert's push the source serves again, beside a script that does the same, on real nodes.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    harness::{
        BLUE, GREEN, OnNodes, PLAN, Ran, call, eventually,
        gateway::{Answer, Gateway},
        moving, shifting_on,
    },
    measure::{median, row},
};

const RUNS: usize = 11;

pub fn traffic(_apps: usize) {
    let story = OnNodes::new();
    let gateway = Gateway::in_front_of_the_shop(&story);
    let runs = [(); RUNS].map(|()| (by_script(&story, &gateway), with_homeward(&story, &gateway)));
    let script = median(runs.iter().map(|(script, _)| *script));
    row("kubectl scale, wait, and patch the route", script, None);
    row("from the revert's push", median(runs.iter().map(|(_, homeward)| *homeward)), Some(("the script", script)));
    println!("      each run, the script's first: {runs:.2?}");
}

/// From the start of `go_back` until a request through the gateway is answered by blue.
fn time(story: &OnNodes, gateway: &Gateway, go_back: impl FnOnce()) -> Duration {
    eventually("blue has no pods", || story.pods(BLUE).is_empty());
    assert_eq!(gateway.ask(), Answer::From(GREEN));
    // The kubelet and kube-proxy work by the second, so each run starts at another part of one.
    std::thread::sleep(Duration::from_millis(fastrand::u64(2000..3000)));
    let began = Instant::now();
    go_back();
    while gateway.ask() != Answer::From(BLUE) {
        assert!(began.elapsed() < Duration::from_secs(90), "blue does not serve");
        std::thread::sleep(Duration::from_millis(10));
    }
    began.elapsed()
}

fn with_homeward(story: &OnNodes, gateway: &Gateway) -> Duration {
    let daemon = story.spawn(&format!("run --interval 1h --webhook-secret-file {}", story.file("webhook", "secret")));
    let address = daemon.address();
    let push = || call(&address, "POST /webhook", "X-Gitlab-Token: secret\r\nX-Gitlab-Event: Push Hook\r\n", b"{}");
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{{}, delay: 1s}}", shifting_on(BLUE, ""))))]);
    daemon.await_log("the head is");
    push();
    story.await_phase("Ready");
    let time = time(story, gateway, || {
        story.repo.revert();
        push();
    });
    eventually("it is all undone", || story.hub_is_empty());
    daemon.stop().exits(0);
    time
}

fn by_script(story: &OnNodes, gateway: &Gateway) -> Duration {
    let kubectl = |cluster: &str, line: &str| Ran::of(story.kubectl(cluster).args(line.split(' '))).exits(0);
    let weigh = |weights: [u8; 2]| {
        let set = |backend: usize| {
            let path = format!("/spec/rules/0/backendRefs/{backend}/weight");
            json!({"op": "replace", "path": path, "value": weights[backend]})
        };
        kubectl(BLUE, &format!("patch httproute shop --type=json --patch {}", json!([set(0), set(1)])));
    };
    let manifests = story.repo.folder.join("shop/manifests").display().to_string();
    kubectl(GREEN, &format!("apply --filename {manifests}"));
    kubectl(GREEN, "rollout status deployment/web");
    weigh([0, 1]);
    kubectl(BLUE, "scale deployment/web --replicas=0");
    let time = time(story, gateway, || {
        kubectl(BLUE, "scale deployment/web --replicas=2");
        kubectl(BLUE, "rollout status deployment/web");
        weigh([1, 0]);
    });
    kubectl(GREEN, &format!("delete --cascade=foreground --filename {manifests}"));
    time
}
