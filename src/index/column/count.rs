//! Counts a column's values among documents that are given as bits.
//!
//! Neighbours often share a value: a facet has few, or the documents came in its order. Then one
//! comparison counts a whole row, where a counter for each would wait for its own last increment.

use fearless_simd::prelude::*;

use super::{Column, Ordinals};
use crate::index::doc_set::{Span, nonzero_words};
use crate::simd::{SimdLevel, with_simd};

/// Comparing a row costs about as much as counting this many documents singly.
const MIN_SHARERS: u32 = 4;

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
    for (words, rows) in words.chunks(64).zip(ordinals.as_chunks::<64>().0.chunks(64)) {
        let mut occupied = nonzero_words(simd, words);
        while occupied != 0 {
            let at = occupied.trailing_zeros() as usize;
            occupied &= occupied - 1;
            let (mut word, row) = (words[at], &rows[at]);
            let mut sharers = MIN_SHARERS;
            while word != 0 && sharers >= MIN_SHARERS {
                let ordinal = row[word.trailing_zeros() as usize];
                let mut same = 0;
                for (index, lanes) in row.chunks_exact(V::LEN).enumerate() {
                    let equal = V::from_slice(simd, lanes).simd_eq(V::splat(simd, ordinal));
                    same |= equal.to_bitmask() << (index * V::LEN);
                }
                sharers = (word & same).count_ones();
                counts[ordinal.into() as usize] += sharers;
                word &= !same;
            }
            while word != 0 {
                counts[row[word.trailing_zeros() as usize].into() as usize] += 1;
                word &= word - 1;
            }
        }
    }
}
