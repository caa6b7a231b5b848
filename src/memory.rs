//! The memory budget: how much the heap may hold, and how much it holds now.
//!
//! Caches and buffers are sized from the budget. What cannot be sized ahead, such as replies and small
//! segments, is caught by counting the bytes that are live, which fall as soon as anything is freed.
//! Mapped segments are not counted: the kernel gives them what is left, and takes it back at need.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use bytesize::ByteSize;

use crate::budget::{Budget, Paused, Resumable};

/// The least budget that may be asked for.
pub const MIN_BUDGET: ByteSize = ByteSize::mib(64);
/// With this much for each core, every cache and buffer has its full size.
const AMPLE_BYTES_PER_CORE: usize = 512 << 20;
const FULL_SCALE: usize = 32;
/// A thread reports its count in steps of this size, so that cores seldom write to a shared line.
const STEP_BYTES: usize = 256 << 10;
/// A request that holds no more than this is never refused, so ordinary reads outlast a shortage.
const SMALL_CLAIM_BYTES: usize = 256 << 10;

static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static SCALE: AtomicUsize = AtomicUsize::new(FULL_SCALE);
static LIVE: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static UNREPORTED: Cell<isize> = const { Cell::new(0) };
    static REPORTED: Cell<isize> = const { Cell::new(0) };
}

/// Who wants memory. The value is the eighths of the budget at which it gets no more. The last two
/// eighths are for RocksDB, stacks and the allocator's slack.
#[derive(Clone, Copy, Debug)]
pub enum Claimant {
    /// Index that could be saved to a file, and mapped.
    Unsaved = 3,
    /// Writes other than deletes.
    Writer = 4,
    /// Bodies, searches and replies, other than small ones.
    Reader = 6,
}

/// The budget has no room for a request.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "The server is short of memory: its heap holds {} of a budget of {}. Try again, delete documents, or raise --memory.",
    ByteSize(live_bytes() as u64),
    ByteSize(budget() as u64)
)]
pub struct MemoryShortage;

/// Call it before anything is sized.
pub fn set_budget(bytes: u64, cores: usize) {
    let bytes = bytes as usize;
    BUDGET.store(bytes, Relaxed);
    SCALE.store((bytes / cores / (AMPLE_BYTES_PER_CORE / FULL_SCALE)).clamp(1, FULL_SCALE), Relaxed);
}

/// The whole budget, in bytes.
pub fn budget() -> usize {
    BUDGET.load(Relaxed)
}

/// The size of one core's cache or buffer, which has `full_bytes` when memory is ample.
pub fn scaled(full_bytes: usize) -> usize {
    full_bytes / FULL_SCALE * SCALE.load(Relaxed)
}

/// What has been allocated through [`Counting`] and not freed.
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed).max(0) as usize
}

impl Claimant {
    /// Whether it may take so many more bytes.
    #[inline]
    pub fn may_take(self, bytes: usize) -> Result<(), MemoryShortage> {
        if live_bytes() + bytes <= budget() / 8 * self as usize { Ok(()) } else { Err(MemoryShortage) }
    }
}

/// Whether a request that holds so many bytes may go on, and take `more_bytes`.
#[inline]
pub fn check_claim(held_bytes: usize, more_bytes: usize) -> Result<(), MemoryShortage> {
    if held_bytes + more_bytes <= SMALL_CLAIM_BYTES { Ok(()) } else { Claimant::Reader.may_take(more_bytes) }
}

/// Work that ends early, and void, if it holds much memory while the budget has no room.
pub struct Metered<'a, W> {
    work: &'a mut W,
    held_bytes: isize,
    /// Whether it has kept within the budget.
    pub verdict: Result<(), MemoryShortage>,
}

impl<'a, W> Metered<'a, W> {
    /// Counts from its next step.
    pub fn new(work: &'a mut W) -> Self {
        Self { work, held_bytes: 0, verdict: Ok(()) }
    }
}

impl<W: Resumable> Resumable for Metered<'_, W> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        // Nothing else runs on this thread during a step, so the change in its count is the work's.
        let thread_count = || REPORTED.get().wrapping_add(UNREPORTED.get());
        let before = thread_count();
        let progress = self.work.step(budget);
        self.held_bytes += thread_count().wrapping_sub(before);
        self.verdict = check_claim(self.held_bytes.max(0) as usize, 0);
        if self.verdict.is_ok() { progress } else { Ok(()) }
    }
}

/// A thread that ends before the process calls this last, or its count would be lost.
pub fn report_thread_count() {
    let bytes = UNREPORTED.replace(0);
    REPORTED.set(REPORTED.get().wrapping_add(bytes));
    LIVE.fetch_add(bytes, Relaxed);
}

#[inline(always)]
fn count(bytes: isize) {
    UNREPORTED.set(UNREPORTED.get().wrapping_add(bytes));
    if UNREPORTED.get().unsigned_abs() >= STEP_BYTES {
        report_thread_count();
    }
}

/// An allocator that counts the live bytes of another.
pub struct Counting<A>(pub A);

// SAFETY: every call goes to `A` unchanged, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are the ones that `A` needs.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { self.0.realloc(block, layout, new_size) }
    }
}
