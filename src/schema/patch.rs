//! Partial documents, and laying one over a stored document.

use std::sync::Arc;

use bytes::Bytes;

use super::checked::{Epoch, Schema};
use super::dirty::DirtyValues;
use super::document::{Document, DocumentError, DocumentReader, identify, object_members, one_line};
use super::extraction::Mode;
use super::field::FieldId;
use super::json::{append_merged, append_without};
use super::operations::{OPERATIONS_KEY, Operations};

/// Some fields to lay over a stored document, and operations to apply after that.
#[derive(Clone, Debug)]
pub struct Patch {
    /// The document that it is for.
    pub id: Box<str>,
    /// Whether its sender wants the whole document back, which may be far larger than the patch.
    pub is_echoed: bool,
    /// An object with neither an id nor operations.
    fields: Bytes,
    operations: Option<Arc<Operations>>,
    dirty_values: Option<DirtyValues>,
    bytes: usize,
}

impl Patch {
    /// Its size as JSON.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The same changes, for another document.
    pub fn for_document(&self, id: Box<str>) -> Self {
        Self { id, ..self.clone() }
    }

    /// The fields that it sets, as an object.
    pub fn fields(&self) -> &[u8] {
        &self.fields
    }

    fn laid_over(&self, schema: &Schema, stored: &[u8]) -> Result<Bytes, DocumentError> {
        let mut merged = Vec::with_capacity(stored.len() + self.fields.len());
        append_merged(&object_members(stored)?, &object_members(&self.fields)?, &mut merged);
        match &self.operations {
            Some(operations) => operations.applied(schema, merged.into()),
            None => Ok(merged.into()),
        }
    }
}

impl DocumentReader {
    /// Reads part of a document. `default_id` is called if it has no id.
    pub fn patch(
        &mut self,
        json: Bytes,
        dirty_values: Option<DirtyValues>,
        default_id: impl FnOnce() -> Result<String, DocumentError>,
    ) -> Result<Patch, DocumentError> {
        let json = one_line(json);
        let (source, has_operations) =
            self.parser.parse(&json, |nodes| identify(nodes, json.clone(), default_id))?;
        let mut operations = None;
        if has_operations {
            let members = object_members(&json)?;
            operations = members.get(OPERATIONS_KEY).map(|given| Operations::read(given)).transpose()?;
        }
        let mut fields = Vec::with_capacity(json.len());
        append_without(&json, &["id", OPERATIONS_KEY], false, &mut fields);
        let (fields, operations) = (fields.into(), operations.map(Arc::new));
        Ok(Patch {
            id: source.id,
            is_echoed: false,
            fields,
            operations,
            dirty_values,
            bytes: source.json.len(),
        })
    }

    /// Checks the values that a patch would bring into any document, and gives its references. A
    /// value that `dirty_values` drops is dropped from the patch, so the stored one stays.
    pub fn preview(
        &mut self,
        schema: &Schema,
        patch: &mut Patch,
    ) -> Result<Vec<(FieldId, String)>, DocumentError> {
        let mode = Mode::Part(schema.dirty_values(patch.dirty_values));
        let mut read =
            |json| self.read(schema, json, mode, |_, json, values| Ok((json, values.references(schema))));
        let (fields, mut references) = read(patch.fields.clone())?;
        if let Some(operations) = &patch.operations {
            references.extend(read(operations.sample().into())?.1);
        }
        patch.fields = fields;
        Ok(references)
    }

    /// Lays `patch` over a stored document, or takes it whole if there is none, and checks the result.
    pub fn patched(
        &mut self,
        schema: &Schema,
        stored: Option<&[u8]>,
        patch: &Patch,
    ) -> Result<Document, DocumentError> {
        let read = |reader: &mut Self, json| {
            reader.document_with(schema, json, patch.dirty_values, || patch.id.to_string())
        };
        let Some(stored) = stored else {
            let whole = match &patch.operations {
                Some(operations) => operations.applied(schema, patch.fields.clone())?,
                None => patch.fields.clone(),
            };
            return read(self, whole);
        };
        if schema.index_epoch() == Epoch::default() {
            return read(self, patch.laid_over(schema, stored)?);
        }
        // It may hold values from before a field's type changed, which are no fault of the patch.
        let mode = Mode::Stored { detects: false };
        let converted = self.read(schema, Bytes::copy_from_slice(stored), mode, |_, json, _| Ok(json))?;
        read(self, patch.laid_over(schema, &converted)?)
    }
}
