//! Finding one's way on simd-json's tape, and editing the text that it was parsed from.
//!
//! The tape has a node for each key and value, in the order of the text. A value is named by the
//! place of its first node.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use simd_json::{Node, StaticNode};

use super::field::Scalar;
use super::json::{append_comma, append_key, elements};

pub(super) const NULL: Node<'static> = Node::Static(StaticNode::Null);

/// A change to one value.
#[derive(Debug, PartialEq)]
pub(super) enum Edit {
    Replace(String),
    /// Makes a string of a number or a bool, spelled as it was.
    Quote,
    Remove,
}

/// A parsed document.
#[derive(Clone, Copy)]
pub(super) struct Nodes<'a>(pub &'a [Node<'a>]);

impl<'a> Nodes<'a> {
    /// The place that follows a value and all within it.
    #[inline]
    fn end(self, at: usize) -> usize {
        match self.0[at] {
            Node::Object { count, .. } | Node::Array { count, .. } => at + 1 + count,
            _ => at + 1,
        }
    }

    /// The places directly within a value: an array's elements, or an object's keys and values.
    #[inline]
    pub fn children(self, at: usize) -> impl Iterator<Item = usize> {
        let (mut next, end) = (at + 1, self.end(at));
        std::iter::from_fn(move || {
            let child = Some(next).filter(|&child| child < end)?;
            next = self.end(child);
            Some(child)
        })
    }

    /// Each key of an object, with the place of its value.
    #[inline]
    pub fn members(self, at: usize) -> impl Iterator<Item = (&'a str, usize)> {
        let (mut next, end) = (at + 1, self.end(at));
        std::iter::from_fn(move || {
            let Node::String(key) = *self.0[..end].get(next)? else { return None };
            let value = next + 1;
            next = self.end(value);
            Some((key, value))
        })
    }

    /// The type that a value, or an array's first element, suggests. Any float makes integers floats.
    pub fn scalar(self, at: usize) -> Option<Scalar> {
        let of = |at: usize| match self.0[at] {
            Node::String(_) => Some(Scalar::String),
            Node::Object { .. } => Some(Scalar::Object),
            Node::Array { .. } | Node::Static(StaticNode::Null) => None,
            Node::Static(StaticNode::Bool(_)) => Some(Scalar::Bool),
            node => Some(if integer(node).is_some() { Scalar::Int64 } else { Scalar::Float }),
        };
        if !self.is_array(at) {
            return of(at);
        }
        let mut scalars = self.children(at).filter(|&child| self.0[child] != NULL).map(of);
        let first = scalars.next()??;
        let has_float = first == Scalar::Int64 && scalars.any(|later| later == Some(Scalar::Float));
        Some(if has_float { Scalar::Float } else { first })
    }

    pub fn is_array(self, at: usize) -> bool {
        matches!(self.0[at], Node::Array { .. })
    }

    /// Whether it is an array of nothing but nulls.
    pub fn is_blank_array(self, at: usize) -> bool {
        self.is_array(at) && self.children(at).all(|child| self.0[child] == NULL)
    }

    /// Whether a value at the dotted `path` below `at`, or in an array there, passes `test`.
    pub fn any_leaf(self, at: usize, path: Option<&str>, test: &mut dyn FnMut(Node<'a>) -> bool) -> bool {
        match (self.0[at], path) {
            (Node::Array { .. }, _) => self.children(at).any(|child| self.any_leaf(child, path, test)),
            (Node::Object { .. }, Some(path)) => {
                self.members(at).any(|(key, value)| match path.strip_prefix(key) {
                    Some("") => self.any_leaf(value, None, test),
                    rest => rest
                        .and_then(|rest| rest.strip_prefix('.'))
                        .is_some_and(|rest| self.any_leaf(value, Some(rest), test)),
                })
            }
            (leaf, None) => test(leaf),
            _ => false,
        }
    }

    /// `json`, which these nodes were parsed from, with `edits` made and every other value as it was.
    pub fn edited(self, json: &[u8], mut edits: Vec<(usize, Edit)>) -> Option<Vec<u8>> {
        edits.sort_unstable_by_key(|(at, _)| *at);
        let mut edited = Vec::with_capacity(json.len() + 16);
        self.append_edited(0, json, &edits, &mut edited).map(|()| edited)
    }

    /// `edits` are those within the value at `at`, whose text is `raw`.
    fn append_edited(self, at: usize, raw: &[u8], edits: &[(usize, Edit)], json: &mut Vec<u8>) -> Option<()> {
        let within = |child: usize| {
            let [start, end] =
                [child, self.end(child)].map(|edge| edits.partition_point(|(at, _)| *at < edge));
            Some(&edits[start..end]).filter(|edits| edits.first() != Some(&(child, Edit::Remove)))
        };
        match edits.first() {
            None => json.extend_from_slice(raw),
            Some((own, Edit::Replace(text))) if *own == at => json.extend_from_slice(text.as_bytes()),
            Some((own, _)) if *own == at => json.extend([b"\"", raw, b"\""].concat()),
            Some(_) if self.is_array(at) => {
                json.push(b'[');
                for (child, raw) in self.children(at).zip(elements(raw)?) {
                    let Some(edits) = within(child) else { continue };
                    append_comma(json);
                    self.append_edited(child, raw.get().as_bytes(), edits, json)?;
                }
                json.push(b']');
            }
            Some(_) => {
                let values = serde_json::Deserializer::from_slice(raw).deserialize_map(MemberValues).ok()?;
                json.push(b'{');
                for ((key, child), raw) in self.members(at).zip(values) {
                    let Some(edits) = within(child) else { continue };
                    append_key(key, json);
                    self.append_edited(child, raw.get().as_bytes(), edits, json)?;
                }
                json.push(b'}');
            }
        }
        Some(())
    }
}

/// Reads the text of each of an object's values, those of repeated keys included.
struct MemberValues;

impl<'de> Visitor<'de> for MemberValues {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let next = || map.next_entry::<serde::de::IgnoredAny, _>().transpose();
        std::iter::from_fn(next).map(|member| member.map(|(_, value)| value)).collect()
    }
}

#[inline]
pub(super) fn integer(node: Node<'_>) -> Option<i64> {
    match node {
        Node::Static(StaticNode::I64(number)) => Some(number),
        Node::Static(StaticNode::U64(number)) => number.try_into().ok(),
        _ => None,
    }
}

#[inline]
pub(super) fn float(node: Node<'_>) -> Option<f64> {
    match node {
        Node::Static(StaticNode::F64(number)) => Some(number),
        Node::Static(StaticNode::I64(number)) => Some(number as f64),
        Node::Static(StaticNode::U64(number)) => Some(number as f64),
        _ => None,
    }
}
