//! Every match of a condition, for export, listing and deleting by filter.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::keys::{Keys, missing};
use super::matcher::Matcher;
use super::partial::OrderKey;
use super::values::Located;
use crate::budget::{Budget, Interrupt, Paused, Resumable};
use crate::index::{DocOrdinal, DocSet, LiveSegment, SPAN_DOCS, Segment, Slice, Span};
use crate::query::{Condition, SortKey};
use crate::schema::Stamp;
use crate::simd::SimdLevel;

/// What opening a segment is taken to cost, for each unit of a condition's weight.
const OPENING_NANOS: usize = 1000;

/// Some documents, and the segments that hold them. Later writes do not change it.
#[derive(Clone, Default)]
pub struct Selection {
    parts: Vec<(LiveSegment, RoaringBitmap)>,
}

impl Selection {
    /// The number of documents.
    pub fn count(&self) -> u64 {
        self.parts.iter().map(|(_, docs)| docs.len()).sum()
    }

    /// The documents, in no set order.
    pub fn documents(&self) -> impl Iterator<Item = Located<'_>> {
        self.parts.iter().flat_map(|(live, docs)| {
            docs.iter().map(|doc| Located { segment: &live.segment, doc: DocOrdinal(doc) })
        })
    }

    /// Calls `visit` with each document that has a value for `key`, which must need no score, and with
    /// that value as bytes, of which the lesser comes first.
    pub fn try_for_each_value<E>(
        &self,
        key: &SortKey,
        level: SimdLevel,
        mut visit: impl FnMut(Located<'_>, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut span, mut entries) = (Vec::new(), Vec::new());
        for (live, docs) in &self.parts {
            let mut keys = Keys::new(live, std::slice::from_ref(key), 0.0, level);
            for start in (0..live.segment.doc_count()).step_by(SPAN_DOCS as usize) {
                span.clear();
                span.extend(docs.range(start..start + SPAN_DOCS).map(DocOrdinal));
                keys.entries::<u64>(&span, &[], &mut entries);
                for (&doc, &[rank, ..]) in
                    span.iter().zip(&entries).filter(|(_, entry)| entry[0] != missing(key))
                {
                    let mut order = OrderKey::default();
                    keys.push_key(0, rank, doc, &mut order);
                    visit(Located { segment: &live.segment, doc }, order.bytes())?;
                }
            }
        }
        Ok(())
    }

    /// Adds the documents of another slice.
    pub fn merge(&mut self, other: Self) {
        self.parts.extend(other.parts);
    }

    /// The documents that were first written after `after`, in the order that they were.
    pub fn oldest_first(self, after: Stamp) -> OldestFirst {
        let mut walk = OldestFirst { parts: Vec::new(), heads: BinaryHeap::new() };
        for (LiveSegment { segment, .. }, mut docs) in self.parts {
            docs.remove_range(segment.stored().count_newer_than(after)..);
            let mut docs = docs.into_iter();
            if let Some(doc) = docs.next_back().map(DocOrdinal) {
                walk.heads.push(Reverse((segment.stored().stamp(doc), walk.parts.len(), doc)));
                walk.parts.push((segment, docs));
            }
        }
        walk
    }
}

/// A walk over a [`Selection`].
pub struct OldestFirst {
    parts: Vec<(Arc<Segment>, roaring::bitmap::IntoIter)>,
    heads: BinaryHeap<Reverse<(Stamp, usize, DocOrdinal)>>,
}

impl OldestFirst {
    /// The next document.
    pub fn next_located(&mut self) -> Option<Located<'_>> {
        let mut head = self.heads.peek_mut()?;
        let Reverse((_, part, doc)) = *head;
        let (segment, docs) = &mut self.parts[part];
        match docs.next_back().map(DocOrdinal) {
            Some(next) => *head = Reverse((segment.stored().stamp(next), part, next)),
            None => _ = PeekMut::pop(head),
        }
        Some(Located { segment, doc })
    }

    /// Whether every document has been given.
    pub fn is_finished(&self) -> bool {
        self.heads.is_empty()
    }
}

/// Finds a condition's matches in one slice.
pub struct Selector<'a> {
    slice: &'a Slice,
    condition: &'a Condition,
    level: SimdLevel,
    interrupt: Interrupt<'a>,
    /// The matcher of the selection's last part, and where it goes on.
    current: Option<(Matcher<'a>, Span)>,
    matches: DocSet,
    selection: Selection,
}

impl<'a> Selector<'a> {
    /// A selector that has done no work yet.
    pub fn new(slice: &'a Slice, condition: &'a Condition, level: SimdLevel) -> Self {
        Self {
            slice,
            condition,
            level,
            interrupt: Interrupt::NEVER,
            current: None,
            matches: DocSet::new(level),
            selection: Selection::default(),
        }
    }

    /// Lets `interrupt` end a step early. Once it is raised, the matches are void.
    pub fn interrupted_by(self, interrupt: Interrupt<'a>) -> Self {
        Self { interrupt, ..self }
    }

    /// The matches, once `step` has returned `Ok`.
    pub fn finish(self) -> Selection {
        self.selection
    }
}

impl Resumable for Selector<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            while let (Some((matcher, span)), Some((live, docs))) =
                (&mut self.current, self.selection.parts.last_mut())
            {
                budget.spend(Budget::STEP_NANOS)?;
                matcher.select(*span, &mut self.matches);
                *docs |=
                    RoaringBitmap::from_lsb0_bytes(span.start, bytemuck::cast_slice(self.matches.to_bits()));
                match Span::starting_at(span.end, live.segment.doc_count()) {
                    Some(next) => *span = next,
                    None => self.current = None,
                }
            }
            let Some(live) = self.slice.segments().get(self.selection.parts.len()) else { return Ok(()) };
            budget.spend(OPENING_NANOS * self.condition.weight())?;
            self.current = Matcher::new(live, self.condition, self.level, self.interrupt)
                .zip(Span::starting_at(0, live.segment.doc_count()));
            self.selection.parts.push((live.clone(), RoaringBitmap::new()));
        }
    }
}
