//! A collection as its owner describes it, and the checked form that the engine uses.

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::field::{Field, FieldId, FieldType, Scalar};
use crate::text::{RulesError, TextOptions, WordRules};

/// The most fields that one collection may declare.
pub const MAX_FIELDS: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

/// Typesense types that this release does not have.
const UNSUPPORTED_TYPES: [&str; 8] =
    ["object", "object[]", "geopoint", "geopoint[]", "geopolygon", "auto", "string*", "image"];
/// Typesense options that this release does not honour. They may be given only as "off".
const UNSUPPORTED_COLLECTION_OPTIONS: [&str; 4] =
    ["enable_nested_fields", "synonym_sets", "curation_sets", "voice_query_model"];
const UNSUPPORTED_FIELD_OPTIONS: [&str; 7] =
    ["infix", "stem", "stem_dictionary", "num_dim", "reference", "async_reference", "embed"];

/// The body of `POST /collections`. The catalog stores it in this shape.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectionDefinition {
    /// The collection's name.
    pub name: String,
    /// Its declared fields. Others are stored, but not indexed.
    pub fields: Vec<FieldDefinition>,
    /// Breaks ties, descending, when a search names no order.
    #[serde(default)]
    pub default_sorting_field: Option<String>,
    /// Characters that separate words even if `symbols_to_index` lists them.
    #[serde(default)]
    pub token_separators: Vec<String>,
    /// Symbols that are part of words.
    #[serde(default)]
    pub symbols_to_index: Vec<String>,
    /// Anything that the owner wants kept with the collection.
    #[serde(default)]
    pub metadata: Option<Map<String, Value>>,
    #[serde(flatten, skip_serializing)]
    other: Map<String, Value>,
}

/// One entry of [`CollectionDefinition::fields`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldDefinition {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    facet: Option<bool>,
    optional: Option<bool>,
    index: Option<bool>,
    sort: Option<bool>,
    store: Option<bool>,
    /// The language of the text.
    pub locale: Option<String>,
    /// Replaces the collection's.
    pub token_separators: Option<Vec<String>>,
    /// Replaces the collection's.
    pub symbols_to_index: Option<Vec<String>>,
    #[serde(flatten, skip_serializing)]
    other: Map<String, Value>,
}

