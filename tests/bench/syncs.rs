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

fn limit(clusters: &'static Clusters, apps: usize) -> Duration {
    peers::limit(&Load::new(clusters, apps))
}

/// New servers are slow at first, whoever asks.
fn warm_up(clusters: &'static Clusters, apps: usize) {
    limit(clusters, apps / 2);
}

/// The standard load: moved, diffed, reverted and taken over.
pub fn load(apps: usize) {
    Figures::over_rounds(|figures| {
        let sandbox = Clusters::unshared();
        let [for_kubectl, load, taken_over] = [(); 3].map(|()| Load::new(sandbox.clusters, apps));
        warm_up(sandbox.clusters, apps);

        let mut limits = vec![limit(sandbox.clusters, apps)];
        let apply = peers::kubectl_apply(&for_kubectl);
        limits.push(limit(sandbox.clusters, apps));
        load.commit("Abort");
        let (run, arrival) = sync_and_arrival(&load);
        load.await_rest();

        let diff = || Run::of(&mut load.story.command("diff"), 0);
        let mut diffs = vec![diff(), diff()];
        let kubectl_diff = peers::kubectl_diff(&for_kubectl);
        diffs.extend([diff(), diff(), diff()]);
        let time = median(diffs.iter().map(|diff| diff.time));

        load.story.repo.revert();
        let revert = sync(&load.story);
        assert!(load.story.hub_is_empty() && load.count(GREEN, "Deployment") == 0);
        load.await_rest();
        limits.push(peers::limit(&taken_over));
        taken_over.commit("Overwrite");
        let takeover = sync(&taken_over.story);
        taken_over.await_rest();
        limits.push(limit(sandbox.clusters, apps));

        // The host's speed changes within seconds, and the limit is short. So it is the mean of four, spread over the round.
        let limit = ("the limit", limits.iter().sum::<Duration>() / limits.len() as u32);
        println!("  the limit: {limits:.2?}");
        row("kubectl apply --server-side", apply, Some(limit));
        row("sync, until every object exists", arrival, Some(("kubectl apply", apply)));
        figures.seconds("the limit", limit.1);
        figures.seconds("kubectl apply", apply);
        figures.ratio("kubectl apply", apply, limit);
        figures.seconds("sync, until every object exists", arrival);
        figures.ratio("sync, until every object exists", arrival, ("kubectl apply", apply));
        figures.ratio("sync, until every object exists", arrival, limit);
        figures.run("sync, until settled", &run, Some(limit));
        figures.run("sync of the revert", &revert, Some(limit));
        figures.run("sync of a takeover", &takeover, Some(limit));
        figures.run("diff", diffs.iter().find(|diff| diff.time == time).unwrap(), Some(("kubectl diff", kubectl_diff)));
        figures.seconds("kubectl diff", kubectl_diff);
        figures.ratio("kubectl diff", kubectl_diff, ("diff", time));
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
