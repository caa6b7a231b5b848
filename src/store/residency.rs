//! Whether mapped segments are in memory, and bringing them back.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::Arc;

use super::segment_file::mapped_bytes;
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
        let firsts = segment.bytes().iter().step_by(rustix::param::page_size());
        std::hint::black_box(firsts.fold(0, |seen, byte| seen | byte));
    }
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

/// The bytes that the system could give this process without swapping, within its cgroups' limits.
fn available_memory() -> u64 {
    let system = read_to_string("/proc/meminfo").unwrap_or_default();
    let kilobytes = system
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?.trim().parse::<u64>().ok());
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limits(Path::new("/sys/fs/cgroup"), &groups).fold(kilobytes.unwrap_or(0) * 1024, u64::min)
}

/// The limit of each of `groups` that has one, and of those above them, in either version of cgroups.
fn cgroup_limits(root: &Path, groups: &str) -> impl Iterator<Item = u64> {
    let files = groups.lines().filter_map(move |line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((root.to_owned(), group, "memory.max")),
        ("memory", group) => Some((root.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    files.flat_map(|(root, group, name)| {
        Path::new(group)
            .ancestors()
            .filter_map(move |group| read_to_string(root.join(group).join(name)).ok()?.trim().parse().ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_come_from_a_group_and_those_above_it() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("a/memory.max", "300\n"),
            ("a/b/memory.max", "max\n"),
            ("other/memory.max", "1\n"),
            ("memory/c/memory.limit_in_bytes", "200\n"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let limits: Vec<_> = cgroup_limits(root.path(), "4:memory:/c\n2:cpu:/other\n0::/a/b\n").collect();
        assert_eq!(limits, [200, 300]);
    }
}
