//! Finds the documents of a span that meet a condition, without scoring them.
//!
//! The cheapest part of a conjunction selects candidates, and each other part narrows them. Sets
//! stay bits while dense terms and columns meet, and become lists once a rare term leads.

use std::ops::Bound::Included;

use super::element::ElementTest;
use super::tiered::TieredMatcher;
use crate::budget::Interrupt;
use crate::index::{
    Column, Cursor, DocOrdinal, DocSet, LiveSegment, Marker, OrdinalSet, PhraseCursor, PhraseTerms, Postings,
    Segment, Span, TermUnion,
};
use crate::query::{Clause, Condition, Words};
use crate::schema::DocumentReader;
use crate::schema::geo::{Point, polygon_holds};
use crate::simd::SimdLevel;
use crate::text::{MAX_TYPOS, fold_case, strip_accents};

/// While documents are tested one by one, the interrupt is looked at once for so many.
const TESTS_PER_LOOK: usize = 64;

/// The postings of `words`, unless the segment lacks one of them.
pub(super) fn look_up<'a>(segment: &'a Segment, words: &Words) -> Option<PhraseTerms<'a>> {
    segment.text(words.field)?.phrase(words.words.iter().map(|word| word.as_bytes()), words.slop == 0)
}

/// What a matcher is made from.
pub(super) struct Sources<'a, 'c> {
    pub live: &'a LiveSegment,
    pub level: SimdLevel,
    /// Words that were already looked up for scoring.
    pub clauses: &'c [(&'a Clause, Option<PhraseTerms<'a>>)],
    pub interrupt: Interrupt<'a>,
}

