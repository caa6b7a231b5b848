//! Reads, checks and stamps documents, and sends each to the shard that owns its id.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use indexmap::IndexMap;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest};
use super::owner::CatalogChange;
use crate::memory::check_claim;
use crate::runtime::{Pending, Permit, pace};
use crate::schema::{
    DirtyValues, DocumentError, DocumentReader, Field, FieldId, Patch, Reference, Schema, Stamp,
};
use crate::shard::{Outcome, ShardError, Write, WriteError};

/// A larger document is parsed on a side thread.
pub(super) const MAX_INLINE_PARSE_BYTES: usize = 256 << 10;
/// The same where each key may be tried against name patterns.
const MAX_INLINE_OPEN_PARSE_BYTES: usize = 32 << 10;
/// A document is read again after each round, and a round goes at least one level deeper.
const MAX_DETECTION_ROUNDS: usize = 80;

/// About the most heap that parsing and indexing a document takes: some copies of it, and an entry for
/// each value and word. Each of those ends at a mark, or is a character of a script without spaces.
fn peak_bytes(json: &[u8]) -> usize {
    let marks =
        json.iter().filter(|byte| !byte.is_ascii_alphanumeric() && !(0x80..0xe0).contains(*byte)).count();
    4 * json.len() + 56 * marks
}

/// What to do with a document, depending on whether its id is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Add it, or fail.
    Create,
    /// Add it, or replace the one there.
    Upsert,
    /// Merge it into the one there, or fail.
    Update,
    /// Merge it into the one there, or add it.
    Emplace,
}

/// Where a write's outcome will come from.
enum Line {
    Refused(Box<WriteError>),
    /// The place of its shard in the collection's placement.
    Sent(usize),
}

/// The keys that some lines give for one reference field.
struct Referring {
    reference: Reference,
    /// Each one's line and key.
    uses: Vec<(usize, String)>,
}

/// Writes being gathered for one collection. They are applied in the order that they are added.
pub struct WriteBatch<'a> {
    router: &'a Router,
    collection: &'a Collection,
    /// The latest. An import outlasts the one that its collection had.
    schema: Arc<Schema>,
    dirty_values: Option<DirtyValues>,
    by_shard: Vec<Vec<Write>>,
    lines: Vec<Line>,
    references: IndexMap<String, Referring>,
    echoes_patches: bool,
    bytes: usize,
}

/// One document as it was sent.
#[derive(Clone)]
struct Input {
    action: Action,
    dirty_values: Option<DirtyValues>,
    stamp: Stamp,
    json: Bytes,
    path_id: Option<Box<str>>,
    /// Whether a patch's own values are to be checked here, even if the schema does not need it.
    previews: bool,
}

/// A write, and the keys in it that must name a document, each with its field.
type Read = (Write, Vec<(FieldId, String)>);

impl Input {
    fn read(&self, reader: &mut DocumentReader, schema: &Schema) -> Result<Read, DocumentError> {
        let Self { action, dirty_values, stamp, .. } = *self;
        let (json, path_id) = (self.json.clone(), self.path_id.as_deref());
        let default_id = || path_id.map_or_else(|| stamp.0.to_string(), str::to_owned);
        let check_id = |own: &str| match path_id.filter(|&id| id != own) {
            Some(id) => Err(DocumentError::DifferentId { body: own.to_owned(), path: id.to_owned() }),
            None => Ok(()),
        };
        if matches!(action, Action::Create | Action::Upsert) {
            let document = match reader.document_with(schema, json, dirty_values, default_id) {
                Err(error) if action == Action::Create => return self.invalid_create(reader, error),
                read => read?,
            };
            check_id(&document.source.id)?;
            let keys = document.references(schema);
            let write = if action == Action::Create { Write::Create } else { Write::Upsert };
            return Ok((write(stamp, document), keys));
        }
        let may_lack_id = action == Action::Emplace || path_id.is_some();
        let mut patch = reader
            .patch(json, dirty_values, || may_lack_id.then(default_id).ok_or(DocumentError::MissingId))?;
        check_id(&patch.id)?;
        let previews =
            self.previews || dirty_values.is_some() || schema.is_open() || schema.checks_references();
        let keys = if previews { reader.preview(schema, &mut patch)? } else { Vec::new() };
        Ok((if action == Action::Update { Write::Update(patch) } else { Write::Emplace(stamp, patch) }, keys))
    }

    /// Only its shard knows whether a refused document's id is taken, which decides the status.
    #[cold]
    fn invalid_create(
        &self,
        reader: &mut DocumentReader,
        error: DocumentError,
    ) -> Result<Read, DocumentError> {
        if matches!(error, DocumentError::NewFields(_)) {
            return Err(error);
        }
        match reader.patch(self.json.clone(), None, || Err(DocumentError::MissingId)) {
            Ok(Patch { id, .. }) => Ok((Write::CreateInvalid(id, error.into()), Vec::new())),
            Err(_) => Err(error),
        }
    }
}

