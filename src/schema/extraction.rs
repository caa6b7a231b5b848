//! One walk over a parsed document: checks each field's values and encodes them for the index.
//!
//! The walk changes nothing. It notes the edits that the document needs and the fields that the
//! schema lacks, and the caller walks again once those are seen to.

use simd_json::{Node, StaticNode};
use smallvec::SmallVec;

use super::checked::{Entry, Path, Schema};
use super::definition::MAX_NAME_BYTES;
use super::detection::{Detections, Sighting};
use super::dirty::{DirtyValues, conversion, parse_float, spells_integer};
use super::document::{DocumentError, Element, ValueKind, Values};
use super::field::{Field, Scalar};
use super::geo::Point;
use super::operations::OPERATIONS_KEY;
use super::tape::{Edit, NULL, Nodes, float, integer};
use super::value;

/// What is being read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mode {
    /// A document to write.
    Whole(DirtyValues),
    /// Part of one, which may lack required fields.
    Part(DirtyValues),
    /// A stored document, perhaps older than the schema. A value is converted only if nothing is lost.
    Stored { detects: bool },
}

/// Where a path was last met. Objects are numbered as they are visited, from one document to the
/// next, so that nothing has to be cleared.
#[derive(Clone, Copy, Default)]
struct Met {
    in_object: u64,
    position: usize,
    in_document: u64,
}

/// What one walk leaves for the next.
#[derive(Default)]
pub(super) struct Scratch {
    objects: u64,
    met: Vec<Met>,
    name: String,
}

/// What a walk found.
pub(super) struct Extracted {
    pub values: Values,
    pub edits: Vec<(usize, Edit)>,
}

struct Walk<'a> {
    schema: &'a Schema,
    nodes: Nodes<'a>,
    mode: Mode,
    scratch: &'a mut Scratch,
    document: u64,
    required: usize,
    elements: u32,
    found: Extracted,
    detections: Option<Detections>,
}

pub(super) fn extract(
    schema: &Schema,
    nodes: Nodes<'_>,
    mode: Mode,
    scratch: &mut Scratch,
    capacity: usize,
) -> Result<Extracted, DocumentError> {
    scratch.met.resize(scratch.met.len().max(schema.paths.len()), Met::default());
    let found = Extracted { values: Values::with_capacity(capacity), edits: Vec::new() };
    let document = scratch.objects + 1;
    let mut walk =
        Walk { schema, nodes, mode, scratch, document, required: 0, elements: 0, found, detections: None };
    walk.object(0, None, Element::NONE)?;
    if walk.required < schema.required_count && !matches!(mode, Mode::Part(_)) {
        let is_given =
            |field: &Field| walk.scratch.met[schema.paths[&field.name].number].in_document == document;
        if let Some(field) = schema.fields().iter().find(|field| !field.optional && !is_given(field)) {
            return Err(DocumentError::MissingField(field.name.clone()));
        }
    }
    walk.detections.map_or(Ok(walk.found), |detections| Err(DocumentError::NewFields(Box::new(detections))))
}

/// A key, the place of its value, and its dotted name's path if the schema has one.
type Member<'a> = (&'a str, usize, Option<(&'a String, &'a Path)>);
type Walked = Result<(), DocumentError>;

