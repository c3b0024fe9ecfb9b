//! The garbage collector, which works in the background, and the end of a Namespace that has become empty.

use serde_json::Value;

use super::chore::{Chore, Member};
use crate::{
    object::{Json, ObjectId},
    simulator::objects::is_terminating,
};

pub(super) fn chores(member: &Member<'_>) -> Vec<Chore> {
    member.objects.iter().filter_map(|(id, object)| chore(member, id, object)).collect()
}

fn chore(member: &Member<'_>, id: &ObjectId, object: &Value) -> Option<Chore> {
    if is_terminating(object) {
        let is_empty_namespace = id.is_namespace() && member.objects.keys().all(|other| other.namespace != id.name);
        return is_empty_namespace.then(|| Chore::Erase(id.clone()));
    }
    // An owner that has been created again has a new UID, and so does not count. One that is terminating does.
    let exists = |reference: &Value| {
        member.named(reference.text("/name")).is_some_and(|owner| owner.at("/metadata/uid") == reference.at("/uid"))
    };
    let references = object.items("/metadata/ownerReferences");
    if references.iter().all(exists) {
        return None;
    }
    let remaining: Vec<Value> = references.iter().filter(|reference| exists(reference)).cloned().collect();
    if remaining.is_empty() {
        return Some(Chore::Delete(id.clone()));
    }
    let mut pruned = object.clone();
    pruned.set("/metadata/ownerReferences", remaining);
    Some(Chore::Put(pruned))
}
