//! Sort keys within one segment, where each is a number: greater for a better hit.
//!
//! Only the winners' numbers are turned into bytes that other segments can compare.

use smallvec::SmallVec;

use super::matcher::Matcher;
use super::partial::{Hit, OrderKey};
use super::values::{Located, SORTED_PER_METER, meters, number};
use crate::budget::Interrupt;
use crate::index::{Column, DocOrdinal, DocSet, LiveSegment, OrdinalSet};
use crate::query::{SortKey, SortSource};
use crate::schema::Scalar;
use crate::schema::geo::Area;
use crate::schema::value::{encode_float, string_key};
use crate::simd::SimdLevel;

/// A document's rank on each key, then its ordinal inverted, so that the newer wins a tie.
pub(super) type Entry = [u64; SortKey::MAX + 1];

#[inline(always)]
pub(super) fn doc_of(entry: &Entry) -> DocOrdinal {
    DocOrdinal(!entry[SortKey::MAX] as u32)
}

struct Key<'a> {
    sort: &'a SortKey,
    /// The column of a field or a distance, if some document has a value.
    column: Option<&'a Column>,
    /// The rules that could match here, last first.
    rules: Vec<(Matcher<'a>, i32)>,
}

/// The rank of a number that is not 0 or `u64::MAX`, which are kept for missing values. Applied to a
/// rank, gives the number back.
#[inline(always)]
fn directed(sort: &SortKey, number: u64) -> u64 {
    if sort.descending { number } else { !number }
}

pub(super) fn missing(sort: &SortKey) -> u64 {
    if sort.missing_first { u64::MAX } else { 0 }
}

pub(super) struct Keys<'a> {
    live: &'a LiveSegment,
    level: SimdLevel,
    keys: SmallVec<[Key<'a>; SortKey::MAX]>,
    /// What one unit of the integer score is to a formula.
    score_unit: f64,
}

impl<'a> Keys<'a> {
    pub fn new(live: &'a LiveSegment, sort: &'a [SortKey], score_unit: f64, level: SimdLevel) -> Self {
        let key = |sort: &'a SortKey| {
            let mut key = Key { sort, column: None, rules: Vec::new() };
            match &sort.source {
                SortSource::Field(field, _) => key.column = live.segment.column(*field),
                SortSource::Distance(distance) => key.column = live.segment.column(distance.field),
                SortSource::Rules(rules) => {
                    key.rules.extend(rules.iter().rev().filter_map(|(condition, score)| {
                        Some((Matcher::new(live, condition, level, Interrupt::NEVER)?, *score))
                    }));
                }
                _ => {}
            }
            key
        };
        Self { live, level, keys: sort.iter().map(key).collect(), score_unit }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether a key can be known without the score.
    pub fn is_unscored(&self, index: usize) -> bool {
        self.keys.get(index).is_some_and(|key| !key.sort.is_score() && !key.sort.computes_with_score())
    }

    /// Whether the order is the documents' own.
    pub fn is_newest_first(&self) -> bool {
        self.keys
            .first()
            .is_none_or(|key| matches!(key.sort.source, SortSource::Stamp) && key.sort.descending)
    }

    /// Calls `visit` with each document's place in `docs`, which increase within one span, and its rank.
    #[inline(always)]
    pub fn for_each_rank<S: Copy + Into<u64>>(
        &mut self,
        index: usize,
        docs: &[DocOrdinal],
        scores: &[S],
        mut visit: impl FnMut(usize, u64),
    ) {
        let sort = self.keys[index].sort;
        match (&sort.source, self.keys[index].column) {
            (SortSource::Score, _) => {
                scores.iter().enumerate().for_each(|(at, &score)| visit(at, directed(sort, score.into())))
            }
            (SortSource::Stamp, _) => {
                docs.iter().enumerate().for_each(|(at, doc)| visit(at, directed(sort, (!doc.0).into())))
            }
            (SortSource::Field(..), Some(column)) => column.for_each_ordinal(docs, |at, ordinal| {
                visit(
                    at,
                    if ordinal == 0 { missing(sort) } else { directed(sort, column.group(ordinal).into()) },
                );
            }),
            _ => {
                let numbers =
                    self.computed(index, docs, &|at| scores.get(at).map_or(0, |&score| score.into()));
                numbers.into_iter().enumerate().for_each(|(at, number)| {
                    visit(at, number.map_or(missing(sort), |number| directed(sort, number)))
                });
            }
        }
    }

    /// A key that is the same number in every segment.
    fn computed(
        &mut self,
        index: usize,
        docs: &[DocOrdinal],
        score: &dyn Fn(usize) -> u64,
    ) -> Vec<Option<u64>> {
        let (segment, Key { sort, column, rules }) = (&*self.live.segment, &mut self.keys[index]);
        let each = |number: &dyn Fn(usize, DocOrdinal) -> Option<u64>| {
            docs.iter().enumerate().map(|(at, &doc)| number(at, doc)).collect()
        };
        match &sort.source {
            SortSource::Distance(distance) => each(&|_, doc| {
                let meters = meters((*column)?, doc, distance.from)?;
                Some(
                    1 + if meters < distance.exclude_meters {
                        0
                    } else {
                        meters.next_multiple_of(distance.precision_meters)
                    },
                )
            }),
            SortSource::Formula(formula) => each(&|at, doc| {
                let field = |field, scalar| {
                    Located { segment, doc }
                        .encoded(field)
                        .next()
                        .map_or(f64::NAN, |value| number(scalar, value))
                };
                let result = formula.evaluate(score(at) as f64 * self.score_unit, &field);
                (!result.is_nan()).then(|| u64::from_be_bytes(encode_float(result)))
            }),
            SortSource::Random(seed) => each(&|_, doc| {
                Some(xxhash_rust::xxh3::xxh3_64_with_seed(segment.stored().id(doc), *seed) / 2 + 1)
            }),
            SortSource::Joined(joined) => each(&|_, doc| {
                let mut best = None;
                Located { segment, doc }.for_each_key(&joined.link.own, |key| {
                    best = best.max(joined.ranks.by_key.get(key).copied())
                });
                best.map(|rank| directed(sort, rank))
            }),
            SortSource::Rules(_) => {
                let number = |score: i32| Some((i64::from(score) + (1 << 32)) as u64);
                let (mut numbers, mut scratch) = (vec![number(0); docs.len()], DocSet::new(self.level));
                for (matcher, score) in rules {
                    matcher.for_each_among(docs, &mut scratch, |at| numbers[at] = number(*score));
                }
                numbers
            }
            _ => vec![None; docs.len()],
        }
    }

