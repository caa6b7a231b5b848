//! Each document's words in order, as their terms' ordinals.
//!
//! Ranking by proximity needs the positions of whichever completion or near miss a document holds.
//! From postings that would be a look-up in each of thousands of lists. Here it is one short scan,
//! and a prefix is one range of ordinals.
//!
//! A document's *codes* are packed from a byte boundary, at one width for the field.

use std::ops::Range;

use bytes::Bytes;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::doc_set::DocOrdinal;
use super::output::{Array, Output, Section};
use super::packing::{pack, read, unpack, width_of};
use crate::simd::{SimdLevel, with_simd};

/// Parts two elements of an array.
pub(super) const NEXT_VALUE: u32 = 0;
/// Says that the next term is the one before, not stemmed. After this code and the next two, a term
/// shares the position of the one before.
pub(super) const UNSTEMMED: u32 = 1;
/// Says that the next term is the one before, with its accents.
pub(super) const ACCENTED: u32 = 2;
/// Says that the next term is some words before it, joined across punctuation.
pub(super) const JOINED: u32 = 3;
/// The code of a term is its ordinal plus this.
pub(super) const FIRST_TERM: u32 = 4;
/// Positions skipped between an array's elements, so that no phrase runs from one into the next.
pub(super) const ELEMENT_GAP: u32 = 128;
/// Codes are unpacked in whole vectors of the widest kind.
const LANES: usize = 16;
/// A scan compares each code with at most this many ranges.
const MAX_SIEVE_RANGES: usize = 8;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct SequenceSections {
    position: u64,
    starts: Section,
    width: u32,
}

/// Takes every document in order. Nothing else may be written to the output meanwhile.
pub(super) struct SequenceWriter {
    position: u64,
    starts: Vec<u32>,
    width: u32,
}

impl SequenceWriter {
    pub fn new(output: &Output, word_count: u32) -> Self {
        // At least a byte, so that the padding of a document's last byte is never taken for a code.
        Self {
            position: output.position(),
            starts: vec![0],
            width: width_of(&[word_count + FIRST_TERM]).max(8),
        }
    }

    pub fn doc_count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn push(&mut self, output: &mut Output, codes: &[u32]) {
        pack(codes, self.width, output.tail());
        self.starts.push(
            (output.position() - self.position).try_into().expect("a segment's sources are under 4 GiB"),
        );
    }

    pub fn finish(self, output: &mut Output) -> SequenceSections {
        SequenceSections { position: self.position, starts: output.array(self.starts), width: self.width }
    }
}

/// Lets through some terms, and perhaps a few others.
#[derive(Clone, Debug, Default)]
pub struct Sieve {
    /// Each range's first code and length.
    ranges: SmallVec<[(u32, u32); MAX_SIEVE_RANGES]>,
}

impl Sieve {
    /// Covers `wanted` with a few ranges, leaving out only the widest gaps.
    pub fn new(mut wanted: Vec<Range<u32>>) -> Self {
        wanted.sort_unstable_by_key(|range| range.start);
        let mut end = 0;
        let gap = |range: &Range<u32>| {
            let before = end;
            end = range.end.max(end);
            before..range.start
        };
        let mut gaps: Vec<_> = wanted.iter().map(gap).skip(1).filter(|gap| !gap.is_empty()).collect();
        if gaps.len() >= MAX_SIEVE_RANGES {
            gaps.select_nth_unstable_by_key(MAX_SIEVE_RANGES - 1, |gap| std::cmp::Reverse(gap.len()));
            gaps.truncate(MAX_SIEVE_RANGES - 1);
            gaps.sort_unstable_by_key(|gap| gap.start);
        }
        let starts =
            wanted.first().map(|first| first.start).into_iter().chain(gaps.iter().map(|gap| gap.end));
        let ends = gaps.iter().map(|gap| gap.start).chain([end]);
        Self { ranges: starts.zip(ends).map(|(start, end)| (start + FIRST_TERM, end - start)).collect() }
    }
}

/// What a scan meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    /// A term that passed the sieve.
    Term {
        /// Its place in the dictionary.
        ordinal: u32,
        /// The words before it in its value.
        position: u32,
    },
    /// The end of the value, or of an element of an array.
    End {
        /// The value's number of words.
        length: u32,
    },
}

