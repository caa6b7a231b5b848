//! Finds the documents of a span that meet a condition, without scoring them.
//!
//! The cheapest part of a conjunction selects candidates, and each other part narrows them. Sets
//! stay bits while dense terms and columns meet, and become lists once a rare term leads.

use smallvec::SmallVec;

use crate::index::{
    Column, Cursor, DocOrdinal, DocSet, LiveSegment, OrdinalSet, PhraseCursor, Postings, Segment, Span,
};
use crate::query::{Clause, Condition, Words};
use crate::schema::{DocumentReader, Field, Schema};
use crate::simd::SimdLevel;
use crate::text::fold_case;

/// The postings of each word of a phrase.
pub(super) type WordPostings<'a> = SmallVec<[Postings<'a>; 1]>;

/// The postings of `words`, unless the segment lacks one of them.
pub(super) fn look_up<'a>(segment: &'a Segment, words: &Words) -> Option<WordPostings<'a>> {
    let text = segment.text(words.field)?;
    words.words.iter().map(|word| text.postings(word)).collect()
}

/// What a matcher is made from.
pub(super) struct Sources<'a, 'c> {
    pub live: &'a LiveSegment,
    pub schema: &'a Schema,
    pub level: SimdLevel,
    /// Words that were already looked up for scoring.
    pub clauses: &'c [(&'a Clause, Option<WordPostings<'a>>)],
}

enum Node<'a> {
    Term(Box<Cursor<'a>>),
    Phrase(PhraseCursor<'a>),
    Column(&'a Column, OrdinalSet, SimdLevel),
    Docs(Vec<DocOrdinal>),
    LongString {
        segment: &'a Segment,
        field: &'a Field,
        folded: &'a str,
    },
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
        let segment = &*self.live.segment;
        let all = u64::from(segment.doc_count());
        Some(match condition {
            Condition::And(parts) => {
                let mut nodes = Vec::with_capacity(parts.len());
                for part in parts {
                    match part {
                        Condition::Words(words) => self.add_words(words, &mut nodes)?,
                        _ => nodes.push(self.compile(part)?),
                    }
                }
                self.conjunction(nodes)
            }
            Condition::Words(words) => {
                let mut nodes = Vec::new();
                self.add_words(words, &mut nodes)?;
                self.conjunction(nodes)
            }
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
                let ranges = ranges.iter().map(|(lower, upper)| {
                    (lower.as_ref().map(|value| &**value), upper.as_ref().map(|value| &**value))
                });
                let accepted = column.ordinals_in(ranges)?;
                // A scan comes after any term, and the narrowest of several scans first.
                let cost = all + all * accepted.count() as u64 / u64::from(column.value_count());
                (cost, Node::Column(column, accepted, self.level))
            }
            Condition::Ids(ids) => {
                let mut docs: Vec<_> = ids.iter().filter_map(|id| segment.stored().find(id)).collect();
                docs.sort_unstable();
                docs.dedup();
                (docs.len() as u64, Node::Docs(docs))
            }
            Condition::LongString(field, folded) => {
                (8 * all, Node::LongString { segment, field: self.schema.field(*field), folded })
            }
        })
    }

    /// A phrase is its words, to be met early, and a check of positions, to be left till last.
    fn add_words(&self, words: &Words, nodes: &mut Vec<Costed<'a>>) -> Option<()> {
        let postings = match self.clauses.iter().find(|(clause, _)| clause.words == *words) {
            Some((_, known)) => known.clone()?,
            None => look_up(&self.live.segment, words)?,
        };
        let term =
            |&term: &Postings<'a>| (term.count().into(), Node::Term(Box::new(Cursor::new(self.level, term))));
        nodes.extend(postings.iter().map(term));
        if postings.len() > 1 {
            nodes.push((
                4 * u64::from(self.live.segment.doc_count()),
                Node::Phrase(PhraseCursor::new(self.level, &postings, 0)),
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
    fn select(&mut self, span: Span, set: &mut DocSet) {
        match self {
            Self::Term(cursor) => cursor.select(span, set),
            Self::Docs(docs) => {
                let [start, end] =
                    [span.start, span.end].map(|edge| docs.partition_point(|doc| doc.0 < edge));
                set.start_list(span).extend_from_slice(&docs[start..end]);
            }
            Self::And(parts, _) if !parts.is_empty() => {
                parts[0].select(span, set);
                narrow_by_each(&mut parts[1..], set, true);
            }
            Self::Or(parts, scratch) => {
                let words = set.start_bits(span);
                for part in parts {
                    if let Self::Term(cursor) = part {
                        cursor.add_to(span, words);
                    } else {
                        part.select(span, scratch);
                        scratch.add_to(words);
                    }
                }
            }
            _ => {
                set.fill(span);
                self.narrow(set, true);
            }
        }
    }

    /// Keeps in `set` the documents that match, or with `wanted` false those that do not.
    fn narrow(&mut self, set: &mut DocSet, wanted: bool) {
        match (self, wanted) {
            (Self::Term(cursor), _) => cursor.narrow(set, wanted),
            (Self::Phrase(phrase), _) => phrase.narrow(set, wanted),
            (Self::Column(column, accepted, level), _) => column.narrow(*level, accepted, set, wanted),
            (Self::Docs(docs), _) => set.retain(|_, doc| docs.binary_search(&doc).is_ok() == wanted),
            (Self::LongString { segment, field, folded }, _) => {
                let mut reader = DocumentReader::default();
                let mut holds = |doc| {
                    reader
                        .any_string(segment.stored().record(doc).1, field, |text| fold_case(text) == *folded)
                };
                set.retain(|_, doc| holds(doc) == wanted);
            }
            (Self::Not(inner), _) => inner.narrow(set, !wanted),
            (Self::And(parts, _), true) | (Self::Or(parts, _), false) => narrow_by_each(parts, set, wanted),
            // De Morgan: find the documents that every part rules the other way, and drop them.
            (Self::And(parts, scratch), false) | (Self::Or(parts, scratch), true) => {
                scratch.copy_from(set);
                narrow_by_each(parts, scratch, !wanted);
                set.subtract(scratch);
            }
        }
    }
}

fn narrow_by_each(parts: &mut [Node<'_>], set: &mut DocSet, wanted: bool) {
    for part in parts {
        if set.is_empty() {
            return;
        }
        part.narrow(set, wanted);
    }
}

/// A condition compiled for one segment.
pub(super) struct Matcher<'a> {
    live: &'a LiveSegment,
    root: Node<'a>,
}

impl<'a> Matcher<'a> {
    /// Compiles a condition, unless it plainly matches nothing in the segment.
    pub fn new(sources: &Sources<'a, '_>, condition: &'a Condition) -> Option<Self> {
        sources.compile(condition).map(|(_, root)| Self { live: sources.live, root })
    }

    /// The number of live matches, if it is known without finding them.
    pub fn known_count(&self) -> Option<u32> {
        match &self.root {
            Node::Term(cursor) if self.live.deleted().is_empty() => Some(cursor.postings().count()),
            Node::And(parts, _) if parts.is_empty() => Some(self.live.live_count()),
            _ => None,
        }
    }

    /// Makes `set` the live matches in `span`.
    pub fn select(&mut self, span: Span, set: &mut DocSet) {
        self.root.select(span, set);
        if let Some(deleted) = self.live.deleted_in(span) {
            set.retain_bits(deleted, false);
        }
    }
}
