//! Reads a search's parameters. One that we know and do not honour is refused, unless it is a hint
//! or has the value that asks for nothing.

use std::time::Duration;

use super::cursor::Cursor;
use crate::api::error::ApiError;
use crate::api::params::{Params, choice, whole_number};
use crate::query::{MatchMode, Pins, Ranking, Scope, SearchRequest, TextMatchType, TextOptions};
use crate::router::{CurationRequest, SnippetOptions};
use crate::text::MAX_TYPOS;

const MAX_PER_PAGE: u64 = 250;
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_TIME_LIMIT: Duration = Duration::from_secs(3600);
const MAX_TAG_BYTES: usize = 256;

/// How long a search, or a request for suggestions, may take.
pub(in crate::api) fn time_limit(params: &Params<'_>) -> Result<Duration, ApiError> {
    let asked = params.number("search_cutoff_ms")?.map(Duration::from_millis);
    Ok(asked.unwrap_or(DEFAULT_TIME_LIMIT).min(MAX_TIME_LIMIT))
}

/// How a reply says where its page is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Position {
    Page(u64),
    Offset(u64),
}

/// Which hits are wanted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Paging {
    pub position: Position,
    pub offset: u64,
    pub limit: usize,
}

impl Paging {
    pub const NO_HITS: Self = Self { position: Position::Page(1), offset: 0, limit: 0 };

    pub fn read(params: &Params<'_>) -> Result<Self, ApiError> {
        let default = if params.get("facet_query").is_some_and(|query| !query.is_empty()) { 0 } else { 10 };
        let size = params.iter().find(|(name, _)| matches!(*name, "per_page" | "limit"));
        let per_page = size.map_or(Ok(default), |(name, value)| whole_number(name, value))?;
        if per_page > MAX_PER_PAGE {
            return Err(ApiError::over_limit(format!(
                "A page can have at most {MAX_PER_PAGE} hits; {per_page} were asked for."
            )));
        }
        let (position, offset) = match (params.number("page")?, params.number("offset")?) {
            (None, Some(offset @ 1..)) => (Position::Offset(offset), offset),
            (page, _) => (
                Position::Page(page.unwrap_or(1).max(1)),
                (page.unwrap_or(1).max(1) - 1).saturating_mul(per_page),
            ),
        };
        Ok(Self { position, offset, limit: per_page as usize })
    }

    pub fn check_depth(self, params: &Params<'_>) -> Result<(), ApiError> {
        match params
            .number("limit_hits")?
            .filter(|&deepest| self.offset.saturating_add(self.limit as u64) > deepest)
        {
            Some(deepest) => {
                Err(ApiError::over_limit(format!("This page goes past `limit_hits`, which is {deepest}.")))
            }
            None => Ok(()),
        }
    }
}

pub(super) struct SearchParams<'a> {
    pub request: SearchRequest<'a>,
    pub curation: CurationRequest<'a>,
    pub paging: Paging,
    /// Whether `limit_hits` is given. A cursor could go past it, so none is given or taken.
    pub is_depth_limited: bool,
    pub include_fields: &'a str,
    pub exclude_fields: &'a str,
    pub highlight_fields: &'a str,
    pub highlight_full_fields: &'a str,
    pub marks: SnippetOptions,
    pub has_highlight_array: bool,
}

fn count(name: &str, value: &str) -> Result<usize, ApiError> {
    whole_number(name, value).map(|number| number as usize)
}

impl<'a> SearchParams<'a> {
    pub fn read(params: &'a Params<'_>, filters: &'a [&'a str], scope: &'a Scope) -> Result<Self, ApiError> {
        let paging = Paging::read(params)?;
        let mut asked = Self {
            request: SearchRequest {
                filter_by: filters,
                scope,
                offset: paging.offset,
                limit: paging.limit,
                ..SearchRequest::default()
            },
            curation: CurationRequest::default(),
            paging,
            is_depth_limited: false,
            include_fields: "",
            exclude_fields: "",
            highlight_fields: "",
            highlight_full_fields: "",
            marks: SnippetOptions::default(),
            has_highlight_array: true,
        };
        asked.request.q = params.get("q").ok_or_else(|| {
            ApiError::bad_request("Parameter `q` is required. Use `q=*` to match every document.")
        })?;
        // Backwards, so that the one with the highest priority is set last.
        for (name, value) in params.iter().rev() {
            asked.set(name, value)?;
        }
        let [pinned, hidden] =
            ["pinned_hits", "hidden_hits"].map(|name| params.get(name).unwrap_or_default());
        asked.request.pins = Pins::parse(pinned, hidden, asked.curation.filter_curated_hits)?;
        if let Some(cursor) = params.get("cursor").filter(|cursor| !cursor.is_empty()) {
            if asked.is_depth_limited {
                return Err(ApiError::bad_request(
                    "With `limit_hits`, page by `page` or `offset` rather than `cursor`.",
                ));
            }
            Cursor::resume(cursor, &mut asked.request)?;
        }
        if asked.request.served.rows > 0 && paging.offset > 0 {
            return Err(ApiError::bad_request("Give either `cursor`, or `page` or `offset`."));
        }
        Ok(asked)
    }

    fn set(&mut self, name: &'a str, value: &'a str) -> Result<(), ApiError> {
        let (request, is_true) = (&mut self.request, value == "true");
        let tag = || match value.len() {
            0..=MAX_TAG_BYTES => Ok(value.to_owned().into()),
            _ => Err(ApiError::over_limit(format!(
                "Parameter `{name}` is over the limit of {MAX_TAG_BYTES} bytes."
            ))),
        };
        match name {
            "sort_by" => request.sort_by = value,
            "facet_by" => request.facet_by = value,
            "max_facet_values" => request.max_facet_values = count(name, value)?,
            "facet_query" => request.facet_query = value,
            "facet_query_num_typos" => request.facet_query_num_typos = value,
            "facet_return_parent" => request.facet_return_parent = value,
            "aggregations" => request.aggregations = value,
            "group_by" => request.group_by = value,
            "group_limit" => request.group_limit = count(name, value)?,
            "group_missing_values" => request.group_missing_values = is_true,
            "validate_field_names" => request.validate_field_names = is_true,
            "explain" => request.explain = is_true,
            "limit_hits" => self.is_depth_limited = true,
            "enable_curations" | "enable_overrides" => self.curation.enable_curations = is_true,
            "curation_tags" | "override_tags" => self.curation.curation_tags = value,
            "filter_curated_hits" => self.curation.filter_curated_hits = is_true,
            "enable_synonyms" => self.curation.enable_synonyms = is_true,
            "synonym_sets" => self.curation.synonym_sets = value,
            "stopwords" => self.curation.stopwords = value,
            "include_fields" => self.include_fields = value,
            "exclude_fields" => self.exclude_fields = value,
            "highlight_fields" => self.highlight_fields = value,
            "highlight_full_fields" => self.highlight_full_fields = value,
            "highlight_start_tag" => self.marks.start_tag = tag()?,
            "highlight_end_tag" => self.marks.end_tag = tag()?,
            "highlight_escape" => {
                self.marks.escapes_html = choice(name, value, &[("html", true), ("none", false)])?
            }
            "snippet_threshold" => self.marks.snippet_threshold = count(name, value)?,
            "highlight_affix_num_tokens" => self.marks.affix_num_tokens = count(name, value)?,
            "enable_highlight_v1" => self.has_highlight_array = is_true,
            _ => set_text_option(&mut request.text, name, value)?,
        }
        Ok(())
    }
}

