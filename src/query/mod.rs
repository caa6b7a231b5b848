//! Turns what a client asks for into one logical plan. Knows schemas, and nothing of segments.

mod aggregations;
mod condition;
mod curation;
mod error;
mod facets;
mod filter;
mod formula;
mod join;
mod lists;
mod names;
mod plan;
mod request;
mod scope;
mod search;
mod sort;
mod suggest;
mod text;

pub use aggregations::{Aggregate, Aggregation};
pub use condition::{Condition, SameElement, ValueRange, Words};
pub use curation::{
    Binding, Compiled, Effects, Item, ItemSet, Lexicon, Override, Pin, Pins, RuleMatch, Stopwords, Synonym,
    SynonymOptions, Triggers,
};
pub use error::QueryError;
pub use facets::{FacetOrder, FacetRange, FacetRequest};
pub use filter::parse_filters;
pub use formula::Formula;
pub use join::{Join, Key, Link, Nesting, Related, Selected};
pub use names::{Catalog, Names, Reach};
pub use plan::{Clause, Grouping, Plan};
pub use request::{MAX_HITS, MatchMode, Ranking, SearchRequest, Served, TextMatchType, TextOptions};
pub use scope::{NamePatterns, Scope};
pub use search::Search;
pub use sort::{Buckets, Distance, JoinedOrder, JoinedRanks, SortKey, SortSource};
pub use suggest::{Input, Probe, SuggestRequest, TypedWord, Wanted};
pub use text::{QueryWord, Reading, Relaxation, TextQuery, TierOptions, Tiered};
