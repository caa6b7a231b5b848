//! Ordinal columns: a field's distinct values in order, and for each document their numbers.
//!
//! Filters, sorts and facets of every type work on those numbers, and look at a value only at the
//! edges. Ordinal 0 means "no value"; the values are numbered from 1. A number takes 1, 2 or 4
//! bytes, so that a range filter is a plain vector comparison.

mod count;

use std::ops::{Bound, Range};

use bytes::Bytes;
use fearless_simd::prelude::*;
use fearless_simd::u32x8;
use serde::{Deserialize, Serialize};

use super::doc_set::{DocOrdinal, DocSet, has_bit, nonzero_words, set_bit};
use super::output::{Array, Output, Section};
use super::packing::{WINDOW_BITS, low_bits, window};
use super::table::{Table, TableSections, TableWriter};
use crate::ranges::coalesce;
use crate::schema::value::string_key;
use crate::schema::{Element, Field, Scalar};
use crate::simd::{SimdLevel, with_simd};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct ColumnSections {
    values: TableSections,
    groups: Option<Section>,
    starts: Option<Section>,
    ordinals: Section,
    elements: Option<Section>,
    /// Its starts, then its ordinals.
    listing: Option<(Section, Section)>,
}

impl ColumnSections {
    pub fn whole(self) -> Section {
        let last = self.listing.map(|(_, ordinals)| ordinals).or(self.elements).unwrap_or(self.ordinals);
        self.values.whole().through(last)
    }
}

fn ordinal_bytes(value_count: usize) -> usize {
    match value_count {
        0..=0xff => 1,
        0x100..=0xffff => 2,
        _ => 4,
    }
}

#[inline]
fn push_ordinal(ordinals: &mut Vec<u8>, ordinal: u32, width: usize) {
    let end = ordinals.len() + width;
    ordinals.extend_from_slice(&ordinal.to_le_bytes());
    ordinals.truncate(end);
}

/// Takes every value in order, then every document in order.
#[derive(Debug)]
pub(super) struct ColumnWriter {
    is_string: bool,
    values: TableWriter,
    groups: Vec<u32>,
    has_variants: bool,
    starts: Option<Vec<u32>>,
    ordinals: Vec<u8>,
    elements: Option<Vec<u32>>,
    listing: Option<(Vec<u32>, Vec<u8>)>,
}

impl ColumnWriter {
    pub fn new(field: &Field, is_multi: bool, has_elements: bool) -> Self {
        Self {
            is_string: field.kind.scalar == Scalar::String,
            listing: (field.facet && is_multi).then(|| (vec![0], Vec::new())),
            values: TableWriter::default(),
            groups: vec![0],
            has_variants: false,
            starts: (is_multi || has_elements).then(|| vec![0]),
            elements: has_elements.then(Vec::new),
            ordinals: Vec::new(),
        }
    }

    /// Adds a value that sorts after all before it, and returns its ordinal.
    pub fn push_value(&mut self, value: &[u8]) -> u32 {
        let ordinal = self.values.len() as u32 + 1;
        let is_variant =
            self.is_string && self.values.last().is_some_and(|last| last.starts_with(string_key(value)));
        self.has_variants |= is_variant;
        self.groups.push(if is_variant { self.groups[ordinal as usize - 1] } else { ordinal });
        self.values.push(value);
        ordinal
    }

    /// Notes the next document's ordinals as it lists them, for [`Column::listed`].
    #[inline]
    pub fn push_listed(&mut self, listed: impl Iterator<Item = u32>) {
        let Some((starts, ordinals)) = &mut self.listing else { return };
        let width = ordinal_bytes(self.values.len());
        listed.for_each(|ordinal| push_ordinal(ordinals, ordinal, width));
        starts.push((ordinals.len() / width) as u32);
    }

