//! A segment's own copy of its documents, and the table that finds one by id.
//!
//! RocksDB holds the truth, but ten reads from it cost as much as a search. The copy also makes a
//! view whole: the documents that a query returns are the ones that it ranked.

use std::borrow::Cow;

use bytes::Bytes;
use integer_encoding::{VarInt, VarIntWriter};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::doc_set::DocOrdinal;
use super::lookup::{Hashed, Lookup, LookupWriter};
use super::output::{Array, Output, Section};
use super::symbols::{Packer, SavedSymbols, Unpacker};
use crate::schema::Stamp;

/// A longer document is left as it is, since packing or unpacking it would be too long a step.
const MAX_PACKED_BYTES: usize = 64 << 10;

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

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct StoredSections {
    /// For each document: the id's length (u16), the id, and the JSON. If that is packed, its own length
    /// (a varint) comes before it, and is 0 for a document that packing would not shorten.
    records: Section,
    starts: Section,
    stamps: Section,
    slots: Section,
    id_table: Section,
    symbols: Option<SavedSymbols>,
}

impl StoredSections {
    /// All but the documents themselves.
    pub fn tables(&self) -> Section {
        self.starts.through(self.id_table)
    }
}

/// Takes documents newest first. Nothing else may be written to the output meanwhile.
#[derive(Default)]
pub(super) struct StoredWriter {
    start: u64,
    starts: Vec<u64>,
    stamps: Vec<u64>,
    slots: Vec<u16>,
    id_table: LookupWriter,
    packer: Option<Packer>,
}

impl StoredWriter {
    pub fn new(output: &mut Output, doc_count: usize, packer: Option<Packer>) -> Self {
        Self {
            packer,
            start: output.align(),
            starts: Vec::with_capacity(doc_count + 1),
            stamps: Vec::with_capacity(doc_count),
            slots: Vec::with_capacity(doc_count),
            id_table: LookupWriter::new(doc_count),
        }
    }

    pub fn push(&mut self, output: &mut Output, stamp: Stamp, slot: Slot, id: &[u8], json: &[u8]) {
        self.id_table.push(id);
        self.starts.push(output.position() - self.start);
        self.stamps.push(stamp.0);
        self.slots.push(slot.0);
        let tail = output.tail();
        tail.extend_from_slice(&(id.len() as u16).to_le_bytes());
        tail.extend_from_slice(id);
        let Some(packer) = &self.packer else { return tail.extend_from_slice(json) };
        let packed = (json.len() <= MAX_PACKED_BYTES).then(|| packer.pack(json));
        let packed = packed.filter(|packed| packed.len() < json.len());
        tail.write_varint(packed.as_ref().map_or(0, |_| json.len())).expect("a vector takes any write");
        tail.extend_from_slice(packed.as_deref().unwrap_or(json));
    }

    pub fn finish(mut self, output: &mut Output) -> StoredSections {
        self.starts.push(output.position() - self.start);
        StoredSections {
            records: output.since(self.start),
            starts: output.array(self.starts),
            stamps: output.array(self.stamps),
            slots: output.array(self.slots),
            id_table: self.id_table.finish(output),
            symbols: self.packer.map(Packer::finish),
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
    id_table: Lookup,
    unpacker: Option<Box<Unpacker>>,
}

impl StoredDocuments {
    pub(super) fn open(sections: StoredSections, segment: &Bytes) -> Option<Self> {
        Some(Self {
            records: sections.records.read(segment)?,
            starts: sections.starts.array(segment)?,
            stamps: sections.stamps.array(segment)?,
            slots: sections.slots.array(segment)?,
            id_table: Lookup::open(sections.id_table, segment)?,
            unpacker: sections
                .symbols
                .map_or(Some(None), |saved| Unpacker::open(saved).map(Box::new).map(Some))?,
        })
    }

    pub(super) fn count(&self) -> u32 {
        self.stamps.len() as u32
    }

    /// A document's id, and the bytes that hold its JSON in whatever form.
    #[inline]
    fn record(&self, doc: DocOrdinal) -> (&[u8], &[u8]) {
        let record = self.extent(doc);
        record[2..].split_at(u16::from_le_bytes([record[0], record[1]]).into())
    }

    /// A document's id.
    #[inline]
    pub fn id(&self, doc: DocOrdinal) -> &[u8] {
        self.record(doc).0
    }

    /// The bytes that hold a document. Finding them reads none of them.
    #[inline]
    pub fn extent(&self, doc: DocOrdinal) -> &[u8] {
        let starts = &self.starts[doc.index()..doc.index() + 2];
        &self.records[starts[0] as usize..starts[1] as usize]
    }

    /// A document's JSON as it is held, with its true length if it is packed.
    #[inline]
    fn held(&self, doc: DocOrdinal) -> (&[u8], Option<(&Unpacker, usize)>) {
        let held = self.record(doc).1;
        let Some(unpacker) = &self.unpacker else { return (held, None) };
        let (length, skipped) = usize::decode_var(held).expect("a checksummed record is whole");
        (&held[skipped..], (length > 0).then_some((unpacker, length)))
    }

    /// A document's JSON.
    #[inline]
    pub fn json(&self, doc: DocOrdinal) -> Cow<'_, [u8]> {
        match self.held(doc) {
            (packed, Some((unpacker, length))) => unpacker.unpack(packed, length).into(),
            (json, None) => json.into(),
        }
    }

    /// The length of [`Self::json`].
    #[inline]
    pub fn json_len(&self, doc: DocOrdinal) -> usize {
        let (held, packing) = self.held(doc);
        packing.map_or(held.len(), |(_, length)| length)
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
        self.find_hashed(Hashed::new(id.as_bytes()))
    }

    #[inline]
    pub(super) fn find_hashed(&self, id: Hashed<'_>) -> Option<DocOrdinal> {
        self.id_table.find(id, |doc| self.id(DocOrdinal(doc))).map(DocOrdinal)
    }

    /// False if the id is surely not here.
    #[inline]
    pub(super) fn may_hold(&self, id: Hashed<'_>) -> bool {
        self.id_table.may_hold(id)
    }
}
