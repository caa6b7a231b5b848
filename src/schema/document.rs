//! Reading a JSON document: its id, and the values that its schema indexes.
//!
//! A document is stored as it was sent, so that a reply is a copy. It is rewritten only to add a
//! missing id, to put it on one line, or to drop a repeated key that a filter and a reader could
//! disagree about.

use bytes::Bytes;
use simd_json::{Buffers, ErrorType, Node, StaticNode, Tape};
use smallvec::SmallVec;

use super::definition::Schema;
use super::field::{Field, FieldId, FieldType, Scalar};
use super::json::{Members, append_merged, members, with_id};
use super::value;

/// The largest document, as JSON.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The longest id.
pub const MAX_ID_BYTES: usize = 1024;
/// How deep objects and arrays may nest in a document.
const MAX_DEPTH: usize = 64;

/// When a document was first written: unique, increasing, and kept through updates. It gives the
/// "newest first" order and generated ids.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Stamp(pub u64);

/// Why a document was refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum DocumentError {
    #[error("Bad JSON: {0}.")]
    Json(String),
    #[error("A document must be a JSON object.")]
    NotAnObject,
    #[error("The document is larger than the limit of {MAX_DOCUMENT_BYTES} bytes.")]
    TooLarge,
    #[error("The document nests deeper than the limit of {MAX_DEPTH} levels.")]
    TooDeep,
    #[error("The document's `id` must be a string of 1 to {MAX_ID_BYTES} bytes.")]
    BadId,
    #[error("An update needs the document's `id`.")]
    MissingId,
    #[error("The body's `id` is `{body}`, but the path names `{path}`.")]
    DifferentId { body: String, path: String },
    #[error("Field `{0}` is declared in the schema, but is missing or null. Add it, or declare it optional.")]
    MissingField(String),
    #[error("Field `{field}` must be of type {expected}, but holds {found}.")]
    WrongType { field: String, expected: FieldType, found: String },
}

/// A JSON object on one line, and the id that it holds.
#[derive(Clone, Debug)]
pub struct Identified {
    /// The document's id.
    pub id: Box<str>,
    /// The object, id included.
    pub json: Bytes,
}

/// Some fields to lay over a stored document. It is checked once it is merged.
#[derive(Debug)]
pub struct Patch(pub Identified);

/// A document that fits its schema.
#[derive(Debug)]
pub struct Document {
    /// What is stored and returned.
    pub source: Identified,
    /// The bytes of all of `entries`, end to end.
    values: Vec<u8>,
    entries: SmallVec<[Entry; 8]>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    field: FieldId,
    is_text: bool,
    end: u32,
}

