//! The search routes.

mod cursor;
mod explain;
mod highlights;
mod multi;
mod params;
mod render;

use std::time::Instant;

use serde_json::value::RawValue;

pub(super) use self::multi::multi_search;
use self::params::{Paging, SearchParams};
use self::render::Page;
use super::error::ApiError;
use super::params::Params;
use super::reply;
use crate::http::{Response, ResponseBody, StatusCode};
use crate::router::{Collection, Router, RouterError, SearchResults, ShardError};
use crate::schema::Projection;

/// The most that one page's documents may add up to.
const MAX_PAGE_BYTES: usize = 256 << 20;
const MAX_ATTEMPTS: usize = 8;

pub(super) async fn search(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let body = find(router, collection, params, None).await?.render(router).await;
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(body)))
}

/// Runs a search. With `paging`, all hits up to the end of that page are found, in place of its own.
async fn find(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
    paging: Option<Paging>,
) -> Result<Page, ApiError> {
    let started = Instant::now();
    let filters = params.filters();
    let mut asked = SearchParams::read(params, &filters)?;
    if let Some(Paging { offset, limit, .. }) = paging {
        (asked.request.offset, asked.request.limit) = (0, limit.saturating_add(offset as usize));
    }
    let mut attempts = 1..MAX_ATTEMPTS;
    let (results, projection, joined) = loop {
        match run(router, collection, &asked).await {
            // A joined collection's schema changed between planning and reading it.
            Err(RouterError::Shard(ShardError::SchemaChanged)) if attempts.next().is_some() => {}
            outcome => break outcome?,
        }
    };
    let page = Page::new(results, asked, projection, joined, router.simd(), started);
    if page.document_bytes > MAX_PAGE_BYTES {
        return Err(ApiError::over_limit(format!(
            "This page's documents are over the limit of {MAX_PAGE_BYTES} bytes. Lower `per_page`."
        )));
    }
    Ok(page)
}

/// The results, what is shown of each hit, and if others are joined to them, the hits' documents.
async fn run(
    router: &Router,
    collection: &Collection,
    asked: &SearchParams<'_>,
) -> Result<(SearchResults, Projection, Vec<Box<RawValue>>), RouterError> {
    let results = router.search(collection, &asked.request, &asked.marks).await?;
    let lists = [asked.include_fields, asked.exclude_fields];
    let selected = router.selected(collection, lists, &results.search.joins).await?;
    let mut joined = Vec::new();
    if !selected.related.is_empty() {
        joined = Box::pin(router.with_related(&results, &selected)).await?;
    }
    Ok((results, selected.projection, joined))
}
