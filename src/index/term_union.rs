//! Reads the documents that hold any of many terms.

use std::ops::Range;

use super::doc_set::{SPAN_DOCS, Span, set_bit};
use super::postings::{BlockBuffer, Cursor};
use super::prefixes::PrefixList;
use super::segment::TextField;
use crate::simd::{SimdLevel, with_simd};

/// A reader of some ranges of one field's terms.
#[derive(Debug)]
pub struct TermUnion<'a> {
    level: SimdLevel,
    lists: Vec<PrefixList<'a>>,
    cursors: Vec<Cursor<'a>>,
    /// The documents of the terms with one block, which are most terms: decoded once, and grouped by span.
    few: Vec<u32>,
}

impl<'a> TermUnion<'a> {
    /// Opens the terms' postings.
    pub fn new<'r>(
        level: SimdLevel,
        text: &'a TextField,
        ranges: impl IntoIterator<Item = &'r Range<u32>>,
    ) -> Self {
        let (mut lists, mut cursors, mut few) = (Vec::new(), Vec::new(), Vec::new());
        let mut block: BlockBuffer = [0; _];
        for range in ranges {
            text.prefixes.cover(range.clone(), &mut lists, |ordinal| {
                let postings = text.postings_at(ordinal);
                if postings.block_count() > 1 {
                    return cursors.push(Cursor::new(level, postings));
                }
                with_simd!(level, simd => postings.decode_docs(simd, 0, &mut block));
                few.extend_from_slice(&block[..postings.count() as usize]);
            });
        }
        Self { level, lists, cursors, few: grouped_by_span(few, text.doc_count()) }
    }

    /// Sets the bits of the terms' documents in `words`, which cover `span`.
    pub fn add_to(&mut self, span: Span, words: &mut [u64]) {
        self.lists.iter().for_each(|list| list.add_to(self.level, span, words));
        self.cursors.iter_mut().for_each(|cursor| cursor.add_to(span, words));
        let [start, end] = [span.start, span.end].map(|edge| self.few.partition_point(|&doc| doc < edge));
        self.few[start..end].iter().for_each(|doc| set_bit(words, doc - span.start));
    }
}

/// A counting sort.
fn grouped_by_span(docs: Vec<u32>, doc_count: u32) -> Vec<u32> {
    if doc_count <= SPAN_DOCS || docs.is_sorted() {
        return docs;
    }
    let mut next = vec![0; doc_count.div_ceil(SPAN_DOCS) as usize];
    docs.iter().for_each(|doc| next[(doc / SPAN_DOCS) as usize] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut grouped = vec![0; docs.len()];
    for doc in docs {
        let place = &mut next[(doc / SPAN_DOCS) as usize];
        grouped[*place] = doc;
        *place += 1;
    }
    grouped
}
