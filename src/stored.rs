//! What each stored format wrote must open whole. The files in `tests/stored` never change.

use std::{fs, io::Read, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    git::{Checkout, Location},
    object::Json,
    plan::Reader,
    state::page::PageSecret,
    state::{Ledger, Migration, history::Archive},
    work::Work,
    world::Live,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1");
const INSTALLATION: &str = "stored";

fn stored(kind: &str) -> Vec<Value> {
    let list: Value = serde_json::from_slice(&fs::read(Path::new(FOLDER).join("objects.json")).unwrap()).unwrap();
    let objects = Vec::from_iter(list.items("/items").iter().filter(|object| object["kind"] == kind).cloned());
    assert!(!objects.is_empty());
    objects
}

fn ledger_secrets() -> Vec<PageSecret> {
    stored("Secret").into_iter().map(PageSecret::new).collect()
}

/// A later release may add to what it reads, and must drop nothing.
fn assert_holds(read: &Value, stored: &Value, at: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_holds(&read[key], old, &format!("{at}/{key}")))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(i, old)| assert_holds(&read[i], old, &format!("{at}/{i}")))
        }
        _ => assert_eq!(read, stored, "{at}"),
    }
}

#[test]
fn the_ledger_opens_whole_with_each_item_on_its_page() {
    let (ledger, unused) = Ledger::decode(&ledger_secrets(), None).unwrap();
    assert!(unused.is_empty() && ledger.damage().is_empty());
    for secret in &stored("Secret") {
        let compressed = BASE64_STANDARD.decode(secret.text("/data/page")).unwrap();
        let mut text = String::new();
        flate2::read::GzDecoder::new(&compressed[..]).read_to_string(&mut text).unwrap();
        let page: Value = serde_json::from_str(&text).unwrap();
        for (key, record) in page.fields("/entries") {
            assert_holds(&json!(ledger.object_record(&key.parse().unwrap())), record, key);
        }
        for (name, record) in page.fields("/records") {
            assert_holds(&json!(ledger.plan_record(&name.as_str().into())), record, name);
        }
    }
}

#[test]
fn a_missing_page_of_a_ready_plan_is_noticed_without_an_index() {
    let web = "green/apps/Deployment/store/web".parse().unwrap();
    let without = |index: usize| {
        let mut secrets = ledger_secrets();
        secrets.remove(index);
        Ledger::decode(&secrets, None).unwrap().0
    };
    let lacking: Vec<Ledger> =
        (0..stored("Secret").len()).map(without).filter(|ledger| ledger.object_record(&web).is_none()).collect();
    assert!(matches!(&lacking[..], [ledger] if ledger.has_lost_object_record(&web)));
}

/// Otherwise an upgrade would take every plan for a new version.
#[test]
fn the_same_files_give_the_version_that_is_in_force() {
    let (ledger, _) = Ledger::decode(&ledger_secrets(), None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for file in ["plans.yaml", "manifests.yaml"] {
        fs::copy(Path::new(FOLDER).join(file), folder.path().join(file)).unwrap();
    }
    let checkout = Checkout::latest(&Location::Local(folder.path().into()), None).unwrap();
    let catalog = Reader::default().catalog(&checkout.files().unwrap(), "").unwrap();
    let plan = "shop".into();
    assert_eq!(catalog.version(&plan).unwrap().digest, ledger.plan_record(&plan).unwrap().version.digest);
}

#[test]
fn works_stamps_migrations_and_history_open_whole() {
    for work in stored("Work") {
        let own = Work::parse(work.clone(), INSTALLATION).unwrap().own.unwrap();
        assert!(own.shape.is_some(), "{work}");
        assert_holds(&json!(own.status), &work["status"], work.text("/metadata/name"));
    }
    for workload in stored("Deployment") {
        assert!(Live::new(workload, INSTALLATION).original().unpack().int("/spec/replicas") > Some(1));
    }
    for migration in stored("Migration") {
        assert_holds(&Migration::parse(&migration).unwrap().to_object(), &migration, migration.text("/metadata/name"));
    }
    assert_eq!(Archive::decode(stored("ConfigMap").first()).unwrap().events(&"gone".into()).len(), 2);
}
