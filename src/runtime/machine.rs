//! What the machine allows this process: CPUs, descriptors, locked memory and io_uring.

use std::io;
use std::net::SocketAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// glommio refuses to start with less.
const MIN_LOCKED_BYTES: u64 = 512 << 10;

/// Why the server cannot start. Each message gives the cause and the cure, on one line.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum StartError {
    #[error(
        "io_uring is not available: {0}; allow it with `sysctl kernel.io_uring_disabled=0`, or in a container with a seccomp profile that permits io_uring_setup, io_uring_enter and io_uring_register"
    )]
    IoUring(io::Error),
    #[error(
        "io_uring needs 512 KiB of locked memory and the limit is {0} bytes; raise it with `ulimit -l` or `LimitMEMLOCK=`"
    )]
    LockedMemory(u64),
    #[error("the address {0} is in use; stop the program that has it, or choose another with --listen")]
    AddressInUse(SocketAddr),
    #[error("cannot listen on {address}: {source}; choose another address with --listen")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot start a thread: {0}; raise the process limit, or lower --cores")]
    Thread(io::Error),
    #[error("cannot start a core's reactor: {0}; raise `ulimit -l` and `ulimit -n`, or lower --cores")]
    Reactor(String),
}

/// One core for each allowed CPU, but no more than the cgroup's quota pays for.
pub fn default_core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Raises the soft limits on descriptors and on locked bytes as far as they go, and returns them.
pub fn raise_limits() -> [u64; 2] {
    [Resource::Nofile, Resource::Memlock].map(|resource| {
        let maximum = getrlimit(resource).maximum;
        // A sandbox may forbid even this, and the soft limit may be enough.
        setrlimit(resource, Rlimit { current: maximum, maximum }).ok();
        getrlimit(resource).current.unwrap_or(u64::MAX)
    })
}

/// Whether this process may make a ring.
pub fn check_io_uring() -> Result<(), StartError> {
    // SAFETY: the parameters are all zero, so they name no descriptor and no memory.
    let ring = unsafe { rustix::io_uring::io_uring_setup(1, &mut Default::default()) };
    ring.map(drop).map_err(|error| StartError::IoUring(error.into()))
}

/// Whether a reactor can start with this limit.
pub fn check_locked_memory(bytes: u64) -> Result<(), StartError> {
    if bytes < MIN_LOCKED_BYTES { Err(StartError::LockedMemory(bytes)) } else { Ok(()) }
}

/// Raises the soft limits and checks that a reactor can run. Returns the descriptor limit.
pub fn prepare_process(huge_pages: bool, is_memory_tight: bool) -> Result<u64, StartError> {
    let [descriptors, locked_bytes] = raise_limits();
    check_io_uring()?;
    check_locked_memory(locked_bytes)?;
    super::memory::tune_allocator(huge_pages, is_memory_tight);
    // Registering for memory barriers takes milliseconds once a process has several threads.
    glommio::early_init();
    Ok(descriptors)
}
