//! Changing a schema: `PATCH /collections/{name}`, and cloning.

use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::checked::{Entry, EntryRecord, Schema, ancestors, checked_entries};
use super::definition::{FieldDefinition, SchemaError};
use super::dictionary::Dictionaries;
use super::field::FieldId;

type Entries = Vec<Arc<Entry>>;

const CHANGEABLE: [&str; 4] = ["fields", "metadata", "synonym_sets", "curation_sets"];

/// Fields to drop, fields to add after that, and new metadata and sets.
#[derive(Debug, Default)]
pub struct SchemaChange {
    dropped: HashSet<String>,
    added: Vec<FieldDefinition>,
    metadata: Option<Map<String, Value>>,
    /// The synonym sets to use from now on.
    pub synonym_sets: Option<Vec<String>>,
    /// The curation sets to use from now on.
    pub curation_sets: Option<Vec<String>>,
}

impl SchemaChange {
    /// Reads the body of a request.
    pub fn new(body: &Map<String, Value>) -> Result<Self, SchemaError> {
        let bad = |problem: &str| SchemaError::BadChange(problem.to_owned());
        if body.is_empty() || body.keys().any(|key| !CHANGEABLE.contains(&key.as_str())) {
            return Err(bad(
                "A change must give some of `fields`, `metadata`, `synonym_sets` and `curation_sets`, and nothing else",
            ));
        }

        let metadata = |value: &Value| value.as_object().cloned().ok_or(bad("`metadata` must be an object"));
        let names = |key: &str| {
            let names = body.get(key).map(Vec::deserialize).transpose();
            names.map_err(|_| bad(&format!("`{key}` must be an array of names")))
        };
        let mut change = Self {
            metadata: body.get("metadata").map(metadata).transpose()?,
            synonym_sets: names("synonym_sets")?,
            curation_sets: names("curation_sets")?,
            ..Self::default()
        };
        let Some(fields) = body.get("fields") else { return Ok(change) };
        let fields = fields.as_array().filter(|fields| !fields.is_empty());
        for field in fields.ok_or_else(|| bad("`fields` must be an array of one field or more"))? {
            match (field["name"].as_str(), &field["drop"]) {
                (Some("id"), _) => return Err(bad("Field `id` cannot be changed")),
                (Some(name), Value::Bool(true)) => _ = change.dropped.insert(name.to_owned()),
                (_, Value::Null | Value::Bool(false)) => change.added.push(
                    FieldDefinition::deserialize(field)
                        .map_err(|error| bad(&format!("Bad field: {error}")))?,
                ),
                _ => return Err(bad("To drop a field, give its `name` and `drop: true`")),
            }
        }
        Ok(change)
    }

    /// The collections that its new fields refer to.
    pub fn referred(&self) -> impl Iterator<Item = &str> {
        self.added.iter().filter_map(FieldDefinition::referred)
    }
}

impl Schema {
    /// The schema after a change. Whether the stored documents fit it is still to be checked.
    pub fn changed(&self, change: &SchemaChange, dictionaries: &Dictionaries) -> Result<Self, SchemaError> {
        let (mut collection, mut history) = (self.collection.clone(), self.history.clone());
        collection.metadata = change.metadata.clone().or(collection.metadata);
        collection.synonym_sets = change.synonym_sets.clone().unwrap_or(collection.synonym_sets);
        collection.curation_sets = change.curation_sets.clone().unwrap_or(collection.curation_sets);
        history.revision += 1;
        history.epoch.0 += u32::from(!change.dropped.is_empty() || !change.added.is_empty());

        let (mut entries, dropped) = self.without(&change.dropped)?;
        let mut records = Vec::new();
        for definition in change.added.iter().cloned() {
            // What replies do not list, the owner cannot know to drop.
            let is_named = |entry: &Arc<Entry>| entry.field.name == definition.name;
            entries.retain(|entry| !(is_named(entry) && entry.is_untyped()));
            if entries.iter().any(is_named) {
                let problem = "is already in the schema. To change it, drop it and add it in one request";
                return Err(SchemaError::Field { field: definition.name, problem });
            }
            records.push(EntryRecord { id: FieldId(history.next_id), definition, origin: None });
            history.next_id += 1;
        }
        entries.extend(checked_entries(records, &collection, dictionaries)?);

        let mut schema = Self::assemble(collection, entries, history)?;
        for name in dropped.iter().filter(|entry| !entry.field.store).map(|entry| &entry.field.name) {
            let is_added_again = |name| change.dropped.contains(name) && schema.entry_named(name).is_some();
            let stays_hidden = schema.rule_for(name).is_some_and(|(rule, _)| !rule.field.store);
            if !stays_hidden && !ancestors(name).chain([name.as_str()]).any(is_added_again) {
                schema.history.erased.insert(name.clone(), schema.epoch());
            }
        }
        // A rule may cover what has been dropped, and then detects it anew.
        if !change.added.is_empty() || (!change.dropped.is_empty() && schema.is_open()) {
            schema.history.index_epoch = schema.epoch();
        }
        Ok(schema)
    }

    /// The entries that stay, and those that go: the named ones, and all detected under them.
    fn without(&self, names: &HashSet<String>) -> Result<(Entries, Entries), SchemaError> {
        let known: HashSet<_> = self.entries.iter().map(|entry| &entry.field.name).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            let problem = "is not in the schema, so it cannot be dropped";
            return Err(SchemaError::Field { field: name.clone(), problem });
        }
        let mut gone = names.clone();
        // An entry's source always comes before it.
        Ok(self.entries.iter().cloned().partition(|entry| {
            if entry.record.origin.as_ref().is_some_and(|origin| gone.contains(&origin.source)) {
                gone.insert(entry.field.name.clone());
            }
            !gone.contains(&entry.field.name)
        }))
    }

    /// The same fields in a new epoch, for which every document is indexed anew.
    pub fn reindexed(mut self) -> Self {
        self.history.epoch.0 += 1;
        self.history.index_epoch = self.history.epoch;
        self
    }

    /// The schema of a clone. `metadata`, if given, replaces the original's.
    pub fn cloned_as(&self, name: String, metadata: Option<Map<String, Value>>) -> Result<Self, SchemaError> {
        let mut collection = self.collection.clone();
        (collection.name, collection.metadata) = (name, metadata.or(collection.metadata));
        collection.check()?;
        Self::assemble(collection, self.entries.clone(), self.history.clone())
    }
}
