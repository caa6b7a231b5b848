//! A server process that cannot outlive the bench.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal};

use super::MemoryLimit;
use super::cleanup::leftovers;

const STOP_TIMEOUT: Duration = Duration::from_secs(120);
const LOG_LINES_SHOWN: usize = 15;

/// A running child. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output in the file `log`. The child dies with the calling thread.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let output = File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
        // A group of its own lets one signal reach whatever a launcher script has started.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        // SAFETY: the closure makes one system call; it neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let mut leftovers = leftovers();
        let child =
            command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        leftovers.processes.push(Pid::from_child(&child));
        Ok(Self { child, log: log.to_owned() })
    }

    /// Counts its memory from now on against `limit`.
    pub fn confine(&self, limit: &MemoryLimit) -> Result<()> {
        limit.admit(self.child.id())
    }

    /// Fails, quoting the end of the log, if the process has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.exit_status()? else { return Ok(()) };
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        bail!("the server ended ({status}); its last output was:\n{tail}")
    }

    /// The proportional set size, if the kernel lets us read it.
    pub fn memory_bytes(&self) -> Option<u64> {
        super::proc_bytes(&format!("/proc/{}/smaps_rollup", self.child.id()), "Pss")
    }

    /// The user and system time of all its threads so far, to the kernel's tick.
    pub fn cpu_time(&self) -> Result<Duration> {
        let path = format!("/proc/{}/stat", self.child.id());
        let ticks = fs::read_to_string(&path).ok().and_then(|stat| cpu_ticks(&stat));
        let ticks = ticks.with_context(|| format!("cannot read the CPU time in {path}"))?;
        Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(mut self) -> Result<()> {
        self.ensure_running()?;
        rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::TERM)?;
        let start = Instant::now();
        while self.exit_status()?.is_none() {
            ensure!(
                start.elapsed() < STOP_TIMEOUT,
                "the server was still running {STOP_TIMEOUT:?} after SIGTERM"
            );
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Reaps under the lock, so that an id that the kernel may reuse is never signalled.
    fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let mut leftovers = leftovers();
        let status = self.child.try_wait()?;
        leftovers.processes.retain(|&pid| status.is_none() || pid != Pid::from_child(&self.child));
        Ok(status)
    }
}

/// The sum of fields 14 and 15. The second field is a name in brackets, which may hold anything.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<u64>);
    Some(times.next()?.ok()? + times.next()?.ok()?)
}

impl Drop for Process {
    fn drop(&mut self) {
        let pid = Pid::from_child(&self.child);
        let mut leftovers = leftovers();
        if leftovers.processes.contains(&pid) {
            let _ = rustix::process::kill_process_group(pid, Signal::KILL);
            let _ = self.child.wait();
            leftovers.processes.retain(|&other| other != pid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, folder: &Path) -> Process {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Process::spawn(command, &folder.join("log")).unwrap()
    }

    #[test]
    fn cpu_time_is_user_plus_system_whatever_the_name() {
        assert_eq!(cpu_ticks("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 300 21 5 5 20"), Some(321));
    }

    #[test]
    fn dropping_a_process_ends_it() {
        let folder = tempfile::tempdir().unwrap();
        let process = shell("exec sleep 30", folder.path());
        let entry = PathBuf::from(format!("/proc/{}", process.child.id()));
        assert!(entry.exists());
        drop(process);
        assert!(!entry.exists());
    }

    #[test]
    fn an_early_exit_is_reported_with_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = shell("echo port taken >&2; exit 3", folder.path());
        process.child.wait().unwrap();
        let error = process.ensure_running().unwrap_err().to_string();
        assert!(error.contains("status: 3") && error.ends_with("port taken"), "{error}");
    }
}
