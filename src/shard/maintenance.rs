//! Decides when a part merges and checkpoints, and watches whether it is still in memory.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shard;
use super::admission::check_memory;
use super::merge_policy::{LARGE_BYTES, Size, choose};
use super::part::{Part, Unsaved};
use crate::index::LiveSegment;
use crate::memory::{Claimant, budget};
use crate::meters::{Timer, timed};
use crate::runtime::{Priority, pace, release_free_memory, release_thread_memory, sleep, spawn};
use crate::store::{MIN_MAPPED_BYTES, StoreError, is_resident, read_in_if_room, set_read_ahead};

const TICK: Duration = Duration::from_millis(500);
/// A part is at rest once nothing has been written for this long.
const REST_AFTER: Duration = Duration::from_secs(1);
/// Even a short tail is saved after this long.
const MAX_TAIL_AGE: Duration = Duration::from_secs(30);
/// At rest, a tail of this size is saved at once.
const REST_TAIL_BYTES: usize = 1 << 20;
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Small merges must be able to overtake a large one, or segments would pile up behind it.
const MAX_MERGING_SEGMENTS: usize = 48;

/// How many times the memory budget a merge's result may be. A merge holds a small share of that on the heap.
const MERGED_PER_BUDGET: u64 = 1;

/// Looks after the shard's parts for as long as it lives.
pub(super) fn start(shard: &Rc<Shard>) {
    let (store, pool) = (Arc::downgrade(&shard.store), shard.options.commit_pool.clone());
    // A task of its own, and the writers' threads: other upkeep must not delay a shard's mending.
    spawn(Priority::Maintain, async move {
        while let Some(store) = store.upgrade() {
            pool.run(move || store.tend()).await;
            sleep(TICK).await;
        }
    });
    let shard = Rc::downgrade(shard);
    spawn(Priority::Maintain, async move {
        for round in 0.. {
            sleep(TICK).await;
            let Some(parts) = shard.upgrade().map(|shard| shard.parts()) else { return };
            // Notes the end of a shortage, even if nobody is writing.
            check_memory().ok();
            for part in &parts {
                part.watch_files().await;
                part.maintain();
                part.forget_earlier_views();
                part.check_residency(round).await;
                pace().await;
            }
            if parts.iter().all(|part| part.is_at_rest() && !part.is_checkpointing.get()) {
                drop(parts);
                shard.upgrade().inspect(|shard| shard.slim_down());
            }
        }
    });
}

impl Shard {
    /// Frees the log and the memory that a burst of writes has left behind, and on a full disk the
    /// room of what has been deleted.
    fn slim_down(&self) {
        let compacts = self.store.take_compaction_due();
        if !self.store.take_flush_due() && !compacts {
            return;
        }
        release_thread_memory();
        let store = Arc::downgrade(&self.store);
        drop(self.options.file_pool.run(move || {
            if let Some(Err(error)) =
                store.upgrade().map(|store| if compacts { store.compact() } else { store.flush() })
            {
                tracing::error!(%error, "a flush failed; the writes are still in the log");
            }
            release_free_memory();
        }));
    }
}

impl Part {
    /// Starts whatever is due.
    pub(super) fn maintain(self: &Rc<Self>) {
        if self.is_closed() || self.check_undamaged().is_err() || Instant::now() < self.retry_at.get() {
            return;
        }

        while let Some(sources) = self.next_merge(self.is_at_rest()) {
            let ids: Vec<_> = sources.iter().map(|source| source.id).collect();
            self.merging.borrow_mut().extend(&ids);
            // If small merges fell behind the writes, every search would cost more and leave them less.
            let is_small = sources.iter().all(|source| Size::of(source).bytes < LARGE_BYTES);
            self.spawn(if is_small { Priority::Write } else { Priority::Maintain }, async move |part| {
                let merged = timed(Timer::Merge, part.merge(sources)).await;
                part.merging.borrow_mut().retain(|id| !ids.contains(id));
                part.back_off_after(merged, "merge");
            });
        }
        if self.checkpoint_is_due(self.is_at_rest()) && !self.is_checkpointing.replace(true) {
            self.spawn(Priority::Maintain, async |part| {
                let saved = timed(Timer::Checkpoint, part.checkpoint()).await;
                part.is_checkpointing.set(false);
                part.back_off_after(saved, "checkpoint");
            });
        }
    }

