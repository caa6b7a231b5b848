//! What BM25 needs to know of the whole collection, and the integer weights made from it.
//!
//! Only live documents count, so a score does not depend on what has been merged.

use smallvec::SmallVec;

use crate::budget::{Budget, Paused, Resumable};
use crate::index::{K1, LengthNorm, QUALITY_SCALE, Slice, TextTotals};
use crate::query::{Clause, Plan, SortKey};
use crate::schema::FieldId;

/// What the clauses' weights add up to. With rounding, and times the best quality, it fits a `u32`.
const TOTAL_WEIGHT: f64 = 60_000.0;

/// Counts for one plan, over one slice or over several.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// The live documents.
    pub documents: u64,
    /// The text in each clause's field.
    pub fields: SmallVec<[TextTotals; 4]>,
    /// How many documents hold each of [`Self::words_of`].
    pub holders: SmallVec<[u64; 4]>,
    /// Whether time ran out before every word was counted.
    pub is_cut_off: bool,
}

impl Statistics {
    /// Every word of every clause, in order.
    pub fn words_of(plan: &Plan) -> impl Iterator<Item = (FieldId, &[u8])> {
        plan.clauses
            .iter()
            .flat_map(|clause| clause.words.words.iter().map(|word| (clause.words.field, word.as_bytes())))
    }

    /// The counts in one list, or none if nothing is scored by them.
    pub fn to_list(&self) -> Box<[u64]> {
        let fields = self.fields.iter().flat_map(|totals| [totals.documents, totals.words]);
        (!self.fields.is_empty())
            .then_some(self.documents)
            .into_iter()
            .chain(fields)
            .chain(self.holders.clone())
            .collect()
    }

    /// The counts that the plan brings with it, if they are as many as it needs.
    pub fn pinned_by(plan: &Plan) -> Option<Self> {
        let (&documents, rest) = plan.statistics.split_first()?;
        let (fields, holders) = rest.split_at_checked(2 * plan.clauses.len())?;
        (holders.len() == Self::words_of(plan).count()).then(|| Self {
            documents,
            fields: fields.chunks(2).map(|pair| TextTotals { documents: pair[0], words: pair[1] }).collect(),
            holders: holders.iter().map(|&count| count.min(documents)).collect(),
            is_cut_off: false,
        })
    }

    /// Adds another slice's counts for the same plan.
    pub fn merge(&mut self, other: &Self) {
        self.documents += other.documents;
        self.is_cut_off |= other.is_cut_off;
        self.fields.resize(other.fields.len(), TextTotals::default());
        self.fields.iter_mut().zip(&other.fields).for_each(|(sum, more)| *sum += *more);
        self.holders.resize(other.holders.len(), 0);
        self.holders.iter_mut().zip(&other.holders).for_each(|(sum, more)| *sum += more);
    }
}

/// Counts a plan's statistics in one slice.
pub struct StatisticsGatherer<'a> {
    slice: &'a Slice,
    words: SmallVec<[(FieldId, &'a [u8]); 4]>,
    /// Counts pairs of a word and a segment.
    done: usize,
    statistics: Statistics,
}

impl<'a> StatisticsGatherer<'a> {
    /// A gatherer that has looked up no word yet.
    pub fn new(slice: &'a Slice, plan: &'a Plan) -> Self {
        let totals = |clause: &Clause| {
            let mut totals = TextTotals::default();
            slice.segments().iter().for_each(|live| totals += live.text_totals(clause.words.field));
            totals
        };
        let words: SmallVec<_> = Statistics::words_of(plan).collect();
        slice.touch_terms(words.iter().copied());
        let statistics = Statistics {
            documents: slice.live_count(),
            fields: plan.clauses.iter().map(totals).collect(),
            holders: SmallVec::from_elem(0, words.len()),
            is_cut_off: false,
        };
        Self { slice, words, done: 0, statistics }
    }

    /// The counts. If `step` has not returned `Ok`, they are short and say so.
    pub fn finish(self) -> Statistics {
        Statistics {
            is_cut_off: self.done < self.words.len() * self.slice.segments().len(),
            ..self.statistics
        }
    }
}

impl Resumable for StatisticsGatherer<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        let segments = self.slice.segments();
        while self.done < self.words.len() * segments.len() {
            let (word, live) = (self.done / segments.len(), &segments[self.done % segments.len()]);
            budget.spend(500)?;
            let (field, text) = self.words[word];
            self.statistics.holders[word] += u64::from(live.holders(field, text));
            self.done += 1;
        }
        Ok(())
    }
}

/// How to score a plan's clauses. Every shard gets the same.
#[derive(Clone, Debug, Default)]
pub struct Scoring {
    /// Each clause's weight and length norm.
    pub(super) clauses: SmallVec<[(u32, LengthNorm); 4]>,
    /// What each of the plan's constants adds.
    pub(super) constants: Vec<u32>,
    /// BM25's score for each unit of the integer one.
    scale: f64,
}

impl Scoring {
    /// Whether the order of hits depends on [`Statistics::holders`]. A lone clause has all the
    /// weight whatever its rarity, so it can be ranked before that is known.
    pub fn needs_holders(plan: &Plan) -> bool {
        plan.clauses.len() + plan.constants.len() > 1 || plan.sort.iter().any(SortKey::computes_with_score)
    }

    /// A clause weighs its boost times the sum of its words' inverse document frequencies.
    pub fn new(plan: &Plan, statistics: &Statistics) -> Self {
        let mut holders = statistics.holders.iter().map(|&count| count as f64);
        let documents = statistics.documents as f64;
        let weigh = |clause: &Clause| {
            let (mut idf, mut can_match) = (0.0, true);
            for count in holders.by_ref().take(clause.words.words.len()) {
                idf += (1.0 + (documents - count + 0.5) / (count + 0.5)).ln();
                can_match &= count > 0.0;
            }
            if can_match { idf * clause.boost } else { 0.0 }
        };
        let weights: SmallVec<[f64; 4]> = plan.clauses.iter().map(weigh).collect();
        let total: f64 =
            weights.iter().sum::<f64>() + plan.constants.iter().map(|(_, boost)| boost).sum::<f64>();
        let scaled = |weight: f64| ((weight / total * TOTAL_WEIGHT).round() as u32).max(1);
        let share = |(clause, weight): (&Clause, &f64)| match clause.boost {
            0.0 => 0,
            _ if !Self::needs_holders(plan) => TOTAL_WEIGHT as u32,
            _ => scaled(*weight),
        };
        let shares = plan.clauses.iter().zip(&weights).map(share);
        Self {
            clauses: shares.zip(statistics.fields.iter().copied().map(LengthNorm::new)).collect(),
            constants: plan
                .constants
                .iter()
                .map(|(_, boost)| scaled(*boost) * (QUALITY_SCALE / (K1 + 1.0)) as u32)
                .collect(),
            scale: total * f64::from(K1 + 1.0) / (TOTAL_WEIGHT * f64::from(QUALITY_SCALE)),
        }
    }

    /// The BM25 score that an integer score stands for.
    pub fn bm25(&self, score: u64) -> f64 {
        score as f64 * self.scale
    }
}
