//! Everything that the planner may know: Git, the hub's state, and what watches have seen of the clusters.

mod checks;
mod copies;
mod detail;
mod fights;
mod live;
mod members;
mod mirror;
mod pod;
mod preflight;
mod survey;
mod trust;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;

use self::detail::is_a_refusal;
pub use self::{
    checks::{CheckId, Reading},
    copies::{Answer, Copies, CopyProgress, CopyResult},
    fights::{Fights, Rival},
    live::{Live, Owner},
    members::{Members, Outage, Seen},
    mirror::{Mirror, Works},
    pod::{Pod, SoftMark},
    preflight::{Arrival, Found, Incoming, Moment, Preflight, PreflightRequest},
    survey::{Dependent, Purpose, Subject, Survey},
};
use crate::{
    head::Head,
    kinds::Scale,
    object::{Cluster, Digest, GroupKind, Json, Key, Name, ObjectId, PlanName, Uid},
    plan::Version,
    state::{Ledger, Migration, migration::Controls},
    work::{self, Applied, Work},
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The state namespace, which also names the installation.
    pub installation: String,
    /// Karmada dispatches the Works, and not this process.
    pub karmada: bool,
    pub max_removals: usize,
    /// The prefixes under which a check may have a `url`.
    pub check_urls: Vec<String>,
}

impl Settings {
    /// A prefix ends where a part of the URL does, so `https://shop.example` does not cover `https://shop.example.org`.
    pub fn allows_check_url(&self, url: &str) -> bool {
        let ends_a_part =
            |prefix: &str, rest: &str| prefix.ends_with('/') || rest.is_empty() || rest.starts_with(['/', '?']);
        self.check_urls.iter().any(|prefix| url.strip_prefix(prefix).is_some_and(|rest| ends_a_part(prefix, rest)))
    }
}

/// An API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Hub,
    Member(Cluster),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Hub => f.write_str("the hub"),
            Self::Member(cluster) => cluster.fmt(f),
        }
    }
}

/// Why the last write for an object failed. The message holds no Secret's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    /// The server understood and said no, so trying again is unlikely to help.
    pub refused: bool,
    /// The write was made, and something took our marks off it.
    pub stripped: bool,
}

/// A write that has been made, where the object itself cannot show that. After a restart it is simply made again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// An object whose marks never stayed on it has been restored or released.
    Unmarked,
    /// What the object owned is back, and is linked to it if it had this UID by then.
    OwnedRestored(Option<Uid>),
}

/// A write to a member that the Work's status does not show yet. That waits until the object is healthy, so that one
/// write to the hub does for two.
#[derive(Clone, Copy, Debug)]
pub struct Unreported {
    pub applied: Applied,
    /// In the controller's time. The status is written then, even if the object is still unhealthy.
    pub until: Duration,
}

/// What a member said to a dry run of a takeover.
#[derive(Clone, Debug)]
pub struct DryRunResult {
    /// The digests of the manifest, and of the object that it was to replace.
    pub of: (Digest, Digest),
    pub refusal: Option<String>,
    pub at: Timestamp,
}

/// What a watch, a read or a write has shown of one object at one revision.
#[derive(Debug)]
pub enum Sighting {
    Member(Key, u64, Option<Arc<Live>>),
    Work(ObjectId, u64, Option<Arc<Work>>),
    Migration(PlanName, u64, Option<Arc<Migration>>),
    /// A Secret of the ledger was written or deleted at this revision.
    Ledger(Name, u64),
    /// A replica that is standing by has been told of a push.
    Push,
}

/// What a deletion has removed. The answer to one has no revision.
#[derive(Debug)]
pub enum Gone {
    Member(Key, Uid),
    Work(Arc<Work>),
}

