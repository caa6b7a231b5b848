//! A field's terms in order, each with its ordinal and the place of its postings.
//!
//! A large dictionary is an FST. A small one is a sorted table, with a hash table
//! for whole terms: an FST builder takes longer to set
//! up than a one-document segment takes to write, and such segments are soon merged away. A field
//! that is searched by infix always has a table, whose bytes can be scanned.

mod expand;
mod tree;
mod trie;

use bytes::Bytes;
use fst::Streamer;
use serde::{Deserialize, Serialize};

pub use expand::TermSet;
pub(super) use tree::WordTree;

use super::lookup::{Hashed, Lookup, LookupWriter, MAX_KEYS};
use super::output::{Array, Output, Section};
use super::table::{Table, TableSections, TableWriter};
use crate::budget::{Budget, Paused};

/// A table of fewer terms spans too few cache lines to gain from hashing.
const MIN_HASHED_TERMS: u32 = 64;

/// A term that says something of a document's values, and is no word. It sorts after every word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker([u8; 2]);

impl Marker {
    /// No UTF-8 holds this byte.
    pub(super) const TAG: u8 = 0xff;
    /// The field is `""`, `[]` or `{}`.
    pub const EMPTY: Self = Self([Self::TAG, 0]);

    /// Some value has exactly this many words. Only short values are marked.
    pub fn length(words: usize) -> Option<Self> {
        (1..=8).contains(&words).then_some(Self([Self::TAG, words as u8]))
    }

    /// Its entry in a dictionary.
    pub fn term(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum TermSections {
    Table(TableSections),
    Fst(Section),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct DictionarySections {
    terms: TermSections,
    lookup: Option<Section>,
    headers: Section,
    word_count: u32,
}

impl DictionarySections {
    pub fn whole(&self) -> Section {
        let terms = match &self.terms {
            TermSections::Table(table) => table.whole(),
            TermSections::Fst(section) => *section,
        };
        terms.through(self.headers)
    }
}

enum TermWriter {
    Table(TableWriter),
    Fst(Box<fst::MapBuilder<Vec<u8>>>),
}

pub(super) struct DictionaryWriter {
    terms: TermWriter,
    lookup: Option<LookupWriter>,
    headers: Vec<u64>,
    word_count: u32,
}

impl DictionaryWriter {
    pub fn new(as_fst: bool) -> Self {
        let terms = match as_fst {
            true => TermWriter::Fst(Box::new(fst::MapBuilder::memory())),
            false => TermWriter::Table(TableWriter::default()),
        };
        Self { terms, lookup: None, headers: Vec::new(), word_count: 0 }
    }

    /// The number of terms, which is also the next one's ordinal.
    pub fn len(&self) -> u32 {
        self.headers.len() as u32
    }

    /// The number of terms that are words. They come first.
    pub fn word_count(&self) -> u32 {
        self.word_count
    }

    /// Adds a term that sorts after all before it. Returns the rough cost in nanoseconds.
    pub fn push(&mut self, term: &[u8], header: u64) -> usize {
        let ordinal = self.len();
        self.headers.push(header);
        self.word_count += u32::from(term[0] != Marker::TAG);
        match &mut self.terms {
            TermWriter::Table(terms) => {
                terms.push(term);
                20
            }
            TermWriter::Fst(builder) => {
                builder.insert(term, ordinal.into()).expect("terms come in increasing order");
                500
            }
        }
    }

    /// Call it after the last term.
    pub fn hash_terms(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        let is_worth_it = (MIN_HASHED_TERMS..=MAX_KEYS).contains(&self.len());
        let (TermWriter::Table(terms), true) = (&self.terms, is_worth_it) else { return Ok(()) };
        let lookup = self.lookup.get_or_insert_with(|| LookupWriter::new(terms.len()));
        for ordinal in lookup.len()..terms.len() {
            budget.spend(12)?;
            lookup.push(terms.get(ordinal));
        }
        Ok(())
    }

    pub fn finish(self, output: &mut Output) -> DictionarySections {
        let terms = match self.terms {
            TermWriter::Table(terms) => TermSections::Table(terms.finish(output)),
            TermWriter::Fst(builder) => {
                TermSections::Fst(output.array(builder.into_inner().expect("a vector takes any write")))
            }
        };
        let lookup = self.lookup.map(|lookup| lookup.finish(output));
        DictionarySections { terms, lookup, headers: output.array(self.headers), word_count: self.word_count }
    }
}

enum Terms {
    Table(Table),
    Fst(fst::Map<Bytes>),
}

pub(super) struct Dictionary {
    terms: Terms,
    lookup: Option<Lookup>,
    headers: Array<u64>,
    word_count: u32,
}

impl Dictionary {
    pub fn open(sections: DictionarySections, segment: &Bytes) -> Option<Self> {
        let terms = match sections.terms {
            TermSections::Table(terms) => Terms::Table(Table::open(terms, segment)?),
            TermSections::Fst(section) => Terms::Fst(fst::Map::new(section.read(segment)?).ok()?),
        };
        let lookup =
            sections.lookup.map_or(Some(None), |section| Lookup::open(section, segment).map(Some))?;
        Some(Self {
            terms,
            lookup,
            headers: sections.headers.array(segment)?,
            word_count: sections.word_count,
        })
    }

    pub fn len(&self) -> usize {
        self.headers.len()
    }

    pub fn ordinal(&self, term: &[u8]) -> Option<u32> {
        match (&self.terms, &self.lookup) {
            (Terms::Table(terms), Some(lookup)) => {
                lookup.find(Hashed::new(term), |at| terms.get(at as usize))
            }
            (Terms::Table(terms), None) => {
                let index = terms.partition_point(|other| other < term);
                (index < terms.len() && terms.get(index) == term).then_some(index as u32)
            }
            (Terms::Fst(map), _) => map.get(term).map(|ordinal| ordinal as u32),
        }
    }

    /// The first byte and the header of what is probably `term`, if the terms are hashed.
    #[inline]
    pub fn guess(&self, term: Hashed<'_>) -> Option<(u8, u64)> {
        let (Terms::Table(terms), Some(lookup)) = (&self.terms, &self.lookup) else { return None };
        let ordinal = lookup.guess(term);
        Some((terms.get(ordinal as usize)[0], self.header(ordinal)))
    }

    pub fn term(&self, ordinal: u32) -> Vec<u8> {
        match &self.terms {
            Terms::Table(terms) => terms.get(ordinal as usize).to_vec(),
            Terms::Fst(map) => map.as_fst().get_key(ordinal.into()).unwrap_or_default(),
        }
    }

    /// Where a term's postings have their header.
    #[inline]
    pub fn header(&self, ordinal: u32) -> u64 {
        self.headers[ordinal as usize]
    }

    pub fn walk(&self) -> TermWalk<'_> {
        match &self.terms {
            Terms::Table(terms) => TermWalk::Table { terms, next: 0 },
            Terms::Fst(map) => TermWalk::Fst(map.stream()),
        }
    }
}

/// Every term and its ordinal, in order.
pub(super) enum TermWalk<'a> {
    Table { terms: &'a Table, next: usize },
    Fst(fst::map::Stream<'a>),
}

impl TermWalk<'_> {
    #[inline]
    pub fn next(&mut self) -> Option<(&[u8], u64)> {
        match self {
            Self::Table { terms, next } => {
                *next += 1;
                (*next <= terms.len()).then(|| (terms.get(*next - 1), *next as u64 - 1))
            }
            Self::Fst(stream) => stream.next(),
        }
    }
}
