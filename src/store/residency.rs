//! Whether mapped segments are in memory, and bringing them back.

use std::sync::Arc;

use super::segment_file::mapped_bytes;
use crate::host::available_memory;
use crate::index::Segment;

/// The pages of a segment that one residency check looks at.
const SAMPLED_PAGES: usize = 32;

/// Whether a sample of the segment's pages is in memory. `round` varies the sample.
pub fn is_resident(segment: &Segment, round: usize) -> bool {
    let bytes = segment.bytes();
    let page = rustix::param::page_size();
    let stride = bytes.len().div_ceil(SAMPLED_PAGES);
    (round * page % stride..bytes.len()).step_by(stride).all(|offset| {
        let start = bytes[offset..].as_ptr().map_addr(|address| address & !(page - 1));
        let mut state = 0u8;
        // SAFETY: the page holds a byte of `bytes`, so it is mapped, and one page needs one byte of `state`.
        let failed = unsafe { libc::mincore(start.cast_mut().cast(), 1, &raw mut state) } != 0;
        failed || state & 1 == 1
    })
}

/// Whether every mapped segment, and `more` bytes, would fit in memory twice.
pub(super) fn has_room(more: u64) -> bool {
    (mapped_bytes() + more) * 2 <= available_memory()
}

/// Brings all of the segments' pages into memory, if there is room.
pub fn read_in_if_room(segments: &[Arc<Segment>]) {
    for segment in segments.iter().filter(|_| has_room(0)) {
        set_read_ahead(segment, true);
        touch(segment.bytes());
    }
}

/// Brings in the parts of a segment that nearly every search reads, whether or not the rest fits.
pub fn warm(segment: &Segment) {
    segment.busiest_parts().iter().for_each(|part| touch(part));
}

fn touch(bytes: &[u8]) {
    let firsts = bytes.iter().step_by(rustix::param::page_size());
    std::hint::black_box(firsts.fold(0, |seen, byte| seen | byte));
}

/// Whether a fault in a mapped segment also reads the pages around it. A merge needs them next, but for
/// a search they only push others out.
pub fn set_read_ahead(segment: &Segment, is_wanted: bool) {
    advise(segment.bytes(), if is_wanted { libc::MADV_NORMAL } else { libc::MADV_RANDOM });
}

/// Starts reading a part of a segment from its file, so that several such reads overlap.
pub fn begin_reading(bytes: &[u8]) {
    advise(bytes, libc::MADV_WILLNEED);
}

fn advise(bytes: &[u8], advice: libc::c_int) {
    let before = bytes.as_ptr().addr() % rustix::param::page_size();
    // SAFETY: every page of the range holds a byte of `bytes`, and this advice changes no content.
    unsafe {
        libc::madvise(bytes.as_ptr().wrapping_sub(before).cast_mut().cast(), before + bytes.len(), advice)
    };
}
