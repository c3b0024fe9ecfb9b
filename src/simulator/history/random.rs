//! Makes up a history from a seed. Each of the rarer features is in about one history in eight.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Event, Git, History, PLANS, PageLoss, Plan, RolloutOptions};
use crate::simulator::objects::{
    BASIC, BROKEN, CLUSTERS, DATABASE, MOUNTED, NAMESPACE, OPERATOR, OWNED_CONFIG_MAP, OWNED_SECRET, STORE, WIDGET,
    names,
};

/// In percent.
const RARE: u32 = 12;

impl History {
    pub fn random(seed: u64) -> Self {
        let mut dice = Dice { random: Rng::with_seed(seed), paced: 0, pods: false, declared: BASIC.into() };
        let slow_pods = dice.chance(RARE);
        dice.paced = dice.pick(&[0, 25]);
        dice.pods = slow_pods || dice.chance(15);
        if dice.chance(RARE) {
            dice.declared.extend([WIDGET, WIDGET, WIDGET, OPERATOR, OPERATOR]);
        }
        if dice.chance(RARE) {
            let stateful_set = dice.pick(&[DATABASE, DATABASE, STORE]);
            dice.declared.extend([stateful_set; 3]);
        }
        let owners = if dice.chance(RARE) { dice.owners() } else { Vec::new() };
        let start = dice.start();
        let mut events = dice.events();
        if dice.chance(RARE) {
            dice.replace_a_cluster(&mut events);
        } else if dice.chance(RARE) {
            dice.lose_a_page(&mut events);
        }
        Self { karmada: dice.chance(40), pods: dice.pods, slow_pods, volumes: false, owners, start, events }
    }
}