impl<'a> WriteBatch<'a> {
    /// Has the outcome of each update hold its whole document. Such a batch should be short.
    pub fn echo_patches(&mut self) {
        self.echoes_patches = true;
    }

    /// Adds a document. If the request's path names an id, the document may have no other.
    /// Returns its id, if it got as far as having one.
    pub async fn add(&mut self, action: Action, json: Bytes, path_id: Option<&str>) -> Option<&str> {
        match self.read(self.input(action, json, path_id)).await {
            Ok(write) => Some(self.push(write)),
            Err(error) => {
                self.refuse(error);
                None
            }
        }
    }

    /// Adds the deletion of a document.
    pub(super) fn delete(&mut self, id: &str) {
        self.push(Write::Delete(id.into()));
    }

    /// Adds a line that has already failed, to keep its place among the outcomes.
    pub fn refuse(&mut self, error: impl Into<WriteError>) {
        self.bytes += 64;
        self.lines.push(Line::Refused(Box::new(error.into())));
    }

    /// Checks a patch that is meant for many documents, and so has no id.
    pub(super) async fn shared_patch(mut self, json: Bytes) -> Result<Patch, WriteError> {
        // The stamp makes an id that no body can have guessed.
        let input = Input { previews: true, ..self.input(Action::Emplace, json, None) };
        let made_up_id = input.stamp.0.to_string();
        let patch = match self.read(input).await? {
            Write::Emplace(_, patch) if *patch.id == made_up_id => patch,
            _ => return Err(WriteError::Refused("An update by filter cannot set `id`.".to_owned())),
        };
        self.broken_references().await.into_values().next().map_or(Ok(patch), Err)
    }

    fn input(&self, action: Action, json: Bytes, path_id: Option<&str>) -> Input {
        let (stamp, path_id) = (self.router.clock.next(&self.router.node.time), path_id.map(Box::from));
        Input { action, dirty_values: self.dirty_values, stamp, json, path_id, previews: false }
    }

