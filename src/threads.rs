//! Threads for work that blocks.

use std::{num::NonZero, panic, thread};

/// Deeply nested YAML and CEL are parsed by recursion.
pub const STACK_BYTES: usize = 32 << 20;
/// Fewer items than this are not worth a thread.
const ITEMS_PER_THREAD: usize = 256;

/// `work` on each item, shared among the cores. The results are in order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> std::io::Result<Vec<R>> {
    let share = |items: &[T]| items.iter().map(&work).collect::<Vec<R>>();
    if items.len() <= ITEMS_PER_THREAD {
        return Ok(share(items));
    }
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let spawn = |items| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || share(items));
        let shares = items.chunks(items.len().div_ceil(cores).max(ITEMS_PER_THREAD));
        let threads = shares.map(spawn).collect::<Result<Vec<_>, _>>()?.into_iter();
        Ok(threads.flat_map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))).collect())
    })
}
