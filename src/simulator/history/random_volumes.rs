//! Makes up a history in which volumes are copied. Blue runs the application at the start, and nothing else does.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Event, Git, History, Plan, RolloutOptions};
use crate::simulator::objects::{BROKEN, CLUSTERS, DISK, NAMESPACE, STORE, UPLOADS};

const ON_REVERT: [&str; 4] = ["Hold", "Hold", "CopyBack", "Discard"];

impl History {
    pub fn random_with_volumes(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let on_blue = [NAMESPACE, "web", "settings", STORE, UPLOADS, DISK].map(|name| (name, "1"));
        let mut start = BTreeMap::from([("blue", on_blue.into())]);
        if random.u8(..6) == 0 {
            start.insert("green", [(NAMESPACE, "1"), (DISK, "1")].into());
        }
        let mut git = Git::default();
        let mut events = Vec::new();
        for _ in 0..random.usize(2..14) {
            let event = event(random, &git);
            git.apply(&event);
            let most = pick(random, &[30, 150, 400, 900]);
            events.push((event, random.u32(..most), random.u64(..)));
        }
        let karmada = random.u8(..5) < 2;
        Self { karmada, pods: true, slow_pods: random.bool(), volumes: true, owners: Vec::new(), start, events }
    }
}

pub(super) fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn event(random: &mut Rng, git: &Git) -> Event {
    let present = git.head().pop_first();
    match (random.u8(..100), present) {
        _ if git.0.is_empty() => Event::Put("a", new_plan(random)),
        (0..14, Some((name, plan))) => Event::Put(name, edit(random, plan)),
        (14..24, Some((name, _))) => Event::Remove(name),
        (24..27, Some((name, _))) => Event::Rename(name, pick(random, &["a", "b"])),
        (27..30, Some((name, _))) => Event::Suspend(name, random.bool()),
        (0..10, None) => Event::Put("a", new_plan(random)),
        (0..40, _) => Event::Revert,
        (40..54, _) => Event::Approve,
        (54..59, _) => Event::DiscardWrites,
        (59..66, _) => Event::DeleteHelpers(pick(random, &["blue", "green"])),
        (66..71, _) => Event::Outage(pick(random, &["hub", "blue", "green"]), random.u8(..3) > 0),
        (71..76, _) => Event::Sicken(pick(random, &["blue", "green", "green"]), random.u8(..3) > 0),
        (76..81, _) => Event::Flaky(random.u8(..4) > 0),
        (81..94, _) => Event::Crash,
        _ => Event::Settle,
    }
}

fn new_plan(random: &mut Rng) -> Plan {
    let writers = pick(random, &[&[STORE][..], &[UPLOADS, DISK], &[STORE, UPLOADS, DISK]]);
    let others = ["web", "settings"].into_iter().filter(|_| random.bool());
    let mut objects: BTreeMap<_, _> = writers.iter().copied().chain(others).map(|name| (name, "1")).collect();
    if random.u8(..8) == 0 {
        objects.insert(writers[0], BROKEN);
    }
    Plan {
        objects,
        source: Some(("blue", pick(random, &["ScaleToZero", "ScaleToZero", "Delete"]))),
        targets: vec!["green"],
        overwrite: random.u8(..4) > 0,
        copy: Some(pick(random, &ON_REVERT)),
        rollout: RolloutOptions {
            manual: random.u8(..4) == 0,
            rollback: random.u8(..4) == 0,
            window: (random.u8(..8) == 0).then(|| pick(random, &["Allow", "Deny"])),
            ..RolloutOptions::default()
        },
        ..Plan::default()
    }
}

fn edit(random: &mut Rng, mut plan: Plan) -> Plan {
    let Some((source, retire)) = plan.source else { return plan };
    plan.invalid = false;
    match random.u8(..10) {
        0 | 1 => {
            let workload = if plan.objects.contains_key(STORE) { STORE } else { UPLOADS };
            plan.objects.insert(workload, pick(random, &["1", "2", BROKEN]));
        }
        2 => plan.objects.extend([(UPLOADS, "1"), (DISK, "1"), (STORE, "1")]),
        3 | 4 => plan.source = Some((std::mem::replace(&mut plan.targets[0], source), retire)),
        // A plan that left blue out would know nothing of where the application runs.
        5 if source == "blue" => {
            plan.targets = CLUSTERS.into_iter().filter(|name| *name != source && *name != plan.targets[0]).collect()
        }
        6 => plan.source = Some((source, pick(random, &["ScaleToZero", "Delete"]))),
        7 => plan.copy = Some(pick(random, &ON_REVERT)),
        5 | 8 => plan.invalid = true,
        _ => plan = Plan { copy: None, migrated: true, ..plan },
    }
    plan
}
