//! A collection and its fields as their owner describes them, and what each description must obey.

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::dictionary::{Dictionaries, MAX_DICTIONARY_BYTES};
use super::field::{Field, FieldId, FieldType, Reference, Scalar};
use crate::text::{RulesError, TextOptions, WordRules};

/// The most fields that one collection may have, detected ones included.
pub const MAX_FIELDS: usize = 4096;
/// Each key that is not a field is tried against every pattern.
pub(super) const MAX_PATTERNS: usize = 128;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// The longest name, of a field or of anything else.
pub const MAX_NAME_BYTES: usize = 255;

/// Typesense options that this release does not honour. They may be given only as "off".
const UNSUPPORTED_COLLECTION_OPTIONS: [&str; 1] = ["voice_query_model"];
const UNSUPPORTED_FIELD_OPTIONS: [&str; 4] = ["num_dim", "embed", "vec_dist", "hnsw_params"];

/// The body of `POST /collections`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectionDefinition {
    /// The collection's name.
    pub name: String,
    /// Its declared fields. Others are stored, but not indexed.
    pub(super) fields: Vec<FieldDefinition>,
    /// Breaks ties, descending, when a search names no order.
    #[serde(default)]
    pub default_sorting_field: Option<String>,
    /// Whether a dotted name reaches into objects.
    #[serde(default)]
    pub enable_nested_fields: bool,
    /// Characters that separate words even if `symbols_to_index` lists them.
    #[serde(default)]
    pub token_separators: Vec<String>,
    /// Symbols that are part of words.
    #[serde(default)]
    pub symbols_to_index: Vec<String>,
    /// The synonym sets that its searches use, besides its own.
    #[serde(default)]
    pub synonym_sets: Vec<String>,
    /// The curation sets that they use, besides its own.
    #[serde(default)]
    pub curation_sets: Vec<String>,
    /// Anything that the owner wants kept with the collection.
    #[serde(default)]
    pub metadata: Option<Map<String, Value>>,
    #[serde(flatten, skip_serializing)]
    other: Map<String, Value>,
}

/// One field, or one rule for detecting fields. It is also how a collection's reply shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldDefinition {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) facet: Option<bool>,
    pub(super) optional: Option<bool>,
    index: Option<bool>,
    pub(super) sort: Option<bool>,
    pub(super) infix: Option<bool>,
    locale: Option<String>,
    pub(super) stem: Option<bool>,
    pub(super) stem_dictionary: Option<String>,
    store: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_separators: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbols_to_index: Option<Vec<String>>,
    /// Only a hint: every column answers ranges alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    range_index: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    async_reference: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cascade_delete: Option<bool>,
    #[serde(flatten, skip_serializing)]
    other: Map<String, Value>,
}

/// What a definition's `type` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DeclaredType {
    Fixed(FieldType),
    /// `auto`: the type of the first value.
    Auto,
    /// `string*`: `string` or `string[]`, as the first value is.
    Strings,
}

