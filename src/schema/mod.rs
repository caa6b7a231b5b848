//! Collections, their fields, and documents checked against them.

mod change;
mod checked;
mod definition;
mod detection;
mod dictionary;
mod dirty;
mod document;
mod extraction;
mod field;
pub mod geo;
mod json;
mod operations;
mod patch;
mod projection;
mod tape;
pub mod value;

pub use change::SchemaChange;
pub use checked::{Epoch, Schema, SchemaRecord};
pub use definition::{
    CollectionDefinition, FieldDefinition, MAX_FIELDS, MAX_NAME_BYTES, SchemaError, check_name,
};
pub use detection::Detections;
pub use dictionary::{Dictionaries, Dictionary, MAX_DICTIONARY_BYTES};
pub use dirty::DirtyValues;
pub use document::{
    Document, DocumentError, DocumentReader, Element, FieldValue, Identified, MAX_DOCUMENT_BYTES,
    MAX_ID_BYTES, Stamp,
};
pub use field::{Field, FieldId, FieldType, Reference, Scalar};
pub use patch::Patch;
pub use projection::Projection;
