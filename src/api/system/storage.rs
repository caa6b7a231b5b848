//! What is on disk: `/rocksdb`, `/operations/db/compact` and `/update-counters`.

use serde_json::{Map, Value, json};

use super::joined;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply;
use crate::http::Response;
use crate::router::{CollectionRef, Recount, RouterError, ShardError, StorageFigures};

fn sum(shards: &[StorageFigures], figure: fn(&StorageFigures) -> u64) -> u64 {
    shards.iter().map(figure).sum()
}

pub async fn rocksdb(call: &Call<'_>) -> Result<Response, ApiError> {
    let (shards, disk) = (call.router.storage().await?, call.router.disk_space().await?);
    let numbered = shards.iter().enumerate().map(|(shard, figures)| joined(json!({"shard": shard}), figures));
    Ok(reply::ok(&json!({
        "disk_bytes": sum(&shards, |shard| shard.disk_bytes),
        "sst_bytes": sum(&shards, |shard| shard.sst_bytes),
        "wal_bytes": sum(&shards, |shard| shard.wal_bytes),
        "segment_bytes": sum(&shards, |shard| shard.segment_bytes),
        "file_system": disk,
        "shards": numbered.collect::<Value>(),
    })))
}

pub async fn compact(call: &Call<'_>) -> Result<Response, ApiError> {
    let size = async || call.router.storage().await.map(|all| sum(&all, |one| one.sst_bytes + one.wal_bytes));
    let before = size().await?;
    call.router.compact().await?;
    Ok(reply::ok(&json!({"success": true, "bytes_before": before, "bytes_after": size().await?})))
}

/// The one that `collection` names, or else all that the key covers.
pub(super) fn chosen_collections(call: &Call<'_>) -> Result<Vec<CollectionRef>, ApiError> {
    if let Some(name) = call.params.get("collection") {
        call.permit(name)?;
        return Ok(vec![call.router.collection(name)?]);
    }
    let mut all = call.router.collections();
    all.retain(|collection| call.scope().covers(collection.schema.name()));
    Ok(all)
}

pub async fn update_counters(call: &Call<'_>) -> Result<Response, ApiError> {
    let (mut total, mut collections) = (Recount::default(), Map::new());
    for collection in chosen_collections(call)? {
        let recount = match call.router.recount(&collection).await {
            Err(RouterError::Shard(ShardError::Dropped)) => continue,
            recount => recount?,
        };
        total = total + recount;
        collections.insert(collection.schema.name().to_owned(), json!(recount));
    }
    let outcome = json!({"success": total.repaired == total.missing + total.surplus});
    Ok(reply::ok(&joined(joined(outcome, total), json!({"collections": collections}))))
}
