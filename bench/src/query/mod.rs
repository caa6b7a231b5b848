//! Queries, in terms that belong to no engine.
//!
//! A class is a way of drawing a [`Query`]. Engines translate the query's parts, so a new class
//! needs engine code only when it brings a new part.

mod draw;
mod features;
mod file;

use std::fmt;

use serde::Serialize;

use crate::corpus::Corpus;
use crate::corpus::derived::Point;

pub use draw::draw;
pub use file::QueryFile;

/// Hits in an answer, unless a [`Page`] says otherwise.
pub const HITS: usize = 10;
/// Values in every facet of an answer.
pub const FACET_VALUES: usize = 10;
/// Hits in every group of an answer.
pub const GROUP_HITS: usize = 3;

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
    /// No text: the points within 1 to 10 km of a place, nearest first
    Geo,
    /// A word, grouped by the last facet field, with three hits a group
    Group,
    /// No text: a category and a lower bound that a related collection's document must meet
    Join,
    /// No text: a category and a lower bound that one element of an array of objects must meet
    Nested,
    /// Three to six letters from inside a word of a title
    Infix,
    /// A word, with a snippet from each of ten texts of 3,000 words
    Highlight,
    /// The inputs of instant, completed by Shrike's autocomplete
    Autocomplete,
}

impl Class {
    /// Whether it is measured last, so that what it loads counts in no other figure.
    pub fn is_feature(self) -> bool {
        self >= Self::Geo
    }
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
    /// The only word may be any part of a document's word.
    Infix,
}

/// The text part of a query.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Text {
    /// Folded, and free of punctuation.
    pub words: Vec<String>,
    pub matching: Matching,
    pub fields: Vec<String>,
}

/// A condition on a document.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Equals {
        field: String,
        value: String,
    },
    AtLeast {
        field: String,
        bound: f64,
    },
    AtMost {
        field: String,
        bound: f64,
    },
    /// Its location is in this circle.
    Within {
        centre: Point,
        kilometres: u32,
    },
    /// One of its parts meets all of these.
    OnePart(Vec<Filter>),
    /// Its shop meets all of these.
    Shop(Vec<Filter>),
}

/// Which of the ranked hits to return.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Page {
    pub size: usize,
    /// From 1.
    pub number: usize,
}

impl Page {
    /// The hits on the pages before it.
    pub fn offset(self) -> usize {
        (self.number - 1) * self.size
    }

    /// The hits on it and the pages before it.
    pub fn end(self) -> usize {
        self.number * self.size
    }
}

impl Default for Page {
    fn default() -> Self {
        Self { size: HITS, number: 1 }
    }
}

/// A request for a page of whole documents and the number of matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Query {
    pub text: Option<Text>,
    /// All must hold.
    pub filters: Vec<Filter>,
    /// A field to sort by, highest first, in place of relevance.
    pub sort_descending: Option<String>,
    /// A place to sort by, nearest first, in place of relevance.
    pub nearest_to: Option<Point>,
    pub facets: Vec<String>,
    pub page: Page,
    /// Asks for [`HITS`] groups of [`GROUP_HITS`] documents that share this field's value.
    pub group_by: Option<String>,
    /// Asks for each hit's id and a marked snippet of this field, in place of the document.
    pub snippet_of: Option<String>,
    /// Asks for [`HITS`] completions of the text, in place of documents.
    pub completes: bool,
}

/// The queries of one class.
#[derive(Debug)]
pub struct Workload {
    pub class: Class,
    /// Never empty.
    pub queries: Vec<Query>,
    /// What they search, if not the corpus itself.
    pub derived: Option<Corpus>,
}

impl Workload {
    /// The name of the collection that it searches, given that of the corpus's.
    pub fn collection(&self, main: &str) -> String {
        if self.derived.is_some() { format!("{main}_{}", self.class) } else { main.to_owned() }
    }
}
