//! How a version goes out: its pauses, its order, and how its source is drained. These types are stored on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{
    spec::{self, Approval, EvictionPolicy, Namespaces, OnFailure, OnTimeout, Scalar, Spec},
    types::Flaw,
    window::Window,
};
use crate::object::{Cluster, PlanName};

const MINUTE: Duration = Duration::from_secs(60);
pub const DEFAULT_HEALTH_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
pub const DURATION_RULE: &str = "give a length of time such as 30s, 10m or 1h30m, up to a year";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// The wave of each target that is not in the first.
    pub waves: BTreeMap<Cluster, u32>,
    pub cutover: Cutover,
    pub windows: Vec<Window>,
    pub depends_on: BTreeSet<PlanName>,
    pub health_timeout: Duration,
    pub on_failure: OnFailure,
    pub eviction: Option<Eviction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cutover {
    pub manual: bool,
    pub delay: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    pub policy: EvictionPolicy,
    pub rate: Rate,
    pub max_unavailable: Share,
    pub local_storage_pods: bool,
    pub volume_claim_pods: bool,
    pub namespaces: Namespaces,
    pub timeout: Duration,
    pub on_timeout: OnTimeout,
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub interval: Duration,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    Count(usize),
    Percent(usize),
}

impl Share {
    /// Rounded down, and never below 1.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
        .max(1)
    }

    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
    }
}

impl Cutover {
    pub fn pauses(self) -> bool {
        self != Self::default()
    }

    pub fn stricter(self, other: Self) -> Self {
        Self { manual: self.manual || other.manual, delay: self.delay.max(other.delay) }
    }
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    let duration = if text == "0" { SignedDuration::ZERO } else { text.parse().ok()? };
    Duration::try_from(duration).ok().filter(|duration| *duration <= LONGEST)
}

pub fn show_duration(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)).replace(' ', "")
}

/// Reads fields, and notes a flaw for each that does not parse.
struct Reader<'a>(&'a mut Vec<Flaw>);

impl Reader<'_> {
    fn read<T>(&mut self, field: Option<&Scalar>, at: &str, parse: fn(&str) -> Option<T>, rule: &str) -> Option<T> {
        let parsed = parse(&field?.text());
        self.require(parsed.is_some(), at, rule);
        parsed
    }

    fn require(&mut self, holds: bool, pointer: &str, message: &str) {
        if !holds {
            self.0.push(Flaw::new(&format!("/spec/{pointer}"), message));
        }
    }

    fn timeout(&mut self, field: Option<&Scalar>, pointer: &str) -> Option<Duration> {
        self.read(field, pointer, |text| parse_duration(text).filter(|time| !time.is_zero()), DURATION_RULE)
    }

    fn window(&mut self, index: usize, window: &spec::Window) -> Option<Window> {
        let duration = self.timeout(Some(&window.duration), &format!("windows/{index}/duration"));
        let zone = window.time_zone.as_deref().unwrap_or("UTC");
        let flawed =
            |(field, message): (&str, String)| self.require(false, &format!("windows/{index}/{field}"), &message);
        Window::new(window.kind, &window.schedule, duration.unwrap_or(MINUTE), zone)
            .map_err(|flaws| flaws.into_iter().for_each(flawed))
            .ok()
    }

    fn eviction(&mut self, eviction: &spec::Eviction) -> Eviction {
        let at = |field: &str| format!("source/eviction/{field}");
        let interval = |text: &str| {
            let qps = text.parse::<f64>().ok().filter(|qps| (1e-4..=1e6).contains(qps))?;
            Some(Duration::from_secs_f64(1.0 / qps))
        };
        let rule = "give a number of pods a second, from 0.0001 up";
        let interval = self.read(eviction.evict_qps.as_ref(), &at("evictQPS"), interval, rule);
        self.require(eviction.evict_burst != Some(0), &at("evictBurst"), "no pod could ever go; give 1 or more");
        let rule = "give a count such as 2, or a percentage such as 25%";
        let share = self.read(eviction.max_unavailable.as_ref(), &at("maxUnavailable"), Share::parse, rule);
        let Namespaces { include, exclude } = &eviction.namespaces;
        self.require(include.is_empty() || exclude.is_empty(), &at("namespaces"), "set either include or exclude");
        Eviction {
            policy: eviction.eviction_policy,
            rate: Rate {
                interval: interval.unwrap_or(Duration::from_millis(100)),
                burst: eviction.evict_burst.unwrap_or(1),
            },
            max_unavailable: share.unwrap_or(Share::Count(1)),
            local_storage_pods: eviction.evict_local_storage_pods,
            volume_claim_pods: !eviction.ignore_pvc_pods,
            namespaces: eviction.namespaces.clone(),
            timeout: self.timeout(eviction.timeout.as_ref(), &at("timeout")).unwrap_or(5 * MINUTE),
            on_timeout: eviction.on_timeout,
        }
    }
}

impl Rollout {
    /// A field that is flawed gets its default.
    pub(super) fn new(spec: &Spec, flaws: &mut Vec<Flaw>) -> Self {
        let mut reader = Reader(flaws);
        let cutover = spec.cutover.clone().unwrap_or_default();
        let delay = reader.read(cutover.delay.as_ref(), "cutover/delay", parse_duration, DURATION_RULE);
        let eviction = spec.source.as_ref().and_then(|source| source.eviction.as_ref());
        let later = spec.targets.iter().filter(|target| target.wave > 0);
        Self {
            waves: later.map(|target| (target.cluster.clone(), target.wave)).collect(),
            cutover: Cutover { manual: cutover.approval == Approval::Manual, delay: delay.unwrap_or_default() },
            windows: spec.windows.iter().enumerate().filter_map(|(i, window)| reader.window(i, window)).collect(),
            depends_on: spec.depends_on.iter().cloned().collect(),
            health_timeout: reader
                .timeout(spec.health_timeout.as_ref(), "healthTimeout")
                .unwrap_or(DEFAULT_HEALTH_TIMEOUT),
            on_failure: spec.on_failure,
            eviction: eviction.map(|eviction| reader.eviction(eviction)),
        }
    }

    pub fn wave(&self, cluster: &Cluster) -> u32 {
        self.waves.get(cluster).copied().unwrap_or(0)
    }
}
