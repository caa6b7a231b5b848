//! The checked form of a collection, which the engine uses.
//!
//! A schema is a list of entries. An entry is a *field*, or a *rule* (a name pattern, `auto` or
//! `string*`) from which fields are detected. An object field is also the rule for its members.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::definition::{
    CollectionDefinition, DeclaredType, FieldDefinition, MAX_FIELDS, MAX_NAME_BYTES, MAX_PATTERNS,
    SchemaError,
};
use super::dictionary::Dictionaries;
use super::field::{Field, FieldId, Scalar};
use crate::text::WordRules;

/// Counts the changes that dropped, added or retyped fields. Within one epoch fields are only
/// detected, so whatever was read or planned under an earlier revision of it stays right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u32);

/// What a schema remembers of its changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub revision: u64,
    pub epoch: Epoch,
    pub index_epoch: Epoch,
    pub next_id: u32,
    /// Each dropped `store: false` field, and the first epoch without it. Documents written before
    /// that still hold its values, which must not come to light.
    pub erased: BTreeMap<String, Epoch>,
}

/// How a field came to be detected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Origin {
    /// The name of the rule or object that it was found under.
    pub source: String,
    /// Whether a value, and not the rule, gave its type.
    pub is_inferred: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct EntryRecord {
    pub id: FieldId,
    pub definition: FieldDefinition,
    pub origin: Option<Origin>,
}

/// A schema as the catalog stores it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SchemaRecord {
    collection: CollectionDefinition,
    entries: Vec<EntryRecord>,
    history: History,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub record: EntryRecord,
    pub field: Field,
    pub declared: DeclaredType,
    pattern: Option<Regex>,
    pub is_rule: bool,
}

impl Entry {
    pub fn new(mut record: EntryRecord, word_rules: WordRules) -> Result<Arc<Self>, SchemaError> {
        let (declared, is_declared) = (record.definition.declared_type()?, record.origin.is_none());
        let pattern = if is_declared { record.definition.pattern()? } else { None };
        let is_rule = is_declared && (pattern.is_some() || !matches!(declared, DeclaredType::Fixed(_)));
        let field = record.definition.check(record.id, word_rules, is_rule)?;
        Ok(Arc::new(Self { record, field, declared, pattern, is_rule }))
    }

    /// Whether it was detected by a value that tells no type, such as `[]`.
    pub fn is_untyped(&self) -> bool {
        !self.is_rule && !matches!(self.declared, DeclaredType::Fixed(_))
    }

    pub fn is_inferred(&self) -> bool {
        self.record.origin.as_ref().is_some_and(|origin| origin.is_inferred)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.declared, DeclaredType::Fixed(kind) if kind.scalar == Scalar::Object)
    }
}

/// A dotted name that is a field, or leads to one.
#[derive(Debug)]
pub(super) struct Path {
    /// Its place among the schema's paths.
    pub number: usize,
    pub entry: Option<Arc<Entry>>,
    pub has_children: bool,
}

/// A checked definition. Immutable, and shared by every core.
#[derive(Debug)]
pub struct Schema {
    /// Without its fields, which are among `entries`.
    pub(super) collection: CollectionDefinition,
    /// In the order of their ids.
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) history: History,
    fields: Vec<Field>,
    pub(super) paths: HashMap<String, Path>,
    named_rules: HashMap<String, Arc<Entry>>,
    patterns: Vec<Arc<Entry>>,
    /// The rule named `.*`, which yields to every other.
    fallback: Option<Arc<Entry>>,
    pub(super) required_count: usize,
    /// The names of the fields with `store: false`.
    pub(super) hidden: Vec<String>,
    is_open: bool,
    has_references: bool,
    checks_references: bool,
    default_sorting_field: Option<FieldId>,
}

impl Schema {
    /// Checks a definition that names no stemming dictionary.
    pub fn new(definition: CollectionDefinition) -> Result<Self, SchemaError> {
        Self::with_dictionaries(definition, &Dictionaries::new())
    }

    /// Checks a definition and fills in its defaults.
    pub fn with_dictionaries(
        mut collection: CollectionDefinition,
        dictionaries: &Dictionaries,
    ) -> Result<Self, SchemaError> {
        if collection.fields.is_empty() {
            return Err(SchemaError::NoFields);
        }
        // Every document has an id, whatever the schema says of it.
        let declared = std::mem::take(&mut collection.fields).into_iter().filter(|field| field.name != "id");
        let record = |(definition, id)| EntryRecord { id: FieldId(id), definition, origin: None };
        let entries: Vec<_> = declared.zip(0..).map(record).collect();
        let history = History { next_id: entries.len() as u32, ..History::default() };
        Self::from_record(SchemaRecord { collection, entries, history }, dictionaries)
    }

