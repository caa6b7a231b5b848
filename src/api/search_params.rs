//! Reads a search's parameters. One that we know and do not honour is refused, unless it is a hint
//! or has the value that asks for nothing.

use std::time::Duration;

use super::error::ApiError;
use super::params::{Params, whole_number};
use crate::query::{MatchMode, SearchRequest};
use crate::schema::Projection;

const MAX_PER_PAGE: u64 = 250;
const MAX_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// How a reply says where its page is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Position {
    Page(u64),
    Offset(u64),
}

pub(super) struct SearchParams<'a> {
    pub request: SearchRequest<'a>,
    pub position: Position,
    pub projection: Projection,
    pub has_highlight_array: bool,
}

impl<'a> SearchParams<'a> {
    pub fn read(params: &'a Params<'_>, filters: &'a [&'a str]) -> Result<Self, ApiError> {
        let mut request = SearchRequest { filter_by: filters, ..SearchRequest::default() };
        let (mut q, mut page, mut offset, mut per_page, mut limit, mut limit_hits) =
            (None, None, None, None, None, None);
        let (mut include, mut exclude, mut has_highlight_array) = ("", "", true);
        // Backwards, so that the one with the highest priority is set last.
        for (name, value) in params.iter().rev() {
            let number = || whole_number(name, value);
            match (name, value) {
                ("q", _) => q = Some(value),
                ("query_by", _) => request.query_by = value,
                ("query_by_weights", _) => request.query_by_weights = value,
                ("match", "all") => request.match_mode = MatchMode::All,
                ("match", "any") => request.match_mode = MatchMode::Any,
                ("match", _) => {
                    return Err(ApiError::bad_request(format!(
                        "Parameter `match` must be `all` or `any`; it is `{value}`."
                    )));
                }
                ("sort_by", _) => request.sort_by = value,
                ("facet_by", _) => request.facet_by = value,
                ("max_facet_values", _) => request.max_facet_values = number()? as usize,
                ("search_cutoff_ms", _) => {
                    request.time_limit = Duration::from_millis(number()?).min(MAX_TIME_LIMIT)
                }
                ("page", _) => page = Some(number()?.max(1)),
                ("offset", _) => offset = Some(number()?),
                ("per_page", _) => per_page = Some(number()?),
                ("limit", _) => limit = Some(number()?),
                ("limit_hits", _) => limit_hits = Some(number()?),
                ("include_fields", _) => include = value,
                ("exclude_fields", _) => exclude = value,
                ("enable_highlight_v1", _) => has_highlight_array = value == "true",
                _ => check_not_needed(name, value)?,
            }
        }
        request.q = q.ok_or_else(|| {
            ApiError::bad_request("Parameter `q` is required. Use `q=*` to match every document.")
        })?;

        let per_page = per_page.or(limit).unwrap_or(request.limit as u64);
        if per_page > MAX_PER_PAGE {
            return Err(ApiError::over_limit(format!(
                "A page can have at most {MAX_PER_PAGE} hits; {per_page} were asked for."
            )));
        }
        let position = match (page, offset) {
            (None, Some(offset @ 1..)) => Position::Offset(offset),
            _ => Position::Page(page.unwrap_or(1)),
        };
        request.limit = per_page as usize;
        request.offset = match position {
            Position::Page(page) => (page - 1).saturating_mul(per_page),
            Position::Offset(offset) => offset,
        };
        if let Some(deepest) = limit_hits.filter(|&deepest| request.offset.saturating_add(per_page) > deepest)
        {
            return Err(ApiError::over_limit(format!(
                "This page goes past `limit_hits`, which is {deepest}."
            )));
        }
        Ok(Self { request, position, projection: Projection::new(include, exclude), has_highlight_array })
    }
}

/// Passes unknown names, hints, settings of features that are off, and values that turn one off.
fn check_not_needed(name: &str, value: &str) -> Result<(), ApiError> {
    let harmless = match name {
        "ranking" => "bm25",
        "syntax" => "plain",
        "num_typos" | "drop_tokens_threshold" => "0",
        "infix" | "split_join_tokens" => "off",
        "highlight_fields" | "highlight_full_fields" => "none",
        "validate_field_names" => "true",
        "prefix"
        | "explain"
        | "pre_segmented_query"
        | "prioritize_exact_match"
        | "prioritize_token_position"
        | "prioritize_num_matching_fields"
        | "conversation"
        | "nl_query" => "false",
        "group_by"
        | "facet_query"
        | "facet_return_parent"
        | "pinned_hits"
        | "hidden_hits"
        | "curation_tags"
        | "override_tags"
        | "synonym_sets"
        | "stopwords"
        | "preset"
        | "vector_query"
        | "voice_query"
        | "text_match_type"
        | "cursor"
        | "aggregations"
        | "highlight_start_tag"
        | "highlight_end_tag"
        | "highlight_escape"
        | "snippet_threshold"
        | "highlight_affix_num_tokens" => "",
        _ if name.starts_with("personalization_") => "",
        _ => return Ok(()),
    };
    if value.is_empty() || value.split(',').all(|each| each.trim() == harmless) {
        return Ok(());
    }
    let mut error = ApiError::unsupported(format!("`{name}={value}`"));
    error.message += &match harmless {
        "" => " Leave it out.".to_owned(),
        _ => format!(" Leave it out, or use `{name}={harmless}`."),
    };
    Err(error)
}
