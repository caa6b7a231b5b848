//! `/health`, `/ready` and `/stats`.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

use super::call::Call;
use super::error::ApiError;
use super::reply;
use crate::http::{Response, StatusCode};
use crate::router::{CoreStats, Operation, PartStats, Router};

/// Open to all, so it tells nothing else.
pub(super) fn health(is_ok: bool) -> Response {
    let status = if is_ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    reply::json(status, &json!({ "ok": is_ok }))
}

pub(super) async fn ready(router: &Router) -> Response {
    health(router.is_ready() && router.takes_writes().await)
}

pub(super) async fn stats(call: &Call<'_>) -> Result<Response, ApiError> {
    let router = call.router;
    let cores = router.stats().await?;
    let mut collections: BTreeMap<&str, PartStats> = BTreeMap::new();
    for (name, part) in
        cores.iter().flat_map(|core| &core.parts).filter(|(name, _)| call.scope().covers(name))
    {
        collections.entry(name).and_modify(|sum| *sum = sum.plus(*part)).or_insert(*part);
    }
    let uptime = router.uptime().as_secs_f64();
    let core = |core: &CoreStats| {
        json!({
            "core": core.core,
            "cpu": core.cpu,
            "shards": core.shards,
            "connections": core.connections,
            "requests": requests(std::slice::from_ref(core), uptime),
        })
    };
    let stats = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": uptime,
        "simd": router.simd().name(),
        "settled": collections.values().all(|collection| collection.settled),
        "client_errors": cores.iter().map(|core| core.client_errors).sum::<u64>(),
        "server_errors": cores.iter().map(|core| core.server_errors).sum::<u64>(),
        "requests": requests(&cores, uptime),
        "collections": collections,
        "cores": cores.iter().map(core).collect::<Vec<_>>(),
    });
    Ok(reply::json(StatusCode::OK, &stats))
}

/// For each operation, its count, rate and latencies on these cores since the start.
fn requests(cores: &[CoreStats], uptime: f64) -> Map<String, Value> {
    let summary = |(at, name): (usize, &str)| {
        let all: Histogram<u64> = cores.iter().map(|core| core.latencies[at].clone()).sum();
        let [p50, p90, p99, p999] = [0.5, 0.9, 0.99, 0.999].map(|quantile| all.value_at_quantile(quantile));
        let latency =
            json!({ "mean": all.mean(), "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": all.max() });
        (
            name.to_owned(),
            json!({ "count": all.len(), "per_second": all.len() as f64 / uptime, "latency_us": latency }),
        )
    };
    Operation::NAMES.into_iter().enumerate().map(summary).collect()
}
