//! Tests whether one object of an array meets a condition by itself.
//!
//! Columns say which object each value came from, so a test of a leaf is a bit for each object.

use foldhash::HashSet;

use super::values::key_of;
use crate::index::{Column, DocOrdinal, DocSet, OrdinalSet, Segment};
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
    /// The tests of a plain `a && b` on the objects' own members, which can be made a column at a time.
    direct: Vec<(&'a Column, OrdinalSet)>,
    level: SimdLevel,
}

/// The bit that [`Column::element_bits`] shares among late elements.
const LATE: u32 = 1 << 31;

impl<'a> ElementTest<'a> {
    pub fn new(segment: &'a Segment, same: &'a SameElement, level: SimdLevel) -> Self {
        let witnesses = match same.parent {
            Some(parent) => segment.column(parent).into_iter().collect(),
            None => same.leaves.iter().filter_map(|(leaf, _)| segment.column(*leaf)).collect(),
        };
        let root = compile(segment, same, &same.condition, level);
        let plain = |part: &Node<'a>| match part {
            Node::Ordinals(column, accepted) => Some((*column, accepted.clone())),
            _ => None,
        };
        let direct = match &root {
            Node::And(parts) if same.has_direct_leaves => parts.iter().map(plain).collect(),
            _ => None,
        };
        let mut direct: Vec<_> = direct.unwrap_or_default();
        direct.sort_by_key(|(column, accepted)| (accepted.count() << 16) / column.value_count() as usize);
        Self { root, witnesses, elements: Vec::new(), direct, level }
    }

    /// Keeps in `set` the documents that pass, or with `wanted` false the others.
    pub fn narrow(&mut self, set: &mut DocSet, wanted: bool) {
        if self.direct.is_empty() {
            return set.retain(|_, doc| self.passes(doc) == wanted);
        }
        if !wanted {
            let mut passing = DocSet::new(self.level);
            passing.copy_from(set);
            self.narrow(&mut passing, true);
            return set.subtract(&passing);
        }
        let (mut common, mut bits) = (vec![u32::MAX; set.list().len()], Vec::new());
        for (column, accepted) in &self.direct {
            column.element_bits(self.level, accepted, set.list(), &mut bits);
            let mut kept = 0;
            set.retain(|at, _| {
                common[kept] = common[at] & bits[at];
                let is_kept = common[kept] != 0;
                kept += usize::from(is_kept);
                is_kept
            });
        }
        // Bit 0 stands for values outside any array.
        set.retain(|at, doc| common[at] & !(LATE | 1) != 0 || self.passes(doc));
    }

    /// Whether it is quicker than finding the documents that might pass.
    pub fn needs_no_candidates(&self) -> bool {
        !self.direct.is_empty()
    }

    fn passes(&mut self, doc: DocOrdinal) -> bool {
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
