//! `baselines`: what the hub has stored for a plan, so that a person can always restore it by hand.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    args::{Common, Output},
    exit::{ERROR, OK},
    hub,
    output::{complain, print, print_json, tell},
};
use crate::{
    api::Kube,
    executor::store,
    kinds::weights::OldWeight,
    object::{Cluster, Json, Key, ObjectId, Packed, PlanName, borrowed::Stamp},
    plan::yaml,
    planner,
    report::mask,
    state::{Baseline, Ledger, ObjectRecord},
};

#[derive(Serialize)]
struct Stored<'a> {
    cluster: &'a Cluster,
    taken: Timestamp,
    /// `object` is a merge patch, with only the fields that stopping or pausing it changed.
    partial: bool,
    object: Value,
}

/// A route's weights are items of lists, which no merge patch can name.
#[derive(Serialize)]
struct StoredWeights<'a> {
    cluster: &'a Cluster,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    /// By JSON pointer. Null means that it was not set.
    fields: BTreeMap<&'a str, &'a Value>,
}

pub async fn baselines(common: &Common, plan: &PlanName, cluster: Option<&Cluster>, show_secrets: bool) -> Result<u8> {
    let json = common.output != Output::Yaml && common.wants_json()?;
    let api = Kube::connect(&common.access()).await?;
    let (ledger, _) = store::load(&api, &common.state_namespace).await.context("reading the hub")?;
    let records = object_records_of(&ledger, plan).with_context(|| hub::unknown(plan, &common.state_namespace))?;
    let wanted = records.into_iter().filter(|(key, _)| cluster.is_none_or(|cluster| key.cluster == *cluster));
    let wanted: Vec<_> = wanted.collect();
    let weights: Vec<StoredWeights<'_>> = wanted.iter().filter_map(|(key, record)| weights_in(key, record)).collect();
    let mut baselines: Vec<Stored<'_>> =
        wanted.into_iter().flat_map(|(key, record)| stored_in(&ledger, key, record)).collect();
    if !show_secrets {
        for stored in &mut baselines {
            let key = ObjectId::of(&stored.object).on(stored.cluster);
            let decrypted = ledger.object_record(&key).into_iter().flat_map(|record| record.hidden_fields.clone());
            let decrypted = Vec::from_iter(decrypted);
            mask::pair(&mut stored.object, &mut Value::Null, &decrypted);
        }
    }
    if json {
        print_json(&json!({"plan": plan, "baselines": baselines, "weights": weights}))?;
    } else if baselines.is_empty() && weights.is_empty() {
        tell("Nothing was overwritten, stopped or deleted.");
    } else {
        print(weights.iter().map(comment).collect::<String>());
        print(baselines.iter().map(document).collect::<Result<Vec<_>>>()?.join("---\n"));
    }
    let damage = ledger.damage();
    damage.iter().for_each(|damage| complain(format!("{damage}, so there may be more; restore it from a backup")));
    Ok(if damage.is_empty() { OK } else { ERROR })
}

/// The records of a plan's objects. None if there is no such plan. If the plan's own record is lost, this returns those
/// that no plan claims, since its objects are among them.
fn object_records_of<'a>(ledger: &'a Ledger, plan: &PlanName) -> Option<BTreeMap<&'a Key, &'a ObjectRecord>> {
    let records = ledger.object_records().map(|(key, record)| (key, &**record));
    if let Some(record) = ledger.plan_record(plan) {
        let claimed: BTreeSet<&Key> = record.claims().map(|(key, _)| key).collect();
        return Some(records.filter(|(key, _)| claimed.contains(key)).collect());
    }
    let claimed = ledger.claimed_keys();
    ledger.has_lost_plan_record(plan).then(|| records.filter(|(key, _)| !claimed.contains(key)).collect())
}

fn stored_in<'a>(ledger: &Ledger, key: &'a Key, record: &ObjectRecord) -> Vec<Stored<'a>> {
    let stored = |partial, object| Stored { cluster: &key.cluster, taken: record.taken, partial, object };
    let whole = |object: &Packed| stored(false, planner::as_manifest(object));
    let partial = |stamp: &Stamp| {
        let id = &key.id;
        let metadata = json!({"name": id.name, "namespace": id.namespace});
        let mut patch = json!({"apiVersion": record.api_version, "kind": id.kind.kind, "metadata": metadata});
        stamp.fields.iter().for_each(|(field, old)| patch.set(field, old.clone()));
        stored(true, patch)
    };
    let paused = record.paused.as_ref().map(|paused| partial(&paused.stamp));
    let own = match &record.baseline {
        Baseline::Whole { object, .. } => Some(whole(object)),
        Baseline::Fields(stamp) => Some(partial(stamp)),
        Baseline::Absent | Baseline::Intact | Baseline::Lost => None,
    };
    own.into_iter().chain(paused).chain(ledger.stored_only_with(key).map(|owned| whole(&owned.object))).collect()
}

fn document(Stored { cluster, taken, partial, object }: &Stored<'_>) -> Result<String> {
    let note = if *partial { " Only the fields that were changed, for `kubectl patch --type merge`." } else { "" };
    Ok(format!("# On {cluster}, stored at {taken}.{note}\n{}", yaml::write(object)?))
}

fn weights_in<'a>(Key { cluster, id }: &'a Key, record: &'a ObjectRecord) -> Option<StoredWeights<'a>> {
    let fields: BTreeMap<_, _> = record.weights.0.iter().flat_map(OldWeight::as_it_was).collect();
    (!fields.is_empty()).then(|| StoredWeights {
        cluster,
        kind: &id.kind.kind,
        namespace: &id.namespace,
        name: &id.name,
        fields,
    })
}

fn comment(StoredWeights { cluster, kind, namespace, name, fields }: &StoredWeights<'_>) -> String {
    let title =
        format!("On {cluster}, {kind} {} had these weights:", [*namespace, *name].join("/").trim_start_matches('/'));
    let lines = fields.iter().map(|(pointer, value)| format!("  {pointer}: {value}"));
    [title].into_iter().chain(lines).map(|line| format!("# {}\n", line.replace(char::is_control, " "))).collect()
}
