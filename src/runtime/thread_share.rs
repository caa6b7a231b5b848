//! Tells the kernel how threads should share a CPU, since side threads run wherever reactors do.
//!
//! With equal weights and the usual slices, a RocksDB flush takes half of a core, milliseconds at a
//! time, and searches queue behind it.

use super::tasks::Priority;

/// Linux honours these from 6.12, and earlier releases ignore them. A reactor's is short too, so that
/// a client on the same machine does not wait behind its merges.
const SERVING_SLICE_NANOS: u64 = 200_000;
const BACKGROUND_SLICE_NANOS: u64 = 100_000;

/// Gives this thread, and those that it starts, about the weight that `priority` has on a core. It
/// cannot be undone without privileges. If the kernel refuses, only latency suffers.
pub(super) fn take_share(priority: Priority) {
    let (niceness, slice) = match priority {
        Priority::Serve => (0, SERVING_SLICE_NANOS),
        Priority::Write => (5, BACKGROUND_SLICE_NANOS),
        Priority::Maintain => (10, BACKGROUND_SLICE_NANOS),
    };
    // SAFETY: every field is a number, so zeros are a valid value.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel writes at most the given size.
    let has_failed = unsafe {
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of::<libc::sched_attr>(), 0) != 0
    };
    // An operator who has chosen another policy knows better.
    if has_failed || attributes.sched_policy != libc::SCHED_OTHER as u32 {
        return;
    }
    (attributes.sched_nice, attributes.sched_runtime) = (attributes.sched_nice + niceness, slice);
    // SAFETY: the kernel only reads the structure, whose size it has filled in itself.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

/// Runs `work` on a thread of its own, so that the threads which it starts inherit `priority`.
pub fn start_with_share<T: Send>(priority: Priority, work: impl FnOnce() -> T + Send) -> T {
    let run = || {
        take_share(priority);
        work()
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_reaches_started_threads_and_leaves_the_caller_alone() {
        let niceness = || rustix::process::getpriority_process(Some(rustix::thread::gettid())).unwrap();
        let before = niceness();
        let started = start_with_share(Priority::Maintain, || std::thread::spawn(niceness).join().unwrap());
        assert_eq!((started, niceness()), ((before + 10).min(19), before));
    }
}
