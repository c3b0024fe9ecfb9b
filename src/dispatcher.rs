//! The built-in dispatcher, for a hub that is not Karmada: it makes each member's object match its Work.
//!
//! It creates, updates and reports, and never deletes. This module only decides; the executor writes.

mod ownership;

use std::sync::Arc;

use serde_json::Value;

use self::ownership::Ownership;
use crate::{
    kinds::{self, Health},
    object::{
        Json, Key, Uid,
        json::{ANNOTATIONS, LABELS, child},
        marks,
    },
    plan::Manifest,
    work::{Applied, Condition, Identifier, ManifestStatus, Own, Shape, Status, Work},
    world::{Live, Owner, Rival, Settings, World},
};

#[derive(Debug)]
pub struct Dispatch {
    pub key: Key,
    pub work: Arc<Work>,
    pub live: Option<Arc<Live>>,
    /// Of the cluster that `live` was seen on.
    pub identity: Option<Uid>,
    /// Write to the member. Otherwise only the Work's status is out of date.
    pub apply: bool,
    /// A write to the member that the status does not show yet.
    pub unreported: Option<Applied>,
}

impl Dispatch {
    /// Its status is likely to change again in a moment.
    pub fn may_wait(&self) -> bool {
        !self.apply && self.live.as_ref().is_some_and(|live| live.health != Health::Healthy)
    }

    /// The size of the objects that it handles.
    pub fn bytes(&self) -> usize {
        let work = self.work.own.as_ref().map_or(0, |own| own.object.size());
        work.max(self.live.as_ref().map_or(0, |live| live.object.size()))
    }
}

/// What `work` needs now, if anything. Unless `allowed`, that is never a write to the member.
pub fn next(world: &World, key: &Key, work: &Arc<Work>, allowed: bool) -> Option<Dispatch> {
    let unreported = world.unreported.get(key).map(|unreported| unreported.applied);
    let seen = world.members.seen(key);
    if !seen.is_known() {
        return None;
    }
    let own = work.own.as_ref()?;
    let live = seen.live();
    let still_holds = || with_a_new_fingerprint(unreported.or(own.status.applied)?, own, live?);
    let unreported = still_holds().or(unreported);
    let last_applied = unreported.or(own.status.applied);
    let is_in_step = live.is_some_and(|live| live.terminating || last_applied == Some(applied(own, live)));
    // A Work with no shape has been edited by someone, and the planner has to put it right first.
    let apply = allowed
        && !own.suspended
        && !is_in_step
        && own.shape.is_some()
        && refusal(own, live.map(Arc::as_ref)).is_none();
    let stale = || own.is_a_draft || status(key, own, live.map(Arc::as_ref), unreported.map(Ok), "") != own.status;
    (apply || stale()).then(|| Dispatch {
        key: key.clone(),
        work: work.clone(),
        live: live.cloned(),
        identity: world.identities.get(&key.cluster).cloned(),
        apply,
        unreported,
    })
}

/// An object's fingerprint also changes without drift: when the member adds a field, or when the object comes to be
/// read in another API version. This returns the new one then, so that only the status is updated.
fn with_a_new_fingerprint(old: Applied, own: &Own, live: &Live) -> Option<Applied> {
    let now = applied(own, live);
    let has_this_manifest = old.manifest == now.manifest && live.is_marked() && live.applied == own.digest;
    (has_this_manifest && old != now && !has_drifted(old, own, live)).then_some(now)
}

/// Whether someone has edited the object since `last` was applied, other than in the member's own fields.
pub fn has_drifted(last: Applied, own: &Own, live: &Live) -> bool {
    last.is_outdated_by(applied(own, live)) && !is_intact(own, live)
}

/// Whether the object has all that its Work declares, and no hand edit. If admission rewrites a declared field, the
/// answer is always no. That costs a write which changes nothing, and the fingerprint then shows that all is well.
pub fn is_intact(own: &Own, live: &Live) -> bool {
    let Some(shape) = &own.shape else { return false };
    if live.managers.is_empty() || live.api_version != own.api_version {
        return false;
    }
    let update = Update::new(own.manifest(), &shape.members_fields, live);
    Ownership::new(&update.declared, live).is_intact(&update.wanted)
}

/// Whether the write that made `stored` of `before` was a takeover that did more than add our marks.
pub fn has_overwritten(before: &Live, stored: &Live) -> bool {
    if before.is_marked() {
        return false;
    }
    let mut unmarked = kinds::without_server_fields(stored.object.unpack());
    marks::strip(&mut unmarked);
    unmarked != before.original().unpack()
}

/// Who has undone a part of the Work's manifest, if that is how `before` has become `live`.
pub fn rival(own: &Own, before: &Live, live: &Live) -> Option<Rival> {
    let shape = own.shape.as_ref()?;
    let was_applied = before.uid == live.uid && before.applied == own.digest && live.applied == own.digest;
    if !was_applied || before.fingerprint == live.fingerprint || live.api_version != own.api_version {
        return None;
    }
    let update = Update::new(own.manifest(), &shape.members_fields, live);
    let rival = Ownership::new(&update.declared, live).rival(&update.wanted)?;
    Some(Rival { name_and_field: rival.name_and_field.or_else(|| edited_label_or_annotation(&update.wanted, live)) })
}

/// With who has set it.
fn edited_label_or_annotation(wanted: &Value, live: &Live) -> Option<(String, String)> {
    let object = live.object.unpack();
    let mut fields =
        [LABELS, ANNOTATIONS].into_iter().flat_map(|map| wanted.fields(map).map(move |(key, _)| child(map, key)));
    let edited = fields.find(|field| object.has(field) && object.at(field) != wanted.at(field))?;
    Some((live.writer(Some(&edited))?, edited))
}

