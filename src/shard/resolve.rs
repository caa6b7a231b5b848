//! Works out what a batch of writes does: each one's outcome, in order, and the net change to each id.

use bytes::Bytes;
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::ShardError;
use super::part::View;
use crate::index::{DocOrdinal, SegmentId};
use crate::runtime::pace;
use crate::schema::{Document, DocumentError, DocumentReader, Patch, Stamp};

/// One change to one document. The stamp is used only if the document turns out to be new.
#[derive(Debug)]
pub enum Write {
    /// Adds a document whose id is not taken.
    Create(Stamp, Document),
    /// Adds or replaces a document.
    Upsert(Stamp, Document),
    /// Changes some fields of a document that exists.
    Update(Patch),
    /// Changes some fields of a document, or adds it.
    Emplace(Stamp, Patch),
    /// Removes a document.
    Delete(Box<str>),
    /// Makes the index hold a document as storage does, stamp and all.
    Restore(Stamp, Document),
}

impl Write {
    /// The id that it is about.
    pub fn id(&self) -> &str {
        match self {
            Self::Create(_, document) | Self::Upsert(_, document) | Self::Restore(_, document) => {
                &document.source.id
            }
            Self::Update(patch) | Self::Emplace(_, patch) => &patch.0.id,
            Self::Delete(id) => id,
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        const OVERHEAD: usize = 64;
        OVERHEAD
            + match self {
                Self::Create(_, document) | Self::Upsert(_, document) | Self::Restore(_, document) => {
                    document.source.json.len()
                }
                Self::Update(patch) | Self::Emplace(_, patch) => patch.0.json.len(),
                Self::Delete(id) => id.len(),
            }
    }
}

/// Why one write was refused. The others of its batch go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum WriteError {
    #[error("A document with id `{0}` already exists.")]
    Exists(Box<str>),
    #[error("Could not find a document with id `{0}`.")]
    NotFound(Box<str>),
    #[error(transparent)]
    Invalid(#[from] DocumentError),
    #[error(transparent)]
    Shard(#[from] ShardError),
}

/// The document as it now stands, or as it stood before a delete.
pub type Outcome = Result<Bytes, Box<WriteError>>;

/// What is known of one id.
struct State {
    /// Where the view has it.
    indexed: Option<(usize, DocOrdinal)>,
    /// Its latest form in this batch, if it has changed. The inner `None` is a delete.
    changed: Option<Option<(Stamp, Document)>>,
}

/// The net effect of a batch.
#[derive(Default)]
pub(super) struct Resolution {
    pub outcomes: Vec<Outcome>,
    /// The documents to index.
    pub added: Vec<(Stamp, Document)>,
    /// The ids that no longer have a document.
    pub removed_ids: Vec<Box<str>>,
    /// The indexed documents that are gone or replaced.
    pub retired: Vec<(SegmentId, DocOrdinal)>,
}

pub(super) async fn resolve(view: &View, writes: Vec<Write>) -> Resolution {
    let mut states = IndexMap::with_capacity_and_hasher(writes.len(), foldhash::fast::RandomState::default());
    let mut resolution = Resolution { outcomes: Vec::with_capacity(writes.len()), ..Resolution::default() };
    let mut reader = None;
    for write in writes {
        let state = match states.entry(Box::<str>::from(write.id())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(State { indexed: view.slice.find(write.id()), changed: None })
            }
        };
        resolution.outcomes.push(state.apply(view, write, &mut reader).map_err(Box::new));
        pace().await;
    }
    resolution.added.reserve(states.len());
    for (id, state) in states {
        let Some(latest) = state.changed else { continue };
        resolution
            .retired
            .extend(state.indexed.map(|(segment, doc)| (view.slice.segments()[segment].id, doc)));
        match latest {
            Some(added) => resolution.added.push(added),
            None => resolution.removed_ids.extend(state.indexed.map(|_| id)),
        }
    }
    resolution
}

impl State {
    /// The document's stamp and JSON, as of the writes so far.
    fn current<'a>(&'a self, view: &'a View) -> Option<(Stamp, &'a [u8])> {
        match &self.changed {
            Some(latest) => latest.as_ref().map(|(stamp, document)| (*stamp, &*document.source.json)),
            None => self.indexed.map(|(segment, doc)| {
                let stored = view.slice.segments()[segment].segment.stored();
                (stored.stamp(doc), stored.record(doc).1)
            }),
        }
    }

    fn apply(
        &mut self,
        view: &View,
        write: Write,
        reader: &mut Option<DocumentReader>,
    ) -> Result<Bytes, WriteError> {
        let mut patched =
            |stored, patch: &Patch| reader.get_or_insert_default().patched(&view.schema, stored, patch);
        let (stamp, document) = match (write, self.current(view)) {
            (Write::Create(_, document), Some(_)) => return Err(WriteError::Exists(document.source.id)),
            (Write::Update(Patch(patch)), None) => return Err(WriteError::NotFound(patch.id)),
            (Write::Delete(id), None) => return Err(WriteError::NotFound(id)),
            (Write::Delete(_), Some((_, json))) => {
                let json = Bytes::copy_from_slice(json);
                self.changed = Some(None);
                return Ok(json);
            }
            (Write::Restore(stamp, document), _)
            | (Write::Create(stamp, document) | Write::Upsert(stamp, document), None)
            | (Write::Upsert(_, document), Some((stamp, _))) => (stamp, document),
            (Write::Emplace(stamp, patch), None) => (stamp, patched(None, &patch)?),
            (Write::Update(patch) | Write::Emplace(_, patch), Some((stamp, json))) => {
                (stamp, patched(Some(json), &patch)?)
            }
        };
        let json = document.source.json.clone();
        self.changed = Some(Some((stamp, document)));
        Ok(json)
    }
}
