//! Analytics. A search or an event only adds a line to its own core's list.
//!
//! A few times a second core 0 gathers the lists, and a side thread turns them into counts. Those
//! are written and saved at each flush, so a crash loses what came after the last one.

mod ledger;
mod report;
mod rule;
mod writing;

use std::cell::{Cell, RefCell};
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::ledger::Ledger;
pub use self::report::ReportOrder;
pub use self::rule::{AnalyticsRule, EventType, RuleKind};
use self::writing::RunnersUp;
use super::error::RouterError;
use super::messages::{Reply, Request, expect_reply};
use super::registry::Registry;
use super::{Router, unix_time};
use crate::memory::scaled;
use crate::runtime::{CoreId, Semaphore, sleep};
use crate::store::Drawer;
use crate::text::fold_case;

const GATHER_INTERVAL: Duration = Duration::from_millis(250);
const FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// What one core holds between two gatherings. More is dropped, and counted.
const MAX_SEEN_BYTES: usize = 16 << 20;
/// A longer text is cut.
const MAX_TEXT_BYTES: usize = 256;

/// A query as it is counted, and as a rule's destination holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Query {
    q: Box<str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    filter_by: Box<str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    analytics_tag: Box<str>,
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl Query {
    /// With its texts cut to size.
    pub fn new(q: &str, filter_by: &str, analytics_tag: &str) -> Self {
        Self { q: cut(q).into(), filter_by: cut(filter_by).into(), analytics_tag: cut(analytics_tag).into() }
    }

    /// Letter case and spacing make no other query.
    fn normalise(&mut self) {
        self.q = fold_case(&self.q).split_whitespace().collect::<Vec<_>>().join(" ").into();
    }
}

/// Something that a client reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The search that it followed, or that it is. Its `q` may be empty.
    pub query: Query,
    /// The documents that it concerns.
    pub doc_ids: Vec<Box<str>>,
    /// A clicked hit's position.
    pub rank: Option<NonZeroU32>,
}

/// What a user did.
#[derive(Clone, Debug)]
pub enum Deed {
    /// A search that was served.
    Search {
        /// What was asked.
        query: Query,
        /// Whether anything was found.
        has_hits: bool,
    },
    /// A click, for every rule of the collection that takes clicks.
    Click(Event),
    /// An event for one rule.
    Event(Arc<AnalyticsRule>, Event),
}

pub(super) struct Observation {
    at: Duration,
    collection: Arc<str>,
    user: Box<str>,
    deed: Deed,
}

/// One core's list.
#[derive(Default)]
pub(super) struct Seen {
    observations: Vec<Observation>,
    bytes: usize,
    dropped: u64,
}

/// How far the ledger is brought before it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Settling {
    /// It takes in what the cores have seen.
    Gather,
    /// Its counts are written and saved too.
    Write,
    /// Open searches count as ended first.
    Flush,
    /// The same, for the last time before a stop.
    Last,
}

type Reading = Box<dyn FnOnce(&mut Ledger, &Registry) -> Value + Send + Sync>;

/// What a core may ask core 0 for.
pub(super) struct LedgerRequest(Settling, Reading);

/// Core 0's part.
pub(super) struct Keeper {
    /// Taken out by whoever has the turn.
    books: RefCell<Option<(Ledger, RunnersUp)>>,
    turn: Semaphore,
    is_stopping: Cell<bool>,
}

impl Keeper {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            books: RefCell::new(Some((ledger, RunnersUp::default()))),
            turn: Semaphore::new(1),
            is_stopping: Cell::new(false),
        }
    }
}

impl Router {
    /// Notes what a user did, under one of the names that a collection is watched by. Returns whether
    /// there was room.
    pub fn observe(&self, collection: &Arc<str>, user: &str, deed: Deed) -> bool {
        let (query, ids) = match &deed {
            Deed::Search { query, .. } => (query, &[][..]),
            Deed::Click(event) | Deed::Event(_, event) => (&event.query, &event.doc_ids[..]),
        };
        let texts = ids.iter().chain([&query.q, &query.filter_by, &query.analytics_tag]);
        let mut seen = self.seen.borrow_mut();
        let has_room = seen.bytes < scaled(MAX_SEEN_BYTES);
        if has_room {
            seen.bytes +=
                size_of::<Observation>() + user.len() + texts.map(|text| text.len() + 16).sum::<usize>();
            seen.observations.push(Observation {
                at: unix_time(),
                collection: collection.clone(),
                user: cut(user).into(),
                deed,
            });
        }
        seen.dropped += u64::from(!has_room);
        has_room
    }

