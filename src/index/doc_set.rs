//! The documents that match within one span of a segment, as a list when few and as bits when many.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use crate::simd::{SimdLevel, with_simd};

/// A document's place in one segment, newest first. Merges renumber it, so clients never see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct DocOrdinal(pub u32);

impl DocOrdinal {
    /// For indexing a segment's arrays.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Searches take this many documents at a time: a span's bits fit the first-level cache, and its
/// work fits a step.
pub const SPAN_DOCS: u32 = 1 << 16;
pub(super) const SPAN_WORDS: usize = SPAN_DOCS as usize / 64;

/// A range of ordinals that starts at a multiple of [`SPAN_DOCS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first ordinal.
    pub start: u32,
    /// One past the last.
    pub end: u32,
}

impl Span {
    /// The span that begins at `start` in a segment of `doc_count` documents, if there is one.
    pub fn starting_at(start: u32, doc_count: u32) -> Option<Self> {
        (start < doc_count).then(|| Self { start, end: doc_count.min(start + SPAN_DOCS) })
    }

    /// The span that holds `doc` in a segment of `doc_count` documents.
    pub fn holding(doc: DocOrdinal, doc_count: u32) -> Self {
        let start = doc.0 / SPAN_DOCS * SPAN_DOCS;
        Self { start, end: doc_count.min(start + SPAN_DOCS) }
    }

    /// Its words within a bitset over the whole segment.
    #[inline]
    pub fn words(self) -> std::ops::Range<usize> {
        self.start as usize / 64..self.end.div_ceil(64) as usize
    }
}

/// Whether bit `bit` of `words` is set.
#[inline(always)]
pub fn has_bit(words: &[u64], bit: u32) -> bool {
    words[bit as usize / 64] >> (bit % 64) & 1 == 1
}

#[inline(always)]
pub(super) fn set_bit(words: &mut [u64], bit: u32) {
    words[bit as usize / 64] |= 1 << (bit % 64);
}

/// Keeps the documents that pass `test`, without a branch on the outcome.
#[inline(always)]
pub(super) fn retain(docs: &mut Vec<DocOrdinal>, mut test: impl FnMut(usize, DocOrdinal) -> bool) {
    let all = docs.as_mut_slice();
    let mut kept = 0;
    for at in 0..all.len() {
        let doc = all[at];
        all[kept] = doc;
        kept += usize::from(test(at, doc));
    }
    docs.truncate(kept);
}

/// Some documents of one span.
#[derive(Debug)]
pub struct DocSet {
    level: SimdLevel,
    span: Span,
    is_bits: bool,
    docs: Vec<DocOrdinal>,
    /// Bit 0 is the span's first document. Bits past its end are clear.
    words: Vec<u64>,
}

impl DocSet {
    /// An empty set. It allocates when first filled.
    pub fn new(level: SimdLevel) -> Self {
        Self { level, span: Span::default(), is_bits: false, docs: Vec::new(), words: Vec::new() }
    }

    /// The instruction set of its kernels.
    pub fn level(&self) -> SimdLevel {
        self.level
    }

    /// The span that it lies in.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Empties the set and returns the list to fill, in increasing order.
    pub fn start_list(&mut self, span: Span) -> &mut Vec<DocOrdinal> {
        (self.span, self.is_bits) = (span, false);
        self.docs.clear();
        &mut self.docs
    }

    /// Empties the set.
    pub fn clear(&mut self) {
        self.start_list(self.span);
    }

    /// Empties the set and returns the bits to set.
    pub fn start_bits(&mut self, span: Span) -> &mut [u64] {
        (self.span, self.is_bits) = (span, true);
        self.words.clear();
        self.words.resize(span.words().len(), 0);
        &mut self.words
    }

    /// Becomes the documents whose bits are set in `words`.
    pub fn copy_bits(&mut self, span: Span, words: &[u64]) {
        (self.span, self.is_bits) = (span, true);
        self.words.clear();
        self.words.extend_from_slice(words);
    }

    /// Becomes the whole span.
    pub fn fill(&mut self, span: Span) {
        let words = self.start_bits(span);
        words.fill(u64::MAX);
        if let Some(last) = words.last_mut() {
            *last >>= span.end.wrapping_neg() % 64;
        }
    }

    /// Becomes a copy of `other`.
    pub fn copy_from(&mut self, other: &Self) {
        match other.bits() {
            Some(words) => self.copy_bits(other.span, words),
            None => self.start_list(other.span).extend_from_slice(&other.docs),
        }
    }