    /// Adds the next document, with its ordinals in increasing order, each with its element.
    #[inline]
    pub fn push_doc(&mut self, ordinals: &[(u32, Element)]) {
        let width = ordinal_bytes(self.values.len());
        let ordinals =
            if self.starts.is_none() && ordinals.is_empty() { &[(0, Element::NONE)] } else { ordinals };
        if let Some(elements) = &mut self.elements {
            elements.extend(ordinals.iter().map(|(_, element)| element.0));
        }
        ordinals.iter().for_each(|&(ordinal, _)| push_ordinal(&mut self.ordinals, ordinal, width));
        if let Some(starts) = &mut self.starts {
            starts.push(starts[starts.len() - 1] + ordinals.len() as u32);
        }
    }

    /// Writes the column, unless it has no value.
    pub fn finish(mut self, output: &mut Output) -> Option<ColumnSections> {
        if self.values.len() == 0 {
            return None;
        }
        // Filters compare 64 documents at a time.
        let padded = self.ordinals.len().next_multiple_of(64 * ordinal_bytes(self.values.len()));
        self.ordinals.resize(padded, 0);
        Some(ColumnSections {
            values: self.values.finish(output),
            groups: self.has_variants.then(|| output.array(self.groups)),
            starts: self.starts.map(|starts| output.array(starts)),
            ordinals: output.array(self.ordinals),
            elements: self.elements.map(|elements| output.array(elements)),
            listing: self.listing.map(|(starts, ordinals)| (output.array(starts), output.array(ordinals))),
        })
    }
}

#[derive(Debug)]
enum Ordinals {
    Bytes(Array<u8>),
    Halves(Array<u16>),
    Words(Array<u32>),
}

impl Ordinals {
    /// A document's ordinals other than 0, each after its place.
    #[inline]
    fn of(&self, starts: Option<&[u32]>, doc: DocOrdinal) -> impl Iterator<Item = (usize, u32)> {
        let places = match starts {
            None => doc.index()..doc.index() + 1,
            Some(starts) => starts[doc.index()] as usize..starts[doc.index() + 1] as usize,
        };
        let ordinal = move |at: usize| match self {
            Self::Bytes(array) => widen(array[at]),
            Self::Halves(array) => widen(array[at]),
            Self::Words(array) => array[at],
        };
        places.map(move |at| (at, ordinal(at))).filter(|(_, ordinal)| *ordinal != 0)
    }
}

/// Compiles `$body` for each width, with `$ordinals` bound to the slice.
macro_rules! with_ordinals {
    ($column:expr, $ordinals:ident => $body:expr) => {
        match &$column.ordinals {
            Ordinals::Bytes(array) => {
                let $ordinals: &[u8] = array;
                $body
            }
            Ordinals::Halves(array) => {
                let $ordinals: &[u16] = array;
                $body
            }
            Ordinals::Words(array) => {
                let $ordinals: &[u32] = array;
                $body
            }
        }
    };
}

#[inline(always)]
fn widen(ordinal: impl Into<u32>) -> u32 {
    ordinal.into()
}

/// Each document's ordinals in its own order, repeats included.
#[derive(Debug)]
struct Listing {
    starts: Array<u32>,
    ordinals: Ordinals,
}

/// The ordinals that a filter accepts in one column. Never holds 0.
#[derive(Clone, Debug)]
pub enum OrdinalSet {
    /// Neighbouring values.
    Range(Range<u32>),
    /// A bit for each ordinal.
    Bits(Vec<u64>),
}

impl OrdinalSet {
    /// Whether it holds `ordinal`.
    #[inline(always)]
    pub fn contains(&self, ordinal: u32) -> bool {
        match self {
            Self::Range(range) => ordinal.wrapping_sub(range.start) < range.end - range.start,
            Self::Bits(words) => has_bit(words, ordinal),
        }
    }

    /// The number of ordinals.
    pub fn count(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Bits(words) => words.iter().map(|word| word.count_ones() as usize).sum(),
        }
    }
}

/// One field's values in one segment.
#[derive(Debug)]
pub struct Column {
    values: Table,
    /// For each ordinal, the first that differs from it only in letter case. Absent if none does.
    groups: Option<Array<u32>>,
    /// Where each document's ordinals begin, if any document has several.
    starts: Option<Array<u32>>,
    ordinals: Ordinals,
    /// Beside each ordinal, the object in an array that it came from.
    elements: Option<Array<u32>>,
    /// For a facet in which some document has several values, since their order names its group.
    listing: Option<Listing>,
}

