//! What a segment holds of each document, as one number that does not depend on how it was built.
//!
//! So a merged segment can be held against one that is built afresh from the same documents.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::column::Column;
use super::doc_set::DocOrdinal;
use super::postings::{BLOCK_DOCS, BlockBuffer};
use super::segment::{Segment, TextField};
use super::sequences::FIRST_TERM;
use crate::schema::Schema;
use crate::simd::{SimdLevel, with_simd};

/// Joins two numbers, in an order that matters.
fn chain(before: u64, next: impl Into<u64>) -> u64 {
    xxh3_64_with_seed(&next.into().to_le_bytes(), before)
}

fn add(digest: &mut u64, fact: u64) {
    *digest = digest.wrapping_add(fact);
}

impl Segment {
    /// For each document, a hash of its stored copy and of its words, positions and values in the
    /// fields of `schema`. This reads the whole segment.
    pub fn digests(&self, schema: &Schema, level: SimdLevel) -> Vec<u64> {
        let stored = self.stored();
        let of_copy = |doc| xxh3_64_with_seed(&stored.json(doc), stored.stamp(doc).0);
        let mut digests: Vec<_> = (0..self.doc_count()).map(DocOrdinal).map(of_copy).collect();
        for (seed, field) in (0..).zip(schema.fields()) {
            self.text(field.id).inspect(|text| add_text(text, seed, level, &mut digests));
            self.column(field.id).inspect(|column| add_column(column, seed, &mut digests));
        }
        digests
    }
}

fn add_text(text: &TextField, seed: u64, level: SimdLevel, digests: &mut [u64]) {
    let mut hashes_by_code: Vec<_> = (0..FIRST_TERM.into()).collect();
    let (mut terms, mut docs): (_, BlockBuffer) = (text.dictionary.walk(), [0; _]);
    while let Some((term, ordinal)) = terms.next() {
        let (hash, postings) = (xxh3_64_with_seed(term, seed), text.postings_at(ordinal as u32));
        hashes_by_code.push(hash);
        for block in 0..(postings.count() as usize).div_ceil(BLOCK_DOCS) {
            with_simd!(level, simd => postings.decode_docs(simd, block, &mut docs));
            let payload = postings.payload(block);
            for (slot, &doc) in docs[..postings.block_len(block)].iter().enumerate() {
                let posting = chain(hash, payload.length_code(slot));
                add(&mut digests[doc as usize], payload.positions(slot).iter().fold(posting, chain));
            }
        }
    }
    let mut codes = Vec::new();
    for (doc, digest) in (0..).map(DocOrdinal).zip(digests) {
        let count = with_simd!(level, simd => text.sequences().unpack(simd, doc, &mut codes));
        // Codes that follow the last term are padding.
        let end = codes[..count].iter().rposition(|&code| code >= FIRST_TERM).map_or(0, |last| last + 1);
        let hashes = codes[..end].iter().map(|&code| hashes_by_code[code as usize]);
        add(digest, hashes.fold(text.length(doc).into(), chain));
    }
}

fn add_column(column: &Column, seed: u64, digests: &mut [u64]) {
    for (doc, digest) in (0..).map(DocOrdinal).zip(digests) {
        for (ordinal, element) in column.entries(doc) {
            add(digest, chain(xxh3_64_with_seed(column.value(ordinal), !seed), element.0));
        }
    }
}
