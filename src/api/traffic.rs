//! What the connections to all servers share: the counts of requests, and the time at which writing must stop.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use super::error::{Cause, Error, Result};
use crate::world::Place;

#[derive(Default)]
pub(super) struct Shared {
    /// When the Lease runs out, if one is held. No write starts after that.
    pub fence: Mutex<Option<Instant>>,
    pub traffic: Mutex<Traffic>,
}

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub requests: BTreeMap<(Place, &'static str), u64>,
    pub errors: BTreeMap<Place, u64>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub fn count(&self, place: &Place, verb: &'static str, succeeded: bool) {
        let mut traffic = lock(&self.traffic);
        *traffic.requests.entry((place.clone(), verb)).or_default() += 1;
        *traffic.errors.entry(place.clone()).or_default() += u64::from(!succeeded);
    }

    pub fn check_fence(&self) -> Result<()> {
        if lock(&self.fence).is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(Cause::Unreachable, "this process no longer holds the Lease"));
        }
        Ok(())
    }
}
