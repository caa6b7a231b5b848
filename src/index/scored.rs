//! Candidates with their scores so far, and the kernels that thin them out.

use fearless_simd::prelude::*;

use super::doc_set::{DocOrdinal, append_set_bits, set_bit};
use super::postings::{BLOCK_DOCS, BlockBuffer};
use crate::simd::{SimdLevel, with_simd};

/// Documents in increasing order, each with a score.
#[derive(Debug, Default)]
pub struct ScoredDocs {
    /// The documents.
    pub docs: Vec<DocOrdinal>,
    /// One for each of `docs`.
    pub scores: Vec<u32>,
}

impl ScoredDocs {
    /// Becomes `docs`, with scores of zero.
    pub fn reset(&mut self, docs: &[DocOrdinal]) {
        self.docs.clear();
        self.docs.extend_from_slice(docs);
        self.scores.clear();
        self.scores.resize(docs.len(), 0);
    }

    /// Adds a document that follows the others.
    #[inline(always)]
    pub fn push(&mut self, doc: DocOrdinal, score: u32) {
        self.docs.push(doc);
        self.scores.push(score);
    }

    /// Drops the documents that score under `least`, without a branch on the outcome.
    pub fn retain_at_least(&mut self, least: u32) {
        let (docs, scores) = (self.docs.as_mut_slice(), self.scores.as_mut_slice());
        let mut kept = 0;
        for at in 0..docs.len() {
            (docs[kept], scores[kept]) = (docs[at], scores[at]);
            kept += usize::from(scores[kept] >= least);
        }
        self.docs.truncate(kept);
        self.scores.truncate(kept);
    }
}

/// Calls `visit` with each of `slots` whose score is at least `least`, in order.
#[inline(always)]
pub fn for_each_at_least(
    level: SimdLevel,
    scores: &BlockBuffer,
    slots: std::ops::Range<usize>,
    least: u32,
    mut visit: impl FnMut(usize),
) {
    let halves = with_simd!(level, simd => mark_at_least(simd, scores, least));
    for (first, mut marks) in [(0, halves[0]), (64, halves[1])] {
        let below = |slot: usize| 1u64.unbounded_shl(slot.saturating_sub(first) as u32).wrapping_sub(1);
        marks &= below(slots.end) & !below(slots.start);
        while marks != 0 {
            visit(first + marks.trailing_zeros() as usize);
            marks &= marks - 1;
        }
    }
}

#[inline(always)]
fn mark_at_least<S: Simd>(simd: S, scores: &BlockBuffer, least: u32) -> [u64; 2] {
    let mut halves = [0; 2];
    for (marks, scores) in halves.iter_mut().zip(scores[..BLOCK_DOCS].chunks_exact(64)) {
        for (index, lanes) in scores.chunks_exact(S::u32s::LEN).enumerate() {
            *marks |= S::u32s::from_slice(simd, lanes).simd_ge(least).to_bitmask() << (index * S::u32s::LEN);
        }
    }
    halves
}

/// Sums the scores of several terms over a window of documents. Empty between windows.
#[derive(Debug, Default)]
pub struct ScoreWindow {
    start: u32,
    sums: Vec<u32>,
    touched: Vec<u64>,
}

impl ScoreWindow {
    /// Starts on the documents from `start` up to `end`.
    pub fn begin(&mut self, start: u32, end: u32) {
        self.start = start;
        let words = (end - start).div_ceil(64) as usize;
        if self.touched.len() < words {
            self.touched.resize(words, 0);
            self.sums.resize(words * 64, 0);
        }
    }

    /// Adds to a document's sum.
    #[inline(always)]
    pub fn add(&mut self, doc: DocOrdinal, score: u32) {
        self.sums[(doc.0 - self.start) as usize] += score;
        set_bit(&mut self.touched, doc.0 - self.start);
    }

    /// Moves the documents that were added to, and their sums, into `out`.
    pub fn drain(&mut self, level: SimdLevel, out: &mut ScoredDocs) {
        out.reset(&[]);
        append_set_bits(level, &self.touched, self.start, &mut out.docs);
        out.scores
            .extend(out.docs.iter().map(|doc| std::mem::take(&mut self.sums[(doc.0 - self.start) as usize])));
        self.touched.fill(0);
    }
}
