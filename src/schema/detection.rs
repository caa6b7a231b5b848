//! Fields that documents bring with them, and the schema that takes them in.

use std::sync::Arc;

use indexmap::IndexMap;

use super::checked::{Entry, EntryRecord, Origin, Schema};
use super::definition::{DeclaredType, MAX_FIELDS, SchemaError};
use super::field::{FieldId, FieldType, Scalar};

/// What a value says of its field.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    /// None if it tells no type that can be indexed.
    pub scalar: Option<Scalar>,
    pub is_list: bool,
    /// Whether it lies in an array of objects, which makes its field an array.
    pub is_in_array: bool,
}

/// Names that a schema covers and has no fitting field for, in the order that they were seen.
#[derive(Clone, Debug, Default)]
pub struct Detections(IndexMap<String, Sighting>);

impl Detections {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, name: &str, sighting: Sighting) {
        let count = self.0.len();
        match self.0.get_mut(name) {
            Some(first) if first.scalar.is_none() => *first = sighting,
            Some(first) if (first.scalar, sighting.scalar) == (Some(Scalar::Int64), Some(Scalar::Float)) => {
                first.scalar = sighting.scalar
            }
            // One more than the limit is enough to be refused.
            None if count <= MAX_FIELDS => _ = self.0.insert(name.to_owned(), sighting),
            _ => {}
        }
    }

    /// Adds those of a later document.
    pub fn merge(&mut self, later: Self) {
        later.0.into_iter().for_each(|(name, sighting)| self.add(&name, sighting));
    }
}

impl DeclaredType {
    pub(super) fn may_be_object(self) -> bool {
        matches!(self, Self::Auto | Self::Fixed(FieldType { scalar: Scalar::Object, .. }))
    }

    fn resolve(self, seen: Sighting) -> Option<FieldType> {
        let array = seen.is_list || seen.is_in_array;
        match self {
            Self::Fixed(FieldType { scalar: Scalar::Geopolygon, .. }) => "geopolygon".parse().ok(),
            Self::Fixed(kind) => Some(FieldType { array: kind.array || seen.is_in_array, ..kind }),
            Self::Strings => Some(FieldType { scalar: Scalar::String, array }),
            Self::Auto => seen.scalar.map(|scalar| FieldType { scalar, array }),
        }
    }
}

impl Entry {
    /// Whether what it covers needs a field: to be indexed, or to be hidden.
    pub(super) fn detects(&self) -> bool {
        self.field.index || (self.is_rule && !self.field.store)
    }

    /// Whether it took integers for its type, and `seen` is a float.
    pub(super) fn is_too_narrow_for(&self, seen: Option<Scalar>) -> bool {
        self.is_inferred() && self.field.kind.scalar == Scalar::Int64 && seen == Some(Scalar::Float)
    }

    /// A field with this entry's options, as far as they suit its type.
    fn offspring(
        &self,
        id: FieldId,
        name: &str,
        kind: Option<FieldType>,
        origin: Origin,
    ) -> Result<Arc<Self>, SchemaError> {
        let mut definition = self.record.definition.clone();
        (definition.name, definition.optional) = (name.to_owned(), Some(true));
        definition.kind = kind.map_or_else(|| "auto".to_owned(), |kind| kind.to_string());
        if let Some(kind) = kind.filter(|kind| kind.scalar != Scalar::Object) {
            let is_chosen = matches!(self.declared, DeclaredType::Fixed(_)) && !self.is_object();
            definition.sort = definition.sort.filter(|&sort| kind.can_sort() && (sort || is_chosen));
            if kind.scalar != Scalar::String {
                (definition.infix, definition.stem, definition.stem_dictionary) = (None, None, None);
            }
        }
        Self::new(EntryRecord { id, definition, origin: Some(origin) }, self.field.word_rules.clone())
    }
}

impl Schema {
    /// Whether taking these in turns a field of integers into one of floats, which needs
    /// [`Self::reindexed`].
    pub fn is_widened_by(&self, detections: &Detections) -> bool {
        let widens = |(name, seen): (&String, &Sighting)| {
            self.entry_named(name).is_some_and(|entry| entry.is_too_narrow_for(seen.scalar))
        };
        detections.0.iter().any(widens)
    }

    /// The next revision, with a field for each name that it covers and lacks.
    pub fn with_detected(&self, detections: &Detections) -> Result<Self, SchemaError> {
        let (mut entries, mut history) = (self.entries.clone(), self.history.clone());
        let mut id = FieldId(history.next_id);
        // Objects of this same call, which come before their members.
        let mut objects: Vec<Arc<Entry>> = Vec::new();
        for (name, &seen) in &detections.0 {
            let known = self.entry_named(name);
            let added = match known.zip(known.and_then(|entry| entry.record.origin.clone())) {
                Some((entry, origin)) if entry.is_untyped() => {
                    entry.offspring(entry.field.id, name, DeclaredType::Auto.resolve(seen), origin)?
                }
                Some((entry, origin)) if entry.is_too_narrow_for(seen.scalar) => {
                    let kind = FieldType { scalar: Scalar::Float, ..entry.field.kind };
                    entry.offspring(id, name, Some(kind), origin)?
                }
                _ if known.is_some() => continue,
                _ => {
                    let Some((rule, declared)) = self.rule_among(name, &objects) else { continue };
                    let is_inferred = declared == DeclaredType::Auto;
                    let origin = Origin { source: rule.field.name.clone(), is_inferred };
                    rule.offspring(id, name, declared.resolve(seen), origin)?
                }
            };
            id.0 += u32::from(added.field.id == id);
            entries.retain(|entry| known.is_none_or(|known| !Arc::ptr_eq(known, entry)));
            objects.extend(added.is_object().then(|| added.clone()));
            entries.push(added);
        }
        entries.sort_by_key(|entry| entry.field.id);
        (history.next_id, history.revision) = (id.0, history.revision + 1);
        Self::assemble(self.collection.clone(), entries, history)
    }

    /// As `rule_for`, were `objects` among the fields.
    fn rule_among<'a>(
        &'a self,
        name: &str,
        objects: &'a [Arc<Entry>],
    ) -> Option<(&'a Arc<Entry>, DeclaredType)> {
        let holds = |object: &&Arc<Entry>| {
            name.strip_prefix(&object.field.name).is_some_and(|rest| rest.starts_with('.'))
        };
        let found = self.rule_for(name);
        let is_own = found.is_some_and(|(rule, _)| rule.is_rule && rule.field.name != ".*");
        let parent = objects.iter().rev().find(holds).filter(|_| !is_own);
        parent.map(|object| (object, DeclaredType::Auto)).or(found).filter(|(rule, _)| rule.detects())
    }

    /// The fields that it has detected since `base`, and that `other` lacks.
    pub fn detected_since(&self, base: &Self, other: &Self) -> Detections {
        let lacks = |schema: &Self, name| schema.field_named(name).is_none();
        let mut detections = Detections::default();
        for entry in self.entries.iter().filter(|entry| entry.record.origin.is_some()) {
            let (name, kind) = (&entry.field.name, entry.field.kind);
            if lacks(base, name) && lacks(other, name) {
                let scalar = Some(kind.scalar).filter(|_| !entry.is_untyped());
                let is_in_array = kind.array && !entry.is_inferred() && name.contains('.');
                detections.add(name, Sighting { scalar, is_list: kind.array, is_in_array });
            }
        }
        detections
    }
}
