//! Runs a plan on one slice, and merges what several slices found.
//!
//! A segment is searched a span at a time. The matcher finds the span's matches without scoring,
//! which gives the count and the facets; the ranker then scores only those that can reach the page.

mod collector;
mod executor;
mod facets;
mod matcher;
mod partial;
mod ranker;
mod scorer;
mod selection;
mod statistics;

pub use executor::SliceSearch;
pub use facets::{Facet, FacetStats};
pub use partial::{Hit, Partial};
pub use selection::{OldestFirst, Selection, Selector};
pub use statistics::{Scoring, Statistics, StatisticsGatherer};