impl Column {
    pub(super) fn open(sections: ColumnSections, segment: &Bytes) -> Option<Self> {
        let optional =
            |section: Option<Section>| section.map_or(Some(None), |section| section.array(segment).map(Some));
        let values = Table::open(sections.values, segment)?;
        let width = ordinal_bytes(values.len());
        let ordinals = |section: Section| match width {
            1 => section.array(segment).map(Ordinals::Bytes),
            2 => section.array(segment).map(Ordinals::Halves),
            _ => section.array(segment).map(Ordinals::Words),
        };
        let listing = match sections.listing {
            Some((starts, listed)) => {
                Some(Listing { starts: starts.array(segment)?, ordinals: ordinals(listed)? })
            }
            None => None,
        };
        Some(Self {
            values,
            groups: optional(sections.groups)?,
            starts: optional(sections.starts)?,
            elements: optional(sections.elements)?,
            ordinals: ordinals(sections.ordinals)?,
            listing,
        })
    }

    /// The number of distinct values, which is also the highest ordinal.
    pub fn value_count(&self) -> u32 {
        self.values.len() as u32
    }

    /// The encoded value of an ordinal other than 0.
    #[inline]
    pub fn value(&self, ordinal: u32) -> &[u8] {
        self.values.get(ordinal as usize - 1)
    }

    /// The first ordinal whose value differs from this one's at most in letter case.
    #[inline(always)]
    pub fn group(&self, ordinal: u32) -> u32 {
        self.groups.as_ref().map_or(ordinal, |groups| groups[ordinal as usize])
    }

    /// Whether any document has several values.
    pub fn is_multi(&self) -> bool {
        self.starts.is_some()
    }

    pub(super) fn has_elements(&self) -> bool {
        self.elements.is_some()
    }

    /// A document's ordinals in increasing order, each with its element.
    #[inline]
    pub fn entries(&self, doc: DocOrdinal) -> impl Iterator<Item = (u32, Element)> {
        let element =
            |at: usize| self.elements.as_ref().map_or(Element::NONE, |elements| Element(elements[at]));
        self.ordinals.of(self.starts.as_deref(), doc).map(move |(at, ordinal)| (ordinal, element(at)))
    }

    /// A document's ordinals. Those of a facet come as it lists them, repeats included.
    #[inline]
    pub fn listed(&self, doc: DocOrdinal) -> impl Iterator<Item = u32> {
        let own = match &self.listing {
            Some(Listing { starts, ordinals }) => ordinals.of(Some(starts), doc),
            None => self.ordinals.of(self.starts.as_deref(), doc),
        };
        own.map(|(_, ordinal)| ordinal)
    }

    /// The ordinals of the values within any of `ranges`, unless there are none.
    pub fn ordinals_in<B: AsRef<[u8]>>(&self, ranges: &[(Bound<B>, Bound<B>)]) -> Option<OrdinalSet> {
        let after = |bound: &B, equal_too: bool| {
            let bound = bound.as_ref();
            self.values.partition_point(|value| value < bound || (equal_too && value == bound)) as u32 + 1
        };
        let ordinals = |(lower, upper): &(Bound<B>, Bound<B>)| {
            let start = match lower {
                Bound::Included(value) => after(value, false),
                Bound::Excluded(value) => after(value, true),
                Bound::Unbounded => 1,
            };
            start..match upper {
                Bound::Included(value) => after(value, true),
                Bound::Excluded(value) => after(value, false),
                Bound::Unbounded => self.value_count() + 1,
            }
        };
        let mut ranges: Vec<Range<u32>> =
            ranges.iter().map(ordinals).filter(|range| !range.is_empty()).collect();
        let kept = coalesce(&mut ranges);
        ranges.truncate(kept);
        if ranges.len() <= 1 {
            return ranges.pop().map(OrdinalSet::Range);
        }
        let mut words = vec![0; self.values.len() / 64 + 1];
        ranges.into_iter().flatten().for_each(|ordinal| set_bit(&mut words, ordinal));
        Some(OrdinalSet::Bits(words))
    }

