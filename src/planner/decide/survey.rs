//! A survey is a fresh read of a cluster for what depends on an object that is about to be stopped or deleted. This
//! says which objects need one, and what is stored from its answer.

use crate::{
    kinds::{self, Kind},
    object::{FieldManagers, Json, Packed, Uid, marks},
    plan::{Origin, spec::Retire},
    planner::{
        decision::Decision,
        objects::{Goal, ObjectState},
        step::{Action, Edit, Effect, Intent, Op},
    },
    state::{ObjectRecord, Owned},
    world::{Dependent, Live, Purpose, Survey},
};

/// What the object's cluster has to be surveyed for, if anything.
pub fn purpose(decision: &Decision) -> Option<Purpose> {
    let Intent { action, effect: Effect::Write(op) } = decision.intent.as_ref()? else { return None };
    match (action, op) {
        (Action::Retire, Op::Edit(live, Edit::Borrow(_))) if !live.pods.is_stopped() => Some(Purpose::Stop),
        (Action::Retire, Op::Delete(_)) => Some(Purpose::Retire),
        (Action::Delete, Op::Delete(_)) => Some(Purpose::Remove),
        _ => None,
    }
}

/// Whether it is a custom resource that `ScaleToZero` has no way to stop. It is surveyed for pods, to warn of those.
pub fn is_left_running(object: &ObjectState<'_>) -> bool {
    let scales_to_zero =
        object.claims[0].version.source.as_ref().is_some_and(|source| source.retire == Retire::ScaleToZero);
    matches!(object.goal, Goal::Intact)
        && object.kind.is_custom()
        && object.claim().origin == Origin::Declared
        && scales_to_zero
}

/// The answer, if there is one for this incarnation of the object.
pub fn survey<'a>(object: &ObjectState<'a>, purpose: Purpose) -> Option<&'a Survey> {
    let live = object.live()?;
    object.world.surveys.get(object.key).filter(|survey| survey.uid == live.uid && survey.purpose == purpose)
}

pub fn is_unsurveyed(object: &ObjectState<'_>, decision: &Decision) -> bool {
    purpose(decision).is_some_and(|purpose| survey(object, purpose).is_none())
}

/// Adds to `record` what has to be known once the object is down: whose pods to wait for, and what to bring back.
pub fn take_stock(record: &mut ObjectRecord, object: &ObjectState<'_>, live: &Live, purpose: Purpose) {
    if object.kind.pod.is_some() && live.pod().is_none() {
        record.pod_owners.insert(live.uid.clone());
    }
    for dependent in survey(object, purpose).iter().flat_map(|survey| &survey.dependents) {
        note_dependent(record, dependent);
    }
    if purpose != Purpose::Retire {
        return;
    }
    // No survey finds what a plan has deleted already, and that may come back while this object is still away.
    for link in object.world.ledger.links_to(object.key) {
        record.add_link(link.clone());
    }
    // The object may be owned itself, and its owners may have new UIDs by the time that it comes back.
    if !live.owners.is_empty() {
        add_owned(record, Owned::link(&live.object, &live.uid));
    }
}

fn note_dependent(record: &mut ObjectRecord, dependent: &Dependent) {
    let kind = Kind::of(&dependent.id.kind);
    if kind.pod.is_some() && !dependent.may_survive {
        let is_a_pod = dependent.id.kind.is("", "Pod");
        record.pod_owners.insert(if is_a_pod { dependent.owner.clone() } else { dependent.uid.clone() });
    }
    let Some(content) = &dependent.object else { return };
    // No baseline can hold a volume's data. Letting a volume claim go takes an approval instead.
    if kind.holds_data {
        return;
    }
    // What a plan runs has a baseline of its own. Anything else is stored in full even if a plan deletes it too, since
    // that plan may be behind this one, or may change its mind.
    let runs_for_a_plan = content.unpack().label(marks::INSTALLATION).is_some();
    let owned = if runs_for_a_plan { Owned::link(content, &dependent.uid) } else { in_full(content, &dependent.uid) };
    add_owned(record, owned);
}

fn add_owned(record: &mut ObjectRecord, owned: Owned) {
    let id = owned.id();
    match record.owned.iter_mut().find(|earlier| earlier.id() == id) {
        Some(earlier) => *earlier = with_owners_of(earlier, owned),
        None => record.owned.push(owned),
    }
}

/// An object that goes again before it has been linked to all of its owners still belongs to them.
fn with_owners_of(earlier: &Owned, owned: Owned) -> Owned {
    const OWNERS: &str = "/metadata/ownerReferences";
    let mut content = owned.object.unpack();
    let mut owners = content.items(OWNERS).to_vec();
    for owner in earlier.object.unpack().items(OWNERS) {
        if !owners.iter().any(|other| other["kind"] == owner["kind"] && other["name"] == owner["name"]) {
            owners.push(owner.clone());
        }
    }
    content.set(OWNERS, owners);
    Owned { object: Packed::new(content), ..owned }
}

/// Without its status and the like, so that a second survey does not make the record differ.
fn in_full(content: &Packed, uid: &Uid) -> Owned {
    let content = content.unpack();
    let has_run = kinds::has_run(&content);
    let managers = FieldManagers::of(&content).to_remember();
    let mut content = kinds::without_server_fields(content);
    content.set("/metadata/uid", uid.as_str());
    Owned { object: Packed::new(content), link_only: false, has_run, managers }
}
