//! Stored documents that are still to be indexed, read from RocksDB a page at a time.

use std::collections::VecDeque;

use super::part::Part;
use super::writer::commit_bytes;
use crate::schema::{Document, DocumentError, DocumentReader, Identified, Schema};
use crate::store::{StoreError, StoredDocument};

/// The most ids in one page.
const MAX_PAGE_IDS: usize = 8192;

/// Ids, each with its document if it has one now.
pub(super) type Page = Vec<(Box<str>, Option<StoredDocument>)>;

pub(super) enum Backlog {
    /// Every document whose key follows that of this id.
    All { after: Option<Box<str>> },
    /// These documents, which may be gone.
    Ids(VecDeque<Box<str>>),
}

impl Backlog {
    pub const EVERYTHING: Self = Self::All { after: None };

    /// Starts reading the next page, which is empty at the end. It stays next until it is passed.
    pub fn page(&self, part: &Part) -> impl Future<Output = Result<Page, StoreError>> + use<> {
        let (store, collection) = (part.store.clone(), part.collection);
        let next = match self {
            Self::All { after } => Self::All { after: after.clone() },
            Self::Ids(ids) => Self::Ids(ids.iter().take(MAX_PAGE_IDS).cloned().collect()),
        };
        part.options.file_pool.run(move || match next {
            Self::All { after } => {
                let (mut page, mut bytes) = (Vec::new(), 0);
                store.visit_documents(collection, after.as_deref(), |id, stored| {
                    bytes += id.len() + stored.json.len();
                    page.push((id.into(), Some(stored)));
                    bytes < commit_bytes()
                })?;
                Ok(page)
            }
            Self::Ids(mut ids) => {
                let (mut page, mut bytes) = (Vec::new(), 0);
                while let Some(id) = ids.pop_front_if(|_| bytes < commit_bytes()) {
                    let stored = store.document(collection, &id)?;
                    bytes += stored.as_ref().map_or(0, |stored| stored.json.len());
                    page.push((id, stored));
                }
                Ok(page)
            }
        })
    }

    /// Moves past a page of `count` ids that ended with `last`.
    pub fn pass(&mut self, count: usize, last: &str) {
        match self {
            Self::All { after } => *after = Some(last.into()),
            Self::Ids(ids) => _ = ids.drain(..count),
        }
    }
}

/// A stored document as `schema` indexes it.
pub(super) fn read_stored(
    reader: &mut DocumentReader,
    schema: &Schema,
    id: &str,
    stored: StoredDocument,
    detects: bool,
) -> Result<Document, DocumentError> {
    let json = schema.surviving(stored.json, stored.epoch);
    reader.stored(schema, Identified { id: id.into(), json }, detects)
}
