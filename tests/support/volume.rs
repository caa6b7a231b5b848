//! A small ext4 file system of a test's own, which can be filled, and can lose its power.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use tempfile::{NamedTempFile, TempDir};

use super::leave_out;

const EXT4_IOC_SHUTDOWN: libc::Ioctl = 0x8004_587d_u32 as libc::Ioctl;
const WITHOUT_FLUSHING: u32 = 2;

/// It is mounted only for the thread that made it, and for what that starts afterwards.
pub struct Volume {
    pub folder: Arc<TempDir>,
    image: NamedTempFile,
}

fn run(program: &str, flags: &[&str], paths: &[&Path]) {
    let output = Command::new(program).args(flags).args(paths).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Volume {
    /// None if this user may not mount one.
    pub fn new(mebibytes: u64) -> Option<Self> {
        let has_loops = OpenOptions::new().write(true).open("/dev/loop-control").is_ok();
        // SAFETY: it changes only which mounts this thread sees.
        if !has_loops || unsafe { libc::unshare(libc::CLONE_NEWNS) } != 0 {
            return leave_out("it needs root, and loop devices");
        }
        run("mount", &["--make-rprivate", "/"], &[]);
        let volume = Self { folder: Arc::new(TempDir::new().unwrap()), image: NamedTempFile::new().unwrap() };
        volume.image.as_file().set_len(mebibytes << 20).unwrap();
        run("mkfs.ext4", &["-q", "-m", "0", "-b", "4096"], &[volume.image.path()]);
        volume.mount();
        Some(volume)
    }

    fn mount(&self) {
        run("mount", &["-o", "loop"], &[self.image.path(), self.folder.path()]);
    }

    /// Throws away all that has not been synced, and mounts what is left.
    pub fn cut_power(&self) {
        let (root, manner) = (File::open(self.folder.path()).unwrap(), WITHOUT_FLUSHING);
        // SAFETY: this request reads one `u32`.
        assert_eq!(unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN, &raw const manner) }, 0);
        drop(root);
        // Another test's fork may hold one of its files open for a moment.
        super::wait_until("the volume to be let go of", || self.unmount());
        self.mount();
    }

    fn unmount(&self) -> bool {
        Command::new("umount").arg(self.folder.path()).output().unwrap().status.success()
    }

    pub fn free_bytes(&self) -> u64 {
        statvfs(self.folder.path()).map(|disk| disk.f_bavail * disk.f_frsize).unwrap()
    }

    /// Takes all of the free space, as another program might, and returns the file that has it.
    pub fn fill(&self) -> PathBuf {
        let path = self.folder.path().join("filler");
        fallocate(File::create(&path).unwrap(), FallocateFlags::empty(), 0, 1 << 30).unwrap_err();
        path
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        self.unmount();
    }
}
