//! Brings a part back at start: loads its checkpoint and indexes the writes after it again, or
//! rebuilds the index from the documents if a saved segment cannot be trusted.

use std::rc::Rc;

use super::ShardError;
use super::backlog::{Backlog, read_stored};
use super::part::{FileState, Part};
use super::resolve::Write;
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
        let index_epoch = self.view().schema.index_epoch();
        let load = move || -> Result<_, StoreError> {
            let checkpoint = store.checkpoint(collection)?;
            let slice = match checkpoint.index_epoch == index_epoch {
                true => load_slice(&folder, &checkpoint.segments).map_err(|error| error.to_string()),
                false => Err("it was saved before the schema changed".to_owned()),
            };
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
                let files =
                    checkpoint.segments.iter().map(|saved| (saved.id, FileState::new(saved.file, true)));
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
                self.reindex(Backlog::EVERYTHING).await?;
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
                self.reindex(Backlog::Ids(ids.into_iter().map(|(_, id)| id).collect())).await?;
            }
        }
    }

    /// Makes the index hold what storage holds for each document of `backlog`.
    pub(super) async fn reindex(self: &Rc<Self>, mut backlog: Backlog) -> Result<(), ShardError> {
        loop {
            let (page, schema) = (backlog.page(self).await?, self.view().schema.clone());
            let Some((last, _)) = page.last() else { return Ok(()) };
            backlog.pass(page.len(), last);
            let read = move || {
                let mut reader = DocumentReader::default();
                page.into_iter().map(|(id, stored)| restoring(&mut reader, &schema, id, stored)).collect()
            };
            self.apply(self.options.write_pool.run(read).await, false).await?;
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
    let Some(stored @ StoredDocument { stamp, .. }) = stored else { return Write::Delete(id) };
    match read_stored(reader, schema, &id, stored, false) {
        Ok(document) => Write::Restore(stamp, document),
        Err(error) => {
            tracing::error!(collection = schema.name(), id, %error, "a stored document cannot be indexed");
            Write::Delete(id)
        }
    }
}
