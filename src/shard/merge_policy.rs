//! Chooses which segments to merge.
//!
//! While writes arrive, segments of like size are merged in tiers, which rewrites a document only
//! a few times. Once they stop, small segments are folded into larger ones, since every segment
//! costs every search a dictionary look-up.

use crate::index::{LiveSegment, MAX_SEGMENT_DOCS};

/// A tier is merged when it has this many segments, and each tier's are this many times larger.
const FAN_IN: usize = 8;
/// A tier of segments this large waits for twice as many. Rewriting them costs an import the most,
/// and their dictionaries cost a search the least for each document.
pub(super) const LARGE_BYTES: u64 = 8 << 20;
const MAX_FAN_IN: usize = 24;
/// Segments up to this size are all of the lowest tier.
const LOWEST_TIER_BYTES: u64 = 2 << 10;
/// Offsets within a term or a table are 32 bits, and this leaves room for them to grow.
const MAX_MERGED_BYTES: u64 = 2 << 30;
/// At rest, a segment is rewritten to absorb others that are this fraction of its size in all.
const REST_RATIO: u64 = 16;
/// At rest, a segment under this size absorbs any smaller one.
const CHEAP_BYTES: u64 = 256 << 10;

/// What the policy needs to know of a segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub bytes: u64,
    pub docs: u64,
    pub deleted: u64,
}

impl Size {
    pub fn of(live: &LiveSegment) -> Self {
        Self {
            bytes: live.segment.bytes().len() as u64,
            docs: live.segment.doc_count().into(),
            deleted: live.deleted().len(),
        }
    }

    pub fn live_bytes(self) -> u64 {
        self.bytes * (self.docs - self.deleted) / self.docs
    }

    fn tier(self) -> u32 {
        (self.live_bytes() / LOWEST_TIER_BYTES).max(1).ilog(FAN_IN as u64)
    }
}

/// The places in `sizes` of the segments to merge next, if any, into one of at most `room` bytes.
pub(super) fn choose(sizes: &[Size], is_at_rest: bool, room: u64) -> Option<Vec<usize>> {
    let mut smallest_first: Vec<usize> = (0..sizes.len()).collect();
    smallest_first.sort_by_key(|&at| sizes[at].live_bytes());
    let within_limits = |run: &[usize]| {
        let (mut bytes, mut live_bytes, mut docs) = (0, 0, 0);
        let fits = |&&at: &&usize| {
            (bytes, docs) = (bytes + sizes[at].bytes, docs + sizes[at].docs);
            live_bytes += sizes[at].live_bytes();
            live_bytes <= room && bytes <= MAX_MERGED_BYTES && docs <= MAX_SEGMENT_DOCS.into()
        };
        run.iter().take(MAX_FAN_IN).take_while(fits).copied().collect::<Vec<_>>()
    };

    let at_rest = || {
        let mergeable = within_limits(&smallest_first);
        let absorbs = |&largest: &usize| {
            let smaller: u64 = mergeable[..largest].iter().map(|&at| sizes[at].live_bytes()).sum();
            let own = sizes[mergeable[largest]].live_bytes();
            own <= CHEAP_BYTES || smaller * REST_RATIO >= own
        };
        (1..mergeable.len()).rev().find(absorbs).map(|largest| mergeable[..=largest].to_vec())
    };
    let full_tier = || {
        let tiers = smallest_first.chunk_by(|&a, &b| sizes[a].tier() == sizes[b].tier());
        let fan_in = |at: usize| if sizes[at].live_bytes() < LARGE_BYTES { FAN_IN } else { 2 * FAN_IN };
        tiers.filter(|tier| tier.len() >= fan_in(tier[0])).map(within_limits).find(|run| run.len() > 1)
    };
    let mostly_deleted = || {
        let share = if is_at_rest { 10 } else { 3 };
        sizes
            .iter()
            .position(|size| size.deleted * share >= size.docs && size.live_bytes() <= room)
            .map(|at| vec![at])
    };
    is_at_rest.then(at_rest).flatten().or_else(full_tier).or_else(mostly_deleted)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Merges until the policy is content, and returns the bytes that it wrote.
    fn settle(sizes: &mut Vec<Size>, is_at_rest: bool) -> u64 {
        let mut written = 0;
        while let Some(mut chosen) = choose(sizes, is_at_rest, u64::MAX) {
            chosen.sort_unstable();
            let sources: Vec<_> = chosen.iter().rev().map(|&at| sizes.remove(at)).collect();
            let bytes = sources.iter().map(|size| size.live_bytes()).sum();
            assert!(bytes <= MAX_MERGED_BYTES);
            sizes.push(Size {
                bytes,
                docs: sources.iter().map(|size| size.docs - size.deleted).sum(),
                deleted: 0,
            });
            written += bytes;
        }
        written
    }

    #[test]
    fn a_long_import_rewrites_each_byte_a_few_times_and_ends_in_few_segments() {
        let batch = Size { bytes: 3 << 20, docs: 5000, deleted: 0 };
        let (mut sizes, mut written) = (Vec::new(), 0);
        for _ in 0..3000 {
            sizes.push(batch);
            written += settle(&mut sizes, false);
            assert!(sizes.len() <= 48, "{sizes:?}");
        }
        written += settle(&mut sizes, true);
        assert!(written <= 5 * 3000 * batch.bytes, "wrote {written}");
        assert!(sizes.len() <= 7, "{sizes:?}");
    }

    #[test]
    fn one_write_does_not_rewrite_a_large_segment_but_many_deletes_do() {
        let large = Size { bytes: 100 << 20, docs: 100_000, deleted: 1 };
        assert_eq!(choose(&[large, Size { bytes: 900, docs: 1, deleted: 0 }], true, u64::MAX), None);
        assert_eq!(choose(&[Size { deleted: 20_000, ..large }], false, u64::MAX), None);
        assert_eq!(choose(&[Size { deleted: 20_000, ..large }], true, u64::MAX), Some(vec![0]));
        assert_eq!(choose(&[Size { deleted: 40_000, ..large }], false, u64::MAX), Some(vec![0]));
    }

    #[test]
    fn a_merge_fits_the_room_that_there_is() {
        let size = Size { bytes: 100 << 20, docs: 1000, deleted: 0 };
        assert_eq!(choose(&[size; 5], true, 350 << 20), Some(vec![0, 1, 2]));
        assert_eq!(choose(&[size, Size { deleted: 500, ..size }], true, 40 << 20), None);
        assert_eq!(choose(&[size, Size { deleted: 1000, ..size }], true, 0), Some(vec![1]));
    }
}
