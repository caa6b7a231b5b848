//! Writes terms' postings, one term after another.

use integer_encoding::VarIntWriter;

use super::{BLOCK_DOCS, RANK_GROUP_WORDS, rank_groups};
use crate::index::doc_set::set_bit;
use crate::index::output::Output;
use crate::index::packing::{pack, width_of};
use crate::index::quality::LengthNorm;

/// A term in at least one document of this many gets a bitset. That is up to four bytes a posting,
/// far more than packed gaps, but such terms are few and most queries hold one.
const DENSE_RATIO: usize = 32;

#[derive(Debug)]
pub(in crate::index) struct PostingsWriter {
    segment_docs: u32,
    norm: LengthNorm,

    // The block being filled.
    docs: Vec<u32>,
    length_codes: Vec<u8>,
    extras: Vec<u32>,
    positions: Vec<u32>,
    best_quality: u32,

    // The term being written. Its payloads are already in the output.
    start: u64,
    count: usize,
    gaps: Vec<u8>,
    bitset: Vec<u64>,
    last_docs: Vec<u32>,
    bounds: Vec<u16>,
    offsets: Vec<[u32; 2]>,
}

impl PostingsWriter {
    pub fn new(segment_docs: u32, norm: LengthNorm) -> Self {
        Self {
            segment_docs,
            norm,
            docs: Vec::new(),
            length_codes: Vec::new(),
            extras: vec![0],
            positions: Vec::new(),
            best_quality: 0,
            start: 0,
            count: 0,
            gaps: Vec::new(),
            bitset: Vec::new(),
            last_docs: Vec::new(),
            bounds: Vec::new(),
            offsets: Vec::new(),
        }
    }

    /// Starts a term that will have about `expected_docs` documents.
    pub fn begin_term(&mut self, output: &Output, expected_docs: usize) {
        self.start = output.position();
        self.count = 0;
        self.gaps.clear();
        self.bitset.clear();
        self.last_docs.clear();
        self.bounds.clear();
        self.offsets.clear();
        if expected_docs >= BLOCK_DOCS && expected_docs * DENSE_RATIO >= self.segment_docs as usize {
            self.bitset.resize(rank_groups(self.segment_docs) * RANK_GROUP_WORDS, 0);
        }
    }

    /// Adds the term's next document, with at least one position.
    #[inline(always)]
    pub fn push(
        &mut self,
        output: &mut Output,
        doc: u32,
        length_code: u8,
        positions: impl Iterator<Item = u32>,
    ) {
        let before = self.positions.len();
        self.positions.extend(positions);
        self.docs.push(doc);
        self.length_codes.push(length_code);
        self.extras.push((self.positions.len() - self.docs.len()) as u32);
        let frequency = (self.positions.len() - before) as u32;
        self.best_quality = self.best_quality.max(self.norm.quality(frequency, length_code));
        if self.docs.len() == BLOCK_DOCS {
            self.flush_block(output);
        }
    }

    fn flush_block(&mut self, output: &mut Output) {
        let Some(&last_doc) = self.docs.last() else { return };
        let mut next_doc = 0;
        if let Some(previous) = self.last_docs.last() {
            next_doc = previous + 1;
            self.offsets.push([self.gaps.len() as u32, (output.position() - self.start) as u32]);
        }
        self.last_docs.push(last_doc);
        self.bounds.push(std::mem::take(&mut self.best_quality) as u16);
        self.count += self.docs.len();

        if self.bitset.is_empty() {
            for doc in &mut self.docs {
                *doc -= std::mem::replace(&mut next_doc, *doc + 1);
            }
            let width = width_of(&self.docs);
            self.gaps.push(width as u8);
            pack(&self.docs, width, &mut self.gaps);
        } else {
            self.docs.iter().for_each(|&doc| set_bit(&mut self.bitset, doc));
        }

        let extra_width = width_of(&self.extras[self.docs.len()..]);
        let position_width = width_of(&self.positions).max(1);
        let tail = output.tail();
        tail.extend_from_slice(&[extra_width as u8, position_width as u8]);
        tail.extend_from_slice(&self.length_codes);
        if extra_width > 0 {
            pack(&self.extras, extra_width, tail);
        }
        pack(&self.positions, position_width, tail);

        self.docs.clear();
        self.length_codes.clear();
        self.extras.truncate(1);
        self.positions.clear();
    }

    /// The documents of the term that was last ended.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Ends the term and returns where its header is, unless it had no document.
    pub fn finish_term(&mut self, output: &mut Output) -> Option<u64> {
        self.flush_block(output);
        if self.count == 0 {
            return None;
        }
        let is_dense = !self.bitset.is_empty();
        let docs_start = if is_dense { output.align() } else { output.position() };
        if is_dense {
            self.write_bitset(output.tail());
        } else {
            output.tail().extend_from_slice(&self.gaps);
        }
        let header = output.position();
        let tail = output.tail();
        for value in
            [self.count as u64 * 2 + u64::from(is_dense), header - docs_start, docs_start - self.start]
        {
            match value {
                ..0x80 => tail.push(value as u8),
                _ => _ = tail.write_varint(value).expect("a vector takes any write"),
            }
        }
        tail.extend_from_slice(bytemuck::cast_slice(&self.last_docs));
        tail.extend_from_slice(bytemuck::cast_slice(&self.bounds));
        tail.extend_from_slice(bytemuck::cast_slice(&self.offsets));
        Some(header)
    }

    fn write_bitset(&self, tail: &mut Vec<u8>) {
        tail.extend_from_slice(bytemuck::cast_slice(&self.bitset));
        let mut before_group = 0u32;
        for group in self.bitset.as_chunks::<RANK_GROUP_WORDS>().0 {
            tail.extend_from_slice(&before_group.to_le_bytes());
            let mut in_group = 0;
            for word in group {
                tail.push(in_group as u8);
                in_group += word.count_ones();
            }
            before_group += in_group;
        }
    }
}
