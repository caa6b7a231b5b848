//! Reading a view: on the core in short steps, or on a side thread if that could block.

use std::sync::Arc;

use bytes::Bytes;

use super::part::{Part, View};
use crate::budget::{Interrupt, Resumable};
use crate::memory::{MemoryShortage, Metered};
use crate::query::{Condition, Plan, Probe};
use crate::runtime::{Deadline, drive};
use crate::search::{
    Partial, Scoring, Selection, Selector, SliceSearch, Statistics, StatisticsGatherer, Tallies, WordCounter,
};

/// Runs `work` until it is done or `deadline` has passed, and returns whether its result is whole.
async fn finishes(work: &mut impl Resumable, deadline: &Deadline, interrupt: Interrupt<'_>) -> bool {
    let mut is_late = false;
    drive(work, || {
        is_late = deadline.has_passed();
        is_late
    })
    .await;
    !is_late && !interrupt.is_raised()
}

impl Part {
    /// Counts what scoring `plan` needs to know of `view`, until that is done or `deadline` has passed.
    pub async fn statistics(&self, view: Arc<View>, plan: Arc<Plan>, deadline: Deadline) -> Statistics {
        let is_cold = view.is_cold;
        let gather = async move || {
            let mut gatherer = StatisticsGatherer::new(&view.slice, &plan);
            drive(&mut gatherer, || deadline.has_passed()).await;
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
        deadline: Deadline,
    ) -> Result<Partial, MemoryShortage> {
        self.is_wanted_warm.set(view.is_cold);
        let (level, is_heavy) = (self.options.index.simd, view.is_cold || plan.is_heavy());
        let search = async move || {
            let is_late = || deadline.has_passed();
            let mut search = SliceSearch::new(&view.slice, &plan, &scoring, level)
                .interrupted_by(Interrupt::when(is_heavy, &is_late));
            let mut metered = Metered::new(&mut search);
            drive(&mut metered, is_late).await;
            metered.verdict.map(|()| search.finish())
        };
        self.options.compute_pool.run_if(is_heavy, search).await
    }

    /// Counts the words that `probe` asks for in `view`, unless `deadline` passes first.
    pub async fn tally(&self, view: Arc<View>, probe: Arc<Probe>, deadline: Deadline) -> Option<Tallies> {
        let is_ready = view.slice.segments().iter().all(|live| live.segment.has_vocabulary());
        let (level, is_heavy) = (self.options.index.simd, view.is_cold || !is_ready || probe.is_heavy());
        let count = async move || {
            let is_late = || deadline.has_passed();
            let interrupt = Interrupt::when(is_heavy, &is_late);
            let mut counter = WordCounter::new(&view.slice, &probe, level).interrupted_by(interrupt);
            finishes(&mut counter, &deadline, interrupt).await.then(|| counter.finish())
        };
        self.options.compute_pool.run_if(is_heavy, count).await
    }

    /// Every document that matches now.
    pub async fn select(&self, condition: Arc<Condition>) -> Selection {
        self.select_by(condition, Deadline::NONE).await.expect("there is no deadline to miss")
    }

    /// The same, unless `deadline` passes first.
    pub async fn select_by(&self, condition: Arc<Condition>, deadline: Deadline) -> Option<Selection> {
        let (level, view) = (self.options.index.simd, self.view());
        let is_heavy = view.is_cold || condition.weight() > Plan::MAX_LIGHT_WEIGHT;
        let select = async move || {
            let is_late = || deadline.has_passed();
            let interrupt = Interrupt::when(is_heavy, &is_late);
            let mut selector = Selector::new(&view.slice, &condition, level).interrupted_by(interrupt);
            finishes(&mut selector, &deadline, interrupt).await.then(|| selector.finish())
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
