//! Reading a JSON document: its id, and the values that its schema indexes.
//!
//! A document is stored as it was sent, so that a reply is a copy. It is rewritten only to add a
//! missing id, to put it on one line, to convert or drop a value as `dirty_values` asks, or to drop
//! a repeated key that a filter and a reader could disagree about.

use bytes::Bytes;
use simd_json::{Buffers, ErrorType, Node, Tape};
use smallvec::SmallVec;

use super::checked::{Epoch, Schema};
use super::detection::Detections;
use super::dirty::DirtyValues;
use super::extraction::{Extracted, Mode, Scratch, extract};
use super::field::{Field, FieldId, FieldType};
use super::json::{Members, append_merged, append_without, members, with_id};
use super::operations::OPERATIONS_KEY;
use super::tape::{Nodes, integer};
use super::value::Value;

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
    #[error("A document must be a JSON object. An import takes one on each line, not an array.")]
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
    #[error("Field `{0}` lies in an array of objects, so its type must be an array, not {1}.")]
    NeedsArrayType(String, FieldType),
    #[error("Field `{0}` is given both as a dotted key and within an object. Keep one of them.")]
    GivenTwice(String),
    #[error(
        "Field `{0}` must be of type {1}. A point is [latitude, longitude], within ±90 and ±180, and a \
         polygon is three or more of them in one flat array."
    )]
    BadPlace(String, FieldType),
    #[error("Bad `{OPERATIONS_KEY}`: {0}.")]
    Operation(String),
    /// The router has these added and reads the document again, so a client meets this only in a race.
    #[error("The schema changed while this document was being written. Send it again.")]
    NewFields(Box<Detections>),
}

/// A JSON object on one line, and the id that it holds.
#[derive(Clone, Debug)]
pub struct Identified {
    /// The document's id.
    pub id: Box<str>,
    /// The object, id included.
    pub json: Bytes,
}

/// A document that fits its schema.
#[derive(Debug)]
pub struct Document {
    /// What segments hold and replies show.
    pub source: Identified,
    /// The same with its `store: false` values, if the schema has such fields.
    whole: Option<Bytes>,
    values: Values,
    /// What it was read under, should a schema change overtake it.
    epoch: Epoch,
    dirty_values: Option<DirtyValues>,
}

/// What the index is given of a document.
#[derive(Debug)]
pub(super) struct Values {
    /// The bytes of all of `entries`, end to end.
    bytes: Vec<u8>,
    entries: SmallVec<[Entry; 8]>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    field: FieldId,
    /// None for text.
    kind: Option<ValueKind>,
    end: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ValueKind {
    Column(Element),
    Empty,
}

/// One thing to index. An array gives one for each element.
#[derive(Clone, Copy, Debug)]
pub enum FieldValue<'a> {
    /// Text to cut into words.
    Text(&'a str),
    /// An entry for the field's column, encoded by [`value`](super::value).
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

impl Values {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), entries: SmallVec::new() }
    }

    #[inline]
    pub(super) fn add_text(&mut self, field: FieldId, text: &str) {
        let start = self.entries.last().map_or(0, |entry| entry.end as usize);
        self.bytes.truncate(start);
        self.bytes.extend_from_slice(text.as_bytes());
        self.entries.push(Entry { field, kind: None, end: self.bytes.len() as u32 });
    }

    #[inline]
    pub(super) fn add_column(&mut self, field: FieldId, encoded: &[u8], element: Element) {
        self.bytes.extend_from_slice(encoded);
        self.close(field, ValueKind::Column(element));
    }

    /// Where to append the next entry's bytes, before [`Self::close`].
    #[inline]
    pub(super) fn open(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub(super) fn close(&mut self, field: FieldId, kind: ValueKind) {
        self.entries.push(Entry { field, kind: Some(kind), end: self.bytes.len() as u32 });
    }

    fn iter(&self) -> impl Iterator<Item = (FieldId, FieldValue<'_>)> {
        self.entries.iter().scan(0, |start, entry| {
            let bytes = &self.bytes[std::mem::replace(start, entry.end as usize)..entry.end as usize];
            let value = match entry.kind {
                // SAFETY: `add_text` is the only writer of text entries, and copies a whole `str`.
                None => FieldValue::Text(unsafe { std::str::from_utf8_unchecked(bytes) }),
                Some(ValueKind::Column(element)) => FieldValue::Column(bytes, element),
                Some(ValueKind::Empty) => FieldValue::Empty,
            };
            Some((entry.field, value))
        })
    }

    pub(super) fn references(&self, schema: &Schema) -> Vec<(FieldId, String)> {
        if !schema.checks_references() {
            return Vec::new();
        }
        let key = |(id, value)| {
            let (field, FieldValue::Column(encoded, _)) = (schema.field(id), value) else { return None };
            field.checked_reference().map(|_| (id, Value::decode(field.kind.scalar, encoded).to_string()))
        };
        self.iter().filter_map(key).collect()
    }
}