impl<'a> Walk<'a> {
    fn object(&mut self, at: usize, parent: Option<&str>, element: Element) -> Walked {
        self.scratch.objects += 1;
        let mut members: SmallVec<[Member<'a>; 16]> = SmallVec::new();
        for (key, value) in self.nodes.members(at) {
            let path = match parent {
                None => self.schema.paths.get_key_value(key),
                Some(parent) => {
                    self.scratch.name.clear();
                    self.scratch.name.extend([parent, ".", key]);
                    self.schema.paths.get_key_value(&self.scratch.name)
                }
            };
            let Some((_, Path { number, .. })) = path else {
                members.extend(self.schema.is_open().then_some((key, value, None)));
                continue;
            };
            // Of a repeated key the later counts. The other goes, or a filter and a reader could disagree.
            let met = &mut self.scratch.met[*number];
            if met.in_object == self.scratch.objects {
                self.found.edits.push((std::mem::replace(&mut members[met.position].1, value), Edit::Remove));
            } else {
                (met.in_object, met.position) = (self.scratch.objects, members.len());
                members.push((key, value, path));
            }
        }
        for &(key, value, path) in &members {
            match (path, parent) {
                (Some((name, path)), _) => self.known(name, path, value, element)?,
                (None, None) => self.unknown(key, None, value, element)?,
                (None, Some(parent)) => self.unknown(&[parent, ".", key].concat(), None, value, element)?,
            }
        }
        Ok(())
    }

    fn known(&mut self, name: &str, path: &'a Path, at: usize, element: Element) -> Walked {
        let Some(entry) = path.entry.as_deref().filter(|entry| !entry.is_untyped()) else {
            return self.unknown(name, Some(path), at, element);
        };
        let field = &entry.field;
        if self.nodes.0[at] == NULL {
            return if field.optional { Ok(()) } else { Err(DocumentError::MissingField(name.to_owned())) };
        }
        let is_repeated =
            std::mem::replace(&mut self.scratch.met[path.number].in_document, self.document) == self.document;
        self.required += usize::from(!is_repeated && !field.optional);
        if !field.index || self.predates(entry, at) {
            let is_searched = path.has_children || (field.index && self.schema.has_patterns());
            return if is_searched { self.descend(name, at, element) } else { Ok(()) };
        }

        let is_in_array = element != Element::NONE;
        match self.list_length(field, at) {
            Some(length) if field.kind.array || (entry.is_inferred() && self.nodes.is_blank_array(at)) => {
                if length == 0 {
                    self.found.values.close(field.id, ValueKind::Empty);
                }
                let nodes = self.nodes;
                let mut given = nodes.children(at).filter(|&child| !field.optional || nodes.0[child] != NULL);
                given.try_for_each(|child| self.value(entry, child, element, true))
            }
            _ if is_in_array && !field.kind.array => {
                self.drop_or(field, at, || DocumentError::NeedsArrayType(name.to_owned(), field.kind))
            }
            _ if field.kind.array && !is_in_array => self.refuse(field, at, false),
            _ if is_repeated && !field.kind.array => Err(DocumentError::GivenTwice(name.to_owned())),
            _ => self.value(entry, at, element, false),
        }
    }

    /// The length of a list of values. A point or a polygon is one value, though it is an array.
    #[inline]
    fn list_length(&self, field: &Field, at: usize) -> Option<usize> {
        let Node::Array { len, .. } = self.nodes.0[at] else { return None };
        let is_place = matches!(field.kind.scalar, Scalar::Geopoint | Scalar::Geopolygon);
        (!is_place || self.nodes.scalar(at).is_none()).then_some(len)
    }

    /// Whether a stored value was let through before this field was detected, since no field could
    /// be made of it.
    #[inline]
    fn predates(&self, entry: &Entry, at: usize) -> bool {
        matches!(self.mode, Mode::Stored { .. })
            && entry.record.origin.is_some()
            && match self.nodes.scalar(at) {
                Some(scalar) => scalar == Scalar::Object && !entry.is_object(),
                None => entry.is_inferred() && !self.nodes.is_blank_array(at),
            }
    }

    /// A value that has no field, or one without a type.
    fn unknown(&mut self, name: &str, path: Option<&Path>, at: usize, element: Element) -> Walked {
        if self.nodes.0[at] == NULL || matches!(name, "id" | OPERATIONS_KEY) {
            return Ok(());
        }
        let (is_nested, scalar) = (self.schema.collection.enable_nested_fields, self.nodes.scalar(at));
        let holds_objects = is_nested && scalar == Some(Scalar::Object);
        let seen = Sighting {
            scalar: scalar.filter(|&scalar| is_nested || scalar != Scalar::Object),
            is_list: self.nodes.is_array(at),
            is_in_array: element != Element::NONE,
        };
        let mut is_searched = self.schema.has_patterns();
        match (path.and_then(|path| path.entry.as_deref()), self.schema.rule_for(name)) {
            (Some(untyped), _) if seen.scalar.is_none() => {
                if untyped.field.index && matches!(self.nodes.0[at], Node::Array { len: 0, .. }) {
                    self.found.values.close(untyped.field.id, ValueKind::Empty);
                }
            }
            (_, Some((rule, _))) if !rule.detects() => is_searched = false,
            // A pattern for leaves, such as `price.*`, also matches the objects that hold them.
            (None, Some((_, declared))) if holds_objects && !declared.may_be_object() => {}
            (None, None) => {}
            _ => is_searched |= self.detect(name, seen),
        }
        if is_searched || path.is_some_and(|path| path.has_children) {
            self.descend(name, at, element)?;
        }
        Ok(())
    }

    /// Notes a field that the schema needs, if this walk may.
    fn detect(&mut self, name: &str, seen: Sighting) -> bool {
        let detects = !matches!(self.mode, Mode::Stored { detects: false });
        if detects {
            self.detections.get_or_insert_default().add(name, seen);
        }
        detects
    }

    /// Looks for fields within a value that is not one.
    fn descend(&mut self, name: &str, at: usize, element: Element) -> Walked {
        let nodes = self.nodes;
        match nodes.0[at] {
            // No field has a longer name, and each member's would be a copy of this one.
            _ if !self.schema.collection.enable_nested_fields || name.len() >= MAX_NAME_BYTES => Ok(()),
            Node::Object { .. } => self.object(at, Some(name), element),
            Node::Array { .. } => nodes.children(at).try_for_each(|child| {
                let is_object = matches!(nodes.0[child], Node::Object { .. });
                let element = if is_object { self.next_element() } else { element };
                self.descend(name, child, element)
            }),
            _ => Ok(()),
        }
    }

    fn next_element(&mut self) -> Element {
        self.elements += 1;
        Element(self.elements)
    }

    /// Adds one value, which with `is_listed` is an element of the field's own array.
    #[inline]
    fn value(&mut self, entry: &Entry, at: usize, element: Element, is_listed: bool) -> Walked {
        let (field, node, values) = (&entry.field, self.nodes.0[at], &mut self.found.values);
        let number = match (field.kind.scalar, node) {
            (Scalar::String, Node::String(text)) => {
                if text.is_empty() && !is_listed {
                    values.close(field.id, ValueKind::Empty);
                }
                values.add_text(field.id, text);
                value::append_string(text, field.keeps_long_values(), values.open());
                values.close(field.id, ValueKind::Column(element));
                return Ok(());
            }
            (Scalar::Object, Node::Object { len, .. }) => {
                if len == 0 && !is_listed {
                    values.close(field.id, ValueKind::Empty);
                }
                let element = if is_listed { self.next_element() } else { element };
                self.found.values.add_column(field.id, &value::encode_integer(1), element);
                return self.object(at, Some(&field.name), element);
            }
            (Scalar::Geopoint | Scalar::Geopolygon, _) => return self.place(field, at, element),
            (Scalar::Bool, Node::Static(StaticNode::Bool(truth))) => {
                Some(value::encode_integer(truth.into()))
            }
            (Scalar::Int32, _) => {
                integer(node).filter(|&number| i32::try_from(number).is_ok()).map(value::encode_integer)
            }
            (Scalar::Int64, _) => integer(node).map(value::encode_integer),
            (Scalar::Float, _) => float(node).map(value::encode_float),
            _ => None,
        };
        let Some(number) = number else { return self.misfit(entry, at, is_listed) };
        values.add_column(field.id, &number, element);
        Ok(())
    }

    /// Adds a point or a polygon.
    fn place(&mut self, field: &Field, at: usize, element: Element) -> Walked {
        let (nodes, coerces, mut edits) = (self.nodes, self.dirty_values().coerces(), Vec::new());
        let coordinate = |child: usize| match nodes.0[child] {
            Node::String(text) if coerces => {
                edits.push((child, conversion(nodes.0[child], Scalar::Float, false)?));
                parse_float(text)
            }
            node => float(node),
        };
        let coordinates: Option<SmallVec<[f64; 2]>> = nodes.children(at).map(coordinate).collect();
        let is_whole = |count: usize| match field.kind.scalar {
            Scalar::Geopoint => count == 2,
            _ => count >= 6 && count.is_multiple_of(2),
        };
        let points: Option<SmallVec<[_; 1]>> =
            coordinates.filter(|all| nodes.is_array(at) && is_whole(all.len())).and_then(|all| {
                all.chunks_exact(2).map(|pair| Point::new(pair[0], pair[1]).map(Point::encode)).collect()
            });
        let Some(points) = points else {
            return self.drop_or(field, at, || DocumentError::BadPlace(field.name.clone(), field.kind));
        };
        self.found.values.add_column(field.id, points.as_flattened(), element);
        self.found.edits.extend(edits);
        Ok(())
    }

    fn dirty_values(&self) -> DirtyValues {
        match self.mode {
            Mode::Whole(dirty) | Mode::Part(dirty) => dirty,
            Mode::Stored { .. } => DirtyValues::CoerceOrReject,
        }
    }

    /// A value of another type: widens the field, converts the value, drops it or refuses it.
    #[cold]
    fn misfit(&mut self, entry: &Entry, at: usize, is_listed: bool) -> Walked {
        let (field, scalar) = (&entry.field, self.nodes.scalar(at).filter(|_| !self.nodes.is_array(at)));
        let seen = Sighting { scalar, is_list: false, is_in_array: false };
        if entry.is_too_narrow_for(scalar) && self.detect(&field.name, seen) {
            return Ok(());
        }
        let may_truncate = !matches!(self.mode, Mode::Stored { .. });
        match conversion(self.nodes.0[at], field.kind.scalar, may_truncate) {
            Some(edit)
                if self.dirty_values().coerces() || spells_integer(self.nodes.0[at], field.kind.scalar) =>
            {
                self.found.edits.push((at, edit))
            }
            _ => return self.refuse(field, at, is_listed),
        }
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, field: &Field, at: usize, is_listed: bool) -> Walked {
        let found = match self.nodes.0[at] {
            Node::String(_) => "a string".to_owned(),
            Node::Object { .. } => "an object".to_owned(),
            Node::Array { .. } => "an array".to_owned(),
            Node::Static(StaticNode::F64(number)) => format!("{number:?}"),
            Node::Static(value) => value.to_string(),
        };
        let found = if is_listed { format!("an array with {found}") } else { found };
        self.drop_or(field, at, || DocumentError::WrongType {
            field: field.name.clone(),
            expected: field.kind,
            found,
        })
    }

    fn drop_or(&mut self, field: &Field, at: usize, error: impl FnOnce() -> DocumentError) -> Walked {
        if !(field.optional && self.dirty_values().drops()) {
            return Err(error());
        }
        self.found.edits.push((at, Edit::Remove));
        Ok(())
    }
}
