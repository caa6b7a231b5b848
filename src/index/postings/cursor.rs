//! Reads one term's postings a batch of documents at a time, keeping the last block it decoded.

use fearless_simd::prelude::*;
use fearless_simd::{i32x8, i32x16};

use super::{BLOCK_DOCS, BlockBuffer, Positions, Postings};
use crate::index::doc_set::{DocOrdinal, DocSet, Span, set_bit, union_bits};
use crate::index::quality::LengthNorm;
use crate::simd::{SimdLevel, with_simd};

/// The rank of a document that does not hold the term.
pub const ABSENT: u32 = u32::MAX;
/// Follows every real document. It fits an `i32`, as AVX2 orders lanes as signed.
const END: u32 = i32::MAX as u32;
/// A block is searched in two vector steps: among its 8 rows, then within a row.
const ROW_DOCS: usize = 16;

/// A reader of one term's postings. It is fastest when asked for documents in increasing order.
#[derive(Debug)]
pub struct Cursor<'a> {
    postings: Postings<'a>,
    level: SimdLevel,
    /// The block in `docs`, or `usize::MAX`.
    decoded: usize,
    /// Where the search for a block starts.
    hint: usize,
    /// Padded with [`END`].
    docs: BlockBuffer,
    row_ends: [u32; BLOCK_DOCS / ROW_DOCS],
    ranks: Vec<u32>,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of `postings`.
    pub fn new(level: SimdLevel, postings: Postings<'a>) -> Self {
        Self {
            postings,
            level,
            decoded: usize::MAX,
            hint: 0,
            docs: [END; _],
            row_ends: [END; _],
            ranks: Vec::new(),
        }
    }

    /// What it reads.
    #[inline(always)]
    pub fn postings(&self) -> &Postings<'a> {
        &self.postings
    }

    /// The blocks that may hold documents from `start` up to `end`.
    #[inline(always)]
    pub fn blocks_between(&mut self, start: u32, end: u32) -> std::ops::Range<usize> {
        self.hint = self.postings.find_block(start, self.hint);
        self.hint..self.postings.block_count().min(self.postings.find_block(end - 1, self.hint) + 1)
    }

    #[inline(always)]
    fn decode<S: Simd>(&mut self, simd: S, block: usize) {
        if self.decoded != block {
            self.decoded = block;
            self.postings.decode_docs(simd, block, &mut self.docs);
            let length = self.postings.block_len(block);
            if length < BLOCK_DOCS {
                self.docs[length..].fill(END);
            }
            self.row_ends = std::array::from_fn(|row| self.docs[row * ROW_DOCS + ROW_DOCS - 1]);
        }
    }

    /// The slot of the first document at or after `doc`, which must not be past the decoded block.
    #[inline(always)]
    fn find_slot<S: Simd>(&self, simd: S, doc: u32) -> usize {
        let row_ends = i32x8::from_slice(simd, bytemuck::cast_slice(&self.row_ends));
        let row =
            row_ends.simd_lt(doc.cast_signed()).to_bitmask().count_ones() as usize % self.row_ends.len();
        let docs = i32x16::from_slice(simd, bytemuck::cast_slice(&self.docs[row * ROW_DOCS..][..ROW_DOCS]));
        row * ROW_DOCS + docs.simd_lt(doc.cast_signed()).to_bitmask().count_ones() as usize
    }

    /// Decodes a block and returns the slots of its documents from `start` up to `end`.
    #[inline(always)]
    fn slots_between<S: Simd>(
        &mut self,
        simd: S,
        block: usize,
        start: u32,
        end: u32,
    ) -> std::ops::Range<usize> {
        self.decode(simd, block);
        let from = if start <= self.docs[0] { 0 } else { self.find_slot(simd, start) };
        let to = if end > self.postings.last_doc(block) {
            self.postings.block_len(block)
        } else {
            self.find_slot(simd, end)
        };
        from..to
    }

    /// One of [`Self::blocks_between`]'s blocks: the first slot in that range, and its documents.
    pub fn block_docs(&mut self, block: usize, start: u32, end: u32) -> (usize, &[DocOrdinal]) {
        let slots = with_simd!(self.level, simd => self.slots_between(simd, block, start, end));
        (slots.start, bytemuck::cast_slice(&self.docs[slots]))
    }

    #[inline(always)]
    fn for_each_block(&mut self, span: Span, mut visit: impl FnMut(&[u32])) {
        with_simd!(self.level, simd => for block in self.blocks_between(span.start, span.end) {
            let slots = self.slots_between(simd, block, span.start, span.end);
            visit(&self.docs[slots]);
        });
    }

    fn append_docs(&mut self, span: Span, docs: &mut Vec<DocOrdinal>) {
        self.for_each_block(span, |block| docs.extend_from_slice(bytemuck::cast_slice(block)));
    }

    /// Makes `set` the term's documents in `span`.
    pub fn select(&mut self, span: Span, set: &mut DocSet) {
        match self.postings.bitset() {
            Some(bitset) => set.copy_bits(span, &bitset[span.words()]),
            None => self.append_docs(span, set.start_list(span)),
        }
    }

    /// Sets the bits of the term's documents in `words`, which cover `span`.
    pub fn add_to(&mut self, span: Span, words: &mut [u64]) {
        match self.postings.bitset() {
            Some(bitset) => union_bits(self.level, words, &bitset[span.words()]),
            None => self.for_each_block(
                span,
                #[inline(always)]
                |block| block.iter().for_each(|doc| set_bit(words, doc - span.start)),
            ),
        }
    }

    /// Keeps in `set` the documents that hold the term, or with `wanted` false those that do not.
    pub fn narrow(&mut self, set: &mut DocSet, wanted: bool) {
        let span = set.span();
        if let Some(bitset) = self.postings.bitset() {
            return set.retain_bits(&bitset[span.words()], wanted);
        }
        match set.bits_mut() {
            Some(_) if wanted => set.intersect_bits_with(|docs| self.append_docs(span, docs)),
            Some(words) => self.for_each_block(span, |block| {
                for bit in block.iter().map(|doc| doc - span.start) {
                    words[bit as usize / 64] &= !(1 << (bit % 64));
                }
            }),
            None => {
                let ranks = self.ranks(set.list());
                set.retain(|at, _| (ranks[at] != ABSENT) == wanted);
            }
        }
    }

    /// For each of `docs`, which increase, its place among the term's documents or [`ABSENT`].
    pub fn ranks(&mut self, docs: &[DocOrdinal]) -> &[u32] {
        let mut ranks = std::mem::take(&mut self.ranks);
        ranks.clear();
        ranks.resize(docs.len(), ABSENT);
        with_simd!(self.level, simd => self.write_ranks(simd, docs, &mut ranks));
        self.ranks = ranks;
        &self.ranks
    }

    #[inline(always)]
    fn write_ranks<S: Simd>(&mut self, simd: S, docs: &[DocOrdinal], ranks: &mut [u32]) {
        if self.postings.bitset().is_some() {
            for (doc, out) in docs.iter().zip(ranks) {
                let (rank, is_present) = self.postings.rank(doc.0);
                *out = std::hint::select_unpredictable(is_present, rank, ABSENT);
            }
            return;
        }
        let mut block_end = 0;
        for (doc, out) in docs.iter().zip(ranks) {
            if doc.0 >= block_end {
                self.hint = self.postings.find_block(doc.0, self.hint);
                if self.hint == self.postings.block_count() {
                    return;
                }
                self.decode(simd, self.hint);
                block_end = self.postings.last_doc(self.hint) + 1;
            }
            let slot = self.find_slot(simd, doc.0);
            let rank = (self.decoded * BLOCK_DOCS + slot) as u32;
            *out = std::hint::select_unpredictable(self.docs[slot] == doc.0, rank, ABSENT);
        }
    }

    /// Adds `weight` times the term's quality to the score of each of `docs` that holds it.
    pub fn add_scores(&mut self, docs: &[DocOrdinal], norm: LengthNorm, weight: u32, scores: &mut [u32]) {
        self.ranks(docs);
        with_simd!(self.level, _ => for (&rank, score) in self.ranks.iter().zip(scores) {
            // An absent document reads the first posting and discards it, which spares a branch.
            let is_present = rank != ABSENT;
            let rank = std::hint::select_unpredictable(is_present, rank as usize, 0);
            let (payload, slot) = (self.postings.payload(rank / BLOCK_DOCS), rank % BLOCK_DOCS);
            let quality = norm.quality(payload.frequency(slot), payload.length_code(slot));
            *score += std::hint::select_unpredictable(is_present, quality * weight, 0);
        });
    }

    /// Replaces `positions` with the term's in each of `docs`.
    pub(in crate::index) fn positions(&mut self, docs: &[DocOrdinal], positions: &mut Vec<Positions<'a>>) {
        self.ranks(docs);
        positions.clear();
        positions.resize(docs.len(), Positions::default());
        with_simd!(self.level, _ => for (&rank, out) in self.ranks.iter().zip(positions.iter_mut()) {
            if rank != ABSENT {
                *out = self.postings.payload(rank as usize / BLOCK_DOCS).positions(rank as usize % BLOCK_DOCS);
            }
        });
    }

    /// The field's length code in the document at `index` of the last batch, which holds the term.
    pub(in crate::index) fn length_code(&self, index: usize) -> u8 {
        let rank = self.ranks[index] as usize;
        self.postings.payload(rank / BLOCK_DOCS).length_code(rank % BLOCK_DOCS)
    }
}