    /// Calls `visit` with each document's place in `docs` and each of its ordinals, in increasing
    /// order. A document without a value may give ordinal 0.
    #[inline(always)]
    pub fn for_each_ordinal(&self, docs: &[DocOrdinal], mut visit: impl FnMut(usize, u32)) {
        with_ordinals!(self, ordinals => match self.starts.as_deref() {
            None => docs.iter().enumerate().for_each(|(at, doc)| visit(at, widen(ordinals[doc.index()]))),
            Some(starts) => for (at, doc) in docs.iter().enumerate() {
                for &ordinal in &ordinals[starts[doc.index()] as usize..starts[doc.index() + 1] as usize] {
                    visit(at, widen(ordinal));
                }
            },
        });
    }

    /// Keeps in `set` the documents with a value in `accepted`, or with `wanted` false the others.
    pub fn narrow(&self, level: SimdLevel, accepted: &OrdinalSet, set: &mut DocSet, wanted: bool) {
        let (first, end) = (set.span().start as usize, set.span().end as usize);
        if let Some(words) = set.bits_mut() {
            let Some(starts) = self.starts.as_deref() else {
                return with_simd!(level, simd => self.narrow_bits(simd, accepted, first, words, wanted));
            };
            // All of the span's values are compared at once, and each document then reads its bits.
            let base = starts[first] as usize / 64 * 64;
            let mut matched = vec![u64::MAX; (starts[end] as usize - base).div_ceil(64)];
            with_simd!(level, simd => self.narrow_bits(simd, accepted, base, &mut matched, true));
            matched.extend([0, 0]);
            let bytes: &[u8] = bytemuck::cast_slice(&matched);
            return set.retain(|_, doc| {
                any_bit(bytes, starts[doc.index()] as usize - base..starts[doc.index() + 1] as usize - base)
                    == wanted
            });
        }
        with_ordinals!(self, ordinals => match self.starts.as_deref() {
            None => set.retain(|_, doc| accepted.contains(widen(ordinals[doc.index()])) == wanted),
            Some(starts) => set.retain(|_, doc| {
                let own = &ordinals[starts[doc.index()] as usize..starts[doc.index() + 1] as usize];
                own.iter().any(|&ordinal| accepted.contains(widen(ordinal))) == wanted
            }),
        });
    }

    /// For each of `docs`, a bit for each element with a value in `accepted`. Elements from 31 up
    /// share the last bit.
    pub fn element_bits(
        &self,
        level: SimdLevel,
        accepted: &OrdinalSet,
        docs: &[DocOrdinal],
        bits: &mut Vec<u32>,
    ) {
        bits.clear();
        bits.resize(docs.len(), 0);
        let bit = |element: u32| 1 << element.min(31);
        let slowly = |doc| {
            let own = self.entries(doc).filter(|(ordinal, _)| accepted.contains(*ordinal));
            own.fold(0, |bits, (_, element)| bits | bit(element.0))
        };
        let (OrdinalSet::Range(range), Some(starts), Some(elements)) =
            (accepted, self.starts.as_deref(), self.elements.as_deref())
        else {
            return bits.iter_mut().zip(docs).for_each(|(bits, &doc)| *bits = slowly(doc));
        };
        with_simd!(level, simd => with_ordinals!(self, ordinals => for (bits, &doc) in bits.iter_mut().zip(docs) {
            let (start, count) = (starts[doc.index()] as usize, starts[doc.index() + 1] - starts[doc.index()]);
            *bits = match (ordinals[start..].first_chunk(), elements[start..].first_chunk()) {
                (Some(own), Some(elements)) if count <= 8 => few_element_bits(simd, own.map(widen), *elements, count, range),
                _ => slowly(doc),
            };
        }));
    }

