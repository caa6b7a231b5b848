//! A part's side of a schema change or a clone. Core 0 leads it, a step at a time.
//!
//! The stored documents are indexed into a second part while the first goes on serving. Documents
//! written meanwhile are noted and indexed again. For the last few, and until every core has the
//! new schema, writes wait; searches never do.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::backlog::{Backlog, Page, read_stored};
use super::part::Part;
use super::resolve::Write;
use super::{Shard, ShardError};
use crate::runtime::{Permit, Priority, oneshot};
use crate::schema::{Detections, DocumentError, DocumentReader, Epoch, Schema};
use crate::store::{CollectionId, Commit};

/// Writes are made to wait once so few documents remain, or after so many rounds of catching up.
const FEW_DOCUMENTS: usize = 1000;
const MAX_CATCH_UP_ROUNDS: usize = 8;
/// How long a request that was planned before a change can still be answered.
const EARLIER_VIEW_LIFE: Duration = Duration::from_secs(30);

/// Where an alteration indexes the documents.
#[derive(Clone, Copy, Debug)]
pub enum Destination {
    /// Nowhere: the index already serves the new schema.
    Nowhere,
    /// In an index that is to replace the part's own.
    Replacement,
    /// In a new collection, which stores them too.
    Clone(CollectionId),
}

/// One step of an alteration.
#[derive(Clone, Debug)]
pub enum AlterStep {
    /// Starts, or starts afresh.
    Begin(Arc<Schema>, Destination),
    /// Indexes a page of documents. With `seal`, writes first begin to wait.
    Advance {
        /// The new schema, with the fields detected so far.
        schema: Arc<Schema>,
        /// Whether this is among the last steps.
        seal: bool,
    },
    /// Serves the new schema, which is durable.
    Switch(Arc<Schema>),
    /// Lets writes go on, and throws away an index that was not switched to.
    End,
}

/// What came of a step.
#[derive(Debug, Default)]
pub struct Advanced {
    /// Whether there is more to do before the next stage.
    pub has_more: bool,
    /// How many documents it checked and indexed.
    pub documents: u64,
    /// Fields that the schema needs before the page can be indexed.
    pub detections: Detections,
    /// A document that does not fit.
    pub misfit: Option<(Box<str>, DocumentError)>,
    /// For each value of a new reference: the document's id, the field's name and the value.
    pub references: Vec<(Box<str>, String, String)>,
}

pub(super) struct Alteration {
    destination: Destination,
    target: Option<Rc<Part>>,
    backlog: RefCell<Backlog>,
    /// The ids written since the backlog was last filled.
    written: RefCell<HashSet<Box<str>>>,
    rounds: Cell<usize>,
    /// The part's view lock, which every write needs.
    seal: Cell<Option<Permit>>,
    is_sealed: Cell<bool>,
}

impl Shard {
    /// Takes one step in altering a collection's part.
    pub async fn alter(&self, collection: CollectionId, step: AlterStep) -> Result<Advanced, ShardError> {
        let part = self.part(collection)?;
        match step {
            AlterStep::Begin(schema, destination) => {
                part.end_alteration().await;
                let target = match destination {
                    Destination::Nowhere => None,
                    Destination::Replacement => Some(part.replacement(schema)),
                    Destination::Clone(id) => {
                        self.adopt(id, &schema);
                        Some(self.part(id)?)
                    }
                };
                part.alteration.replace(Some(Rc::new(Alteration {
                    destination,
                    target,
                    backlog: RefCell::new(Backlog::EVERYTHING),
                    written: RefCell::default(),
                    rounds: Cell::new(0),
                    seal: Cell::new(None),
                    is_sealed: Cell::new(false),
                })));
            }
            AlterStep::Advance { schema, seal } => {
                let (done, advanced) = oneshot::oneshot();
                part.spawn(Priority::Write, async move |part| {
                    _ = done.send(part.advance(schema, seal).await)
                });
                return advanced.await.unwrap_or(Err(ShardError::Stopping));
            }
            AlterStep::Switch(schema) => part.switch(schema).await?,
            AlterStep::End => part.end_alteration().await,
        }
        Ok(Advanced::default())
    }
}

impl Part {
    fn alteration(&self) -> Result<Rc<Alteration>, ShardError> {
        let closed = self.closed.borrow().clone();
        self.alteration
            .borrow()
            .clone()
            .filter(|_| closed.is_none())
            .ok_or(closed.unwrap_or(ShardError::Stopping))
    }

    /// An empty part whose files lie among this one's. It is never checkpointed.
    fn replacement(&self, schema: Arc<Schema>) -> Rc<Self> {
        let part = self.sibling(schema);
        part.is_checkpointing.set(true);
        part
    }

    /// Has an alteration under way index the documents of a durable commit again.
    pub(super) fn note_written(&self, commit: &Commit) {
        if let Some(alteration) = &*self.alteration.borrow()
            && matches!(alteration.destination, Destination::Replacement)
        {
            alteration.written.borrow_mut().extend(commit.changes.iter().map(|change| change.id.clone()));
        }
    }

