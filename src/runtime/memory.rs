//! How much memory there is, and giving freed memory back. The allocators do that only while they
//! are being used, so an idle server would keep all that its last import needed.

use std::fs::read_to_string;
use std::path::Path;

/// The bytes that the system could give this process without swapping, within its cgroups' limits.
pub fn available_memory() -> u64 {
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

/// Lets the allocator give back pieces smaller than a huge page. Otherwise one live block keeps 2 MiB.
pub(super) fn tune_allocator() {
    const PIECE_KIB: libc::c_long = 64;
    // SAFETY: it stores a number, and is called before any other thread starts.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_arena_purge_min_size, PIECE_KIB) }
}

/// Hands this thread's emptied pages to the allocator's shared store. Quick enough for a reactor.
pub fn release_thread_memory() {
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(false) }
}

/// Returns what is free in the shared store, and in RocksDB's allocator. It can take milliseconds.
pub fn release_free_memory() {
    // SAFETY: as above.
    unsafe { libmimalloc_sys::mi_collect(true) };
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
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
