//! Tests of one document. Text queries and filters share this tree.

use std::ops::Bound;

use smallvec::SmallVec;

use super::join::Join;
use super::text::Tiered;
use crate::schema::geo::{Area, Point};
use crate::schema::{Field, FieldId};
use crate::text::{MAX_TYPOS, Pattern, WordRules};

/// One folded word in a field, or several that must stand side by side.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Words {
    /// Where to look.
    pub field: FieldId,
    /// Never empty.
    pub words: SmallVec<[Box<str>; 1]>,
    /// How many positions they may be out of place.
    pub slop: u32,
}

/// A range of a column's encoded values.
pub type ValueRange = (Bound<Box<[u8]>>, Bound<Box<[u8]>>);

/// A condition that one object of an array must meet by itself.
#[derive(Clone, Debug)]
pub struct SameElement {
    /// Whether every field that it tests is a member of the objects themselves.
    pub has_direct_leaves: bool,
    /// The array, if it is a field itself.
    pub parent: Option<FieldId>,
    /// Tests of its leaves.
    pub condition: Condition,
    /// What the document as a whole must meet for that, which the index can find.
    pub candidates: Condition,
    /// The leaves, each with its rules for words.
    pub leaves: Vec<(FieldId, WordRules)>,
}

/// A test of one document.
#[derive(Clone, Debug)]
pub enum Condition {
    /// Every part holds. With no parts, every document matches.
    And(Vec<Condition>),
    /// Some part holds. With no parts, no document matches.
    Or(Vec<Condition>),
    /// The part does not hold.
    Not(Box<Condition>),
    /// The field holds the word or phrase.
    Words(Words),
    /// The field holds a member of one of the patterns.
    Terms(FieldId, Vec<Pattern>),
    /// The document matches a query of the tiered kind.
    Tiered(Box<Tiered>),
    /// Some value of the field lies in one of the ranges.
    Values(FieldId, Vec<ValueRange>),
    /// Some value of the field, too long for its column, is this text. It is read from the document.
    LongString {
        /// Where to look.
        field: Box<Field>,
        /// With its case folded, unless it is to be exact.
        text: String,
        /// Whether letter case and accents must agree too.
        is_exact: bool,
        /// Whether the value need only begin so.
        is_prefix: bool,
    },
    /// The field is `""`, `[]` or `{}`.
    Empty(FieldId),
    /// Some point of the field lies in the area.
    Within(FieldId, Box<Area>),
    /// The field's polygon holds the point.
    Covers(FieldId, Point),
    /// The id is one of these.
    Ids(Vec<Box<str>>),
    /// Some object of an array meets a condition.
    SameElement(Box<SameElement>),
    /// A related document meets a condition. The router replaces it with a test of keys.
    Join(Box<Join>),
}

impl Condition {
    /// Matches every document.
    pub const ALL: Self = Self::And(Vec::new());
    /// Matches no document.
    pub const NONE: Self = Self::Or(Vec::new());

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

    /// Whether it is [`Self::ALL`].
    pub fn is_all(&self) -> bool {
        matches!(self, Self::And(parts) if parts.is_empty())
    }

    /// Whether some part is a join.
    pub fn has_join(&self) -> bool {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().any(Self::has_join),
            Self::Not(inner) => inner.has_join(),
            other => matches!(other, Self::Join(_)),
        }
    }

    /// Adds to `joins` each of its parts that is a join, but not those within one.
    pub fn find_joins<'a>(&'a mut self, joins: &mut Vec<&'a mut Self>) {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter_mut().for_each(|part| part.find_joins(joins)),
            Self::Not(inner) => inner.find_joins(joins),
            Self::Join(_) => joins.push(self),
            _ => {}
        }
    }

    /// Roughly how many passes over a span it takes.
    pub fn weight(&self) -> usize {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().map(Self::weight).sum(),
            Self::Not(inner) => inner.weight(),
            Self::Words(words) => words.words.len(),
            Self::Terms(_, patterns) => patterns.iter().map(|pattern| pattern.weight(MAX_TYPOS)).sum(),
            Self::Tiered(tiered) => tiered.weight(),
            Self::Values(_, ranges) => 1 + ranges.len() / 8,
            Self::Ids(ids) => 1 + ids.len() / 8,
            Self::Empty(_) | Self::Join(_) => 1,
            Self::Within(_, area) => match &**area {
                Area::Circle(_) => 8,
                Area::Polygon(ring) => 4 + ring.len(),
            },
            Self::SameElement(same) => 8 * same.condition.weight(),
            // These read a polygon, or parse a stored document, for each candidate.
            Self::Covers(..) | Self::LongString { .. } => 1000,
        }
    }
}
