//! `/config`: the settings that can change while the server runs. A restart forgets the changes.

use serde::Deserialize;
use serde_json::json;

use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::params::json_body;
use crate::api::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::logging::Level;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Changes {
    log_level: Option<Level>,
    log_slow_requests_time_ms: Option<i64>,
    log_slow_searches_time_ms: Option<i64>,
}

pub fn get(call: &Call<'_>) -> Response {
    let log = &call.api.log;
    reply::ok(&json!({
        "log-level": log.level(),
        "log-slow-requests-time-ms": log.slow_requests.millis(),
        "log-slow-searches-time-ms": log.slow_searches.millis(),
    }))
}

pub async fn change(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let (changes, log): (Changes, _) = (json_body(body).await?, call.api.log.clone());
    changes.log_slow_requests_time_ms.inspect(|&millis| log.slow_requests.set_millis(millis));
    changes.log_slow_searches_time_ms.inspect(|&millis| log.slow_searches.set_millis(millis));
    if let Some(level) = changes.log_level {
        call.router.compute(true, move |_| log.set_level(level)).await;
    }
    Ok(reply::json(StatusCode::CREATED, &json!({"success": true})))
}
