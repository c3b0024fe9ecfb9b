//! The controllers of a route and of Jobs.

use serde_json::{Value, json};

use super::chore::{Chore, Member};
use crate::object::Json;

/// `served` is what the oracle goes by: the weights that the proxy has taken in.
pub(super) fn chores(member: &Member<'_>, jobs_fail: bool) -> Vec<Chore> {
    let accept = |route: &Value| {
        let accepted =
            json!({"type": "Accepted", "status": "True", "observedGeneration": route.at("/metadata/generation")});
        let parents = json!([{"parentRef": route.at("/spec/parentRefs/0"), "conditions": [accepted]}]);
        Chore::set_status(route, json!({"parents": parents, "served": route.at("/spec/rules/0/backendRefs")}))
    };
    let end = |job: &Value| {
        let condition = json!({"type": if jobs_fail { "Failed" } else { "Complete" }, "status": "True"});
        Chore::set_status(job, json!({"conditions": [condition]})).filter(|_| !job.has("/status"))
    };
    let routes = member.all("HTTPRoute").into_iter().filter_map(accept);
    routes.chain(member.all("Job").into_iter().filter_map(end)).collect()
}
