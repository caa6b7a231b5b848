//! Collections, their fields, and documents checked against them.

mod definition;
mod document;
mod field;
pub mod geo;
mod json;
mod projection;
pub mod value;

pub use definition::{CollectionDefinition, FieldDefinition, MAX_FIELDS, Schema, SchemaError};
pub use document::{
    Document, DocumentError, DocumentReader, Element, FieldValue, Identified, MAX_DOCUMENT_BYTES,
    MAX_ID_BYTES, Patch, Stamp,
};
pub use field::{Field, FieldId, FieldType, Reference, Scalar};
pub use projection::Projection;
