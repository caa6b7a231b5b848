//! What has been deleted from one segment, and what those documents held.
//!
//! Each view has its own, so everything large is shared in pieces, and a write copies only those
//! that it touches.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::doc_set::{DocOrdinal, SPAN_DOCS, SPAN_WORDS, set_bit};
use super::segment::{Segment, TextTotals};

const PIECE_TERMS: usize = 512;

/// An array of mostly zeros.
#[derive(Clone)]
struct Pieces<T, const N: usize>(Vec<Option<Arc<[T; N]>>>);

impl<T, const N: usize> Default for Pieces<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + Default, const N: usize> Pieces<T, N> {
    #[inline]
    fn get(&self, piece: usize) -> Option<&[T; N]> {
        self.0.get(piece)?.as_deref()
    }

    fn get_mut(&mut self, piece: usize) -> &mut [T; N] {
        self.0.resize(self.0.len().max(piece + 1), None);
        Arc::make_mut(self.0[piece].get_or_insert_with(|| Arc::new([T::default(); N])))
    }
}

/// What the deleted documents held in one text field.
#[derive(Clone, Default)]
pub(super) struct LostText {
    pub totals: TextTotals,
    holders: Pieces<u32, PIECE_TERMS>,
}

impl LostText {
    /// How many of them hold the word at this place in the dictionary.
    #[inline]
    pub fn holders(&self, ordinal: u32) -> u32 {
        self.holders
            .get(ordinal as usize / PIECE_TERMS)
            .map_or(0, |piece| piece[ordinal as usize % PIECE_TERMS])
    }
}

#[derive(Clone, Default)]
pub(super) struct Deletes {
    pub docs: RoaringBitmap,
    /// The same set in the form that searches use.
    span_masks: Pieces<u64, SPAN_WORDS>,
    /// For each of the segment's text fields, once anything is deleted.
    pub texts: Vec<LostText>,
}

impl Deletes {
    pub fn insert(&mut self, segment: &Segment, doc: DocOrdinal) {
        if !self.docs.insert(doc.0) {
            return;
        }
        set_bit(self.span_masks.get_mut((doc.0 / SPAN_DOCS) as usize), doc.0 % SPAN_DOCS);
        self.texts.resize(segment.texts.len(), LostText::default());
        for (lost, (_, text)) in self.texts.iter_mut().zip(&segment.texts) {
            lost.totals += TextTotals::of_document(text.length(doc));
            for ordinal in text.sequences().distinct_terms(doc) {
                lost.holders.get_mut(ordinal as usize / PIECE_TERMS)[ordinal as usize % PIECE_TERMS] += 1;
            }
        }
    }

    /// A bit for each deleted document of the span that holds `doc`, unless it has none.
    #[inline]
    pub fn mask_around(&self, doc: u32) -> Option<&[u64; SPAN_WORDS]> {
        self.span_masks.get((doc / SPAN_DOCS) as usize)
    }
}
