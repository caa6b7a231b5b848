//! Segments together with what has been deleted from them.

use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::deletes::Deletes;
use super::doc_set::{DocOrdinal, SPAN_DOCS, Span, has_bit};
use super::lookup::Hashed;
use super::segment::{Segment, TextTotals};
use crate::schema::FieldId;

/// Names a segment within its shard. A saved segment's file is named after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

/// A segment as of some commit. Clones are cheap and do not see later deletes.
#[derive(Clone)]
pub struct LiveSegment {
    /// The segment's name.
    pub id: SegmentId,
    /// Its immutable part.
    pub segment: Arc<Segment>,
    deletes: Arc<Deletes>,
}

impl LiveSegment {
    /// A segment with nothing deleted.
    pub fn new(id: SegmentId, segment: Segment) -> Self {
        Self { id, segment: Arc::new(segment), deletes: Arc::default() }
    }

    /// Deletes a document, if it is live. That reads its words.
    pub fn delete(&mut self, doc: DocOrdinal) {
        Arc::make_mut(&mut self.deletes).insert(&self.segment, doc);
    }

    /// Takes the deletes of a later clone.
    pub fn catch_up_with(&mut self, later: Self) {
        self.deletes = later.deletes;
    }

    /// The deleted documents.
    pub fn deleted(&self) -> &RoaringBitmap {
        &self.deletes.docs
    }

    /// A bit for each deleted document of a span, unless it has none.
    #[inline]
    pub fn deleted_in(&self, span: Span) -> Option<&[u64]> {
        self.deletes.mask_around(span.start).map(|mask| &mask[..span.words().len()])
    }

    /// Whether a document has not been deleted.
    #[inline]
    pub fn is_live(&self, doc: DocOrdinal) -> bool {
        self.deletes.mask_around(doc.0).is_none_or(|mask| !has_bit(mask, doc.0 % SPAN_DOCS))
    }

    /// The number of documents that have not been deleted.
    pub fn live_count(&self) -> u32 {
        self.segment.doc_count() - self.deletes.docs.len() as u32
    }

    /// How much text a field holds in the live documents.
    pub fn text_totals(&self, field: FieldId) -> TextTotals {
        let Some(index) = self.segment.text_index(field) else { return TextTotals::default() };
        let mut totals = self.segment.texts[index].1.totals;
        totals -= self.deletes.texts.get(index).map(|lost| lost.totals).unwrap_or_default();
        totals
    }

    /// How many live documents hold a word in a field.
    pub fn holders(&self, field: FieldId, word: &[u8]) -> u32 {
        let Some(index) = self.segment.text_index(field) else { return 0 };
        let text = &self.segment.texts[index].1;
        let lost = |ordinal| self.deletes.texts.get(index).map_or(0, |lost| lost.holders(ordinal));
        text.ordinal(word).map_or(0, |ordinal| text.postings_at(ordinal).count() - lost(ordinal))
    }
}

/// One shard's part of a collection, as of some commit.
#[derive(Clone, Default)]
pub struct Slice {
    /// Largest first, so that a search soon has a high score to beat.
    segments: Vec<LiveSegment>,
}

impl Slice {
    /// The segments, largest first.
    pub fn segments(&self) -> &[LiveSegment] {
        &self.segments
    }

    /// Adds a segment.
    pub fn insert(&mut self, added: LiveSegment) {
        let at = self.segments.partition_point(|live| live.segment.doc_count() >= added.segment.doc_count());
        self.segments.insert(at, added);
    }

    /// Takes a segment out.
    pub fn remove(&mut self, id: SegmentId) -> Option<LiveSegment> {
        self.segments.iter().position(|live| live.id == id).map(|at| self.segments.remove(at))
    }

    /// The segment with this id, for deleting from.
    pub fn segment_mut(&mut self, id: SegmentId) -> Option<&mut LiveSegment> {
        self.segments.iter_mut().find(|live| live.id == id)
    }

    /// The number of live documents.
    pub fn live_count(&self) -> u64 {
        self.segments.iter().map(|live| u64::from(live.live_count())).sum()
    }

    /// Brings into the cache where each segment has each of `terms`. Look-ups one after another would
    /// wait for three misses each, and here those overlap.
    pub fn touch_terms<'a>(&self, terms: impl Iterator<Item = (FieldId, &'a [u8])>) {
        const MAX_TERMS: usize = 8;
        for (field, term) in terms.take(if self.segments.len() > 1 { MAX_TERMS } else { 0 }) {
            let (term, texts) =
                (Hashed::new(term), self.segments.iter().filter_map(|live| live.segment.text(field)));
            std::hint::black_box(texts.fold(0, |seen, text| seen | text.touch(term)));
        }
    }

    /// The live document with this id, and its segment's place in [`Self::segments`].
    pub fn find(&self, id: &str) -> Option<(usize, DocOrdinal)> {
        let id = Hashed::new(id.as_bytes());
        let mut candidates =
            self.segments.iter().enumerate().filter(|(_, live)| live.segment.stored().may_hold(id));
        candidates.find_map(|(at, live)| {
            live.segment.stored().find_hashed(id).filter(|&doc| live.is_live(doc)).map(|doc| (at, doc))
        })
    }
}