    /// What `read` makes of the ledger once it has been settled so far.
    pub async fn with_ledger(
        &self,
        settling: Settling,
        read: impl FnOnce(&mut Ledger, &Registry) -> Value + Send + Sync + 'static,
    ) -> Result<Value, RouterError> {
        // One at a time, or those that wait could take the room that core 0 needs for its writes.
        let _turn = self.ledger_turn.acquire(1).await;
        let request = Request::Ledger(Box::new(LedgerRequest(settling, Box::new(read))));
        Ok(expect_reply!(self.ask(CoreId(0), request).await?, Reply::Json(json) => *json))
    }

    /// Saves what this core has seen. Call it once the core serves no more, and before any shard stops.
    pub async fn finish_analytics(&self) {
        if let Err(error) = self.with_ledger(Settling::Last, |_, _| Value::Null).await {
            tracing::warn!(%error, "analytics could not be saved");
        }
    }

    /// Core 0's chores: gathering, flushing, and deleting keys that have expired.
    pub(super) async fn keep_house(self: Rc<Self>) {
        let mut flushed = Instant::now();
        loop {
            sleep(GATHER_INTERVAL).await;
            if self.owner.as_ref().is_none_or(|owner| owner.analytics.is_stopping.get()) {
                return;
            }
            let is_due = flushed.elapsed() >= FLUSH_INTERVAL;
            let chores = async {
                if is_due {
                    self.with_ledger(Settling::Write, |_, _| Value::Null).await?;
                    self.delete_expired_keys().await?;
                } else if self.registry().is_watching() {
                    self.with_ledger(Settling::Gather, |_, _| Value::Null).await?;
                }
                Ok::<_, RouterError>(())
            };
            if self.is_ready() {
                chores
                    .await
                    .unwrap_or_else(|error| tracing::warn!(%error, "analytics or keys could not be saved"));
            }
            flushed = if is_due { Instant::now() } else { flushed };
        }
    }

    pub(super) async fn serve_ledger(
        &self,
        LedgerRequest(settling, read): LedgerRequest,
    ) -> Result<Value, RouterError> {
        let owner = self.owner()?;
        let keeper = &owner.analytics;
        let _turn = keeper.turn.acquire(1).await;
        keeper.is_stopping.update(|is_stopping| is_stopping || settling == Settling::Last);
        let mut lists = Vec::new();
        for reply in self.broadcast(|| Request::Seen).await? {
            lists.push(expect_reply!(reply, Reply::Seen(seen) => *seen));
        }
        let (registry, (mut ledger, mut runners_up)) =
            (Registry::clone(&self.registry()), keeper.books.take().unwrap_or_default());
        let settle = move || {
            ledger.dropped += lists.iter().map(|seen| seen.dropped).sum::<u64>();
            let all = lists.into_iter().flat_map(|seen| seen.observations).collect();
            ledger.absorb(
                all,
                &registry,
                if settling >= Settling::Flush { Duration::MAX } else { unix_time() },
            );
            let answer = read(&mut ledger, &registry);
            let due = (settling >= Settling::Write)
                .then(|| (std::mem::take(&mut ledger.unwritten), ledger.take_unsaved(&registry)));
            (ledger, answer, due)
        };
        let (mut ledger, answer, due) = self.node.shard_options.write_pool.run(settle).await;
        let (unwritten, records) = due.unwrap_or_default();
        self.write_counts(unwritten, &mut runners_up, &mut ledger.dropped).await;
        keeper.books.replace(Some((ledger, runners_up)));
        if !records.is_empty() {
            self.store(owner, move |store| store.save_records(Drawer::Analytics, records)).await?;
        }
        Ok(answer)
    }
}
