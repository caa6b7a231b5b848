//! What a block holds beside its documents: lengths, frequencies and positions.

use fearless_simd::prelude::*;

use super::{BLOCK_DOCS, BlockBuffer};
use crate::index::packing::{GROUP, WINDOW_BITS, low_bits, packed_bytes, read, unpack, window};
use crate::index::quality::LengthNorm;

/// The two widths.
const HEADER_BYTES: usize = 2;

/// One block's payload. A *slot* is a document's place in the block.
#[derive(Clone, Copy, Debug)]
pub(in crate::index) struct Payload<'a> {
    bytes: &'a [u8],
    count: usize,
    extra_width: u32,
    position_width: u32,
}

impl<'a> Payload<'a> {
    #[inline(always)]
    pub(super) fn open(bytes: &'a [u8], count: usize) -> Self {
        Self { bytes, count, extra_width: bytes[0].into(), position_width: bytes[1].into() }
    }

    #[inline(always)]
    pub fn length_code(&self, slot: usize) -> u8 {
        self.bytes[HEADER_BYTES + slot]
    }

    /// The positions that come before a slot's in the block, and the slot's frequency.
    #[inline(always)]
    fn position_range(&self, slot: usize) -> (usize, u32) {
        let width = self.extra_width;
        let bit = (HEADER_BYTES + self.count) * 8 + slot * width as usize;
        let (before, after) = (read(self.bytes, bit, width), read(self.bytes, bit + width as usize, width));
        (slot + before as usize, after - before + 1)
    }

    #[inline(always)]
    pub fn frequency(&self, slot: usize) -> u32 {
        self.position_range(slot).1
    }

    #[inline(always)]
    pub fn positions(&self, slot: usize) -> Positions<'a> {
        let (before, count) = self.position_range(slot);
        let start = HEADER_BYTES + self.count + packed_bytes(self.count + 1, self.extra_width);
        let bit = start * 8 + before * self.position_width as usize;
        Positions {
            bytes: &self.bytes[bit / 8..],
            first_bits: window(self.bytes, bit),
            count,
            shift: (bit % 8) as u8,
            width: self.position_width as u8,
        }
    }

    #[inline(always)]
    pub(super) fn score_all<S: Simd>(
        &self,
        simd: S,
        norm: LengthNorm,
        weight: u32,
        scores: &mut BlockBuffer,
    ) -> u32 {
        let lanes = S::u32s::LEN;
        let mut extras: BlockBuffer = [0; BLOCK_DOCS + 16];
        let packed_extras = &self.bytes[HEADER_BYTES + self.count..];
        unpack(
            simd,
            packed_extras,
            self.extra_width,
            &mut extras[..(self.count + 1).next_multiple_of(GROUP)],
        );
        unpack(simd, &self.bytes[HEADER_BYTES..], 8, &mut scores[..self.count.next_multiple_of(GROUP)]);
        let mut best = S::u32s::splat(simd, 0);
        let lane_numbers = S::u32s::from_fn(simd, |lane| lane as u32);
        for at in (0..self.count.min(BLOCK_DOCS)).step_by(lanes) {
            let before = S::u32s::from_slice(simd, &extras[at..at + lanes]);
            let after = S::u32s::from_slice(simd, &extras[at + 1..at + 1 + lanes]);
            let length_codes = S::u32s::from_slice(simd, &scores[at..at + lanes]);
            let score = norm.qualities(simd, after - before + 1, length_codes) * weight;
            score.store_slice(&mut scores[at..at + lanes]);
            best = lane_numbers.simd_lt((self.count - at) as u32).select(best.max(score), best);
        }
        best.reduce_max()
    }
}

/// For each width, a 1 at the bottom of each field of that width.
static FIELD_ONES: [u64; 64] = {
    let mut ones = [0; 64];
    let mut width = 1;
    while width < 64 {
        let mut bit = 0;
        while bit < 64 {
            ones[width] |= 1 << bit;
            bit += width;
        }
        width += 1;
    }
    ones
};

/// Where one term stands in one document, in increasing order. The default has no position.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::index) struct Positions<'a> {
    bytes: &'a [u8],
    /// Loaded early, so that the cache misses of many documents overlap.
    first_bits: u64,
    count: u32,
    shift: u8,
    width: u8,
}

impl Positions<'_> {
    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> u32 {
        read(
            self.bytes,
            usize::from(self.shift) + index as usize * usize::from(self.width),
            self.width.into(),
        )
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..self.count).map(|index| self.get(index))
    }

    #[inline(always)]
    pub fn contains(&self, position: u32) -> bool {
        let width = u32::from(self.width);
        let bits = self.count * width;
        if bits > WINDOW_BITS {
            return self.search(position);
        }
        // All positions are compared at once: a field that the XOR zeroed borrows from its top bit.
        let ones = FIELD_ONES[width as usize % 64];
        let differences = self.first_bits ^ ones.wrapping_mul(position.into());
        let zeroed = differences.wrapping_sub(ones) & !differences & (ones << (width.wrapping_sub(1) % 64));
        (low_bits(zeroed, bits) != 0) & (u64::from(position) >> width == 0)
    }

    /// How far back, and how far ahead, the nearest positions to `place` are, leaving out `taken`.
    pub fn distances_from(&self, place: i64, taken: u32) -> (u32, u32) {
        let from = self.last_up_to(place.max(0) as u32).saturating_sub(1);
        let near = (from..self.count.min(from + 4))
            .map(|index| self.get(index))
            .filter(|&position| position != taken);
        near.map(|position| i64::from(position) - place).fold(
            (u32::MAX, u32::MAX),
            |(back, ahead), distance| {
                let length = distance.unsigned_abs() as u32;
                if distance < 0 { (back.min(length), ahead) } else { (back, ahead.min(length)) }
            },
        )
    }

    fn search(&self, position: u32) -> bool {
        self.get(self.last_up_to(position)) == position
    }

    /// The index of the last position that is not after `position`, or 0.
    #[inline]
    fn last_up_to(&self, position: u32) -> u32 {
        let (mut low, mut length) = (0, self.count);
        while length > 1 {
            let half = length / 2;
            low = std::hint::select_unpredictable(self.get(low + half) <= position, low + half, low);
            length -= half;
        }
        low
    }
}