/// One thing to index. An array gives one for each element.
#[derive(Clone, Copy, Debug)]
pub enum FieldValue<'a> {
    /// Text to cut into words.
    Text(&'a str),
    /// An entry for the field's column, encoded by [`value`].
    Column(&'a [u8], Element),
    /// The field is there, and is `""`, `[]` or `{}`. An empty string also gives its other entries.
    Empty,
}

/// Which object in an array a value lies in, the innermost if several. A document's objects in
/// arrays are numbered from 1 in the order that they open, so an object's descendants follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Element(pub u32);

impl Element {
    /// For a value that lies in no array of objects.
    pub const NONE: Self = Self(0);
}

impl Document {
    /// The indexed values, with those of one field in the document's order.
    pub fn values(&self) -> impl Iterator<Item = (FieldId, FieldValue<'_>)> {
        self.entries.iter().scan(0, |start, entry| {
            let bytes = &self.values[std::mem::replace(start, entry.end as usize)..entry.end as usize];
            let value = if entry.is_text {
                // SAFETY: `Extraction::add` is the only writer of text entries, and copies a whole `str`.
                FieldValue::Text(unsafe { std::str::from_utf8_unchecked(bytes) })
            } else {
                FieldValue::Column(bytes, Element::NONE)
            };
            Some((entry.field, value))
        })
    }
}

/// Parses documents, reusing its buffers.
pub struct DocumentReader {
    /// simd-json unescapes in place, so it gets a copy.
    copy: Vec<u8>,
    buffers: Buffers,
    tape: Tape<'static>,
}

impl Default for DocumentReader {
    fn default() -> Self {
        Self { copy: Vec::new(), buffers: Buffers::with_max_depth(1024, MAX_DEPTH), tape: Tape(Vec::new()) }
    }
}

impl DocumentReader {
    /// Checks a whole document. `default_id` is called if it has no id.
    pub fn document(
        &mut self,
        schema: &Schema,
        json: Bytes,
        default_id: impl FnOnce() -> String,
    ) -> Result<Document, DocumentError> {
        let json = one_line(json);
        self.parse(&json, |object| {
            let mut extraction =
                Extraction { values: Vec::with_capacity(json.len()), entries: SmallVec::new() };
            let repeats_key = extraction.add_fields(schema, object)?;
            let source = identify(object, json.clone(), repeats_key, || Ok(default_id()))?;
            Ok(Document { source, values: extraction.values, entries: extraction.entries })
        })
    }

    /// Reads part of a document. `default_id` is called if it has no id.
    pub fn patch(
        &mut self,
        json: Bytes,
        default_id: impl FnOnce() -> Result<String, DocumentError>,
    ) -> Result<Patch, DocumentError> {
        let json = one_line(json);
        self.parse(&json, |object| identify(object, json.clone(), false, default_id).map(Patch))
    }

    /// Lays `patch` over a stored document, or takes it whole if there is none, and checks the result.
    pub fn patched(
        &mut self,
        schema: &Schema,
        stored: Option<&[u8]>,
        patch: &Patch,
    ) -> Result<Document, DocumentError> {
        let json = match stored {
            Some(stored) => {
                let mut merged = Vec::with_capacity(stored.len() + patch.0.json.len());
                append_merged(&object_members(stored)?, &object_members(&patch.0.json)?, &mut merged);
                merged.into()
            }
            None => patch.0.json.clone(),
        };
        self.document(schema, json, || patch.0.id.to_string())
    }

    /// Whether `json` holds, under `field`, a string that passes `test`.
    pub fn any_string(&mut self, json: &[u8], field: &Field, mut test: impl FnMut(&str) -> bool) -> bool {
        let found = self.parse(json, |object| {
            let nodes =
                entries(object).find(|(key, _)| *key == field.name).map_or(&[][..], |(_, nodes)| nodes);
            Ok(nodes.iter().any(|node| matches!(node, Node::String(text) if test(text))))
        });
        found.unwrap_or(false)
    }

    fn parse<T>(
        &mut self,
        json: &[u8],
        read: impl FnOnce(&[Node<'_>]) -> Result<T, DocumentError>,
    ) -> Result<T, DocumentError> {
        if json.len() > MAX_DOCUMENT_BYTES {
            return Err(DocumentError::TooLarge);
        }
        self.copy.clear();
        self.copy.extend_from_slice(json);
        let mut tape = std::mem::replace(&mut self.tape, Tape(Vec::new())).reset();
        let result = match simd_json::fill_tape(&mut self.copy, &mut self.buffers, &mut tape) {
            Ok(()) if matches!(tape.0.first(), Some(Node::Object { .. })) => read(&tape.0),
            Ok(()) => Err(DocumentError::NotAnObject),
            Err(error) => Err(explain(json, &error)),
        };
        self.tape = tape.reset();
        result
    }
}

/// simd-json's errors name its own states. serde_json words the same fault for people.
#[cold]
fn explain(json: &[u8], error: &simd_json::Error) -> DocumentError {
    if matches!(error.error(), ErrorType::DepthLimitExceeded) {
        return DocumentError::TooDeep;
    }
    DocumentError::Json(match std::str::from_utf8(json).map(serde_json::from_str::<serde_json::Value>) {
        Err(invalid) => format!("not UTF-8 at byte {}", invalid.valid_up_to() + 1),
        Ok(Err(invalid)) => invalid.to_string().replace(" at line 1 column ", " at column "),
        Ok(Ok(_)) => error.to_string(),
    })
}

/// Drops a byte order mark and surrounding space, and joins lines, as export needs. A line break
/// inside a string must stay an error, so it becomes a tab, which JSON treats just the same.
fn one_line(json: Bytes) -> Bytes {
    let trimmed = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json).trim_ascii();
    if memchr::memchr2(b'\n', b'\r', trimmed).is_none() {
        return json.slice_ref(trimmed);
    }
    trimmed.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b'\t' } else { byte }).collect()
}

fn object_members(json: &[u8]) -> Result<Members<'_>, DocumentError> {
    members(json).ok_or(DocumentError::NotAnObject)
}

