//! The collections and stemming dictionaries, kept in shard 0's database.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::error::{StoreError, damaged};
use super::records::CollectionId;
use super::shard_store::ShardStore;
use super::tuning::DEFAULT;
use crate::schema::{Dictionaries, Dictionary, SchemaRecord};

const RECORD_TAG: u8 = b'c';
const DICTIONARY_TAG: u8 = b'd';
const NEXT_ID_KEY: &[u8] = b"n";

/// One collection. It is JSON, so later releases can add to it.
#[derive(Debug, Serialize, Deserialize)]
pub struct CatalogRecord {
    /// What the shards call it.
    pub id: CollectionId,
    /// What its owner declared, and what has been detected.
    pub schema: SchemaRecord,
    /// Unix seconds.
    pub created_at: u64,
    /// Runs of slots, in order: each one's first slot and its shard.
    pub placement: Vec<(u16, u16)>,
    /// Set while its data is being removed or copied, so that a crash leaves none behind.
    pub is_dropped: bool,
}

/// All that the catalog holds.
#[derive(Debug)]
pub struct StoredCatalog {
    /// Oldest first.
    pub records: Vec<CatalogRecord>,
    /// The stemming dictionaries.
    pub dictionaries: Dictionaries,
    /// The least id that has never been used.
    pub next_id: CollectionId,
}

impl ShardStore {
    /// Reads the catalog.
    pub fn catalog(&self) -> Result<StoredCatalog, StoreError> {
        let mut records = Vec::new();
        self.db.scan(DEFAULT, (&[RECORD_TAG], &[RECORD_TAG + 1]), |_, value| {
            records.push(serde_json::from_slice(value).map_err(|error| damaged(&self.db.path, error))?);
            Ok(true)
        })?;
        let mut dictionaries = Dictionaries::new();
        self.db.scan(DEFAULT, (&[DICTIONARY_TAG], &[DICTIONARY_TAG + 1]), |key, value| {
            let dictionary = Dictionary::from_json(Bytes::copy_from_slice(value));
            let dictionary = dictionary.map_err(|error| damaged(&self.db.path, error))?;
            dictionaries.insert(String::from_utf8_lossy(&key[1..]).into_owned(), Arc::new(dictionary));
            Ok(true)
        })?;
        let read =
            |value: &[u8]| serde_json::from_slice(value).map_err(|error| damaged(&self.db.path, error));
        let next_id = self.db.get(DEFAULT, NEXT_ID_KEY, read)?.unwrap_or(CollectionId(0));
        Ok(StoredCatalog { records, dictionaries, next_id })
    }

    /// Adds or replaces a record, durably.
    pub fn save_catalog_record(
        &self,
        record: &CatalogRecord,
        next_id: CollectionId,
    ) -> Result<(), StoreError> {
        let json = serde_json::to_vec(record).expect("a record has only string keys");
        let entries = [
            (record.id.tagged(RECORD_TAG), Some(json)),
            (NEXT_ID_KEY.into(), Some(next_id.0.to_string().into())),
        ];
        self.save_entries_or(&entries, || self.disk().is_catalog_in_doubt.store(true, Ordering::SeqCst))
    }

    /// Adds or replaces a stemming dictionary, or without `json` removes it, durably.
    pub fn save_dictionary(&self, id: &str, json: Option<&[u8]>) -> Result<(), StoreError> {
        self.save_entries(&[([&[DICTIONARY_TAG], id.as_bytes()].concat(), json.map(Vec::from))])
    }

    /// Forgets a collection whose data is gone from every shard.
    pub fn remove_catalog_record(&self, id: CollectionId) -> Result<(), StoreError> {
        self.save_entries(&[(id.tagged(RECORD_TAG), None)])
    }
}
