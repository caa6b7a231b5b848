//! Holds a part's index to its stored documents, and mends it where they differ.

use std::ops::Add;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use super::ShardError;
use super::backlog::Backlog;
use super::part::{Part, View};
use super::writer::QueuedWrite;
use crate::index::DocOrdinal;
use crate::runtime::oneshot;
use crate::store::{CollectionId, ShardStore, StoreError};

/// The most documents that one recount mends, which bounds its memory and how long writes wait.
const MAX_REPAIRS: usize = 100_000;

/// How an index compared with storage, before it was mended.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Recount {
    /// The documents in storage.
    pub stored: u64,
    /// The documents in the index.
    pub indexed: u64,
    /// Those that only storage had.
    pub missing: u64,
    /// Those that only the index had.
    pub surplus: u64,
    /// How many of both were mended.
    pub repaired: u64,
}

impl Add for Recount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            stored: self.stored + other.stored,
            indexed: self.indexed + other.indexed,
            missing: self.missing + other.missing,
            surplus: self.surplus + other.surplus,
            repaired: self.repaired + other.repaired,
        }
    }
}

/// Ids to index again. It takes its turn among the writes, so that none comes between its reading
/// storage and its changing the index.
pub(super) struct Repair {
    ids: Vec<Box<str>>,
    done: oneshot::Sender<Result<(), ShardError>>,
}

impl Part {
    /// Writes wait only while the reading of storage begins, and for any repair.
    pub async fn recount(self: &Rc<Self>) -> Result<Recount, ShardError> {
        let (mut recount, ids) = self.beside_storage(compare).await?;
        if !ids.is_empty() {
            let Recount { missing, surplus, .. } = recount;
            let collection = self.view().schema.name().to_owned();
            tracing::warn!(
                collection,
                missing,
                surplus,
                "the index differs from storage, and is being mended"
            );
            recount.repaired = (missing + surplus).min(ids.len() as u64);
            self.enqueue(|done| QueuedWrite::Repair(Repair { ids, done })).await?;
        }
        Ok(recount)
    }

    /// Runs `read` on a side thread, with a view and with storage as it was then. It must pin storage
    /// at once, and from then on call its last argument now and then, which says whether to go on.
    pub(super) async fn beside_storage<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View, &ShardStore, CollectionId, &mut dyn FnMut() -> bool) -> Result<T, StoreError>
        + Send
        + 'static,
    ) -> Result<T, ShardError> {
        // A commit holds this lock from before its sync until its view, so now the two must agree.
        let lock = self.view_lock.acquire(1).await;
        let (view, store, collection) = (self.view(), self.store.clone(), self.collection);
        let ((begun, has_begun), is_closing) = (oneshot::shared::<()>(), self.is_closing.clone());
        let reading = self.options.file_pool.run(move || {
            let mut begun = Some(begun);
            read(&view, &store, collection, &mut || {
                begun.take();
                !is_closing.load(Ordering::Relaxed)
            })
        });
        has_begun.await.ok();
        drop(lock);
        let read = reading.await?;
        self.closed.borrow().clone().map_or(Ok(read), Err)
    }

    pub(super) async fn repair(self: &Rc<Self>, Repair { ids, done }: Repair) {
        done.send(self.reindex(Backlog::Ids(ids.into())).await).ok();
    }
}

/// The counts, and the ids to mend. `goes_on` is called for each document, once storage is pinned.
fn compare(
    view: &View,
    store: &ShardStore,
    collection: CollectionId,
    goes_on: &mut dyn FnMut() -> bool,
) -> Result<(Recount, Vec<Box<str>>), StoreError> {
    let (mut recount, mut ids) = (Recount { indexed: view.slice.live_count(), ..Recount::default() }, vec![]);
    store.visit_documents(collection, None, |id, _| {
        recount.stored += 1;
        if view.slice.find(id).is_none() {
            recount.missing += 1;
            ids.extend((ids.len() < MAX_REPAIRS).then(|| id.into()));
        }
        goes_on()
    })?;
    recount.surplus = recount.indexed.saturating_sub(recount.stored - recount.missing);
    for live in view.slice.segments().iter().filter(|_| recount.surplus > 0) {
        let all = (0..live.live_count() + live.deleted().len() as u32).map(DocOrdinal);
        for doc in all.filter(|&doc| live.is_live(doc)) {
            if ids.len() >= MAX_REPAIRS || !goes_on() {
                break;
            }
            // This also finds what has been deleted since. Mending that changes nothing.
            let id = String::from_utf8_lossy(live.segment.stored().id(doc));
            if store.document(collection, &id)?.is_none() {
                ids.push(id.into());
            }
        }
    }
    Ok((recount, ids))
}
