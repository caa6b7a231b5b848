//! The logical plan: which documents, in what order, and what to count about them.
//!
//! It holds all that a shard needs to know of the schema, so it means the same on any view.

use smallvec::SmallVec;

use super::condition::{Condition, Words};
use super::sort::{SortKey, SortSource};
use super::text::Tiered;
use crate::schema::{FieldId, Scalar};

/// Something that adds to the BM25 score of the documents that hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    /// The word or phrase.
    pub words: Words,
    /// The field's weight, times how often or how loudly the query says it.
    pub boost: f64,
}

/// Puts matches with equal values together.
#[derive(Clone, Debug)]
pub struct Grouping {
    /// The fields whose values name a group.
    pub fields: Vec<(FieldId, Scalar)>,
    /// The hits that each group keeps.
    pub limit: usize,
    /// Whether the documents with no value share one group, rather than have one each.
    pub joins_missing: bool,
}

/// A search, ready for any shard.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the text asks of a document, besides `tiered`.
    pub text: Condition,
    /// What else a match must meet.
    pub filter: Condition,
    /// What scores matches by BM25.
    pub clauses: Vec<Clause>,
    /// Conditions that add their boost to the BM25 score of each match that meets them.
    pub constants: Vec<(Condition, f64)>,
    /// Whether every match holds one of `clauses`.
    pub clauses_cover_matches: bool,
    /// The text as the tiered ranking reads it. A plan with this has no clauses.
    pub tiered: Option<Tiered>,
    /// The order. Documents that tie on every key come newest first.
    pub sort: SmallVec<[SortKey; SortKey::MAX]>,
    /// The place in that order that the hits must follow, from a cursor.
    pub after: Option<Box<[u8]>>,
    /// From a cursor, the statistics that BM25 is to use in place of the current ones.
    pub statistics: Box<[u64]>,
    /// The fields whose values are counted.
    pub tallies: Vec<FieldId>,
    /// With this, the hits are groups.
    pub grouping: Option<Grouping>,
    /// The hits to skip.
    pub offset: usize,
    /// The hits to return after those.
    pub limit: usize,
    /// Whether the number of matches is wanted.
    pub count: bool,
    /// Whether to count the matches in which each variant of each of `tiered`'s words stands.
    pub counts_variants: bool,
}

impl Plan {
    /// A condition up to this weight is run on a reactor.
    pub const MAX_LIGHT_WEIGHT: usize = 64;

    /// A plan that counts the documents that meet `filter`, and does no more.
    pub fn counting(filter: Condition) -> Self {
        Self {
            text: Condition::ALL,
            filter,
            clauses: Vec::new(),
            constants: Vec::new(),
            clauses_cover_matches: true,
            tiered: None,
            sort: SmallVec::new(),
            after: None,
            statistics: Box::default(),
            tallies: Vec::new(),
            grouping: None,
            offset: 0,
            limit: 0,
            count: true,
            counts_variants: false,
        }
    }

    /// How many hits each shard must rank.
    pub fn hits_to_rank(&self) -> usize {
        if self.limit == 0 { 0 } else { self.offset + self.limit }
    }

    /// Whether its matches have scores.
    pub fn is_scored(&self) -> bool {
        self.tiered.is_some() || !self.clauses.is_empty() || !self.constants.is_empty()
    }

    /// Whether a document matches exactly when it holds one of the clauses.
    pub fn matches_any_clause(&self) -> bool {
        let parts = match &self.text {
            Condition::Or(parts) => parts.as_slice(),
            other => std::slice::from_ref(other),
        };
        let is_clause = |(part, clause): (&Condition, &Clause)| matches!(part, Condition::Words(words) if *words == clause.words);
        self.filter.is_all()
            && parts.len() == self.clauses.len()
            && parts.iter().zip(&self.clauses).all(is_clause)
    }

    /// All that it asks of a match, as one condition.
    pub fn matching(&self) -> Condition {
        let tiered = self
            .tiered
            .iter()
            .filter(|tiered| tiered.selects)
            .map(|tiered| Condition::Tiered(tiered.clone().into()));
        Condition::and(tiered.chain([self.text.clone(), self.filter.clone()]))
    }

    /// Whether one step of it could hold a core too long.
    pub fn is_heavy(&self) -> bool {
        let sorting = |key: &SortKey| match &key.source {
            SortSource::Rules(rules) => rules.iter().map(|(condition, _)| condition.weight()).sum(),
            SortSource::Formula(formula) => formula.weight(),
            _ => 0,
        };
        let weight = self.text.weight()
            + self.filter.weight()
            + self.tiered.as_ref().map_or(0, Tiered::weight)
            + self.sort.iter().map(sorting).sum::<usize>()
            + self.tallies.len();
        weight > Self::MAX_LIGHT_WEIGHT || self.hits_to_rank() > 2000 || self.counts_variants
    }
}
