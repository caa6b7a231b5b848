//! The routes that tell of the server itself, and those that look after it.

pub(super) mod config;
pub(super) mod exposition;
mod families;
pub(super) mod stats;
pub(super) mod status;
pub(super) mod storage;
pub(super) mod typesense;
pub(super) mod upkeep;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::reply;
use crate::http::{Response, StatusCode};
use crate::meters::Served;
use crate::router::{CoreStats, PartFigures, Router};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Open to all, so it tells nothing else.
pub(super) fn health(is_ok: bool) -> Response {
    let status = if is_ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    reply::json(status, &json!({ "ok": is_ok }))
}

pub(super) fn ready(router: &Router) -> Response {
    health(router.is_ready() && router.takes_writes())
}

/// Open to all, as the console's files hold no data.
pub(super) fn console(file: &str) -> Result<Response, ApiError> {
    let missing = || ApiError::new(StatusCode::NOT_FOUND, format!("The console has no file `{file}`."));
    crate::console::file(file).ok_or_else(missing)
}

/// Every core's figures, less the collections that the caller's key does not cover.
async fn visible_stats(call: &Call<'_>, connections: usize) -> Result<Vec<CoreStats>, ApiError> {
    let mut cores = call.router.stats(connections).await?;
    cores.iter_mut().for_each(|core| core.parts.retain(|part| call.scope().covers(&part.collection)));
    Ok(cores)
}

/// The figures of each collection's parts together.
fn by_collection(cores: &[CoreStats]) -> BTreeMap<&str, PartFigures> {
    let mut collections = BTreeMap::new();
    for part in cores.iter().flat_map(|core| &core.parts) {
        let before: Option<PartFigures> = collections.remove(part.collection.as_str());
        let sum = before.map_or_else(|| part.figures.clone(), |sum| sum.plus(&part.figures));
        collections.insert(part.collection.as_str(), sum);
    }
    collections
}

fn queued_writes<'a>(cores: impl IntoIterator<Item = &'a CoreStats>) -> usize {
    cores.into_iter().flat_map(|core| &core.parts).map(|part| part.figures.queued_writes).sum()
}

/// What some cores served together, and in how many seconds.
struct Period {
    served: Served,
    seconds: f64,
}

impl Period {
    fn of(cores: &[CoreStats], served: impl Fn(&CoreStats) -> Served) -> Self {
        let served: Served = cores.iter().map(served).collect::<Vec<_>>().iter().sum();
        Self { seconds: served.span.as_secs_f64() / cores.len() as f64, served }
    }

    fn rate(&self, count: u64) -> f64 {
        ratio(count as f64, self.seconds)
    }
}

/// Zero where there is nothing to divide by, since JSON has no NaN.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// One object with the members of both.
fn joined(mut object: Value, more: impl serde::Serialize) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), json!(more)) {
        object.extend(more);
    }
    object
}

/// Runs `read`, which reads `/proc`, on a side thread.
async fn from_kernel<T: Send + 'static, E: ToString + Send + 'static>(
    router: &Router,
    read: fn() -> Result<T, E>,
) -> Result<T, ApiError> {
    router.compute(true, move |_| read()).await.map_err(|error| {
        let message = format!("The kernel's figures cannot be read: {}.", error.to_string());
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message)
    })
}
