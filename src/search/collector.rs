//! Keeps the best hits of one segment.

use super::best::Best;
use super::keys::{Entry, Keys, doc_of};
use super::partial::Hit;
use crate::index::{DocOrdinal, DocSet};

pub(super) struct Collector<'a> {
    keys: Keys<'a>,
    limit: usize,
    best: Best,
    /// What a new hit must beat: the worst of a full page, or what other segments have set.
    bar: Entry,
    /// The order key that hits must follow.
    cursor: Option<&'a [u8]>,
    /// The least entry that has been seen not to follow the cursor.
    ceiling: Entry,
    entries: Vec<Entry>,
}

impl<'a> Collector<'a> {
    /// `limit` must not be 0.
    pub fn new(keys: Keys<'a>, limit: usize, cursor: Option<&'a [u8]>) -> Self {
        let best = Best::new(limit);
        Self { keys, limit, best, bar: [0; _], cursor, ceiling: [u64::MAX; _], entries: Vec::new() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The least rank on the first key with which a document can still be a hit, if it follows all
    /// that were collected. It is older than those, so it loses a tie unless another key may save it.
    #[inline(always)]
    fn floor(&self) -> u64 {
        self.bar[0].saturating_add(u64::from(self.keys.len() == 1 && self.bar[self.bar.len() - 1] != 0))
    }

    /// [`Self::floor`], when the first key is a BM25 score.
    #[inline(always)]
    pub fn bm25_floor(&self) -> u32 {
        self.floor().min(u32::MAX.into()) as u32
    }

    /// Says that enough documents, here or elsewhere, reach `floor` on the first key.
    pub fn raise_floor(&mut self, floor: u64) {
        self.bar = self.bar.max([floor, 0, 0, 0]);
    }

    /// Whether `doc`, or a later document, could be a hit with `rank` on the first key.
    #[inline(always)]
    pub fn may_take(&self, rank: u64, doc: DocOrdinal) -> bool {
        let others = if self.keys.len() > 1 { u64::MAX } else { 0 };
        [rank, others, others, !u64::from(doc.0)] > self.bar
    }

    /// Whether no later document can be a hit.
    pub fn is_finished(&self) -> bool {
        self.keys.is_newest_first() && self.best.room(self.limit) == 0
    }

    /// Drops from `set` documents that the first key alone rules out. They must follow all that were collected.
    pub fn prefilter(&self, set: &mut DocSet) {
        if !self.keys.is_newest_first() {
            return self.keys.drop_below(0, self.floor(), set);
        }
        match self.cursor.map_or(0, |cursor| self.keys.first_after(cursor)) {
            first if first >= set.span().end => set.clear(),
            first if first > set.span().start => set.retain(|_, doc| doc.0 >= first),
            _ => {}
        }
        set.trim(self.best.room(self.limit));
    }

    /// Drops from `set` documents that the second key rules out, when at best they tie on the first.
    pub fn prefilter_ties(&self, set: &mut DocSet) {
        self.keys.drop_below(1, self.bar[1], set);
    }

    /// Keeps those of `docs` that a key, if it is known without the score, leaves in the race. They
    /// must tie with the bar, at best, on the keys before it.
    pub fn keep_contenders(&mut self, key: usize, docs: &mut Vec<DocOrdinal>) {
        if self.bar[key] > 0 && self.keys.is_unscored(key) {
            let (floor, entries) = (if key == 0 { self.floor() } else { self.bar[key] }, &mut self.entries);
            entries.clear();
            self.keys.for_each_rank::<u64>(key, docs, &[], |at, rank| {
                entries.extend((rank >= floor).then(|| [0, 0, 0, !u64::from(docs[at].0)]))
            });
            docs.clear();
            docs.extend(entries.iter().map(doc_of));
        }
    }

    pub fn has_tie_breaker(&self) -> bool {
        self.keys.is_unscored(1)
    }

    /// The rank on the first key that a new hit must reach.
    pub fn least_rank(&self) -> u64 {
        self.bar[0]
    }

    /// Offers documents. `scores` may be empty if no key needs them.
    pub fn collect<S: Copy + Into<u64>>(&mut self, docs: &[DocOrdinal], scores: &[S]) {
        if docs.is_empty() {
            return;
        }
        self.keys.entries(docs, scores, &mut self.entries);
        for &entry in &self.entries {
            if entry <= self.bar {
                continue;
            }
            if self
                .cursor
                .is_some_and(|cursor| entry >= self.ceiling || self.keys.hit(&entry).order() <= cursor)
            {
                self.ceiling = self.ceiling.min(entry);
                continue;
            }
            self.bar = self.best.push(entry, self.limit).unwrap_or(self.bar);
        }
    }

    /// The hits, best first, with a score if that is a key.
    pub fn into_hits(self) -> Vec<Hit> {
        let entries = self.best.into_sorted(self.limit);
        self.keys.touch_stamps(entries.iter().map(doc_of));
        entries.iter().map(|entry| self.keys.hit(entry)).collect()
    }
}
