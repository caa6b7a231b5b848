//! Writes a search's reply.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::cursor::{Cursor, signature};
use super::explain;
use super::highlights::{HighlightOptions, HitHighlighter};
use super::params::{Position, SearchParams};
use crate::api::reply::JsonText;
use crate::query::{FacetRequest, SortSource};
use crate::router::{Facet, FoundDocument, Router, Row, SHOWING_TIME, SearchResults, TierInfo};
use crate::runtime::Deadline;
use crate::schema::Projection;
use crate::schema::value::Value as FieldValue;
use crate::simd::SimdLevel;
use crate::text::Tokenizer;

/// Room for what a hit adds to its document, and for the rest of a reply.
const HIT_BYTES: usize = 160;
const HIGHLIGHTED_HIT_BYTES: usize = 1024;
const ENVELOPE_BYTES: usize = 512;
/// A page that is more work than copying this many bytes is written on a side thread.
const MAX_INLINE_BYTES: usize = 4 << 20;
/// What reading a byte as JSON, and listing a facet's value, cost beside copying a byte.
const PARSING_COST: usize = 32;
const FACET_VALUE_COST: usize = 1024;

/// Results, and all that is needed to write them.
pub(super) struct Page {
    pub results: SearchResults,
    pub document_bytes: usize,
    pub q: String,
    signature: u32,
    position: Position,
    is_depth_limited: bool,
    projection: Projection,
    /// Each hit's document, if others are joined to it.
    joined: Vec<Box<RawValue>>,
    highlights: HighlightOptions,
    /// With `explain`, the level at which scores are taken apart.
    explains: Option<SimdLevel>,
    started: Instant,
    /// Hits that are written after it are not highlighted. A light page has none.
    deadline: Deadline,
    lacks_highlights: Cell<bool>,
}

/// Writes one page's rows.
pub(super) struct RowWriter<'a> {
    page: &'a Page,
    highlighter: Option<HitHighlighter<'a>>,
    /// What each mistyped word was taken for.
    corrections: BTreeMap<&'a str, BTreeSet<String>>,
}

impl Page {
    pub fn new(
        results: SearchResults,
        asked: SearchParams<'_>,
        projection: Projection,
        joined: Vec<Box<RawValue>>,
        level: SimdLevel,
        started: Instant,
        deadline: &Deadline,
    ) -> Self {
        let mut page = Self {
            document_bytes: results.hits().map(|hit| hit.json_len() + HIT_BYTES).sum(),
            q: asked.request.q.to_owned(),
            signature: signature(&asked.request),
            position: asked.paging.position,
            is_depth_limited: asked.is_depth_limited,
            explains: asked.request.explain.then_some(level),
            highlights: HighlightOptions::new(&results, asked),
            results,
            projection,
            joined,
            started,
            deadline: Deadline::NONE,
            lacks_highlights: Cell::new(false),
        };
        if page.is_heavy() {
            page.deadline = deadline.leaving(SHOWING_TIME);
        }
        page
    }

    /// Whether time ran out for the search, or for the highlights that have been written so far.
    pub fn is_cut_off(&self) -> bool {
        self.results.is_cut_off || self.lacks_highlights.get()
    }

    pub fn is_heavy(&self) -> bool {
        let is_parsed = self.highlights.scans() || !self.projection.shows_all() || self.explains.is_some();
        let values: usize = self.results.facets.iter().map(|facet| facet.values.len()).sum();
        self.document_bytes * if is_parsed { PARSING_COST } else { 1 } + values * FACET_VALUE_COST
            > MAX_INLINE_BYTES
    }

    /// The reply, and whether it was cut off.
    pub async fn render(self, router: &Router) -> (Vec<u8>, bool) {
        router.compute(self.is_heavy(), move |tokenizer| (self.write(tokenizer), self.is_cut_off())).await
    }

    pub fn row_writer<'a>(&'a self, tokenizer: &'a mut Tokenizer) -> RowWriter<'a> {
        RowWriter {
            page: self,
            highlighter: self.highlights.highlighter(&self.results, tokenizer),
            corrections: BTreeMap::new(),
        }
    }

