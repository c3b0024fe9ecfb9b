//! Makes up a history in which traffic moves. Blue runs the application at the start, and has all of its traffic.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Event, Git, History, Plan, RolloutOptions, random_volumes::pick};
use crate::simulator::objects::{BROKEN, DOOR, EDGE, NAMESPACE, ROUTE};

impl History {
    pub fn random_with_traffic(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let on_blue = [NAMESPACE, "web", "settings", DOOR].map(|name| (name, "1"));
        let start = BTreeMap::from([("blue", on_blue.into()), (EDGE, [(NAMESPACE, "1"), (ROUTE, "1")].into())]);
        let first = first_plan(random);
        let mut git = Git::default();
        let mut events = Vec::new();
        for _ in 0..random.usize(2..14) {
            let event = event(random, &git, &first);
            git.apply(&event);
            let most = pick(random, &[30, 150, 400, 900]);
            events.push((event, random.u32(..most), random.u64(..)));
        }
        let karmada = random.u8(..5) < 2;
        Self { karmada, pods: true, slow_pods: random.bool(), start, events, ..Self::default() }
    }
}

fn event(random: &mut Rng, git: &Git, first: &Plan) -> Event {
    let side = pick(random, &["blue", "green", "green"]);
    match (random.u8(..100), git.head().pop_first()) {
        _ if git.0.is_empty() => Event::Put("a", first.clone()),
        (0..14, Some((name, plan))) => Event::Put(name, edit(random, plan)),
        (14..21, Some((name, _))) => Event::Remove(name),
        (21..24, Some((name, _))) => Event::Rename(name, pick(random, &["a", "b"])),
        (24..27, Some((name, _))) => Event::Suspend(name, random.bool()),
        (0..14, None) => Event::Put("a", first.clone()),
        (0..35, _) => Event::Revert,
        (35..45, _) => Event::Approve,
        (45..53, _) => Event::Retry,
        (53..60, _) => Event::AnswerWithErrors(side, random.u8(..3) > 0),
        (60..64, _) => Event::FailJobs(random.u8(..3) > 0),
        (64..67, _) => Event::RestartContainer(side),
        (67..72, _) => Event::Outage(pick(random, &["hub", "blue", "green", EDGE]), random.u8(..3) > 0),
        (72..76, _) => Event::Sicken(side, random.u8(..3) > 0),
        (76..81, _) => Event::Flaky(random.u8(..4) > 0),
        (81..95, _) => Event::Crash,
        _ => Event::Settle,
    }
}

fn first_plan(random: &mut Rng) -> Plan {
    let weights = pick(random, &[ROUTE, DOOR]);
    let others = ["settings", DOOR].into_iter().filter(|name| *name == weights || random.bool());
    Plan {
        objects: others.chain(["web"]).map(|name| (name, "1")).collect(),
        source: Some(("blue", pick(random, &["ScaleToZero", "ScaleToZero", "Delete", "Keep"]))),
        targets: vec!["green"],
        overwrite: true,
        preserve: random.u8(..8) == 0,
        weights: Some(weights),
        checks: random.u8(..3) > 0,
        hooks: random.bool(),
        rollout: RolloutOptions {
            manual: random.u8(..4) == 0,
            delay: random.u8(..3) == 0,
            rollback: random.u8(..4) == 0,
            eviction: (random.u8(..5) == 0).then_some("Eviction"),
            ..RolloutOptions::default()
        },
        ..Plan::default()
    }
}

fn edit(random: &mut Rng, mut plan: Plan) -> Plan {
    let Some((source, retire)) = plan.source else { return plan };
    plan.invalid = false;
    match random.u8(..10) {
        0..3 => drop(plan.objects.insert("web", pick(random, &["1", "2", BROKEN]))),
        3..5 => plan.source = Some((std::mem::replace(&mut plan.targets[0], source), retire)),
        5..7 => plan.source = Some((source, pick(random, &["ScaleToZero", "Delete", "Keep"]))),
        7 => plan.rollout.manual = !plan.rollout.manual,
        8 => plan.checks = !plan.checks,
        _ => plan.invalid = true,
    }
    plan
}
