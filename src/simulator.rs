//! A deterministic simulation around the real planner, dispatcher, controller and executor.
//!
//! A history is a list of events: commits, reverts, approvals, outages, crashes. Between them the scheduler picks
//! at random among single API calls, late watch events and the members' controllers, so a crash can fall between
//! any two writes. [`oracle`] judges every write, and the state at rest.
//!
//! `SIM_HISTORIES` and `SIM_FIRST_SEED` choose the batch of random histories. A failure prints its history, shrunk.
//! Save that in `tests/histories` to keep it as a test: a seed gives another history whenever the generator changes.

mod disks;
mod fake;
mod history;
mod karmada;
mod members;
mod objects;
mod oracle;
mod run;

use std::{collections::BTreeMap, fmt::Debug};

use self::{
    history::History,
    run::{Sabotage, run, run_on},
};
use crate::work;

/// The shortest history that fails in the same way, found by dropping events one at a time.
fn shrink(mut history: History, mut failure: oracle::Failure) -> (History, oracle::Failure) {
    loop {
        let length = history.events.len();
        for index in (0..length).rev() {
            let mut shorter = history.clone();
            shorter.events.remove(index);
            if let Some(same) = run(&shorter, Sabotage::None).err().filter(|other| other.promise == failure.promise) {
                history = shorter;
                failure = same;
            }
        }
        if history.events.len() == length {
            return (history, failure);
        }
    }
}

/// Runs the history of every case. If any fail, it lists them by promise, with the first few histories shrunk.
fn assert_kept<Case: Debug + Sync>(cases: &[Case], history_of: impl Fn(&Case) -> History + Sync) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let work = |offset: usize| {
        let share = cases.iter().skip(offset).step_by(threads);
        Vec::from_iter(share.filter_map(|case| Some((case, run(&history_of(case), Sabotage::None).err()?))))
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|offset| scope.spawn(move || work(offset))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let mut broken = BTreeMap::<_, Vec<&Case>>::new();
    let mut told = String::new();
    for (case, failure) in failures {
        let alike = broken.entry(failure.promise).or_default();
        alike.push(case);
        if alike.len() <= 4 {
            let (history, failure) = shrink(history_of(case), failure);
            told += &format!("history {case:?} breaks the promise that {failure}\n\n{history}\n");
        }
    }
    assert!(broken.is_empty(), "{told}{broken:?}");
}

/// Histories that the quick batch does not reach, each of which needs a rule of its own.
#[test]
fn stored_histories_keep_every_promise() {
    let stored = History::stored();
    let names: Vec<String> = stored.keys().cloned().collect();
    assert_kept(&names, |name| stored[name].clone());
}

fn seeds(by_default: u64) -> Vec<u64> {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let first = setting("SIM_FIRST_SEED", 0);
    (first..first + setting("SIM_HISTORIES", by_default)).collect()
}

#[test]
fn random_histories_keep_every_promise() {
    assert_kept(&seeds(200), |seed| History::random(*seed));
}

#[test]
fn random_histories_of_volume_copies_keep_every_promise() {
    assert_kept(&seeds(60), |seed| History::random_with_volumes(*seed));
}

#[test]
fn random_histories_of_traffic_keep_every_promise() {
    assert_kept(&seeds(40), |seed| History::random_with_traffic(*seed));
}

#[test]
fn the_work_that_is_seen_to_be_gone_is_the_one_that_was_written() {
    let key = objects::key("green", objects::LONG_NAMED);
    let plan = serde_json::json!({"objects": {objects::LONG_NAMED: "1"}, "targets": ["green"]});
    let history = serde_json::json!({"karmada": true, "events": [[{"Put": ["a", plan]}, 400, 1]]});
    let fake = fake::Fake::default();
    run_on(&fake, &History::parse(history.to_string()).unwrap(), Sabotage::None).unwrap_or_else(|why| panic!("{why}"));

    let was_read = |name: &str| fake.0.borrow().reads.contains(&work::id(&key.cluster, name));
    assert!(was_read(&work::names([&key])[&key]));
    assert!(!was_read(&work::karmada_name(&key.id)));
}

/// A sabotage breaks other promises too, and may be caught at those first.
fn is_caught(sabotage: Sabotage, promise: &str) -> bool {
    (0..500).any(|seed| run(&History::random(seed), sabotage).is_err_and(|failure| failure.promise == promise))
}

#[test]
fn it_notices_a_gate_that_takes_everything_for_healthy() {
    assert!(is_caught(Sabotage::Gate, oracle::LAST_COPY));
}

#[test]
fn it_notices_baselines_that_are_never_written() {
    assert!(is_caught(Sabotage::Baselines, oracle::BASELINE));
}

#[test]
fn it_notices_a_last_copy_that_copies_nothing() {
    let is_caught = |seed| {
        run(&History::random_with_volumes(seed), Sabotage::LastCopy)
            .is_err_and(|failure| failure.promise == oracle::volumes::WHOLE)
    };
    assert!((0..50).any(is_caught));
}

#[test]
fn it_notices_checks_that_are_never_made() {
    let is_caught = |seed| {
        run(&History::random_with_traffic(seed), Sabotage::Checks)
            .is_err_and(|failure| failure.promise == oracle::traffic::CHECKED)
    };
    assert!((0..50).any(is_caught));
}
