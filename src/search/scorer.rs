//! Scores one clause in one segment, and bounds what it can score.

use super::matcher::{Matcher, look_up};
use super::statistics::Scoring;
use crate::budget::Interrupt;
use crate::index::{
    BlockBuffer, BoundScale, Cursor, DocOrdinal, DocSet, LengthNorm, LiveSegment, PhraseCursor, PhraseTerms,
    ScoredDocs, TextTotals, for_each_at_least,
};
use crate::query::Plan;
use crate::simd::SimdLevel;

enum Reader<'a> {
    Term(Box<TermReader<'a>>),
    Phrase(PhraseCursor<'a>),
    /// Adds the whole weight to each document that meets a condition.
    Constant(Box<(Matcher<'a>, DocSet)>),
}

struct TermReader<'a> {
    cursor: Cursor<'a>,
    /// A rare term's block spans many windows, so its scores and their best are kept.
    scored: Option<(usize, u32)>,
    scores: BlockBuffer,
}

/// What each of the plan's clauses, and then each of its constants, adds to one document's score.
pub fn clause_scores(
    live: &LiveSegment,
    doc: DocOrdinal,
    plan: &Plan,
    scoring: &Scoring,
    level: SimdLevel,
) -> Vec<u32> {
    let postings = plan.clauses.iter().map(|clause| look_up(&live.segment, &clause.words));
    let score = |mut scorer: Scorer<'_>| {
        let mut scored = ScoredDocs { docs: vec![doc], scores: vec![0] };
        scorer.add_scores(&mut scored);
        scored.scores[0]
    };
    Scorer::all(live, plan, postings, scoring, level).map(|scorer| scorer.map_or(0, score)).collect()
}

pub(super) struct Scorer<'a> {
    reader: Reader<'a>,
    level: SimdLevel,
    weight: u32,
    norm: LengthNorm,
    scale: BoundScale,
    /// The documents that hold its rarest word.
    pub holders: u32,
    /// The most that it can add to a document of the current window.
    pub bound: u32,
}

impl<'a> Scorer<'a> {
    /// `stored` is the norm of the segment's bounds.
    fn new(
        level: SimdLevel,
        (postings, slop): (&PhraseTerms<'a>, u32),
        (weight, norm): (u32, LengthNorm),
        stored: LengthNorm,
    ) -> Self {
        let reader = match **postings {
            [(_, term)] => Reader::Term(Box::new(TermReader {
                cursor: Cursor::new(level, term),
                scored: None,
                scores: [0; _],
            })),
            _ => Reader::Phrase(PhraseCursor::new(level, postings, slop)),
        };
        let holders = postings.iter().map(|(_, term)| term.count()).min().unwrap_or(0);
        Self { reader, level, weight, norm, scale: BoundScale::new(stored, norm), holders, bound: 0 }
    }

    /// For each of the plan's clauses and then its constants, a scorer if the segment has it.
    pub fn all(
        live: &'a LiveSegment,
        plan: &'a Plan,
        postings: impl Iterator<Item = Option<PhraseTerms<'a>>>,
        scoring: &Scoring,
        level: SimdLevel,
    ) -> impl Iterator<Item = Option<Self>> {
        let clauses = plan.clauses.iter().zip(postings).zip(&scoring.clauses).map(
            move |((clause, postings), &scoring)| {
                Some(Self::new(
                    level,
                    (&postings?, clause.words.slop),
                    scoring,
                    live.segment.text(clause.words.field)?.norm(),
                ))
            },
        );
        clauses.chain(plan.constants.iter().zip(&scoring.constants).map(move |((condition, _), &weight)| {
            let reader = Reader::Constant(
                (Matcher::new(live, condition, level, Interrupt::NEVER)?, DocSet::new(level)).into(),
            );
            let norm = LengthNorm::new(TextTotals::default());
            Some(Self {
                reader,
                level,
                weight,
                norm,
                scale: BoundScale::new(norm, norm),
                holders: live.live_count(),
                bound: 0,
            })
        }))
    }

    /// Whether it has blocks that can supply candidates.
    pub fn is_word(&self) -> bool {
        matches!(self.reader, Reader::Term(_))
    }

    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// Sets `bound` for the documents from `start` up to `end`.
    #[inline]
    pub fn begin_window(&mut self, start: u32, end: u32) {
        let best = |cursor: &mut Cursor<'_>| {
            let blocks = cursor.blocks_between(start, end);
            // A rare word's block spans many windows, and most of them hold none of its documents.
            if blocks.len() == 1 && cursor.block_docs(blocks.start, start, end).1.is_empty() {
                return 0;
            }
            cursor.postings().bounds(blocks).fold(0, u16::max)
        };
        let stored = match &mut self.reader {
            Reader::Term(term) => best(&mut term.cursor),
            Reader::Phrase(phrase) => phrase.cursors().map(best).min().unwrap_or(0),
            Reader::Constant(_) => return self.bound = self.weight,
        };
        self.bound = if stored == 0 { 0 } else { self.scale.adjust(stored) * self.weight };
    }

