//! What one part of a collection found, and how two such results become one. Segments, shards and
//! whatever else divides a collection all merge this way.

use smallvec::SmallVec;

use super::facets::FacetCounts;
use crate::index::DocOrdinal;
use crate::query::Plan;

/// A hit's sort keys and stamp as bytes. The lesser comes first, wherever each hit was found.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OrderKey(SmallVec<[u8; 32]>);

impl OrderKey {
    /// Appends a key. No key may be the beginning of another of its kind.
    #[inline]
    pub fn push(&mut self, key: &[u8], descending: bool) {
        let start = self.0.len();
        self.0.extend_from_slice(key);
        if descending {
            self.0[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// A document that made the page of some part.
#[derive(Clone, Debug)]
pub struct Hit {
    pub(super) order: OrderKey,
    /// The integer text score, or 0 if there is no text.
    pub score: u32,
    /// The slice that holds it, as numbered by [`Partial::assign_to`].
    pub part: u32,
    /// Its segment's place in that slice.
    pub segment: u32,
    /// Its place in that segment.
    pub doc: DocOrdinal,
}

/// A plan's result over some of the documents.
#[derive(Debug, Default)]
pub struct Partial {
    /// The matches, if the plan counts them.
    pub found: u64,
    /// The documents that were searched.
    pub out_of: u64,
    /// Best first, from the first page on.
    pub hits: Vec<Hit>,
    /// Every value of each of the plan's facets. None is dropped early, so merged counts are exact.
    pub(super) facets: Vec<FacetCounts>,
    /// Whether time ran out before every document was seen.
    pub is_cut_off: bool,
}

impl Partial {
    /// Marks the hits as those of one slice among several.
    pub fn assign_to(&mut self, part: u32) {
        self.hits.iter_mut().for_each(|hit| hit.part = part);
    }

    /// The entries that a merge with it must walk.
    pub fn size(&self) -> usize {
        self.hits.len() + self.facets.iter().map(FacetCounts::len).sum::<usize>()
    }

    /// Adds the result over other documents.
    pub fn merge(&mut self, other: Self, plan: &Plan) {
        self.found += other.found;
        self.out_of += other.out_of;
        self.is_cut_off |= other.is_cut_off;
        if self.hits.is_empty() {
            self.hits = other.hits;
        } else if !other.hits.is_empty() {
            let count = plan.hits_to_rank().min(self.hits.len() + other.hits.len());
            let mut own = std::mem::replace(&mut self.hits, Vec::with_capacity(count)).into_iter();
            let mut others = other.hits.into_iter();
            let next = || match (own.as_slice().first(), others.as_slice().first()) {
                (Some(hit), Some(other)) if other.order < hit.order => others.next(),
                _ => own.next().or_else(|| others.next()),
            };
            self.hits.extend(std::iter::from_fn(next).take(count));
        }
        self.facets.resize_with(plan.facets.len(), FacetCounts::default);
        for (own, other) in self.facets.iter_mut().zip(other.facets) {
            own.merge(other);
        }
    }
}
