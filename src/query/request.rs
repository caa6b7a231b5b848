//! A search's parameters, as the client wrote them. An empty text means "not given".

use super::condition::Condition;
use super::curation::{Lexicon, Pins};
use super::scope::Scope;

/// The deepest hit that a search can return without a cursor.
pub const MAX_HITS: usize = 1_000_000;

/// How many of the query's words a document must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MatchMode {
    /// Every word and phrase, each in any searched field.
    #[default]
    All,
    /// At least one.
    Any,
}

/// How matches are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    /// By words matched, then typos, then proximity.
    Tiered,
    /// By how often and how rare.
    Bm25,
}

/// How the tiered scores of several fields make one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TextMatchType {
    /// The best field's, with its weight to break ties.
    #[default]
    MaxScore,
    /// That of the heaviest field that matches.
    MaxWeight,
    /// The sum of each times its weight.
    SumScore,
}

/// How `q` is read, matched and widened.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct TextOptions<'a> {
    pub query_by: &'a str,
    pub query_by_weights: &'a str,
    pub ranking: Option<Ranking>,
    pub match_mode: MatchMode,
    pub is_advanced: bool,
    pub proximity_weight: f64,
    pub prefix: &'a str,
    pub num_typos: &'a str,
    pub infix: &'a str,
    pub min_len_1typo: usize,
    pub min_len_2typo: usize,
    pub enable_typos_for_numerical_tokens: bool,
    pub enable_typos_for_alpha_numerical_tokens: bool,
    pub max_extra_prefix: usize,
    pub max_extra_suffix: usize,
    pub max_candidates: Option<usize>,
    pub typo_tokens_threshold: u64,
    pub drop_tokens_threshold: Option<u64>,
    pub drop_tokens_mode: &'a str,
    pub split_join_tokens: &'a str,
    pub exhaustive_search: bool,
    pub pre_segmented_query: bool,
    pub text_match_type: TextMatchType,
    pub prioritize_exact_match: bool,
    pub prioritize_token_position: bool,
    pub prioritize_num_matching_fields: bool,
    pub lexicon: Lexicon<'a>,
}

impl Default for TextOptions<'_> {
    fn default() -> Self {
        Self {
            query_by: "",
            query_by_weights: "",
            ranking: None,
            match_mode: MatchMode::All,
            is_advanced: false,
            proximity_weight: 0.0,
            prefix: "",
            num_typos: "",
            infix: "",
            min_len_1typo: 4,
            min_len_2typo: 7,
            enable_typos_for_numerical_tokens: true,
            enable_typos_for_alpha_numerical_tokens: true,
            max_extra_prefix: usize::MAX,
            max_extra_suffix: usize::MAX,
            max_candidates: None,
            typo_tokens_threshold: 1,
            drop_tokens_threshold: None,
            drop_tokens_mode: "",
            split_join_tokens: "",
            exhaustive_search: false,
            pre_segmented_query: false,
            text_match_type: TextMatchType::MaxScore,
            prioritize_exact_match: true,
            prioritize_token_position: false,
            prioritize_num_matching_fields: true,
            lexicon: Lexicon::default(),
        }
    }
}

impl TextOptions<'_> {
    /// The advanced syntax has boosts, which only BM25 can honour.
    pub(super) fn ranking(&self) -> Ranking {
        self.ranking.unwrap_or(if self.is_advanced { Ranking::Bm25 } else { Ranking::Tiered })
    }
}

/// The rows of earlier pages. Pins have positions, which a cursor alone does not tell.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Served {
    /// All of them.
    pub rows: u64,
    /// Those that were pinned.
    pub pinned: usize,
}

/// One search.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct SearchRequest<'a> {
    pub q: &'a str,
    pub text: TextOptions<'a>,
    pub filter_by: &'a [&'a str],
    /// A condition that the server adds.
    pub within: Condition,
    /// The caller's bounds.
    pub scope: &'a Scope,
    /// Filters from the collection's owner, to which those bounds do not apply.
    pub owner_filters: &'a [String],
    pub sort_by: &'a str,
    /// Whether `sort_by` comes from the owner too.
    pub is_sorted_by_owner: bool,
    pub pins: Pins,
    pub facet_by: &'a str,
    pub max_facet_values: usize,
    pub facet_query: &'a str,
    pub facet_query_num_typos: &'a str,
    pub facet_return_parent: &'a str,
    pub aggregations: &'a str,
    pub group_by: &'a str,
    pub group_limit: usize,
    pub group_missing_values: bool,
    pub offset: u64,
    pub limit: usize,
    /// A decoded cursor.
    pub after: Option<Box<[u8]>>,
    /// The cursor's BM25 statistics.
    pub statistics: Box<[u64]>,
    /// What the pages before the cursor held.
    pub served: Served,
    pub validate_field_names: bool,
    pub explain: bool,
}

impl Default for SearchRequest<'_> {
    fn default() -> Self {
        Self {
            q: "*",
            text: TextOptions::default(),
            filter_by: &[],
            within: Condition::ALL,
            scope: Scope::ALL,
            owner_filters: &[],
            is_sorted_by_owner: false,
            pins: Pins::default(),
            served: Served::default(),
            sort_by: "",
            facet_by: "",
            max_facet_values: 10,
            facet_query: "",
            facet_query_num_typos: "",
            facet_return_parent: "",
            aggregations: "",
            group_by: "",
            group_limit: 3,
            group_missing_values: true,
            offset: 0,
            limit: 10,
            after: None,
            statistics: Box::default(),
            validate_field_names: true,
            explain: false,
        }
    }
}
