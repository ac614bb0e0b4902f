//! Cancellation and progress.
//!
//! Long loops pass a [`checkpoint`]. A cancelled call unwinds from there to [`guarded`], so that no kernel
//! needs an early exit, and none can leave a result that is taken for whole. So does a call whose scratch
//! memory runs out.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{cmp, fmt};

use crate::{Error, Result};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// The values that a thread goes through between looks at the token and the clock.
const POLL_INTERVAL: usize = 1 << 18;
/// What a task counts for, apart from its own checkpoints.
pub const TASK: usize = POLL_INTERVAL / 8;

/// Stops the calls that [`Watch::cancelled_by`] ties to it, from any thread.
///
/// ```
/// # use tercet::*;
/// let (endless, token) = (View::from_slice(&[1.0], &[1 << 45], &[0])?, CancelToken::new());
/// let result = std::thread::scope(|scope| {
///     scope.spawn(|| token.cancel());
///     Watch::new().cancelled_by(&token).run(|| Integral::of(endless).trapezoid::<f64>())
/// });
/// assert_eq!(result, Err(Error::Cancelled));
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct CancelToken(AtomicBool);

impl CancelToken {
    /// A token that isn't cancelled.
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Makes running and later calls give [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Makes the calls in a closure cancellable, or has them report their progress.
///
/// ```
/// use tercet::{CancelToken, Distances, Error, Watch};
///
/// let (x, token, mut seen) = (ndarray::Array2::<f32>::ones((30, 4)), CancelToken::new(), (0, 0));
/// let matrix = || Distances::new().cdist::<f32>(&x, &x);
/// Watch::new().cancelled_by(&token).progress(&mut |done, total| seen = (done, total)).run(matrix)?;
/// assert_eq!(seen, (900, 900));
///
/// token.cancel();
/// assert_eq!(Watch::new().cancelled_by(&token).run(matrix), Err(Error::Cancelled));
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Watch<'a> {
    token: Option<&'a CancelToken>,
    report: Option<&'a mut Report<'a>>,
}

type Report<'a> = dyn FnMut(u64, u64) + 'a;

impl fmt::Debug for Watch<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Watch").field("token", &self.token).finish_non_exhaustive()
    }
}

impl<'a> Watch<'a> {
    /// One that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// A cancelled call leaves any array that it was writing to unspecified. In a program that is built
    /// with `panic = "abort"`, a call that has begun runs to its end.
    pub fn cancelled_by(self, token: &'a CancelToken) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Calls `report(done, total)` on this thread, about ten times a second. The distance operations count
    /// pairs of rows, and end with a call where `done == total`. The others give `(0, 0)`.
    pub fn progress(self, report: &'a mut (dyn FnMut(u64, u64) + 'a)) -> Self {
        Self { report: Some(report), ..self }
    }

    /// Watches the calls that `body` makes on this thread, in place of any outer watch.
    #[inline]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let shared = Shared { token: self.token, done: AtomicU64::new(0) };
        Local { report: Cell::new(self.report), ..Local::new(&shared) }.during(body)
    }
}

/// What the threads of a call share.
pub struct Shared<'a> {
    token: Option<&'a CancelToken>,
    done: AtomicU64,
}

/// One thread's part in a watch. Only the caller's reports.
struct Local<'a, 'r> {
    shared: &'a Shared<'a>,
    report: Cell<Option<&'r mut Report<'r>>>,
    total: Cell<Option<u64>>,
    due: Cell<Option<Instant>>,
    work: Cell<usize>,
}

thread_local!(static LOCAL: Cell<Option<NonNull<()>>> = const { Cell::new(None) });

/// Unwinds to [`guarded`], which gives the error.
#[cold]
pub fn unwind_with(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

#[inline]
fn with_current<R>(local: Option<&Local>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<NonNull<()>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LOCAL.set(self.0);
        }
    }
    let _until_return = Restore(LOCAL.replace(local.map(|local| NonNull::from(local).cast())));
    body()
}

#[inline]
fn current<R>(visit: impl FnOnce(Option<&Local>) -> R) -> R {
    // SAFETY: `with_current` sets the pointer only while its local is borrowed, further up this thread's stack,
    // and `visit` can't keep a reference or put one of its own in the local.
    visit(LOCAL.get().map(|local| unsafe { local.cast::<Local>().as_ref() }))
}

