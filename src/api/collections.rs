//! Creating, describing, changing and dropping collections.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::ApiError;
use super::params::{Params, json_body};
use super::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::router::{ChangeProgress, Collection, Router, RouterError, ShardError};
use crate::schema::SchemaChange;

/// The body of a clone. All else comes from the source.
#[derive(Deserialize)]
struct CloneBody {
    name: String,
    metadata: Option<Map<String, Value>>,
    #[serde(default)]
    fields: Vec<Value>,
}

pub(super) async fn create(
    router: &Router,
    params: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let copy_documents = params.flag("copy_documents");
    let collection = match params.get("src_name") {
        None if copy_documents => return Err(ApiError::bad_request("`copy_documents` needs `src_name`.")),
        None => router.create_collection(json_body(body).await?).await?,
        Some(source) => {
            let CloneBody { name, metadata, fields } = json_body(body).await?;
            if !fields.is_empty() {
                return Err(ApiError::bad_request(
                    "A clone has the fields of `src_name`. Change them afterwards.",
                ));
            }
            router.clone_collection(&*router.collection(source)?, name, metadata, copy_documents).await?
        }
    };
    let count = if copy_documents { router.count(&collection).await.ok() } else { Some(0) };
    Ok(reply::json(StatusCode::CREATED, &description(&collection, count)))
}

pub(super) async fn alter(
    router: &Router,
    collection: &Collection,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let asked: Map<String, Value> = json_body(body).await?;
    router.alter_collection(collection, SchemaChange::new(&asked)?).await?;
    Ok(reply::json(StatusCode::OK, &asked))
}

/// A document is checked and indexed in one pass, so the two counts are equal.
pub(super) async fn changes(router: &Router) -> Result<Response, ApiError> {
    let describe = |ChangeProgress { schema, documents }| json!({ "collection": schema.name(), "validated_docs": documents, "altered_docs": documents });
    Ok(reply::json(StatusCode::OK, &Vec::from_iter(router.schema_changes().await?.into_iter().map(describe))))
}

pub(super) async fn describe(router: &Router, collection: &Collection) -> Result<Response, ApiError> {
    Ok(reply::json(StatusCode::OK, &description(collection, Some(router.count(collection).await?))))
}

pub(super) async fn list(router: &Router, params: &Params<'_>) -> Result<Response, ApiError> {
    let offset = params.number("offset")?.unwrap_or(0) as usize;
    let limit = params.number("limit")?.filter(|&limit| limit > 0).map_or(usize::MAX, |limit| limit as usize);
    let projection = params.projection();
    let mut descriptions = Vec::new();
    for collection in router.collections().into_iter().skip(offset).take(limit) {
        let count = match router.count(&collection).await {
            Err(RouterError::Shard(ShardError::Dropped)) => continue,
            count => count.ok(),
        };
        let mut description = description(&collection, count);
        description
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|key, _| !projection.excludes(key)));
        descriptions.push(description);
    }
    Ok(reply::json(StatusCode::OK, &descriptions))
}

pub(super) async fn drop(router: &Router, collection: &Collection) -> Result<Response, ApiError> {
    // A collection whose storage has failed cannot be counted, and can still be dropped.
    let count = router.count(collection).await.ok();
    let dropped = router.drop_collection(collection.schema.name()).await?;
    Ok(reply::json(StatusCode::OK, &description(&dropped, count)))
}

fn description(collection: &Collection, documents: Option<u64>) -> Value {
    let definition = collection.schema.definition();
    let fields: Vec<_> = collection.schema.described_fields().collect();
    let mut description = json!({
        "name": definition.name,
        "fields": fields,
        "num_documents": documents,
        "created_at": collection.created_at,
        "default_sorting_field": definition.default_sorting_field.as_deref().unwrap_or_default(),
        "enable_nested_fields": definition.enable_nested_fields,
        "token_separators": definition.token_separators,
        "symbols_to_index": definition.symbols_to_index,
        "synonym_sets": [],
        "curation_sets": [],
    });
    if let Some(metadata) = &definition.metadata {
        description["metadata"] = json!(metadata);
    }
    description
}
