//! The routes that complete and correct a query.

use std::time::Instant;

use serde::Serialize;

use super::call::Call;
use super::error::ApiError;
use super::params::Params;
use super::reply;
use super::search::{parameters, time_limit};
use crate::http::Response;
use crate::query::SuggestRequest;
use crate::router::Suggestion;
use crate::runtime::Deadline;

const DEFAULT_COMPLETIONS: u64 = 10;
const DEFAULT_CORRECTIONS: u64 = 5;

#[derive(Serialize)]
struct Suggestions {
    suggestions: Vec<Suggestion>,
}

fn read<'a>(
    call: &'a Call<'_>,
    params: &'a Params<'_>,
    filter_by: &'a [&'a str],
    default_limit: u64,
) -> Result<SuggestRequest<'a>, ApiError> {
    Ok(SuggestRequest {
        q: params.get("q").ok_or_else(|| ApiError::bad_request("Parameter `q` is required."))?,
        query_by: params.get("query_by").unwrap_or_default(),
        filter_by,
        limit: params.number("limit")?.unwrap_or(default_limit) as usize,
        scope: call.scope(),
    })
}

fn deadline(call: &Call<'_>, params: &Params<'_>) -> Result<Deadline, ApiError> {
    Ok(call.deadline.at(Instant::now() + time_limit(params)?))
}

pub(super) async fn autocomplete<'a>(call: &'a Call<'a>) -> Result<Response, ApiError> {
    let (collection, params) = (call.collection()?, parameters(call, None).await?);
    let filters = params.filters();
    let request = read(call, &params, &filters, DEFAULT_COMPLETIONS)?;
    let suggestions = call.router.autocomplete(&collection, &request, &deadline(call, &params)?).await?;
    Ok(reply::ok(&Suggestions { suggestions }))
}

pub(super) async fn spellcheck<'a>(call: &'a Call<'a>) -> Result<Response, ApiError> {
    let (collection, params) = (call.collection()?, parameters(call, None).await?);
    let filters = params.filters();
    let request = read(call, &params, &filters, DEFAULT_CORRECTIONS)?;
    let suggestions = call.router.spellcheck(&collection, &request, &deadline(call, &params)?).await?;
    Ok(reply::ok(&Suggestions { suggestions }))
}