    fn is_at_rest(&self) -> bool {
        !self.is_writing.get()
            && self.last_write.get().elapsed() >= REST_AFTER
            && self.merging.borrow().is_empty()
    }

    /// Whether it would merge or checkpoint if writes stopped now.
    pub(super) fn has_work_at_rest(&self) -> bool {
        self.next_merge(true).is_some() || self.checkpoint_is_due(true)
    }

    fn next_merge(&self, is_at_rest: bool) -> Option<Vec<LiveSegment>> {
        let (view, merging) = (self.view(), self.merging.borrow());
        let free: Vec<_> = view.slice.segments().iter().filter(|live| !merging.contains(&live.id)).collect();
        let sizes: Vec<_> = free.iter().map(|live| Size::of(live)).collect();
        let room =
            self.store.disk().room_for_index().min((budget() as u64).saturating_mul(MERGED_PER_BUDGET));
        // The smallest make no file.
        let room = room.max(MIN_MAPPED_BYTES as u64);
        let chosen = choose(&sizes, is_at_rest, room).filter(|_| merging.len() < MAX_MERGING_SEGMENTS)?;
        Some(chosen.into_iter().map(|at| free[at].clone()).collect())
    }

    fn checkpoint_is_due(&self, is_at_rest: bool) -> bool {
        let is_tight = Claimant::Unsaved.may_take(0).is_err();
        let fits = |unsaved: &Unsaved| unsaved.tail_bytes as u64 <= self.store.disk().room_for_index();
        self.unsaved.get().filter(fits).is_some_and(|unsaved| {
            unsaved.tail_bytes >= self.options.max_tail_bytes
                || (is_tight && unsaved.tail_bytes >= REST_TAIL_BYTES)
                || unsaved.since.elapsed() >= MAX_TAIL_AGE
                || (is_at_rest && (unsaved.has_new_file || unsaved.tail_bytes >= REST_TAIL_BYTES))
        })
    }

    /// Nothing is lost when either fails: the documents are in RocksDB.
    fn back_off_after(&self, result: Result<(), StoreError>, work: &str) {
        if let Err(error) = result {
            tracing::error!(collection = self.view().schema.name(), %error, "a {work} failed and will be tried again");
            self.retry_at.set(Instant::now() + RETRY_AFTER);
        }
    }

    async fn check_residency(&self, round: usize) {
        let view = self.view();
        let mapped =
            view.slice.segments().iter().filter(|live| live.segment.bytes().len() >= MIN_MAPPED_BYTES);
        let (mapped, is_merging): (Vec<_>, Vec<_>) =
            mapped.map(|live| (live.segment.clone(), self.merging.borrow().contains(&live.id))).unzip();
        drop(view);
        // Searches bring back only the pages that they read, so a part that lost some to a passing
        // shortage would stay cold for good.
        if self.is_wanted_warm.take() && self.check_undamaged().is_ok() {
            let segments = mapped.clone();
            self.options.file_pool.run(move || read_in_if_room(&segments)).await;
        }
        let is_empty = mapped.is_empty();
        let check = move || {
            let is_cold = !mapped.iter().all(|segment| is_resident(segment, round));
            if is_cold {
                mapped
                    .iter()
                    .zip(is_merging)
                    .for_each(|(segment, is_merging)| set_read_ahead(segment, is_merging));
            }
            is_cold
        };
        let is_cold = !is_empty && self.options.compute_pool.run(check).await;
        if is_cold != self.view().is_cold {
            self.publish(|view| view.is_cold = is_cold);
        }
    }
}
