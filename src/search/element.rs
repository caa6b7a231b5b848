//! Tests whether one object of an array meets a condition by itself.
//!
//! Columns say which object each value came from, so a test of a leaf is a bit for each object.

use foldhash::HashSet;

use super::values::key_of;
use crate::index::{Column, DocOrdinal, OrdinalSet, Segment};
use crate::query::{Condition, SameElement};
use crate::schema::geo::{Point, polygon_holds};
use crate::schema::{Element, FieldId, Scalar};
use crate::simd::SimdLevel;
use crate::text::{MAX_TYPOS, Tokenizer};

enum Node<'a> {
    And(Vec<Node<'a>>),
    Or(Vec<Node<'a>>),
    Not(Box<Node<'a>>),
    Ordinals(&'a Column, OrdinalSet),
    /// Some encoded value passes a test.
    Value(&'a Column, ValueTest<'a>),
}

type ValueTest<'a> = Box<dyn FnMut(&[u8]) -> bool + 'a>;
type WordTest<'a> = Box<dyn Fn(usize, &str) -> bool + 'a>;

pub(super) struct ElementTest<'a> {
    root: Node<'a>,
    /// The columns that show which objects a document has.
    witnesses: Vec<&'a Column>,
    elements: Vec<Element>,
}

impl<'a> ElementTest<'a> {
    pub fn new(segment: &'a Segment, same: &'a SameElement, level: SimdLevel) -> Self {
        let witnesses = match same.parent {
            Some(parent) => segment.column(parent).into_iter().collect(),
            None => same.leaves.iter().filter_map(|(leaf, _)| segment.column(*leaf)).collect(),
        };
        Self { root: compile(segment, same, &same.condition, level), witnesses, elements: Vec::new() }
    }

    pub fn passes(&mut self, doc: DocOrdinal) -> bool {
        self.elements.clear();
        self.elements
            .extend(self.witnesses.iter().flat_map(|column| column.entries(doc)).map(|(_, element)| element));
        if self.witnesses.len() > 1 || !self.elements.is_sorted_by(|a, b| a < b) {
            self.elements.sort_unstable();
            self.elements.dedup();
        }
        (0..self.elements.len()).step_by(64).any(|first| {
            let all = 1u64.unbounded_shl((self.elements.len() - first) as u32).wrapping_sub(1);
            self.root.bits(doc, &self.elements, first) & all != 0
        })
    }
}

fn compile<'a>(
    segment: &'a Segment,
    same: &'a SameElement,
    condition: &'a Condition,
    level: SimdLevel,
) -> Node<'a> {
    let all = |parts: &'a [Condition]| parts.iter().map(|part| compile(segment, same, part, level)).collect();
    let value = |field: FieldId, test| segment.column(field).map(|column| Node::Value(column, test));
    // Some run of a value's words passes `fits`, each word with its place in the run.
    let run_of = |field: FieldId, length: usize, fits: WordTest<'a>| {
        let (rules, mut tokenizer) =
            (&same.leaves.iter().find(|(leaf, _)| *leaf == field)?.1, Tokenizer::new(level));
        let holds = move |encoded: &[u8]| {
            let (mut position, mut fitting) = (0, HashSet::default());
            tokenizer.tokenize(rules, &key_of(Scalar::String, encoded), |token| {
                position += usize::from(!token.is_joined);
                let is_fit = |place: &usize| {
                    fits(*place, token.word) || token.other_forms().any(|form| fits(*place, form))
                };
                fitting.extend((0..length).filter(is_fit).map(|place| (position, place)));
            });
            (1..=position).any(|start| (0..length).all(|place| fitting.contains(&(start + place, place))))
        };
        segment.column(field).map(|column| Node::Value(column, Box::new(holds)))
    };
    let node = match condition {
        Condition::And(parts) => Some(Node::And(all(parts))),
        Condition::Or(parts) => Some(Node::Or(all(parts))),
        Condition::Not(inner) => Some(Node::Not(compile(segment, same, inner, level).into())),
        Condition::Values(field, ranges) => segment
            .column(*field)
            .and_then(|column| Some(Node::Ordinals(column, column.ordinals_in(ranges)?))),
        Condition::Within(field, area) => {
            value(*field, Box::new(|encoded: &[u8]| area.holds(Point::decode(encoded))))
        }
        Condition::Covers(field, point) => {
            value(*field, Box::new(|encoded: &[u8]| polygon_holds(encoded, *point)))
        }
        Condition::Terms(field, patterns) => run_of(
            *field,
            1,
            Box::new(|_, word| patterns.iter().any(|pattern| pattern.cost(word, MAX_TYPOS).is_some())),
        ),
        Condition::Words(phrase) => {
            run_of(phrase.field, phrase.words.len(), Box::new(|place, word| *phrase.words[place] == *word))
        }
        _ => None,
    };
    node.unwrap_or(Node::Or(Vec::new()))
}

impl Node<'_> {
    /// A bit for each of 64 of `elements`, from `first`, that meets the node.
    fn bits(&mut self, doc: DocOrdinal, elements: &[Element], first: usize) -> u64 {
        // A value in an inner array belongs to the last of these objects that opened before it.
        let bit = |element: Element| {
            let owner = elements.partition_point(|other| *other <= element).wrapping_sub(1 + first);
            if owner < 64 { 1 << owner } else { 0 }
        };
        match self {
            Self::And(parts) => parts.iter_mut().fold(u64::MAX, |bits, part| {
                if bits == 0 { 0 } else { bits & part.bits(doc, elements, first) }
            }),
            Self::Or(parts) => parts.iter_mut().fold(0, |bits, part| bits | part.bits(doc, elements, first)),
            Self::Not(inner) => !inner.bits(doc, elements, first),
            Self::Ordinals(column, accepted) => column
                .entries(doc)
                .filter(|(ordinal, _)| accepted.contains(*ordinal))
                .fold(0, |bits, (_, element)| bits | bit(element)),
            Self::Value(column, test) => column
                .entries(doc)
                .filter(|(ordinal, _)| test(column.value(*ordinal)))
                .fold(0, |bits, (_, element)| bits | bit(element)),
        }
    }
}
