//! Shares tasks between the calling thread and a private pool.
//!
//! Callers cut their work by its shape alone, and a task's result doesn't depend on who runs it, so the
//! number of threads changes no bit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};

pub use super::pool::lock;
use super::{pool, settings, watch};
use crate::Result;

/// The least work for each thread: waking one and waiting for it costs tens of microseconds.
const CYCLES_PER_THREAD: f64 = 200_000.0;
/// A mistyped setting must not exhaust the process's threads.
const MAX_THREADS: usize = 512;

/// Calls `worker` on as many threads as `cycles` of work (a rough estimate) deserve. Each call draws from
/// the same `tasks`, in order, so it can keep scratch memory from one task to the next. Work that is
/// already being shared isn't shared again.
#[inline]
pub fn share<I: Iterator + Send>(
    mut tasks: I,
    cycles: f64,
    worker: impl Fn(&mut dyn Iterator<Item = I::Item>) + Sync,
) {
    let wanted = tasks.size_hint().1.unwrap_or(usize::MAX).min((cycles / CYCLES_PER_THREAD) as usize);
    if wanted < 2 || pool::is_sharing() || allowed() < 2 {
        return worker(&mut watched(|| tasks.next()));
    }
    let tasks = Mutex::new(tasks);
    pool::run(wanted - 1, allowed() - 1, &|recruit| {
        worker(&mut watched(|| {
            let task = lock(&tasks).next();
            task.inspect(|_| recruit())
        }));
    });
}

/// Whether [`share`] would take on another thread for this much work.
#[inline]
pub fn is_worth_sharing(cycles: f64) -> bool {
    cycles >= 2.0 * CYCLES_PER_THREAD && !pool::is_sharing() && allowed() > 1
}

/// Passes a checkpoint between tasks. A task that is claimed is begun, since others may wait for it.
#[inline]
fn watched<T>(mut claim: impl FnMut() -> Option<T>) -> impl Iterator<Item = T> {
    let mut has_begun = false;
    std::iter::from_fn(move || {
        if std::mem::replace(&mut has_begun, true) {
            watch::checkpoint(watch::TASK);
        }
        claim()
    })
}

/// Like [`share`], for tasks that can fail. Gives the error of the first such task, whoever ran it.
#[inline]
pub fn try_share<I: Iterator + Send, S: Default>(
    tasks: I,
    cycles: f64,
    run: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
) -> Result<()> {
    try_share_with(tasks, cycles, S::default, run)
}

/// Like [`try_share`], with each thread's scratch made by `start`.
#[inline]
pub fn try_share_with<I: Iterator + Send, S>(
    tasks: I,
    cycles: f64,
    start: impl Fn() -> S + Sync,
    run: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
) -> Result<()> {
    let failure = Mutex::new(None);
    let has_failed = AtomicBool::new(false);
    share(tasks.enumerate().take_while(|_| !has_failed.load(Ordering::Relaxed)), cycles, |tasks| {
        let mut scratch = start();
        for (order, task) in tasks {
            if let Err(error) = run(&mut scratch, task) {
                has_failed.store(true, Ordering::Relaxed);
                let mut failure = lock(&failure);
                if failure.as_ref().is_none_or(|&(earliest, _)| order < earliest) {
                    *failure = Some((order, error));
                }
            }
        }
    });
    lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
}

/// Like [`try_share`], for tasks that each fill a part of a sum. `merge` gets the parts in the tasks' order.
pub fn share_in_order<I: Iterator + Send, S: Default, P: Default + Send>(
    tasks: I,
    cycles: f64,
    run: impl Fn(&mut S, I::Item, &mut P) -> Result<()> + Sync,
    merge: impl FnMut(&P) + Send,
) -> Result<()> {
    struct Queue<P, M> {
        next: usize,
        early: BTreeMap<usize, P>,
        spare: Vec<P>,
        merge: M,
        is_abandoned: bool,
    }
    /// Frees those who wait for a task that has failed or panicked.
    struct Abandon<'a, P, M>(&'a Mutex<Queue<P, M>>, &'a Condvar);
    impl<P, M> Drop for Abandon<'_, P, M> {
        fn drop(&mut self) {
            lock(self.0).is_abandoned = true;
            self.1.notify_all();
        }
    }

    let queue =
        Mutex::new(Queue { next: 0, early: BTreeMap::new(), spare: Vec::new(), merge, is_abandoned: false });
    let (has_room, most_early) = (Condvar::new(), 4 * allowed());
    try_share(tasks.enumerate(), cycles, |(scratch, part): &mut (S, P), (order, task)| {
        let unless_merged = Abandon(&queue, &has_room);
        run(scratch, task, part)?;
        let mut guard = lock(&queue);
        let queue = &mut *guard;
        if order == queue.next {
            let is_full = queue.early.len() >= most_early;
            (queue.merge)(part);
            queue.next += 1;
            while let Some(early) = queue.early.remove(&queue.next) {
                (queue.merge)(&early);
                queue.spare.push(early);
                queue.next += 1;
            }
            if is_full {
                has_room.notify_all();
            }
        } else {
            queue.early.insert(order, std::mem::replace(part, queue.spare.pop().unwrap_or_default()));
            drop(has_room.wait_while(guard, |queue| queue.early.len() >= most_early && !queue.is_abandoned));
        }
        std::mem::forget(unless_merged);
        Ok(())
    })
}

/// How many threads a call may use.
pub fn allowed() -> usize {
    settings::num_threads().unwrap_or(1).min(MAX_THREADS)
}

/// Cuts `0..len` into ranges of `step`; the last may be shorter.
#[inline]
pub fn ranges(len: usize, step: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + Send {
    (0..len).step_by(step).map(move |start| start..len.min(start.saturating_add(step)))
}
