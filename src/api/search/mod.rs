//! The search routes.

mod cache;
mod cursor;
mod explain;
mod highlights;
mod multi;
mod params;
mod render;

use std::borrow::Cow;
use std::time::Instant;

use bytes::Bytes;
use serde_json::json;
use serde_json::value::RawValue;

pub(super) use self::cache::ReplyCache;
pub(super) use self::multi::multi_search;
pub(super) use self::params::time_limit;
use self::params::{Paging, SearchParams};
use self::render::Page;
use super::analytics::note_search;
use super::call::Call;
use super::curation::presets::searches_of;
use super::error::ApiError;
use super::params::Params;
use super::{reply, slow};
use crate::access::Grant;
use crate::http::{RequestBody, Response};
use crate::memory::check_claim;
use crate::meters::Laps;
use crate::query::{Names, Scope};
use crate::router::{CollectionRef, Router, RouterError, SHOWING_TIME, SearchResults, ShardError};
use crate::runtime::Deadline;
use crate::schema::Projection;

/// The most that one page's documents may add up to.
const MAX_PAGE_BYTES: usize = 256 << 20;
const MAX_ATTEMPTS: usize = 8;

/// A search's reply.
#[derive(Clone)]
struct Answer {
    body: Bytes,
    /// Whether anything was found, unless it is a later page or has no room for hits.
    has_hits: Option<bool>,
    is_cut_off: bool,
}

/// Which presets can give a search its defaults.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Presets {
    /// Those that hold one search. One with `searches` has already stood in for a `multi_search`'s body.
    Single,
    /// Those with `searches` too, by their first.
    All,
}

/// Adds to a search's own parameters those of its key, which win, and those of its preset, which yield.
fn complete<'a>(
    router: &Router,
    grant: &'a Grant,
    params: &mut Cow<'_, Params<'a>>,
    usable: Presets,
) -> Result<(), ApiError> {
    if !grant.parameters.is_empty() {
        params.to_mut().put_first(&grant.parameters);
    }
    let preset = params.get("preset").and_then(|name| router.registry().presets.get(name).cloned());
    if let Some(preset) =
        preset.filter(|preset| usable == Presets::All || !preset.value.contains_key("searches"))
    {
        params.to_mut().put_last(searches_of(&preset)?.swap_remove(0));
    }
    if grant.scope.hides_fields() {
        // They bound what is shown in any case. As defaults they bring their joins too.
        let Scope { include_fields, exclude_fields, .. } = &grant.scope;
        params.to_mut().put_last([
            ("include_fields", include_fields.as_str()),
            ("exclude_fields", exclude_fields.as_str()),
        ]);
    }
    Ok(())
}

/// The parameters of a route that searches the collection in its path.
pub(super) async fn parameters<'a>(
    call: &'a Call<'a>,
    body: Option<RequestBody>,
) -> Result<Cow<'a, Params<'a>>, ApiError> {
    let mut params = Cow::Borrowed(&call.params);
    if let Some(body) = body {
        Box::pin(params.to_mut().add_body(body)).await?;
    }
    complete(call.router, &call.grant, &mut params, Presets::All).map(|()| params)
}

pub(super) async fn search<'a>(call: &'a Call<'a>, body: Option<RequestBody>) -> Result<Response, ApiError> {
    let (collection, params) = (call.collection()?, parameters(call, body).await?);
    Ok(reply::ok_raw(answer(call, &call.grant, &collection, &params).await?))
}

pub(super) async fn facet_counts<'a>(
    call: &'a Call<'a>,
    body: Option<RequestBody>,
) -> Result<Response, ApiError> {
    let (collection, mut params) = (call.collection()?, parameters(call, body).await?);
    if params.get("facet_by").is_none_or(|fields| fields.trim().is_empty()) {
        return Err(ApiError::bad_request("Parameter `facet_by` is required."));
    }
    params.to_mut().put_last([("q", "*")]);
    let page = find(call, call.scope(), &collection, &params, Some(Paging::NO_HITS)).await?;
    Ok(reply::ok_raw(call.router.compute(page.is_heavy(), move |_| page.write_counts()).await))
}

