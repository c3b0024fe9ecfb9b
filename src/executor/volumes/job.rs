//! A volume's task while it runs.

use std::pin::pin;

use futures::future::{Either, select};
use tokio::sync::watch;

use crate::api::{Cause, Error, Meter, Result};

pub struct Job<'a, A> {
    pub api: &'a A,
    pub installation: &'a str,
    pub meter: &'a Meter,
    /// The controller drops the other end to break the job off.
    pub is_wanted: &'a watch::Receiver<()>,
}

impl<A> Job<'_, A> {
    /// Only streams and waits are broken off. A write to an API server always gets its answer, or it could create a
    /// helper pod after the next job has looked for one to delete.
    pub async fn unless_broken_off<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_wanted = self.is_wanted.clone();
        match select(pin!(is_wanted.changed()), pin!(work)).await {
            Either::Left(_) => Err(Error::new(Cause::Stale, "it is no longer wanted")),
            Either::Right((result, _)) => result,
        }
    }
}
