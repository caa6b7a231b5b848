//! `/operations/snapshot` and `/operations/verify`.

use chrono::DateTime;
use serde_json::{Map, Value, json};

use super::joined;
use super::storage::chosen_collections;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply;
use crate::http::{Response, StatusCode};
use crate::router::{Collection, Router, RouterError, ShardError, unix_seconds};

pub async fn snapshot(call: &Call<'_>) -> Result<Response, ApiError> {
    let now = DateTime::from_timestamp_secs(unix_seconds() as i64).unwrap_or_default();
    let by_time = now.format("%Y-%m-%dT%H-%M-%SZ").to_string();
    let saved = call.router.snapshot(call.params.get("snapshot_path").unwrap_or(&by_time)).await?;
    tracing::info!(path = saved.snapshot_path, bytes = saved.bytes, "saved a snapshot");
    Ok(reply::json(StatusCode::CREATED, &joined(json!({"success": true}), saved)))
}

pub async fn verify(call: &Call<'_>) -> Result<Response, ApiError> {
    let (chosen, mut collections) = (chosen_collections(call)?, Map::new());
    let is_whole = call.params.get("collection").is_none();
    let damaged_files = if is_whole { call.router.verify_storage().await? } else { Vec::new() };
    for collection in chosen {
        let report = match verify_and_mend(call.router, &collection).await {
            Err(RouterError::Shard(ShardError::Dropped)) => continue,
            Err(error @ RouterError::Shard(ShardError::Storage(_) | ShardError::Unloadable)) => {
                json!({"state": "failed", "error": error.to_string()})
            }
            report => report?,
        };
        collections.insert(collection.schema.name().to_owned(), report);
    }
    let success = damaged_files.is_empty() && collections.values().all(|report| report["state"] != "failed");
    Ok(reply::ok(&json!({"success": success, "damaged_files": damaged_files, "collections": collections})))
}

async fn verify_and_mend(router: &Router, collection: &Collection) -> Result<Value, RouterError> {
    let verdict = router.verify_index(collection).await?;
    if verdict.is_sound() {
        return Ok(joined(json!({"state": "sound"}), verdict));
    }
    let state = match router.rebuild_index(collection).await {
        Ok(()) => json!({"state": "rebuilt"}),
        Err(error) => json!({"state": "failed", "error": error.to_string()}),
    };
    Ok(joined(state, verdict))
}
