//! `sync` and `diff` on the standard load and on ten times that. Each round has clusters of its own.

use std::time::{Duration, Instant};

use crate::{
    figures::Figures,
    harness::{Clusters, GREEN, Story},
    load::Load,
    measure::{Run, median, row, servers_cpu},
    peers,
};

pub fn sync(story: &Story) -> Run {
    let before = servers_cpu(&story.clusters.kubeconfig);
    let mut run =
        Run::of(&mut story.command("sync --timeout 1h --max-removals 1000000 --log-level debug --log-format json"), 0);
    run.servers = servers_cpu(&story.clusters.kubeconfig);
    run.servers.iter_mut().for_each(|(name, cpu)| *cpu -= before[name]);
    run
}

/// Also returns when every object existed, as the members themselves showed it.
fn sync_and_arrival(load: &Load) -> (Run, Duration) {
    let arrival = load.arrival();
    let began = Instant::now();
    std::thread::scope(|scope| {
        let arrived = scope.spawn(move || arrival.wait() - began);
        (sync(&load.story), arrived.join().unwrap())
    })
}

/// New servers are slow at first, whoever asks.
fn warm_up(clusters: &'static Clusters, apps: usize) {
    peers::limit(&Load::new(clusters, apps));
}

/// The standard load: moved, diffed, reverted and taken over.
pub fn load(apps: usize) {
    Figures::over_rounds(|figures| {
        let sandbox = Clusters::unshared();
        let [for_kubectl, first, load, second] = [(); 4].map(|()| Load::new(sandbox.clusters, apps));
        warm_up(sandbox.clusters, apps);

        let (apply, kubectl_diff) = peers::kubectl(&for_kubectl);
        let limit = ("the limit", peers::limit(&first));
        row("kubectl apply --server-side", apply, Some(limit));
        figures.seconds("the limit", limit.1);
        figures.seconds("kubectl apply", apply);
        figures.ratio("kubectl apply", apply, limit);

        load.commit("Abort");
        let (run, arrival) = sync_and_arrival(&load);
        row("sync, until every object exists", arrival, Some(("kubectl apply", apply)));
        figures.seconds("sync, until every object exists", arrival);
        figures.ratio("sync, until every object exists", arrival, ("kubectl apply", apply));
        figures.ratio("sync, until every object exists", arrival, limit);
        figures.run("sync, until settled", &run, Some(limit));
        load.await_rest();

        let diffs = [(); 3].map(|()| Run::of(&mut load.story.command("diff"), 0));
        let time = median(diffs.iter().map(|diff| diff.time));
        figures.seconds("kubectl diff", kubectl_diff);
        figures.run("diff", diffs.iter().find(|diff| diff.time == time).unwrap(), None);
        figures.ratio("kubectl diff", kubectl_diff, ("diff", time));

        load.story.repo.revert();
        let revert = sync(&load.story);
        assert!(load.story.hub_is_empty() && load.count(GREEN, "Deployment") == 0);
        load.await_rest();
        // It is measured again between the two runs that are compared with it. What it writes is then taken over.
        let limit = ("the limit", peers::limit(&second));
        figures.run("sync of the revert", &revert, Some(limit));
        second.commit("Overwrite");
        figures.run("sync of a takeover", &sync(&second.story), Some(limit));
    });
}

/// Ten times the load.
pub fn scale(apps: usize) {
    Figures::over_rounds(|figures| {
        let mut standard = None;
        for size in [apps, apps * 10] {
            let sandbox = Clusters::unshared();
            warm_up(sandbox.clusters, apps);
            let load = Load::new(sandbox.clusters, size);
            load.commit("Abort");
            let run = sync(&load.story);
            figures.run(&format!("sync of {} Works", size * 8), &run, standard);
            standard = Some(("a tenth of them", run.time));
        }
    });
}

pub fn on_karmada(apps: usize) {
    let clusters = Clusters::shared();
    assert!(clusters.karmada, "HOMEWARD_TEST_KUBECONFIG has to name a Karmada hub");
    let policy = peers::policy(&Load::new(clusters, apps));
    row("a PropagationPolicy", policy, None);
    let load = Load::new(clusters, apps);
    load.commit("Abort");
    sync(&load.story).show("sync", Some(("the policy", policy)));
}
