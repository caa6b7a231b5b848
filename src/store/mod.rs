//! What is on disk: the data directory, each shard's RocksDB, and segment files.
//!
//! ```text
//! format.json                              the format version and the number of shards
//! lock                                     held by the running server
//! api-key                                  only if no key was given
//! reserve                                  room that is given up when the disk is full
//! shards/N/acknowledged                    how far the database has got
//! shards/N/undo                            only while a failed write is still to be undone
//! shards/N/db/                             RocksDB: the truth
//! shards/N/segments/COLLECTION/ID.segment  derived, and rebuilt if damaged
//! ```
//!
//! Every call here may block, so none is made on a reactor.

mod catalog;
mod cut;
mod database;
mod directory;
mod disk;
mod error;
mod figures;
mod fingerprint;
mod named;
mod records;
mod residency;
mod segment_file;
mod shard_store;
mod tuning;
mod witness;

pub use catalog::{CatalogRecord, StoredCatalog};
pub use cut::Cut;
pub use directory::{DataDirectory, FORMAT_FILE, check_format};
pub use disk::{Disk, DiskSpace};
pub use error::StoreError;
pub use figures::{FamilyFigures, StorageFigures};
pub use fingerprint::Fingerprint;
pub use named::{Drawer, Record};
pub use records::{Change, Checkpoint, CollectionId, Commit, Progress, SavedSegment, StoredDocument};
pub use residency::{begin_reading, is_resident, read_in_if_room, set_read_ahead, warm};
pub use segment_file::{MIN_MAPPED_BYTES, SEGMENT_EXTENSION, SegmentFileWriter, SegmentFolder};
pub use shard_store::ShardStore;
