//! Runs a merge beside searches and writes, then swaps its result in.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::merge_policy::Size;
use super::part::{FileState, Part};
use super::writer::open_in_memory;
use crate::budget::{Budget, Resumable};
use crate::index::{DocMap, DocOrdinal, LiveSegment, Packer, Segment, SegmentId, SegmentMerger};
use crate::runtime::{drive, pace};
use crate::store::{Fingerprint, MIN_MAPPED_BYTES, StoreError};

/// A merge hands its output to a side thread in pieces of about this size.
const WRITE_BYTES: usize = 2 << 20;
/// A merge of this size packs its documents. Smaller ones are soon merged again, or save too little.
const MIN_PACKED_BYTES: u64 = 48 << 20;

impl Part {
    /// Replaces `sources`, which the caller has marked as merging, with one segment.
    pub(super) async fn merge(self: &Rc<Self>, mut sources: Vec<LiveSegment>) -> Result<(), StoreError> {
        // A schema change may replace every segment, before the merge starts or while it runs.
        let first = sources[0].id;
        let is_current = || self.view().slice.segments().iter().any(|live| live.id == first);
        if !is_current() {
            return Ok(());
        }
        // Or damage would pass into a new file, under a checksum that vouches for it.
        self.check_touched_files().await?;
        for source in sources.iter().filter(|source| source.segment.bytes().len() >= MIN_MAPPED_BYTES) {
            if self.files.borrow().get(&source.id).is_some_and(|state| state.is_synced) {
                self.check_file(source.id).await?;
            }
        }
        let id = self.new_segment_id();
        let live_bytes: u64 = sources.iter().map(|source| Size::of(source).live_bytes()).sum();
        let mut file = None;
        let merged = match live_bytes {
            _ if sources.iter().all(|source| source.live_count() == 0) => None,
            bytes if bytes < MIN_MAPPED_BYTES as u64 => Some(self.merge_in_memory(&sources).await),
            _ => match self.merge_into_file(id, &sources).await? {
                None => return Ok(()),
                Some((written, segment, map)) => {
                    file = Some(FileState::new(written, false));
                    Some((segment, map))
                }
            },
        };

        // Most are repeated before the lock is taken, as writes wait for it.
        let mut caught_up = None;
        if let Some((segment, map)) = merged {
            let map = Arc::new(map);
            caught_up =
                Some((self.with_later_deletes(LiveSegment::new(id, segment), &mut sources, &map).await, map));
        }
        let _lock = self.view_lock.acquire(1).await;
        if is_current() {
            let mut result = None;
            if let Some((merged, map)) = caught_up {
                result = Some(self.with_later_deletes(merged, &mut sources, &map).await);
            }
            self.publish(|view| {
                sources.iter().for_each(|source| _ = view.slice.remove(source.id));
                result.into_iter().for_each(|merged| view.slice.insert(merged));
            });
        }
        // Only now, or a checkpoint would take the file for one that is no longer used.
        self.files.borrow_mut().extend(file.map(|file| (id, file)));
        self.note_unsaved(
            0,
            file.is_some() || sources.iter().any(|source| source.segment.bytes().len() >= MIN_MAPPED_BYTES),
        );
        Ok(())
    }

    /// Repeats in a merge's result the deletes that `sources` have got since, and updates those.
    async fn with_later_deletes(
        &self,
        mut merged: LiveSegment,
        sources: &mut [LiveSegment],
        map: &Arc<DocMap>,
    ) -> LiveSegment {
        let (view, map, mut later) = (self.view(), map.clone(), Vec::new());
        for now in view.slice.segments() {
            let Some(source) = sources.iter().position(|source| source.id == now.id) else { continue };
            later.push((source, now.deleted() - sources[source].deleted()));
            sources[source].catch_up_with(now.clone());
        }
        // Deleting reads a document's words, which may be many, or not yet in memory.
        let has_any = later.iter().any(|(_, docs)| !docs.is_empty());
        let delete = async move || {
            for (source, docs) in later {
                docs.iter().for_each(|doc| merged.delete(map.get(source, DocOrdinal(doc))));
            }
            merged
        };
        self.options.write_pool.run_if(has_any, delete).await
    }

    async fn merge_in_memory(&self, sources: &[LiveSegment]) -> (Segment, DocMap) {
        let (view, sources, options) = (self.view(), sources.to_vec(), self.options.index);
        let schema = view.schema.clone();
        let merge = async move || {
            let mut merger = SegmentMerger::new(&schema, &sources, options, None);
            drive(&mut merger, || false).await;
            let (chunks, map) = merger.finish();
            (open_in_memory(&chunks).await, map)
        };
        self.options.write_pool.run_if(view.is_cold, merge).await
    }

    /// Gives up, with `None`, if the part is closed meanwhile.
    async fn merge_into_file(
        &self,
        id: SegmentId,
        sources: &[LiveSegment],
    ) -> Result<Option<(Fingerprint, Segment, DocMap)>, StoreError> {
        let (schema, is_cold) = (self.view().schema.clone(), self.view().is_cold);
        let (sources, options, folder) = (sources.to_vec(), self.options.index, self.folder.clone());
        let (pool, is_closing) = (self.options.file_pool.clone(), self.is_closing.clone());
        let mut packer = None;
        if sources.iter().map(|source| Size::of(source).live_bytes()).sum::<u64>() >= MIN_PACKED_BYTES {
            let sample = sources.clone();
            packer = Some(pool.run(move || Packer::learn(&sample)).await);
        }
        // A warm merge runs on the core and sends only its writes aside. A cold one goes whole.
        let merge = async move || -> Result<_, StoreError> {
            let target = folder.clone();
            let mut writer = pool.run_if(!is_cold, async move || target.create(id)).await?;
            let mut merger = SegmentMerger::new(&schema, &sources, options, packer);
            let mut ready = Vec::new();
            while merger.step(&mut Budget::new(Budget::STEP_NANOS)).is_err() {
                if is_closing.load(Ordering::Relaxed) {
                    pool.run_if(!is_cold, async move || drop(writer)).await;
                    return Ok(None);
                }
                ready.extend(merger.take_chunks());
                if ready.iter().map(Bytes::len).sum::<usize>() >= WRITE_BYTES {
                    let chunks = std::mem::take(&mut ready);
                    writer =
                        pool.run_if(!is_cold, async move || writer.append(&chunks).map(|()| writer)).await?;
                }
                pace().await;
            }
            let (last, map) = merger.finish();
            let finish = async move || {
                writer.append(&[ready, last].concat())?;
                folder.open(id).map(|segment| Some((writer.finish(), segment, map)))
            };
            pool.run_if(!is_cold, finish).await
        };
        self.options.file_pool.run_if(is_cold, merge).await
    }
}