    fn write(&self, tokenizer: &mut Tokenizer) -> Vec<u8> {
        let (results, search) = (&self.results, &self.results.search);
        let highlights = if self.highlights.scans() { results.rows.len() * HIGHLIGHTED_HIT_BYTES } else { 0 };
        let mut body = Vec::with_capacity(
            self.document_bytes + highlights + ENVELOPE_BYTES * (1 + 2 * results.facets.len()),
        );
        body.push_raw("{\"found\":").push_json(&results.found);
        if search.plan.grouping.is_some() {
            body.push_raw(",\"found_docs\":").push_json(&results.found_docs);
        }
        if !self.projection.excludes("out_of") {
            body.push_raw(",\"out_of\":").push_json(&results.out_of);
        }
        write_position(&mut body, self.position);
        let mut writer = self.row_writer(tokenizer);
        body.push_raw(if search.plan.grouping.is_some() { ",\"grouped_hits\":" } else { ",\"hits\":" });
        body.push_list(&results.rows, |body, row| writer.write_row(body, row, ""));
        self.write_summaries(&mut body);
        if search.text.as_ref().is_some_and(|text| text.leaves_synonyms_out()) {
            body.push_raw(",\"synonyms_cutoff\":true");
        }
        if let Some(relaxed) = writer.relaxation() {
            body.push_raw(",\"relaxed\":").push_json(&relaxed);
        }
        if let Some(metadata) = &results.metadata {
            body.push_raw(",\"metadata\":").push_json(metadata);
        }
        body.push_raw(",\"next_cursor\":").push_json(&self.next_cursor().map(|cursor| cursor.encode()));
        body.push_raw(",\"request_params\":{\"collection_name\":").push_json(results.schema.name());
        body.push_raw(",\"per_page\":").push_json(&search.page.len());
        body.push_raw(",\"q\":").push_json(&self.q).push_raw(",\"first_q\":").push_json(&self.q);
        body.push_raw("},\"search_cutoff\":").push_json(&self.is_cut_off());
        if self.explains.is_some() {
            body.push_raw(",\"explain\":").push_json(&explain::search(results));
        }
        if !self.projection.excludes("search_time_ms") {
            body.push_raw(",\"search_time_ms\":").push_json(&(self.started.elapsed().as_millis() as u64));
        }
        body.push(b'}');
        body
    }

    /// The reply without its hits, or anything about them.
    pub fn write_counts(&self) -> Vec<u8> {
        let mut body = Vec::new();
        self.write_summaries(body.push_raw("{\"found\":").push_json(&self.results.found));
        body.push_raw(",\"search_cutoff\":").push_json(&self.results.is_cut_off).push(b'}');
        body
    }

    fn write_summaries(&self, body: &mut Vec<u8>) {
        let facets = self.results.search.facets.iter().zip(&self.results.facets);
        body.push_raw(",\"facet_counts\":")
            .push_list(facets, |body, (request, facet)| self.write_facet(body, request, facet));
        self.write_aggregations(body, &self.results.aggregations);
    }

    /// Whether anything was found, unless it is a later page or has no room for hits.
    pub fn has_hits(&self) -> Option<bool> {
        let search = &self.results.search;
        (search.served.rows == 0 && search.page.start == 0 && !search.page.is_empty())
            .then_some(self.results.found > 0)
    }

    fn next_cursor(&self) -> Option<Cursor> {
        let (results, search) = (&self.results, &self.results.search);
        let is_full = !results.rows.is_empty() && results.rows.len() == search.page.len();
        let is_at_end = search.served.rows == 0 && search.page.end as u64 >= results.found;
        if !is_full
            || is_at_end
            || search.buckets.is_some()
            || self.is_depth_limited
            || search.sorts_by_hidden(&results.schema)
        {
            return None;
        }
        Some(Cursor {
            signature: self.signature,
            order: results.last_ranked().map(Box::from).or_else(|| search.plan.after.clone()),
            served: results.served,
            statistics: results.statistics(),
        })
    }

    fn write_aggregations(&self, body: &mut Vec<u8>, values: &[Value]) {
        if !values.is_empty() {
            let named: indexmap::IndexMap<_, _> =
                self.results.search.aggregations.iter().map(|each| &each.name).zip(values).collect();
            body.push_raw(",\"aggregations\":").push_json(&named);
        }
    }

    fn write_facet(&self, body: &mut Vec<u8>, request: &FacetRequest, facet: &Facet) {
        body.push_raw("{\"field_name\":").push_json(&request.name).push_raw(",\"sampled\":false,\"counts\":");
        body.push_list(&facet.values, |body, value| {
            body.push_raw("{\"value\":").push_json(&value.value).push_raw(",\"highlighted\":");
            body.push_json(
                &value
                    .highlighted
                    .as_deref()
                    .map_or_else(|| self.highlights.marks.escaped(&value.value), Into::into),
            );
            body.push_raw(",\"count\":").push_json(&value.count);
            if let Some(parent) = &value.parent {
                body.push_raw(",\"parent\":").push_json(parent);
            }
            body.push(b'}');
        });
        body.push_raw(",\"stats\":{\"total_values\":").push_json(&facet.total_values);
        if let Some(stats) = &facet.stats {
            body.push_raw(",\"min\":").push_json(&stats.min).push_raw(",\"max\":").push_json(&stats.max);
            body.push_raw(",\"sum\":").push_json(&stats.sum).push_raw(",\"avg\":").push_json(&stats.avg);
        }
        body.push_raw("}}");
    }
}

pub(super) fn write_position(body: &mut Vec<u8>, position: Position) {
    match position {
        Position::Page(page) => body.push_raw(",\"page\":").push_json(&page),
        Position::Offset(offset) => body.push_raw(",\"offset\":").push_json(&offset),
    };
}

