//! `/stats`: rates and latency percentiles, since the start and of late.

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

use super::{Period, VERSION, by_collection, joined, queued_writes, ratio, visible_stats};
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply;
use crate::http::Response;
use crate::meters::{Operation, RECENT_SECONDS, Timer};
use crate::router::CoreStats;

pub async fn stats(call: &Call<'_>) -> Result<Response, ApiError> {
    let window = call.params.number("window")?.map_or(RECENT_SECONDS, |seconds| seconds as usize);
    if !(1..=RECENT_SECONDS).contains(&window) {
        let message = format!("Parameter `window` must be from 1 to {RECENT_SECONDS} seconds.");
        return Err(ApiError::bad_request(message));
    }
    let (cores, uptime, simd) = (visible_stats(call, 0).await?, call.router.uptime(), call.router.simd());
    let describe = move || {
        let collections = by_collection(&cores);
        let core = |core: &CoreStats| {
            let place = json!({"core": core.core, "cpu": core.cpu, "shards": core.shards});
            joined(place, activity(std::slice::from_ref(core), window))
        };
        let server = json!({
            "version": VERSION,
            "uptime_seconds": uptime.as_secs_f64(),
            "simd": simd.name(),
            "settled": collections.values().all(|collection| collection.stats.settled),
        });
        let sizes: Map<_, _> =
            collections.iter().map(|(&name, figures)| (name.to_owned(), json!(figures.stats))).collect();
        let parts = json!({"collections": sizes, "cores": cores.iter().map(core).collect::<Value>()});
        joined(joined(server, activity(&cores, window)), parts)
    };
    Ok(reply::long_json(call.router, describe).await)
}

/// What these cores have done together since the start, and in the last `window` seconds.
fn activity(cores: &[CoreStats], window: usize) -> Value {
    let recent = Period::of(cores, |core| core.meters.recent(window));
    let now = json!({
        "connections": cores.iter().map(|core| core.meters.connections.open).sum::<usize>(),
        "queued_writes": queued_writes(cores),
        "stalls": cores.iter().map(|core| core.meters.work.timing(Timer::Stall).count()).sum::<u64>(),
    });
    let recent = json!({"recent": joined(json!({"seconds": recent.seconds}), summary(&recent))});
    joined(joined(now, summary(&Period::of(cores, |core| core.meters.served.clone()))), recent)
}

fn summary(period: &Period) -> Value {
    let served = &period.served;
    let describe = |(name, latencies): (&str, &Histogram<u64>)| {
        let [p50, p90, p99, p999] = [0.5, 0.9, 0.99, 0.999].map(|share| latencies.value_at_quantile(share));
        let (count, mean, max) = (latencies.len(), latencies.mean(), latencies.max());
        let latency = json!({"mean": mean, "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": max});
        (name.to_owned(), json!({"count": count, "per_second": period.rate(count), "latency_us": latency}))
    };
    let all = served.all();
    let requests = [("all", &all)].into_iter().chain(Operation::NAMES.into_iter().zip(&served.operations));
    json!({
        "busy": ratio(served.busy.as_secs_f64(), served.span.as_secs_f64()).min(1.0),
        "client_errors": served.errors_in(..500),
        "server_errors": served.errors_in(500..),
        "shed": served.shed,
        "requests": requests.map(describe).collect::<Map<_, _>>(),
    })
}
