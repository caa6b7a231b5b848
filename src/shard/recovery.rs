//! Brings a part back at start: loads its checkpoint and indexes the writes after it again, or
//! rebuilds the index from the documents if a saved segment cannot be trusted.

use std::collections::VecDeque;
use std::rc::Rc;

use super::ShardError;
use super::part::{FileState, Part};
use super::resolve::Write;
use super::writer::MAX_COMMIT_BYTES;
use crate::index::{DocOrdinal, LiveSegment, Slice};
use crate::schema::{DocumentReader, Schema, Stamp};
use crate::store::{SavedSegment, SegmentFolder, StoreError, StoredDocument};

/// The log is read this many changes at a time.
const LOG_PAGE_CHANGES: usize = 50_000;

impl Part {
    /// Returns the newest stamp in the part.
    pub(super) async fn recover(self: &Rc<Self>) -> Result<Stamp, ShardError> {
        // Until the end, the index does not hold what `progress` says, so it must not be saved.
        self.is_checkpointing.set(true);
        let (store, folder, collection) = (self.store.clone(), self.folder.clone(), self.collection);
        let load = move || -> Result<_, StoreError> {
            let checkpoint = store.checkpoint(collection)?;
            let slice = load_slice(&folder, &checkpoint.segments);
            let kept: Vec<_> = slice.iter().flat_map(|slice| slice.segments()).map(|live| live.id).collect();
            folder.remove_all_but(&kept)?;
            Ok((checkpoint, slice))
        };
        let (checkpoint, slice) = self.options.file_pool.run(load).await?;
        self.next_segment.set(checkpoint.segments.iter().map(|saved| saved.id.0 + 1).max().unwrap_or(0));
        self.progress.replace(checkpoint.progress);

        let name = self.view().schema.name().to_owned();
        match slice {
            Ok(slice) => {
                let files = checkpoint
                    .segments
                    .iter()
                    .map(|saved| (saved.id, FileState { file: saved.file, is_synced: true }));
                self.files.borrow_mut().extend(files);
                self.publish(|view| view.slice = slice);
                let changes = self.read_log(true).await?;
                if changes > 0 {
                    tracing::info!(
                        collection = name,
                        changes,
                        "replayed the writes since the last checkpoint"
                    );
                }
            }
            Err(error) => {
                tracing::warn!(collection = name, %error, "rebuilding the index from the documents");
                self.read_log(false).await?;
                self.rebuild().await?;
                self.note_unsaved(0, true);
            }
        }
        self.is_checkpointing.set(false);
        Ok(self.progress.borrow().newest_stamp)
    }

    /// Moves `progress` past the logged commits, and with `replay` indexes what they changed.
    /// Returns the number of changes.
    async fn read_log(self: &Rc<Self>, replay: bool) -> Result<usize, ShardError> {
        let mut changes = 0;
        loop {
            let (store, collection, after) =
                (self.store.clone(), self.collection, self.progress.borrow().commit);
            let commits = self
                .options
                .file_pool
                .run(move || store.commits_after(collection, after, LOG_PAGE_CHANGES))
                .await?;
            if commits.is_empty() {
                return Ok(changes);
            }
            commits.iter().for_each(|commit| self.progress.borrow_mut().advance(commit));
            self.note_unsaved(0, false);
            let mut ids: Vec<_> = commits
                .into_iter()
                .flat_map(|commit| commit.changes)
                .map(|change| (change.slot, change.id))
                .collect();
            changes += ids.len();
            if replay {
                // In key order, so that each of RocksDB's blocks is read once.
                ids.sort_unstable();
                ids.dedup();
                self.reindex(ids.into_iter().map(|(_, id)| id).collect()).await?;
            }
        }
    }

    /// Makes the index hold what storage holds for each of `ids`.
    async fn reindex(self: &Rc<Self>, mut ids: VecDeque<Box<str>>) -> Result<(), ShardError> {
        while !ids.is_empty() {
            let (store, collection, schema) =
                (self.store.clone(), self.collection, self.view().schema.clone());
            let read = move || -> Result<_, StoreError> {
                let (mut reader, mut writes, mut bytes) = (DocumentReader::default(), Vec::new(), 0);
                while let Some(id) = ids.pop_front_if(|_| bytes < MAX_COMMIT_BYTES) {
                    let stored = store.document(collection, &id)?;
                    writes.push(restoring(&mut reader, &schema, id, stored));
                    bytes += writes[writes.len() - 1].bytes();
                }
                Ok((writes, ids))
            };
            let writes;
            (writes, ids) = self.options.file_pool.run(read).await?;
            self.apply(writes, false).await?;
        }
        Ok(())
    }

    async fn rebuild(self: &Rc<Self>) -> Result<(), ShardError> {
        let mut last_id: Option<String> = None;
        loop {
            let (store, collection, schema) =
                (self.store.clone(), self.collection, self.view().schema.clone());
            let read = move || -> Result<Vec<_>, StoreError> {
                let mut reader = DocumentReader::default();
                let documents = store.documents_after(collection, last_id.as_deref(), MAX_COMMIT_BYTES)?;
                Ok(documents
                    .into_iter()
                    .map(|(id, stored)| restoring(&mut reader, &schema, id, Some(stored)))
                    .collect())
            };
            let writes = self.options.file_pool.run(read).await?;
            let Some(last) = writes.last() else { return Ok(()) };
            last_id = Some(last.id().to_owned());
            self.apply(writes, false).await?;
        }
    }
}

fn load_slice(folder: &SegmentFolder, saved: &[SavedSegment]) -> Result<Slice, StoreError> {
    let mut slice = Slice::default();
    for saved in saved {
        let mut live = LiveSegment::new(saved.id, folder.open_checked(saved.id, saved.file)?);
        saved.deleted.iter().for_each(|doc| live.delete(DocOrdinal(doc)));
        slice.insert(live);
    }
    Ok(slice)
}

/// The write that makes the index agree with storage about one id. A document was checked before
/// it was stored; should one still fail, it must not keep the others offline.
fn restoring(
    reader: &mut DocumentReader,
    schema: &Schema,
    id: Box<str>,
    stored: Option<StoredDocument>,
) -> Write {
    let Some(StoredDocument { stamp, json }) = stored else { return Write::Delete(id) };
    match reader.document(schema, json, || id.to_string()) {
        Ok(document) => Write::Restore(stamp, document),
        Err(error) => {
            tracing::error!(collection = schema.name(), id, %error, "a stored document cannot be indexed");
            Write::Delete(id)
        }
    }
}