impl Sighting {
    /// None for an object that is not mirrored.
    pub fn new(place: &Place, id: &ObjectId, revision: u64, object: Option<Value>, installation: &str) -> Option<Self> {
        if *place == Place::Hub && id.is_secret() {
            let revision = object.as_ref().map_or(revision, Json::revision);
            return id.name.starts_with(crate::state::INDEX).then(|| Self::Ledger(id.name.clone(), revision));
        }
        // A list's revision may be later than the object's own. The object was still like this at that later one.
        let revision = object.as_ref().map_or(0, Json::revision).max(revision);
        match place {
            // A busy namespace has thousands of Events, and only these say anything.
            Place::Member(_)
                if id.kind.is("", "Event") && object.as_ref().is_some_and(|event| !is_a_refusal(event)) =>
            {
                None
            }
            Place::Member(cluster) => Some(Self::Member(
                id.on(cluster),
                revision,
                object.map(|object| Live::new(object, installation).into()),
            )),
            Place::Hub if &*id.kind.kind == work::KIND => Some(Self::Work(
                id.clone(),
                revision,
                object.and_then(|work| Work::parse(work, installation)).map(Arc::new),
            )),
            Place::Hub if &*id.kind.kind == crate::state::migration::KIND => Some(Self::Migration(
                (*id.name).into(),
                revision,
                object.as_ref().and_then(Migration::parse).map(Arc::new),
            )),
            Place::Hub => (&*id.name == crate::state::PUSH).then_some(Self::Push),
        }
    }
}

#[derive(Debug)]
pub struct World {
    pub settings: Settings,
    pub now: Timestamp,
    /// None until Git has been read. Plans then stay as the ledger has them.
    pub head: Option<Arc<Head>>,
    pub ledger: Ledger,
    pub works: Works,
    pub migrations: Mirror<PlanName, Migration>,
    pub members: Members,
    /// Whether a Karmada hub serves a custom kind, by API version and kind.
    pub hub_serves: BTreeMap<(Arc<str>, Name), bool>,
    /// Objects that have been read afresh since the last write for them.
    pub confirmed: BTreeSet<Key>,
    /// What the built-in dispatcher has applied, where the Work's status does not say so yet.
    pub unreported: HashMap<Key, Unreported>,
    pub failures: BTreeMap<Key, Failure>,
    pub fights: Fights,
    pub dry_runs: BTreeMap<Key, DryRunResult>,
    pub surveys: BTreeMap<Key, Survey>,
    /// By plan and target.
    pub preflights: BTreeMap<PlanName, BTreeMap<Cluster, Box<Preflight>>>,
    pub receipts: BTreeMap<Key, Receipt>,
    pub copies: Copies,
    pub checks: BTreeMap<CheckId, Reading>,
    /// The end of the log of each hook's Job that has failed.
    pub hook_logs: BTreeMap<Key, String>,
    /// The cluster that each name leads to now. It is known before any of that cluster's objects is.
    pub identities: BTreeMap<Cluster, Uid>,
    /// The custom kinds that have a scale subresource. That too is known before any object of the kind is.
    pub scales: BTreeMap<(Cluster, GroupKind), Scale>,
}

