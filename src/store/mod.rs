//! What is on disk: the data directory, each shard's RocksDB, and segment files.
//!
//! ```text
//! format.json                              the format version and the number of shards
//! lock                                     held by the running server
//! api-key                                  only if no key was given
//! shards/N/db/                             RocksDB: the truth
//! shards/N/segments/COLLECTION/ID.segment  derived, and rebuilt if damaged
//! ```
//!
//! Every call here may block, so none is made on a reactor.

mod catalog;
mod directory;
mod error;
mod figures;
mod named;
mod records;
mod residency;
mod segment_file;
mod shard_store;

pub use catalog::{CatalogRecord, StoredCatalog};
pub use directory::DataDirectory;
pub use error::StoreError;
pub use figures::{DiskSpace, FamilyFigures, StorageFigures};
pub use named::{Drawer, Record};
pub use records::{Change, Checkpoint, CollectionId, Commit, Progress, SavedSegment, StoredDocument};
pub use residency::{begin_reading, is_resident, read_in_if_room, set_read_ahead};
pub use segment_file::{MIN_MAPPED_BYTES, SegmentFile, SegmentFileWriter, SegmentFolder};
pub use shard_store::ShardStore;