fn set_text_option<'a>(options: &mut TextOptions<'a>, name: &str, value: &'a str) -> Result<(), ApiError> {
    let is_true = value == "true";
    match name {
        "query_by" => options.query_by = value,
        "query_by_weights" => options.query_by_weights = value,
        "ranking" => {
            options.ranking =
                Some(choice(name, value, &[("tiered", Ranking::Tiered), ("bm25", Ranking::Bm25)])?)
        }
        "match" => {
            options.match_mode = choice(name, value, &[("all", MatchMode::All), ("any", MatchMode::Any)])?
        }
        "syntax" => options.is_advanced = choice(name, value, &[("plain", false), ("advanced", true)])?,
        "proximity_weight" => {
            let share = value.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share));
            options.proximity_weight = share.ok_or_else(|| {
                ApiError::bad_request("Parameter `proximity_weight` must be a number from 0 to 100.")
            })?;
        }
        "synonym_prefix" => options.lexicon.options.synonym_prefix = is_true,
        "synonym_num_typos" => {
            options.lexicon.options.synonym_num_typos = whole_number(name, value)?.min(MAX_TYPOS.into()) as u8
        }
        "demote_synonym_match" => options.lexicon.options.demote_synonym_match = is_true,
        "prefix" => options.prefix = value,
        "num_typos" => options.num_typos = value,
        "infix" => options.infix = value,
        "min_len_1typo" => options.min_len_1typo = count(name, value)?,
        "min_len_2typo" => options.min_len_2typo = count(name, value)?,
        "enable_typos_for_numerical_tokens" => options.enable_typos_for_numerical_tokens = is_true,
        "enable_typos_for_alpha_numerical_tokens" => {
            options.enable_typos_for_alpha_numerical_tokens = is_true
        }
        "max_extra_prefix" => options.max_extra_prefix = count(name, value)?,
        "max_extra_suffix" => options.max_extra_suffix = count(name, value)?,
        "max_candidates" => options.max_candidates = Some(count(name, value)?).filter(|&most| most > 0),
        "typo_tokens_threshold" => options.typo_tokens_threshold = whole_number(name, value)?,
        "drop_tokens_threshold" => options.drop_tokens_threshold = Some(whole_number(name, value)?),
        "drop_tokens_mode" => options.drop_tokens_mode = value,
        "split_join_tokens" => options.split_join_tokens = value,
        "exhaustive_search" => options.exhaustive_search = is_true,
        "pre_segmented_query" => options.pre_segmented_query = is_true,
        "text_match_type" => {
            let types = [
                ("max_score", TextMatchType::MaxScore),
                ("max_weight", TextMatchType::MaxWeight),
                ("sum_score", TextMatchType::SumScore),
            ];
            options.text_match_type = choice(name, value, &types).unwrap_or(TextMatchType::MaxScore);
        }
        "prioritize_exact_match" => options.prioritize_exact_match = is_true,
        "prioritize_token_position" => options.prioritize_token_position = is_true,
        "prioritize_num_matching_fields" => options.prioritize_num_matching_fields = is_true,
        _ => check_not_needed(name, value)?,
    }
    Ok(())
}

/// Passes unknown names, hints, settings of features that are off, and values that turn one off.
fn check_not_needed(name: &str, value: &str) -> Result<(), ApiError> {
    let harmless = match name {
        "facet_sample_percent" | "facet_sample_threshold" | "max_filter_by_candidates" | "cache_ttl" => {
            return whole_number(name, value).map(drop);
        }
        "conversation" | "nl_query" => "false",
        "vector_query" | "voice_query" => "",
        _ if name.starts_with("personalization_") => "",
        _ => return Ok(()),
    };
    if value.is_empty() || value == harmless {
        Ok(())
    } else {
        Err(ApiError::unsupported(format!("The parameter `{name}`")))
    }
}