    /// Reads the next line. Fields that it brings are durable, and on every core, before it goes on.
    async fn read(&mut self, input: Input) -> Result<Write, WriteError> {
        let (router, mut rounds) = (self.router, 0..MAX_DETECTION_ROUNDS);
        loop {
            let limit =
                if self.schema.is_open() { MAX_INLINE_OPEN_PARSE_BYTES } else { MAX_INLINE_PARSE_BYTES };
            let read = if input.json.len() <= limit {
                input.read(&mut router.reader.borrow_mut(), &self.schema)
            } else {
                let (input, schema) = (input.clone(), self.schema.clone());
                let read = move || {
                    check_claim(0, peak_bytes(&input.json))
                        .map(|()| input.read(&mut DocumentReader::default(), &schema))
                };
                router.node.shard_options.write_pool.run(read).await.map_err(ShardError::from)?
            };
            match read {
                Ok((write, keys)) => {
                    for (field, key) in keys {
                        self.note_reference(field, key);
                    }
                    return Ok(write);
                }
                Err(DocumentError::NewFields(detections)) if rounds.next().is_some() => {
                    let detecting = router.ask_owner(CatalogChange::Detect(self.collection.id, *detections));
                    self.schema = Box::pin(detecting).await?.schema.clone();
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn note_reference(&mut self, field: FieldId, key: String) {
        let Field { name, reference: Some(reference), .. } = self.schema.field(field) else { return };
        if !self.references.contains_key(name) {
            self.references
                .insert(name.clone(), Referring { reference: reference.clone(), uses: Vec::new() });
        }
        self.references[name].uses.push((self.lines.len(), key));
    }

    fn push(&mut self, mut write: Write) -> &str {
        if let Write::Update(patch) | Write::Emplace(_, patch) = &mut write {
            patch.is_echoed = self.echoes_patches;
        }
        let shard = self.collection.placement.locate(write.id());
        self.bytes += write.bytes();
        self.lines.push(Line::Sent(shard));
        self.by_shard[shard].push_mut(write).id()
    }

    /// Each line that is to be sent, with its write.
    fn sent(&self) -> impl Iterator<Item = (usize, &Write)> {
        let mut by_shard: Vec<_> = self.by_shard.iter().map(|writes| writes.iter()).collect();
        self.lines.iter().enumerate().filter_map(move |(at, line)| match line {
            Line::Sent(shard) => Some((at, by_shard[*shard].next()?)),
            Line::Refused(_) => None,
        })
    }

    /// The lines that refer to a document that does not exist. Each field takes one look-up.
    async fn broken_references(&mut self) -> HashMap<usize, WriteError> {
        let (router, mut broken) = (self.router, HashMap::default());
        let mut references = std::mem::take(&mut self.references);
        // A line that fails for another collection's sake cannot be the target of a later one.
        references.sort_by_cached_key(|_, referring| {
            router.is_name_of(&referring.reference.collection, self.collection)
        });
        for (field, Referring { reference, uses }) in references {
            let is_own = router.is_name_of(&reference.collection, self.collection);
            let look_up = async {
                if is_own {
                    // Returns once the batches before this one have been applied.
                    router
                        .fan_out(self.collection, |_| ShardRequest::Write(self.schema.clone(), Vec::new()))
                        .await?;
                }
                router.missing_targets(&reference, uses.iter().map(|(_, key)| key.clone()).collect()).await
            };
            let mut missing = look_up.await.map_err(WriteError::from);
            let mut earlier = self.sent().take_while(|_| is_own).peekable();
            for (line, key) in &uses {
                let missing = match &mut missing {
                    Ok(missing) => missing,
                    Err(WriteError::Shard(error)) => {
                        broken.insert(*line, error.clone().into());
                        continue;
                    }
                    Err(error) => {
                        broken.insert(*line, WriteError::Refused(error.to_string()));
                        continue;
                    }
                };
                let keys_of = |write: &Write| write.keys(&mut router.reader.borrow_mut(), &reference.field);
                while let Some((at, write)) = earlier.next_if(|(at, _)| at < line) {
                    if !broken.contains_key(&at) {
                        keys_of(write).iter().for_each(|key| _ = missing.keys.remove(key));
                    }
                    pace().await;
                }
                if missing.keys.contains(key)
                    && !earlier.peek().is_some_and(|(_, own)| keys_of(own).contains(key))
                {
                    broken.insert(*line, WriteError::Refused(missing.explain(&field, &reference, key)));
                }
                pace().await;
            }
        }
        broken
    }

    async fn refuse_broken_references(&mut self) {
        let mut broken = self.broken_references().await;
        let mut sent: Vec<_> =
            self.by_shard.iter_mut().map(|writes| std::mem::take(writes).into_iter()).collect();
        for (at, line) in self.lines.iter_mut().enumerate() {
            let Line::Sent(shard) = *line else { continue };
            match (sent[shard].next(), broken.remove(&at)) {
                (_, Some(error)) => *line = Line::Refused(Box::new(error)),
                (write, None) => self.by_shard[shard].extend(write),
            }
        }
    }

    /// Waits for room and sends the writes. Once this returns, a later batch cannot overtake them.
    pub async fn submit(mut self) -> BatchOutcome {
        if !self.references.is_empty() {
            Box::pin(self.refuse_broken_references()).await;
        }
        let room = self.router.write_room.acquire(self.bytes).await;
        let mut pending = Vec::with_capacity(self.by_shard.len());
        for (&shard, writes) in self.collection.placement.shards().iter().zip(self.by_shard) {
            let request = (!writes.is_empty()).then(|| ShardRequest::Write(self.schema.clone(), writes));
            pending.push(match request {
                None => None,
                Some(request) => Some(self.router.send(shard, self.collection, request).await),
            });
        }
        BatchOutcome { lines: self.lines, pending, _room: room }
    }

    /// Submits a batch of one write, and waits for its outcome.
    pub async fn sole_outcome(self) -> Outcome {
        self.submit().await.wait().await.next().expect("a batch gives one outcome for each write")
    }
}

impl From<RouterError> for WriteError {
    fn from(error: RouterError) -> Self {
        match error {
            RouterError::Shard(error) => error.into(),
            RouterError::NoAnswer => ShardError::Stopping.into(),
            other => Self::Refused(other.to_string()),
        }
    }
}

/// A batch on its way. It is applied even if this is dropped.
pub struct BatchOutcome {
    lines: Vec<Line>,
    pending: Vec<Option<Pending<Request, Reply>>>,
    _room: Permit,
}

impl BatchOutcome {
    /// One outcome for each write, in order. Those that succeeded are synced and searchable.
    pub async fn wait(self) -> impl Iterator<Item = Outcome> {
        let mut by_shard = Vec::with_capacity(self.pending.len());
        for pending in self.pending {
            by_shard.push(match futures_util::future::OptionFuture::from(pending).await.flatten() {
                Some(Reply::Written(outcomes)) => Ok(outcomes.into_iter()),
                Some(Reply::Failed(RouterError::Shard(error))) => Err(error),
                _ => Err(ShardError::Stopping),
            });
        }
        self.lines.into_iter().map(move |line| match line {
            Line::Refused(error) => Err(error),
            Line::Sent(shard) => match &mut by_shard[shard] {
                Ok(outcomes) => outcomes.next().expect("a shard gives one outcome for each write"),
                Err(error) => Err(Box::new(error.clone().into())),
            },
        })
    }
}

impl Router {
    /// Starts an empty batch. Without `dirty_values`, the schema's default applies.
    pub fn batch<'a>(
        &'a self,
        collection: &'a Collection,
        dirty_values: Option<DirtyValues>,
    ) -> WriteBatch<'a> {
        WriteBatch {
            router: self,
            collection,
            schema: self.latest(collection).as_deref().unwrap_or(collection).schema.clone(),
            dirty_values,
            by_shard: collection.placement.shards().iter().map(|_| Vec::new()).collect(),
            lines: Vec::new(),
            references: IndexMap::new(),
            echoes_patches: false,
            bytes: 0,
        }
    }
}
