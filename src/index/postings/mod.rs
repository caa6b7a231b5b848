//! Postings: the documents that hold one term, in blocks of 128.
//!
//! ```text
//! payloads   per block: extra width, position width, a length code per document,
//!            packed extras, packed positions
//! documents  per block: gap width, packed gaps        (a sparse term)
//!            or one bitset and its rank directory     (a dense term)
//! header     varints: count * 2 + dense, bytes of documents, bytes of payloads;
//!            per block: last document (u32), then score bound (u16);
//!            per block but the first: offsets of its gaps and its payload (2 x u32)
//! ```
//!
//! The dictionary points at the header, which comes last so that a merge can stream the blocks.
//! A dense term's blocks share one bitset over the segment, so a membership test is one load and a
//! count needs no decoding. *Extras* are running totals of `frequency - 1`, starting with 0: two
//! neighbours give a document's frequency and where its positions begin. Lengths are kept beside
//! the frequencies so that scoring reads memory in order.
//!
//! Invariant: no document's quality is above its block's bound.

mod cursor;
mod payload;
mod writer;

use fearless_simd::Simd;
use integer_encoding::VarInt;

pub use cursor::{ABSENT, Cursor};
pub(super) use payload::{Payload, Positions};
pub(super) use writer::PostingsWriter;

use super::doc_set::write_set_bits;
use super::packing::{GROUP, unpack_gaps};
use super::quality::LengthNorm;
use crate::simd::{SimdLevel, with_simd};

/// The documents in each block but a term's last.
pub const BLOCK_DOCS: usize = 128;
/// One number for each document of a block, and room for whole-vector writes past them.
pub type BlockBuffer = [u32; BLOCK_DOCS + 16];

/// A rank directory has an entry for this many bitset words: the postings before them in its low
/// half, and in its high half a byte for the postings before each word within the group.
const RANK_GROUP_WORDS: usize = 4;

fn rank_groups(segment_docs: u32) -> usize {
    (segment_docs as usize).div_ceil(64 * RANK_GROUP_WORDS)
}

/// One term's postings in one segment.
#[derive(Clone, Copy, Debug)]
pub struct Postings<'a> {
    count: u32,
    /// This and `gaps` run on to the segment's end, for readers that load past their data.
    payloads: &'a [u8],
    gaps: &'a [u8],
    /// Empty for a sparse term.
    bitset: &'a [u64],
    ranks: &'a [u64],
    last_docs: &'a [[u8; 4]],
    bounds: &'a [[u8; 2]],
    offsets: &'a [[u8; 8]],
}

impl<'a> Postings<'a> {
    pub(super) fn open(segment: &'a [u8], header: usize, segment_docs: u32) -> Self {
        let mut rest = &segment[header..];
        let [tagged_count, doc_bytes, payload_bytes] = [(); 3].map(|()| {
            // Most terms are rare, so that each number is one byte.
            let (value, length) = match rest[0] {
                byte @ ..0x80 => (byte.into(), 1),
                _ => usize::decode_var(rest).expect("a checksummed header is whole"),
            };
            rest = &rest[length..];
            value
        });
        let count = tagged_count / 2;
        let blocks = count.div_ceil(BLOCK_DOCS);
        let (last_docs, rest) = rest.split_at(blocks * 4);
        let (bounds, rest) = rest.split_at(blocks * 2);
        let docs_start = header - doc_bytes;
        let (bitset, ranks) = match tagged_count % 2 {
            0 => (&[][..], &[][..]),
            _ => bytemuck::cast_slice(&segment[docs_start..header])
                .split_at(rank_groups(segment_docs) * RANK_GROUP_WORDS),
        };
        Self {
            count: count as u32,
            payloads: &segment[docs_start - payload_bytes..],
            gaps: &segment[docs_start..],
            bitset,
            ranks,
            last_docs: last_docs.as_chunks().0,
            bounds: bounds.as_chunks().0,
            offsets: &rest.as_chunks().0[..blocks - 1],
        }
    }

    /// The documents that hold the term, deleted ones included.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The number of blocks.
    #[inline(always)]
    pub fn block_count(&self) -> usize {
        self.last_docs.len()
    }

    /// The documents in a block.
    #[inline(always)]
    pub fn block_len(&self, block: usize) -> usize {
        (self.count as usize - block * BLOCK_DOCS).min(BLOCK_DOCS)
    }

