//! The logical plan: which documents, in what order, and what to count about them.

use std::ops::Bound;
use std::time::Duration;

use smallvec::SmallVec;

use crate::schema::FieldId;

/// One folded word in a field, or several that must stand side by side.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Words {
    /// Where to look.
    pub field: FieldId,
    /// Never empty.
    pub words: SmallVec<[Box<[u8]>; 1]>,
}

/// A range of a column's encoded values.
pub type ValueRange = (Bound<Box<[u8]>>, Bound<Box<[u8]>>);

/// A test of one document. Text queries and filters share this tree.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// Every part holds. With no parts, every document matches.
    And(Vec<Condition>),
    /// Some part holds. With no parts, no document matches.
    Or(Vec<Condition>),
    /// The part does not hold.
    Not(Box<Condition>),
    /// The field holds the word or phrase.
    Words(Words),
    /// Some value of the field lies in one of the ranges.
    Values(FieldId, Vec<ValueRange>),
    /// Some value of the field, too long for its column, is this text but for letter case.
    LongString(FieldId, String),
    /// The id is one of these.
    Ids(Vec<Box<str>>),
}

impl Condition {
    /// Matches every document.
    pub const ALL: Self = Self::And(Vec::new());

    /// All of `parts`, as flat as it can be.
    pub fn and(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::And(inner) if flat.is_empty() => flat = inner,
                Self::And(inner) => flat.extend(inner),
                other => flat.push(other),
            }
        }
        Self::unless_single(flat, Self::And)
    }

    /// Any of `parts`, as flat as it can be. Tests of one column become one test.
    pub fn or(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match (flat.last_mut(), part) {
                (None, Self::Or(inner)) => flat = inner,
                (_, Self::Or(inner)) => flat.extend(inner),
                (Some(Self::Values(last, ranges)), Self::Values(field, more)) if *last == field => {
                    ranges.extend(more)
                }
                (Some(Self::Ids(ids)), Self::Ids(more)) => ids.extend(more),
                (_, other) => flat.push(other),
            }
        }
        Self::unless_single(flat, Self::Or)
    }

    fn unless_single(parts: Vec<Self>, wrap: fn(Vec<Self>) -> Self) -> Self {
        match <[Self; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => wrap(parts),
        }
    }

    /// The documents that do not match.
    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }

    /// Roughly how many passes over a span it takes.
    pub fn weight(&self) -> usize {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().map(Self::weight).sum(),
            Self::Not(inner) => inner.weight(),
            Self::Words(words) => words.words.len(),
            Self::Values(_, ranges) => 1 + ranges.len() / 8,
            Self::Ids(ids) => 1 + ids.len() / 8,
            // Parses a stored document for each candidate.
            Self::LongString(..) => 1000,
        }
    }
}

/// Something that adds to the score of the documents that hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    /// The word or phrase.
    pub words: Words,
    /// The field's weight, times how often the query says it.
    pub boost: u32,
}

/// What a sort key reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortSource {
    /// The text score.
    Score,
    /// A field with one value.
    Field(FieldId),
    /// When the document was first written.
    Stamp,
}

/// One key of the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// What is compared.
    pub source: SortSource,
    /// Whether greater comes first.
    pub descending: bool,
    /// Whether documents without a value come first. Otherwise they are last, in both directions.
    pub missing_first: bool,
}

impl SortKey {
    /// The most keys in an order, the implied ones included.
    pub const MAX: usize = 3;

    pub(super) fn descending(source: SortSource) -> Self {
        Self { source, descending: true, missing_first: false }
    }
}

/// A search, ready for any shard.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Which documents match.
    pub condition: Condition,
    /// What scores them. Empty when there is no text to match.
    pub clauses: Vec<Clause>,
    /// The order. Documents that tie on every key come newest first.
    pub sort: SmallVec<[SortKey; SortKey::MAX]>,
    /// The fields whose values are counted.
    pub facets: Vec<FieldId>,
    /// How many values each facet lists.
    pub max_facet_values: usize,
    /// The hits to skip.
    pub offset: usize,
    /// The hits to return after those.
    pub limit: usize,
    /// Whether the number of matches is wanted.
    pub count: bool,
    /// After this long, the search returns what it has and says so.
    pub time_limit: Duration,
}

impl Plan {
    /// How many hits each shard must rank.
    pub fn hits_to_rank(&self) -> usize {
        if self.limit == 0 { 0 } else { self.offset + self.limit }
    }

    /// Whether a document matches exactly when it holds one of the clauses, all single words.
    pub fn matches_any_clause(&self) -> bool {
        let parts = match &self.condition {
            Condition::Or(parts) => parts.as_slice(),
            other => std::slice::from_ref(other),
        };
        let is_clause = |(part, clause): (&Condition, &Clause)| matches!(part, Condition::Words(words) if *words == clause.words && words.words.len() == 1);
        parts.len() == self.clauses.len() && parts.iter().zip(&self.clauses).all(is_clause)
    }

    /// Whether one step of it could hold a core too long.
    pub fn is_heavy(&self) -> bool {
        self.condition.weight() + self.facets.len() > Self::MAX_LIGHT_WEIGHT || self.hits_to_rank() > 2000
    }

    /// A condition up to this weight is run on a reactor.
    pub const MAX_LIGHT_WEIGHT: usize = 64;
}
