//! Scratch space for the servers' data, and the account that the peers run under.
//!
//! OpenSearch refuses to run as root, so under root the peers run as `nobody`. That account may
//! be unable to enter the work directory, as when it lies in a private home. The scratch space of
//! every engine then moves to `/var/tmp`, which unlike `/tmp` is on a disk, so that a sync costs
//! what it should. Programs out of reach are linked or copied there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::cleanup::leftovers;

/// The user and group id of `nobody`.
const NOBODY: u32 = 65_534;

/// A folder that is deleted when it is dropped.
pub struct Scratch {
    root: PathBuf,
}

impl Scratch {
    /// Makes a folder under `work_dir`, unless there are peers that could not reach it there.
    pub fn create(work_dir: &Path, with_peers: bool) -> Result<Self> {
        fs::create_dir_all(work_dir).with_context(|| format!("cannot create {}", work_dir.display()))?;
        let mut parent = work_dir.canonicalize()?;
        if with_peers && !peers_can_reach(&parent) {
            eprintln!("the peers run as `nobody`, who cannot enter {}; using /var/tmp", parent.display());
            parent = "/var/tmp".into();
        }
        let root = parent.join(format!("shrike-bench-{:08x}", fastrand::u32(..)));
        fs::create_dir(&root).with_context(|| format!("cannot create {}", root.display()))?;
        leftovers().folders.push(root.clone());
        let scratch = Self { root };
        fs::set_permissions(&scratch.root, Permissions::from_mode(0o755))?;
        Ok(scratch)
    }

    /// Makes the folder `name`, if it is not there yet.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Makes `command` run as the peers' account, and gives that account `home` and all in it.
    pub fn run_as_peer(command: &mut Command, home: &Path) -> Result<()> {
        if is_root() {
            for entry in WalkDir::new(home) {
                lchown(entry?.path(), Some(NOBODY), Some(NOBODY))?;
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(())
    }

    /// A path to `installed`, a file or a folder, that the peers' account can reach.
    pub fn within_reach(&self, installed: &Path, name: &str) -> Result<PathBuf> {
        if peers_can_reach(installed) {
            return Ok(installed.to_owned());
        }
        let copy = self.root.join(format!("{name}-program"));
        if !copy.exists() {
            mirror(installed, &copy).with_context(|| {
                format!("cannot copy {} to where `nobody` can read it", installed.display())
            })?;
        }
        Ok(copy)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut leftovers = leftovers();
        let _ = fs::remove_dir_all(&self.root);
        leftovers.folders.retain(|folder| *folder != self.root);
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn peers_can_reach(path: &Path) -> bool {
    let open_to_all =
        |path: &Path| fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o001 != 0);
    !is_root() || path.ancestors().all(open_to_all)
}

/// Copies a tree so that anyone can read it, by hard links where the modes and file system allow.
fn mirror(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let target: PathBuf = to.iter().chain(entry.path().strip_prefix(from)?).collect();
        if entry.path_is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, &target)?;
            continue;
        }
        let mode = entry.metadata()?.permissions().mode();
        let owner_access = (mode >> 6) & 0o5;
        if entry.file_type().is_dir() {
            fs::create_dir(&target)?;
        } else if mode & 0o5 == owner_access && fs::hard_link(entry.path(), &target).is_ok() {
            continue;
        } else {
            fs::copy(entry.path(), &target)?;
        }
        fs::set_permissions(&target, Permissions::from_mode(0o200 | (owner_access * 0o111)))?;
    }
    Ok(())
}