    /// Makes `entries` those of `docs`. `scores` may be empty if no key needs them.
    #[inline]
    pub fn entries<S: Copy + Into<u64>>(
        &mut self,
        docs: &[DocOrdinal],
        scores: &[S],
        entries: &mut Vec<Entry>,
    ) {
        entries.clear();
        entries.extend(docs.iter().map(|doc| [0, 0, 0, !u64::from(doc.0)]));
        (0..self.keys.len())
            .for_each(|key| self.for_each_rank(key, docs, scores, |at, rank| entries[at][key] = rank));
    }

    /// Drops from `set` documents whose rank on a key is below `floor`, as far as one scan of a column can.
    pub fn drop_below(&self, index: usize, floor: u64, set: &mut DocSet) {
        let Some((sort, column)) =
            self.keys.get(index).filter(|_| floor > 0).and_then(|key| Some((key.sort, key.column?)))
        else {
            return;
        };
        let past_last = column.value_count() + 1;
        let (range, wanted) = match &sort.source {
            SortSource::Distance(distance) if !sort.descending && !sort.missing_first => {
                let farthest = (!floor).max(distance.exclude_meters).min(u32::MAX.into());
                let [south, north] = Area::circle(distance.from, (farthest as f64 + 1.0) / SORTED_PER_METER)
                    .band()
                    .map(std::ops::Bound::Included);
                let Some(OrdinalSet::Range(band)) = column.ordinals_in(&[(south, north)]) else {
                    return set.clear();
                };
                (band, true)
            }
            SortSource::Field(..) => {
                // The ordinals below `edge` are on one side of the floor, and the rest on the other.
                let mut edge = if sort.descending { floor } else { (!floor).saturating_add(1) }
                    .min(past_last.into()) as u32;
                while !sort.descending && edge < past_last && column.group(edge) != edge {
                    edge += 1;
                }
                // A range never holds the missing values, so which one is tested decides their fate.
                (
                    if sort.descending == sort.missing_first { 1..edge } else { edge..past_last },
                    !sort.missing_first,
                )
            }
            _ => return,
        };
        match (range.is_empty(), wanted) {
            (true, true) => set.clear(),
            (true, false) => {}
            (false, _) => column.narrow(self.level, &OrdinalSet::Range(range), set, wanted),
        }
    }

    /// Appends to `order` what `rank` stands for on a key.
    #[inline]
    pub fn push_key(&self, index: usize, rank: u64, doc: DocOrdinal, order: &mut OrderKey) {
        let Key { sort, column, .. } = &self.keys[index];
        match (&sort.source, column, rank != missing(sort)) {
            (SortSource::Stamp, ..) => order.push(&self.stamp(doc), sort.descending),
            (SortSource::Field(_, scalar), Some(column), true) => {
                let value = column.value(directed(sort, rank) as u32);
                order.push(&[OrderKey::HAS_VALUE], false);
                order
                    .push(if *scalar == Scalar::String { string_key(value) } else { value }, sort.descending);
            }
            (SortSource::Joined(joined), _, true) => {
                order.push(&joined.ranks.values[rank as usize - 1], false)
            }
            _ if matches!(sort.final_source(), SortSource::Field(..)) => {
                order.push(&[if sort.missing_first { 0 } else { 2 }], false)
            }
            _ => order.push(&rank.to_be_bytes(), true),
        }
    }

    /// Reads what [`Self::hit`] will. The loads are independent, so their misses overlap.
    pub fn touch_stamps(&self, docs: impl Iterator<Item = DocOrdinal>) {
        std::hint::black_box(docs.fold(0, |seen, doc| seen | self.stamp(doc)[0]));
    }

    fn stamp(&self, doc: DocOrdinal) -> [u8; 8] {
        self.live.segment.stored().stamp(doc).0.to_be_bytes()
    }

    /// The entry's hit, with a score if that is a key.
    pub fn hit(&self, entry: &Entry) -> Hit {
        let doc = doc_of(entry);
        let mut hit = Hit { order: OrderKey::default(), score: 0, part: 0, segment: 0, doc, pin: 0 };
        for (index, (Key { sort, .. }, &rank)) in self.keys.iter().zip(entry).enumerate() {
            self.push_key(index, rank, doc, &mut hit.order);
            hit.score = if sort.is_score() { directed(sort, rank) } else { hit.score };
        }
        hit.order.push(&self.stamp(doc), true);
        hit
    }

    /// With the documents' own order, the first that comes after a cursor.
    pub fn first_after(&self, cursor: &[u8]) -> u32 {
        let stamp = cursor.last_chunk().map_or(0, |bytes| !u64::from_be_bytes(*bytes));
        self.live.segment.stored().count_newer_than(crate::schema::Stamp(stamp.saturating_sub(1)))
    }
}
