//! Reading, writing and deleting single documents, and deleting by filter.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::iter;

use super::error::ApiError;
use super::export::{Shown, joined};
use super::params::Params;
use super::reply;
use crate::http::{RequestBody, Response, ResponseBody, StatusCode};
use crate::router::{Action, Collection, Router, WriteBatch, WriteError};
use crate::schema::{MAX_DOCUMENT_BYTES, Projection};

/// The `action` of a write, once its other parameters have been checked.
pub(super) fn action(params: &Params<'_>) -> Result<Action, ApiError> {
    match params.get("dirty_values") {
        None | Some("reject") => {}
        Some(mode @ ("coerce_or_reject" | "coerce_or_drop" | "drop")) => {
            return Err(ApiError::unsupported(format!("`dirty_values={mode}`")));
        }
        Some(other) => {
            return Err(ApiError::bad_request(format!(
                "Parameter `dirty_values` cannot be `{other}`. Use `reject`."
            )));
        }
    }
    match params.get("action") {
        None | Some("create") => Ok(Action::Create),
        Some("upsert") => Ok(Action::Upsert),
        Some("update") => Ok(Action::Update),
        Some("emplace") => Ok(Action::Emplace),
        Some(other) => Err(ApiError::bad_request(format!(
            "Parameter `action` must be create, upsert, update or emplace; it is `{other}`."
        ))),
    }
}

async fn sole_outcome(batch: WriteBatch<'_>) -> Result<Bytes, Box<WriteError>> {
    batch.submit().await.wait().await.next().expect("a batch gives one outcome for each write")
}

pub(super) async fn add(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let mut batch = router.batch(collection);
    batch.add(action(params)?, body.collect(MAX_DOCUMENT_BYTES).await?, None).await;
    Ok(reply::raw_json(StatusCode::CREATED, ResponseBody::whole(sole_outcome(batch).await?)))
}

pub(super) async fn write_by_id(
    router: &Router,
    collection: &Collection,
    id: &str,
    by_method: Action,
    params: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    action(params)?;
    let mut batch = router.batch(collection);
    batch.add(by_method, body.collect(MAX_DOCUMENT_BYTES).await?, Some(id)).await;
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(sole_outcome(batch).await?)))
}

pub(super) async fn get(
    router: &Router,
    collection: &Collection,
    id: &str,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let json = router.get(collection, id).await?.ok_or_else(|| Box::new(WriteError::NotFound(id.into())))?;
    let mut visible = Vec::new();
    params.projection().append(&json, &mut visible);
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(visible)))
}

pub(super) async fn delete(
    router: &Router,
    collection: &Collection,
    id: &str,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let mut batch = router.batch(collection);
    batch.delete(id);
    match sole_outcome(batch).await {
        Err(error) if matches!(*error, WriteError::NotFound(_)) && params.flag("ignore_not_found") => {
            Ok(reply::json(StatusCode::OK, &serde_json::json!({ "id": id })))
        }
        deleted => Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(deleted?))),
    }
}

pub(super) async fn delete_matching(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let filters = params.filters();
    let deleted = match (params.flag("truncate"), filters.is_empty()) {
        (true, true) => router.truncate(collection).await?,
        (false, false) => router.delete_matching(collection, &filters).await?,
        _ => {
            return Err(ApiError::bad_request(
                "Give either `filter_by`, or `truncate=true` to delete every document.",
            ));
        }
    };
    let text = |text: String| iter([Bytes::from(text)]);
    let mut body = text(format!("{{\"num_deleted\":{}", deleted.count())).boxed_local();
    for (parameter, key, shown) in
        [("return_id", "ids", Shown::Id), ("return_doc", "documents", Shown::Document(Projection::default()))]
    {
        if params.flag(parameter) {
            let list = text(format!(",\"{key}\":["))
                .chain(joined(deleted.clone(), shown, b','))
                .chain(text("]".to_owned()));
            body = body.chain(list).boxed_local();
        }
    }
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::streamed(body.chain(text("}".to_owned())))))
}
