//! A deterministic simulation around the real planner, dispatcher, controller and executor.
//!
//! A history is a list of events: commits, reverts, approvals, outages, crashes. Between them the scheduler picks
//! at random among single API calls, late watch events and the members' controllers, so a crash can fall between
//! any two writes. [`oracle`] judges every write, and the state at rest.
//!
//! `SIM_HISTORIES` and `SIM_FIRST_SEED` choose the batch.

mod fake;
mod history;
mod oracle;
mod run;

use std::collections::BTreeMap;

use self::{
    history::History,
    run::{Sabotage, run},
};

/// The shortest history that fails in the same way, found by dropping events one at a time.
fn shrink(mut history: History, mut failure: oracle::Failure) -> (History, oracle::Failure) {
    loop {
        let length = history.events.len();
        for index in (0..length).rev() {
            let mut shorter = history.clone();
            shorter.events.remove(index);
            if let Some(same) = run(&shorter, Sabotage::None).err().filter(|other| other.promise == failure.promise) {
                (history, failure) = (shorter, same);
            }
        }
        if history.events.len() == length {
            return (history, failure);
        }
    }
}

/// Runs every seed. If any fail, it lists them by promise, with the first few histories shrunk.
fn assert_kept(seeds: Vec<u64>) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let work = |offset: usize| {
        let share = seeds.iter().skip(offset).step_by(threads);
        Vec::from_iter(share.filter_map(|seed| Some((*seed, run(&History::random(*seed), Sabotage::None).err()?))))
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|offset| scope.spawn(move || work(offset))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let (mut broken, mut told) = (BTreeMap::<_, Vec<u64>>::new(), String::new());
    for (seed, failure) in failures {
        let seeds = broken.entry(failure.promise).or_default();
        seeds.push(seed);
        if seeds.len() <= 4 {
            let (history, failure) = shrink(History::random(seed), failure);
            told += &format!("seed {seed} breaks the promise that {failure}\n\n{history}\n");
        }
    }
    assert!(broken.is_empty(), "{told}{broken:?}");
}

/// Histories that the quick batch does not reach, each of which needs a rule of its own.
#[test]
fn rare_histories_keep_every_promise() {
    assert_kept(
        [
            920, 1009, 1345, 2193, 2983, 4135, 5116, 5877, 6332, 6757, 7340, 8283, 13002, 13437, 14274, 18452, 19499,
            22821, 34749, 40168, 40732, 41112, 47370, 47815, 49614, 51364, 55691, 60553, 67638, 71787, 72741, 76412,
            82615, 84159, 84484, 86296, 87150, 87356, 87677, 90187, 95907, 99671,
        ]
        .into(),
    );
}

#[test]
fn random_histories_keep_every_promise() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (first, count) = (setting("SIM_FIRST_SEED", 0), setting("SIM_HISTORIES", 200));
    assert_kept((first..first + count).collect());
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