/// Why a definition, or a change to one, was refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum SchemaError {
    #[error("{what} must have 1 to {MAX_NAME_BYTES} bytes and no control characters.")]
    BadName { what: &'static str },
    #[error("A collection can have at most {MAX_FIELDS} fields, detected ones included.")]
    TooManyFields,
    #[error("A collection can have at most {MAX_PATTERNS} name patterns.")]
    TooManyPatterns,
    #[error("Field `{0}` is declared twice.")]
    DuplicateField(String),
    #[error(
        "Field `{field}` has the unknown type `{kind}`. Use string, int32, int64, float, bool, geopoint or \
         object, one of them with [], geopolygon, string* or auto."
    )]
    UnknownType { field: String, kind: String },
    #[error("{0} is not supported by this release of Shrike.")]
    Unsupported(String),
    #[error("Field `{field}` {problem}.")]
    Field { field: String, problem: &'static str },
    #[error("Field `{field}` cannot have `{option}` together with `index: false`.")]
    NeedsIndex { field: String, option: &'static str },
    #[error("The name pattern `{field}` is not a usable regular expression: {source}")]
    Pattern { field: String, source: regex::Error },
    #[error("`{option}` takes single characters, such as \"+\"; `{value}` is not one.")]
    NotOneCharacter { option: &'static str, value: String },
    #[error("{0}.")]
    Rules(#[from] RulesError),
    #[error("Default sorting field `{field}` {reason}.")]
    DefaultSortingField { field: String, reason: &'static str },
    #[error("Could not find a stemming dictionary named `{0}`. Import it first.")]
    NoDictionary(String),
    #[error("Line {line} must be like {{\"word\":\"mice\",\"root\":\"mouse\"}}: {problem}.")]
    DictionaryLine { line: usize, problem: String },
    #[error("A stemming dictionary can have at most {MAX_DICTIONARY_BYTES} bytes.")]
    DictionaryTooLarge,
    #[error("`fields` is empty. To have them detected, give {{\"name\":\".*\",\"type\":\"auto\"}}.")]
    NoFields,
    #[error("{0}.")]
    BadChange(String),
}

impl CollectionDefinition {
    /// The collections that its fields refer to.
    pub fn referred(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter_map(FieldDefinition::referred)
    }

    /// Checks all but the fields.
    pub(super) fn check(&self) -> Result<(), SchemaError> {
        check_name(&self.name, "A collection's name")?;
        refuse_options(&self.other, &UNSUPPORTED_COLLECTION_OPTIONS, "")?;
        let separators = &characters(&self.token_separators, "token_separators")?;
        let symbols = &characters(&self.symbols_to_index, "symbols_to_index")?;
        WordRules::new(TextOptions { symbols, separators, ..TextOptions::default() })?;
        Ok(())
    }
}

impl FieldDefinition {
    pub(super) fn referred(&self) -> Option<&str> {
        self.reference.as_ref()?.split_once('.').map(|(collection, _)| collection)
    }

    pub(super) fn declared_type(&self) -> Result<DeclaredType, SchemaError> {
        match (self.kind.as_str(), self.kind.parse()) {
            ("auto", _) => Ok(DeclaredType::Auto),
            ("string*", _) => Ok(DeclaredType::Strings),
            ("image", _) => {
                Err(SchemaError::Unsupported(format!("The type `image` on field `{}`", self.name)))
            }
            (kind, Ok(fixed)) if kind != "geopolygon[]" => Ok(DeclaredType::Fixed(fixed)),
            _ => Err(SchemaError::UnknownType { field: self.name.clone(), kind: self.kind.clone() }),
        }
    }

    /// What its name matches, if it is a pattern.
    pub(super) fn pattern(&self) -> Result<Option<Regex>, SchemaError> {
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
        // First alone, or a bracket in it could pair with one of ours.
        let whole = || compile(&self.name).and_then(|_| compile(&format!("^(?:{})$", self.name)));
        (self.name.contains(".*").then(whole).transpose())
            .map_err(|source| SchemaError::Pattern { field: self.name.clone(), source })
    }

    pub(super) fn dictionary(&self) -> Option<&str> {
        self.stem_dictionary.as_deref().filter(|name| !name.is_empty())
    }

    pub(super) fn word_rules(
        &self,
        collection: &CollectionDefinition,
        dictionaries: &Dictionaries,
    ) -> Result<WordRules, SchemaError> {
        let own_or = |own: &Option<Vec<String>>, shared, option| {
            characters(own.as_ref().filter(|own| !own.is_empty()).unwrap_or(shared), option)
        };
        let dictionary = |name: &str| {
            let found = dictionaries.get(name).map(|dictionary| dictionary.roots());
            found.ok_or_else(|| SchemaError::NoDictionary(name.to_owned()))
        };
        Ok(WordRules::new(TextOptions {
            symbols: &own_or(&self.symbols_to_index, &collection.symbols_to_index, "symbols_to_index")?,
            separators: &own_or(&self.token_separators, &collection.token_separators, "token_separators")?,
            locale: self.locale.as_deref().unwrap_or_default(),
            stem: self.stem.unwrap_or(false),
            dictionary: self.dictionary().map(dictionary).transpose()?,
        })?)
    }

    /// Checks the options and fills in their defaults. A rule, or a field whose type is not known
    /// yet, is given the type `object[]`, of which the index keeps only that it is there.
    pub(super) fn check(
        &mut self,
        id: FieldId,
        word_rules: WordRules,
        is_rule: bool,
    ) -> Result<Field, SchemaError> {
        let name = self.name.clone();
        check_name(&name, "A field's name")?;
        refuse_options(&self.other, &UNSUPPORTED_FIELD_OPTIONS, &format!(" on field `{name}`"))?;
        let declared = self.declared_type()?;
        let kind = match declared {
            DeclaredType::Fixed(kind) => kind,
            DeclaredType::Auto | DeclaredType::Strings => FieldType { scalar: Scalar::Object, array: true },
        };
        // Such a field only hands its options on to those detected under it.
        let hands_on = kind.scalar == Scalar::Object;
        let has_dictionary = self.dictionary().is_some();
        let index = *self.index.get_or_insert(true);
        let facet = *self.facet.get_or_insert(false);
        let optional = *self.optional.get_or_insert(is_rule);
        let sort = *self.sort.get_or_insert(index && kind.sorts_by_default());
        let infix = *self.infix.get_or_insert(false);
        let stem = *self.stem.insert(has_dictionary || self.stem == Some(true));
        let store = *self.store.get_or_insert(true);
        self.locale.get_or_insert_default();
        self.stem_dictionary.get_or_insert_default();
        let reference = self.reference()?;

        let indexed = [(facet, "facet: true"), (sort, "sort: true"), (reference.is_some(), "reference")];
        if let Some((_, option)) = indexed.into_iter().find(|(is_on, _)| *is_on && !index) {
            return Err(SchemaError::NeedsIndex { field: name, option });
        }
        let problems = [
            (is_rule && !optional, "is a pattern or has no fixed type, so it must be optional"),
            (sort && !hands_on && !kind.can_sort(), "is an array, so it cannot have `sort: true`"),
            (
                sort && is_rule && !matches!(declared, DeclaredType::Fixed(_)),
                "has no fixed type, so it cannot have `sort: true`",
            ),
            (stem && !hands_on && kind.scalar != Scalar::String, "holds no text, so it cannot be stemmed"),
            (
                reference.is_some() && (is_rule || !kind.scalar.is_key()),
                "can have a `reference` only with a plain name and a string or integer type",
            ),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(is_so, _)| *is_so) {
            return Err(SchemaError::Field { field: name, problem });
        }
        Ok(Field {
            id,
            name,
            kind,
            optional,
            index,
            facet: facet && !hands_on,
            sort: sort && !hands_on && kind.scalar != Scalar::Geopolygon,
            word_rules,
            infix: infix && kind.scalar == Scalar::String,
            reference,
            store,
        })
    }

    fn reference(&mut self) -> Result<Option<Reference>, SchemaError> {
        let refuse = |problem| SchemaError::Field { field: self.name.clone(), problem };
        let Some(target) = self.reference.as_deref().filter(|target| !target.is_empty()) else {
            return match self.async_reference {
                Some(true) => Err(refuse("has `async_reference` but no `reference`")),
                _ => Ok(None),
            };
        };
        let (collection, field) = (target.split_once('.'))
            .filter(|(collection, field)| !collection.is_empty() && !field.is_empty())
            .ok_or_else(|| refuse("must give its `reference` as `collection.field`"))?;
        Ok(Some(Reference {
            collection: collection.to_owned(),
            field: field.to_owned(),
            is_async: *self.async_reference.get_or_insert(false),
            cascade_delete: *self.cascade_delete.get_or_insert(true),
        }))
    }
}

/// Requires a name to be short, and fit to show.
pub fn check_name(name: &str, what: &'static str) -> Result<(), SchemaError> {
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

fn characters(values: &[String], option: &'static str) -> Result<Vec<char>, SchemaError> {
    let character =
        |value: &String| value.parse().or(Err(SchemaError::NotOneCharacter { option, value: value.clone() }));
    values.iter().map(character).collect()
}
