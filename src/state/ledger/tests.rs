use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::*;
use crate::{object::Packed, state::Baseline};

/// A ledger with one baseline of this many bytes, as it is on the hub.
struct Stored {
    key: Key,
    record: Arc<ObjectRecord>,
    page: Page,
    secrets: Vec<PageSecret>,
    index: Value,
}

fn stored(bytes: usize) -> Stored {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(bytes).collect();
    let object = Packed::new(json!({"data": {"key": BASE64_STANDARD.encode(noise)}}));
    let baseline = Baseline::Whole { uid: "uid".into(), digest: object.digest(), object };
    let key: Key = "green//Secret/shop/big".parse().unwrap();
    let record = Arc::new(ObjectRecord::new(baseline, Aim::Run, "v1"));
    let mut revision = Ledger::default().revise([Change::Object(key.clone(), Some(record.clone()))], Timestamp::MIN);
    let page = revision.pages.remove(0);
    let secrets = page.encode("state", Timestamp::MIN).unwrap();
    Stored { key, record, page, secrets, index: revision.index.encode("state") }
}

fn losses(ledger: &Ledger) -> Vec<Loss> {
    ledger.damage().iter().map(|damage| damage.loss).collect()
}

#[test]
fn a_second_attempt_at_a_page_does_not_collide_with_what_the_first_left_behind() {
    let page = stored(1 << 20).page;
    let [first, second] = [Timestamp::MIN, Timestamp::MAX].map(|now| page.encode("state", now).unwrap());
    let [first, second] = [first, second].map(|secrets| Vec::from_iter(secrets.iter().map(PageSecret::whole)));
    assert_eq!(first[0].text("/metadata/name"), second[0].text("/metadata/name"));
    assert_ne!(first[1].text("/metadata/name"), second[1].text("/metadata/name"));
}

#[test]
fn a_baseline_larger_than_a_secret_is_split_and_read_back_whole() {
    let Stored { key, record, secrets, index, .. } = stored(1 << 20);
    assert_eq!(secrets.len(), 2);
    let (ledger, unused) = Ledger::decode(&secrets, Some(&index)).unwrap();
    assert_eq!((ledger.object_record(&key), unused.len(), ledger.needs_repair()), (Some(&record), 0, false));

    let (ledger, _) = Ledger::decode(&secrets[..1], Some(&index)).unwrap();
    assert_eq!(losses(&ledger), [Loss::Unreadable("a part of it is missing")]);
    // A writer was killed before it wrote the first Secret.
    let (ledger, unused) = Ledger::decode(&secrets[1..], None).unwrap();
    assert_eq!((ledger.object_record(&key), unused.len(), losses(&ledger)), (None, 1, vec![]));
}

#[test]
fn a_deleted_page_is_not_read_as_empty_and_is_not_written_over() {
    let Stored { key, record, secrets, index, page } = stored(1 << 20);
    let (mut ledger, unused) = Ledger::decode(&secrets[1..], Some(&index)).unwrap();
    assert_eq!((losses(&ledger), unused.len()), (vec![Loss::Missing], 0));
    let revision = ledger.revise([Change::Object(key.clone(), Some(record))], Timestamp::MIN);
    assert!(revision.pages.is_empty() && revision.index.pages.contains(&page.number));

    ledger.assume([Change::GiveUpPage(page.number)]);
    assert!(!ledger.has_lost_object_record(&key) && ledger.index.pages.is_empty());
}

#[test]
fn a_writer_writes_back_a_page_that_it_still_has() {
    let Stored { key, record, secrets, index, page } = stored(100);
    let (known, _) = Ledger::decode(&secrets, Some(&index)).unwrap();
    for index in [Some(&index), None] {
        let (mut ledger, _) = Ledger::decode(&[], index).unwrap();
        assert_eq!(ledger.recover_from(&known), [page.name()]);
        assert_eq!((ledger.object_record(&key), ledger.needs_repair()), (Some(&record), true));
        let revision = ledger.revise([], Timestamp::UNIX_EPOCH);
        assert_eq!(revision.pages.len(), 1);
        assert!(revision.index.warnings(Timestamp::UNIX_EPOCH)[0].contains(&page.name()));
    }
}

#[test]
fn state_from_a_later_release_is_refused_and_a_flipped_bit_is_damage() {
    let mut secret = stored(100).secrets[0].whole();
    let mut newer = secret.clone();
    newer.set_annotation("homeward.dev/format", "3");
    assert!(matches!(Ledger::decode(&[PageSecret::new(newer)], None), Err(Unusable::Newer(_, 3))));

    let mut bytes = BASE64_STANDARD.decode(secret.text("/data/page")).unwrap();
    bytes[60] ^= 1;
    secret.set("/data/page", BASE64_STANDARD.encode(bytes));
    let (ledger, _) = Ledger::decode(&[PageSecret::new(secret)], None).unwrap();
    assert_eq!(losses(&ledger), [Loss::Unreadable("it fails its checksum")]);
}
