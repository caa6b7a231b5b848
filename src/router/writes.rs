//! Reads, checks and stamps documents, and sends each to the shard that owns its id.

use bytes::Bytes;

use super::Router;
use super::catalog::Collection;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest};
use super::reads::Documents;
use crate::query::Condition;
use crate::runtime::{Pending, Permit};
use crate::schema::{DocumentError, DocumentReader, Schema, Stamp};
use crate::shard::{Outcome, ShardError, Write, WriteError};

/// A larger document is parsed on a side thread.
const MAX_INLINE_PARSE_BYTES: usize = 256 << 10;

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

/// Writes being gathered for one collection. They are applied in the order that they are added.
pub struct WriteBatch<'a> {
    router: &'a Router,
    collection: &'a Collection,
    by_shard: Vec<Vec<Write>>,
    lines: Vec<Line>,
    bytes: usize,
}

impl<'a> WriteBatch<'a> {
    /// Adds a document. If the request's path names an id, the document may have no other.
    /// Returns its id, if it got as far as having one.
    pub async fn add(&mut self, action: Action, json: Bytes, path_id: Option<&str>) -> Option<&str> {
        let (router, schema) = (self.router, &self.collection.schema);
        let stamp = router.clock.next(&router.node.time);
        let write = if json.len() <= MAX_INLINE_PARSE_BYTES {
            read(&mut router.reader.borrow_mut(), schema, action, stamp, json, path_id)
        } else {
            let (schema, path_id) = (schema.clone(), path_id.map(str::to_owned));
            let read = move || {
                read(&mut DocumentReader::default(), &schema, action, stamp, json, path_id.as_deref())
            };
            router.node.shard_options.compute_pool.run(read).await
        };
        match write {
            Ok(write) => Some(self.push(write)),
            Err(error) => {
                self.refuse(error);
                None
            }
        }
    }

    /// Adds the deletion of a document.
    pub fn delete(&mut self, id: &str) {
        self.push(Write::Delete(id.into()));
    }

    /// Adds a line that has already failed, to keep its place among the outcomes.
    pub fn refuse(&mut self, error: DocumentError) {
        self.bytes += 64;
        self.lines.push(Line::Refused(Box::new(error.into())));
    }

    fn push(&mut self, write: Write) -> &str {
        let shard = self.collection.placement.locate(write.id());
        self.bytes += write.bytes();
        self.lines.push(Line::Sent(shard));
        self.by_shard[shard].push_mut(write).id()
    }

    /// Waits for room and sends the writes. Once this returns, a later batch cannot overtake them.
    pub async fn submit(self) -> BatchOutcome {
        let room = self.router.write_room.acquire(self.bytes).await;
        let mut pending = Vec::with_capacity(self.by_shard.len());
        for (&shard, writes) in self.collection.placement.shards().iter().zip(self.by_shard) {
            pending.push(match writes.is_empty() {
                true => None,
                false => Some(self.router.send(shard, self.collection, ShardRequest::Write(writes)).await),
            });
        }
        BatchOutcome { lines: self.lines, pending, _room: room }
    }
}

fn read(
    reader: &mut DocumentReader,
    schema: &Schema,
    action: Action,
    stamp: Stamp,
    json: Bytes,
    path_id: Option<&str>,
) -> Result<Write, DocumentError> {
    let default_id = || path_id.map_or_else(|| stamp.0.to_string(), str::to_owned);
    let write = match action {
        Action::Create => Write::Create(stamp, reader.document(schema, json, default_id)?),
        Action::Upsert => Write::Upsert(stamp, reader.document(schema, json, default_id)?),
        Action::Update => {
            Write::Update(reader.patch(json, || path_id.map(str::to_owned).ok_or(DocumentError::MissingId))?)
        }
        Action::Emplace => Write::Emplace(stamp, reader.patch(json, || Ok(default_id()))?),
    };
    match path_id.filter(|&id| id != write.id()) {
        Some(id) => Err(DocumentError::DifferentId { body: write.id().to_owned(), path: id.to_owned() }),
        None => Ok(write),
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
    /// Starts an empty batch.
    pub fn batch<'a>(&'a self, collection: &'a Collection) -> WriteBatch<'a> {
        let by_shard = collection.placement.shards().iter().map(|_| Vec::new()).collect();
        WriteBatch { router: self, collection, by_shard, lines: Vec::new(), bytes: 0 }
    }

    /// Deletes the documents that pass `filter_by`, which must not be blank, and returns them.
    pub async fn delete_matching(
        &self,
        collection: &Collection,
        filter_by: &[&str],
    ) -> Result<Documents, RouterError> {
        let condition = self.filter(collection, filter_by)?.ok_or(RouterError::EmptyFilter)?;
        self.gather(collection, condition, ShardRequest::DeleteMatching).await
    }

    /// Deletes every document, and returns them.
    pub async fn truncate(&self, collection: &Collection) -> Result<Documents, RouterError> {
        self.gather(collection, Condition::ALL, ShardRequest::DeleteMatching).await
    }
}
