//! Counts a column's values among documents that are given as bits.

use fearless_simd::prelude::*;

use super::{Column, Ordinals};
use crate::index::doc_set::{Span, write_picked};
use crate::simd::{SimdLevel, with_simd};

/// The ordinals of this many words' documents are picked out, and then counted.
const PIECE_WORDS: usize = 16;

impl Column {
    /// Adds to each ordinal's count the documents of `words`, which cover `span`, that have it. No
    /// document may have several values.
    pub fn count_bits(&self, level: SimdLevel, span: Span, words: &[u64], counts: &mut [u32]) {
        with_simd!(level, simd => self.count_with(simd, span.start as usize, words, counts));
    }

    #[inline(always)]
    fn count_with<S: Simd>(&self, simd: S, first: usize, words: &[u64], counts: &mut [u32]) {
        match &self.ordinals {
            Ordinals::Bytes(all) => count_rows::<S, S::u8s>(simd, &all[first..], words, counts),
            Ordinals::Halves(all) => count_rows::<S, S::u16s>(simd, &all[first..], words, counts),
            Ordinals::Words(all) => count_rows::<S, S::u32s>(simd, &all[first..], words, counts),
        }
    }
}

#[inline(always)]
fn count_rows<S: Simd, V: SimdInt<S, Element: Into<u32>>>(
    simd: S,
    ordinals: &[V::Element],
    words: &[u64],
    counts: &mut [u32],
) {
    let mut picked = [ordinals[0]; (PIECE_WORDS + 1) * 64];
    for (words, rows) in words.chunks(PIECE_WORDS).zip(ordinals.as_chunks::<64>().0.chunks(PIECE_WORDS)) {
        let mut end = 0;
        for (&word, row) in words.iter().zip(rows) {
            let lanes = |first: usize| V::from_slice(simd, &row[first..first + V::LEN]);
            end = write_picked(simd, word, lanes, &mut picked, end);
        }
        picked[..end].iter().for_each(|&ordinal| counts[ordinal.into() as usize] += 1);
    }
}