    async fn advance(&self, schema: Arc<Schema>, seal: bool) -> Result<Advanced, ShardError> {
        let alteration = self.alteration()?;
        if seal && !alteration.is_sealed.replace(true) {
            alteration.seal.set(Some(self.view_lock.acquire(1).await));
        }
        let Some(target) = &alteration.target else { return Ok(Advanced::default()) };
        self.admit().await?;
        let reading = alteration.backlog.borrow().page(self);
        let page = reading.await?;
        let Some((count, last)) = page.last().map(|(id, _)| (page.len(), id.clone())) else {
            return Ok(Advanced { has_more: alteration.refill(seal), ..Advanced::default() });
        };
        target.adopt(&schema);
        let current = self.view().schema.clone();
        let (writes, advanced) =
            self.options.write_pool.run(move || read_page(page, &schema, &current)).await;
        if advanced.misfit.is_none() && advanced.detections.is_empty() {
            target.apply(writes, matches!(alteration.destination, Destination::Clone(_))).await?;
            alteration.backlog.borrow_mut().pass(count, &last);
            return Ok(Advanced { documents: count as u64, ..advanced });
        }
        Ok(advanced)
    }

    async fn switch(self: &Rc<Self>, schema: Arc<Schema>) -> Result<(), ShardError> {
        let alteration = self.alteration()?;
        if let Some(target) = &alteration.target {
            target.halt(ShardError::Stopping).await;
        }
        let earlier = self.sibling(schema.clone());
        earlier.publish(|view| view.clone_from(&self.view()));
        earlier.damage.replace(self.damage.borrow().clone());
        self.earlier.borrow_mut().push((Instant::now(), earlier));
        self.publish(|view| {
            (view.schema, view.version) = (schema, view.version + 1);
            alteration.target.iter().for_each(|target| view.slice = target.view().slice.clone());
        });
        if let Some(target) = &alteration.target {
            self.files.borrow_mut().extend(target.files.take());
            self.damage.take();
            // Until it is saved, a start would have to index everything again.
            self.note_unsaved(self.options.max_tail_bytes, true);
            self.maintain();
        }
        Ok(())
    }

    /// Lets writes go on. The future throws away what a replacement has that was not switched to.
    pub(super) fn end_alteration(&self) -> impl Future<Output = ()> + use<> {
        let is_replacement = |ended: &Rc<Alteration>| matches!(ended.destination, Destination::Replacement);
        let replacement =
            self.alteration.take().filter(is_replacement).and_then(|ended| ended.target.clone());
        async {
            let Some(replacement) = replacement else { return };
            replacement.halt(ShardError::Stopping).await;
            let (folder, files) = (replacement.folder.clone(), replacement.files.take());
            let remove = move || files.into_keys().try_for_each(|id| folder.remove_file(id));
            if let Err(error) = replacement.options.file_pool.run(remove).await {
                tracing::warn!(%error, "an unused segment is left for the next start to remove");
            }
        }
    }

    /// The part to read for a request that was planned in `epoch`. No write is acknowledged in a
    /// later epoch until every core plans in it, so an earlier view misses none that came first.
    pub fn as_of(self: Rc<Self>, epoch: Epoch) -> Result<Rc<Self>, ShardError> {
        if self.epoch() == epoch {
            return Ok(self);
        }
        let earlier = self.earlier.borrow();
        let found = earlier.iter().find(|(_, part)| part.epoch() == epoch);
        found.map(|(_, part)| part.clone()).ok_or(ShardError::SchemaChanged)
    }

    pub(super) fn forget_earlier_views(&self) {
        self.earlier.borrow_mut().retain(|(since, _)| since.elapsed() < EARLIER_VIEW_LIFE);
    }
}

impl Alteration {
    /// Turns to the documents written meanwhile, unless they are left for when writes wait.
    fn refill(&self, is_sealed: bool) -> bool {
        let (count, round) = (self.written.borrow().len(), self.rounds.replace(self.rounds.get() + 1));
        let goes_on =
            if is_sealed { count > 0 } else { count > FEW_DOCUMENTS && round < MAX_CATCH_UP_ROUNDS };
        let ids = if goes_on { self.written.take() } else { HashSet::default() };
        self.backlog.replace(Backlog::Ids(ids.into_iter().collect()));
        goes_on
    }
}

/// Checks a page against `schema`. References that `current` has too were checked when written.
fn read_page(page: Page, schema: &Schema, current: &Schema) -> (Vec<Write>, Advanced) {
    let (mut reader, mut writes) = (DocumentReader::default(), Vec::with_capacity(page.len()));
    let mut advanced = Advanced { has_more: true, ..Advanced::default() };
    for (id, stored) in page {
        let Some(stored) = stored else {
            writes.push(Write::Delete(id));
            continue;
        };
        let stamp = stored.stamp;
        match read_stored(&mut reader, schema, &id, stored, true) {
            Ok(document) => {
                for (field, key) in document.references(schema) {
                    let field = schema.field(field);
                    if current.field_named(&field.name).is_none_or(|old| old.reference != field.reference) {
                        advanced.references.push((id.clone(), field.name.clone(), key));
                    }
                }
                writes.push(Write::Restore(stamp, document));
            }
            Err(DocumentError::NewFields(detections)) => advanced.detections.merge(*detections),
            Err(error) => {
                advanced.misfit = Some((id, error));
                break;
            }
        }
    }
    (writes, advanced)
}
