//! What one part of a collection found, and how two such results become one. Segments, shards and
//! whatever else divides a collection all merge this way.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use smallvec::SmallVec;

use super::facets::FacetCounts;
use super::groups::{Group, Groups};
use crate::index::DocOrdinal;
use crate::query::{Buckets, Plan, SortKey, SortSource};
use crate::schema::Scalar;

/// A hit's sort keys and stamp as bytes. The lesser comes first, wherever each hit was found.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OrderKey(SmallVec<[u8; 32]>);

impl OrderKey {
    /// Stands before a field's value. A missing one is a lesser or a greater byte, alone.
    pub const HAS_VALUE: u8 = 1;
    const NUMBER_BYTES: usize = 8;

    /// Appends a key. No key may be the beginning of another of its kind.
    #[inline]
    pub fn push(&mut self, key: &[u8], descending: bool) {
        let start = self.0.len();
        self.0.extend_from_slice(key);
        if descending {
            self.0[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes of the key at `index`, which must be a number.
    fn number_at(&self, sort: &[SortKey], index: usize) -> Range<usize> {
        let start = sort[..index].iter().fold(0, |start, key| match key.final_source() {
            SortSource::Field(..) if self.0[start] != Self::HAS_VALUE => start + 1,
            SortSource::Field(_, Scalar::String) => {
                let closing = if key.descending { u8::MAX } else { 0 };
                start + 1 + self.0[start..].iter().take_while(|&&byte| byte != closing).count()
            }
            SortSource::Field(..) => start + 1 + Self::NUMBER_BYTES,
            _ => start + Self::NUMBER_BYTES,
        });
        start..start + Self::NUMBER_BYTES
    }

    fn set_number(&mut self, sort: &[SortKey], index: usize, number: u64) {
        let bytes = self.number_at(sort, index);
        self.0[bytes].copy_from_slice(&(if sort[index].descending { !number } else { number }).to_be_bytes());
    }
}

/// A document that made the page of some part.
#[derive(Clone, Debug)]
pub struct Hit {
    pub(super) order: OrderKey,
    /// The integer text score, or 0 if there is no text.
    pub score: u64,
    /// The slice that holds it, as numbered by [`Partial::assign_to`].
    pub part: u32,
    /// Its segment's place in that slice.
    pub segment: u32,
    /// Its place in that segment.
    pub doc: DocOrdinal,
    /// Its place from 1 among the search's pins, or 0 if it was ranked.
    pub pin: u32,
}

impl Hit {
    /// Its place in the plan's order. A cursor is made of this.
    pub fn order(&self) -> &[u8] {
        self.order.bytes()
    }

    /// Replaces the key at `index`, which must be a number.
    pub fn set_key(&mut self, sort: &[SortKey], index: usize, number: u64) {
        self.order.set_number(sort, index, number);
    }

    /// Its sort keys alone, without the tie-break.
    pub fn keys(&self) -> &[u8] {
        &self.order.0[..self.order.0.len() - OrderKey::NUMBER_BYTES]
    }
}

pub(super) fn merge_hits(hits: &mut Vec<Hit>, mut others: Vec<Hit>, limit: usize) {
    // Among many shards or segments, most have nothing to add.
    if let Some(last) = hits.last().filter(|_| hits.len() >= limit) {
        others.truncate(others.partition_point(|other| other.order < last.order));
    }
    if hits.is_empty() {
        *hits = others;
    } else if !others.is_empty() {
        let count = limit.min(hits.len() + others.len());
        let mut own = std::mem::replace(hits, Vec::with_capacity(count)).into_iter();
        let mut others = others.into_iter();
        let next = || match (own.as_slice().first(), others.as_slice().first()) {
            (Some(hit), Some(other)) if other.order < hit.order => others.next(),
            _ => own.next().or_else(|| others.next()),
        };
        hits.extend(std::iter::from_fn(next).take(count));
    }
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
    /// Every value of each of the plan's tallied fields. None is dropped early, so merged counts are exact.
    pub tallies: Vec<FacetCounts>,
    pub(super) groups: Groups,
    /// If the plan asks: for a word's place, a cost and a variant, the matches that hold it.
    pub variants: BTreeMap<(usize, u8, Box<str>), u64>,
    /// Whether time ran out before every document was seen.
    pub is_cut_off: bool,
}

impl Partial {
    /// Every hit, in a group or not.
    pub fn all_hits(&mut self) -> impl Iterator<Item = &mut Hit> {
        self.hits.iter_mut().chain(self.groups.values_mut().flat_map(|group| &mut group.hits))
    }

    /// Marks the hits as those of one slice among several.
    pub fn assign_to(&mut self, part: u32) {
        self.all_hits().for_each(|hit| hit.part = part);
    }

    /// The entries that a merge with it must walk.
    pub fn size(&self) -> usize {
        self.hits.len()
            + 4 * self.groups.len()
            + self.variants.len()
            + self.tallies.iter().map(FacetCounts::len).sum::<usize>()
    }

    /// The number of matches, or if the plan has groups of those.
    pub fn rows_found(&self, plan: &Plan) -> u64 {
        if plan.grouping.is_some() { self.groups.len() as u64 } else { self.found }
    }

    /// Adds the result over other documents.
    pub fn merge(&mut self, mut other: Self, plan: &Plan) {
        self.found += other.found;
        self.out_of += other.out_of;
        self.is_cut_off |= other.is_cut_off;
        merge_hits(&mut self.hits, other.hits, plan.hits_to_rank());
        self.tallies.resize_with(plan.tallies.len(), FacetCounts::default);
        self.tallies.iter_mut().zip(other.tallies).for_each(|(own, other)| own.merge(other));
        if self.groups.len() < other.groups.len() {
            std::mem::swap(&mut self.groups, &mut other.groups);
        }
        for (name, group) in other.groups {
            match self.groups.entry(name) {
                Entry::Occupied(own) => {
                    own.into_mut().merge(group, plan.grouping.as_ref().map_or(0, |grouping| grouping.limit))
                }
                Entry::Vacant(place) => _ = place.insert(group),
            }
        }
        other
            .variants
            .into_iter()
            .for_each(|(variant, count)| *self.variants.entry(variant).or_default() += count);
    }

    /// Adds the result over the pinned documents. Their hits go ahead of the ranked ones, in the order of
    /// their pins, and so does each within its group.
    pub fn add_pinned(&mut self, mut pinned: Self, plan: &Plan) {
        self.found += pinned.found;
        self.is_cut_off |= pinned.is_cut_off;
        self.tallies.iter_mut().zip(pinned.tallies).for_each(|(own, other)| own.merge(other));
        pinned.hits.sort_unstable_by_key(|hit| hit.pin);
        self.hits.splice(..0, pinned.hits);
        for (name, mut group) in pinned.groups {
            group.hits.sort_unstable_by_key(|hit| hit.pin);
            if let Some(mut ranked) = self.groups.remove(&name) {
                let hits = std::mem::take(&mut group.hits)
                    .into_iter()
                    .chain(std::mem::take(&mut ranked.hits))
                    .collect();
                group.merge(ranked, 0);
                group.hits = hits;
            }
            group.hits.truncate(plan.grouping.as_ref().map_or(0, |grouping| grouping.limit));
            self.groups.insert(name, group);
        }
    }

    /// Every group, in no order.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values()
    }

    /// Takes the groups that the plan ranks, in the order of their best hits, after the pinned ones.
    pub fn take_best_groups(&mut self, plan: &Plan) -> Vec<Group> {
        let (mut pinned, mut groups): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.groups).into_values().partition(|group| group.hits[0].pin > 0);
        pinned.sort_unstable_by_key(|group| group.hits[0].pin);
        if let Some(index) = plan.sort.iter().position(|key| matches!(key.source, SortSource::GroupSize)) {
            groups
                .iter_mut()
                .for_each(|group| group.hits[0].order.set_number(&plan.sort, index, group.found));
        }
        groups.retain(|group| plan.after.as_deref().is_none_or(|cursor| group.hits[0].order() > cursor));
        let order = |a: &Group, b: &Group| a.hits[0].order.cmp(&b.hits[0].order);
        if plan.hits_to_rank() < groups.len() {
            groups.select_nth_unstable_by(plan.hits_to_rank(), order);
            groups.truncate(plan.hits_to_rank());
        }
        groups.sort_unstable_by(order);
        groups.splice(..0, pinned);
        groups
    }
}

impl Hit {
    /// Gives the best of `ranked`, a block at a time, the score of the block's first, and sorts those again.
    pub fn sort_in_buckets<T>(
        ranked: &mut [T],
        hit: fn(&mut T) -> &mut Self,
        buckets: Buckets,
        sort: &[SortKey],
    ) {
        let Some(index) = sort.iter().position(SortKey::is_score) else { return };
        let best = ranked.len().min(Buckets::HITS);
        for block in ranked[..best].chunks_mut(buckets.size(best).max(1)) {
            let score = hit(&mut block[0]).score;
            block.iter_mut().for_each(|each| hit(each).order.set_number(sort, index, score));
        }
        let mut places: Vec<_> =
            ranked[..best].iter_mut().map(|each| hit(each).order.clone()).zip(0..).collect();
        places.sort_unstable();
        for at in 0..best {
            // Each earlier swap moved a hit to where the one that replaced it had been.
            let mut from = places[at].1;
            while from < at {
                from = places[from].1;
            }
            ranked.swap(at, from);
        }
    }
}