enum Node<'a> {
    Term(Box<Cursor<'a>>),
    Phrase(PhraseCursor<'a>),
    Column(&'a Column, OrdinalSet, SimdLevel),
    Docs(Vec<DocOrdinal>),
    Union(Box<TermUnion<'a>>, DocSet),
    Tiered(Box<TieredMatcher<'a>>, DocSet),
    /// Asks of each document by itself, so it comes last.
    Test(Box<dyn FnMut(DocOrdinal) -> bool + 'a>),
    Elements(Box<ElementTest<'a>>),
    Not(Box<Node<'a>>),
    /// Cheapest first. With no parts, every document.
    And(Vec<Node<'a>>, DocSet),
    Or(Vec<Node<'a>>, DocSet),
}

/// A node with what it costs to lead with, in documents visited.
type Costed<'a> = (u64, Node<'a>);

impl<'a> Sources<'a, '_> {
    /// Compiles a condition, unless it plainly matches nothing here.
    fn compile(&self, condition: &'a Condition) -> Option<Costed<'a>> {
        self.interrupt.check().ok()?;
        let segment = &*self.live.segment;
        let all = u64::from(segment.doc_count());
        Some(match condition {
            Condition::And(_) | Condition::Words(_) => self.compile_all(&[condition])?,
            Condition::Or(parts) => {
                let mut nodes: Vec<_> = parts.iter().filter_map(|part| self.compile(part)).collect();
                if nodes.len() <= 1 {
                    return nodes.pop();
                }
                let cost = nodes.iter().map(|(cost, _)| cost).sum();
                (cost, Node::Or(nodes.into_iter().map(|(_, node)| node).collect(), DocSet::new(self.level)))
            }
            Condition::Not(inner) => match self.compile(inner) {
                Some((cost, node)) => (2 * all + cost, Node::Not(Box::new(node))),
                None => self.conjunction(Vec::new()),
            },
            Condition::Values(field, ranges) => {
                let column = segment.column(*field)?;
                self.scan(column, column.ordinals_in(ranges)?)
            }
            Condition::Ids(ids) => {
                let mut docs: Vec<_> = ids.iter().filter_map(|id| segment.stored().find(id)).collect();
                docs.sort_unstable();
                docs.dedup();
                (docs.len() as u64, Node::Docs(docs))
            }
            Condition::Terms(field, patterns) => {
                let text = segment.text(*field)?;
                let terms = text.expand(patterns, MAX_TYPOS);
                terms.costs().next()?;
                let union =
                    TermUnion::new(self.level, text, terms.costs().flat_map(|cost| terms.ranges(cost)));
                (all / 2, Node::Union(union.into(), DocSet::new(self.level)))
            }
            Condition::Tiered(tiered) => (
                0,
                Node::Tiered(
                    TieredMatcher::new(self.live, tiered, self.level, self.interrupt)?.into(),
                    DocSet::new(self.level),
                ),
            ),
            Condition::Empty(field) => self.term(segment.text(*field)?.postings(Marker::EMPTY.term())?),
            Condition::LongString { field, text: wanted, is_prefix, is_exact } => {
                let mut reader = DocumentReader::default();
                let fits = move |text: &str| match (is_exact, is_prefix) {
                    (true, true) => text.starts_with(wanted),
                    (true, false) => text == wanted,
                    (false, true) => strip_accents(&fold_case(text)).starts_with(&*strip_accents(wanted)),
                    (false, false) => fold_case(text) == *wanted,
                };
                self.test(move |doc| reader.any_string(&segment.stored().json(doc), field, fits))
            }
            Condition::Within(field, area) => {
                let (column, [south, north]) = (segment.column(*field)?, area.band());
                let band = self.scan(column, column.ordinals_in(&[(Included(south), Included(north))])?);
                let is_within = move |doc| {
                    column.entries(doc).any(|(ordinal, _)| area.holds(Point::decode(column.value(ordinal))))
                };
                self.conjunction(vec![band, self.test(is_within)])
            }
            Condition::Covers(field, point) => {
                let column = segment.column(*field)?;
                self.test(move |doc| {
                    column.entries(doc).any(|(ordinal, _)| polygon_holds(column.value(ordinal), *point))
                })
            }
            Condition::SameElement(same) => {
                let test = ElementTest::new(segment, same, self.level);
                if test.needs_no_candidates() {
                    return Some((3 * all, Node::Elements(test.into())));
                }
                self.conjunction(vec![
                    self.compile(&same.candidates)?,
                    (8 * all, Node::Elements(test.into())),
                ])
            }
            Condition::Join(_) => unreachable!("the router resolves joins"),
        })
    }

    fn term(&self, postings: Postings<'a>) -> Costed<'a> {
        (postings.count().into(), Node::Term(Box::new(Cursor::new(self.level, postings))))
    }

    /// A scan comes after any term, and the narrowest of several scans first.
    fn scan(&self, column: &'a Column, accepted: OrdinalSet) -> Costed<'a> {
        let all = u64::from(self.live.segment.doc_count());
        (
            all + all * accepted.count() as u64 / u64::from(column.value_count()),
            Node::Column(column, accepted, self.level),
        )
    }

    fn test(&self, test: impl FnMut(DocOrdinal) -> bool + 'a) -> Costed<'a> {
        (8 * u64::from(self.live.segment.doc_count()), Node::Test(Box::new(test)))
    }

    fn compile_all(&self, conditions: &[&'a Condition]) -> Option<Costed<'a>> {
        let mut nodes = Vec::new();
        conditions.iter().try_for_each(|condition| self.add_parts(condition, &mut nodes))?;
        Some(self.conjunction(nodes))
    }

    fn add_parts(&self, condition: &'a Condition, nodes: &mut Vec<Costed<'a>>) -> Option<()> {
        match condition {
            Condition::And(parts) => parts.iter().try_for_each(|part| self.add_parts(part, nodes)),
            Condition::Words(words) => self.add_words(words, nodes),
            _ => self.compile(condition).map(|node| nodes.push(node)),
        }
    }

    /// A phrase is its words, to be met early, and a check of positions, to be left till last.
    fn add_words(&self, words: &Words, nodes: &mut Vec<Costed<'a>>) -> Option<()> {
        let postings = match self.clauses.iter().find(|(clause, _)| clause.words == *words) {
            Some((_, known)) => known.clone()?,
            None => look_up(&self.live.segment, words)?,
        };
        nodes.extend(postings.iter().map(|&(_, term)| self.term(term)));
        if postings.len() > 1 {
            nodes.push((
                4 * u64::from(self.live.segment.doc_count()),
                Node::Phrase(PhraseCursor::new(self.level, &postings, words.slop)),
            ));
        }
        Some(())
    }

    fn conjunction(&self, mut nodes: Vec<Costed<'a>>) -> Costed<'a> {
        if nodes.len() == 1 {
            return nodes.remove(0);
        }
        nodes.sort_by_key(|(cost, _)| *cost);
        let cost = nodes.first().map_or(self.live.segment.doc_count().into(), |(cost, _)| *cost);
        (cost, Node::And(nodes.into_iter().map(|(_, node)| node).collect(), DocSet::new(self.level)))
    }
}

impl Node<'_> {
    /// Makes `set` the node's matches in `span`.
    fn select(&mut self, span: Span, set: &mut DocSet, interrupt: Interrupt<'_>) {
        match self {
            Self::Term(cursor) => cursor.select(span, set),
            Self::Union(union, _) => union.add_to(span, set.start_bits(span)),
            Self::Tiered(tiered, _) => tiered.select(span, set),
            Self::Docs(docs) => {
                let [start, end] =
                    [span.start, span.end].map(|edge| docs.partition_point(|doc| doc.0 < edge));
                set.start_list(span).extend_from_slice(&docs[start..end]);
            }
            Self::And(parts, _) if !parts.is_empty() => {
                parts[0].select(span, set, interrupt);
                narrow_by_each(&mut parts[1..], set, true, interrupt);
            }
            Self::Or(parts, scratch) => {
                let words = set.start_bits(span);
                for part in parts.iter_mut().take_while(|_| !interrupt.is_raised()) {
                    if let Self::Term(cursor) = part {
                        cursor.add_to(span, words);
                    } else {
                        part.select(span, scratch, interrupt);
                        scratch.add_to(words);
                    }
                }
            }
            _ => {
                set.fill(span);
                self.narrow(set, true, interrupt);
            }
        }
    }

    /// Keeps in `set` the documents that match, or with `wanted` false those that do not.
    fn narrow(&mut self, set: &mut DocSet, wanted: bool, interrupt: Interrupt<'_>) {
        match (self, wanted) {
            (Self::Term(cursor), _) => cursor.narrow(set, wanted),
            (Self::Phrase(phrase), _) => phrase.narrow(set, wanted),
            (Self::Column(column, accepted, level), _) => column.narrow(*level, accepted, set, wanted),
            (Self::Docs(docs), _) => set.retain(|_, doc| docs.binary_search(&doc).is_ok() == wanted),
            (Self::Test(test), _) => {
                let (mut tested, mut is_void) = (0, false);
                set.retain(|_, doc| {
                    tested += 1;
                    is_void |= tested % TESTS_PER_LOOK == 0 && interrupt.is_raised();
                    !is_void && test(doc) == wanted
                });
            }
            (Self::Elements(test), _) => test.narrow(set, wanted),
            (Self::Union(union, scratch), _) => {
                union.add_to(set.span(), scratch.start_bits(set.span()));
                set.retain_bits(scratch.to_bits(), wanted);
            }
            (Self::Tiered(tiered, scratch), _) => {
                tiered.select(set.span(), scratch);
                set.retain_bits(scratch.to_bits(), wanted);
            }
            (Self::Not(inner), _) => inner.narrow(set, !wanted, interrupt),
            (Self::And(parts, _), true) | (Self::Or(parts, _), false) => {
                narrow_by_each(parts, set, wanted, interrupt)
            }
            // De Morgan: find the documents that every part rules the other way, and drop them.
            (Self::And(parts, scratch), false) | (Self::Or(parts, scratch), true) => {
                scratch.copy_from(set);
                narrow_by_each(parts, scratch, !wanted, interrupt);
                set.subtract(scratch);
            }
        }
    }
}

fn narrow_by_each(parts: &mut [Node<'_>], set: &mut DocSet, wanted: bool, interrupt: Interrupt<'_>) {
    for part in parts {
        if set.is_empty() || interrupt.is_raised() {
            return;
        }
        part.narrow(set, wanted, interrupt);
    }
}

/// A condition compiled for one segment. What it finds once its interrupt is raised is void.
pub(super) struct Matcher<'a> {
    live: &'a LiveSegment,
    root: Node<'a>,
    interrupt: Interrupt<'a>,
}

impl<'a> Matcher<'a> {
    /// Compiles conditions that must all hold, unless they plainly match nothing in the segment.
    pub fn with_clauses(sources: &Sources<'a, '_>, conditions: &[&'a Condition]) -> Option<Self> {
        sources.compile_all(conditions).map(|(_, root)| Self {
            live: sources.live,
            root,
            interrupt: sources.interrupt,
        })
    }

    /// The same for one condition, of which nothing has been looked up.
    pub fn new(
        live: &'a LiveSegment,
        condition: &'a Condition,
        level: SimdLevel,
        interrupt: Interrupt<'a>,
    ) -> Option<Self> {
        Self::with_clauses(&Sources { live, level, clauses: &[], interrupt }, &[condition])
    }

    /// Keeps in `set` the live matches.
    pub fn narrow(&mut self, set: &mut DocSet) {
        if let Some(deleted) = self.live.deleted_in(set.span()) {
            set.retain_bits(deleted, false);
        }
        self.root.narrow(set, true, self.interrupt);
    }

    /// Calls `visit` with the place of each match among `docs`, which increase and lie in one span.
    pub fn for_each_among(
        &mut self,
        docs: &[DocOrdinal],
        scratch: &mut DocSet,
        mut visit: impl FnMut(usize),
    ) {
        let Some(&first) = docs.first() else { return };
        scratch.start_list(Span::holding(first, self.live.segment.doc_count())).extend_from_slice(docs);
        self.root.narrow(scratch, true, self.interrupt);
        let mut matches = scratch.list().iter().peekable();
        (0..docs.len()).filter(|&at| matches.next_if_eq(&&docs[at]).is_some()).for_each(&mut visit);
    }

    /// The number of live matches, if it is known without finding them.
    /// `text` must be among the conditions that it was made from.
    pub fn known_count(&self, text: &Condition) -> Option<u32> {
        match (&self.root, text) {
            (Node::Term(cursor), _) if self.live.deleted().is_empty() => Some(cursor.postings().count()),
            (Node::Term(_), Condition::Words(Words { field, words, .. })) if words.len() == 1 => {
                Some(self.live.holders(*field, words[0].as_bytes()))
            }
            (Node::And(parts, _), _) if parts.is_empty() => Some(self.live.live_count()),
            _ => None,
        }
    }

    /// Makes `set` the live matches in `span`.
    pub fn select(&mut self, span: Span, set: &mut DocSet) {
        self.root.select(span, set, self.interrupt);
        if let Some(deleted) = self.live.deleted_in(span) {
            set.retain_bits(deleted, false);
        }
    }
}
