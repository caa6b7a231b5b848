//! Reads one document's values from its segment.

use std::borrow::Cow;

use crate::index::{Column, DocOrdinal, Segment};
use crate::query::{Distance, Key};
use crate::schema::geo::{EARTH_METERS, Point};
use crate::schema::value::{LONG_STRING, Value};
use crate::schema::{DocumentReader, FieldId, Scalar, Stamp};

/// Typesense sorts and shows distances on an Earth of radius 6,369,629 m, and filters on one of 6,371 km.
pub(super) const SORTED_PER_METER: f64 = 6_369_628.75 / EARTH_METERS;

/// A document, in the segment that holds it.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    /// The segment.
    pub segment: &'a Segment,
    /// The document's place there.
    pub doc: DocOrdinal,
}

impl<'a> Located<'a> {
    /// The stored document.
    pub fn json(self) -> Cow<'a, [u8]> {
        self.segment.stored().json(self.doc)
    }

    /// The length of [`Self::json`].
    pub fn json_len(self) -> usize {
        self.segment.stored().json_len(self.doc)
    }

    /// Its id.
    pub fn id(self) -> &'a [u8] {
        self.segment.stored().id(self.doc)
    }

    /// When it was first written.
    pub fn stamp(self) -> Stamp {
        self.segment.stored().stamp(self.doc)
    }

    /// A field's distinct values in order, encoded.
    pub fn encoded(self, field: FieldId) -> impl Iterator<Item = &'a [u8]> {
        let column = self.segment.column(field).into_iter();
        column.flat_map(move |column| column.entries(self.doc).map(|(ordinal, _)| column.value(ordinal)))
    }

    /// Its encoded values of a facet, as it lists them.
    pub fn listed(self, field: FieldId) -> impl Iterator<Item = &'a [u8]> {
        let column = self.segment.column(field).into_iter();
        column.flat_map(move |column| column.listed(self.doc).map(|ordinal| column.value(ordinal)))
    }

    /// Calls `visit` with each of its values for a key of a join, as text.
    pub fn for_each_key(self, key: &Key, mut visit: impl FnMut(&str)) {
        let Key::Field(field) = key else {
            return visit(&String::from_utf8_lossy(self.id()));
        };
        if field.kind.scalar == Scalar::String && self.encoded(field.id).any(|value| value == LONG_STRING) {
            let visit_all = |text: &str| {
                visit(text);
                false
            };
            DocumentReader::default().any_string(&self.json(), field, visit_all);
        } else {
            self.encoded(field.id).for_each(|value| visit(&key_of(field.kind.scalar, value)));
        }
    }

    /// The whole metres to its nearest point.
    pub fn meters(self, distance: &Distance) -> Option<u64> {
        meters(self.segment.column(distance.field)?, self.doc, distance.from)
    }
}

/// An encoded value as text.
pub fn key_of(scalar: Scalar, encoded: &[u8]) -> std::borrow::Cow<'_, str> {
    match Value::decode(scalar, encoded) {
        Value::String(text) => text,
        other => other.to_string().into(),
    }
}

#[inline]
pub(super) fn meters(column: &Column, doc: DocOrdinal, from: Point) -> Option<u64> {
    column
        .entries(doc)
        .map(|(ordinal, _)| (from.meters_to(Point::decode(column.value(ordinal))) * SORTED_PER_METER) as u64)
        .min()
}

/// A number or a bool as a float.
#[inline]
pub(super) fn number(scalar: Scalar, encoded: &[u8]) -> f64 {
    match Value::decode(scalar, encoded) {
        Value::Integer(number) => number as f64,
        Value::Float(number) => number,
        Value::Bool(truth) => f64::from(u8::from(truth)),
        Value::String(_) => f64::NAN,
    }
}
