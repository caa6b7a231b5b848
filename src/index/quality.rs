//! How well a document holds a term: BM25's `tf / (tf + k1 * (1 - b + b * length / average))`,
//! as an integer from 1 to 65,535.
//!
//! Scores are sums of these times integer weights, so the order of addition cannot change a
//! ranking. The float steps are plain IEEE operations, never fused, so every SIMD level agrees.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::segment::TextTotals;

/// BM25's saturation of term frequency.
pub const K1: f32 = 1.2;
const B: f32 = 0.75;
const BASE: f32 = K1 * (1.0 - B);
/// The quality of a term repeated without end, less the 1 that every match gets.
pub const QUALITY_SCALE: f32 = 65_534.0;

/// A length code is the top of an `f32`: four bits of exponent and four of fraction.
const LENGTH_SHIFT: u32 = 19;
const LENGTH_BIAS: u32 = 127 << 4;

/// A field's word count in one byte: exact up to 32, rounded down by under 6% up to 63,488.
#[inline]
pub(super) fn length_code(words: u32) -> u8 {
    (((words.max(1) as f32).to_bits() >> LENGTH_SHIFT) - LENGTH_BIAS).min(255) as u8
}

/// What a field's average length makes of each document's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LengthNorm {
    slope: f32,
}

impl LengthNorm {
    /// The average is rounded to seven significant bits. A segment's own average then usually
    /// equals the collection's, which makes its stored bounds exact.
    pub fn new(totals: TextTotals) -> Self {
        let average = (totals.words.max(1) as f64 / totals.documents.max(1) as f64) as f32;
        let rounded = f32::from_bits((average.to_bits() + (1 << 16)) & !((1 << 17) - 1));
        Self { slope: K1 * B / rounded }
    }

    /// The quality of `frequency` occurrences in a field of the given length code.
    #[inline(always)]
    pub fn quality(self, frequency: u32, length_code: u8) -> u32 {
        let frequency = frequency.cast_signed() as f32;
        let length = f32::from_bits((u32::from(length_code) + LENGTH_BIAS) << LENGTH_SHIFT);
        (frequency * QUALITY_SCALE / (frequency + (length * self.slope + BASE))) as u32 + 1
    }

    /// [`Self::quality`] in every lane.
    #[inline(always)]
    pub(super) fn qualities<S: Simd>(self, simd: S, frequencies: S::u32s, length_codes: S::u32s) -> S::u32s {
        let frequency: S::f32s = frequencies.bitcast::<S::i32s>().to_float();
        let length: S::f32s = ((length_codes + LENGTH_BIAS) << LENGTH_SHIFT).bitcast();
        let damping = length * S::f32s::splat(simd, self.slope) + BASE;
        (frequency * QUALITY_SCALE / (frequency + damping)).to_int::<S::i32s>().bitcast::<S::u32s>() + 1
    }
}

/// Turns a bound that was stored under a segment's average into one that holds under a query's.
///
/// Invariant: no quality exceeds its adjusted bound. A loose bound costs time; a low one silently
/// loses hits.
#[derive(Clone, Copy, Debug)]
pub struct BoundScale {
    /// Below 1 when the query's average is the longer, so that documents score higher than stored.
    ratio: f32,
}

impl BoundScale {
    /// For bounds stored under `stored` and a query that scores by `wanted`.
    pub fn new(stored: LengthNorm, wanted: LengthNorm) -> Self {
        Self { ratio: wanted.slope / stored.slope }
    }

    /// A quality is `1 / (1 + x)`, and `x` shrinks by no more than the slope does.
    #[inline(always)]
    pub fn adjust(self, bound: u16) -> u32 {
        if self.ratio >= 1.0 {
            return bound.into();
        }
        (self.rescale(f32::from(bound) + 1.0) + 2).min(u16::MAX.into())
    }

    /// A quality that the block's best document is sure to have: `x` grows no more than the slope.
    pub fn attained(self, bound: u16) -> u32 {
        if self.ratio <= 1.0 {
            bound.into()
        } else {
            self.rescale(f32::from(bound.saturating_sub(2))).saturating_sub(1)
        }
    }

    #[inline(always)]
    fn rescale(self, quality: f32) -> u32 {
        (QUALITY_SCALE * quality / (quality + (QUALITY_SCALE - quality).max(0.0) * self.ratio)) as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn norm(average: u64) -> LengthNorm {
        LengthNorm::new(TextTotals { documents: 8, words: average })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(20_000))]

        /// A block's bound comes from its best document, but must cover each of the others.
        #[test]
        fn the_best_document_lies_between_the_adjusted_bounds(
            documents in prop::collection::vec((prop_oneof![1u32..4, 1u32..5_000_000], any::<u8>()), 1..4),
            stored in prop_oneof![8u64..800, 8u64..8_000_000],
            wanted in prop_oneof![8u64..800, 8u64..8_000_000],
        ) {
            let best = |norm: LengthNorm| documents.iter().map(|&(tf, code)| norm.quality(tf, code)).max().unwrap();
            let bound = u16::try_from(best(norm(stored))).unwrap();
            let scale = BoundScale::new(norm(stored), norm(wanted));
            prop_assert!((scale.attained(bound)..=scale.adjust(bound)).contains(&best(norm(wanted))));
        }
    }
}
