//! The kernel's files under `/sys` and `/proc`, or a made-up tree of them.

use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Where those files are. One that is missing or malformed reads as none: containers hide many.
#[derive(Debug)]
pub struct Kernel {
    root: PathBuf,
}

impl Kernel {
    /// This machine's.
    pub fn running() -> Self {
        Self { root: Path::new("/").to_owned() }
    }

    pub(super) fn read<T: FromStr>(&self, path: impl AsRef<Path>) -> Option<T> {
        std::fs::read_to_string(self.root.join(path)).ok()?.trim().parse().ok()
    }

    /// The names in a directory, in order.
    pub(super) fn names(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = std::fs::read_dir(self.root.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}

#[cfg(test)]
pub(super) mod made_up {
    use super::*;
    use crate::host::Cpus;

    pub struct Machine {
        pub kernel: Kernel,
        _folder: tempfile::TempDir,
    }

    impl Machine {
        /// `place` gives each CPU's NUMA node, and a number that it shares with its siblings.
        pub fn new(cpus: usize, place: fn(usize) -> (usize, usize)) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let machine = Self { kernel: Kernel { root: folder.path().to_owned() }, _folder: folder };
            machine.write("sys/devices/system/cpu/online", format!("0-{}", cpus - 1));
            for cpu in 0..cpus {
                let (node, core) = place(cpu);
                let siblings: Cpus = (0..cpus).filter(|&other| place(other).1 == core).collect();
                machine.write(
                    &format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"),
                    siblings,
                );
                let of_node: Cpus = (0..cpus).filter(|&other| place(other).0 == node).collect();
                machine.write(&format!("sys/devices/system/node/node{node}/cpulist"), of_node);
            }
            machine
        }

        /// Two sockets of four cores, with all first threads numbered before their siblings.
        pub fn two_sockets() -> Self {
            Self::new(16, |cpu| (cpu % 8 / 4, cpu % 8))
        }

        pub fn write(&self, path: &str, text: impl std::fmt::Display) {
            let path = self.kernel.root.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
    }
}
