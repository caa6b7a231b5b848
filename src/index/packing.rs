//! Bit packing: values of one width, end to end, lowest bit first.
//!
//! One layout serves both ways of reading. Any value can be fetched with a single load, and eight
//! values fill exactly `width` bytes, so a shuffle and a shift unpack them into a vector.
//!
//! Readers load up to [`OVERREAD_BYTES`] past the last value. Segments end with that much padding.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u32x8};

pub(super) const OVERREAD_BYTES: usize = 128;
pub(super) const GROUP: usize = 8;
/// A lane loads four bytes and shifts by up to seven bits.
const MAX_VECTOR_WIDTH: u32 = 25;
/// The bits that one unaligned load is sure to hold.
pub(super) const WINDOW_BITS: u32 = 57;

/// The width that holds each of `values`.
#[inline]
pub(super) fn width_of(values: &[u32]) -> u32 {
    u32::BITS - values.iter().fold(0, |seen, value| seen | value).leading_zeros()
}

#[inline(always)]
pub(super) fn packed_bytes(count: usize, width: u32) -> usize {
    (count * width as usize).div_ceil(8)
}

#[inline]
pub(super) fn pack(values: &[u32], width: u32, packed: &mut Vec<u8>) {
    let start = packed.len();
    let length = packed_bytes(values.len(), width);
    packed.resize(start + length + size_of::<u64>(), 0);
    let room = &mut packed[start..];
    let (mut pending, mut pending_bits, mut at) = (0u64, 0, 0);
    for &value in values {
        pending |= u64::from(value) << pending_bits;
        pending_bits += width;
        room[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        at += pending_bits as usize / 8;
        pending >>= pending_bits & !7;
        pending_bits %= 8;
    }
    packed.truncate(start + length);
}

/// At least [`WINDOW_BITS`] bits, starting at `bit`.
#[inline(always)]
pub(super) fn window(packed: &[u8], bit: usize) -> u64 {
    let bytes = packed[bit / 8..bit / 8 + 8].try_into().expect("the slice has eight bytes");
    u64::from_le_bytes(bytes) >> (bit % 8)
}

#[inline(always)]
pub(super) fn low_bits(bits: u64, width: u32) -> u64 {
    bits & ((1 << width) - 1)
}

/// The value that starts at `bit`.
#[inline(always)]
pub(super) fn read(packed: &[u8], bit: usize, width: u32) -> u32 {
    low_bits(window(packed, bit), width) as u32
}

/// For each width, the bytes that each lane takes from its half of the load, and its shift.
static LAYOUTS: [([u8; 32], [u32; GROUP]); MAX_VECTOR_WIDTH as usize + 1] = {
    let mut layouts = [([0; 32], [0; GROUP]); MAX_VECTOR_WIDTH as usize + 1];
    let mut width = 0;
    while width < layouts.len() {
        let mut byte = 0;
        while byte < 32 {
            let lane = byte / 4;
            let half_start = if lane < 4 { 0 } else { width / 2 };
            layouts[width].0[byte] = (lane * width / 8 - half_start + byte % 4) as u8;
            layouts[width].1[lane] = (lane * width % 8) as u32;
            byte += 1;
        }
        width += 1;
    }
    layouts
};

/// Unpacks a group of eight values at a time, passing each through `transform`.
#[inline(always)]
fn unpack_groups<S: Simd>(
    simd: S,
    packed: &[u8],
    width: u32,
    values: &mut [u32],
    mut transform: impl FnMut(u32x8<S>) -> u32x8<S>,
) {
    let groups = values.as_chunks_mut::<GROUP>().0;
    let Some((shuffle, shifts)) = LAYOUTS.get(width as usize) else {
        for (index, group) in groups.iter_mut().enumerate() {
            let lanes =
                u32x8::from_fn(simd, |lane| read(packed, (index * GROUP + lane) * width as usize, width));
            transform(lanes).store_array(group);
        }
        return;
    };
    let shuffle = u8x32::load_array_ref(simd, shuffle);
    let shifts = u32x8::load_array_ref(simd, shifts);
    let mask = u32x8::splat(simd, (1 << width) - 1);
    let width = width as usize;
    for (index, group) in groups.iter_mut().enumerate() {
        let bytes = &packed[index * width..][..32];
        let low = u8x16::from_slice(simd, &bytes[..16]);
        let high = u8x16::from_slice(simd, &bytes[width / 2..][..16]);
        let lanes: u32x8<S> = low.combine(high).swizzle_dyn_within_blocks(shuffle).bitcast();
        transform((lanes >> shifts) & mask).store_array(group);
    }
}

/// Fills `values`, whose length must be a multiple of [`GROUP`].
#[inline(always)]
pub(super) fn unpack<S: Simd>(simd: S, packed: &[u8], width: u32, values: &mut [u32]) {
    unpack_groups(
        simd,
        packed,
        width,
        values,
        #[inline(always)]
        |lanes| lanes,
    );
}

/// As [`unpack`], for increasing values stored as the count of numbers skipped before each.
/// `first` is the least that the first value could be.
#[inline(always)]
pub(super) fn unpack_gaps<S: Simd>(simd: S, packed: &[u8], width: u32, first: u32, values: &mut [u32]) {
    let zero = u32x8::splat(simd, 0);
    let last_of_block = u8x32::from_fn(simd, |byte| 12 + byte as u8 % 4);
    let mut previous = u32x8::splat(simd, first.wrapping_sub(1));
    unpack_groups(
        simd,
        packed,
        width,
        values,
        #[inline(always)]
        |gaps| {
            let mut sums = gaps + 1;
            sums += zero.slide_within_blocks::<3>(sums);
            sums += zero.slide_within_blocks::<2>(sums);
            let (low_total, high_total) = sums.swizzle_dyn_within_blocks(last_of_block).split();
            let values = sums + zero.split().0.combine(low_total) + previous;
            let total = low_total + high_total;
            previous += total.combine(total);
            values
        },
    );
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simd::{SimdLevel, with_simd};

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn every_reader_returns_what_was_packed(
            raw in prop::collection::vec(any::<u32>(), 0..140),
            width in 0u32..=32,
            first in 0u32..1000,
        ) {
            let values: Vec<u32> = raw.iter().map(|&value| low_bits(value.into(), width) as u32).collect();
            let mut packed = Vec::new();
            pack(&values, width, &mut packed);
            prop_assert_eq!(packed.len(), packed_bytes(values.len(), width));
            packed.extend([0xff; OVERREAD_BYTES]);

            let singly: Vec<u32> = (0..values.len()).map(|at| read(&packed, at * width as usize, width)).collect();
            prop_assert_eq!(&singly, &values);
            let sums: Vec<u32> = values.iter().scan(first.wrapping_sub(1), |sum, gap| {
                *sum = sum.wrapping_add(*gap).wrapping_add(1);
                Some(*sum)
            }).collect();
            for level in SimdLevel::supported() {
                let mut out = vec![0; values.len().next_multiple_of(GROUP)];
                with_simd!(level, simd => unpack(simd, &packed, width, &mut out));
                prop_assert_eq!(&out[..values.len()], &values[..], "at {}", level);
                with_simd!(level, simd => unpack_gaps(simd, &packed, width, first, &mut out));
                prop_assert_eq!(&out[..values.len()], &sums[..], "at {}", level);
            }
        }
    }
}