pub(super) async fn clear_cache(call: &Call<'_>) -> Result<Response, ApiError> {
    call.router.expire_caches().await?;
    Ok(reply::ok(&json!({"success": true})))
}

/// The reply to a search whose parameters are complete.
async fn answer(
    call: &Call<'_>,
    grant: &Grant,
    collection: &CollectionRef,
    params: &Params<'_>,
) -> Result<Bytes, ApiError> {
    let search = async || {
        let page = find(call, &grant.scope, collection, params, None).await?;
        let (has_hits, mut laps) = (page.has_hits(), Laps(Instant::now()));
        let (body, is_cut_off) = page.render(call.router).await;
        laps.end("render");
        Ok(Answer { body: body.into(), has_hits, is_cut_off })
    };
    let answer = if params.flag("use_cache") {
        Box::pin(call.api.cache.serve(call.router, (grant, collection, params), search())).await?
    } else {
        search().await?
    };
    answer.has_hits.inspect(|&has_hits| note_search(call, collection, params, has_hits));
    Ok(answer.body)
}

/// Runs a search. With `paging`, all hits up to the end of that page are found, in place of its own.
async fn find(
    call: &Call<'_>,
    scope: &Scope,
    collection: &CollectionRef,
    params: &Params<'_>,
    paging: Option<Paging>,
) -> Result<Page, ApiError> {
    if call.deadline.is_abandoned() {
        return Err(RouterError::TimedOut.into());
    }
    let (router, started) = (call.router, Instant::now());
    let deadline = call.deadline.at(started + time_limit(params)?);
    let filters = params.filters();
    let mut asked = SearchParams::read(params, &filters, scope)?;
    paging.unwrap_or(asked.paging).check_depth(params)?;
    let names = Names::new(&collection.schema, &(), scope);
    names.check_list("highlight_fields", asked.highlight_fields)?;
    names.check_list("highlight_full_fields", asked.highlight_full_fields)?;
    if let Some(paging) = paging {
        (asked.request.offset, asked.request.limit) =
            (0, paging.limit.saturating_add(paging.offset as usize));
    }
    let mut attempts = 1..MAX_ATTEMPTS;
    let (results, projection, joined) = loop {
        match run(router, collection, &asked, &deadline).await {
            // A joined collection's schema changed between planning and reading it.
            Err(RouterError::Shard(ShardError::SchemaChanged)) if attempts.next().is_some() => {}
            outcome => break outcome?,
        }
    };
    let elapsed = started.elapsed();
    if call.api.log.slow_searches.is_reached_by(elapsed) {
        slow::log_search(call, collection.schema.name(), params, results.found, elapsed);
    }
    let page = Page::new(results, asked, projection, joined, router.simd(), started, &deadline);
    if page.document_bytes > MAX_PAGE_BYTES {
        return Err(ApiError::over_limit(format!(
            "This page's documents are over the limit of {MAX_PAGE_BYTES} bytes. Lower `per_page`."
        )));
    }
    // The reply is built, and may then be copied or compressed.
    check_claim(0, 2 * page.document_bytes).map_err(ShardError::from)?;
    Ok(page)
}

/// The results, what is shown of each hit, and if others are joined to them, the hits' documents.
async fn run(
    router: &Router,
    collection: &CollectionRef,
    asked: &SearchParams<'_>,
    deadline: &Deadline,
) -> Result<(SearchResults, Projection, Vec<Box<RawValue>>), RouterError> {
    let results =
        router.curated_search(collection, &asked.request, &asked.curation, &asked.marks, deadline).await?;
    let lists = [asked.include_fields, asked.exclude_fields];
    let selected =
        router.selected(collection, lists, &results.search.joins, asked.request.scope, deadline).await?;
    let mut joined = Vec::new();
    if !selected.related.is_empty() {
        joined = Box::pin(router.with_related(&results, &selected, &deadline.leaving(SHOWING_TIME))).await?;
    }
    Ok((results, selected.projection, joined))
}
