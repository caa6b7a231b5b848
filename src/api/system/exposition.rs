//! `/metrics`, in Prometheus's text format.
//!
//! Histograms are summed over the cores, or the series would grow with routes times cores.

use std::time::Duration;

use super::families::Families;
use super::{VERSION, by_collection, from_kernel, queued_writes, visible_stats};
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::{ROUTES, reply};
use crate::host::ProcessUsage;
use crate::http::{Response, ResponseBody, StatusCode};
use crate::meters::{Cache, STAGES, Served, Timer, Timing};
use crate::router::{CoreStats, DiskSpace, PartFigures, PartState, StorageFigures, unix_time};

/// A family's name and meaning, and how to take its sample from a `T`.
type Figure<T> = (&'static str, &'static str, fn(&T) -> f64);

#[rustfmt::skip]
const OF_CORES: &[Figure<CoreStats>] = &[
    ("requests_total", "Requests that the core has answered.", |core| core.meters.served.all().len() as f64),
    ("shed_requests_total", "Requests that the core has refused for overload.", |core| core.meters.served.shed as f64),
    ("busy_seconds_total", "Time spent working, and not polling or asleep.", |core| core.meters.served.busy.as_secs_f64()),
    ("stalls_total", "Times that the reactor was held up for 5 ms or more.", |core| core.meters.work.timing(Timer::Stall).count() as f64),
    ("connections", "Open connections.", |core| core.meters.connections.open as f64),
    ("connections_accepted_total", "Connections accepted.", |core| core.meters.connections.accepted as f64),
    ("messages_in_flight", "Requests to any core that await a reply.", |core| core.in_flight as f64),
    ("queued_writes", "Batches that wait for a commit.", |core| queued_writes([core]) as f64),
];

#[rustfmt::skip]
const OF_COLLECTIONS: &[Figure<PartFigures>] = &[
    ("documents", "Live documents.", |sum| sum.stats.documents as f64),
    ("deleted_documents", "Deleted or replaced documents that await a merge.", |sum| sum.stats.deleted_documents as f64),
    ("segments", "Segments, over all shards.", |sum| sum.stats.segments as f64),
    ("index_bytes", "The segments' size.", |sum| sum.stats.index_bytes as f64),
    ("unsaved_bytes", "What a start after a crash would index again.", |sum| sum.unsaved_bytes as f64),
    ("commits_total", "Commits, over all shards.", |sum| sum.commits as f64),
    ("cold", "1 if some of the index is out of memory.", |sum| sum.stats.cold.into()),
    ("unavailable", "1 if a shard could not recover it.", |sum| (sum.state == PartState::Unavailable).into()),
];

#[rustfmt::skip]
const OF_SHARDS: &[Figure<StorageFigures>] = &[
    ("sst_bytes", "The size of the live table files.", |shard| shard.sst_bytes as f64),
    ("wal_bytes", "The size of the write-ahead log.", |shard| shard.wal_bytes as f64),
    ("memtable_bytes", "Memory in write buffers.", |shard| shard.memtable_bytes as f64),
    ("block_cache_bytes", "Memory in the block cache.", |shard| shard.block_cache_bytes as f64),
    ("pending_compaction_bytes", "What compaction has yet to rewrite.", |shard| shard.pending_compaction_bytes as f64),
    ("running_compactions", "Compactions under way.", |shard| shard.running_compactions as f64),
    ("running_flushes", "Flushes under way.", |shard| shard.running_flushes as f64),
    ("background_errors_total", "Failed flushes and compactions.", |shard| shard.background_errors as f64),
    ("write_stalled", "1 while writes are slowed or stopped for compaction.", |shard| shard.write_stalled.into()),
    ("write_failed", "1 if the latest write failed.", |shard| shard.write_failed.into()),
];

#[rustfmt::skip]
const OF_PROCESS: &[Figure<ProcessUsage>] = &[
    ("cpu_seconds_total", "CPU time, polling included.", |process| process.cpu_seconds),
    ("resident_memory_bytes", "Resident memory, mapped segments included.", |process| process.resident_bytes as f64),
    ("heap_bytes", "Resident memory that no file backs.", |process| process.heap_bytes as f64),
    ("major_page_faults_total", "Page faults that read the disk.", |process| process.major_faults as f64),
    ("threads", "Threads.", |process| process.threads as f64),
    ("open_fds", "Open descriptors.", |process| process.open_descriptors as f64),
    ("max_fds", "The limit on descriptors.", |process| process.max_descriptors.map_or(f64::INFINITY, |most| most as f64)),
];

#[rustfmt::skip]
const TIMERS: [(Timer, &str, &str); 4] = [
    (Timer::WriteVisible, "shrike_write_visible_seconds", "From a batch's reaching its shard until it is synced and searchable."),
    (Timer::Merge, "shrike_merge_duration_seconds", "Merges of segments."),
    (Timer::Checkpoint, "shrike_checkpoint_duration_seconds", "Checkpoints of indexes."),
    (Timer::Stall, "shrike_reactor_stall_seconds", "How long a reactor was held up, each time."),
];

