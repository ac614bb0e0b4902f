//! The process's helper threads. A call takes only idle ones, so that it never waits for another call.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{float_mode, watch};

const MAX_SPIN: Duration = Duration::from_micros(200);
const MAX_SLEEP: Duration = Duration::from_millis(20);
const STACK_BYTES: usize = 2 << 20;

thread_local!(static IS_SHARING: Cell<bool> = const { Cell::new(false) });

struct Pool {
    threads: ThreadPool,
    idle: AtomicUsize,
}

/// Whether this thread is within [`run`].
#[inline]
pub fn is_sharing() -> bool {
    IS_SHARING.get()
}

/// Runs `work` here, and on up to `wanted` of `size` helpers. Now and then, `work` should call the function
/// that it is given, which takes on the helpers that have come free.
pub fn run(wanted: usize, size: usize, work: &(dyn Fn(&dyn Fn()) + Sync)) {
    struct Sharing;
    impl Drop for Sharing {
        fn drop(&mut self) {
            IS_SHARING.set(false);
        }
    }
    struct Lease<'a>(&'a Pool, &'a AtomicUsize, &'a Thread);
    impl Drop for Lease<'_> {
        fn drop(&mut self) {
            self.0.idle.fetch_add(1, Ordering::Relaxed);
            if self.1.fetch_sub(1, Ordering::Release) == 1 {
                self.2.unpark();
            }
        }
    }
    let work = |recruit: &dyn Fn()| {
        IS_SHARING.set(true);
        let _until_return = Sharing;
        work(recruit);
    };
    let Some(pool) = pool(size) else { return work(&|| ()) };
    let (missing, busy, caller) = (Cell::new(wanted.min(size)), AtomicUsize::new(0), thread::current());
    watch::lend(|shared| {
        pool.threads.in_place_scope(|scope| {
            let take_idle =
                || pool.idle.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
            let recruit = || {
                while missing.get() > 0 && take_idle().is_ok() {
                    missing.set(missing.get() - 1);
                    busy.fetch_add(1, Ordering::Relaxed);
                    let (lease, work) = (Lease(&pool, &busy, &caller), &work);
                    scope.spawn(move |_| {
                        let _until_return = lease;
                        watch::join(shared, || float_mode::with_subnormals(|| work(&|| ())));
                    });
                }
            };
            recruit();
            work(&recruit);
            // The others are on their last tasks, which often take less time than sleeping and being woken.
            let finished = Instant::now();
            while busy.load(Ordering::Acquire) > 0 {
                if finished.elapsed() < MAX_SPIN {
                    thread::yield_now();
                } else {
                    thread::park_timeout(MAX_SLEEP);
                    watch::checkpoint(usize::MAX);
                }
            }
        });
    });
}

/// This process's pool of `size` threads, unless the system refuses to start them.
fn pool(size: usize) -> Option<Arc<Pool>> {
    /// A forked child inherits neither the threads nor a usable lock, so it leaks its parent's state.
    struct Process {
        id: u32,
        pool: Mutex<Option<Arc<Pool>>>,
    }
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

    let id = std::process::id();
    // SAFETY: the pointer is null or comes from the `Box::leak` below.
    let known = unsafe { CURRENT.load(Ordering::Acquire).as_ref() };
    let process = known.filter(|process| process.id == id).unwrap_or_else(|| {
        let fresh: &Process = Box::leak(Box::new(Process { id, pool: Mutex::new(None) }));
        CURRENT.store(std::ptr::from_ref(fresh).cast_mut(), Ordering::Release);
        fresh
    });
    let mut pool = lock(&process.pool);
    if pool.as_ref().is_none_or(|pool| pool.threads.current_num_threads() != size) {
        *pool = start(size).map(|threads| Arc::new(Pool { threads, idle: AtomicUsize::new(size) }));
    }
    pool.clone()
}

/// A thread that gets its stack but not its first allocations aborts the process. So under a memory cap
/// none starts without room to spare, and all have started before the caller goes on to use that room.
fn start(size: usize) -> Option<ThreadPool> {
    if !has_room_for(size * 2 * STACK_BYTES) {
        return None;
    }
    let builder = ThreadPoolBuilder::new().num_threads(size).stack_size(STACK_BYTES);
    let threads = builder.thread_name(|n| format!("tercet-{n}")).build().ok()?;
    threads.broadcast(|_| ());
    Some(threads)
}

/// Asks the system, since the allocator may hold free memory that a thread can't use.
#[cfg(target_os = "linux")]
fn has_room_for(bytes: usize) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping, which is given back untouched.
    unsafe {
        let room = libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, bytes) == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn has_room_for(_: usize) -> bool {
    true
}

/// A worker's panic reaches the caller through the scope, so poison needs no second report.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
