//! Prefix lists: the documents that hold any word with some beginning, for the beginnings that
//! many words share. Merges write them, as only a large segment has so many words.
//!
//! ```text
//! dense    a bit for each document of the segment
//! sparse   for each span, where its documents end (u32); then each one's place in its span (u16)
//! ```

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::doc_set::{DocOrdinal, SPAN_DOCS, SPAN_WORDS, Span, append_set_bits, set_bit, union_bits};
use super::output::{Array, Output, Section};
use crate::simd::SimdLevel;

/// A beginning gets a list when this many terms and longer beginnings' lists would have to be read
/// in its place. So no prefix needs more, and the lists are few.
const MIN_SOURCES: u32 = 48;
const MAX_PREFIX_BYTES: usize = 8;
/// A list with one document in this many is a bitset.
const DENSE_RATIO: usize = 24;
/// Documents wait in a list until they are this many, since most beginnings never need a bitset.
const MAX_PENDING_DOCS: usize = 8192;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    first_term: u32,
    end_term: u32,
    position: u64,
    bytes: u32,
    is_dense: u32,
}

/// A beginning of the current term.
#[derive(Clone, Copy)]
struct Open {
    first_term: u32,
    sources: u32,
    /// Its own pending documents run from here to where the next longer beginning's do.
    pending_start: usize,
    has_bits: bool,
}

pub(super) struct PrefixWriter {
    level: SimdLevel,
    doc_count: usize,
    beginning: Vec<u8>,
    /// One for each byte of `beginning`.
    open: Vec<Open>,
    pending: Vec<u32>,
    bits: [Vec<u64>; MAX_PREFIX_BYTES],
    entries: Vec<Entry>,
}

impl PrefixWriter {
    pub fn new(level: SimdLevel, doc_count: u32) -> Self {
        let (beginning, open, pending, bits, entries) = Default::default();
        Self { level, doc_count: doc_count as usize, beginning, open, pending, bits, entries }
    }

    /// Moves on to `word`, which gets `ordinal` if it has documents, or with an empty one to the
    /// end. Returns the rough cost in nanoseconds.
    pub fn begin_word(&mut self, output: &mut Output, word: &[u8], ordinal: u32) -> usize {
        let word = &word[..word.len().min(MAX_PREFIX_BYTES)];
        let shared = self.beginning.iter().zip(word).take_while(|(a, b)| a == b).count();
        let lists = self.entries.len();
        while self.open.len() > shared {
            self.close(output, ordinal);
        }
        self.open.resize(
            word.len(),
            Open { first_term: ordinal, sources: 0, pending_start: self.pending.len(), has_bits: false },
        );
        self.beginning.clear();
        self.beginning.extend_from_slice(word);
        if let Some(longest) = self.open.last_mut() {
            longest.sources += 1;
        }
        (self.entries.len() - lists) * (2000 + self.doc_count / 32)
    }

    /// Adds a document of the current word.
    #[inline(always)]
    pub fn push(&mut self, doc: u32) {
        self.pending.push(doc);
        if self.pending.len() == MAX_PENDING_DOCS {
            (0..self.open.len()).rev().for_each(|depth| self.settle(depth));
            self.open.iter_mut().for_each(|open| open.pending_start = 0);
            self.pending.clear();
        }
    }

    fn bits_at(&mut self, depth: usize) -> &mut Vec<u64> {
        if !std::mem::replace(&mut self.open[depth].has_bits, true) {
            self.bits[depth].clear();
            self.bits[depth].resize(self.doc_count.div_ceil(64), 0);
        }
        &mut self.bits[depth]
    }

    /// Moves to a beginning's bitset all that is pending from its start on.
    fn settle(&mut self, depth: usize) {
        let start = self.open[depth].pending_start;
        if start < self.pending.len() {
            self.bits_at(depth);
            self.pending.drain(start..).for_each(|doc| set_bit(&mut self.bits[depth], doc));
        }
    }

