//! A list of byte strings with access by number, and binary search when they are sorted.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::output::{Array, Output, Section};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct TableSections {
    bytes: Section,
    starts: Section,
}

impl TableSections {
    pub fn whole(self) -> Section {
        self.bytes.through(self.starts)
    }
}

#[derive(Debug)]
pub(super) struct TableWriter {
    bytes: Vec<u8>,
    starts: Vec<u32>,
}

impl Default for TableWriter {
    fn default() -> Self {
        Self { bytes: Vec::new(), starts: vec![0] }
    }
}

impl TableWriter {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index] as usize..self.starts[index + 1] as usize]
    }

    pub fn last(&self) -> Option<&[u8]> {
        Some(self.get(self.len().checked_sub(1)?))
    }

    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.starts.push(self.bytes.len().try_into().expect("a segment's sources are under 4 GiB"));
    }

    pub fn finish(self, output: &mut Output) -> TableSections {
        TableSections { bytes: output.array(self.bytes), starts: output.array(self.starts) }
    }
}

#[derive(Debug)]
pub(super) struct Table {
    bytes: Bytes,
    starts: Array<u32>,
}

impl Table {
    pub fn open(sections: TableSections, segment: &Bytes) -> Option<Self> {
        let table = Self { bytes: sections.bytes.read(segment)?, starts: sections.starts.array(segment)? };
        // Even a table of nothing has a start, which is its end.
        (*table.starts.last()? as usize <= table.bytes.len()).then_some(table)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let starts = &self.starts[index..index + 2];
        &self.bytes[starts[0] as usize..starts[1] as usize]
    }

    /// The number of entries, from the first, that pass `is_before`.
    pub fn partition_point(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        self.partition_within(0..self.len(), is_before)
    }

    /// The entries in which an occurrence of `needle` begins. It may run on into the next.
    pub fn indexes_near<'a>(&'a self, needle: &'a [u8]) -> impl Iterator<Item = usize> {
        let (finder, mut next) = (memchr::memmem::Finder::new(needle), 0);
        std::iter::from_fn(move || {
            let found =
                self.starts[next] as usize + finder.find(&self.bytes[self.starts[next] as usize..])?;
            next += self.starts[next..].partition_point(|&start| start as usize <= found);
            Some(next - 1)
        })
    }

    /// The first of `range` that does not pass `is_before`.
    #[inline]
    pub fn partition_within(
        &self,
        range: std::ops::Range<usize>,
        is_before: impl Fn(&[u8]) -> bool,
    ) -> usize {
        let (mut low, mut high) = (range.start, range.end);
        while low < high {
            let middle = low.midpoint(high);
            if is_before(self.get(middle)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}