/// All that one scrape tells.
struct Scrape {
    cores: Vec<CoreStats>,
    side_queues: [(&'static str, usize); 4],
    shards: Vec<StorageFigures>,
    disk: Option<DiskSpace>,
    process: Option<ProcessUsage>,
    simd: &'static str,
    started: Duration,
    dropped_lines: usize,
}

pub async fn metrics(call: &Call<'_>) -> Result<Response, ApiError> {
    let router = call.router;
    // What cannot be read is left out, since a failing disk is when the rest is most wanted.
    let scrape = Scrape {
        side_queues: router.side_queues(),
        cores: visible_stats(call, 0).await?,
        shards: router.storage().await.unwrap_or_default(),
        disk: router.disk_space().await.ok(),
        process: from_kernel(router, ProcessUsage::read).await.ok(),
        simd: router.simd().name(),
        started: unix_time().saturating_sub(router.uptime()),
        dropped_lines: call.api.log.dropped_lines(),
    };
    let write = move |_: &mut _| {
        let mut families = Families::default();
        scrape.add_activity(&mut families);
        scrape.add_data(&mut families);
        scrape.add_process(&mut families);
        families.into_text()
    };
    let text = ResponseBody::whole(router.compute(true, write).await);
    Ok(reply::with_type(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text))
}

/// Adds a family for each figure, with a sample for each item under its own value of `label`.
fn add_each<T>(families: &mut Families, label: (&str, &str), figures: &[Figure<T>], items: &[(String, &T)]) {
    for (name, help, figure) in figures {
        let samples = items.iter().map(|(value, item)| ([value], figure(item)));
        families.numbers((&format!("shrike_{}_{name}{{{}}}", label.0, label.1), help), samples);
    }
}

fn numbered<T>(items: &[T]) -> Vec<(String, &T)> {
    items.iter().enumerate().map(|(number, item)| (number.to_string(), item)).collect()
}

impl Scrape {
    fn add_activity(&self, families: &mut Families) {
        let served: Served = self.cores.iter().map(|core| &core.meters.served).sum();
        let work = || self.cores.iter().map(|core| &core.meters.work);
        let routes = ROUTES.iter().zip(served.routes).filter(|(_, timing)| timing.count() > 0);
        families.timings(
            (
                "shrike_request_duration_seconds{method,route}",
                "From a request's head until its reply is ready.",
            ),
            routes.map(|(route, timing)| ([route.method, route.path], timing)),
        );
        families.numbers(
            ("shrike_request_errors_total{status}", "Error replies."),
            served.errors.iter().map(|(status, &count)| ([status], count as f64)),
        );
        families.timings(
            ("shrike_search_stage_duration_seconds{stage}", "The steps of searches."),
            (0..).zip(STAGES).map(|(at, name)| ([name], work().map(|work| &work.stages[at]).sum::<Timing>())),
        );
        for (timer, name, help) in TIMERS {
            families.timings((name, help), [((), work().map(|work| work.timing(timer)).sum::<Timing>())]);
        }
        let lookups = (0..).zip(Cache::NAMES).flat_map(|(cache, name): (usize, _)| {
            let count = move |outcome: usize| work().map(|work| work.lookups[cache][outcome]).sum::<u64>();
            [([name, "miss"], count(0) as f64), ([name, "hit"], count(1) as f64)]
        });
        families.numbers(("shrike_cache_lookups_total{cache,result}", "Hits and misses."), lookups);
        families.numbers(
            ("shrike_side_queue_jobs{pool}", "Jobs that wait for a side thread."),
            self.side_queues.map(|(pool, jobs)| ([pool], jobs as f64)),
        );
        add_each(families, ("core", "core"), OF_CORES, &numbered(&self.cores));
    }

    fn add_data(&self, families: &mut Families) {
        let collections = by_collection(&self.cores);
        let collections: Vec<_> = collections.iter().map(|(&name, sum)| (name.to_owned(), sum)).collect();
        add_each(families, ("collection", "collection"), OF_COLLECTIONS, &collections);
        add_each(families, ("rocksdb", "shard"), OF_SHARDS, &numbered(&self.shards));
        if let Some(disk) = &self.disk {
            let data: u64 = self.shards.iter().map(|shard| shard.disk_bytes).sum();
            families.number(("shrike_disk_data_bytes", "The size of all shards' files."), data as f64);
            families.number(("shrike_disk_size_bytes", "Their file system's size."), disk.total_bytes as f64);
            families.number(("shrike_disk_available_bytes", "Its free room."), disk.available_bytes as f64);
        }
    }

    fn add_process(&self, families: &mut Families) {
        families.numbers(("shrike_build_info{version,simd}", "Always 1."), [([VERSION, self.simd], 1.0)]);
        families.number(
            ("shrike_log_dropped_lines_total", "Lines lost because the log's destination was slow."),
            self.dropped_lines as f64,
        );
        // Whole seconds, so that it is the same in every scrape and a change means a restart.
        families.number(("process_start_time_seconds", "In Unix time."), self.started.as_secs() as f64);
        for (name, help, figure) in OF_PROCESS {
            let samples = self.process.iter().map(|process| ((), figure(process)));
            families.numbers((&format!("process_{name}"), help), samples);
        }
    }
}