impl World {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            head: None,
            ledger: Ledger::default(),
            works: Works::default(),
            migrations: Mirror::default(),
            members: Members::default(),
            hub_serves: BTreeMap::new(),
            confirmed: BTreeSet::new(),
            unreported: HashMap::new(),
            failures: BTreeMap::new(),
            fights: Fights::default(),
            dry_runs: BTreeMap::new(),
            surveys: BTreeMap::new(),
            preflights: BTreeMap::new(),
            receipts: BTreeMap::new(),
            copies: Copies::default(),
            checks: BTreeMap::new(),
            hook_logs: BTreeMap::new(),
            identities: BTreeMap::new(),
            scales: BTreeMap::new(),
            now: Timestamp::UNIX_EPOCH,
        }
    }

    /// Whether this revision, or a later one, is known already. A watch repeats what each of our own writes has shown.
    pub fn has_seen(&self, sighting: &Sighting) -> bool {
        match sighting {
            Sighting::Member(key, revision, Some(_)) => self.members.revision(key) >= Some(*revision),
            Sighting::Work(id, revision, Some(_)) => self.works.by_id.revision(id) >= Some(*revision),
            Sighting::Migration(plan, revision, Some(_)) => self.migrations.revision(plan) >= Some(*revision),
            _ => false,
        }
    }

    /// Its absence, just after it was last seen. None if a watch has shown something newer already.
    pub fn sighting_of(&self, gone: Gone) -> Option<Sighting> {
        match gone {
            Gone::Member(key, uid) => {
                self.members.seen(&key).live().filter(|live| live.uid == uid)?;
                let last_seen = self.members.revision(&key)?;
                Some(Sighting::Member(key, last_seen.saturating_add(1), None))
            }
            Gone::Work(work) => {
                let id = work::id(&work.cluster, &work.name);
                self.works.by_id.get(&id).filter(|known| Arc::ptr_eq(known, &work))?;
                let last_seen = self.works.by_id.revision(&id)?;
                Some(Sighting::Work(id, last_seen.saturating_add(1), None))
            }
        }
    }

    pub fn see(&mut self, sighting: Sighting) {
        match sighting {
            Sighting::Member(key, revision, live) => self.members.put(key, revision, live),
            Sighting::Work(id, revision, work) => self.works.put(id, revision, work),
            Sighting::Migration(name, revision, migration) => drop(self.migrations.put(name, revision, migration)),
            Sighting::Ledger(..) | Sighting::Push => {}
        }
    }

    /// Takes in a complete list of `ids`: those that are not among `found` are absent.
    pub fn listed(&mut self, place: &Place, ids: &[ObjectId], revision: u64, found: Vec<Sighting>) {
        // All are marked absent first. What the list found has its revision, and so replaces that.
        match place {
            Place::Member(cluster) => ids.iter().for_each(|id| self.members.sweep(&id.on(cluster), revision)),
            Place::Hub if ids.iter().any(|id| &*id.kind.kind == work::KIND) => self.works.sweep(revision),
            Place::Hub => self.migrations.sweep(revision),
        }
        found.into_iter().for_each(|sighting| self.see(sighting));
    }

    /// The watch of `ids` has failed, so what was known of them no longer counts.
    pub fn lose(&mut self, place: &Place, ids: &[ObjectId], outage: &Arc<Outage>) {
        match place {
            Place::Member(cluster) => ids.iter().for_each(|id| self.members.lose(&id.on(cluster), outage)),
            Place::Hub if ids.iter().any(|id| &*id.kind.kind == work::KIND) => self.works = Works::default(),
            Place::Hub => self.migrations.lose(),
        }
    }

    /// Nothing can be planned until this holds: a Work that is not known may still be dispatched.
    pub fn knows_the_hub(&self) -> bool {
        self.works.by_id.is_listed() && self.migrations.is_listed()
    }

    /// Of each plan, the version at the head, or else the one in force.
    pub fn versions(&self) -> Vec<Arc<Version>> {
        let records = self.ledger.plan_records();
        let in_force = records.iter().map(|(plan, record)| (plan, &record.version));
        let at_the_head = self.head.iter().flat_map(|head| head.catalog.versions());
        BTreeMap::from_iter(in_force.chain(at_the_head)).into_values().cloned().collect()
    }

    pub fn scale(&self, key: &Key) -> Option<&Scale> {
        if self.scales.is_empty() {
            return None;
        }
        self.scales.get(&(key.cluster.clone(), key.id.kind.clone()))
    }

    pub fn controls(&self, plan: &PlanName) -> &Controls {
        static NONE: Controls = Controls { suspended: false, approved: Vec::new(), abandoned: Vec::new() };
        self.migrations.get(plan).map_or(&NONE, |migration| &migration.spec)
    }
}
