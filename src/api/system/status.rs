//! How things stand now: `/status`, `/connections` and `/doctotal`.

use serde_json::{Map, Value, json};

use super::{VERSION, by_collection, from_kernel, joined, queued_writes, visible_stats};
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply;
use crate::host::ProcessUsage;
use crate::http::Response;
use crate::memory;
use crate::router::CoreStats;

const DEFAULT_LISTED_CONNECTIONS: u64 = 100;
const MAX_LISTED_CONNECTIONS: u64 = 10_000;

pub async fn status(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, cores) = (call.router, visible_stats(call, 0).await?);
    let (uptime, simd, writable) = (router.uptime(), router.simd(), router.takes_writes());
    let process = from_kernel(router, ProcessUsage::read).await.ok();
    let describe = move || {
        let totals = by_collection(&cores);
        let mut collections: Map<_, _> = totals
            .iter()
            .map(|(&name, sum)| (name.to_owned(), joined(json!(sum), json!({"parts": []}))))
            .collect();
        for (core, part) in cores.iter().flat_map(|core| core.parts.iter().map(|part| (core.core, part))) {
            if let Some(parts) = collections[&part.collection]["parts"].as_array_mut() {
                parts.push(joined(json!({"shard": part.shard, "core": core}), &part.figures));
            }
        }
        let core = |core: &CoreStats| {
            json!({
                "core": core.core,
                "cpu": core.cpu,
                "shards": core.shards,
                "connections": core.meters.connections.open,
                "documents": core.parts.iter().map(|part| part.figures.stats.documents).sum::<u64>(),
                "queued_writes": queued_writes([core]),
            })
        };
        json!({
            // The first three are Typesense's. A server on its own is its own leader.
            "state": "LEADER",
            "committed_index": totals.values().map(|collection| collection.commits).sum::<u64>(),
            "queued_writes": queued_writes(&cores),
            "version": VERSION,
            "uptime_seconds": uptime.as_secs_f64(),
            "simd": simd.name(),
            "writable": writable,
            "memory": {"budget_bytes": memory::budget(), "live_bytes": memory::live_bytes()},
            "process": process,
            "cores": cores.iter().map(core).collect::<Value>(),
            "collections": collections,
        })
    };
    Ok(reply::long_json(router, describe).await)
}

pub async fn connections(call: &Call<'_>) -> Result<Response, ApiError> {
    let limit = call.params.number("limit")?.unwrap_or(DEFAULT_LISTED_CONNECTIONS);
    if limit > MAX_LISTED_CONNECTIONS {
        return Err(ApiError::over_limit(format!(
            "Parameter `limit` may be up to {MAX_LISTED_CONNECTIONS}."
        )));
    }
    let cores = call.router.stats(limit as usize).await?;
    let describe = move || {
        let counts = |cores: &[CoreStats]| {
            let each = || cores.iter().map(|core| &core.meters.connections);
            json!({
                "open": each().map(|own| own.open).sum::<usize>(),
                "limit": each().map(|own| own.limit).sum::<usize>(),
                "accepted": each().map(|own| own.accepted).sum::<u64>(),
            })
        };
        let core = |core: &CoreStats| joined(json!({"core": core.core}), counts(std::slice::from_ref(core)));
        let listed = cores.iter().flat_map(|core| {
            core.meters.connections.listed.iter().map(|listed| joined(json!({"core": core.core}), listed))
        });
        let lists = json!({
            "cores": cores.iter().map(core).collect::<Value>(),
            "connections": listed.take(limit as usize).collect::<Value>(),
        });
        joined(counts(&cores), lists)
    };
    Ok(reply::long_json(call.router, describe).await)
}

pub async fn doctotal(call: &Call<'_>) -> Result<Response, ApiError> {
    let cores = visible_stats(call, 0).await?;
    let collections = by_collection(&cores);
    let documents: u64 = collections.values().map(|collection| collection.stats.documents).sum();
    Ok(reply::ok(&json!({"doctotal": documents, "coltotal": collections.len()})))
}
