//! Creating, describing and dropping collections.

use serde_json::{Value, json};

use super::error::ApiError;
use super::params::{Params, json_body};
use super::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::router::{Collection, Router, RouterError, ShardError};
use crate::schema::{Field, FieldDefinition, Schema};

pub(super) async fn create(
    router: &Router,
    params: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    if params.get("src_name").is_some() {
        return Err(ApiError::unsupported("Cloning a collection with `src_name`"));
    }
    let collection = router.create_collection(Schema::new(json_body(body).await?)?).await?;
    Ok(reply::json(StatusCode::CREATED, &description(&collection, Some(0))))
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
    let fields: Vec<_> =
        collection.schema.fields().iter().zip(&definition.fields).map(field_description).collect();
    let mut description = json!({
        "name": definition.name,
        "fields": fields,
        "num_documents": documents,
        "created_at": collection.created_at,
        "default_sorting_field": definition.default_sorting_field.as_deref().unwrap_or_default(),
        "enable_nested_fields": false,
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

fn field_description((field, declared): (&Field, &FieldDefinition)) -> Value {
    let mut description = json!({
        "name": field.name,
        "type": field.kind.to_string(),
        "facet": field.facet,
        "optional": field.optional,
        "index": field.index,
        "sort": field.sort,
        "infix": false,
        "locale": declared.locale.as_deref().unwrap_or_default(),
        "stem": false,
        "stem_dictionary": "",
        "store": true,
    });
    for (key, own) in
        [("token_separators", &declared.token_separators), ("symbols_to_index", &declared.symbols_to_index)]
    {
        if let Some(own) = own {
            description[key] = json!(own);
        }
    }
    description
}
