//! Autocomplete and spellcheck, as rounds of probes that count words on every shard.
//!
//! Every choice here is made from whole counts of the documents that the caller may see, so no answer
//! depends on placement, and none tells of other documents. So too, one that runs out of time fails.

mod complete;
mod correct;
mod readings;
mod unspaced;

use std::cell::OnceCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use super::round::MAX_INLINE_MERGE;
use crate::query::{Condition, Input, Names, Probe, SuggestRequest, Wanted};
use crate::router::Router;
use crate::router::catalog::Collection;
use crate::router::error::RouterError;
use crate::router::messages::{Reply, ShardRequest, expect_reply};
use crate::runtime::Deadline;
use crate::search::Tallies;
use crate::shard::View;
use crate::text::Pattern;

/// When a merge is in doubt, the shards are asked for this many times more words.
const DEEPENING: usize = 8;

/// A query to offer.
#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    /// The whole query.
    pub text: String,
    /// The documents that hold all of its words.
    pub count: u64,
}

/// The commonest words of some documents.
struct Commonest {
    words: Vec<(Box<str>, u64)>,
    has_documents: bool,
    has_accents: bool,
}

/// One request.
struct Suggester<'a> {
    router: &'a Router,
    collection: &'a Collection,
    /// Its filter has the key's bounds too.
    input: Input<'a>,
    limit: usize,
    deadline: &'a Deadline,
    /// What the first probe read, and so every later one.
    views: OnceCell<Vec<Arc<View>>>,
}

impl Router {
    /// The completions of the input that have hits, best first.
    pub async fn autocomplete(
        &self,
        collection: &Collection,
        request: &SuggestRequest<'_>,
        deadline: &Deadline,
    ) -> Result<Vec<Suggestion>, RouterError> {
        match self.suggester(collection, request, deadline).await? {
            Some(suggester) => suggester.complete().await,
            None => Ok(Vec::new()),
        }
    }

    /// What the input was likeliest meant to be, best first. None if it is right.
    pub async fn spellcheck(
        &self,
        collection: &Collection,
        request: &SuggestRequest<'_>,
        deadline: &Deadline,
    ) -> Result<Vec<Suggestion>, RouterError> {
        match self.suggester(collection, request, deadline).await? {
            Some(suggester) => suggester.correct().await,
            None => Ok(Vec::new()),
        }
    }

    /// None if there is plainly nothing to suggest.
    async fn suggester<'a>(
        &'a self,
        collection: &'a Collection,
        request: &SuggestRequest<'a>,
        deadline: &'a Deadline,
    ) -> Result<Option<Suggester<'a>>, RouterError> {
        let names = Names::new(&collection.schema, self, request.scope);
        let mut input = Input::read(request, names, &mut self.tokenizer.borrow_mut())?;
        if input.words.is_empty() || request.limit == 0 {
            return Ok(None);
        }
        self.resolve_joins(&mut input.filter, deadline).await?;
        input.filter =
            Condition::and([input.filter, self.visible(collection, request.scope, deadline).await?]);
        Ok(Some(Suggester {
            router: self,
            collection,
            input,
            limit: request.limit,
            deadline,
            views: OnceCell::new(),
        }))
    }
}

impl Suggester<'_> {
    /// The visible documents that a search for `text` finds.
    fn holding(&self, text: &str) -> Result<Condition, RouterError> {
        let words =
            (!text.is_empty()).then(|| self.input.holding(text, &mut self.router.tokenizer.borrow_mut()));
        Ok(Condition::and(words.transpose()?.into_iter().chain([self.input.filter.clone()])))
    }

    async fn count(&self, text: &str) -> Result<u64, RouterError> {
        self.count_where(self.holding(text)?).await
    }

    async fn count_where(&self, condition: Condition) -> Result<u64, RouterError> {
        Box::pin(self.router.count_where(self.collection, condition, self.deadline)).await
    }

    /// `count` is of the documents with the words as they stand. A search may find other forms too.
    async fn suggestion(&self, text: String, count: u64) -> Result<Suggestion, RouterError> {
        let count = if self.input.is_literal(&text) { count } else { self.count(&text).await? };
        Ok(Suggestion { text, count })
    }

    /// Has every shard count words, and gives `read` the sum.
    async fn tally<T: Send + 'static>(
        &self,
        (within, wanted, watched): (&Arc<Condition>, Wanted, &[Box<str>]),
        read: impl FnOnce(Tallies) -> T + Send + 'static,
    ) -> Result<T, RouterError> {
        RouterError::unless_late(self.deadline)?;
        let fields = self.input.fields.iter().map(|field| field.id).collect();
        let probe = Arc::new(Probe { within: within.clone(), fields, wanted, watched: watched.to_vec() });
        let view = |at: usize| self.views.get().map(|views| views[at].clone());
        let request = |at| ShardRequest::Tally(probe.clone(), view(at), self.deadline.clone());
        let (mut views, mut parts) = (Vec::new(), Vec::new());
        for reply in self.router.fan_out(self.collection, request).await? {
            let (view, tallies) = expect_reply!(reply, Reply::Tallied { view, tallies } => (view, tallies));
            views.push(view);
            parts.push(tallies);
        }
        self.views.get_or_init(|| views);
        let is_heavy = parts.iter().map(Tallies::size).sum::<usize>() > MAX_INLINE_MERGE;
        let merge = move |_: &mut _| read(parts.into_iter().reduce(Tallies::merge).unwrap_or_default());
        Ok(self.router.compute(is_heavy, merge).await)
    }

    /// The `limit` commonest members of `patterns` that have so many typos.
    async fn commonest(
        &self,
        within: Condition,
        (patterns, typos): (Vec<Pattern>, RangeInclusive<u8>),
        limit: usize,
        watched: &[Box<str>],
    ) -> Result<Commonest, RouterError> {
        let best = move |tallies: &Tallies| Commonest {
            words: tallies.commonest(limit),
            has_documents: tallies.has_documents,
            has_accents: tallies.has_accents,
        };
        let judge = move |tallies: Tallies| match tallies.doubtful(limit) {
            Some(doubtful) if doubtful.is_empty() => Some(Ok(best(&tallies))),
            Some(doubtful) => Some(Err((doubtful, tallies))),
            None => None,
        };
        let (within, mut depth) = (Arc::new(within), limit);
        loop {
            let wanted = Wanted { patterns: patterns.clone(), typos: typos.clone(), depth: Some(depth) };
            match self.tally((&within, wanted, watched), judge).await? {
                Some(Ok(certain)) => return Ok(certain),
                Some(Err((doubtful, mut tallies))) => {
                    let whole = self.tally((&within, Wanted::listed(doubtful), &[]), |whole| whole).await?;
                    let is_heavy = tallies.size() > MAX_INLINE_MERGE;
                    let settle = move |_: &mut _| {
                        tallies.settle(whole);
                        best(&tallies)
                    };
                    return Ok(self.router.compute(is_heavy, settle).await);
                }
                None => depth = depth.saturating_mul(DEEPENING),
            }
        }
    }
}