/// The sequences of one field in one segment.
pub struct Sequences {
    /// Runs on to the segment's end, for readers that load past their data.
    packed: Bytes,
    starts: Array<u32>,
    width: u32,
}

impl Sequences {
    pub(super) fn open(sections: SequenceSections, segment: &Bytes) -> Option<Self> {
        let packed = segment.slice_ref(segment.get(sections.position as usize..)?);
        Some(Self { packed, starts: sections.starts.array(segment)?, width: sections.width })
    }

    /// Where a document's codes begin, and their number.
    #[inline(always)]
    fn extent(&self, doc: DocOrdinal) -> (usize, usize) {
        let starts = &self.starts[doc.index()..doc.index() + 2];
        (starts[0] as usize, (starts[1] - starts[0]) as usize * 8 / self.width as usize)
    }

    /// The ordinals of the words that a document holds, in every form.
    pub(super) fn distinct_terms(&self, doc: DocOrdinal) -> Vec<u32> {
        let (start, count) = self.extent(doc);
        let codes = (0..count).map(|at| read(&self.packed[start..], at * self.width as usize, self.width));
        let mut ordinals = Vec::with_capacity(count);
        ordinals.extend(codes.filter_map(|code| code.checked_sub(FIRST_TERM)));
        ordinals.sort_unstable();
        ordinals.dedup();
        ordinals
    }

    /// Writes a document's codes to the front of `codes`, and returns their number.
    #[inline(always)]
    pub(super) fn unpack<S: Simd>(&self, simd: S, doc: DocOrdinal, codes: &mut Vec<u32>) -> usize {
        let (start, count) = self.extent(doc);
        let padded = count.next_multiple_of(LANES);
        if codes.len() < padded {
            codes.resize(padded, 0);
        }
        unpack(simd, &self.packed[start..], self.width, &mut codes[..padded]);
        count
    }

    /// Reads the start of each document's codes. The loads are independent, so their misses overlap.
    pub fn touch(&self, docs: impl Iterator<Item = DocOrdinal>) {
        let first_lines = |doc: DocOrdinal| {
            let start = self.starts[doc.index()] as usize;
            self.packed[start] | self.packed[start + 63]
        };
        std::hint::black_box(docs.fold(0, |seen, doc| seen | first_lines(doc)));
    }

    /// Calls `visit` with what a document holds, in order. `codes` is scratch space.
    #[inline(always)]
    pub fn scan(
        &self,
        level: SimdLevel,
        doc: DocOrdinal,
        sieve: &Sieve,
        codes: &mut Vec<u32>,
        mut visit: impl FnMut(Spot),
    ) {
        with_simd!(level, simd => self.scan_with(simd, doc, sieve, codes, &mut visit));
    }

    #[inline(always)]
    fn scan_with<S: Simd>(
        &self,
        simd: S,
        doc: DocOrdinal,
        sieve: &Sieve,
        codes: &mut Vec<u32>,
        visit: &mut impl FnMut(Spot),
    ) {
        let count = self.unpack(simd, doc, codes);
        // The codes so far that are not positions of the current value.
        let mut skipped = 0;
        for first in (0..count).step_by(S::u32s::LEN) {
            let lanes = S::u32s::from_slice(simd, &codes[first..first + S::u32s::LEN]);
            let mut passed = lanes.simd_lt(FIRST_TERM);
            for &(start, length) in &sieve.ranges {
                passed |= (lanes - start).simd_lt(length);
            }
            let mut marks = passed.to_bitmask() & 1u64.unbounded_shl((count - first) as u32).wrapping_sub(1);
            while marks != 0 {
                let at = first as u32 + marks.trailing_zeros();
                marks &= marks - 1;
                match codes[at as usize] {
                    NEXT_VALUE => visit(Spot::End { length: at - std::mem::replace(&mut skipped, at + 1) }),
                    UNSTEMMED | ACCENTED | JOINED => skipped += 2,
                    code => visit(Spot::Term { ordinal: code - FIRST_TERM, position: at - skipped }),
                }
            }
        }
        visit(Spot::End { length: count as u32 - skipped });
    }
}
