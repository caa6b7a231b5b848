//! All that the catalog holds besides collections: keys, aliases, presets, curation and analytics rules.
//!
//! A registry is immutable once shared. Core 0 edits a clone, which shares every entry that the edit
//! leaves alone, and stores just the entries that are no longer shared.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::analytics::AnalyticsRule;
use super::catalog::Collection;
use super::error::RouterError;
use crate::access::Key;
use crate::query::{Item, ItemSet, Override, Stopwords, Synonym};
use crate::schema::CollectionDefinition;
use crate::store::Record;

/// Entries by name.
pub type Shelf<T> = Arc<BTreeMap<Arc<str>, Arc<T>>>;

/// Another name for a collection, which need not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alias {
    /// The collection's own name.
    pub collection_name: String,
}

/// Search parameters under a name, or with `searches` a whole `multi_search`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preset {
    /// As it was written.
    pub value: Map<String, Value>,
}

/// Each field's name is part of its entries' stored keys.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct Registry {
    pub keys: Shelf<Key>,
    /// Holds the next id of a key, under `keys`.
    pub counters: Shelf<u64>,
    pub aliases: Shelf<Alias>,
    pub presets: Shelf<Preset>,
    pub stopword_sets: Shelf<Stopwords>,
    /// By the name of their collection.
    pub own_stopwords: Shelf<Stopwords>,
    pub synonym_sets: Shelf<ItemSet<Synonym>>,
    pub curation_sets: Shelf<ItemSet<Override>>,
    pub analytics_rules: Shelf<AnalyticsRule>,
    /// The collections and aliases that have had a click, each with when that first was.
    pub clicked: Shelf<u64>,
}

/// An item whose sets the registry keeps. A collection has one set of each kind as its own.
pub trait Shelved: Item {
    /// What messages call it.
    const KIND: &'static str;
    /// Follows a collection's name in the name of its own set.
    const OWN_SUFFIX: &'static str;

    /// The sets.
    fn shelf(registry: &Registry) -> &Shelf<ItemSet<Self>>;
    /// The sets, to be changed.
    fn shelf_mut(registry: &mut Registry) -> &mut BTreeMap<Arc<str>, Arc<ItemSet<Self>>>;
    /// The names of the sets that a collection has asked for.
    fn linked_by(definition: &CollectionDefinition) -> &[String];

    /// The name of a collection's own set.
    fn own_set(collection: &str) -> String {
        [collection, Self::OWN_SUFFIX].concat()
    }

    /// The collection whose own set has this name.
    fn owner_of(set: &str) -> Option<&str> {
        set.strip_suffix(Self::OWN_SUFFIX)
    }
}

impl Shelved for Synonym {
    const KIND: &'static str = "synonym";
    const OWN_SUFFIX: &'static str = "_synonyms_index";

    fn shelf(registry: &Registry) -> &Shelf<ItemSet<Self>> {
        &registry.synonym_sets
    }

    fn shelf_mut(registry: &mut Registry) -> &mut BTreeMap<Arc<str>, Arc<ItemSet<Self>>> {
        Arc::make_mut(&mut registry.synonym_sets)
    }

    fn linked_by(definition: &CollectionDefinition) -> &[String] {
        &definition.synonym_sets
    }
}

impl Shelved for Override {
    const KIND: &'static str = "curation";
    const OWN_SUFFIX: &'static str = "_curations_index";

    fn shelf(registry: &Registry) -> &Shelf<ItemSet<Self>> {
        &registry.curation_sets
    }

    fn shelf_mut(registry: &mut Registry) -> &mut BTreeMap<Arc<str>, Arc<ItemSet<Self>>> {
        Arc::make_mut(&mut registry.curation_sets)
    }

    fn linked_by(definition: &CollectionDefinition) -> &[String] {
        &definition.curation_sets
    }
}

type Entries<T> = BTreeMap<Arc<str>, Arc<T>>;

/// Each name whose entry differs, with the entry before and after.
fn differences<'e, T>(
    before: &'e Entries<T>,
    after: &'e Entries<T>,
) -> impl Iterator<Item = (&'e str, Option<&'e T>, Option<&'e T>)> {
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    let pairs = std::iter::from_fn(move || {
        let name = before.peek().into_iter().chain(after.peek()).map(|(name, _)| *name).min()?;
        let [old, new] = [&mut before, &mut after]
            .map(|side| side.next_if(|(own, _)| *own == name).map(|(_, entry)| &**entry));
        Some((&**name, old, new))
    });
    pairs.filter(|(_, old, new)| old.map(std::ptr::from_ref) != new.map(std::ptr::from_ref))
}

fn changes<T: Serialize>(path: &[&str], before: &Entries<T>, after: &Entries<T>, records: &mut Vec<Record>) {
    records.extend(
        differences(before, after).map(|(name, _, entry)| Record::new(&[path, &[name]].concat(), entry)),
    );
}

