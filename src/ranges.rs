//! Lists of ranges.

use std::ops::Range;

/// Sorts `ranges`, joins those that overlap or touch, and returns how many are left at the front.
pub fn coalesce<T: Copy + Ord>(ranges: &mut [Range<T>]) -> usize {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut kept = 0;
    for at in 0..ranges.len() {
        if kept > 0 && ranges[at].start <= ranges[kept - 1].end {
            ranges[kept - 1].end = ranges[kept - 1].end.max(ranges[at].end);
        } else {
            ranges.swap(kept, at);
            kept += 1;
        }
    }
    kept
}