    /// Reads back what [`Self::record`] gave.
    pub fn from_record(record: SchemaRecord, dictionaries: &Dictionaries) -> Result<Self, SchemaError> {
        let SchemaRecord { collection, entries, history } = record;
        collection.check()?;
        let entries = checked_entries(entries, &collection, dictionaries)?;
        Self::assemble(collection, entries, history)
    }

    /// The form that the catalog stores.
    pub fn record(&self) -> SchemaRecord {
        SchemaRecord {
            collection: self.collection.clone(),
            entries: self.entries.iter().map(|entry| entry.record.clone()).collect(),
            history: self.history.clone(),
        }
    }

    /// Checks what concerns several entries, and builds the tables.
    pub(super) fn assemble(
        collection: CollectionDefinition,
        entries: Vec<Arc<Entry>>,
        history: History,
    ) -> Result<Self, SchemaError> {
        check_counts(entries.iter().map(|entry| &entry.record))?;
        let mut schema = Self {
            collection,
            entries: Vec::new(),
            history,
            fields: Vec::new(),
            paths: HashMap::default(),
            named_rules: HashMap::default(),
            patterns: Vec::new(),
            fallback: None,
            required_count: 0,
            hidden: Vec::new(),
            is_open: false,
            has_references: false,
            checks_references: false,
            default_sorting_field: None,
        };
        let mut declared = HashSet::default();
        for entry in &entries {
            if entry.record.origin.is_none() && !declared.insert(&entry.field.name) {
                return Err(SchemaError::DuplicateField(entry.field.name.clone()));
            }
            schema.add(entry.clone())?;
        }
        schema.default_sorting_field = schema.check_default_sorting_field()?;
        Ok(schema)
    }

    fn add(&mut self, entry: Arc<Entry>) -> Result<(), SchemaError> {
        let (field, is_nested) = (&entry.field, self.collection.enable_nested_fields);
        if entry.is_object() && !is_nested {
            let problem = "is an object, so the collection needs `enable_nested_fields: true`";
            return Err(SchemaError::Field { field: field.name.clone(), problem });
        }
        self.is_open |= entry.is_rule || entry.is_object();
        self.entries.push(entry.clone());
        match (entry.is_rule, &entry.pattern) {
            (true, None) => _ = self.named_rules.insert(field.name.clone(), entry.clone()),
            (true, Some(_)) if field.name == ".*" => self.fallback = Some(entry.clone()),
            (true, Some(_)) => self.patterns.push(entry.clone()),
            (false, _) => {
                self.fields.push(field.clone());
                self.required_count += usize::from(!field.optional);
                self.hidden.extend((!field.store).then(|| field.name.clone()));
                self.has_references |= field.reference.is_some();
                self.checks_references |= field.checked_reference().is_some();
                self.path(&field.name).entry = Some(entry.clone());
            }
        }
        if is_nested && entry.pattern.is_none() {
            ancestors(&field.name).for_each(|parent| self.path(parent).has_children = true);
        }
        Ok(())
    }

    fn path(&mut self, name: &str) -> &mut Path {
        let number = self.paths.len();
        self.paths.entry(name.to_owned()).or_insert(Path { number, entry: None, has_children: false })
    }

    fn check_default_sorting_field(&self) -> Result<Option<FieldId>, SchemaError> {
        let Some(name) = self.collection.default_sorting_field.as_deref().filter(|name| !name.is_empty())
        else {
            return Ok(None);
        };
        let reason = match self.field_named(name) {
            None => "is not among the declared fields",
            Some(field) if field.optional => "cannot be optional",
            Some(field) if !field.sort || field.kind.scalar == Scalar::Geopoint => {
                "must be a number, or a string with `sort: true`"
            }
            Some(field) => return Ok(Some(field.id)),
        };
        Err(SchemaError::DefaultSortingField { field: name.to_owned(), reason })
    }

    /// The collection's name.
    pub fn name(&self) -> &str {
        &self.collection.name
    }

    /// The options of the whole collection.
    pub fn definition(&self) -> &CollectionDefinition {
        &self.collection
    }

    /// What a collection's reply lists: each name once, and no object that was detected within another.
    pub fn described_fields(&self) -> impl Iterator<Item = &FieldDefinition> {
        let is_listed = |entry: &&Arc<Entry>| match &entry.record.origin {
            Some(_) if entry.is_untyped() => false,
            Some(Origin { source, .. }) => {
                !entry.is_object() || *source == entry.field.name || self.entry_named(source).is_none()
            }
            None => !entry.is_rule || self.field_named(&entry.field.name).is_none(),
        };
        self.entries.iter().filter(is_listed).map(|entry| &entry.record.definition)
    }

