//! CPU time, memory, network traffic and descriptors, from `/proc`.

use procfs::process::Process;
use procfs::{CpuTime, Current, CurrentSI, KernelStats, Meminfo, ProcResult};

/// The busy and the total ticks of all CPUs together, and then of each.
#[derive(Debug)]
pub struct CpuTimes(Vec<[u64; 2]>);

impl CpuTimes {
    /// As they are now.
    pub fn read() -> ProcResult<Self> {
        let ticks = |time: &CpuTime| {
            let optional = |ticks: &[Option<u64>]| ticks.iter().flatten().sum::<u64>();
            let busy = time.user + time.nice + time.system + optional(&[time.irq, time.softirq, time.steal]);
            [busy, busy + time.idle + optional(&[time.iowait])]
        };
        let stats = KernelStats::current()?;
        Ok(Self([&stats.total].into_iter().chain(&stats.cpu_time).map(ticks).collect()))
    }

    /// How busy all CPUs, and then each, have been since `earlier`, from 0 to 1.
    pub fn busy_since(&self, earlier: &Self) -> impl Iterator<Item = f64> {
        self.0.iter().zip(&earlier.0).map(|(now, then)| {
            // The kernel's count of time spent waiting for I/O can go back.
            let [busy, total] = [0, 1].map(|at| now[at].saturating_sub(then[at]));
            busy as f64 / total.max(busy).max(1) as f64
        })
    }
}

/// The whole machine's figures, in bytes.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct MachineUsage {
    pub memory_total: u64,
    /// Less what the kernel could take back, such as its cache of files.
    pub memory_used: u64,
    pub swap_total: u64,
    pub swap_used: u64,
    /// By every interface but loopback.
    pub network_received: u64,
    pub network_sent: u64,
}

impl MachineUsage {
    /// As they are now.
    pub fn read() -> ProcResult<Self> {
        let (memory, mut interfaces) = (Meminfo::current()?, procfs::net::dev_status()?);
        interfaces.remove("lo");
        Ok(Self {
            memory_total: memory.mem_total,
            memory_used: memory.mem_total.saturating_sub(memory.mem_available.unwrap_or(memory.mem_free)),
            swap_total: memory.swap_total,
            swap_used: memory.swap_total.saturating_sub(memory.swap_free),
            network_received: interfaces.values().map(|interface| interface.recv_bytes).sum(),
            network_sent: interfaces.values().map(|interface| interface.sent_bytes).sum(),
        })
    }
}

/// This process's figures.
#[derive(Debug, serde::Serialize)]
pub struct ProcessUsage {
    /// In user and kernel mode, polling included.
    pub cpu_seconds: f64,
    /// All that is in memory.
    pub resident_bytes: u64,
    /// The part of that which no file backs: heaps and stacks.
    pub heap_bytes: u64,
    /// The part that files back, which is mostly segments.
    pub mapped_bytes: u64,
    /// Its page tables.
    pub page_table_bytes: u64,
    /// Address space that allocators hold, with no memory behind it.
    pub reserved_bytes: u64,
    /// Page faults that had to read the disk.
    pub major_faults: u64,
    /// Cores, side threads and RocksDB's.
    pub threads: u64,
    /// Files and sockets.
    pub open_descriptors: usize,
    /// The most that it may have.
    pub max_descriptors: Option<u64>,
}

impl ProcessUsage {
    /// As they are now.
    pub fn read() -> ProcResult<Self> {
        let process = Process::myself()?;
        let (stat, status) = (process.stat()?, process.status()?);
        let bytes = |kibibytes: Option<u64>| kibibytes.unwrap_or(0) << 10;
        Ok(Self {
            cpu_seconds: (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64,
            resident_bytes: bytes(status.vmrss),
            heap_bytes: bytes(status.rssanon),
            mapped_bytes: bytes(status.rssfile),
            page_table_bytes: bytes(status.vmpte),
            reserved_bytes: bytes(status.vmdata).saturating_sub(bytes(status.rssanon)),
            major_faults: stat.majflt,
            threads: status.threads,
            open_descriptors: process.fd_count()?,
            max_descriptors: rustix::process::getrlimit(rustix::process::Resource::Nofile).current,
        })
    }
}