    /// The set's bits, if that is its form.
    pub fn bits(&self) -> Option<&[u64]> {
        self.is_bits.then_some(&self.words)
    }

    /// The same, to change. Bits past the span's end must stay clear.
    pub fn bits_mut(&mut self) -> Option<&mut [u64]> {
        self.is_bits.then_some(&mut self.words)
    }

    /// The set as a list, which is its form from now on.
    pub fn list(&mut self) -> &mut Vec<DocOrdinal> {
        if std::mem::take(&mut self.is_bits) {
            self.docs.clear();
            append_set_bits(self.level, &self.words, self.span.start, &mut self.docs);
        }
        &mut self.docs
    }

    /// The set as bits, which are its form from now on.
    pub fn to_bits(&mut self) -> &[u64] {
        if !self.is_bits {
            self.start_bits(self.span);
            self.docs.iter().for_each(|doc| set_bit(&mut self.words, doc.0 - self.span.start));
        }
        &self.words
    }

    /// Drops all but the first `count` documents, or leaves a few more.
    pub fn trim(&mut self, count: usize) {
        let mut kept = 0;
        for word in self.bits_mut().unwrap_or_default() {
            *word = if kept < count { *word } else { 0 };
            kept += word.count_ones() as usize;
        }
        self.docs.truncate(count);
    }

    /// Becomes those documents of the list that `fill` writes which the set's bits held.
    pub(super) fn intersect_bits_with(&mut self, fill: impl FnOnce(&mut Vec<DocOrdinal>)) {
        debug_assert!(self.is_bits);
        self.is_bits = false;
        self.docs.clear();
        fill(&mut self.docs);
        retain(&mut self.docs, |_, doc| has_bit(&self.words, doc.0 - self.span.start));
    }

    /// The number of documents.
    pub fn len(&self) -> usize {
        match self.bits() {
            Some(words) => with_simd!(self.level, simd => count_bits(simd, words)),
            None => self.docs.len(),
        }
    }

    /// Whether it holds no document.
    pub fn is_empty(&self) -> bool {
        self.bits().map_or(self.docs.is_empty(), |words| words.iter().all(|&word| word == 0))
    }

    /// Keeps the documents whose bit in `words`, which cover the span, equals `wanted`.
    pub fn retain_bits(&mut self, words: &[u64], wanted: bool) {
        if self.is_bits {
            let flip = if wanted { 0 } else { u64::MAX };
            with_simd!(self.level, _ => for (own, other) in self.words.iter_mut().zip(words) {
                *own &= other ^ flip;
            });
        } else {
            retain(&mut self.docs, |_, doc| has_bit(words, doc.0 - self.span.start) == wanted);
        }
    }

    /// Keeps the documents that pass `test`, which is given each one's place in the list.
    #[inline(always)]
    pub fn retain(&mut self, test: impl FnMut(usize, DocOrdinal) -> bool) {
        retain(self.list(), test);
    }

    /// Removes the documents of `other`, a set in the same span.
    pub fn subtract(&mut self, other: &Self) {
        if let Some(words) = other.bits() {
            self.retain_bits(words, false);
        } else if self.is_bits {
            for doc in &other.docs {
                let bit = doc.0 - self.span.start;
                self.words[bit as usize / 64] &= !(1 << (bit % 64));
            }
        } else {
            let mut others = other.docs.iter().peekable();
            retain(&mut self.docs, |_, doc| {
                while others.next_if(|other| **other < doc).is_some() {}
                others.peek() != Some(&&doc)
            });
        }
    }

    /// Sets this set's bits in `words`, which cover the span.
    pub fn add_to(&self, words: &mut [u64]) {
        match self.bits() {
            Some(own) => union_bits(self.level, words, own),
            None => self.docs.iter().for_each(|doc| set_bit(words, doc.0 - self.span.start)),
        }
    }
}

/// Sets in `words` the bits of `added`.
pub fn union_bits(level: SimdLevel, words: &mut [u64], added: &[u64]) {
    with_simd!(level, _ => for (word, other) in words.iter_mut().zip(added) {
        *word |= other;
    });
}

/// Makes `out` the bits of `words` that are set in `mask`, or with `wanted` false those that are not.
/// Returns their number.
pub fn mask_bits(level: SimdLevel, words: &[u64], mask: &[u64], wanted: bool, out: &mut Vec<u64>) -> usize {
    let flip = if wanted { 0 } else { u64::MAX };
    out.resize(words.len(), 0);
    with_simd!(level, simd => {
        for ((out, word), mask) in out.iter_mut().zip(words).zip(mask) {
            *out = word & (mask ^ flip);
        }
        count_bits(simd, out)
    })
}

