//! What the kernel says of this machine and this process. Every call reads files, so none is made
//! on a reactor.

mod usage;

pub use usage::{CpuTimes, MachineUsage, ProcessUsage};
