//! The keys and values in a shard's RocksDB.
//!
//! ```text
//! family     key (numbers big-endian)        value
//! documents  collection:4 slot:2 id          stamp:8 sequence:8 epoch:4 JSON
//! changes    collection:4 commit:8           postcard of Commit
//! default    "p" collection:4                postcard of Checkpoint
//! default    "c" collection:4                JSON of CatalogRecord (shard 0 only)
//! default    "d" id                          JSON of a stemming dictionary (shard 0 only)
//! default    "n"                             the next collection's number (shard 0 only)
//! default    "r" or "a", then 0 name …       JSON of a registry's entry, or of analytics (shard 0 only)
//! ```
//!
//! The change log has one record for each commit, not each document: it is written on every
//! commit and read only after a crash. Postcard is positional, so a change to one of its types is
//! a change of the directory's format.

use std::collections::BTreeMap;

use bytes::Bytes;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::index::{SegmentId, Slot};
use crate::schema::{Epoch, Stamp};

/// Names a collection on disk. Never reused, so a dropped collection's keys cannot haunt a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CollectionId(pub u32);

impl CollectionId {
    pub(super) fn prefix(self) -> [u8; 4] {
        self.0.to_be_bytes()
    }

    /// The least key that follows all of this collection's.
    pub(super) fn prefix_end(self) -> [u8; 4] {
        (self.0 + 1).to_be_bytes()
    }

    pub(super) fn tagged(self, tag: u8) -> Vec<u8> {
        [&[tag][..], &self.prefix()].concat()
    }

    pub(super) fn change_key(self, commit: u64) -> Vec<u8> {
        [&self.prefix()[..], &commit.to_be_bytes()].concat()
    }

    pub(super) fn write_document_key(self, slot: Slot, id: &str, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(&self.prefix());
        key.extend_from_slice(&slot.0.to_be_bytes());
        key.extend_from_slice(id.as_bytes());
    }
}

/// The bytes of a document's key that come before its id.
pub(super) const DOCUMENT_KEY_HEAD: usize = 6;

/// A document as RocksDB holds it.
#[derive(Clone, Debug)]
pub struct StoredDocument {
    /// When it was first written.
    pub stamp: Stamp,
    /// The epoch of the schema that it was last written under.
    pub epoch: Epoch,
    /// Its JSON, with its id and any `store: false` values.
    pub json: Bytes,
}

impl StoredDocument {
    pub(super) fn write_value(&self, sequence: u64, value: &mut Vec<u8>) {
        value.clear();
        value.extend_from_slice(&self.stamp.0.to_be_bytes());
        value.extend_from_slice(&sequence.to_be_bytes());
        value.extend_from_slice(&self.epoch.0.to_be_bytes());
        value.extend_from_slice(&self.json);
    }

    pub(super) fn from_value(value: &[u8]) -> Option<Self> {
        let (stamp, rest) = value.split_first_chunk()?;
        let (epoch, json) = rest.get(8..)?.split_first_chunk()?;
        Some(Self {
            stamp: Stamp(u64::from_be_bytes(*stamp)),
            epoch: Epoch(u32::from_be_bytes(*epoch)),
            json: Bytes::copy_from_slice(json),
        })
    }
}

/// What one commit does to one id.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// The id's slot.
    pub slot: Slot,
    /// The change's number among that slot's, from 1.
    pub sequence: u64,
    /// The document's id.
    pub id: Box<str>,
    /// The new document, or none for a delete. The log leaves it out: replay reads the current one.
    #[serde(skip)]
    pub document: Option<StoredDocument>,
}

/// Changes that become durable together.
#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    /// Counts the collection's commits on this shard, from 1.
    pub number: u64,
    /// The newest stamp among its documents.
    pub newest_stamp: Stamp,
    /// At most one for each id.
    pub changes: Vec<Change>,
}

/// How far a collection's writes have got on one shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The number of the last commit.
    pub commit: u64,
    /// The newest stamp so far. The clock resumes after it, even if the wall clock went back.
    pub newest_stamp: Stamp,
    /// The last sequence number of each slot that has one.
    pub sequences: BTreeMap<Slot, u64>,
}

impl Progress {
    /// Moves on past the next commit.
    pub fn advance(&mut self, commit: &Commit) {
        self.commit = commit.number;
        self.newest_stamp = self.newest_stamp.max(commit.newest_stamp);
        for of_slot in commit.changes.chunk_by(|a, b| a.slot == b.slot) {
            let last = &of_slot[of_slot.len() - 1];
            self.sequences.insert(last.slot, last.sequence);
        }
    }
}

/// A segment as a checkpoint lists it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedSegment {
    /// Its name.
    pub id: SegmentId,
    /// What its file must hold.
    pub file: Fingerprint,
    /// Its deleted documents.
    pub deleted: RoaringBitmap,
}

/// A saved index, and the last write that it covers.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The writes that `segments` hold.
    pub progress: Progress,
    /// The index epoch of the schema that they were indexed by.
    pub index_epoch: Epoch,
    /// The index.
    pub segments: Vec<SavedSegment>,
}
