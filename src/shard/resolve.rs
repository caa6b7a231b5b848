//! Works out what a batch of writes does: each one's outcome, in order, and the net change to each id.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::ShardError;
use super::part::View;
use super::writer::commit_bytes;
use crate::index::{DocOrdinal, SegmentId, StoredDocuments};
use crate::runtime::pace;
use crate::schema::{Document, DocumentError, DocumentReader, Patch, Stamp};
use crate::store::{CollectionId, ShardStore};

/// One change to one document. The stamp is used only if the document turns out to be new.
#[derive(Debug)]
pub enum Write {
    /// Adds a document whose id is not taken.
    Create(Stamp, Document),
    /// Fails, for a new document that is not valid. A taken id is the fault that it reports first.
    CreateInvalid(Box<str>, Box<DocumentError>),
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
            Self::Update(patch) | Self::Emplace(_, patch) => &patch.id,
            Self::Delete(id) | Self::CreateInvalid(id, _) => id,
        }
    }

    /// The keys by which a reference to the field `name` can find the document that it writes.
    pub fn keys(&self, reader: &mut DocumentReader, name: &str) -> Vec<String> {
        match self {
            Self::Update(_) | Self::Delete(_) | Self::CreateInvalid(..) => Vec::new(),
            _ if name == "id" => vec![self.id().to_owned()],
            Self::Create(_, document) | Self::Upsert(_, document) | Self::Restore(_, document) => {
                reader.keys(&document.source.json, name)
            }
            Self::Emplace(_, patch) => reader.keys(patch.fields(), name),
        }
    }

    pub(super) fn patch(&self) -> Option<&Patch> {
        match self {
            Self::Update(patch) | Self::Emplace(_, patch) => Some(patch),
            _ => None,
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        const OVERHEAD: usize = 64;
        OVERHEAD
            + match self {
                Self::Create(_, document) | Self::Upsert(_, document) | Self::Restore(_, document) => {
                    document.whole().len()
                }
                Self::Update(patch) | Self::Emplace(_, patch) => patch.bytes(),
                Self::Delete(id) | Self::CreateInvalid(id, _) => id.len(),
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
    /// It breaks a reference, or brings fields that the schema cannot take.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Invalid(#[from] DocumentError),
    #[error(transparent)]
    Shard(#[from] ShardError),
}

/// The document as it now stands, or as it stood before a delete. Empty for a patch that is not echoed.
pub type Outcome = Result<Bytes, Box<WriteError>>;

/// What is known of one id.
struct State {
    /// Where the view has it.
    indexed: Option<(usize, DocOrdinal)>,
    /// Its latest form in this batch, if it has changed. The inner `None` is a delete.
    changed: Option<Option<(Stamp, Document)>>,
}

/// Where a document's latest form is. An upsert never reads it.
enum Current<'a> {
    Changed(&'a Document),
    Indexed(&'a StoredDocuments, DocOrdinal),
}

impl<'a> Current<'a> {
    fn json(self) -> Cow<'a, [u8]> {
        match self {
            Self::Changed(document) => Cow::Borrowed(&document.source.json),
            Self::Indexed(stored, doc) => stored.json(doc),
        }
    }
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
    /// The writes left for another commit, since patches made this one large enough.
    pub rest: Vec<Write>,
}

/// Where the documents' current forms are. Only hidden values are read from storage.
pub(super) struct Sources {
    pub view: Arc<View>,
    pub store: Arc<ShardStore>,
    pub collection: CollectionId,
}

pub(super) async fn resolve(sources: &Sources, writes: Vec<Write>) -> Resolution {
    let view = &*sources.view;
    let mut states = IndexMap::with_capacity_and_hasher(writes.len(), foldhash::fast::RandomState::default());
    let mut resolution = Resolution { outcomes: Vec::with_capacity(writes.len()), ..Resolution::default() };
    let (mut reader, mut writes, mut patched_bytes) = (None, writes.into_iter(), 0);
    while let Some(write) = (patched_bytes < commit_bytes()).then(|| writes.next()).flatten() {
        let state = match states.entry(Box::<str>::from(write.id())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(State { indexed: view.slice.find(write.id()), changed: None })
            }
        };
        let is_echoed = write.patch().map(|patch| patch.is_echoed);
        let is_first = state.changed.is_none();
        let mut outcome = state.apply(sources, write, &mut reader).map_err(Box::new);
        if let (Ok(json), Some(is_echoed)) = (&mut outcome, is_echoed) {
            patched_bytes += if is_first { json.len() } else { 0 };
            if !is_echoed {
                *json = Bytes::new();
            }
        }
        resolution.outcomes.push(outcome);
        pace().await;
    }
    resolution.rest = writes.collect();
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
        pace().await;
    }
    resolution
}

impl State {
    /// The document's stamp, and a way to read its JSON, as of the writes so far.
    fn current<'a>(&'a self, view: &'a View) -> Option<(Stamp, Current<'a>)> {
        match &self.changed {
            Some(latest) => latest.as_ref().map(|(stamp, document)| (*stamp, Current::Changed(document))),
            None => self.indexed.map(|(segment, doc)| {
                let stored = view.slice.segments()[segment].segment.stored();
                (stored.stamp(doc), Current::Indexed(stored, doc))
            }),
        }
    }

    /// `visible`, which is the current document, together with its hidden values.
    fn whole<'a>(
        &'a self,
        sources: &Sources,
        id: &str,
        visible: &'a [u8],
    ) -> Result<Cow<'a, [u8]>, ShardError> {
        let schema = &sources.view.schema;
        Ok(match &self.changed {
            Some(Some((_, document))) => Cow::Borrowed(document.whole()),
            _ if !schema.hides_values() => visible.into(),
            _ => (sources.store.document(sources.collection, id)?).map_or(visible.into(), |stored| {
                Vec::from(schema.surviving(stored.json, stored.epoch)).into()
            }),
        })
    }

    fn apply(
        &mut self,
        sources: &Sources,
        write: Write,
        reader: &mut Option<DocumentReader>,
    ) -> Result<Bytes, WriteError> {
        let schema = &sources.view.schema;
        let (stamp, mut document) = match (write, self.current(&sources.view)) {
            (Write::Create(_, document), Some(_)) => return Err(WriteError::Exists(document.source.id)),
            (Write::CreateInvalid(id, _), Some(_)) => return Err(WriteError::Exists(id)),
            (Write::CreateInvalid(_, error), None) => return Err((*error).into()),
            (Write::Update(patch), None) => return Err(WriteError::NotFound(patch.id)),
            (Write::Delete(id), None) => return Err(WriteError::NotFound(id)),
            (Write::Delete(_), Some((_, current))) => {
                let json = current.json().into_owned().into();
                self.changed = Some(None);
                return Ok(json);
            }
            (Write::Restore(stamp, document), _)
            | (Write::Create(stamp, document) | Write::Upsert(stamp, document), None)
            | (Write::Upsert(_, document), Some((stamp, _))) => (stamp, document),
            (Write::Emplace(stamp, patch), None) => {
                (stamp, reader.get_or_insert_default().patched(schema, None, &patch)?)
            }
            (Write::Update(patch) | Write::Emplace(_, patch), Some((stamp, current))) => {
                let json = current.json();
                let whole = self.whole(sources, &patch.id, &json)?;
                (stamp, reader.get_or_insert_default().patched(schema, Some(&whole), &patch)?)
            }
        };
        if document.epoch() != schema.epoch() {
            document = reader.get_or_insert_default().reread(schema, &document)?;
        }
        let json = document.source.json.clone();
        self.changed = Some(Some((stamp, document)));
        Ok(json)
    }
}
