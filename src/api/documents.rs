//! Reading, writing and deleting single documents, and updating and deleting by filter.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::iter;

use super::call::Call;
use super::error::ApiError;
use super::export::{Shown, separated};
use super::params::Params;
use super::reply;
use crate::http::{RequestBody, Response, ResponseBody, StatusCode};
use crate::router::{Action, Updated, WriteError};
use crate::schema::{DirtyValues, MAX_DOCUMENT_BYTES, Projection};

pub(super) fn dirty_values(params: &Params<'_>) -> Result<Option<DirtyValues>, ApiError> {
    Ok(Some(match params.get("dirty_values").map(str::to_ascii_lowercase).as_deref() {
        None | Some("") => return Ok(None),
        Some("reject") => DirtyValues::Reject,
        Some("coerce_or_reject") => DirtyValues::CoerceOrReject,
        Some("coerce_or_drop") => DirtyValues::CoerceOrDrop,
        Some("drop") => DirtyValues::Drop,
        Some(other) => {
            return Err(ApiError::bad_request(format!(
                "Parameter `dirty_values` must be reject, coerce_or_reject, coerce_or_drop or drop; it is `{other}`."
            )));
        }
    }))
}

pub(super) fn action(params: &Params<'_>) -> Result<Action, ApiError> {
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

pub(super) async fn add(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    write(call, action(&call.params)?, None, body)
        .await
        .map(|json| reply::raw_json(StatusCode::CREATED, json))
}

pub(super) async fn write_by_id(
    call: &Call<'_>,
    by_method: Action,
    body: RequestBody,
) -> Result<Response, ApiError> {
    action(&call.params)?;
    write(call, by_method, Some(call.arguments[1]), body)
        .await
        .map(|json| reply::raw_json(StatusCode::OK, json))
}

async fn write(
    call: &Call<'_>,
    action: Action,
    id: Option<&str>,
    body: RequestBody,
) -> Result<ResponseBody, ApiError> {
    let (router, collection, params) = (call.router, &call.collection()?, &call.params);
    let (dirty_values, json) = (dirty_values(params)?, body.collect(MAX_DOCUMENT_BYTES).await?);
    let mut batch = router.batch(collection, dirty_values);
    batch.echo_patches();
    batch.add(action, json, id).await;
    Ok(ResponseBody::whole(batch.sole_outcome().await?))
}

pub(super) async fn update_matching(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let (router, collection, params) = (call.router, &call.collection()?, &call.params);
    let (dirty_values, json) = (dirty_values(params)?, body.collect(MAX_DOCUMENT_BYTES).await?);
    let Updated { count, refused, example, failure } =
        router.update_matching(collection, &params.filters(), call.scope(), json, dirty_values).await?;
    // Never a 5xx, or a client would retry it and repeat an increment.
    if let Some(error) = failure {
        return Err(ApiError::bad_request(format!(
            "Of the matching documents {count} were updated, and then no more could be. {error}"
        )));
    }
    let Some((id, error)) = example else {
        return Ok(reply::json(StatusCode::OK, &serde_json::json!({ "num_updated": count })));
    };
    Err(ApiError::bad_request(format!(
        "Of the matching documents {count} were updated and {refused} were not, such as the one with id `{id}`. {error}"
    )))
}

pub(super) async fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, collection, id) = (call.router, &call.collection()?, call.arguments[1]);
    let selected =
        router.selected(collection, call.params.field_lists(), &[], call.scope(), &call.deadline).await?;
    let visible = if selected.related.is_empty() {
        router.get(collection, id).await?.map(|json| {
            let mut visible = Vec::new();
            selected.projection.append(&json, &mut visible);
            visible
        })
    } else {
        router.get_with_related(collection, id, selected, &call.deadline).await?.map(|json| json.get().into())
    };
    let visible = visible.ok_or_else(|| Box::new(WriteError::NotFound(id.into())))?;
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(visible)))
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    let (collection, id) = (call.collection()?, call.arguments[1]);
    match call.router.delete(&collection, id).await {
        Err(error) if matches!(*error, WriteError::NotFound(_)) && call.params.flag("ignore_not_found") => {
            Ok(reply::json(StatusCode::OK, &serde_json::json!({ "id": id })))
        }
        deleted => Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(deleted?))),
    }
}

pub(super) async fn delete_matching(call: &Call<'_>) -> Result<Response, ApiError> {
    let (router, collection, params) = (call.router, &call.collection()?, &call.params);
    let filters = params.filters();
    let deleted = match (params.flag("truncate"), filters.is_empty()) {
        (true, true) => router.truncate(collection).await?,
        (false, false) => router.delete_matching(collection, &filters, call.scope()).await?,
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
                .chain(separated(deleted.clone(), shown, b','))
                .chain(text("]".to_owned()));
            body = body.chain(list).boxed_local();
        }
    }
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::streamed(body.chain(text("}".to_owned())))))
}