#[inline(always)]
fn count_bits<S: Simd>(simd: S, words: &[u64]) -> usize {
    let chunks = words.chunks_exact(S::u64s::LEN);
    let rest: u32 = chunks.remainder().iter().map(|word| word.count_ones()).sum();
    let mut sums = S::u64s::splat(simd, 0);
    for chunk in chunks {
        sums += S::u64s::from_slice(simd, chunk).count_ones();
    }
    sums.reduce_sum() as usize + rest as usize
}

/// Appends `first` plus the number of each set bit.
pub fn append_set_bits(level: SimdLevel, words: &[u64], first: u32, docs: &mut Vec<DocOrdinal>) {
    with_simd!(level, simd => {
            let start = docs.len();
            let end = start + count_bits(simd, words);
            docs.resize(end + 64, DocOrdinal(0));
            let out: &mut [u32] = bytemuck::cast_slice_mut(&mut docs[start..]);
            let mut at = 0;
    if is_worth_picking(simd, end - start, words.len()) {
    append_picked(simd, words, first, out);
    return docs.truncate(end);
    }
            for (index, chunk) in words.chunks(64).enumerate() {
                let mut occupied = nonzero_words(simd, chunk);
                while occupied != 0 {
                    let word = occupied.trailing_zeros();
                    occupied &= occupied - 1;
                    at = write_set_bits(chunk[word as usize], first + (index as u32 * 64 + word) * 64, out, at);
                }
            }
            docs.truncate(end);
        });
}

/// Whether [`write_picked`] is the faster way through `count` set bits in so many words. It takes
/// the same time for any word, and has no branch to mispredict.
#[inline(always)]
fn is_worth_picking<S: Simd>(_: S, count: usize, words: usize) -> bool {
    S::u32s::LEN >= 8 && count * S::u32s::LEN >= words * 32
}

#[inline(always)]
fn append_picked<S: Simd>(simd: S, words: &[u64], first: u32, out: &mut [u32]) {
    let (places, mut at) = (S::u32s::from_fn(simd, |lane| lane as u32), 0);
    for (index, &word) in (0..).zip(words) {
        at = write_picked(simd, word, |lane| places + (first + index * 64 + lane as u32), out, at);
    }
}

/// Of 64 values, writes those whose bit is set in `word` from `out[at]` on, and junk after them.
/// `lanes` gives the values from a place on. Returns where the next word's go.
#[inline(always)]
pub(super) fn write_picked<S: Simd, V: SimdInt<S>>(
    simd: S,
    word: u64,
    lanes: impl Fn(usize) -> V,
    out: &mut [V::Element],
    at: usize,
) -> usize {
    for first in (0..64).step_by(V::LEN) {
        let start = at + (word & ((1 << first) - 1)).count_ones() as usize;
        lanes(first)
            .compress(V::Mask::from_bitmask(simd, word >> first))
            .store_slice(&mut out[start..start + V::LEN]);
    }
    at + word.count_ones() as usize
}

/// Bits are written out this many at a time, needed or not, to spare a branch for each.
pub(super) const BURST: usize = 4;

/// Writes the bits of `word` from `out[at]` on, and up to [`BURST`] junk values after them.
/// Returns where the next word's go.
#[inline(always)]
pub(super) fn write_set_bits(mut word: u64, first: u32, out: &mut [u32], mut at: usize) -> usize {
    let end = at + word.count_ones() as usize;
    loop {
        for slot in &mut out[at..at + BURST] {
            *slot = first + word.trailing_zeros();
            word &= word.wrapping_sub(1);
        }
        at += BURST;
        if word == 0 {
            return end;
        }
    }
}

/// A bit for each of up to 64 words that is not zero.
#[inline(always)]
pub(super) fn nonzero_words<S: Simd>(simd: S, words: &[u64]) -> u64 {
    let Ok(full) = <&[u64; 64]>::try_from(words) else {
        return words.iter().rev().fold(0, |mask, &word| mask << 1 | u64::from(word != 0));
    };
    let mut zero = 0;
    for (index, lanes) in full.chunks_exact(S::u64s::LEN).enumerate() {
        zero |= S::u64s::from_slice(simd, lanes).simd_eq(0).to_bitmask() << (index * S::u64s::LEN);
    }
    !zero
}
