//! A field's terms in order, each with the place of its postings.
//!
//! A large dictionary is an FST. A small one is a sorted table: an FST builder takes longer to set
//! up than a one-document segment takes to write, and such segments are soon merged away.

use bytes::Bytes;
use fst::Streamer;
use serde::{Deserialize, Serialize};

use super::output::{Array, Output, Section};
use super::table::{Table, TableSections, TableWriter};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum DictionarySections {
    Table { terms: TableSections, headers: Section },
    Fst(Section),
}

pub(super) enum DictionaryWriter {
    Table { terms: TableWriter, headers: Vec<u64> },
    Fst(Box<fst::MapBuilder<Vec<u8>>>),
}

impl DictionaryWriter {
    pub fn new(is_large: bool) -> Self {
        if is_large {
            Self::Fst(Box::new(fst::MapBuilder::memory()))
        } else {
            Self::Table { terms: TableWriter::default(), headers: Vec::new() }
        }
    }

    /// Adds a term that sorts after all before it. Returns the rough cost in nanoseconds.
    pub fn push(&mut self, term: &[u8], header: u64) -> usize {
        match self {
            Self::Table { terms, headers } => {
                terms.push(term);
                headers.push(header);
                20
            }
            Self::Fst(builder) => {
                builder.insert(term, header).expect("terms come in increasing order");
                500
            }
        }
    }

    pub fn finish(self, output: &mut Output) -> DictionarySections {
        match self {
            Self::Table { terms, headers } => {
                DictionarySections::Table { terms: terms.finish(output), headers: output.array(headers) }
            }
            Self::Fst(builder) => {
                DictionarySections::Fst(output.array(builder.into_inner().expect("a vector takes any write")))
            }
        }
    }
}

pub(super) enum Dictionary {
    Table { terms: Table, headers: Array<u64> },
    Fst(fst::Map<Bytes>),
}

impl Dictionary {
    pub fn open(sections: DictionarySections, segment: &Bytes) -> Option<Self> {
        Some(match sections {
            DictionarySections::Table { terms, headers } => {
                Self::Table { terms: Table::open(terms, segment)?, headers: headers.array(segment)? }
            }
            DictionarySections::Fst(section) => Self::Fst(fst::Map::new(section.read(segment)?).ok()?),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Table { terms, .. } => terms.len(),
            Self::Fst(map) => map.len(),
        }
    }

    pub fn get(&self, term: &[u8]) -> Option<u64> {
        match self {
            Self::Table { terms, headers } => {
                let index = terms.partition_point(|other| other < term);
                headers.get(index).copied().filter(|_| terms.get(index) == term)
            }
            Self::Fst(map) => map.get(term),
        }
    }

    pub fn terms(&self) -> Terms<'_> {
        match self {
            Self::Table { terms, headers } => Terms::Table { terms, headers, next: 0 },
            Self::Fst(map) => Terms::Fst(map.stream()),
        }
    }
}

/// A walk over a dictionary, in order.
pub(super) enum Terms<'a> {
    Table { terms: &'a Table, headers: &'a [u64], next: usize },
    Fst(fst::map::Stream<'a>),
}

impl Terms<'_> {
    #[inline]
    pub fn next(&mut self) -> Option<(&[u8], u64)> {
        match self {
            Self::Table { terms, headers, next } => {
                let header = *headers.get(*next)?;
                *next += 1;
                Some((terms.get(*next - 1), header))
            }
            Self::Fst(stream) => stream.next(),
        }
    }
}
