//! Plans the selection of `select.cuh`: each row's `k` smallest keys, in order. No cut changes the result.

use std::iter::successors;
use std::ops::Range;

use super::array::DeviceArray;
use super::compiler::{Kernel, sources};
use super::gpu::{ARRAYS, Gpu, THREADS, WARP};
use crate::{ElementType, Result};

sources! {
    pub SELECT = "runtime/cuda/select.cuh", ARRAYS;
    MERGE = "runtime/cuda/merge.cu", SELECT;
}

/// The entries that a block can sort.
const SORTED: usize = 4 * THREADS;
/// The longest run that a block keeps while it goes through a segment.
const MAX_KEPT: usize = 8 * SORTED;

#[derive(Clone, Copy)]
pub struct Plan {
    columns: usize,
    k: usize,
    pub segment_len: usize,
    max_pending: usize,
}

impl Plan {
    /// `k` is from 1 to `columns`.
    pub fn new(gpu: &Gpu, rows: usize, columns: usize, k: usize) -> Self {
        // Where much of a row is wanted, sorting it all costs no more, and gives every block work.
        if k > MAX_KEPT || k > SORTED / 4 && 8 * k > columns {
            return Self { columns, k, segment_len: SORTED, max_pending: SORTED };
        }
        // The longer a segment, the fewer of its keys pass the limit.
        let share = rows.saturating_mul(columns) / (16 * gpu.multiprocessors());
        let segment_len = share.clamp(2 * SORTED, 1 << 16).max(8 * k).next_power_of_two();
        Self { columns, k, segment_len, max_pending: k.clamp(32, SORTED / 2) }
    }

    /// The number and length of a row's runs, at first and after each merge.
    fn stages(self) -> impl Iterator<Item = (usize, usize)> {
        let first = (self.columns.div_ceil(self.segment_len), self.k.min(self.segment_len));
        successors(Some(first), move |&(count, len)| {
            (count > 1).then(|| (count.div_ceil(2), self.k.min(2 * len)))
        })
    }

    fn row_entries(self) -> usize {
        self.stages().map(|(count, len)| count * len).max().unwrap_or(0)
    }

    /// The scratch space that each row takes.
    pub fn row_bytes(self) -> usize {
        self.row_entries().saturating_mul(2 * size_of::<[u64; 2]>())
    }
}

/// Room for the runs of some rows.
pub struct Selection<'g> {
    gpu: &'g Gpu<'g>,
    plan: Plan,
    runs: DeviceArray,
    /// From the runs to the spare half of their room, in bytes.
    spare: u64,
}

impl<'g> Selection<'g> {
    pub fn new(gpu: &'g Gpu, plan: Plan, max_rows: usize) -> Result<Self> {
        let halves = plan.stages().take(2).count();
        let runs = gpu.scratch(&[halves, max_rows, plan.row_entries(), 2], ElementType::U64)?;
        Ok(Self { gpu, plan, spare: (runs.len() / halves * size_of::<u64>()) as u64, runs })
    }

    /// Sorts the best of some whole segments of each row.
    ///
    /// # Safety
    /// `source` is the struct of the kernel's `Source`, and has these rows and columns. There is room for them.
    pub unsafe fn take<A>(
        &self,
        kernel: Kernel,
        source: A,
        rows: usize,
        columns: Range<usize>,
    ) -> Result<()> {
        #[repr(C)]
        struct SelectionOf<A> {
            runs: u64,
            rows: usize,
            run_count: usize,
            run_len: usize,
            columns: [usize; 2],
            segment_len: usize,
            max_pending: usize,
            source: A,
        }
        let Plan { segment_len, max_pending, .. } = self.plan;
        let (run_count, run_len) = self.plan.stages().next().expect("a first stage");
        let (blocks, threads) = (rows * columns.len().div_ceil(segment_len), columns.len().div_ceil(2));
        let (runs, columns) = (self.runs.address(), [columns.start, columns.end]);
        let task = SelectionOf { runs, rows, run_count, run_len, columns, segment_len, max_pending, source };
        // SAFETY: passed on.
        unsafe { self.gpu.launch_blocks(kernel, blocks, threads.min(THREADS).next_multiple_of(WARP), &task) }
    }

    /// Gives the address of `k` entries for each row.
    ///
    /// # Safety
    /// All the columns of these rows have been taken.
    pub unsafe fn merge(&self, rows: usize) -> Result<u64> {
        #[repr(C)]
        struct Merge {
            runs: u64,
            rows: usize,
            run_count: usize,
            run_len: usize,
            merged: u64,
            merged_len: usize,
        }
        let (mut runs, mut merged) = (self.runs.address(), self.runs.address() + self.spare);
        for ((run_count, run_len), (pairs, merged_len)) in self.plan.stages().zip(self.plan.stages().skip(1))
        {
            let task = Merge { runs, rows, run_count, run_len, merged, merged_len };
            // SAFETY: each half has room for any stage.
            unsafe { self.gpu.launch(MERGE.kernel("merge_runs"), rows * 2 * pairs * run_len, &task) }?;
            (runs, merged) = (merged, runs);
        }
        Ok(runs)
    }
}