    /// The fields, declared or detected, in the order of their ids. One whose values have all been
    /// empty is here as an `object[]`, so that the index notes them, but cannot be named yet.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The field with this id, which must be one of [`Self::fields`].
    pub fn field(&self, id: FieldId) -> &Field {
        self.fields.get(id.index()).filter(|field| field.id == id).unwrap_or_else(|| {
            let place = self.fields.binary_search_by_key(&id, |field| field.id);
            &self.fields[place.expect("an id is used only with a schema that has its field")]
        })
    }

    /// The field with this name, if one is declared or has been detected.
    pub fn field_named(&self, name: &str) -> Option<&Field> {
        self.entry_named(name).filter(|entry| !entry.is_untyped()).map(|entry| &entry.field)
    }

    pub(super) fn entry_named(&self, name: &str) -> Option<&Arc<Entry>> {
        self.paths.get(name)?.entry.as_ref()
    }

    /// Whether a pattern, an `auto` or an object would index this name, were a document to have it.
    pub fn could_have(&self, name: &str) -> bool {
        let is_object_rule = |parent| {
            self.rule_for(parent).is_some_and(|(rule, declared)| rule.field.index && declared.may_be_object())
        };
        match self.rule_for(name) {
            Some((rule, _)) => rule.field.index,
            None => {
                self.collection.enable_nested_fields
                    && ancestors(name)
                        .any(|parent| self.field_named(parent).is_none() && is_object_rule(parent))
            }
        }
    }

    /// The entry whose options a field of this name would inherit, and the type that it would have.
    pub(super) fn rule_for(&self, name: &str) -> Option<(&Arc<Entry>, DeclaredType)> {
        let matches =
            |rule: &&Arc<Entry>| rule.pattern.as_ref().is_some_and(|pattern| pattern.is_match(name));
        let own = self.named_rules.get(name).or_else(|| self.patterns.iter().find(matches));
        let parent = || {
            let mut parents = ancestors(name).filter_map(|parent| self.entry_named(parent));
            parents.find(|entry| entry.is_object()).map(|object| (object, DeclaredType::Auto))
        };
        let fallback = || self.fallback.as_ref().map(|rule| (rule, rule.declared));
        own.map(|rule| (rule, rule.declared)).or_else(parent).or_else(fallback)
    }

    pub(super) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty() || self.fallback.is_some()
    }

    pub(super) fn has_rules(&self) -> bool {
        self.has_patterns() || !self.named_rules.is_empty()
    }

    /// Whether a document can bring new fields.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether a field has `store: false`, so that segments lack part of a document.
    pub fn hides_values(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// Whether a write may have to look up the documents that it refers to.
    pub fn checks_references(&self) -> bool {
        self.checks_references
    }

    /// Whether any field has a reference.
    pub fn has_references(&self) -> bool {
        self.has_references
    }

    /// Whether a field or a rule stems with this dictionary.
    pub fn uses_dictionary(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.record.definition.dictionary() == Some(name))
    }

    /// The field that breaks ties when a search names no order.
    pub fn default_sorting_field(&self) -> Option<&Field> {
        self.default_sorting_field.map(|id| self.field(id))
    }

    /// The changes that it has been through, leaving out detected fields and metadata.
    pub fn epoch(&self) -> Epoch {
        self.history.epoch
    }

    /// The last epoch that needed every document indexed anew. An older index is of no use.
    pub fn index_epoch(&self) -> Epoch {
        self.history.index_epoch
    }

    /// Whether it is a later revision of the same epoch.
    pub fn extends(&self, other: &Self) -> bool {
        self.epoch() == other.epoch() && self.history.revision > other.history.revision
    }
}

/// The names that lead to a dotted name, nearest first. Those too long for a field are left out, or
/// looking each one up would take the square of the name's length.
pub(super) fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES + 1)];
    name.rmatch_indices('.').map(|(dot, _)| &name[..dot])
}

fn check_counts<'a>(records: impl ExactSizeIterator<Item = &'a EntryRecord>) -> Result<(), SchemaError> {
    let is_pattern = |record: &&EntryRecord| record.origin.is_none() && record.definition.name.contains(".*");
    if records.len() > MAX_FIELDS {
        Err(SchemaError::TooManyFields)
    } else if records.filter(is_pattern).count() > MAX_PATTERNS {
        Err(SchemaError::TooManyPatterns)
    } else {
        Ok(())
    }
}

pub(super) fn checked_entries(
    records: Vec<EntryRecord>,
    collection: &CollectionDefinition,
    dictionaries: &Dictionaries,
) -> Result<Vec<Arc<Entry>>, SchemaError> {
    // Before any pattern is compiled.
    check_counts(records.iter())?;
    let entry = |record: EntryRecord| {
        let word_rules = record.definition.word_rules(collection, dictionaries)?;
        Entry::new(record, word_rules)
    };
    records.into_iter().map(entry).collect()
}
