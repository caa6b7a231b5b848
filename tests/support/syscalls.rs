//! Stops a server at each of its calls to storage, to kill it there or to have the call fail.
//!
//! The kernel does the stopping, by a seccomp filter. So it reaches inside RocksDB, needs no
//! privilege, and the server that is tested is the one that is shipped.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Open,
    Create,
    Sync,
    Remove,
}

/// A call that has not been made yet.
#[derive(Debug)]
pub struct Call {
    pub act: Act,
    pub path: PathBuf,
    thread: u32,
}

pub enum Answer {
    Proceed,
    Fail(i32),
    /// Reports success, and does nothing.
    Pretend,
}

impl Call {
    /// Whether it does `act` to a file whose name holds `text`.
    pub fn is(&self, act: Act, text: &str) -> bool {
        self.act == act && self.path.file_name().is_some_and(|name| name.to_string_lossy().contains(text))
    }

    pub fn kill_caller(&self) {
        kill_process(Pid::from_raw(self.thread as i32).unwrap(), Signal::KILL).ok();
    }

    fn read(request: &libc::seccomp_notif) -> Option<Self> {
        let (thread, arguments) = (request.pid, request.data.args);
        let text = |address| {
            let mut bytes = [0; 512];
            File::open(format!("/proc/{thread}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
            Some(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.into())
        };
        let (act, path) = match request.data.nr.into() {
            libc::SYS_fsync | libc::SYS_fdatasync => {
                (Act::Sync, fs::read_link(format!("/proc/{thread}/fd/{}", arguments[0])).ok())
            }
            libc::SYS_openat if arguments[2] as i32 & libc::O_CREAT != 0 => (Act::Create, text(arguments[1])),
            libc::SYS_openat => (Act::Open, text(arguments[1])),
            libc::SYS_unlinkat => (Act::Remove, text(arguments[1])),
            _ => (Act::Remove, text(arguments[0])),
        };
        Some(Self { act, path: path?, thread })
    }
}

const STOPPED: &[libc::c_long] = &[
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_openat,
    libc::SYS_unlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// Gives `action` to `calls` made by this thread, and by all that it starts. Allocates nothing.
pub fn filter(calls: &[libc::c_long], action: u32, flags: libc::c_ulong) -> std::io::Result<i32> {
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW); 8];
    steps[0] = step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    for (at, &call) in (1..).zip(calls) {
        steps[at] = step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 6 - at as u8, call as u32);
    }
    steps[7].k = action;
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` and the steps that it points to outlive the call, which copies them.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    } {
        -1 => Err(std::io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// Runs `start`. For as long as the processes that it starts live, `answer` decides each of their calls.
pub fn intercepting<T: Send>(
    answer: impl FnMut(&Call) -> Answer + Send + 'static,
    start: impl FnOnce() -> T + Send,
) -> T {
    let (hand_over, listener) = mpsc::channel();
    std::thread::spawn(move || supervise(&listener.recv().unwrap(), answer));
    let filtered = || {
        let listener = filter(STOPPED, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        // SAFETY: the descriptor is new, and nothing else has it.
        hand_over.send(unsafe { OwnedFd::from_raw_fd(listener.unwrap()) }).unwrap();
        start()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

fn supervise(listener: &OwnedFd, mut answer: impl FnMut(&Call) -> Answer) {
    let mut waiting = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one descriptor, and told so.
    while unsafe { libc::poll(&raw mut waiting, 1, -1) } < 0 || waiting.revents & libc::POLLHUP == 0 {
        // SAFETY: it is all numbers, and the kernel wants them zero.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills a `seccomp_notif`. It fails if the caller has been killed.
        if unsafe { libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } != 0 {
            continue;
        }
        let (error, flags) = match Call::read(&request).map_or(Answer::Proceed, |call| answer(&call)) {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Fail(number) => (-number, 0),
            Answer::Pretend => (0, 0),
        };
        let reply = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const reply) };
    }
}
