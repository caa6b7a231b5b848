//! A segment's own copy of its documents, and the table that finds one by id.
//!
//! RocksDB holds the truth, but ten reads from it cost as much as a search. The copy also makes a
//! view whole: the documents that a query returns are the ones that it ranked.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::doc_set::DocOrdinal;
use super::output::{Array, Output, Section};
use crate::schema::Stamp;

/// The unit of placement. An id always has the same slot; a collection gives slots to shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u16);

impl Slot {
    /// The number of slots. Stored keys depend on it.
    pub const COUNT: u16 = 4096;

    /// The slot of an id.
    pub fn of(id: &str) -> Self {
        Self((xxh3_64(id.as_bytes()) % u64::from(Self::COUNT)) as u16)
    }
}

/// An entry of the id table holds the ordinal plus one in these bits, and part of the hash above.
pub(super) const ORDINAL_BITS: u32 = 24;
const ORDINAL_MASK: u32 = (1 << ORDINAL_BITS) - 1;

/// An id, hashed once for all the segments that it is looked for in.
#[derive(Clone, Copy)]
pub(super) struct HashedId<'a> {
    id: &'a [u8],
    hash: u64,
}

impl<'a> HashedId<'a> {
    #[inline]
    pub fn new(id: &'a [u8]) -> Self {
        Self { id, hash: xxh3_64(id) }
    }

    /// Where its probe starts, and its entry's tag. Both avoid the bits that chose the slot.
    #[inline]
    fn probe_start(self, table_len: usize) -> (usize, u32) {
        ((((self.hash >> 32) * table_len as u64) >> 32) as usize, self.hash as u32 & !ORDINAL_MASK)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct StoredSections {
    /// For each document: the id's length (u16), the id, the JSON.
    records: Section,
    starts: Section,
    stamps: Section,
    slots: Section,
    id_table: Section,
}

/// Takes documents newest first. Nothing else may be written to the output meanwhile.
#[derive(Debug, Default)]
pub(super) struct StoredWriter {
    start: u64,
    starts: Vec<u64>,
    stamps: Vec<u64>,
    slots: Vec<u16>,
    id_table: Vec<u32>,
}

impl StoredWriter {
    pub fn new(output: &mut Output, doc_count: usize) -> Self {
        Self {
            start: output.align(),
            starts: Vec::with_capacity(doc_count + 1),
            stamps: Vec::with_capacity(doc_count),
            slots: Vec::with_capacity(doc_count),
            // Half full at most: most look-ups are for new ids, and must find a gap soon.
            id_table: vec![0; doc_count * 2 + 1],
        }
    }

    pub fn push(&mut self, output: &mut Output, stamp: Stamp, slot: Slot, id: &[u8], json: &[u8]) {
        let (mut at, tag) = HashedId::new(id).probe_start(self.id_table.len());
        while self.id_table[at] != 0 {
            at = if at + 1 == self.id_table.len() { 0 } else { at + 1 };
        }
        self.id_table[at] = tag | (self.stamps.len() as u32 + 1);
        self.starts.push(output.position() - self.start);
        self.stamps.push(stamp.0);
        self.slots.push(slot.0);
        let tail = output.tail();
        tail.extend_from_slice(&(id.len() as u16).to_le_bytes());
        tail.extend_from_slice(id);
        tail.extend_from_slice(json);
    }

    pub fn finish(mut self, output: &mut Output) -> StoredSections {
        self.starts.push(output.position() - self.start);
        StoredSections {
            records: output.since(self.start),
            starts: output.array(self.starts),
            stamps: output.array(self.stamps),
            slots: output.array(self.slots),
            id_table: output.array(self.id_table),
        }
    }
}

/// The documents of one segment, deleted ones included.
#[derive(Debug)]
pub struct StoredDocuments {
    records: Bytes,
    starts: Array<u64>,
    stamps: Array<u64>,
    slots: Array<u16>,
    id_table: Array<u32>,
}

impl StoredDocuments {
    pub(super) fn open(sections: StoredSections, segment: &Bytes) -> Option<Self> {
        Some(Self {
            records: sections.records.read(segment)?,
            starts: sections.starts.array(segment)?,
            stamps: sections.stamps.array(segment)?,
            slots: sections.slots.array(segment)?,
            id_table: sections.id_table.array(segment)?,
        })
    }

    pub(super) fn count(&self) -> u32 {
        self.stamps.len() as u32
    }

    /// A document's id and JSON.
    #[inline]
    pub fn record(&self, doc: DocOrdinal) -> (&[u8], &[u8]) {
        let starts = &self.starts[doc.index()..doc.index() + 2];
        let record = &self.records[starts[0] as usize..starts[1] as usize];
        record[2..].split_at(u16::from_le_bytes([record[0], record[1]]).into())
    }

    /// When a document was first written.
    #[inline]
    pub fn stamp(&self, doc: DocOrdinal) -> Stamp {
        Stamp(self.stamps[doc.index()])
    }

    /// A document's slot.
    #[inline]
    pub fn slot(&self, doc: DocOrdinal) -> Slot {
        Slot(self.slots[doc.index()])
    }

    /// The number of documents, from the first, that are newer than `stamp`.
    pub fn count_newer_than(&self, stamp: Stamp) -> u32 {
        self.stamps.partition_point(|&other| other > stamp.0) as u32
    }

    /// The document with this id. A segment holds an id at most once.
    #[inline]
    pub fn find(&self, id: &str) -> Option<DocOrdinal> {
        self.find_hashed(HashedId::new(id.as_bytes()))
    }

    #[inline]
    pub(super) fn find_hashed(&self, wanted: HashedId<'_>) -> Option<DocOrdinal> {
        let table = &*self.id_table;
        let (start, tag) = wanted.probe_start(table.len());
        (table[start..].iter().chain(&table[..start]))
            .take_while(|&&entry| entry != 0)
            .filter(|&&entry| entry & !ORDINAL_MASK == tag)
            .map(|entry| DocOrdinal((entry & ORDINAL_MASK) - 1))
            .find(|&doc| self.record(doc).0 == wanted.id)
    }

    /// False if the id is surely not here, as most are not. Its outcome is predictable, so the
    /// cache misses of many segments overlap.
    #[inline]
    pub(super) fn may_hold(&self, wanted: HashedId<'_>) -> bool {
        let (start, tag) = wanted.probe_start(self.id_table.len());
        self.id_table[start..].first_chunk::<8>().is_none_or(|near| {
            let has_gap = near.iter().fold(false, |seen, &entry| seen | (entry == 0));
            near.iter().fold(!has_gap, |seen, &entry| seen | (entry & !ORDINAL_MASK == tag))
        })
    }
}
