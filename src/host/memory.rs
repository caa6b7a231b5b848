//! How much memory this process may have.

use std::fs::read_to_string;
use std::path::Path;

use procfs::{Current, Meminfo};

/// The machine's memory or, if that is less, the limit of this process's cgroups.
pub fn memory_limit() -> u64 {
    within_limits(Meminfo::current().map_or(u64::MAX, |memory| memory.mem_total))
}

/// The bytes that the system could give this process without swapping, within its cgroups' limits.
pub fn available_memory() -> u64 {
    within_limits(Meminfo::current().ok().and_then(|memory| memory.mem_available).unwrap_or(0))
}

fn within_limits(bytes: u64) -> u64 {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limits(Path::new("/sys/fs/cgroup"), &groups).fold(bytes, u64::min)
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
