//! Segments: immutable pieces of one collection's index on one shard.
//!
//! A segment is one run of bytes, in memory or mapped from a file, that holds documents, a term
//! dictionary, postings and word sequences for each text field, and a column for each indexed field. Documents are
//! numbered newest first, so among equal scores the first one met wins.
//!
//! Nothing here does I/O or knows an executor. Long work is [`Resumable`](crate::budget::Resumable).

mod build;
mod column;
mod deletes;
mod dictionary;
mod digest;
mod doc_set;
mod interner;
mod live;
mod lookup;
mod merge;
mod output;
mod packing;
mod pairs;
mod phrase;
mod postings;
mod prefixes;
mod quality;
mod scored;
mod segment;
mod sequences;
mod stored;
mod symbols;
mod table;
mod term_union;
mod vocabulary;

pub use build::SegmentBuilder;
pub use column::{Column, OrdinalSet};
pub use dictionary::{Marker, TermSet};
pub use doc_set::{DocOrdinal, DocSet, SPAN_DOCS, Span, append_set_bits, has_bit, mask_bits, union_bits};
pub use live::{LiveSegment, SegmentId, Slice};
pub use merge::{DocMap, SegmentMerger};
pub use output::{Concatenation, concatenate};
pub use phrase::{PhraseCursor, PhraseTerms};
pub use postings::{ABSENT, BLOCK_DOCS, BlockBuffer, Cursor, Postings};
pub use quality::{BoundScale, K1, LengthNorm, QUALITY_SCALE};
pub use scored::{ScoreWindow, ScoredDocs, for_each_at_least};
pub use segment::{IndexOptions, MAX_SEGMENT_DOCS, OpenSegmentError, Segment, TextField, TextTotals};
pub use sequences::{Sequences, Sieve, Spot};
pub use stored::{Slot, StoredDocuments};
pub use symbols::Packer;
pub use term_union::TermUnion;
pub use vocabulary::{FieldWords, Vocabulary, WordId};

#[cfg(target_endian = "big")]
compile_error!("segments are little-endian and are read in place");
