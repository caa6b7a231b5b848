//! What the kernel says of this machine and this process, and where threads should run on it.
//! Most calls read files, so none is made on a reactor.

mod checks;
mod cpus;
mod kernel;
mod memory;
mod placement;
mod usage;

pub use checks::{Finding, Verdict, examine};
pub use cpus::{BadCpus, Cpus};
pub use kernel::Kernel;
pub use memory::{available_memory, memory_limit};
pub use placement::{Layout, Neighbourhood, NoSuchCpus, Topology, Wishes};
pub use usage::{CpuTimes, MachineUsage, ProcessUsage};
