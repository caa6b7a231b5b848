//! One field of a collection, and what the index keeps for it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::WordRules;

/// Names a field within one collection. Segments store it in place of the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId(pub(super) u32);

impl FieldId {
    /// A small number. Ids are never reused, so a schema's may have gaps.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The type of a value, or of each element of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// Text.
    String,
    /// A signed 32-bit integer.
    Int32,
    /// A signed 64-bit integer.
    Int64,
    /// A 64-bit floating-point number.
    Float,
    /// True or false.
    Bool,
    /// A latitude and a longitude.
    Geopoint,
    /// A ring of points.
    Geopolygon,
    /// An object. Its leaves are fields of their own, and its column only says that it is there.
    Object,
}

impl Scalar {
    const ALL: [Self; 8] = [
        Self::String,
        Self::Int32,
        Self::Int64,
        Self::Float,
        Self::Bool,
        Self::Geopoint,
        Self::Geopolygon,
        Self::Object,
    ];

    /// The name used in schemas.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Geopoint => "geopoint",
            Self::Geopolygon => "geopolygon",
            Self::Object => "object",
        }
    }

    /// Whether a reference can be of this type.
    pub(super) fn is_key(self) -> bool {
        matches!(self, Self::String | Self::Int32 | Self::Int64)
    }

    /// Whether it is an integer or a float.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float)
    }
}

/// A scalar type, or an array of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldType {
    /// The type of each value.
    pub scalar: Scalar,
    /// Whether the field holds a list of them.
    pub array: bool,
}

impl FieldType {
    /// Of several points, the nearest is sorted by.
    pub(super) fn can_sort(self) -> bool {
        !self.array || self.scalar == Scalar::Geopoint
    }

    pub(super) fn sorts_by_default(self) -> bool {
        self.can_sort() && !matches!(self.scalar, Scalar::String | Scalar::Object | Scalar::Geopolygon)
    }
}

impl FromStr for FieldType {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let element = name.strip_suffix("[]");
        let scalar = Scalar::ALL.into_iter().find(|scalar| scalar.name() == element.unwrap_or(name));
        Ok(Self { scalar: scalar.ok_or(())?, array: element.is_some() })
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.scalar.name(), if self.array { "[]" } else { "" })
    }
}

/// A field whose options have been checked and whose defaults are filled in.
#[derive(Clone, Debug)]
pub struct Field {
    /// What segments call it.
    pub id: FieldId,
    /// The key in documents.
    pub name: String,
    /// What its values must be.
    pub kind: FieldType,
    /// Whether a document may lack it.
    pub optional: bool,
    /// Whether it can be searched and filtered. If not, it is only stored.
    pub index: bool,
    /// Whether `facet_by` may name it.
    pub facet: bool,
    /// Whether `sort_by` may name it.
    pub sort: bool,
    /// How its text is cut into words.
    pub word_rules: WordRules,
    /// Whether a search may match inside its words.
    pub infix: bool,
    /// What its values name in another collection.
    pub reference: Option<Reference>,
    /// Whether replies show it. If not, the documents in segments lack it too.
    pub store: bool,
}

/// A field whose values name documents of another collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The other collection's name.
    pub collection: String,
    /// The field there that holds the same values, or `id`.
    pub field: String,
    /// Whether a value may be written before the document that it names.
    pub is_async: bool,
    /// Whether a document that requires this field is deleted with the one that it names.
    pub cascade_delete: bool,
}

impl Field {
    /// Whether the index holds its words.
    pub fn is_text(&self) -> bool {
        self.index && self.kind.scalar == Scalar::String
    }

    /// Its reference, if the target must exist when a value is written.
    pub fn checked_reference(&self) -> Option<&Reference> {
        self.reference.as_ref().filter(|reference| !reference.is_async)
    }

    /// Whether a reference may name documents by its values.
    pub fn can_be_target(&self) -> bool {
        self.index && self.store && self.kind.scalar.is_key()
    }

    /// Whether its column holds strings of any length. Other text fields keep only short values
    /// there, for `:=`, and leave long ones to the stored document. A leaf under an array of objects
    /// keeps them too, for conditions on one element, and so does a field that is not stored.
    pub fn keeps_long_values(&self) -> bool {
        self.facet
            || self.sort
            || !self.store
            || self.reference.is_some()
            || (self.kind.array && self.name.contains('.'))
    }
}