/// Each key of the object that starts at `object[0]`, with the nodes of its value.
fn entries<'t, 'j>(object: &'t [Node<'j>]) -> impl Iterator<Item = (&'j str, &'t [Node<'j>])> {
    let mut rest = &object[1..];
    std::iter::from_fn(move || {
        let [Node::String(key), value, ..] = rest else { return None };
        let inner = match value {
            Node::Object { count, .. } | Node::Array { count, .. } => *count,
            _ => 0,
        };
        let (nodes, after) = rest[1..].split_at(inner + 1);
        rest = after;
        Some((*key, nodes))
    })
}

fn identify(
    object: &[Node<'_>],
    mut json: Bytes,
    mut repeats_key: bool,
    default_id: impl FnOnce() -> Result<String, DocumentError>,
) -> Result<Identified, DocumentError> {
    let mut given = None;
    for (_, nodes) in entries(object).filter(|(key, _)| *key == "id") {
        repeats_key |= given.replace(nodes[0]).is_some();
    }
    if repeats_key {
        let mut rewritten = Vec::with_capacity(json.len());
        append_merged(&object_members(&json)?, &Members::new(), &mut rewritten);
        json = rewritten.into();
    }
    let id: Box<str> = match given {
        Some(Node::String(id)) => id.into(),
        Some(_) => return Err(DocumentError::BadId),
        None => {
            let id = default_id()?;
            json = with_id(&json, &id).into();
            id.into()
        }
    };
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        return Err(DocumentError::BadId);
    }
    // An added id counts, or the stored document could not be read back.
    if json.len() > MAX_DOCUMENT_BYTES {
        return Err(DocumentError::TooLarge);
    }
    Ok(Identified { id, json })
}

struct Extraction {
    values: Vec<u8>,
    entries: SmallVec<[Entry; 8]>,
}

impl Extraction {
    /// Checks and encodes every declared field. Returns whether one was given twice; the later counts.
    fn add_fields(&mut self, schema: &Schema, object: &[Node<'_>]) -> Result<bool, DocumentError> {
        let mut given: SmallVec<[&[Node<'_>]; 16]> = smallvec::smallvec![&[][..]; schema.fields().len()];
        let mut repeats_key = false;
        for (key, nodes) in entries(object) {
            if let Some(field) = schema.field_named(key) {
                repeats_key |= !std::mem::replace(&mut given[field.id.index()], nodes).is_empty();
            }
        }
        for (field, nodes) in schema.fields().iter().zip(given) {
            match nodes {
                [] | [Node::Static(StaticNode::Null)] if field.optional => {}
                [] | [Node::Static(StaticNode::Null)] => {
                    return Err(DocumentError::MissingField(field.name.clone()));
                }
                _ if !field.index => {}
                [Node::Array { .. }, elements @ ..] if field.kind.array => {
                    let is_absent =
                        |node: &&Node<'_>| field.optional && **node == Node::Static(StaticNode::Null);
                    for element in elements.iter().filter(|node| !is_absent(node)) {
                        self.add(field, element)
                            .ok_or_else(|| wrong_type(field, element, "an array with "))?;
                    }
                }
                [value, ..] if field.kind.array => return Err(wrong_type(field, value, "")),
                [value, ..] => self.add(field, value).ok_or_else(|| wrong_type(field, value, ""))?,
            }
        }
        Ok(repeats_key)
    }

    /// Adds one value, unless it is not of the field's type.
    fn add(&mut self, field: &Field, node: &Node<'_>) -> Option<()> {
        let number = match (field.kind.scalar, *node) {
            (Scalar::String, Node::String(text)) => {
                self.values.extend_from_slice(text.as_bytes());
                self.close_entry(field, true);
                value::append_string(text, field.keeps_long_values(), &mut self.values);
                self.close_entry(field, false);
                return Some(());
            }
            (Scalar::Bool, Node::Static(StaticNode::Bool(truth))) => value::encode_integer(truth.into()),
            (Scalar::Int32, Node::Static(node)) => {
                value::encode_integer(i32::try_from(integer(node)?).ok()?.into())
            }
            (Scalar::Int64, Node::Static(node)) => value::encode_integer(integer(node)?),
            (Scalar::Float, Node::Static(StaticNode::F64(number))) => value::encode_float(number),
            (Scalar::Float, Node::Static(StaticNode::I64(number))) => value::encode_float(number as f64),
            (Scalar::Float, Node::Static(StaticNode::U64(number))) => value::encode_float(number as f64),
            _ => return None,
        };
        self.values.extend_from_slice(&number);
        self.close_entry(field, false);
        Some(())
    }

    fn close_entry(&mut self, field: &Field, is_text: bool) {
        self.entries.push(Entry { field: field.id, is_text, end: self.values.len() as u32 });
    }
}

fn integer(node: StaticNode) -> Option<i64> {
    match node {
        StaticNode::I64(number) => Some(number),
        StaticNode::U64(number) => number.try_into().ok(),
        _ => None,
    }
}

#[cold]
fn wrong_type(field: &Field, node: &Node<'_>, within: &str) -> DocumentError {
    let found = match node {
        Node::String(_) => "a string".to_owned(),
        Node::Object { .. } => "an object".to_owned(),
        Node::Array { .. } => "an array".to_owned(),
        Node::Static(StaticNode::F64(number)) => format!("{number:?}"),
        Node::Static(value) => value.to_string(),
    };
    DocumentError::WrongType {
        field: field.name.clone(),
        expected: field.kind,
        found: format!("{within}{found}"),
    }
}
