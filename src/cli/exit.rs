//! How a command ends: its exit code, and the signals that ask it to stop.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

pub const OK: u8 = 0;
pub const ERROR: u8 = 2;
pub const CHANGES_REMAIN: u8 = 3;
pub const BLOCKERS: u8 = 3;

/// Completes when the process is asked to end. Signals are caught from the moment that this is called.
pub fn stopped() -> Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
