//! Leaves no server running and no scratch space behind when the bench is interrupted.
//!
//! Destructors do this on every other path. A signal gets a thread of its own, because the main
//! thread may be minutes away from the end of a blocking call.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// What this process has made and not yet removed.
pub(super) struct Leftovers {
    /// Children, each the leader of its own process group.
    pub processes: Vec<Pid>,
    pub folders: Vec<PathBuf>,
}

pub(super) fn leftovers() -> MutexGuard<'static, Leftovers> {
    static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { processes: Vec::new(), folders: Vec::new() });
    LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes Ctrl-C, SIGTERM and SIGHUP clean up before they end the bench.
pub fn on_signals() -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        // Held until the exit, so that the main thread can start nothing more.
        let leftovers = leftovers();
        for &pid in &leftovers.processes {
            let _ = rustix::process::kill_process_group(pid, Signal::KILL);
            let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        }
        for folder in &leftovers.folders {
            let _ = std::fs::remove_dir_all(folder);
        }
        std::process::exit(128 + signal);
    });
    Ok(())
}
