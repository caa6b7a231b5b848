//! Segments together with what has been deleted from them.

use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::doc_set::{DocOrdinal, SPAN_DOCS, SPAN_WORDS, Span, has_bit, set_bit};
use super::segment::{Segment, TextTotals};
use super::stored::HashedId;
use crate::schema::FieldId;

/// Names a segment within its shard. A saved segment's file is named after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId(pub u64);

#[derive(Clone, Default)]
struct Deletes {
    docs: RoaringBitmap,
    /// The same set in the form that searches use. A write copies only the spans that it touches.
    span_masks: Vec<Option<Arc<[u64; SPAN_WORDS]>>>,
    /// What the deleted documents held, for each of the segment's text fields.
    text: Vec<TextTotals>,
}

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

    /// Deletes a document, if it is live.
    pub fn delete(&mut self, doc: DocOrdinal) {
        let deletes = Arc::make_mut(&mut self.deletes);
        if !deletes.docs.insert(doc.0) {
            return;
        }
        deletes.span_masks.resize(self.segment.doc_count().div_ceil(SPAN_DOCS) as usize, None);
        let mask = deletes.span_masks[(doc.0 / SPAN_DOCS) as usize].get_or_insert_with(|| Arc::new([0; _]));
        set_bit(Arc::make_mut(mask).as_mut_slice(), doc.0 % SPAN_DOCS);
        deletes.text.resize(self.segment.texts.len(), TextTotals::default());
        for (lost, (_, text)) in deletes.text.iter_mut().zip(&self.segment.texts) {
            *lost += TextTotals::of_document(text.length(doc));
        }
    }

    /// The deleted documents.
    pub fn deleted(&self) -> &RoaringBitmap {
        &self.deletes.docs
    }

    /// A bit for each deleted document of a span, unless it has none.
    #[inline]
    pub fn deleted_in(&self, span: Span) -> Option<&[u64]> {
        self.mask_of(span.start).map(|mask| &mask[..span.words().len()])
    }

    #[inline]
    fn mask_of(&self, doc: u32) -> Option<&[u64; SPAN_WORDS]> {
        self.deletes.span_masks.get((doc / SPAN_DOCS) as usize)?.as_deref()
    }

    /// Whether a document has not been deleted.
    #[inline]
    pub fn is_live(&self, doc: DocOrdinal) -> bool {
        self.mask_of(doc.0).is_none_or(|mask| !has_bit(mask, doc.0 % SPAN_DOCS))
    }

    /// The number of documents that have not been deleted.
    pub fn live_count(&self) -> u32 {
        self.segment.doc_count() - self.deletes.docs.len() as u32
    }

    /// How much text a field holds in the live documents.
    pub fn text_totals(&self, field: FieldId) -> TextTotals {
        let Some(index) = self.segment.text_index(field) else { return TextTotals::default() };
        let mut totals = self.segment.texts[index].1.totals;
        totals -= self.deletes.text.get(index).copied().unwrap_or_default();
        totals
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

    /// The live document with this id, and its segment's place in [`Self::segments`].
    pub fn find(&self, id: &str) -> Option<(usize, DocOrdinal)> {
        let id = HashedId::new(id.as_bytes());
        let mut candidates =
            self.segments.iter().enumerate().filter(|(_, live)| live.segment.stored().may_hold(id));
        candidates.find_map(|(at, live)| {
            live.segment.stored().find_hashed(id).filter(|&doc| live.is_live(doc)).map(|doc| (at, doc))
        })
    }
}
