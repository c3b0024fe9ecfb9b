//! Threads for work that blocks.
//!
//! Dropping a thread's handle detaches the thread, and glibc can crash if the thread ends at that very moment (its bug
//! 19951). So a thread is either joined, or started with [`detach`].
//!
//! `ureq` still detaches a thread for each DNS lookup. The crash needs that thread's stack to be unmapped within the
//! same moment, and glibc keeps so small a stack until about 40 MiB of later ones have been freed.

use std::{io, num::NonZero, panic, sync::mpsc, thread};

/// Deeply nested YAML and CEL are parsed by recursion.
pub const STACK_BYTES: usize = 32 << 20;
/// Fewer items than this are not worth a thread.
const ITEMS_PER_THREAD: usize = 256;

/// Starts `work` on a thread that nobody waits for, and that does not keep the process from ending.
///
/// The thread lives until its handle has been dropped, however short the work is.
pub fn detach(builder: thread::Builder, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (is_detached, until_detached) = mpsc::channel();
    let handle = builder.spawn(move || {
        work();
        until_detached.recv().ok();
    })?;
    drop(handle);
    is_detached.send(()).ok();
    Ok(())
}

/// `work` on each item, shared among the cores. The results are in order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> io::Result<Vec<R>> {
    let share = |items: &[T]| items.iter().map(&work).collect::<Vec<R>>();
    if items.len() <= ITEMS_PER_THREAD {
        return Ok(share(items));
    }
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let spawn = |items| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || share(items));
        let shares = items.chunks(items.len().div_ceil(cores).max(ITEMS_PER_THREAD));
        let join = |thread: thread::ScopedJoinHandle<_>| thread.join().unwrap_or_else(|why| panic::resume_unwind(why));
        let threads: Vec<_> = shares.map(spawn).collect();
        // If one could not be started, the others are still joined.
        let results: Vec<_> = threads.into_iter().map(|thread| thread.map(join)).collect();
        Ok(results.into_iter().collect::<io::Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