impl<'a> Local<'a, '_> {
    fn new(shared: &'a Shared<'a>) -> Self {
        Self { shared, report: None.into(), total: None.into(), due: None.into(), work: 0.into() }
    }

    #[inline]
    fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        with_current(Some(self), body)
    }

    fn is_cancelled(&self) -> bool {
        self.shared.token.is_some_and(CancelToken::is_cancelled)
    }

    fn report(&self, done: u64, total: u64) {
        if let Some(report) = self.report.take() {
            // The callback's own calls aren't this watch's.
            with_current(None, || report(done, total));
            self.report.set(Some(report));
        }
    }

    #[cold]
    fn poll(&self) {
        self.work.set(0);
        let now = Instant::now();
        if self.due.get().is_none_or(|due| due <= now) {
            if self.due.get().is_some() {
                let total = self.total.get().unwrap_or(0);
                self.report(self.shared.done.load(Ordering::Relaxed).min(total.saturating_sub(1)), total);
            }
            self.due.set(Some(Instant::now() + REPORT_INTERVAL));
        }
        if cfg!(panic = "unwind") && self.is_cancelled() {
            unwind_with(Error::Cancelled);
        }
    }
}

/// Runs one public operation under this thread's watch, if it has one.
#[inline]
pub fn guarded<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    current(|local| {
        if let Some(local) = local {
            if local.is_cancelled() {
                return Err(Error::Cancelled);
            }
            local.total.set(None);
            local.shared.done.store(0, Ordering::Relaxed);
        }
        let result = catch_unwind(AssertUnwindSafe(body))
            .unwrap_or_else(|cause| Err(*cause.downcast().unwrap_or_else(|panic| resume_unwind(panic))));
        if let Some((local, total)) = local.and_then(|local| Some((local, local.total.take()?)))
            && result.is_ok()
        {
            local.report(total, total);
        }
        result
    })
}

/// Counts about this many `values` as gone through. May report, and unwinds if the call is cancelled.
#[inline]
pub fn checkpoint(values: usize) {
    current(|local| {
        if let Some(local) = local {
            local.work.set(local.work.get().saturating_add(values));
            if local.work.get() >= POLL_INTERVAL {
                local.poll();
            }
        }
    });
}

/// Cuts a long pass over `0..len` into parts, with a checkpoint between them. A short pass costs nothing more.
#[inline]
pub fn paced(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(POLL_INTERVAL).map(move |start| {
        if start > 0 {
            checkpoint(POLL_INTERVAL);
        }
        start..len.min(start + POLL_INTERVAL)
    })
}

/// `select_nth_unstable_by`, with checkpoints.
#[inline]
pub fn select_nth<T>(values: &mut [T], index: usize, order: impl Fn(&T, &T) -> cmp::Ordering) -> &T {
    if values.len() <= POLL_INTERVAL {
        return values.select_nth_unstable_by(index, order).1;
    }
    values.select_nth_unstable_by(index, counted(order)).1
}

/// `sort_unstable_by`, with checkpoints.
#[inline]
pub fn sort<T>(values: &mut [T], order: impl Fn(&T, &T) -> cmp::Ordering) {
    if values.len() <= POLL_INTERVAL {
        checkpoint(values.len());
        return values.sort_unstable_by(order);
    }
    values.sort_unstable_by(counted(order));
}

fn counted<T>(order: impl Fn(&T, &T) -> cmp::Ordering) -> impl FnMut(&T, &T) -> cmp::Ordering {
    let mut comparisons = 0;
    move |a, b| {
        comparisons += 1;
        if comparisons % POLL_INTERVAL == 0 {
            checkpoint(POLL_INTERVAL);
        }
        order(a, b)
    }
}

/// A last checkpoint before a change that can't be undone. A call that has been slow enough to poll reports at once.
pub fn before_commit() {
    current(|local| {
        if let Some(local) = local.filter(|local| local.due.get().is_some()) {
            local.due.set(Some(Instant::now()));
            local.poll();
        }
    });
}

/// Says that the operation will go through an array of pairs of this shape.
#[inline]
pub fn expect(shape: &[usize]) {
    let pairs = shape.iter().fold(1u64, |pairs, &len| pairs.saturating_mul(len as u64));
    current(|local| local.map(|local| local.total.set(Some(pairs))));
}

#[inline]
pub fn advance(pairs: usize) {
    current(|local| local.map(|local| local.shared.done.fetch_add(pairs as u64, Ordering::Relaxed)));
}

/// Gives `body` what other threads need to [`join`] this one's watch.
pub fn lend<R>(body: impl FnOnce(Option<&Shared>) -> R) -> R {
    current(|local| body(local.map(|local| local.shared)))
}

pub fn join<R>(shared: Option<&Shared>, body: impl FnOnce() -> R) -> R {
    with_current(shared.map(Local::new).as_ref(), body)
}
