//! Figures in the shapes that Typesense's tools read: `/debug`, `/stats.json` and `/metrics.json`.

use std::time::Duration;

use serde_json::{Map, json};

use super::{Period, VERSION, from_kernel, queued_writes, ratio, visible_stats};
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::{ROUTES, reply};
use crate::host::{CpuTimes, MachineUsage, ProcessUsage};
use crate::http::Response;
use crate::meters::{Operation, RECENT_SECONDS};
use crate::runtime::sleep;

/// The release of Typesense whose API is served. Tools choose their features by it.
const API_VERSION: &str = "30.0";
const LEADER: u8 = 1;
/// The kernel counts CPU time in hundredths of a second, so a shorter look would say little.
const CPU_SAMPLE: Duration = Duration::from_millis(100);

pub fn debug() -> Response {
    reply::ok(&json!({"state": LEADER, "version": API_VERSION, "shrike_version": VERSION}))
}

pub async fn stats(call: &Call<'_>) -> Result<Response, ApiError> {
    let cores = visible_stats(call, 0).await?;
    let describe = move || {
        let period = Period::of(&cores, |core| core.meters.recent(RECENT_SECONDS));
        let served = &period.served;
        let mut stats = json!({
            "total_requests_per_second": period.rate(served.all().len()),
            "overloaded_requests_per_second": period.rate(served.errors_in(503..=503)),
            "pending_write_batches": queued_writes(&cores),
            "latency_ms": {},
            "requests_per_second": {},
        });
        for operation in [Operation::Search, Operation::Write, Operation::Import, Operation::Delete] {
            let (name, latencies) = (Operation::NAMES[operation as usize], served.of(operation));
            stats[format!("{name}_latency_ms")] = (latencies.mean() / 1e3).into();
            stats[format!("{name}_requests_per_second")] = period.rate(latencies.len()).into();
        }
        for (route, timing) in ROUTES.iter().zip(&served.routes).filter(|(_, timing)| timing.count() > 0) {
            let name = format!("{} {}", route.method, route.path);
            stats["latency_ms"][&name] =
                ratio(timing.total.as_secs_f64() * 1e3, timing.count() as f64).into();
            stats["requests_per_second"][&name] = period.rate(timing.count()).into();
        }
        stats
    };
    Ok(reply::long_json(call.router, describe).await)
}

pub async fn metrics(call: &Call<'_>) -> Result<Response, ApiError> {
    let router = call.router;
    let earlier = from_kernel(router, CpuTimes::read).await?;
    sleep(CPU_SAMPLE).await;
    let later = from_kernel(router, CpuTimes::read).await?;
    let machine = from_kernel(router, MachineUsage::read).await?;
    let (process, disk) = (from_kernel(router, ProcessUsage::read).await?, router.disk_space().await?);

    let cpus = later.busy_since(&earlier).enumerate().map(|(at, busy)| {
        let number = if at == 0 { String::new() } else { at.to_string() };
        (format!("system_cpu{number}_active_percentage"), format!("{:.2}", busy * 100.0))
    });
    let sizes = [
        ("system_disk_total", disk.total_bytes),
        ("system_disk_used", disk.used_bytes),
        ("system_memory_total", machine.memory_total),
        ("system_memory_used", machine.memory_used),
        ("system_memory_total_swap", machine.swap_total),
        ("system_memory_used_swap", machine.swap_used),
        ("system_network_received", machine.network_received),
        ("system_network_sent", machine.network_sent),
        ("typesense_memory_active", process.heap_bytes),
        ("typesense_memory_allocated", process.heap_bytes),
        ("typesense_memory_mapped", process.mapped_bytes),
        ("typesense_memory_metadata", process.page_table_bytes),
        ("typesense_memory_resident", process.resident_bytes),
        ("typesense_memory_retained", process.reserved_bytes),
    ];
    let sizes = sizes.map(|(name, bytes)| (format!("{name}_bytes"), bytes.to_string()));
    Ok(reply::ok(&cpus.chain(sizes).map(|(name, text)| (name, text.into())).collect::<Map<_, _>>()))
}
