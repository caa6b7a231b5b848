//! Puts matches with equal values together. Every group is kept, so that merged counts are exact.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::facets::{FacetCounts, for_each_counted};
use super::keys::{Entry, Keys, doc_of};
use super::partial::{Hit, merge_hits};
use super::values::Located;
use crate::index::{Column, DocOrdinal, Segment};
use crate::query::{Grouping, Plan};
use crate::schema::Scalar;
use crate::schema::value::string_key;

/// A tallied field's column; and a group's place with an ordinal, once for each document.
type Tally<'a> = (Option<&'a Column>, Vec<(u32, u32)>);

/// The matches that share their values.
#[derive(Debug, Default)]
pub struct Group {
    /// How many they are.
    pub found: u64,
    /// The best of them, best first. Never empty.
    pub hits: Vec<Hit>,
    /// Their values of each of the plan's tallied fields.
    pub tallies: Vec<FacetCounts>,
}

impl Group {
    pub(super) fn merge(&mut self, other: Self, limit: usize) {
        self.found += other.found;
        merge_hits(&mut self.hits, other.hits, limit);
        self.tallies.iter_mut().zip(other.tallies).for_each(|(own, other)| own.merge(other));
    }
}

/// Groups by their values, with letter case folded.
pub(super) type Groups = HashMap<Box<[u8]>, Group>;

#[derive(Default)]
struct OpenGroup {
    found: u64,
    best: SmallVec<[Entry; 3]>,
}

/// Groups one segment's matches.
pub(super) struct Grouper<'a> {
    segment: &'a Segment,
    grouping: &'a Grouping,
    keys: Keys<'a>,
    columns: Vec<Option<&'a Column>>,
    /// For each field, a document's ordinals and then a 0.
    places: HashMap<SmallVec<[u32; 4]>, u32>,
    /// In place of `places` for one field with one value of few: by ordinal, a group's place plus one.
    places_by_ordinal: Vec<u32>,
    groups: Vec<OpenGroup>,
    tallies: Vec<Tally<'a>>,
    entries: Vec<Entry>,
    owners: Vec<u32>,
}

impl<'a> Grouper<'a> {
    pub fn new(segment: &'a Segment, plan: &Plan, grouping: &'a Grouping, keys: Keys<'a>) -> Self {
        let columns: Vec<_> = grouping.fields.iter().map(|(field, _)| segment.column(*field)).collect();
        let places_by_ordinal = match *columns {
            [Some(column)] if !column.is_multi() && column.value_count() <= 1 << 16 => {
                vec![0; column.value_count() as usize + 1]
            }
            _ => Vec::new(),
        };
        let tallies = plan.tallies.iter().map(|&field| (segment.column(field), Vec::new())).collect();
        let (places, groups, entries, owners) = Default::default();
        Self { segment, grouping, keys, columns, places, places_by_ordinal, groups, tallies, entries, owners }
    }

    fn find_owners(&mut self, docs: &[DocOrdinal]) {
        self.owners.clear();
        let (groups, joins_missing) = (&mut self.groups, self.grouping.joins_missing);
        let mut open = || {
            groups.push(OpenGroup::default());
            groups.len() as u32 - 1
        };
        if let Some(column) =
            self.columns.first().copied().flatten().filter(|_| !self.places_by_ordinal.is_empty())
        {
            return column.for_each_ordinal(docs, |_, ordinal| {
                let place = &mut self.places_by_ordinal[column.group(ordinal) as usize];
                if *place == 0 || (ordinal == 0 && !joins_missing) {
                    *place = open() + 1;
                }
                self.owners.push(*place - 1);
            });
        }
        for &doc in docs {
            let mut key = SmallVec::new();
            for column in &self.columns {
                if let Some(column) = column {
                    key.extend(column.listed(doc).map(|ordinal| column.group(ordinal)));
                }
                key.push(0);
            }
            let is_alone = !joins_missing && key.len() == self.columns.len();
            self.owners.push(if is_alone {
                open()
            } else {
                *self.places.entry(key).or_insert_with(&mut open)
            });
        }
    }

    /// Takes matches. `scores` may be empty if no key needs them.
    pub fn collect(&mut self, docs: &[DocOrdinal], scores: &[u64]) {
        self.find_owners(docs);
        self.keys.entries(docs, scores, &mut self.entries);
        for (entry, &owner) in self.entries.iter().zip(&self.owners) {
            let OpenGroup { found, best } = &mut self.groups[owner as usize];
            *found += 1;
            if best.get(self.grouping.limit - 1).is_none_or(|worst| entry > worst) {
                best.truncate(self.grouping.limit - 1);
                best.insert(best.partition_point(|other| other > entry), *entry);
            }
        }
        for (column, pairs) in &mut self.tallies {
            column.inspect(|column| {
                for_each_counted(column, docs, |at, ordinal| pairs.push((self.owners[at], ordinal)))
            });
        }
    }

    pub fn finish(mut self) -> Groups {
        let group = |open: &OpenGroup| {
            let (hits, tallies) = (
                open.best.iter().map(|entry| self.keys.hit(entry)).collect(),
                vec![FacetCounts::default(); self.tallies.len()],
            );
            (
                group_name(Located { segment: self.segment, doc: doc_of(&open.best[0]) }, self.grouping),
                Group { found: open.found, hits, tallies },
            )
        };
        let mut groups: Vec<_> = self.groups.iter().map(group).collect();
        for (at, (column, pairs)) in self.tallies.iter_mut().enumerate() {
            let Some(column) = column else { continue };
            pairs.sort_unstable();
            for run in pairs.chunk_by(|a, b| a == b).filter(|run| run[0].1 != 0) {
                groups[run[0].0 as usize].1.tallies[at].push(column.value(run[0].1), run.len() as u64);
            }
        }
        groups.into_iter().collect()
    }
}

/// What the documents of one group, and no others of their collection, have in common.
pub fn group_name(located: Located<'_>, grouping: &Grouping) -> Box<[u8]> {
    let mut name = Vec::new();
    for &(field, scalar) in &grouping.fields {
        for value in located.listed(field) {
            name.push(1);
            name.extend_from_slice(if scalar == Scalar::String { string_key(value) } else { value });
        }
        name.push(0);
    }
    if !grouping.joins_missing && name.len() == grouping.fields.len() {
        name.extend(located.segment.stored().stamp(located.doc).0.to_be_bytes());
    }
    name.into()
}
