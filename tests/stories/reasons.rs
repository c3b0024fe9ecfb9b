//! When a member refuses something, the status has the member's own words.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::harness::*;

/// As `eventually`, and meanwhile the status never says merely that it is working on something.
#[track_caller]
fn watch_until(story: &Story, what: &str, done: impl Fn(&str) -> bool) {
    eventually(what, || {
        let status = story.status("shop").to_string();
        assert!(!status.contains("working on"), "{status}");
        done(&status)
    });
}

/// The words may be in the plan's message or in a hold's.
#[track_caller]
fn await_words(story: &Story, words: &str) {
    watch_until(story, &format!("the status says {words:?}"), |status| status.contains(words));
}

#[derive(Clone, Copy)]
enum Refusal {
    PodSecurity,
    Quota,
    NoPriorityClass,
}

const PRIORITY: &str = "priorityClassName: NS";

impl Refusal {
    fn words(self) -> &'static str {
        match self {
            Self::PodSecurity => "violates PodSecurity",
            Self::Quota => "exceeded quota",
            Self::NoPriorityClass => "no PriorityClass with name",
        }
    }

    /// From now on, `cluster` refuses the story's pods.
    fn begin(self, story: &Story, cluster: &str) {
        match self {
            Self::PodSecurity => {
                let restricted = "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}";
                story.patch(cluster, "Namespace/NS", restricted);
            }
            Self::Quota => {
                story.create(cluster, &object("v1", "ResourceQuota", "none", "spec: {hard: {pods: '0'}}"));
                // The test clusters have no controller to fill this in.
                story.patch(cluster, "ResourceQuota/none/status", "status: {hard: {pods: '0'}, used: {pods: '0'}}");
            }
            Self::NoPriorityClass => story.delete(cluster, "PriorityClass/NS"),
        }
        let probe = story.parse(&pod("probe", PRIORITY));
        eventually("pods are refused", || {
            story
                .clusters
                .dry_create(cluster, &story.ns, &probe)
                .is_err_and(|(_, answer)| answer.contains(self.words()))
        });
    }
}

/// A workload of this kind runs on blue, and its manifest is in Git.
fn running(kind: &str) -> Story {
    let story = Story::new();
    for cluster in [BLUE, GREEN] {
        story.install(cluster, &object("scheduling.k8s.io/v1", "PriorityClass", "NS", "value: 1"));
    }
    let manifest = workload(kind, "web", "app:1", "replicas: 1", PRIORITY);
    story.create(BLUE, &manifest);
    story.create(GREEN, "");
    story.repo.commit(&[(WEB, &manifest)]);
    eventually("it runs on blue", || story.serving(BLUE, "web").len() == 1);
    story
}

const REFUSALS: [Refusal; 3] = [Refusal::PodSecurity, Refusal::Quota, Refusal::NoPriorityClass];

/// A StatefulSet's refusals are only in Events, which are looked up at this timeout if not before.
const IMPATIENT: &str = "healthTimeout: 2s";

fn a_move_says_why(kind: &str) {
    for refusal in REFUSALS {
        let story = running(kind);
        refusal.begin(&story, GREEN);
        story.repo.commit(&[(PLAN, &moving(IMPATIENT))]);
        let _daemon = story.daemon();
        await_words(&story, refusal.words());
        assert_eq!(story.serving(BLUE, "web"), ["app:1"]);
    }
}

fn a_revert_says_why(kind: &str) {
    for refusal in REFUSALS {
        let story = running(kind);
        story.repo.commit(&[(PLAN, &moving(IMPATIENT))]);
        let _daemon = story.daemon();
        story.await_phase("Ready");

        refusal.begin(&story, BLUE);
        story.repo.revert();
        await_words(&story, refusal.words());
        assert_eq!(story.serving(GREEN, "web"), ["app:1"]);
    }
}

#[test]
fn a_move_says_why_the_target_refuses_a_deployments_pods() {
    a_move_says_why("Deployment");
}

#[test]
fn a_move_says_why_the_target_refuses_a_stateful_sets_pods() {
    a_move_says_why("StatefulSet");
}

#[test]
fn a_revert_says_why_the_source_refuses_a_deployments_pods() {
    a_revert_says_why("Deployment");
}

#[test]
fn a_revert_says_why_the_source_refuses_a_stateful_sets_pods() {
    a_revert_says_why("StatefulSet");
}

const FREEZE: &str = "changes are frozen for the sale";

/// A webhook refuses Deployments for as long as the flag is set. It answers 409, as if a write had lost a race.
fn freeze(story: &Story, cluster: &str) -> Arc<AtomicBool> {
    let frozen = Arc::new(AtomicBool::new(true));
    let flag = frozen.clone();
    story.validate(cluster, move |object| {
        (object["kind"] == "Deployment" && frozen.load(Ordering::SeqCst)).then(|| (409, FREEZE.to_owned()))
    });
    flag
}

#[test]
fn admission_that_answers_with_a_conflict_is_quoted_both_ways() {
    let story = Story::shop();
    let start = story.snapshot();
    let green = freeze(&story, GREEN);
    story.repo.commit(&[(PLAN, &moving(""))]);
    let _daemon = story.daemon();
    await_words(&story, FREEZE);
    green.store(false, Ordering::SeqCst);
    watch_until(&story, "the plan is Ready", |_| story.status("shop")["phase"] == "Ready");

    let blue = freeze(&story, BLUE);
    story.repo.revert();
    await_words(&story, FREEZE);
    assert_eq!(story.replicas(GREEN), 2);
    blue.store(false, Ordering::SeqCst);
    watch_until(&story, "the hub is empty", |_| story.hub_is_empty());
    story.assert_back_at(&start);
}
