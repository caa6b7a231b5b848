//! One core's memory of collection-wide term statistics, which saves a search its first round.
//!
//! An entry is tied to the version of every shard, and each shard checks its own when it ranks. So
//! the cache can cost a wasted round, but never gives a stale score. Words that it lacks can be counted
//! here, in the views that it remembers: they are immutable, and a look-up costs less than a message.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::budget::Resumable;
use crate::index::TextTotals;
use crate::memory::scaled;
use crate::query::Plan;
use crate::schema::FieldId;
use crate::search::{Scoring, Statistics, StatisticsGatherer};
use crate::shard::View;
use crate::store::CollectionId;

/// At this many words, over all collections, the cache starts afresh.
const MAX_WORDS: usize = 100_000;
/// More look-ups of a word in a segment than this are left to the shards, which do them side by side.
const MAX_LOOK_UPS: usize = 256;

#[derive(Default)]
struct FieldEntry {
    totals: TextTotals,
    holders: HashMap<Box<[u8]>, u64>,
}

#[derive(Default)]
struct Entry {
    versions: Vec<u64>,
    /// Weak, so that no segment is kept from being freed.
    views: Vec<Weak<View>>,
    /// Whether two searches in a row saw these versions. Under steady writes none do, and searches
    /// then skip the cache rather than waste a round on it.
    is_steady: bool,
    documents: u64,
    fields: HashMap<FieldId, FieldEntry>,
}

/// Enough to rank a plan.
pub(super) struct Cached {
    pub versions: smallvec::SmallVec<[u64; 8]>,
    pub statistics: Statistics,
    /// If not, some holders are missing, which affects the size of the scores but not their order.
    pub is_complete: bool,
}

#[derive(Default)]
pub(super) struct StatisticsCache {
    entries: HashMap<CollectionId, Entry>,
    words: usize,
}

impl StatisticsCache {
    /// What is remembered, or else can be counted quickly.
    pub fn get(&mut self, collection: CollectionId, plan: &Plan) -> Option<Cached> {
        self.remembered(collection, plan).or_else(|| {
            let entry = self.entries.get(&collection).filter(|entry| entry.is_steady)?;
            let views: Vec<_> = entry.views.iter().map(Weak::upgrade).collect::<Option<_>>()?;
            let segments: usize = views.iter().map(|view| view.slice.segments().len()).sum();
            if segments * Statistics::words_of(plan).count() > MAX_LOOK_UPS
                || views.iter().any(|view| view.is_cold)
            {
                return None;
            }
            let mut statistics = Statistics::default();
            for view in &views {
                let mut gatherer = StatisticsGatherer::new(&view.slice, plan);
                gatherer.run(usize::MAX);
                statistics.merge(&gatherer.finish());
            }
            self.put(collection, &views, plan, &statistics);
            Some(Cached {
                versions: views.iter().map(|view| view.version).collect(),
                statistics,
                is_complete: true,
            })
        })
    }

    fn remembered(&self, collection: CollectionId, plan: &Plan) -> Option<Cached> {
        let entry = self.entries.get(&collection).filter(|entry| entry.is_steady)?;
        let fields = plan
            .clauses
            .iter()
            .map(|clause| Some(entry.fields.get(&clause.words.field)?.totals))
            .collect::<Option<_>>()?;
        let holders: Option<_> = Statistics::words_of(plan)
            .map(|(field, word)| entry.fields[&field].holders.get(word).copied())
            .collect();
        let is_complete = holders.is_some();
        let statistics = Statistics {
            documents: entry.documents,
            fields,
            holders: holders.unwrap_or_default(),
            is_cut_off: false,
        };
        (is_complete || !Scoring::needs_holders(plan)).then(|| Cached {
            versions: entry.versions.as_slice().into(),
            statistics,
            is_complete,
        })
    }

    /// Remembers what was counted in these views, if it is whole.
    pub fn put(
        &mut self,
        collection: CollectionId,
        views: &[Arc<View>],
        plan: &Plan,
        statistics: &Statistics,
    ) {
        if statistics.is_cut_off {
            return;
        }
        if self.words >= scaled(MAX_WORDS) {
            *self = Self::default();
        }
        let versions = views.iter().map(|view| view.version);
        let is_steady = self
            .entries
            .get(&collection)
            .is_some_and(|entry| versions.clone().eq(entry.versions.iter().copied()));
        if !is_steady {
            self.forget(collection);
        }
        let entry = self
            .entries
            .entry(collection)
            .or_insert_with(|| Entry { versions: versions.collect(), ..Entry::default() });
        if !entry.views.iter().map(Weak::as_ptr).eq(views.iter().map(Arc::as_ptr)) {
            entry.views = views.iter().map(Arc::downgrade).collect();
        }
        (entry.is_steady, entry.documents) = (is_steady, statistics.documents);
        for (clause, &totals) in plan.clauses.iter().zip(&statistics.fields) {
            entry.fields.entry(clause.words.field).or_default().totals = totals;
        }
        for ((field, word), &holders) in Statistics::words_of(plan).zip(&statistics.holders) {
            self.words += usize::from(
                entry.fields.entry(field).or_default().holders.insert(word.into(), holders).is_none(),
            );
        }
    }

    pub fn forget(&mut self, collection: CollectionId) {
        let fields =
            self.entries.remove(&collection).into_iter().flat_map(|entry| entry.fields.into_values());
        self.words -= fields.map(|field| field.holders.len()).sum::<usize>();
    }
}