impl Document {
    /// The indexed values, with those of one field in the document's order.
    pub fn values(&self) -> impl Iterator<Item = (FieldId, FieldValue<'_>)> {
        self.values.iter()
    }

    /// Each value that must name an existing document, as text, with its field.
    pub fn references(&self, schema: &Schema) -> Vec<(FieldId, String)> {
        self.values.references(schema)
    }

    /// What storage keeps: the source, and any hidden values.
    pub fn whole(&self) -> &Bytes {
        self.whole.as_ref().unwrap_or(&self.source.json)
    }

    /// The epoch of the schema that it was checked against.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    fn new(
        schema: &Schema,
        mut source: Identified,
        values: Values,
        dirty_values: Option<DirtyValues>,
    ) -> Self {
        let whole = schema.hides_values().then(|| {
            let visible = schema.without_paths(&source.json, schema.hidden.iter());
            std::mem::replace(&mut source.json, visible)
        });
        Self { source, whole, values, epoch: schema.epoch(), dirty_values }
    }
}

impl Schema {
    pub(super) fn dirty_values(&self, asked: Option<DirtyValues>) -> DirtyValues {
        asked.unwrap_or(if self.has_rules() { DirtyValues::CoerceOrReject } else { DirtyValues::Reject })
    }

    /// A document that was stored in the epoch `written`, without the hidden values dropped since.
    pub fn surviving(&self, json: Bytes, written: Epoch) -> Bytes {
        let erased = self.history.erased.iter().filter(|(_, since)| written < **since);
        self.without_paths(&json, erased.map(|(name, _)| name))
    }

    fn without_paths<'a>(&self, json: &Bytes, paths: impl Iterator<Item = &'a String>) -> Bytes {
        let paths: Vec<_> = paths.map(String::as_str).collect();
        if paths.is_empty() {
            return json.clone();
        }
        let mut rest = Vec::with_capacity(json.len());
        append_without(json, &paths, self.collection.enable_nested_fields, &mut rest);
        rest.into()
    }
}

/// Parses documents, reusing its buffers.
#[derive(Default)]
pub struct DocumentReader {
    pub(super) parser: Parser,
    scratch: Scratch,
}

impl DocumentReader {
    /// Checks a whole document, with the schema's own `dirty_values`.
    pub fn document(
        &mut self,
        schema: &Schema,
        json: Bytes,
        default_id: impl FnOnce() -> String,
    ) -> Result<Document, DocumentError> {
        self.document_with(schema, json, None, default_id)
    }

    /// Checks a whole document. `default_id` is called if it has no id.
    pub fn document_with(
        &mut self,
        schema: &Schema,
        json: Bytes,
        dirty_values: Option<DirtyValues>,
        default_id: impl FnOnce() -> String,
    ) -> Result<Document, DocumentError> {
        let mode = Mode::Whole(schema.dirty_values(dirty_values));
        self.read(schema, one_line(json), mode, |nodes, json, values| {
            let (source, has_operations) = identify(nodes, json, || Ok(default_id()))?;
            if has_operations {
                return Err(DocumentError::Operation(
                    "only an update or an emplace can have them".to_owned(),
                ));
            }
            Ok(Document::new(schema, source, values, dirty_values))
        })
    }

    /// Checks a document again, under a schema that has changed since it was read.
    pub fn reread(&mut self, schema: &Schema, document: &Document) -> Result<Document, DocumentError> {
        self.document_with(schema, document.whole().clone(), document.dirty_values, String::new)
    }

    /// Reads a stored document, which may be older than its schema. Its values are indexed as their
    /// fields' types, but its text stays as it is. Without `detects`, new fields are passed over.
    pub fn stored(
        &mut self,
        schema: &Schema,
        source: Identified,
        detects: bool,
    ) -> Result<Document, DocumentError> {
        let values =
            self.read(schema, source.json.clone(), Mode::Stored { detects }, |_, _, values| Ok(values))?;
        Ok(Document::new(schema, source, values, None))
    }