/// The JSON pointers of the fields that other controllers have added to `live`.
pub fn additions(manifest: &Value, live: &Live) -> Vec<String> {
    Ownership::new(manifest, live).additions()
}

pub fn applied(own: &Own, live: &Live) -> Applied {
    Applied {
        manifest: own.manifest_digest,
        fingerprint: live.fingerprint,
        converted: live.api_version != own.api_version,
    }
}

fn refusal(own: &Own, live: Option<&Live>) -> Option<&'static str> {
    let overwrite = own.shape.as_ref().is_some_and(|shape| shape.overwrite);
    match live?.owner {
        Owner::Us => None,
        Owner::Nobody | Owner::Retained if overwrite || own.suspended => None,
        _ => Some("it already exists, and the Work does not say to overwrite it"),
    }
}

/// A manifest, as it bears on an object that exists.
struct Update {
    /// The manifest, with the member's values in the fields that are left to it.
    wanted: Value,
    /// The manifest without those fields.
    declared: Value,
}

impl Update {
    fn new(manifest: Value, members_fields: &[String], live: &Live) -> Self {
        let object = live.object.unpack();
        let mut wanted = manifest.clone();
        kinds::carry_over(&mut wanted, &object, members_fields);
        let mut declared = manifest;
        for field in members_fields {
            declared.at_mut(field).map(Value::take);
        }
        Self { wanted: kinds::merge(wanted, &object), declared }
    }
}

/// What to send to the member: the manifest, with what the member owns of `live` kept. That includes `members_fields`,
/// whatever the manifest says of them.
pub fn replacement(mut manifest: Value, members_fields: &[String], live: Option<&Live>) -> Value {
    // Like Karmada, note which labels and annotations the manifest sets. When a later manifest drops one, it can then
    // be told from those that the member has added. The list of annotations includes its own key.
    let keys =
        |object: &Value, map: &str| object.fields(map).map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(",");
    manifest.set_annotation(marks::MANAGED_LABELS, keys(&manifest, LABELS));
    manifest.set_annotation(marks::MANAGED_ANNOTATIONS, "");
    manifest.set_annotation(marks::MANAGED_ANNOTATIONS, keys(&manifest, ANNOTATIONS));
    let Some(live) = live else { return manifest };
    let Update { mut wanted, declared } = Update::new(manifest, members_fields, live);
    Ownership::new(&declared, live).complete(&mut wanted);
    wanted
}

/// What the hub's dispatcher would send for a Work that does not exist yet.
pub fn preview(key: &Key, manifest: &Manifest, shape: &Shape, live: Option<&Live>, settings: &Settings) -> Value {
    let work = shape.build(shape.content(manifest), &key.cluster, "", &settings.installation);
    let manifest = work.at("/spec/workload/manifests/0").clone();
    match live {
        // Karmada does not look at who owns a field.
        Some(live) if settings.karmada => Update::new(manifest, &shape.members_fields, live).wanted,
        _ => replacement(manifest, &shape.members_fields, live),
    }
}

/// The Work's status, after an `attempt` to apply it or without one.
pub fn status(key: &Key, own: &Own, live: Option<&Live>, attempt: Option<Result<Applied, &str>>, now: &str) -> Status {
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = own.status.condition(kind).filter(|old| &*old.status == status);
        let last_transition_time = unchanged.map_or(now, |old| &old.last_transition_time).into();
        Condition {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time,
        }
    };
    let applied = match attempt.or(refusal(own, live).map(Err)) {
        Some(Ok(_)) => Some(condition("Applied", true, "AppliedSuccessful", "")),
        Some(Err(why)) => Some(condition("Applied", false, "AppliedFailed", why)),
        None => own.status.condition("Applied").cloned(),
    };
    // Every field costs the hub time, so this condition is there only once the Work has been suspended.
    let dispatching = if own.suspended {
        Some(condition("Dispatching", false, "SuspendDispatching", "Nothing is written to the member."))
    } else if own.status.condition("Dispatching").is_some() {
        Some(condition("Dispatching", true, "Dispatching", ""))
    } else {
        None
    };
    let reflected = live.filter(|live| live.is_marked()).map(|live| {
        let identifier = Identifier {
            ordinal: 0,
            group: key.id.kind.group.clone(),
            version: own.api_version.rsplit('/').next().unwrap_or_default().into(),
            kind: key.id.kind.kind.clone(),
            namespace: key.id.namespace.clone(),
            name: key.id.name.clone(),
        };
        let health = if live.health == Health::Healthy { "Healthy" } else { "Unhealthy" };
        ManifestStatus { identifier, health: health.into(), status: live.summary.clone() }
    });
    Status {
        conditions: applied.into_iter().chain(dispatching).collect(),
        manifest_statuses: reflected.into_iter().collect(),
        applied: attempt.and_then(Result::ok).or(own.status.applied),
        dropped: own.status.dropped.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_takeover_overwrites_only_if_it_changes_more_than_the_marks() {
        let original = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"b": "c"}});
        let before = Live::new(original.clone(), "here");
        let taken_over = |field: &str, value: &str| {
            let mut object = original.clone();
            object.set_label(marks::INSTALLATION, "here");
            object.set(field, value);
            Live::new(replacement(object, &[], None), "here")
        };
        assert!(!has_overwritten(&before, &taken_over("/metadata/resourceVersion", "2")));
        assert!(has_overwritten(&before, &taken_over("/data/b", "new")));
        assert!(has_overwritten(&before, &taken_over("/metadata/labels/team", "new")));
        assert!(!has_overwritten(&taken_over("/data/b", "old"), &taken_over("/data/b", "new")));
    }
}
