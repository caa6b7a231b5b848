//! Answers the requests that reach this core, from another or from itself.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Instant;

use futures_util::FutureExt;

use super::Router;
use super::error::RouterError;
use super::messages::{Reply, Request, ShardRequest, ViewChoice};
use super::placement::ShardId;
use crate::meters::{Timer, note_stage, timed};
use crate::runtime::{Lane, Responder, spawn_now};
use crate::schema::Epoch;
use crate::shard::{Part, Shard, ShardError};
use crate::store::CollectionId;

impl Router {
    /// The task runs at once, so writes reach their part's queue in the order that they were sent.
    /// If it panics, the responder is dropped and the asker is told.
    pub(super) fn handle(self: Rc<Self>, request: Request, responder: Responder<Request, Reply>) {
        let answer = async move {
            let reply = match request {
                Request::Shard { shard, collection, epoch, request } => {
                    match self.part(shard, collection, epoch, request.lane()) {
                        Ok(part) => serve_part(part, epoch, request).await,
                        Err(error) => Err(error.into()),
                    }
                }
                // Boxed, so that the task of a search stays small.
                other => Box::pin(self.serve_core(other)).await,
            };
            responder.reply(reply.unwrap_or_else(Reply::Failed));
        };
        spawn_now(AssertUnwindSafe(answer).catch_unwind().map(drop));
    }

    fn shard(&self, shard: ShardId) -> Result<&Shard, ShardError> {
        Ok(&self.shards.iter().find(|(id, _)| *id == shard).ok_or(ShardError::Dropped)?.1)
    }

    /// A write goes to the part as it is, and a read to the part as its plan knows it.
    fn part(
        &self,
        shard: ShardId,
        collection: CollectionId,
        epoch: Epoch,
        lane: Lane,
    ) -> Result<Rc<Part>, ShardError> {
        let part = self.shard(shard)?.part(collection)?;
        match lane {
            Lane::Read => part.as_of(epoch),
            Lane::Write => Ok(part),
        }
    }

    async fn serve_core(&self, request: Request) -> Result<Reply, RouterError> {
        Ok(match request {
            Request::Change(change) => self.change_catalog(*change).await?,
            Request::SchemaChanges => {
                Reply::SchemaChanges(self.owner()?.changes.borrow().values().cloned().collect())
            }
            Request::Alter { shard, collection, step } => {
                Reply::Advanced(Box::new(self.shard(shard)?.alter(collection, step).await?))
            }
            Request::Install(catalog) => {
                self.install(&catalog);
                Reply::Done
            }
            Request::Purge(collection) => {
                self.purge(collection).await?;
                Reply::Done
            }
            Request::Spend(bucket, requests) => {
                Reply::Wait(self.buckets.borrow_mut().spend(*bucket, requests, self.uptime()).err())
            }
            Request::Ledger(request) => Reply::Json(self.serve_ledger(*request).await?.into()),
            Request::Seen => Reply::Seen(self.seen.take().into()),
            Request::ExpireCaches => {
                self.catalog.borrow_mut().generation += 1;
                Reply::Done
            }
            Request::Stats { connections } => Reply::Stats(Box::new(self.own_stats(connections).await)),
            Request::Shard { .. } => return Err(RouterError::NoAnswer),
        })
    }
}

async fn serve_part(part: Rc<Part>, epoch: Epoch, request: ShardRequest) -> Result<Reply, RouterError> {
    if !matches!(request, ShardRequest::Verify | ShardRequest::Count) {
        part.check_undamaged()?;
    }
    Ok(match request {
        ShardRequest::Statistics(plan, deadline) => {
            let view = part.view();
            Reply::Statistics { statistics: part.statistics(view.clone(), plan, deadline).await, view }
        }
        ShardRequest::Search { plan, scoring, view, with_statistics, deadline } => {
            let view = match view {
                ViewChoice::Version(version) if part.view().version != version => return Ok(Reply::Stale),
                ViewChoice::Latest | ViewChoice::Version(_) => part.view(),
                ViewChoice::Pinned(view) => view,
            };
            let (started, mut statistics) = (Instant::now(), None);
            if with_statistics {
                statistics = Some(part.statistics(view.clone(), plan.clone(), deadline.clone()).await);
            }
            let partial =
                part.search(view.clone(), plan, scoring, deadline).await.map_err(ShardError::from)?;
            let elapsed = started.elapsed();
            note_stage("shard", elapsed);
            Reply::Searched { partial, view, statistics, elapsed }
        }
        ShardRequest::Tally(probe, view, deadline) => {
            let view = view.unwrap_or_else(|| part.view());
            let tallies = part.tally(view.clone(), probe, deadline).await.ok_or(RouterError::TimedOut)?;
            Reply::Tallied { tallies, view }
        }
        ShardRequest::Select(condition, deadline) => {
            let selection = part.select_by(condition, deadline).await.ok_or(RouterError::TimedOut)?;
            Reply::Selected { selection, is_cold: part.view().is_cold }
        }
        ShardRequest::Get(id) => Reply::Document(part.get(id).await),
        ShardRequest::Recount => Reply::Recounted(Box::pin(part.recount()).await?),
        ShardRequest::Verify => Reply::Verified(Box::pin(part.verify()).await?.into()),
        ShardRequest::Count => Reply::Count(part.view().slice.live_count()),
        ShardRequest::Version => Reply::Count(part.view().version),
        ShardRequest::Absent(ids) => Reply::Absent(part.absent(ids).await),
        ShardRequest::Write(schema, writes) => {
            part.adopt(&schema);
            Reply::Written(timed(Timer::WriteVisible, part.write(writes)).await?)
        }
        ShardRequest::UpdateMatching(schema, condition, patch) => {
            part.adopt(&schema);
            Reply::Updated(part.write_matching(condition, epoch, Some(*patch)).await?.1)
        }
        ShardRequest::DeleteMatching(condition) => Reply::Selected {
            selection: part.write_matching(condition, epoch, None).await?.0,
            is_cold: part.view().is_cold,
        },
    })
}