struct Dice {
    random: Rng,
    /// How likely each of the gates is, in percent.
    paced: u32,
    pods: bool,
    /// What plans declare. An object that is here twice is twice as likely.
    declared: Vec<&'static str>,
}

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.random.usize(..from.len())]
    }

    fn declared_object(&mut self) -> &'static str {
        self.declared[self.random.usize(..self.declared.len())]
    }

    fn route(&mut self, plan: &mut Plan) {
        let source = if self.chance(70) { "blue" } else { self.pick(&CLUSTERS) };
        let others: Vec<_> = CLUSTERS.into_iter().filter(|cluster| *cluster != source).collect();
        plan.targets = if self.chance(20 + self.paced / 2) { others } else { vec![self.pick(&others)] };
        plan.source = self.chance(85).then(|| (source, self.pick(&["Keep", "ScaleToZero", "ScaleToZero", "Delete"])));
        // Owners and finalizers matter only to a plan that deletes.
        let has_more_to_delete = [WIDGET, OWNED_CONFIG_MAP].iter().any(|name| self.declared.contains(name));
        if has_more_to_delete && self.chance(40) {
            plan.source = Some((source, "Delete"));
        }
    }

    fn rollout(&mut self) -> RolloutOptions {
        let paced = self.paced;
        RolloutOptions {
            waves: self.chance(2 * paced),
            manual: self.chance(paced),
            delay: self.chance(paced),
            window: self.chance(paced).then(|| self.pick(&["Allow", "Deny"])),
            depends: self.chance(2 * paced),
            rollback: self.chance(2 * paced),
            eviction: (self.pods && self.chance(85))
                .then(|| self.pick(&["Eviction", "SoftEviction", "SoftEviction", "Delete"])),
        }
    }

    fn new_plan(&mut self) -> Plan {
        let mut plan = Plan {
            overwrite: self.chance(75),
            dependencies: self.chance(30),
            rollout: self.rollout(),
            ..Plan::default()
        };
        plan.objects = (0..self.random.usize(1..6))
            .map(|_| (self.declared_object(), if self.chance(8) { BROKEN } else { "1" }))
            .collect();
        plan.migrated = self.declared.contains(&STORE) && self.chance(70);
        self.route(&mut plan);
        plan
    }

    /// `lasting` allows the policies under which a revert does not give the start.
    fn edit(&mut self, mut plan: Plan, lasting: bool) -> Plan {
        plan.invalid = false;
        match (self.random.u32(..if lasting { 13 } else { 10 }), plan.source) {
            (0 | 1, _) => drop(plan.objects.insert(self.declared_object(), self.pick(&["1", "2", BROKEN]))),
            (2, _) if plan.objects.len() > 1 => drop(plan.objects.remove(self.declared_object())),
            (3, Some((source, retire))) => {
                plan.source = Some((plan.targets[0], retire));
                plan.targets = vec![source];
            }
            (4 | 5, Some((source, _))) => plan.source = Some((source, self.pick(&["Keep", "ScaleToZero", "Delete"]))),
            (6, _) => plan.suspended = self.chance(70).then(|| self.pick(&CLUSTERS)),
            (7, _) => plan.invalid = true,
            (8, _) => {
                plan.overwrite = self.chance(60);
                plan.dependencies = self.chance(50);
                plan.rollout = self.rollout();
            }
            (10, _) => plan.preserve = !plan.preserve,
            (11 | 12, _) => plan.finalized = !plan.finalized,
            _ => self.route(&mut plan),
        }
        plan
    }

    /// With two owners, deleting one only takes its reference off.
    fn owners(&mut self) -> Vec<&'static str> {
        let owner = if self.declared.contains(&WIDGET) { WIDGET } else { "api" };
        self.declared.extend([owner, owner, OWNED_CONFIG_MAP, OWNED_CONFIG_MAP]);
        if self.chance(25) { vec![owner, "web"] } else { vec![owner] }
    }

    /// The Namespace, and some of the objects that this history is about.
    fn some_objects(&mut self, percent: u32) -> Vec<&'static str> {
        let mut objects = vec![NAMESPACE];
        for name in names() {
            let occurs = match name {
                MOUNTED => true,
                OWNED_SECRET => self.declared.contains(&OWNED_CONFIG_MAP),
                _ => self.declared.contains(&name),
            };
            if occurs && self.chance(if name == OPERATOR { percent.max(50) } else { percent }) {
                objects.push(name);
            }
        }
        objects
    }

    fn start(&mut self) -> BTreeMap<&'static str, BTreeMap<&'static str, &'static str>> {
        let mut start = BTreeMap::new();
        for cluster in CLUSTERS {
            if cluster == "blue" || self.chance(60) {
                let (percent, version) = if cluster == "blue" { (90, "1") } else { (20, "old") };
                start.insert(cluster, self.some_objects(percent).into_iter().map(|name| (name, version)).collect());
            }
        }
        start
    }

    fn events(&mut self) -> Vec<(Event, u32, u64)> {
        let lasting = self.chance(25);
        let mut git = Git::default();
        let mut events = Vec::new();
        for _ in 0..self.random.usize(2..14) {
            let tree = git.head();
            let existing: Vec<&str> = tree.keys().copied().collect();
            let some = if existing.is_empty() { None } else { Some(self.pick(&existing)) };
            let event = match (self.random.u32(..100), some) {
                (_, None) | (0..8, _) => Event::Put(self.pick(&PLANS), self.new_plan()),
                (8..36, Some(name)) => Event::Put(name, self.edit(tree[name].clone(), lasting)),
                (36..42, Some(name)) => Event::Remove(name),
                (42..47, Some(name)) => Event::Rename(name, self.pick(&PLANS)),
                (47..57, _) => Event::Revert,
                (57..60, _) => Event::Approve,
                (60..64, Some(name)) => Event::Suspend(name, self.chance(60)),
                (64..70, _) => Event::Outage(self.pick(&["hub", "blue", "blue", "green", "red"]), self.chance(65)),
                (70..75, _) => Event::Sicken(self.pick(&CLUSTERS), self.chance(70)),
                (75..81, _) => Event::Flaky(self.chance(80)),
                (81..85, _) => Event::Drift(self.pick(&CLUSTERS), self.pick(&["settings", MOUNTED]), self.chance(40)),
                (85..95, _) => Event::Crash,
                _ => Event::Settle,
            };
            let is_commit = matches!(event, Event::Put(..) | Event::Remove(_) | Event::Rename(..) | Event::Revert);
            git.apply(&event);
            let event = if is_commit && self.chance(12) { Event::Reviewed(event.into()) } else { event };
            events.push(self.timed(event));
        }
        events
    }

    fn timed(&mut self, event: Event) -> (Event, u32, u64) {
        let most = self.pick(&[10, 60, 150, 400]);
        (event, self.random.u32(..most), self.random.u64(..))
    }

    /// Puts `event` somewhere after the one at `index`, and returns where.
    fn insert_after(&mut self, events: &mut Vec<(Event, u32, u64)>, index: usize, event: Event) -> usize {
        let position = self.random.usize(index + 1..=events.len());
        events.insert(position, self.timed(event));
        position
    }

    fn replace_a_cluster(&mut self, events: &mut Vec<(Event, u32, u64)>) {
        let cluster = self.pick(&CLUSTERS);
        let objects = if self.chance(70) { self.some_objects(50) } else { Vec::new() };
        let replaced = self.insert_after(events, 0, Event::Replace(cluster, objects));
        if self.chance(50) {
            self.insert_after(events, replaced, Event::Approve);
        }
        if self.chance(40) {
            self.insert_after(events, replaced, Event::PointBack(cluster));
        }
    }

    fn lose_a_page(&mut self, events: &mut Vec<(Event, u32, u64)>) {
        let event = Event::LosePage(self.random.usize(..32), self.pick(&[PageLoss::Deleted, PageLoss::Corrupted]));
        let lost = self.insert_after(events, 0, event);
        if self.chance(60) {
            // No tick comes between, so the process cannot write the page back.
            events[lost].1 = 0;
            events.insert(lost + 1, self.timed(Event::Crash));
            if self.chance(50) {
                self.insert_after(events, lost + 1, Event::Approve);
            }
        }
    }
}