    /// Adds its score to each candidate that holds it.
    pub fn add_scores(&mut self, candidates: &mut ScoredDocs) {
        let ScoredDocs { docs, scores } = candidates;
        match &mut self.reader {
            Reader::Term(term) => term.cursor.add_scores(docs, self.norm, self.weight, scores),
            Reader::Phrase(phrase) => phrase.add_scores(docs, self.norm, self.weight, scores),
            Reader::Constant(constant) => {
                constant.0.for_each_among(docs, &mut constant.1, |at| scores[at] += self.weight)
            }
        }
    }

    /// A word's blocks that may hold documents from `start` up to `end`. Nothing else has any.
    #[inline]
    pub fn blocks_between(&mut self, start: u32, end: u32) -> std::ops::Range<usize> {
        match &mut self.reader {
            Reader::Term(term) => term.cursor.blocks_between(start, end),
            _ => 0..0,
        }
    }

    /// Moves `blocks` past the first of them whose bound reaches `least`, and returns that one.
    #[inline]
    pub fn next_block_reaching(&self, blocks: &mut std::ops::Range<usize>, least: u32) -> Option<usize> {
        let Reader::Term(term) = &self.reader else { return None };
        let reaches = |bound| self.scale.adjust(bound) * self.weight >= least;
        let block = blocks.start + term.cursor.postings().bounds(blocks.clone()).position(reaches)?;
        blocks.start = block + 1;
        Some(block)
    }

    /// Calls `visit` with each document of a block, from `start` up to `end`, that scores at least `least`.
    #[inline]
    pub fn for_each_in_block(
        &mut self,
        block: usize,
        (start, end): (u32, u32),
        least: u32,
        mut visit: impl FnMut(DocOrdinal, u32),
    ) {
        let Reader::Term(term) = &mut self.reader else { return };
        let best = match term.scored {
            Some((scored, best)) if scored == block => best,
            _ => term.cursor.postings().score_block(
                self.level,
                block,
                self.norm,
                self.weight,
                &mut term.scores,
            ),
        };
        term.scored = Some((block, best));
        if best >= least {
            let (first, docs) = term.cursor.block_docs(block, start, end);
            for_each_at_least(self.level, &term.scores, first..first + docs.len(), least, |slot| {
                visit(docs[slot - first], term.scores[slot]);
            });
        }
    }

    /// A score that this word alone gives at least `count` documents, or 0 if it cannot tell.
    pub fn sure_score(&mut self, count: usize) -> u32 {
        let Reader::Term(term) = &mut self.reader else { return 0 };
        let postings = term.cursor.postings();
        if postings.block_count() >= 2 * count {
            // Each bound is some document's own quality, so no block need be read.
            let mut bounds: Vec<u16> = postings.bounds(0..postings.block_count()).collect();
            let (_, &mut bound, _) = bounds.select_nth_unstable_by(count - 1, |a, b| b.cmp(a));
            return self.scale.attained(bound) * self.weight;
        }
        // The best of each row stands for the row: the threshold is nearly as good, and far cheaper.
        let row = (postings.count() as usize / (4 * count)).clamp(1, 16);
        let mut bests = Vec::with_capacity(postings.count() as usize / row + postings.block_count());
        for block in (0..postings.block_count()).rev() {
            term.scored = Some((
                block,
                postings.score_block(self.level, block, self.norm, self.weight, &mut term.scores),
            ));
            let rows = term.scores[..postings.block_len(block)].chunks(row);
            bests.extend(rows.map(|scores| scores.iter().copied().fold(0, u32::max)));
        }
        if bests.len() < count { 0 } else { *bests.select_nth_unstable_by(count - 1, |a, b| b.cmp(a)).1 }
    }
}
