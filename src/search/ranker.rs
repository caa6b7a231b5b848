//! Windowed block-max MaxScore: scores only the documents that can still reach the page.
//!
//! Within a window, the clauses whose bounds add up to less than the collector's floor are
//! *optional*: no document can compete on them alone. The other, *essential* clauses supply
//! candidates, a block at a time, and the optional ones are probed for those that survive.
//!
//! Ranking never decides what matches. It is always "any clause", restricted to the matcher's set,
//! so AND, OR, filters and exclusions share this one loop.

use super::collector::Collector;
use super::scorer::Scorer;
use crate::index::{DocOrdinal, DocSet, ScoreWindow, ScoredDocs, Span, has_bit};
use crate::simd::SimdLevel;

/// Windows start small, so that the floor rises before much is scored, and then double.
const FIRST_WINDOW_DOCS: u32 = 2048;
const MAX_WINDOW_DOCS: u32 = 16_384;
/// Candidates are probed this many at a time, and the floor is read again in between.
const BATCH_DOCS: usize = 128;
/// Probing for a document costs about as much as scoring this many in a block.
const PROBE_COST: u64 = 8;

/// Which documents of a span may be hits.
#[derive(Clone, Copy)]
pub(super) enum Allowed<'a> {
    /// Those whose bit is set.
    Only(&'a [u64]),
    /// All but those whose bit is set.
    Except(&'a [u64]),
    All,
}

impl Allowed<'_> {
    #[inline(always)]
    fn has(self, span: Span, doc: DocOrdinal) -> bool {
        match self {
            Self::Only(words) => has_bit(words, doc.0 - span.start),
            Self::Except(words) => !has_bit(words, doc.0 - span.start),
            Self::All => true,
        }
    }
}

pub(super) struct Ranker<'a> {
    level: SimdLevel,
    /// In a window, those that are best left optional come first.
    scorers: Vec<Scorer<'a>>,
    /// Whether every match holds a clause.
    covers_matches: bool,
    window_docs: u32,
    candidates: ScoredDocs,
    sums: ScoreWindow,
}

impl<'a> Ranker<'a> {
    pub fn new(level: SimdLevel, scorers: Vec<Scorer<'a>>, covers_matches: bool) -> Self {
        Self {
            level,
            scorers,
            covers_matches,
            window_docs: FIRST_WINDOW_DOCS,
            candidates: ScoredDocs::default(),
            sums: ScoreWindow::default(),
        }
    }

    /// Gives the collector a floor before any window is read. Every document that holds a clause
    /// must be a match, but for `deleted` ones.
    pub fn seed(&mut self, deleted: usize, collector: &mut Collector<'_>) {
        let count = collector.limit() + deleted;
        let strongest = self
            .scorers
            .iter_mut()
            .filter(|scorer| scorer.holders as usize >= count)
            .max_by_key(|scorer| scorer.weight());
        if let Some(scorer) = strongest.filter(|_| count <= BATCH_DOCS) {
            collector.raise_floor(scorer.sure_score(count).into());
            self.window_docs = MAX_WINDOW_DOCS;
        }
    }

    /// The full score of each of `docs`.
    pub fn score(&mut self, docs: &[DocOrdinal]) -> &[u32] {
        self.candidates.reset(docs);
        self.scorers.iter_mut().for_each(|scorer| scorer.add_scores(&mut self.candidates));
        &self.candidates.scores
    }