impl<'a> RowWriter<'a> {
    /// Writes a hit or a group. `extra` is members for each hit, each after a comma.
    pub fn write_row(&mut self, body: &mut Vec<u8>, row: &Row, extra: &str) {
        let results = &self.page.results;
        let Some(grouping) = &results.search.plan.grouping else {
            return results.hits_of(row).for_each(|(at, hit)| self.write_hit(body, at, hit, extra));
        };
        let key = grouping.fields.iter().filter_map(|&(field, scalar)| {
            let mut values =
                results.best_of(row).listed(field).map(|value| FieldValue::decode(scalar, value).into_json());
            if results.schema.field(field).kind.array { Some(values.collect()) } else { values.next() }
        });
        body.push_raw("{\"group_key\":")
            .push_json(&key.collect::<Vec<Value>>())
            .push_raw(",\"found\":")
            .push_json(&row.found);
        self.page.write_aggregations(body, &row.aggregations);
        body.push_raw(",\"hits\":")
            .push_list(results.hits_of(row), |body, (at, hit)| self.write_hit(body, at, hit, extra))
            .push(b'}');
    }

    fn write_hit(&mut self, body: &mut Vec<u8>, at: usize, hit: FoundDocument<'a>, extra: &str) {
        let Page { results, projection, joined, highlights, explains, .. } = self.page;
        let json = hit.json();
        body.push_raw("{\"document\":");
        match joined.get(at) {
            Some(document) => _ = body.push_raw(document.get()),
            None => projection.append(&json, body),
        }
        if self.highlighter.take_if(|_| self.page.deadline.has_passed()).is_some() {
            self.page.lacks_highlights.set(true);
        }
        match &mut self.highlighter {
            Some(highlighter) => highlighter.write(body, &json, projection, &mut self.corrections),
            None => highlights.write_none(body),
        }
        if let Some(text_match) = hit.text_match() {
            self.write_score(body, hit, text_match);
        }
        if hit.pinned_at().is_some() {
            body.push_raw(",\"curated\":true");
        }
        let distances = results.search.plan.sort.iter().filter_map(|key| match &key.source {
            SortSource::Distance(distance) => {
                Some((&results.schema.field(distance.field).name, distance.shown(hit.meters(distance)?)?))
            }
            _ => None,
        });
        let distances: BTreeMap<_, _> =
            distances.filter(|(name, _)| !results.search.shown.hides(name)).collect();
        if !distances.is_empty() {
            body.push_raw(",\"geo_distance_meters\":").push_json(&distances);
        }
        if let (Some(level), None) = (explains, hit.pinned_at()) {
            body.push_raw(",\"explain\":").push_json(&explain::hit(results, hit, *level));
        }
        body.push_raw(extra).push(b'}');
    }

    fn write_score(&self, body: &mut Vec<u8>, hit: FoundDocument<'_>, text_match: u64) {
        if let Some(score) = hit.bm25() {
            body.push_raw(",\"score\":").push_json(&(score as f32));
        }
        let mut digits = itoa::Buffer::new();
        let text = digits.format(text_match);
        body.push_raw(",\"text_match\":")
            .push_raw(text)
            .push_raw(",\"text_match_info\":{\"score\":\"")
            .push_raw(text)
            .push(b'"');
        if let Some(tiered) = &self.page.results.search.plan.tiered {
            let info = TierInfo::new(text_match, &tiered.options);
            body.push_raw(",\"best_field_score\":\"").push_json(&info.best_field_score);
            body.push_raw("\",\"best_field_weight\":").push_json(&info.best_field_weight);
            body.push_raw(",\"fields_matched\":").push_json(&info.fields_matched);
            body.push_raw(",\"tokens_matched\":").push_json(&info.tokens_matched);
            body.push_raw(",\"num_tokens_dropped\":").push_json(&info.dropped_of(tiered.query.items.len()));
            body.push_raw(",\"typo_prefix_score\":")
                .push_json(&info.best_field().map_or(0, |field| field.cost));
        }
        body.push(b'}');
    }

    /// How the search was loosened, if it was and that found something.
    fn relaxation(self) -> Option<Value> {
        let results = &self.page.results;
        let (relaxation, text) = (results.search.relaxation(), results.search.text.as_ref()?);
        let is_loosened = relaxation.typos > 0
            || relaxation.is_respaced
            || relaxation.is_infix
            || !relaxation.dropped.is_empty();
        (is_loosened && results.found > 0).then(|| {
            json!({
                "typos": relaxation.typos,
                "corrected": self.corrections,
                "dropped": relaxation.dropped.iter().map(|&item| &text.items[item].text).collect::<Vec<_>>(),
                "split_or_joined": relaxation.is_respaced,
                "infix": relaxation.is_infix,
            })
        })
    }
}
