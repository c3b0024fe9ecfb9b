//! The widget's operator. It acts only while its Deployment serves, so without it a status goes stale and a
//! finalizer stays.

use serde_json::json;

use super::chore::{Chore, Member};
use crate::{
    object::{Json, ObjectId},
    simulator::objects::{BROKEN, OPERATOR, WIDGET, is_terminating, serves},
};

const FINALIZER: &str = "example.com/clean-up";

pub(super) fn chore(member: &Member<'_>) -> Option<Chore> {
    let widget = member.named(WIDGET)?;
    if !member.named(OPERATOR).is_some_and(serves) {
        return None;
    }
    // Its finalizer is the only one, so taking that off ends the widget.
    if is_terminating(widget) {
        return Some(Chore::Erase(ObjectId::of(widget)));
    }
    if widget.items("/metadata/finalizers").is_empty() {
        let mut widget = widget.clone();
        widget.set("/metadata/finalizers", json!([FINALIZER]));
        return Some(Chore::Put(widget));
    }
    // As with a Deployment, a broken version stalls, and leaves running what was there.
    let stalled = widget.text("/spec/version") == BROKEN;
    let ready = !stalled || widget.condition_is("Ready") == Some(true);
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }});
    let status = json!({
        "observedGeneration": widget.at("/metadata/generation"),
        "conditions": [condition("Ready", ready), condition("Stalled", stalled)],
    });
    Chore::set_status(widget, status)
}
