//! The machine: processes, scratch space, and what they consume.

pub mod cleanup;
mod memory_limit;
mod process;
mod scratch;

use std::collections::HashSet;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use walkdir::WalkDir;

pub use memory_limit::{MemoryLimit, evict};
pub use process::Process;
pub use scratch::Scratch;

/// The hardware that a result belongs to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub memory_bytes: u64,
    pub kernel: String,
}

impl Machine {
    /// Describes this machine.
    pub fn detect() -> Self {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        Self {
            cpu: proc_value("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
            cores: cores(),
            memory_bytes: proc_bytes("/proc/meminfo", "MemTotal").unwrap_or_default(),
            kernel: kernel.trim().to_owned(),
        }
    }
}

/// The cores that this process and its children may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn proc_value(path: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
    Some(value.trim().to_owned())
}

fn proc_bytes(path: &str, key: &str) -> Option<u64> {
    Some(proc_value(path, key)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// Two loopback ports that were free just now.
pub fn free_ports() -> Result<[u16; 2]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free port");
    let (first, second) = (bind()?, bind()?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port()])
}

/// The space allocated under `folder`. Holes count for nothing, and hard links count once.
pub fn disk_bytes(folder: &Path) -> u64 {
    let mut inodes = HashSet::new();
    let files = WalkDir::new(folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.filter(|file| inodes.insert(file.ino())).map(|file| file.blocks() * 512).sum()
}
