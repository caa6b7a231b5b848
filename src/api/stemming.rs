//! Stemming dictionaries.

use futures_util::stream::iter;
use serde_json::json;

use super::error::ApiError;
use super::params::Params;
use super::reply;
use crate::http::{RequestBody, Response, ResponseBody, StatusCode};
use crate::router::Router;
use crate::schema::MAX_DICTIONARY_BYTES;

pub(super) async fn import(
    router: &Router,
    params: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let id =
        params.get("id").ok_or_else(|| ApiError::bad_request("Parameter `id` must name the dictionary."))?;
    let lines = router.import_dictionary(id, body.collect(MAX_DICTIONARY_BYTES).await?).await?;
    Ok(reply::lines(ResponseBody::whole(lines)))
}

pub(super) fn list(router: &Router) -> Response {
    reply::json(StatusCode::OK, &json!({ "dictionaries": Vec::from_iter(router.dictionaries().keys()) }))
}

pub(super) fn get(router: &Router, id: &str) -> Result<Response, ApiError> {
    let opening = format!("{{\"id\":{},\"words\":", json!(id));
    let pieces = [opening.into(), router.dictionary(id)?.json().clone(), "}".into()];
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::streamed(iter(pieces))))
}

pub(super) async fn delete(router: &Router, id: &str) -> Result<Response, ApiError> {
    router.delete_dictionary(id).await?;
    Ok(reply::json(StatusCode::OK, &json!({ "id": id })))
}
