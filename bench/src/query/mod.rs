//! Queries, in terms that belong to no engine.
//!
//! A class is a way of drawing a [`Query`]. Engines translate the query's parts, so a new class
//! needs engine code only when it brings a new part.

mod draw;

use std::fmt;

use serde::Serialize;

pub use draw::draw;

/// Hits in every answer.
pub const HITS: usize = 10;
/// Values in every facet of an answer.
pub const FACET_VALUES: usize = 10;

/// A kind of query, measured on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// One word of four or more letters, ranked by BM25
    Term,
    /// Two or three words of one document, all required
    And,
    /// Two to four words of one document, any of which will do
    Or,
    /// Two or three adjacent words, stop words included
    Phrase,
    /// A word and a lower bound on the number field, counted by every facet field
    Facet,
    /// No text: a category and an upper bound, sorted by the number field, with one facet
    Browse,
    /// Search as you type: a word, perhaps mistyped, and the start of another, with highlights
    Instant,
}

impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How a query's words must occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Matching {
    All,
    Any,
    Phrase,
    /// All, with typos forgiven, the last as a prefix, and the matches highlighted.
    Instant,
}

/// The text part of a query.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Text {
    /// Folded, and free of punctuation.
    pub words: Vec<String>,
    pub matching: Matching,
    pub fields: Vec<String>,
}

/// A condition on one field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Equals { field: String, value: String },
    AtLeast { field: String, bound: f64 },
    AtMost { field: String, bound: f64 },
}

/// A request for [`HITS`] whole documents and the number of matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Query {
    pub text: Option<Text>,
    /// All must hold.
    pub filters: Vec<Filter>,
    /// A field to sort by, highest first, in place of relevance.
    pub sort_descending: Option<String>,
    pub facets: Vec<String>,
}

/// The queries of one class.
#[derive(Debug)]
pub struct Workload {
    pub class: Class,
    /// Never empty.
    pub queries: Vec<Query>,
}