fn changes_of_sets<T: Item>(
    path: &[&str],
    before: &Entries<ItemSet<T>>,
    after: &Entries<ItemSet<T>>,
    records: &mut Vec<Record>,
) {
    changes(path, before, after, records);
    let none = Entries::new();
    for (name, old, new) in differences(before, after) {
        let [old, new] = [old, new].map(|set| set.map_or(&none, |set| &set.items));
        changes(&[path, &[name]].concat(), old, new, records);
    }
}

fn load<T: DeserializeOwned>(
    entries: &mut Entries<T>,
    path: &[String],
    json: &[u8],
) -> serde_json::Result<()> {
    entries.insert(path.concat().into(), serde_json::from_slice(json)?);
    Ok(())
}

/// A set's own record comes before those of its items.
fn load_set<T: Item>(sets: &mut Entries<ItemSet<T>>, path: &[String], json: &[u8]) -> serde_json::Result<()> {
    match path {
        [set, _] => {
            load(&mut Arc::make_mut(sets.entry(set.as_str().into()).or_default()).items, &path[1..], json)
        }
        _ => load(sets, path, json),
    }
}

macro_rules! stored_shelves {
    ($($shelf:ident: $changes:ident, $load:ident;)*) => {
        impl Registry {
            /// What must be stored to turn `before` into this.
            pub(super) fn changes_since(&self, before: &Self) -> Vec<Record> {
                // Fails to compile if a shelf is left out.
                let (Self { $($shelf),* }, mut records) = (self, Vec::new());
                $(if !Arc::ptr_eq($shelf, &before.$shelf) {
                    $changes(&[stringify!($shelf)], &before.$shelf, $shelf, &mut records);
                })*
                records
            }

            /// Adds a stored entry.
            pub(super) fn load(&mut self, path: &[String], json: &[u8]) -> serde_json::Result<()> {
                match path.split_first().map(|(kind, rest)| (kind.as_str(), rest)) {
                    $(Some((stringify!($shelf), rest)) => $load(Arc::make_mut(&mut self.$shelf), rest, json),)*
                    _ => Err(serde::de::Error::custom(format!("{path:?} is of no known kind; upgrade Shrike"))),
                }
            }
        }
    };
}

stored_shelves! {
    keys: changes, load;
    counters: changes, load;
    aliases: changes, load;
    presets: changes, load;
    stopword_sets: changes, load;
    own_stopwords: changes, load;
    synonym_sets: changes_of_sets, load_set;
    curation_sets: changes_of_sets, load_set;
    analytics_rules: changes, load;
    clicked: changes, load;
}

impl Registry {
    /// The names of the sets of one kind that apply to a collection: its own, and those that it asks for.
    pub fn sets_of<T: Shelved>(&self, definition: &CollectionDefinition) -> Vec<String> {
        let (mut names, own) = (T::linked_by(definition).to_vec(), T::own_set(&definition.name));
        names.extend((T::shelf(self).contains_key(own.as_str()) && !names.contains(&own)).then_some(own));
        names
    }

    /// Requires the sets that a collection asks for to exist. Its own need not yet.
    pub(super) fn check_links<T: Shelved>(
        &self,
        collection: &str,
        linked: &[String],
    ) -> Result<(), RouterError> {
        let is_missing =
            |name: &&String| !T::shelf(self).contains_key(name.as_str()) && **name != T::own_set(collection);
        linked.iter().find(is_missing).map_or(Ok(()), |name| Err(RouterError::no_set::<T>(name)))
    }

    /// Gives a clone copies of what is the source's own.
    pub(super) fn copy_own(&mut self, source: &str, clone: &str) {
        fn copy<T>(entries: &mut Entries<T>, from: &str, to: &str) {
            if let Some(entry) = entries.get(from).cloned() {
                entries.entry(to.into()).or_insert(entry);
            }
        }
        copy(Arc::make_mut(&mut self.own_stopwords), source, clone);
        copy(Synonym::shelf_mut(self), &Synonym::own_set(source), &Synonym::own_set(clone));
        copy(Override::shelf_mut(self), &Override::own_set(source), &Override::own_set(clone));
    }

    /// Removes what was a dropped collection's own, but for sets that `others` ask for.
    pub(super) fn remove_own(&mut self, collection: &str, others: &[Arc<Collection>]) {
        fn remove<T: Shelved>(registry: &mut Registry, collection: &str, others: &[Arc<Collection>]) {
            let own = T::own_set(collection);
            if !others.iter().any(|other| T::linked_by(other.schema.definition()).contains(&own)) {
                T::shelf_mut(registry).remove(own.as_str());
            }
        }
        Arc::make_mut(&mut self.own_stopwords).remove(collection);
        Arc::make_mut(&mut self.clicked).remove(collection);
        remove::<Synonym>(self, collection, others);
        remove::<Override>(self, collection, others);
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.analytics_rules.is_empty() || !self.clicked.is_empty()
    }

    /// The names that analytics are gathered under: those of rules' collections, and of clicked ones.
    pub(super) fn watched(&self) -> BTreeSet<&str> {
        let ruled = self.analytics_rules.values().map(|rule| rule.collection.as_str());
        ruled.chain(self.clicked.keys().map(|name| &**name)).collect()
    }
}
