//! Reading a view: on the core in short steps, or on a side thread if that could block.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::part::{Part, View};
use crate::query::{Condition, Plan, Probe};
use crate::runtime::drive;
use crate::search::{
    Partial, Scoring, Selection, Selector, SliceSearch, Statistics, StatisticsGatherer, Tallies, WordCounter,
};

impl Part {
    /// Counts what scoring `plan` needs to know of `view`.
    pub async fn statistics(&self, view: Arc<View>, plan: Arc<Plan>) -> Statistics {
        let is_cold = view.is_cold;
        let gather = async move || {
            let mut gatherer = StatisticsGatherer::new(&view.slice, &plan);
            drive(&mut gatherer, || false).await;
            gatherer.finish()
        };
        self.options.compute_pool.run_if(is_cold, gather).await
    }

    /// Runs `plan` on `view`, until it is done or `deadline` has passed.
    pub async fn search(
        &self,
        view: Arc<View>,
        plan: Arc<Plan>,
        scoring: Scoring,
        deadline: Instant,
    ) -> Partial {
        self.is_wanted_warm.set(view.is_cold);
        let (level, is_heavy) = (self.options.index.simd, view.is_cold || plan.is_heavy());
        let search = async move || {
            let mut search = SliceSearch::new(&view.slice, &plan, &scoring, level);
            drive(&mut search, || Instant::now() >= deadline).await;
            search.finish()
        };
        self.options.compute_pool.run_if(is_heavy, search).await
    }

    /// Counts the words that `probe` asks for in `view`.
    pub async fn tally(&self, view: Arc<View>, probe: Arc<Probe>) -> Tallies {
        let is_ready = view.slice.segments().iter().all(|live| live.segment.has_vocabulary());
        let (level, is_heavy) = (self.options.index.simd, view.is_cold || !is_ready || probe.is_heavy());
        let count = async move || {
            let mut counter = WordCounter::new(&view.slice, &probe, level);
            drive(&mut counter, || false).await;
            counter.finish()
        };
        self.options.compute_pool.run_if(is_heavy, count).await
    }

    /// Every document that matches now.
    pub async fn select(&self, condition: Arc<Condition>) -> Selection {
        let (level, view) = (self.options.index.simd, self.view());
        let is_heavy = view.is_cold || condition.weight() > Plan::MAX_LIGHT_WEIGHT;
        let select = async move || {
            let mut selector = Selector::new(&view.slice, &condition, level);
            drive(&mut selector, || false).await;
            selector.finish()
        };
        self.options.compute_pool.run_if(is_heavy, select).await
    }

    /// The document with this id.
    pub async fn get(&self, id: Box<str>) -> Option<Bytes> {
        let view = self.view();
        let is_cold = view.is_cold;
        let get = async move || {
            let (segment, doc) = view.slice.find(&id)?;
            Some(view.slice.segments()[segment].segment.stored().json(doc).into_owned().into())
        };
        self.options.compute_pool.run_if(is_cold, get).await
    }
}
