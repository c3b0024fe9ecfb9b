//! One plan's objects as the checks see them, beside what has been read of the clusters.

use std::{borrow::Cow, ops::Deref};

use serde_json::Value;

use super::reading::{Listed, Reading, Source};
use crate::{
    api::Error,
    kinds::{neighbour::Neighbour, pods},
    object::{Cluster, GroupKind, Json, ObjectId, marks},
    plan::Manifest,
    state::{Check, Finding, Severity},
    world::{Arrival, Found, Incoming, Moment},
};

pub const WITHHELD: &str = "the cause is withheld, since it may quote what SOPS has decrypted";

pub struct Case<'a> {
    pub reading: &'a Reading,
    pub incoming: &'a Incoming,
    pub target: &'a Cluster,
    pub objects: Vec<Object<'a>>,
}

pub struct Object<'a> {
    arrival: &'a Arrival,
    pub id: &'a ObjectId,
    /// Without the data of a ConfigMap or a Secret, since all of a plan's data together may not fit in memory.
    pub content: Value,
}

impl Deref for Object<'_> {
    type Target = Arrival;

    fn deref(&self) -> &Arrival {
        self.arrival
    }
}

impl Object<'_> {
    /// Its content, with the data if it is a ConfigMap.
    pub fn with_its_settings(&self) -> Cow<'_, Value> {
        if self.id.kind.is("", "ConfigMap") {
            Cow::Owned(self.manifest.object.unpack())
        } else {
            Cow::Borrowed(&self.content)
        }
    }

    /// One of its pods, unless those are known to run.
    pub fn untried_pod(&self) -> Option<Value> {
        pods::pod_of(&self.content).filter(|_| !self.is_running)
    }
}

impl<'a> Case<'a> {
    pub fn new(reading: &'a Reading, incoming: &'a Incoming) -> Self {
        let object = |arrival: &'a Arrival| {
            let mut content = arrival.manifest.object.unpack();
            for data in ["/data", "/binaryData", "/stringData"] {
                content.unset(data);
            }
            Object { arrival, id: &arrival.manifest.id, content }
        };
        Self { reading, incoming, target: &reading.target, objects: incoming.objects.iter().map(object).collect() }
    }

    pub fn own(&self, id: &ObjectId) -> Option<&Object<'a>> {
        self.objects.iter().find(|object| object.id == id)
    }

    pub fn source(&self) -> Option<(&'a Cluster, &'a Source)> {
        self.reading.sources.get_key_value(self.incoming.source.as_ref()?)
    }

    /// The target's objects of a kind. If they could not be read, `found` says that `check` was not run.
    pub fn listed(&self, kind: &GroupKind, check: Check, found: &mut Found) -> Option<&'a Listed> {
        let listed = self.reading.lists.get(kind)?.as_ref();
        listed.inspect_err(|error| self.could_not_read(check, error, found)).ok()
    }

    pub fn could_not_read(&self, check: Check, error: &Error, found: &mut Found) {
        found.findings.push(Finding::not_run(check, self.target, error));
        found.is_incomplete |= error.may_pass();
    }

    /// The objects of a kind that this plan or another is to put on the target.
    pub fn coming(&self, kind: Neighbour) -> impl Iterator<Item = (&'a ObjectId, &'a Manifest)> {
        let every = ObjectId::every(kind.kind(), "");
        let all = self.reading.coming.range(every.clone()..).take_while(move |(id, _)| every.covers(id));
        all.filter_map(|(id, manifest)| Some((id, manifest.as_ref()?)))
    }

    /// Whether the object may be counted on, though it is not on the target yet.
    pub fn is_brought(&self, id: &ObjectId, found: &mut Found) -> bool {
        if self.own(id).is_some() {
            return true;
        }
        let by_another = self.incoming.moment == Moment::BeforeTheFirstWrite && self.reading.coming.contains_key(id);
        found.is_provisional |= by_another;
        by_another
    }

    /// A workload that is declared as stopped starts no pod, so nothing of it is certain to fail.
    pub fn blocker(&self, check: Check, object: &Object<'_>, message: String) -> Finding {
        let severity = if object.manifest.stopped { Severity::Warning } else { Severity::Blocker };
        self.finding(severity, check, object, message)
    }

    pub fn warning(&self, check: Check, object: &Object<'_>, message: String) -> Finding {
        self.finding(Severity::Warning, check, object, message)
    }

    fn finding(&self, severity: Severity, check: Check, object: &Object<'_>, mut message: String) -> Finding {
        // An object's kind is never encrypted. Any other field may be, and a message may quote it.
        if marks::holds_a_secret(&object.content)
            && !matches!(check, Check::ApiVersion | Check::CustomResourceDefinition)
        {
            message = format!("{WITHHELD}; compare its manifest with what {} has and admits", self.target);
        }
        Finding::new(severity, check, object.id.on(self.target), message)
    }
}
