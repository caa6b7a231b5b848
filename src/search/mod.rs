//! Runs a plan on one slice, merges what several slices found, and marks matches in text.
//!
//! A segment is searched a span at a time. The matcher finds the span's matches without scoring,
//! which gives the count and the facets; a ranker then scores only those that can reach the page.

mod best;
mod collector;
mod element;
mod executor;
mod facets;
mod groups;
mod highlight;
mod keys;
mod matcher;
mod partial;
mod ranker;
mod scorer;
mod selection;
mod statistics;
mod suggest;
mod tiered;
mod values;

pub use executor::SliceSearch;
pub use facets::{Facet, FacetCounts, FacetStats, FacetValue, aggregate};
pub use groups::{Group, group_name};
pub use highlight::{Highlighter, Marked, Snippet, SnippetOptions};
pub use partial::{Hit, Partial};
pub use scorer::clause_scores;
pub use selection::{OldestFirst, Selection, Selector};
pub use statistics::{Scoring, Statistics, StatisticsGatherer};
pub use suggest::{Tallies, WordCounter};
pub use tiered::TierInfo;
pub use values::{Located, key_of};