    /// Walks `json` until it needs no edit, and gives `finish` its final form.
    pub(super) fn read<T>(
        &mut self,
        schema: &Schema,
        mut json: Bytes,
        mode: Mode,
        finish: impl FnOnce(Nodes<'_>, Bytes, Values) -> Result<T, DocumentError>,
    ) -> Result<T, DocumentError> {
        let mut finish = Some(finish);
        // This ends: an edit removes a value or makes it fit.
        loop {
            let walked = self.parser.parse(&json, |nodes| {
                let Extracted { values, edits } =
                    extract(schema, nodes, mode, &mut self.scratch, json.len())?;
                match finish.take_if(|_| edits.is_empty()) {
                    Some(finish) => finish(nodes, json.clone(), values).map(Ok),
                    None => nodes.edited(&json, edits).map(Err).ok_or(DocumentError::NotAnObject),
                }
            });
            match walked? {
                Ok(finished) => return Ok(finished),
                Err(edited) => json = edited.into(),
            }
        }
    }

    /// Whether `json` holds, under `field`, a string that passes `test`.
    pub fn any_string(&mut self, json: &[u8], field: &Field, mut test: impl FnMut(&str) -> bool) -> bool {
        self.any_leaf(json, &field.name, |leaf| matches!(leaf, Node::String(text) if test(text)))
    }

    /// The strings and integers that `json` holds under a name, as references spell them.
    pub fn keys(&mut self, json: &[u8], name: &str) -> Vec<String> {
        let mut keys = Vec::new();
        self.any_leaf(json, name, |leaf| {
            keys.extend(match leaf {
                Node::String(text) => Some(text.to_owned()),
                _ => integer(leaf).map(|number| number.to_string()),
            });
            false
        });
        keys
    }

    fn any_leaf(&mut self, json: &[u8], name: &str, mut test: impl FnMut(Node<'_>) -> bool) -> bool {
        self.parser
            .parse(json, |nodes| Ok(nodes.any_leaf(0, Some(name), &mut |leaf| test(leaf))))
            .unwrap_or(false)
    }
}

pub(super) struct Parser {
    /// simd-json unescapes in place, so it gets a copy.
    copy: Vec<u8>,
    buffers: Buffers,
    tape: Tape<'static>,
}

impl Default for Parser {
    fn default() -> Self {
        Self { copy: Vec::new(), buffers: Buffers::with_max_depth(1024, MAX_DEPTH), tape: Tape(Vec::new()) }
    }
}

impl Parser {
    pub fn parse<T>(
        &mut self,
        json: &[u8],
        read: impl FnOnce(Nodes<'_>) -> Result<T, DocumentError>,
    ) -> Result<T, DocumentError> {
        if json.len() > MAX_DOCUMENT_BYTES {
            return Err(DocumentError::TooLarge);
        }
        self.copy.clear();
        self.copy.extend_from_slice(json);
        let mut tape = std::mem::replace(&mut self.tape, Tape(Vec::new())).reset();
        let result = match simd_json::fill_tape(&mut self.copy, &mut self.buffers, &mut tape) {
            Ok(()) if matches!(tape.0.first(), Some(Node::Object { .. })) => read(Nodes(&tape.0)),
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
pub(super) fn one_line(json: Bytes) -> Bytes {
    let trimmed = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json).trim_ascii();
    if memchr::memchr2(b'\n', b'\r', trimmed).is_none() {
        return json.slice_ref(trimmed);
    }
    trimmed.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b'\t' } else { byte }).collect()
}

pub(super) fn object_members(json: &[u8]) -> Result<Members<'_>, DocumentError> {
    members(json).ok_or(DocumentError::NotAnObject)
}

/// Finds or adds a document's id. Also tells whether it has operations.
pub(super) fn identify(
    nodes: Nodes<'_>,
    mut json: Bytes,
    default_id: impl FnOnce() -> Result<String, DocumentError>,
) -> Result<(Identified, bool), DocumentError> {
    let (mut given, mut repeats_key, mut has_operations) = (None, false, false);
    for (key, value) in nodes.members(0) {
        match key {
            "id" => repeats_key |= given.replace(nodes.0[value]).is_some(),
            OPERATIONS_KEY => has_operations = true,
            _ => {}
        }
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
    Ok((Identified { id, json }, has_operations))
}
