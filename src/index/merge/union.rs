//! Walks several sorted lists of byte strings as one.

use crate::index::interner::sort_prefix;

/// A sorted list of distinct byte strings, each with a number.
pub(in crate::index) trait SortedList {
    fn next_entry(&mut self) -> Option<(&[u8], u64)>;
}

struct Head<L> {
    list: L,
    source: usize,
    prefix: u64,
    bytes: Vec<u8>,
    number: u64,
}

impl<L: SortedList> Head<L> {
    fn advance(&mut self) -> bool {
        let Some((bytes, number)) = self.list.next_entry() else { return false };
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
        (self.prefix, self.number) = (sort_prefix(bytes), number);
        true
    }
}

/// A merge has about ten sources, so a scan of their heads beats a heap.
pub(in crate::index) struct Union<L> {
    heads: Vec<Head<L>>,
    /// The heads that hold the current string, in increasing order.
    current: Vec<usize>,
}

impl<L: SortedList> Union<L> {
    /// Over lists that are each given with the number of their source.
    pub fn new(lists: impl Iterator<Item = (usize, L)>) -> Self {
        let heads: Vec<_> = lists
            .map(|(source, list)| Head { list, source, prefix: 0, bytes: Vec::new(), number: 0 })
            .collect();
        Self { current: (0..heads.len()).collect(), heads }
    }

    /// Moves to the next string. Returns false at the end.
    pub fn advance(&mut self) -> bool {
        while let Some(at) = self.current.pop() {
            if !self.heads[at].advance() {
                self.heads.remove(at);
            }
        }
        let Some(least_prefix) = self.heads.iter().map(|head| head.prefix).min() else { return false };
        for (at, head) in self.heads.iter().enumerate().filter(|(_, head)| head.prefix == least_prefix) {
            match self.current.first().map(|&least| head.bytes.cmp(&self.heads[least].bytes)) {
                Some(std::cmp::Ordering::Greater) => continue,
                Some(std::cmp::Ordering::Less) => self.current.clear(),
                _ => {}
            }
            self.current.push(at);
        }
        true
    }

    pub fn bytes(&self) -> &[u8] {
        &self.heads[self.current[0]].bytes
    }

    /// The sources that hold the current string, each with its number for it.
    pub fn holders(&self) -> impl Iterator<Item = (usize, u64)> {
        self.current.iter().map(|&at| (self.heads[at].source, self.heads[at].number))
    }
}
