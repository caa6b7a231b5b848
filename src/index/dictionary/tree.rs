//! Words as a tree of bytes in flat arrays, level by level.
//!
//! It is several times the size of an FST. But a node's children lie side by side, and so do their
//! children, so a search for typos reads few cache lines and decodes nothing.

use super::trie::{Branch, Trie};

#[derive(Clone, Copy)]
struct Node {
    /// Its children run up to the next node's first.
    first_child: u32,
    first_word: u32,
}

/// Some words in order, each known by its place among them.
pub(in crate::index) struct WordTree {
    /// One more follows the last.
    nodes: Vec<Node>,
    /// The byte that leads to each node.
    bytes: Vec<u8>,
    word_count: u32,
}

impl WordTree {
    /// `word` gives each of `word_count` distinct words, in order.
    pub fn new<'a>(word_count: u32, word: impl Fn(u32) -> &'a [u8]) -> Self {
        let (mut nodes, mut bytes) = (Vec::new(), vec![0]);
        let mut waiting = std::collections::VecDeque::from([(0, word_count, 0)]);
        while let Some((first_word, end, depth)) = waiting.pop_front() {
            nodes.push(Node { first_child: bytes.len() as u32, first_word });
            let mut start = first_word;
            while start < end {
                let byte = word(start).get(depth);
                let past = (start + 1..end).find(|&next| word(next).get(depth) != byte).unwrap_or(end);
                bytes.extend(byte);
                waiting.extend(byte.map(|_| (start, past, depth + 1)));
                start = past;
            }
        }
        nodes.push(Node { first_child: bytes.len() as u32, first_word: word_count });
        nodes.shrink_to_fit();
        Self { nodes, bytes, word_count }
    }

    pub(super) fn root(&self) -> Branch {
        Branch { place: self.root_place(), start: 0, end: self.word_count }
    }

    #[inline(always)]
    fn branch(&self, place: usize, parent: &Fork) -> Branch {
        let end =
            if place + 1 < parent.past_children { self.nodes[place + 1].first_word } else { parent.own.end };
        Branch { place, start: self.nodes[place].first_word, end }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fork {
    own: Branch,
    first_child: usize,
    past_children: usize,
}

impl Trie for WordTree {
    type Fork<'a> = Fork;

    fn root_place(&self) -> usize {
        0
    }

    #[inline(always)]
    fn open(&self, own: Branch) -> Fork {
        let [first_child, past_children] =
            [0, 1].map(|next| self.nodes[own.place + next].first_child as usize);
        Fork { own, first_child, past_children }
    }

    #[inline(always)]
    fn ends_term(&self, fork: &Fork) -> bool {
        let is_leaf = fork.first_child == fork.past_children;
        fork.own.start < if is_leaf { fork.own.end } else { self.nodes[fork.first_child].first_word }
    }

    #[inline(always)]
    fn child(&self, fork: &Fork, byte: u8) -> Option<Branch> {
        let at = self.bytes[fork.first_child..fork.past_children].iter().position(|&own| own == byte)?;
        Some(self.branch(fork.first_child + at, fork))
    }

    #[inline(always)]
    fn for_each_child(&self, fork: &Fork, mut visit: impl FnMut(u8, Branch)) {
        (fork.first_child..fork.past_children)
            .for_each(|place| visit(self.bytes[place], self.branch(place, fork)));
    }
}