    /// Ranks `matches`, of which there are `count`, in a segment of `segment_docs` documents.
    pub fn rank_matches(
        &mut self,
        matches: &mut DocSet,
        count: usize,
        segment_docs: u32,
        collector: &mut Collector<'_>,
    ) {
        let span = matches.span();
        let here = |scorer: &Scorer<'_>| {
            u64::from(scorer.holders) * u64::from(span.end - span.start) / u64::from(segment_docs)
        };
        // A word in far fewer documents than match, such as a rare synonym, cannot supply them.
        let lead_here =
            self.scorers.iter().map(here).filter(|&docs| docs * 4 >= count as u64).min().unwrap_or(0);
        if count > BATCH_DOCS / 2
            && count as u64 * PROBE_COST > lead_here
            && self.covers_matches
            && self.scorers.iter().all(Scorer::is_word)
        {
            return self.rank_span(span, Allowed::Only(matches.to_bits()), collector);
        }
        for docs in matches.list().chunks(BATCH_DOCS) {
            let total = self.begin_window(docs[0].0, docs[docs.len() - 1].0 + 1);
            if total >= collector.bm25_floor() {
                self.candidates.reset(docs);
                complete(&mut self.scorers, &mut self.candidates, collector);
            }
        }
    }

    /// Ranks the `allowed` documents of `span` that hold a clause. Every clause must be a word.
    pub fn rank_span(&mut self, span: Span, allowed: Allowed<'_>, collector: &mut Collector<'_>) {
        let mut start = span.start;
        while start < span.end {
            // With one clause there is nothing to partition, and its blocks are skipped one by one.
            let end = if self.scorers.len() == 1 { span.end } else { span.end.min(start + self.window_docs) };
            self.window_docs = MAX_WINDOW_DOCS.min(self.window_docs * 2);
            self.rank_window((start, end), |doc| allowed.has(span, doc), collector);
            start = end;
        }
    }

    /// Bounds and orders the clauses for a window. Returns the most that a document can score.
    fn begin_window(&mut self, start: u32, end: u32) -> u32 {
        self.scorers.iter_mut().for_each(|scorer| scorer.begin_window(start, end));
        // A low bound for many postings makes a clause the best to leave optional.
        let order = |a: &Scorer<'_>, b: &Scorer<'_>| {
            (u64::from(a.bound) * u64::from(b.holders)).cmp(&(u64::from(b.bound) * u64::from(a.holders)))
        };
        if !self.scorers.is_sorted_by(|a, b| order(a, b).is_le()) {
            self.scorers.sort_unstable_by(order);
        }
        self.scorers.iter().map(|scorer| scorer.bound).sum()
    }

    #[inline(always)]
    fn rank_window(
        &mut self,
        window: (u32, u32),
        is_allowed: impl Fn(DocOrdinal) -> bool,
        collector: &mut Collector<'_>,
    ) {
        let total = self.begin_window(window.0, window.1);
        let floor = collector.bm25_floor();
        let mut optional_total = 0;
        let is_optional = |scorer: &&Scorer<'_>| {
            optional_total += scorer.bound;
            optional_total < floor
        };
        let optional_count = self.scorers.iter().take_while(is_optional).count();
        let (optional, essential) = self.scorers.split_at_mut(optional_count);
        let candidates = &mut self.candidates;
        candidates.reset(&[]);

        // A posting is dropped if even the best of every other clause could not save it. Its
        // document may still arrive through another clause, too low to matter.
        if let [lead] = essential {
            let others = total - lead.bound;
            let mut blocks = lead.blocks_between(window.0, window.1);
            while let Some(block) =
                lead.next_block_reaching(&mut blocks, collector.bm25_floor().saturating_sub(others))
            {
                lead.for_each_in_block(
                    block,
                    window,
                    collector.bm25_floor().saturating_sub(others),
                    |doc, score| {
                        if is_allowed(doc) {
                            candidates.push(doc, score);
                        }
                    },
                );
                if optional.is_empty() || candidates.docs.len() >= BATCH_DOCS {
                    complete(optional, candidates, collector);
                }
            }
        } else if !essential.is_empty() {
            self.sums.begin(window.0, window.1);
            for scorer in essential {
                let least = floor.saturating_sub(total - scorer.bound);
                let mut blocks = scorer.blocks_between(window.0, window.1);
                while let Some(block) = scorer.next_block_reaching(&mut blocks, least) {
                    scorer.for_each_in_block(block, window, least, |doc, score| {
                        if is_allowed(doc) {
                            self.sums.add(doc, score);
                        }
                    });
                }
            }
            self.sums.drain(self.level, candidates);
        }
        complete(optional, candidates, collector);
    }
}

/// Adds the `remaining` clauses, strongest first, dropping candidates as they fall out of reach.
/// Collects the survivors and leaves `candidates` empty.
fn complete(remaining: &mut [Scorer<'_>], candidates: &mut ScoredDocs, collector: &mut Collector<'_>) {
    let floor = collector.bm25_floor();
    let mut unseen: u32 = remaining.iter().map(|scorer| scorer.bound).sum();
    for scorer in remaining.iter_mut().rev().filter(|scorer| scorer.bound > 0) {
        if floor > unseen {
            candidates.retain_at_least(floor - unseen);
        }
        if candidates.docs.is_empty() {
            return;
        }
        scorer.add_scores(candidates);
        unseen -= scorer.bound;
    }
    candidates.retain_at_least(floor);
    collector.collect(&candidates.docs, &candidates.scores);
    candidates.reset(&[]);
}
