//! One shard's storage: its documents, its change log and its checkpoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rocksdb::{DB, WriteBatch};
use serde::de::DeserializeOwned;

use super::database::{Database, family};
use super::directory::sync_path;
use super::disk::Disk;
use super::error::{Context, StoreError, damaged};
use super::records::{Change, Checkpoint, CollectionId, Commit, DOCUMENT_KEY_HEAD, StoredDocument};
use super::segment_file::SegmentFolder;
use super::tuning::{CHANGES, DEFAULT, DOCUMENTS};
use crate::index::Slot;

pub(super) const CHECKPOINT_TAG: u8 = b'p';

/// A shard's storage. Each is an instance of its own, as families of one share a log and a mutex.
pub struct ShardStore {
    pub(super) db: Database,
    pub(super) segments: PathBuf,
    /// Whether it has the catalog.
    is_first: bool,
    /// Whether a document has been deleted since the last compaction.
    pub(super) has_deleted: AtomicBool,
}

fn document_key(collection: CollectionId, id: &str) -> Vec<u8> {
    let mut key = Vec::new();
    collection.write_document_key(Slot::of(id), id, &mut key);
    key
}

impl ShardStore {
    /// Opens shard `number`, of `count`.
    pub(super) fn open(
        shard_path: &Path,
        (number, count): (usize, usize),
        is_new: bool,
        disk: Arc<Disk>,
    ) -> Result<Self, StoreError> {
        let (path, segments) = (shard_path.join("db"), shard_path.join("segments"));
        std::fs::create_dir_all(&segments).while_trying("create", &segments)?;
        let db = Database::open(&path, is_new, count, disk)?;
        if is_new {
            sync_path(shard_path)?;
        }
        Ok(Self { db, segments, is_first: number == 0, has_deleted: false.into() })
    }

    /// The disk that it is on.
    pub fn disk(&self) -> &Disk {
        &self.db.disk
    }