    fn close(&mut self, output: &mut Output, end_term: u32) {
        let depth = self.open.len() - 1;
        let Open { first_term, mut sources, .. } = self.open[depth];
        if sources >= MIN_SOURCES && first_term < end_term {
            self.bits_at(depth);
            self.settle(depth);
            let (position, is_dense) = (output.align(), self.write_list(output, depth).into());
            self.entries.push(Entry {
                first_term,
                end_term,
                position,
                bytes: (output.position() - position) as u32,
                is_dense,
            });
            sources = 1;
        }
        let has_bits = self.open.pop().is_some_and(|open| open.has_bits);
        let Some(parent) = depth.checked_sub(1) else { return self.pending.clear() };
        self.open[parent].sources += sources;
        if has_bits && !self.open[parent].has_bits {
            self.open[parent].has_bits = true;
            self.bits.swap(parent, depth);
        } else if has_bits {
            let (shorter, longer) = self.bits.split_at_mut(depth);
            union_bits(self.level, &mut shorter[parent], &longer[0]);
        }
    }

    /// Returns whether the list is dense.
    fn write_list(&self, output: &mut Output, depth: usize) -> bool {
        let bits = &self.bits[depth];
        if bits.iter().map(|word| word.count_ones() as usize).sum::<usize>() * DENSE_RATIO >= self.doc_count {
            output.tail().extend_from_slice(bytemuck::cast_slice(bits));
            return true;
        }
        let mut places: Vec<DocOrdinal> = Vec::new();
        for span in bits.chunks(SPAN_WORDS) {
            append_set_bits(self.level, span, 0, &mut places);
            output.tail().extend_from_slice(&(places.len() as u32).to_le_bytes());
        }
        output.tail().extend(places.iter().flat_map(|place| (place.0 as u16).to_le_bytes()));
        false
    }

    /// Call it once `begin_word` has been given the end.
    pub fn finish(mut self, output: &mut Output) -> Section {
        self.entries.sort_unstable_by_key(|entry| (entry.first_term, entry.end_term));
        output.array(self.entries)
    }
}

/// The documents of a range of terms.
#[derive(Clone, Copy, Debug)]
pub(super) enum PrefixList<'a> {
    Dense(&'a [u64]),
    Sparse { span_ends: &'a [u32], places: &'a [u16] },
}

impl PrefixList<'_> {
    /// Sets the bits of its documents in `words`, which cover `span`.
    pub fn add_to(self, level: SimdLevel, span: Span, words: &mut [u64]) {
        match self {
            Self::Dense(bits) => union_bits(level, words, &bits[span.words()]),
            Self::Sparse { span_ends, places } => {
                let index = (span.start / SPAN_DOCS) as usize;
                let start = index.checked_sub(1).map_or(0, |previous| span_ends[previous]);
                places[start as usize..span_ends[index] as usize]
                    .iter()
                    .for_each(|&place| set_bit(words, place.into()));
            }
        }
    }
}

pub(super) struct Prefixes {
    entries: Array<Entry>,
    segment: Bytes,
    spans: usize,
}

impl Prefixes {
    pub fn open(section: Section, segment: &Bytes, doc_count: usize) -> Option<Self> {
        Some(Self {
            entries: section.array(segment)?,
            segment: segment.clone(),
            spans: doc_count.div_ceil(SPAN_DOCS as usize),
        })
    }

    /// Covers `terms` with the fewest lists, and gives the terms that are left to `single`.
    pub fn cover<'a>(
        &'a self,
        mut terms: Range<u32>,
        lists: &mut Vec<PrefixList<'a>>,
        mut single: impl FnMut(u32),
    ) {
        let mut entries = if terms.len() > 1 { &*self.entries } else { &[] };
        while !terms.is_empty() {
            entries = &entries[entries.partition_point(|entry| entry.first_term < terms.start)..];
            let here = entries.iter().take_while(|entry| entry.first_term == terms.start);
            if let Some(entry) = here.take_while(|entry| entry.end_term <= terms.end).last() {
                lists.push(self.list(entry));
                terms.start = entry.end_term;
                continue;
            }
            let next_list = entries.iter().map(|entry| entry.first_term).find(|&first| first > terms.start);
            let end = next_list.map_or(terms.end, |first| first.min(terms.end));
            (std::mem::replace(&mut terms.start, end)..end).for_each(&mut single);
        }
    }

    fn list(&self, entry: &Entry) -> PrefixList<'_> {
        let bytes = &self.segment[entry.position as usize..][..entry.bytes as usize];
        if entry.is_dense != 0 {
            return PrefixList::Dense(bytemuck::cast_slice(bytes));
        }
        let (span_ends, places) = bytes.split_at(self.spans * size_of::<u32>());
        PrefixList::Sparse {
            span_ends: bytemuck::cast_slice(span_ends),
            places: bytemuck::cast_slice(places),
        }
    }
}
