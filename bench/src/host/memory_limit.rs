//! A cgroup that caps a server's memory, page cache included.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};
use walkdir::WalkDir;

const ROOT: &str = "/sys/fs/cgroup";

/// Making one takes root. It is removed when dropped, which must be after its processes have ended.
pub struct MemoryLimit {
    pub bytes: u64,
    folder: PathBuf,
}

impl MemoryLimit {
    /// An empty group that may use `bytes`.
    pub fn new(bytes: u64) -> Result<Self> {
        let (parent, file) = place(&fs::read_to_string("/proc/self/cgroup")?);
        let folder = parent.join(format!("shrike-bench-{:08x}", fastrand::u32(..)));
        fs::create_dir(&folder)
            .with_context(|| format!("a memory limit needs root, to create {}", folder.display()))?;
        let limit = Self { bytes, folder };
        fs::write(limit.folder.join(file), bytes.to_string()).context("cannot set the memory limit")?;
        Ok(limit)
    }

    pub(super) fn admit(&self, process: u32) -> Result<()> {
        fs::write(self.folder.join("cgroup.procs"), process.to_string()).context("cannot limit the server")
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Where a new group goes, and the name of its limit. In version 2, a group that has processes cannot
/// limit its children, so it goes at the top.
fn place(own_groups: &str) -> (PathBuf, &'static str) {
    match own_groups.lines().find_map(|line| line.split_once(":memory:/")) {
        Some((_, own)) => (Path::new(ROOT).join("memory").join(own), "memory.limit_in_bytes"),
        None => (ROOT.into(), "memory.max"),
    }
}

/// Drops a folder's files from the page cache, or a limited server would read them free of charge.
pub fn evict(folder: &Path) -> Result<()> {
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let file = File::open(entry.path())?;
            file.sync_data()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_depends_on_the_version_of_cgroups() {
        let first = ("/sys/fs/cgroup/memory/a/b".into(), "memory.limit_in_bytes");
        assert_eq!(place("5:cpu:/c\n4:memory:/a/b\n0::/d\n"), first);
        assert_eq!(place("0::/d\n"), ("/sys/fs/cgroup".into(), "memory.max"));
    }
}