    /// Fails, without blocking, unless it has room for more documents and has not failed.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        self.disk().check_floor()?;
        self.check_healthy()
    }

    /// Fails, without blocking, if it would refuse even a delete.
    pub fn check_healthy(&self) -> Result<(), StoreError> {
        self.db.check_writable()
    }

    /// Call it twice a second. After a failed write, this is what lets it write again.
    pub fn tend(&self) {
        if self.db.tend() && self.is_first {
            self.disk().is_catalog_in_doubt.store(false, Ordering::SeqCst);
        }
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, value: &[u8]) -> Result<T, StoreError> {
        postcard::from_bytes(value).map_err(|error| damaged(&self.db.path, error))
    }

    fn decode_document(&self, value: &[u8]) -> Result<StoredDocument, StoreError> {
        StoredDocument::from_value(value)
            .ok_or_else(|| damaged(&self.db.path, "a document's record is cut short"))
    }

    /// Where a collection's segment files are.
    pub fn segment_folder(&self, collection: CollectionId) -> SegmentFolder {
        SegmentFolder::new(self.segments.join(collection.0.to_string()))
    }

    /// Makes a commit durable: its documents and its log record, in one batch and one sync.
    pub fn commit(&self, collection: CollectionId, commit: &Commit) -> Result<(), StoreError> {
        let size = |change: &Change| {
            52 + 2 * change.id.len() + change.document.as_ref().map_or(0, |document| document.json.len())
        };
        let fill = |db: &DB| {
            let documents = family(db, DOCUMENTS);
            let mut batch =
                WriteBatch::with_capacity_bytes(commit.changes.iter().map(size).sum::<usize>() + 64);
            let (mut key, mut value) = (Vec::new(), Vec::new());
            for change in &commit.changes {
                collection.write_document_key(change.slot, &change.id, &mut key);
                match &change.document {
                    Some(document) => {
                        document.write_value(change.sequence, &mut value);
                        batch.put_cf(documents, &key, &value);
                    }
                    None => {
                        self.has_deleted.store(true, Ordering::Relaxed);
                        batch.delete_cf(documents, &key);
                    }
                }
            }
            let record = postcard::to_stdvec(commit).expect("plain data serialises into a vector");
            batch.put_cf(family(db, CHANGES), collection.change_key(commit.number), record);
            batch
        };
        let doubtful = || {
            let documents =
                commit.changes.iter().map(|change| (DOCUMENTS, document_key(collection, &change.id)));
            documents.chain([(CHANGES, collection.change_key(commit.number))]).collect()
        };
        self.db.write(fill, doubtful)
    }

    /// Writes and removes entries of the default family, durably, and all or none.
    pub(super) fn save_entries(&self, entries: &[(Vec<u8>, Option<Vec<u8>>)]) -> Result<(), StoreError> {
        self.save_entries_or(entries, || {})
    }

    /// The same. `on_doubt` is called if the write fails, before it can be undone.
    pub(super) fn save_entries_or(
        &self,
        entries: &[(Vec<u8>, Option<Vec<u8>>)],
        on_doubt: impl FnOnce(),
    ) -> Result<(), StoreError> {
        let fill = |_: &DB| {
            let mut batch = WriteBatch::default();
            for (key, value) in entries {
                match value {
                    Some(value) => batch.put(key, value),
                    None => batch.delete(key),
                }
            }
            batch
        };
        self.db.write(fill, || {
            on_doubt();
            entries.iter().map(|(key, _)| (DEFAULT, key.clone())).collect()
        })
    }

    /// The logged commits that follow number `after`, in order, until they hold `max_changes`.
    pub fn commits_after(
        &self,
        collection: CollectionId,
        after: u64,
        max_changes: usize,
    ) -> Result<Vec<Commit>, StoreError> {
        let (mut commits, mut changes) = (Vec::new(), 0);
        self.db.scan(
            CHANGES,
            (&collection.change_key(after + 1), &collection.prefix_end()),
            |_, value| {
                let commit: Commit = self.decode(value)?;
                changes += commit.changes.len();
                commits.push(commit);
                Ok(changes < max_changes)
            },
        )?;
        Ok(commits)
    }

    /// The current document with this id.
    pub fn document(&self, collection: CollectionId, id: &str) -> Result<Option<StoredDocument>, StoreError> {
        self.db.get(DOCUMENTS, &document_key(collection, id), |value| self.decode_document(value))
    }

    /// Gives `visit` the documents whose keys follow that of id `after`, each with its id, while it
    /// returns true. They are as they were before its first call.
    pub fn visit_documents(
        &self,
        collection: CollectionId,
        after: Option<&str>,
        mut visit: impl FnMut(&str, StoredDocument) -> bool,
    ) -> Result<(), StoreError> {
        let following = |id| [document_key(collection, id), vec![0]].concat();
        let start = after.map_or_else(|| collection.prefix().to_vec(), following);
        self.db.scan(DOCUMENTS, (&start, &collection.prefix_end()), |key, value| {
            let id = key.get(DOCUMENT_KEY_HEAD..).and_then(|id| str::from_utf8(id).ok());
            let id = id.ok_or_else(|| damaged(&self.db.path, "a document's key holds no id"))?;
            Ok(visit(id, self.decode_document(value)?))
        })
    }

    /// The collection's last checkpoint, or an empty one.
    pub fn checkpoint(&self, collection: CollectionId) -> Result<Checkpoint, StoreError> {
        let saved = self.db.get(DEFAULT, &collection.tagged(CHECKPOINT_TAG), |value| self.decode(value))?;
        Ok(saved.unwrap_or_default())
    }

    /// Saves a checkpoint whose files are synced, and drops the log records that it covers.
    pub fn save_checkpoint(
        &self,
        collection: CollectionId,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        let fill = |db: &DB| {
            let mut batch = WriteBatch::default();
            let record = postcard::to_stdvec(checkpoint).expect("plain data serialises into a vector");
            batch.put(collection.tagged(CHECKPOINT_TAG), record);
            let [start, end] =
                [0, checkpoint.progress.commit + 1].map(|commit| collection.change_key(commit));
            batch.delete_range_cf(family(db, CHANGES), start, end);
            batch
        };
        // It does no harm if it comes back: its files stay until a later one has been saved.
        self.db.write(fill, Vec::new)
    }

    /// Removes all of a collection. Safe to repeat.
    pub fn purge(&self, collection: CollectionId) -> Result<(), StoreError> {
        let fill = |db: &DB| {
            let mut batch = WriteBatch::default();
            batch.delete(collection.tagged(CHECKPOINT_TAG));
            for name in [DOCUMENTS, CHANGES] {
                batch.delete_range_cf(family(db, name), collection.prefix(), collection.prefix_end());
            }
            batch
        };
        // The index goes even if the write fails, which it may have for want of that room.
        self.db.write(fill, Vec::new).and(self.segment_folder(collection).remove())
    }

    /// Gives a purged collection's space back: a range delete alone frees nothing.
    pub fn reclaim(&self, collection: CollectionId) -> Result<(), StoreError> {
        let (db, mut options) = (self.db.instance()?, rocksdb::CompactOptions::default());
        options.set_exclusive_manual_compaction(false);
        for name in [DOCUMENTS, CHANGES] {
            let (start, end) = (collection.prefix(), collection.prefix_end());
            db.compact_range_cf_opt(family(&db, name), Some(start), Some(end), &options);
        }
        Ok(())
    }

    /// Says so once, each time that enough has been written for a flush to be worth a file.
    pub fn take_flush_due(&self) -> bool {
        self.db.take_flush_due()
    }

    /// Says so once, each time that documents have been deleted while the disk is short of room.
    pub fn take_compaction_due(&self) -> bool {
        self.disk().check_floor().is_err() && self.has_deleted.swap(false, Ordering::Relaxed)
    }

    /// Empties RocksDB's log and write buffers into its files.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.db.flush()
    }

    /// Flushes and stops RocksDB's background work, so that this process can end and the next has
    /// nothing to replay.
    pub fn close(&self) -> Result<(), StoreError> {
        self.tend();
        self.db.close()
    }
}