    /// The last document of a block.
    #[inline(always)]
    pub fn last_doc(&self, block: usize) -> u32 {
        u32::from_le_bytes(self.last_docs[block])
    }

    /// The least that a block's first document could be.
    #[inline(always)]
    pub fn block_start(&self, block: usize) -> u32 {
        if block == 0 { 0 } else { self.last_doc(block - 1) + 1 }
    }

    /// The best quality in each of `blocks`, under the segment's own average length.
    #[inline(always)]
    pub fn bounds(&self, blocks: std::ops::Range<usize>) -> impl Iterator<Item = u16> + use<'a> {
        self.bounds[blocks].iter().map(|bound| u16::from_le_bytes(*bound))
    }

    /// The first block that ends at or after `doc`, or the block count. The search starts at `hint`.
    #[inline(always)]
    pub fn find_block(&self, doc: u32, hint: usize) -> usize {
        let is_before = |last: &[u8; 4]| u32::from_le_bytes(*last) < doc;
        let from = if doc < self.block_start(hint) { 0 } else { hint };
        let rest = &self.last_docs[from..];
        // Most moves are short, and a count has no branch to mispredict.
        match rest.first_chunk::<8>() {
            Some(near) if is_before(&near[7]) => from + 8 + rest[8..].partition_point(is_before),
            Some(near) => from + near.iter().filter(|last| is_before(last)).count(),
            None => from + rest.iter().filter(|last| is_before(last)).count(),
        }
    }

    /// The bits of a dense term, one for each document of the segment.
    #[inline(always)]
    pub fn bitset(&self) -> Option<&'a [u64]> {
        (!self.bitset.is_empty()).then_some(self.bitset)
    }

    /// How many of a dense term's documents come before `doc`, and whether `doc` is one of them.
    #[inline(always)]
    fn rank(&self, doc: u32) -> (u32, bool) {
        let index = doc as usize / 64;
        let (word, entry) = (self.bitset[index], self.ranks[index / RANK_GROUP_WORDS]);
        let in_group = u32::from((entry >> (32 + index % RANK_GROUP_WORDS * 8)) as u8);
        let in_word = (word & ((1 << (doc % 64)) - 1)).count_ones();
        (entry as u32 + in_group + in_word, word >> (doc % 64) & 1 == 1)
    }

    /// Where a block's gaps and its payload begin.
    #[inline(always)]
    fn block_offsets(&self, block: usize) -> (usize, usize) {
        let both = self.offsets.get(block.wrapping_sub(1)).map_or(0, |bytes| u64::from_le_bytes(*bytes));
        (both as u32 as usize, (both >> 32) as usize)
    }

    #[inline(always)]
    pub(super) fn payload(&self, block: usize) -> Payload<'a> {
        Payload::open(&self.payloads[self.block_offsets(block).1..], self.block_len(block))
    }

    /// Writes a block's documents to the front of `docs`, and junk after them.
    #[inline(always)]
    pub(super) fn decode_docs<S: Simd>(&self, simd: S, block: usize, docs: &mut BlockBuffer) {
        let first = self.block_start(block);
        if self.bitset.is_empty() {
            let gaps = &self.gaps[self.block_offsets(block).0..];
            let length = self.block_len(block).next_multiple_of(GROUP);
            return unpack_gaps(simd, &gaps[1..], gaps[0].into(), first, &mut docs[..length]);
        }
        let last = self.last_doc(block);
        let mut wanted = u64::MAX << (first % 64);
        let mut at = 0;
        for index in first / 64..=last / 64 {
            if index == last / 64 {
                wanted &= u64::MAX >> (63 - last % 64);
            }
            at = write_set_bits(self.bitset[index as usize] & wanted, index * 64, docs, at);
            wanted = u64::MAX;
        }
    }

    /// Writes `weight` times the quality of each document of a block to the front of `scores`, and
    /// returns the greatest.
    pub fn score_block(
        &self,
        level: SimdLevel,
        block: usize,
        norm: LengthNorm,
        weight: u32,
        scores: &mut BlockBuffer,
    ) -> u32 {
        with_simd!(level, simd => self.payload(block).score_all(simd, norm, weight, scores))
    }
}