/// Why a definition was refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum SchemaError {
    #[error("{what} must have 1 to {MAX_NAME_BYTES} bytes and no control characters.")]
    BadName { what: &'static str },
    #[error("A collection can have at most {MAX_FIELDS} fields; this one has {0}.")]
    TooManyFields(usize),
    #[error("Field `{0}` is declared twice.")]
    DuplicateField(String),
    #[error(
        "Field `{field}` has the unknown type `{kind}`. Use string, int32, int64, float or bool, or one of them with []."
    )]
    UnknownType { field: String, kind: String },
    #[error("{0} is not supported by this release of Shrike.")]
    Unsupported(String),
    #[error("Field `{field}` cannot have `{option}: true` together with `index: false`.")]
    NeedsIndex { field: String, option: &'static str },
    #[error("Field `{0}` is an array, so it cannot have `sort: true`.")]
    SortedArray(String),
    #[error("`{option}` takes single characters, such as \"+\"; `{value}` is not one.")]
    NotOneCharacter { option: &'static str, value: String },
    #[error("{0}.")]
    Rules(#[from] RulesError),
    #[error("Default sorting field `{field}` {reason}.")]
    DefaultSortingField { field: String, reason: &'static str },
}

/// A checked definition. Immutable, and shared by every core.
#[derive(Debug)]
pub struct Schema {
    definition: CollectionDefinition,
    fields: Vec<Field>,
    by_name: HashMap<String, FieldId>,
    default_sorting_field: Option<FieldId>,
}

impl Schema {
    /// Checks a definition and fills in its defaults.
    pub fn new(mut definition: CollectionDefinition) -> Result<Self, SchemaError> {
        check_name(&definition.name, "A collection's name")?;
        refuse_options(&definition.other, &UNSUPPORTED_COLLECTION_OPTIONS, "")?;
        word_rules(&definition.symbols_to_index, &definition.token_separators)?;
        // Every document has an id, whatever the schema says of it.
        definition.fields.retain(|field| field.name != "id");
        if definition.fields.len() > MAX_FIELDS {
            return Err(SchemaError::TooManyFields(definition.fields.len()));
        }
        let mut fields = Vec::with_capacity(definition.fields.len());
        let mut by_name = HashMap::new();
        for (id, declared) in (0..).map(FieldId).zip(&definition.fields) {
            fields.push(declared.check(id, &definition)?);
            if by_name.insert(declared.name.clone(), id).is_some() {
                return Err(SchemaError::DuplicateField(declared.name.clone()));
            }
        }
        let mut schema = Self { definition, fields, by_name, default_sorting_field: None };
        schema.default_sorting_field = schema.check_default_sorting_field()?;
        Ok(schema)
    }

    fn check_default_sorting_field(&self) -> Result<Option<FieldId>, SchemaError> {
        let Some(name) = self.definition.default_sorting_field.as_deref().filter(|name| !name.is_empty())
        else {
            return Ok(None);
        };
        let reason = match self.field_named(name) {
            None => "is not among the declared fields",
            Some(field) if field.optional => "cannot be optional",
            Some(field) if !field.sort => "must be a number, or a string with `sort: true`",
            Some(field) => return Ok(Some(field.id)),
        };
        Err(SchemaError::DefaultSortingField { field: name.to_owned(), reason })
    }

    /// The collection's name.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The definition that this was made from. Its fields are in the order of [`Self::fields`].
    pub fn definition(&self) -> &CollectionDefinition {
        &self.definition
    }

    /// The declared fields, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The field with this id.
    pub fn field(&self, id: FieldId) -> &Field {
        &self.fields[id.index()]
    }

    /// The field with this name, if one is declared.
    pub fn field_named(&self, name: &str) -> Option<&Field> {
        self.by_name.get(name).map(|&id| self.field(id))
    }

    /// The field that breaks ties when a search names no order.
    pub fn default_sorting_field(&self) -> Option<&Field> {
        self.default_sorting_field.map(|id| self.field(id))
    }
}

impl FieldDefinition {
    fn check(&self, id: FieldId, collection: &CollectionDefinition) -> Result<Field, SchemaError> {
        check_name(&self.name, "A field's name")?;
        let name = self.name.clone();
        let place = format!(" on field `{name}`");
        let unsupported = |what: String| Err(SchemaError::Unsupported(what + &place));
        refuse_options(&self.other, &UNSUPPORTED_FIELD_OPTIONS, &place)?;
        if UNSUPPORTED_TYPES.contains(&self.kind.as_str()) {
            return unsupported(format!("The type `{}`", self.kind));
        }
        if name.contains(".*") {
            return unsupported("A name pattern".to_owned());
        }
        if self.store == Some(false) {
            return unsupported("`store: false`".to_owned());
        }
        if let Some(locale) = self.locale.as_deref().filter(|locale| !matches!(*locale, "" | "en")) {
            return unsupported(format!("The locale `{locale}`"));
        }
        let Ok(kind) = self.kind.parse::<FieldType>() else {
            return Err(SchemaError::UnknownType { field: name, kind: self.kind.clone() });
        };
        let index = self.index.unwrap_or(true);
        let facet = self.facet.unwrap_or(false);
        let sort = self.sort.unwrap_or(index && !kind.array && kind.scalar != Scalar::String);
        if facet && !index {
            return Err(SchemaError::NeedsIndex { field: name, option: "facet" });
        }
        if sort && !index {
            return Err(SchemaError::NeedsIndex { field: name, option: "sort" });
        }
        if sort && kind.array {
            return Err(SchemaError::SortedArray(name));
        }
        let word_rules = word_rules(
            self.symbols_to_index
                .as_ref()
                .filter(|own| !own.is_empty())
                .unwrap_or(&collection.symbols_to_index),
            self.token_separators
                .as_ref()
                .filter(|own| !own.is_empty())
                .unwrap_or(&collection.token_separators),
        )?;
        Ok(Field {
            id,
            name,
            kind,
            optional: self.optional.unwrap_or(false),
            index,
            facet,
            sort,
            word_rules,
            infix: false,
            reference: None,
        })
    }
}

fn check_name(name: &str, what: &'static str) -> Result<(), SchemaError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.chars().any(char::is_control) {
        return Err(SchemaError::BadName { what });
    }
    Ok(())
}

fn refuse_options(given: &Map<String, Value>, unsupported: &[&str], place: &str) -> Result<(), SchemaError> {
    let is_on = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    };
    match unsupported.iter().find(|option| given.get(**option).is_some_and(is_on)) {
        Some(option) => Err(SchemaError::Unsupported(format!("`{option}`{place}"))),
        None => Ok(()),
    }
}

fn word_rules(symbols: &[String], separators: &[String]) -> Result<WordRules, SchemaError> {
    let separators = &characters(separators, "token_separators")?;
    let symbols = &characters(symbols, "symbols_to_index")?;
    Ok(WordRules::new(TextOptions { symbols, separators, ..TextOptions::default() })?)
}

fn characters(values: &[String], option: &'static str) -> Result<Vec<char>, SchemaError> {
    let character =
        |value: &String| value.parse().or(Err(SchemaError::NotOneCharacter { option, value: value.clone() }));
    values.iter().map(character).collect()
}
