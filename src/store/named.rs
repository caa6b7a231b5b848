//! JSON records under paths of names, kept in shard 0's database beside the catalog.

use serde::Serialize;

use super::error::{StoreError, damaged};
use super::shard_store::ShardStore;
use super::tuning::DEFAULT;

/// Whose records they are. The value is the first byte of their keys.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Drawer {
    /// Keys, aliases, presets, curation and analytics rules.
    Registry = b'r',
    /// Reports and logs of events.
    Analytics = b'a',
}

/// A record to write, or to remove.
#[derive(Debug)]
pub struct Record {
    /// Each name follows a zero, which no name holds. So a path sorts just before those under it.
    path: Vec<u8>,
    json: Option<Vec<u8>>,
}

impl Record {
    /// `value` under `path`, or nothing there.
    pub fn new(path: &[&str], value: Option<&impl Serialize>) -> Self {
        Self {
            path: path.iter().flat_map(|name| [0].into_iter().chain(name.bytes())).collect(),
            json: value.map(|value| serde_json::to_vec(value).expect("a record has only string keys")),
        }
    }
}

impl ShardStore {
    /// Gives `load` each record's path and JSON, in order.
    pub fn read_records(
        &self,
        drawer: Drawer,
        mut load: impl FnMut(&[String], &[u8]) -> serde_json::Result<()>,
    ) -> Result<(), StoreError> {
        self.db.scan(DEFAULT, (&[drawer as u8, 0], &[drawer as u8, 1]), |key, json| {
            let names =
                key[2..].split(|&byte| byte == 0).map(|name| String::from_utf8_lossy(name).into_owned());
            load(&names.collect::<Vec<_>>(), json).map_err(|error| damaged(&self.db.path, error))?;
            Ok(true)
        })
    }

    /// Writes and removes records, durably, and all or none.
    pub fn save_records(&self, drawer: Drawer, records: Vec<Record>) -> Result<(), StoreError> {
        let entry = |Record { path, json }| ([&[drawer as u8], &path[..]].concat(), json);
        self.save_entries(&Vec::from_iter(records.into_iter().map(entry)))
    }
}
