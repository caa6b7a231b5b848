//! Any kind of dictionary as a tree of bytes. The terms under a branch have neighbouring ordinals.

use std::ops::Range;

use fst::raw::{Fst, Node};

use super::{Dictionary, Marker, Terms};
use crate::index::table::Table;

/// The terms that share a beginning.
#[derive(Clone, Copy, Debug)]
pub(super) struct Branch {
    /// A node's address, or in a table the length of the beginning.
    pub place: usize,
    pub start: u32,
    pub end: u32,
}

impl Branch {
    pub fn ordinals(self) -> Range<u32> {
        self.start..self.end
    }
}

pub(super) trait Trie {
    /// A branch that has been read.
    type Fork<'a>: Copy
    where
        Self: 'a;

    fn root_place(&self) -> usize;
    fn open(&self, branch: Branch) -> Self::Fork<'_>;
    /// Whether the branch's first term ends here.
    fn ends_term(&self, fork: &Self::Fork<'_>) -> bool;
    fn child(&self, fork: &Self::Fork<'_>, byte: u8) -> Option<Branch>;
    fn for_each_child(&self, fork: &Self::Fork<'_>, visit: impl FnMut(u8, Branch));

    fn descend(&self, branch: Branch, bytes: &[u8]) -> Option<Branch> {
        bytes.iter().try_fold(branch, |branch, &byte| self.child(&self.open(branch), byte))
    }

    /// Calls `visit` with each character that can come next.
    #[inline(always)]
    fn for_each_character(&self, fork: &Self::Fork<'_>, mut visit: impl FnMut(char, Branch)) {
        self.for_each_child(fork, |byte, child| match byte {
            0..0x80 => visit(byte.into(), child),
            Marker::TAG => {}
            _ => self.finish_character(
                child,
                u32::from(byte & 0x7f >> byte.leading_ones()),
                byte.leading_ones() - 1,
                &mut visit,
            ),
        });
    }

    fn finish_character(
        &self,
        branch: Branch,
        bits: u32,
        bytes_left: u32,
        visit: &mut dyn FnMut(char, Branch),
    ) {
        if bytes_left == 0 {
            return char::from_u32(bits).into_iter().for_each(|character| visit(character, branch));
        }
        self.for_each_child(&self.open(branch), |byte, child| {
            self.finish_character(child, bits << 6 | u32::from(byte & 0x3f), bytes_left - 1, visit);
        });
    }
}

impl Dictionary {
    /// All the words.
    pub(super) fn root(&self) -> Branch {
        let place = match &self.terms {
            Terms::Table(table) => table.root_place(),
            Terms::Fst(map) => map.as_fst().root_place(),
        };
        Branch { place, start: 0, end: self.word_count }
    }
}

/// An FST pushes outputs as near its root as they can go, so the output so far is a branch's first ordinal.
impl<D: AsRef<[u8]>> Trie for Fst<D> {
    type Fork<'a>
        = (Node<'a>, Branch)
    where
        D: 'a;

    fn root_place(&self) -> usize {
        self.root().addr()
    }

    #[inline(always)]
    fn open(&self, branch: Branch) -> (Node<'_>, Branch) {
        (self.node(branch.place), branch)
    }

    #[inline(always)]
    fn ends_term(&self, (node, _): &(Node<'_>, Branch)) -> bool {
        node.is_final()
    }

    #[inline(always)]
    fn child(&self, (node, parent): &(Node<'_>, Branch), byte: u8) -> Option<Branch> {
        let index = node.find_input(byte)?;
        let own = node.transition(index);
        let end = if index + 1 < node.len() {
            parent.start + node.transition(index + 1).out.value() as u32
        } else {
            parent.end
        };
        Some(Branch { place: own.addr, start: parent.start + own.out.value() as u32, end })
    }

    #[inline(always)]
    fn for_each_child(&self, (node, parent): &(Node<'_>, Branch), mut visit: impl FnMut(u8, Branch)) {
        let mut next = (!node.is_empty()).then(|| node.transition(0));
        let mut index = 0;
        while let Some(own) = next {
            index += 1;
            next = (index < node.len()).then(|| node.transition(index));
            let end = next.map_or(parent.end, |next| parent.start + next.out.value() as u32);
            visit(own.inp, Branch { place: own.addr, start: parent.start + own.out.value() as u32, end });
        }
    }
}

impl Table {
    /// The end of the child that begins at `start`, with `byte`. Most are short, so it gallops.
    #[inline]
    fn child_end(&self, branch: Branch, start: u32, byte: u8) -> u32 {
        let is_within = |term: &[u8]| term[branch.place] == byte;
        let (mut low, end, mut leap) = (start as usize + 1, branch.end as usize, 1);
        while low + leap <= end && is_within(self.get(low + leap - 1)) {
            (low, leap) = (low + leap, leap * 4);
        }
        self.partition_within(low..end.min(low + leap - 1), is_within) as u32
    }
}

impl Trie for Table {
    type Fork<'a> = Branch;

    fn root_place(&self) -> usize {
        0
    }

    fn open(&self, branch: Branch) -> Branch {
        branch
    }

    fn ends_term(&self, branch: &Branch) -> bool {
        branch.start < branch.end && self.get(branch.start as usize).len() == branch.place
    }

    fn child(&self, branch: &Branch, byte: u8) -> Option<Branch> {
        let is_before = |term: &[u8]| term.get(branch.place) < Some(&byte);
        let start = self.partition_within(branch.start as usize..branch.end as usize, is_before) as u32;
        (start < branch.end && self.get(start as usize)[branch.place] == byte).then(|| Branch {
            place: branch.place + 1,
            start,
            end: self.child_end(*branch, start, byte),
        })
    }

    fn for_each_child(&self, branch: &Branch, mut visit: impl FnMut(u8, Branch)) {
        let mut start = branch.start + u32::from(self.ends_term(branch));
        while start < branch.end {
            let byte = self.get(start as usize)[branch.place];
            let end = self.child_end(*branch, start, byte);
            visit(byte, Branch { place: branch.place + 1, start, end });
            start = end;
        }
    }
}
