//! Counts words among some documents, for suggestions.
//!
//! In each segment the documents are found first. If they are few, their sequences are scanned for
//! the wanted words. If not, the words' postings are read, commonest word first, until no other
//! could come near the best. Either way each count is exact, and the words left out have a bound.

mod candidates;
mod postings;
mod scan;
mod tallies;

use self::candidates::Candidates;
use self::postings::PostingsCount;
use self::scan::ScanCount;
use self::tallies::SegmentTally;
pub use self::tallies::Tallies;
use super::matcher::Matcher;
use crate::budget::{Budget, Interrupt, Paused, Resumable};
use crate::index::{DocSet, LiveSegment, Slice, Span};
use crate::query::Probe;
use crate::simd::SimdLevel;

/// The least that opening a segment, or finding a span's documents, is taken to cost.
const PIECE_NANOS: usize = 4000;
/// What it costs to find and open one term's postings.
const TERM_NANOS: usize = 400;

/// The documents of one segment that a probe looks at.
struct Within {
    /// A bit for each document of the segment. Empty if all of them count.
    bits: Vec<u64>,
    count: usize,
}

#[allow(clippy::large_enum_variant, reason = "there is one for a probe, and a box would cost an allocation")]
enum Stage<'a> {
    Selecting(Matcher<'a>, Option<Span>, Within),
    Reading(PostingsCount<'a>),
    Scanning(ScanCount<'a>),
}

/// One probe of one slice.
pub struct WordCounter<'a> {
    slice: &'a Slice,
    probe: &'a Probe,
    level: SimdLevel,
    interrupt: Interrupt<'a>,
    segment: usize,
    stage: Option<Stage<'a>>,
    matches: DocSet,
    tallies: Tallies,
}

impl<'a> WordCounter<'a> {
    /// A counter that has done no work yet.
    pub fn new(slice: &'a Slice, probe: &'a Probe, level: SimdLevel) -> Self {
        let (matches, tallies) = (DocSet::new(level), Tallies::default());
        Self { slice, probe, level, interrupt: Interrupt::NEVER, segment: 0, stage: None, matches, tallies }
    }

    /// Lets `interrupt` end a step early. Once it is raised, the counts are void.
    pub fn interrupted_by(self, interrupt: Interrupt<'a>) -> Self {
        Self { interrupt, ..self }
    }

    /// The counts, once `step` has returned `Ok`.
    pub fn finish(self) -> Tallies {
        self.tallies
    }

    fn begin(&self, live: &'a LiveSegment) -> Option<Stage<'a>> {
        // Even if nothing matches, or every later probe would be sent aside to make it.
        live.segment.vocabulary(self.level);
        let (matcher, all) =
            (Matcher::new(live, &self.probe.within, self.level, self.interrupt)?, live.segment.doc_count());
        Some(if matcher.known_count(&self.probe.within) == Some(all) {
            Stage::Selecting(matcher, None, Within { bits: Vec::new(), count: all as usize })
        } else {
            let within = Within { bits: vec![0; all.div_ceil(64) as usize], count: 0 };
            Stage::Selecting(matcher, Span::starting_at(0, all), within)
        })
    }

    fn choose_method(&mut self, live: &'a LiveSegment, within: Within) -> Stage<'a> {
        let candidates = Candidates::new(&live.segment, self.probe, self.level);
        self.tallies.has_documents = true;
        self.tallies.has_accents |= candidates.has_accented_form(&self.probe.watched);
        let depth = self.probe.wanted.depth.unwrap_or(usize::MAX);
        if !within.bits.is_empty()
            && ScanCount::nanos(&candidates, &within) < PostingsCount::nanos(&candidates, &within, depth)
        {
            Stage::Scanning(ScanCount::new(candidates, within, depth))
        } else {
            Stage::Reading(PostingsCount::new(candidates, within, depth))
        }
    }
}

impl Resumable for WordCounter<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        while let Some(live) = self.slice.segments().get(self.segment) {
            match &mut self.stage {
                None => budget.spend(PIECE_NANOS * self.probe.within.weight())?,
                Some(Stage::Selecting(matcher, next, within)) => {
                    while let Some(span) = *next {
                        budget.spend(PIECE_NANOS)?;
                        matcher.select(span, &mut self.matches);
                        self.matches.add_to(&mut within.bits[span.words()]);
                        within.count += self.matches.len();
                        *next = Span::starting_at(span.end, live.segment.doc_count());
                    }
                    budget.spend(Budget::STEP_NANOS / 2)?;
                }
                Some(Stage::Reading(count)) => count.step(budget)?,
                Some(Stage::Scanning(count)) => count.step(budget)?,
            }
            self.stage = match self.stage.take() {
                None => self.begin(live),
                Some(Stage::Selecting(.., within)) => {
                    (within.count > 0).then(|| self.choose_method(live, within))
                }
                Some(Stage::Reading(count)) => self.add(live, count.finish()),
                Some(Stage::Scanning(count)) => self.add(live, count.finish()),
            };
            self.segment += usize::from(self.stage.is_none());
        }
        Ok(())
    }
}

impl<'a> WordCounter<'a> {
    /// Ends a segment.
    fn add(&mut self, live: &LiveSegment, tally: SegmentTally) -> Option<Stage<'a>> {
        self.tallies.add(live.segment.vocabulary(self.level), tally);
        None
    }
}
