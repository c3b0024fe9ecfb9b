//! Brings a ledger page of an earlier format up to [`FORMAT`] as it is read. It is stored so when it next changes.
//!
//! A new field whose default is right for old state needs nothing here. Any other change to what is stored is a
//! step in [`STEPS`]. Either way the format goes up once in each release that changes it, so that an earlier release
//! refuses the page, and cannot write it back without the fields that it does not know.

use serde_json::{Value, json};

use super::format::FORMAT;
use crate::object::Json;

/// The first turns format 1 into format 2, and so on.
const STEPS: [fn(&mut Value); FORMAT as usize - 1] = [wait_for_the_pods_of_a_retiring_workload];

pub fn page(page: &mut Value, stored_format: u32) {
    for step in STEPS.iter().skip(stored_format.saturating_sub(1) as usize) {
        step(page);
    }
}

/// Format 1 did not note whose pods must go. A workload that was being retired at the upgrade still has some.
fn wait_for_the_pods_of_a_retiring_workload(page: &mut Value) {
    let Some(records) = page.at_mut("/entries").and_then(Value::as_object_mut) else { return };
    for record in records.values_mut() {
        let retiring = matches!(record.text("/aim"), "Stop" | "Delete") && !record.flag("/reached");
        if retiring && record.flag("/wasRunning") && record.has("/uid") {
            record.set("/podOwners", json!([record.at("/uid")]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_workload_in_mid_retirement_gains_pods_to_wait_for() {
        let record = |reached: bool| json!({"aim": "Stop", "reached": reached, "wasRunning": true, "uid": "u"});
        let stored = json!({"entries": {"retiring": record(false), "retired": record(true)}});
        let mut upgraded = stored.clone();
        page(&mut upgraded, FORMAT);
        assert_eq!(upgraded, stored);
        page(&mut upgraded, 1);
        assert_eq!(upgraded["entries"]["retiring"]["podOwners"], json!(["u"]));
        assert_eq!(upgraded["entries"]["retired"], record(true));
    }
}
