//! The search route and its reply.

use std::time::Instant;

use super::error::ApiError;
use super::params::Params;
use super::reply::{self, JsonText};
use super::search_params::{Position, SearchParams};
use crate::http::{Response, ResponseBody, StatusCode};
use crate::router::{Collection, Facet, FoundDocument, Router};
use crate::runtime::pace;
use crate::schema::Schema;

/// The most that one page's documents may add up to.
const MAX_PAGE_BYTES: usize = 256 << 20;
/// Room for what a hit adds to its document, and for the rest of a reply.
const HIT_BYTES: usize = 160;
const ENVELOPE_BYTES: usize = 512;

pub(super) async fn search(
    router: &Router,
    collection: &Collection,
    params: &Params<'_>,
) -> Result<Response, ApiError> {
    let started = Instant::now();
    let filters = params.filters();
    let asked = SearchParams::read(params, &filters)?;
    let results = router.search(collection, &asked.request).await?;

    let page_bytes: usize = results.hits().map(|hit| hit.json.len() + HIT_BYTES).sum();
    if page_bytes > MAX_PAGE_BYTES {
        return Err(ApiError::over_limit(format!(
            "This page's documents are over the limit of {MAX_PAGE_BYTES} bytes. Lower `per_page`."
        )));
    }
    let mut body = Vec::with_capacity(page_bytes + ENVELOPE_BYTES * (1 + 2 * results.facets.len()));
    body.push_raw("{\"found\":").push_json(&results.found);
    if !asked.projection.excludes("out_of") {
        body.push_raw(",\"out_of\":").push_json(&results.out_of);
    }
    match asked.position {
        Position::Page(page) => body.push_raw(",\"page\":").push_json(&page),
        Position::Offset(offset) => body.push_raw(",\"offset\":").push_json(&offset),
    };
    body.push_raw(",\"hits\":[");
    for (at, hit) in results.hits().enumerate() {
        write_hit(body.push_raw(if at == 0 { "" } else { "," }), hit, &asked);
        pace().await;
    }
    body.push_raw("],\"facet_counts\":[");
    for (at, facet) in results.facets.iter().enumerate() {
        write_facet(body.push_raw(if at == 0 { "" } else { "," }), facet, &collection.schema).await;
    }
    body.push_raw("],\"request_params\":{\"collection_name\":").push_json(collection.schema.name());
    body.push_raw(",\"per_page\":").push_json(&asked.request.limit);
    body.push_raw(",\"q\":").push_json(asked.request.q).push_raw(",\"first_q\":").push_json(asked.request.q);
    body.push_raw("},\"search_cutoff\":").push_json(&results.is_cut_off);
    if !asked.projection.excludes("search_time_ms") {
        body.push_raw(",\"search_time_ms\":").push_json(&(started.elapsed().as_millis() as u64));
    }
    body.push(b'}');
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(body)))
}

fn write_hit(body: &mut Vec<u8>, hit: FoundDocument<'_>, asked: &SearchParams<'_>) {
    asked.projection.append(hit.json, body.push_raw("{\"document\":"));
    body.push_raw(if asked.has_highlight_array {
        ",\"highlight\":{},\"highlights\":[]"
    } else {
        ",\"highlight\":{}"
    });
    if let Some((text_match, score)) = hit.score {
        let mut digits = itoa::Buffer::new();
        let text_match = digits.format(text_match);
        body.push_raw(",\"score\":").push_json(&score).push_raw(",\"text_match\":").push_raw(text_match);
        body.push_raw(",\"text_match_info\":{\"score\":\"").push_raw(text_match).push_raw("\"}");
    }
    body.push(b'}');
}

async fn write_facet(body: &mut Vec<u8>, facet: &Facet, schema: &Schema) {
    body.push_raw("{\"field_name\":")
        .push_json(&schema.field(facet.field).name)
        .push_raw(",\"sampled\":false,\"counts\":[");
    for (at, (value, count)) in facet.counts.iter().enumerate() {
        body.push_raw(if at == 0 { "{\"value\":" } else { ",{\"value\":" }).push_json(value);
        body.push_raw(",\"highlighted\":")
            .push_json(value)
            .push_raw(",\"count\":")
            .push_json(count)
            .push(b'}');
        pace().await;
    }
    body.push_raw("],\"stats\":{\"total_values\":").push_json(&facet.total_values);
    if let Some(stats) = &facet.stats {
        body.push_raw(",\"min\":").push_json(&stats.min).push_raw(",\"max\":").push_json(&stats.max);
        body.push_raw(",\"sum\":").push_json(&stats.sum).push_raw(",\"avg\":").push_json(&stats.avg);
    }
    body.push_raw("}}");
}
