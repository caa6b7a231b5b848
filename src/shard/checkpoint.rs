//! Saves a part's index, so that a start replays only the writes after it.

use std::sync::Arc;

use foldhash::HashMap;

use super::part::{FileState, Part};
use crate::index::{Segment, SegmentId, Slice};
use crate::store::{Checkpoint, Fingerprint, MIN_MAPPED_BYTES, SavedSegment, SegmentFolder, StoreError};

/// A segment that was only in memory, now in a file, and mapped from there if it is large.
struct Written {
    id: SegmentId,
    file: Fingerprint,
    mapped: Option<Segment>,
}

impl Part {
    /// Saves the current view, if anything changed. One runs at a time.
    pub(super) async fn checkpoint(&self) -> Result<(), StoreError> {
        let Some(unsaved) = self.unsaved.take() else { return Ok(()) };
        let saved = self.save_view().await;
        if saved.is_err() {
            self.note_unsaved(unsaved.tail_bytes, unsaved.has_new_file);
        }
        saved
    }

    async fn save_view(&self) -> Result<(), StoreError> {
        let (view, progress) = (self.view(), self.progress.borrow().clone());
        let pool = &self.options.file_pool;
        for live in view.slice.segments() {
            if !self.files.borrow().contains_key(&live.id) {
                let (folder, id, segment) = (self.folder.clone(), live.id, live.segment.clone());
                self.keep_file(pool.run(move || write_segment(&folder, id, &segment)).await?);
            }
        }

        let (store, folder, collection) = (self.store.clone(), self.folder.clone(), self.collection);
        let (saved_view, files) = (view.clone(), self.files.borrow().clone());
        let save = move || {
            let segments = saved_view.slice.segments();
            folder.sync(
                &segments.iter().map(|live| live.id).filter(|id| !files[id].is_synced).collect::<Vec<_>>(),
            )?;
            let saved = segments.iter().map(|live| SavedSegment {
                id: live.id,
                file: files[&live.id].file,
                deleted: live.deleted().clone(),
            });
            let index_epoch = saved_view.schema.index_epoch();
            store
                .save_checkpoint(collection, &Checkpoint { progress, index_epoch, segments: saved.collect() })
        };
        pool.run(save).await?;

        let unused = mark_saved(&mut self.files.borrow_mut(), &view.slice, &self.view().slice);
        let folder = self.folder.clone();
        pool.run(move || unused.into_iter().try_for_each(|id| folder.remove_file(id))).await
    }

    fn keep_file(&self, Written { id, file, mapped }: Written) {
        self.files.borrow_mut().insert(id, FileState::new(file, false));
        // The same bytes, so this needs no lock: ordinals and deletes stay valid.
        self.publish(|view| {
            if let Some((live, mapped)) = view.slice.segment_mut(id).zip(mapped) {
                live.segment = Arc::new(mapped);
            }
        });
    }
}

fn write_segment(folder: &SegmentFolder, id: SegmentId, segment: &Segment) -> Result<Written, StoreError> {
    let mut writer = folder.create(id)?;
    writer.append(std::slice::from_ref(segment.bytes()))?;
    let mapped = (segment.bytes().len() >= MIN_MAPPED_BYTES).then(|| folder.open(id)).transpose()?;
    Ok(Written { id, file: writer.finish(), mapped })
}

/// Notes that the files of `saved` are durable, and takes out those that neither slice uses.
fn mark_saved(files: &mut HashMap<SegmentId, FileState>, saved: &Slice, current: &Slice) -> Vec<SegmentId> {
    let uses = |slice: &Slice, id: SegmentId| slice.segments().iter().any(|live| live.id == id);
    let is_unused = |&id: &SegmentId, state: &mut FileState| {
        state.is_synced |= uses(saved, id);
        !uses(saved, id) && !uses(current, id)
    };
    files.extract_if(is_unused).map(|(id, _)| id).collect()
}
