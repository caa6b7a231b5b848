//! Creating, describing, changing and dropping collections.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::Call;
use super::error::ApiError;
use super::params::json_body;
use super::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::query::{Override, Synonym};
use crate::router::{ChangeProgress, Collection, Router, RouterError, ShardError, Shelved};
use crate::schema::{CollectionDefinition, SchemaChange};

/// The body of a clone. All else comes from the source.
#[derive(Deserialize)]
struct CloneBody {
    name: String,
    metadata: Option<Map<String, Value>>,
    #[serde(default)]
    fields: Vec<Value>,
}

pub(super) async fn create(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let (router, params) = (call.router, &call.params);
    let copy_documents = params.flag("copy_documents");
    let collection = match params.get("src_name") {
        None if copy_documents => return Err(ApiError::bad_request("`copy_documents` needs `src_name`.")),
        None => {
            let definition: CollectionDefinition = json_body(body).await?;
            definition.referred().chain([definition.name.as_str()]).try_for_each(|name| call.permit(name))?;
            definition.synonym_sets.iter().try_for_each(|set| call.permit_set::<Synonym>(set))?;
            definition.curation_sets.iter().try_for_each(|set| call.permit_set::<Override>(set))?;
            router.create_collection(definition).await?
        }
        Some(source) => {
            let CloneBody { name, metadata, fields } = json_body(body).await?;
            call.permit(source).and(call.permit(&name))?;
            if !fields.is_empty() {
                return Err(ApiError::bad_request(
                    "A clone has the fields of `src_name`. Change them afterwards.",
                ));
            }
            router.clone_collection(&*router.collection(source)?, name, metadata, copy_documents).await?
        }
    };
    let count = if copy_documents { router.count(&collection).await.ok() } else { Some(0) };
    Ok(reply::json(StatusCode::CREATED, &description(router, &collection, count)))
}

pub(super) async fn alter(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let collection = call.collection()?;
    let asked: Map<String, Value> = json_body(body).await?;
    let change = SchemaChange::new(&asked)?;
    change.referred().try_for_each(|name| call.permit(name))?;
    permit_added::<Synonym>(call, &collection, change.synonym_sets.as_deref())?;
    permit_added::<Override>(call, &collection, change.curation_sets.as_deref())?;
    call.router.alter_collection(&collection, change).await?;
    Ok(reply::json(StatusCode::OK, &asked))
}

/// Requires the key to cover those of `sets` that the collection does not have yet.
fn permit_added<T: Shelved>(
    call: &Call<'_>,
    collection: &Collection,
    sets: Option<&[String]>,
) -> Result<(), ApiError> {
    let present = call.router.registry().sets_of::<T>(collection.schema.definition());
    sets.into_iter()
        .flatten()
        .filter(|set| !present.contains(set))
        .try_for_each(|set| call.permit_set::<T>(set))
}

/// A document is checked and indexed in one pass, so the two counts are equal.
pub(super) async fn changes(call: &Call<'_>) -> Result<Response, ApiError> {
    let describe = |ChangeProgress { schema, documents }| json!({ "collection": schema.name(), "validated_docs": documents, "altered_docs": documents });
    let covered = call
        .router
        .schema_changes()
        .await?
        .into_iter()
        .filter(|change| call.scope().covers(change.schema.name()));
    Ok(reply::ok(&Vec::from_iter(covered.map(describe))))
}

pub(super) async fn describe(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, collection) = (call.router, &call.collection()?);
    Ok(reply::json(StatusCode::OK, &description(router, collection, Some(router.count(collection).await?))))
}

pub(super) async fn list(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, params) = (call.router, &call.params);
    let (offset, limit) = params.window()?;
    let projection = params.projection();
    let mut descriptions = Vec::new();
    let covered =
        router.collections().into_iter().filter(|collection| call.scope().covers(collection.schema.name()));
    for collection in covered.skip(offset).take(limit) {
        let count = match router.count(&collection).await {
            Err(RouterError::Shard(ShardError::Dropped)) => continue,
            count => count.ok(),
        };
        let mut description = description(router, &collection, count);
        description
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|key, _| !projection.excludes(key)));
        descriptions.push(description);
    }
    Ok(reply::json(StatusCode::OK, &descriptions))
}

pub(super) async fn drop(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, collection) = (call.router, &call.collection()?);
    // A collection whose storage has failed cannot be counted, and can still be dropped.
    let count = router.count(collection).await.ok();
    let dropped = router.drop_collection(collection.schema.name()).await?;
    Ok(reply::json(StatusCode::OK, &description(router, &dropped, count)))
}

fn description(router: &Router, collection: &Collection, documents: Option<u64>) -> Value {
    let (definition, registry) = (collection.schema.definition(), router.registry());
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
        "synonym_sets": registry.sets_of::<Synonym>(definition),
        "curation_sets": registry.sets_of::<Override>(definition),
    });
    if let Some(metadata) = &definition.metadata {
        description["metadata"] = json!(metadata);
    }
    description
}