    #[inline(always)]
    fn narrow_bits<S: Simd>(
        &self,
        simd: S,
        accepted: &OrdinalSet,
        first: usize,
        words: &mut [u64],
        wanted: bool,
    ) {
        let range = match accepted {
            OrdinalSet::Range(range) => range,
            OrdinalSet::Bits(bits) => {
                return with_ordinals!(self, all => look_up(&all[first..], bits, words, wanted));
            }
        };
        // The range fits the ordinals' width: it starts at 1 or above and ends with the last value.
        let (start, length) = (range.start, range.end - range.start);
        match &self.ordinals {
            Ordinals::Bytes(all) => {
                compare::<S, S::u8s>(simd, &all[first..], start as u8, length as u8, words, wanted)
            }
            Ordinals::Halves(all) => {
                compare::<S, S::u16s>(simd, &all[first..], start as u16, length as u16, words, wanted)
            }
            Ordinals::Words(all) => compare::<S, S::u32s>(simd, &all[first..], start, length, words, wanted),
        }
    }
}

/// Clears the bit of each document whose being within the range is not as `wanted`.
#[inline(always)]
fn compare<S: Simd, V: SimdInt<S>>(
    simd: S,
    ordinals: &[V::Element],
    start: V::Element,
    length: V::Element,
    words: &mut [u64],
    wanted: bool,
) {
    let (start, length) = (V::splat(simd, start), V::splat(simd, length));
    let flip = if wanted { 0 } else { u64::MAX };
    for (words, rows) in words.chunks_mut(64).zip(ordinals.as_chunks::<64>().0.chunks(64)) {
        let mut occupied = nonzero_words(simd, words);
        while occupied != 0 {
            let word = occupied.trailing_zeros() as usize;
            occupied &= occupied - 1;
            let mut within = 0;
            for (index, lanes) in rows[word].chunks_exact(V::LEN).enumerate() {
                within |=
                    (V::from_slice(simd, lanes) - start).simd_lt(length).to_bitmask() << (index * V::LEN);
            }
            words[word] &= within ^ flip;
        }
    }
}

/// As [`compare`], for ordinals that are not neighbours.
#[inline(always)]
fn look_up(ordinals: &[impl Copy + Into<u32>], accepted: &[u64], words: &mut [u64], wanted: bool) {
    let flip = if wanted { 0 } else { u64::MAX };
    for (word, row) in words.iter_mut().zip(ordinals.as_chunks::<64>().0).filter(|(word, _)| **word != 0) {
        let is_accepted = |(at, &ordinal)| u64::from(has_bit(accepted, widen(ordinal))) << at;
        *word &= row.iter().enumerate().map(is_accepted).fold(0, |all, bit| all | bit) ^ flip;
    }
}

/// Whether any of these bits is set. `bytes` goes on for a word past them.
#[inline(always)]
fn any_bit(bytes: &[u8], bits: Range<usize>) -> bool {
    let some = |start: usize| {
        low_bits(window(bytes, start), (bits.end - start).min(WINDOW_BITS as usize) as u32) != 0
    };
    if bits.len() <= WINDOW_BITS as usize {
        some(bits.start)
    } else {
        bits.clone().step_by(WINDOW_BITS as usize).any(some)
    }
}

/// [`Column::element_bits`] for the first `count` of eight values, with no branch on that count.
#[inline(always)]
fn few_element_bits<S: Simd>(
    simd: S,
    ordinals: [u32; 8],
    elements: [u32; 8],
    count: u32,
    range: &Range<u32>,
) -> u32 {
    let (ordinals, places) =
        (u32x8::from_slice(simd, &ordinals), u32x8::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7]));
    let is_accepted = (ordinals - range.start).simd_lt(range.end - range.start) & places.simd_lt(count);
    let ones = is_accepted.select(u32x8::splat(simd, 1), u32x8::splat(simd, 0));
    let bits = ones << u32x8::from_slice(simd, &elements).min(31);
    bits.as_slice().iter().fold(0, |all, bit| all | bit)
}
