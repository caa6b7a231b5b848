//! Loosens a search that found too little: typos, then joined and split words, then infixes, then
//! dropped words. The router decides from the whole collection's count, so shards never disagree.

use std::ops::Range;

use smallvec::SmallVec;

use super::fields::{When, when};
use super::plain::{Reader, Style};
use super::{Item, QueryWord, Reading, TextQuery, Variants, bm25};
use crate::query::condition::Condition;
use crate::query::error::QueryError;
use crate::query::plan::Plan;
use crate::query::request::{MatchMode, Ranking};
use crate::text::Pattern;

/// The most combinations of the items' cuts. Past it, all items are cut the same way.
const MAX_COMBINATIONS: usize = 8;
/// Longer queries and words are not split or joined.
const MAX_RESPACED_ITEMS: usize = 8;
const MAX_SPLIT_CHARS: usize = 30;
/// Typos are allowed one more at a time up to this many, and then all at once.
const STEPPED_TYPOS: u8 = 2;

type Cuts = SmallVec<[Range<usize>; 4]>;

/// How a plan differs from `q` as it was typed.
#[derive(Clone, Debug, Default)]
pub struct Relaxation {
    /// The typos allowed.
    pub typos: u8,
    /// Whether words were joined or split.
    pub is_respaced: bool,
    /// Whether a word is looked for inside others.
    pub is_infix: bool,
    /// The places of the items that some reading leaves out.
    pub dropped: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
enum DropMode {
    RightToLeft,
    LeftToRight,
    /// From both ends at once, in a query of up to so many words.
    BothSides(usize),
}

/// Where a search stands on the way from strict to loose.
#[derive(Debug)]
pub(in crate::query) struct Widening {
    mode: MatchMode,
    proximity_weight: f64,
    is_exhaustive: bool,
    typo_threshold: u64,
    drop_threshold: u64,
    drop_mode: DropMode,
    respacing: When,
    /// The words that find the query's first inside others, each with when it is tried.
    infixes: SmallVec<[(When, usize); 2]>,
    /// Readings with words joined or split, until the first step takes them.
    respaced: Vec<Cuts>,
    /// The halves of each split word that the collection has not yet been asked about.
    splits: Vec<Range<usize>>,
    /// The readings from this one on get more typos. Earlier ones have all that they will.
    first_open: usize,
    typos: u8,
    drop_steps: usize,
    relaxation: Relaxation,
}

impl Widening {
    /// Adds to the reader's query the words that the later steps need.
    pub(super) fn new(reader: &mut Reader<'_>) -> Result<Self, QueryError> {
        let options = reader.options;
        let is_tiered = options.ranking() == Ranking::Tiered;
        let drop_mode =
            match options.drop_tokens_mode.split_once(':').unwrap_or((options.drop_tokens_mode, "")) {
                ("" | "right_to_left", "") => Some(DropMode::RightToLeft),
                ("left_to_right", "") => Some(DropMode::LeftToRight),
                ("both_sides", limit) => limit.trim().parse().ok().map(DropMode::BothSides),
                _ => None,
            };
        let expected = "`right_to_left`, `left_to_right` or `both_sides:N`";
        let default_respacing = if is_tiered { When::Fallback } else { When::Off };
        let mut widening = Self {
            mode: options.match_mode,
            proximity_weight: options.proximity_weight,
            is_exhaustive: options.exhaustive_search,
            typo_threshold: options.typo_tokens_threshold,
            drop_threshold: options.drop_tokens_threshold.unwrap_or(is_tiered.into()),
            drop_mode: drop_mode.ok_or(QueryError::Parameter { parameter: "drop_tokens_mode", expected })?,
            respacing: when(options.split_join_tokens).unwrap_or(default_respacing),
            infixes: add_infixes(reader),
            respaced: Vec::new(),
            splits: Vec::new(),
            first_open: 0,
            typos: 0,
            drop_steps: 0,
            relaxation: Relaxation::default(),
        };
        let has_variants = || reader.fields.iter().any(|searched| searched.is_prefix || searched.typos > 0);
        let only_tiered = [
            ("drop_tokens_threshold", widening.drop_threshold > 0),
            ("split_join_tokens", widening.respacing != When::Off),
            ("infix", !widening.infixes.is_empty()),
            ("max_candidates", options.max_candidates.is_some() && has_variants()),
        ];
        if let Some((parameter, _)) = only_tiered.into_iter().find(|(_, is_on)| *is_on && !is_tiered) {
            return Err(QueryError::Parameter { parameter, expected: "off or left out with `ranking=bm25`" });
        }
        if widening.respacing == When::Always {
            widening.respaced = add_respaced(reader, &mut widening.splits);
        }
        Ok(widening)
    }

    /// Sets the plan's first step.
    pub(super) fn begin(&mut self, query: &TextQuery, plan: &mut Plan) {
        let Some(tiered) = &mut plan.tiered else {
            self.typos = if self.is_exhaustive { STEPPED_TYPOS } else { 0 };
            return bm25::lower(query, self.mode, self.typos, self.proximity_weight, plan);
        };
        let mut always = std::mem::take(&mut self.respaced);
        always.extend(
            self.infixes.iter().filter(|(when, _)| *when == When::Always).map(|&(_, word)| lone(word)),
        );
        tiered.readings.extend(always.into_iter().map(|cuts| Reading::new(query, cuts, self.mode)));
        self.first_open = tiered.readings.len();
        tiered.readings.extend(self.readings(query, 0..query.items.len()));
        if self.is_exhaustive {
            self.typo_threshold = u64::MAX;
            self.drop_threshold = if self.drop_threshold > 0 { u64::MAX } else { 0 };
            while self.add_typos(query, plan) || self.drop_words(query, plan) {}
        }
    }

    /// Whether a search that found so many could take another step.
    pub fn may_go_on(&self, found: u64) -> bool {
        found == 0 || (!self.is_exhaustive && found < self.typo_threshold.max(self.drop_threshold))
    }

    /// Takes the next step that `found` calls for, if there is one. `reader` holds the query so far.
    pub(super) fn widen(&mut self, reader: &mut Reader<'_>, found: u64, plan: &mut Plan) -> bool {
        if found < self.typo_threshold && self.add_typos(&reader.query, plan) {
            return true;
        }
        let Some(tiered) = &mut plan.tiered else { return false };
        if found == 0 {
            // Readings that found nothing would only cost time.
            tiered.readings.clear();
            self.splits.clear();
            self.relaxation = Relaxation::default();
            let mut fallbacks = Vec::new();
            if std::mem::replace(&mut self.respacing, When::Off) == When::Fallback {
                fallbacks = add_respaced(reader, &mut self.splits);
                self.relaxation.is_respaced = !fallbacks.is_empty();
            }
            if fallbacks.is_empty() {
                fallbacks.extend(
                    self.infixes
                        .drain(..)
                        .filter(|(when, _)| *when == When::Fallback)
                        .map(|(_, word)| lone(word)),
                );
                self.relaxation.is_infix = !fallbacks.is_empty();
            }
            tiered
                .readings
                .extend(fallbacks.into_iter().map(|cuts| Reading::new(&reader.query, cuts, self.mode)));
            self.first_open = tiered.readings.len();
            if self.first_open > 0 {
                return true;
            }
        }
        if found < self.drop_threshold && self.drop_words(&reader.query, plan) {
            return true;
        }
        self.relaxation.dropped.retain(|_| found > 0);
        false
    }

    /// For each split that is in doubt, the test that a document has its halves side by side.
    pub fn split_tests(&self, query: &TextQuery) -> Vec<Condition> {
        self.splits.iter().map(|halves| query.held(halves.clone())).collect()
    }

    /// Gives up the splits whose test no document passed. Returns whether there were any.
    pub fn keep_splits(&mut self, has_passed: &[bool], plan: &mut Plan) -> bool {
        let failed = self.splits.drain(..).zip(has_passed).filter(|(_, has_passed)| !**has_passed);
        let (failed, Some(tiered)) =
            (Vec::from_iter(failed.map(|(halves, _)| halves.start)), &mut plan.tiered)
        else {
            return false;
        };
        let has_failed = |reading: &mut Reading| reading.words.iter().any(|word| failed.contains(word));
        self.first_open -= tiered.readings.extract_if(.., has_failed).count();
        !failed.is_empty()
    }

    fn add_typos(&mut self, query: &TextQuery, plan: &mut Plan) -> bool {
        let Some(tiered) = &mut plan.tiered else {
            let has_more = query.words.iter().any(|word| word.most_typos() > self.typos);
            if has_more {
                self.typos += 1;
                bm25::lower(query, self.mode, self.typos, self.proximity_weight, plan);
            }
            return has_more;
        };
        let open = &mut tiered.readings[self.first_open..];
        let most = open.iter().map(|reading| reading.most_typos(query)).max().unwrap_or(0);
        if self.typos >= most {
            return false;
        }
        self.typos = if self.typos < STEPPED_TYPOS { self.typos + 1 } else { most };
        open.iter_mut().for_each(|reading| reading.typos = self.typos);
        self.relaxation.typos = self.relaxation.typos.max(self.typos);
        true
    }

    /// Adds the readings with the next fewer words. A phrase in quotes is never dropped.
    fn drop_words(&mut self, query: &TextQuery, plan: &mut Plan) -> bool {
        let Some(tiered) = plan.tiered.as_mut().filter(|_| self.mode == MatchMode::All) else { return false };
        let loose: Vec<usize> = (0..query.items.len()).filter(|&item| !query.items[item].is_quoted).collect();
        let most = if loose.len() == query.items.len() { loose.len() - 1 } else { loose.len() };
        let (round, count) = (self.drop_steps / most.max(1), self.drop_steps % most.max(1) + 1);
        let from_right: &[bool] = match (self.drop_mode, round) {
            _ if most == 0 => return false,
            (DropMode::BothSides(limit), 0) if query.items.len() <= limit => &[true, false],
            (DropMode::BothSides(limit), _) if query.items.len() <= limit => return false,
            (DropMode::LeftToRight, 0 | 1) => &[round == 1],
            (_, 0 | 1) => &[round == 0],
            _ => return false,
        };
        (self.drop_steps, self.first_open, self.typos) = (self.drop_steps + 1, tiered.readings.len(), 0);
        for &is_from_right in from_right {
            let dropped = if is_from_right { &loose[loose.len() - count..] } else { &loose[..count] };
            let kept = (0..query.items.len()).filter(|item| !dropped.contains(item));
            tiered.readings.extend(self.readings(query, kept).map(|mut reading| {
                if reading.stands_for.is_none() {
                    reading
                        .dropped
                        .extend(dropped.iter().flat_map(|&item| query.items[item].cuts[0].clone()));
                }
                reading
            }));
            self.relaxation.dropped.extend(dropped);
        }
        self.relaxation.dropped.sort_unstable();
        self.relaxation.dropped.dedup();
        true
    }

    /// The readings of these items, one for each combination of their cuts, and those with synonyms.
    fn readings(
        &self,
        query: &TextQuery,
        items: impl Iterator<Item = usize> + Clone,
    ) -> impl Iterator<Item = Reading> {
        let synonyms = query.synonym_readings(items.clone(), self.mode);
        let items = items.map(|item| &query.items[item].cuts);
        let combinations = items.clone().fold(1usize, |count, cuts| count.saturating_mul(cuts.len()));
        let tries_all = combinations <= MAX_COMBINATIONS;
        let count =
            if tries_all { combinations } else { items.clone().map(|cuts| cuts.len()).max().unwrap_or(0) };
        let typed = (0..count).map(move |mut choice| {
            let pick = move |cuts: &SmallVec<[Range<usize>; 2]>| {
                let at = if tries_all { choice % cuts.len() } else { choice.min(cuts.len() - 1) };
                choice /= if tries_all { cuts.len() } else { 1 };
                cuts[at].clone()
            };
            Reading::new(query, items.clone().map(pick), self.mode)
        });
        typed.chain(synonyms)
    }

    /// The typos that the newest readings allow.
    pub fn typos(&self) -> u8 {
        self.typos
    }

    pub fn relaxation(&self) -> Relaxation {
        Relaxation { typos: self.relaxation.typos.max(self.typos), ..self.relaxation.clone() }
    }
}

fn lone(word: usize) -> Cuts {
    std::iter::once(word..word + 1).collect()
}

/// Adds a word that finds the query's first inside others, for each time at which some field wants it.
fn add_infixes(reader: &mut Reader<'_>) -> SmallVec<[(When, usize); 2]> {
    let mut added = SmallVec::new();
    for when in [When::Always, When::Fallback]
        .into_iter()
        .filter(|&when| reader.fields.iter().any(|searched| searched.infix == when))
    {
        let cuts = &reader.query.items[0].cuts;
        let whole = cuts.iter().find(|cut| cut.len() == 1).unwrap_or(&cuts[0]);
        let text = reader.query.words[whole.start].text.clone();
        let pattern =
            Pattern::Infix(text.clone(), reader.options.max_extra_prefix, reader.options.max_extra_suffix);
        let variants = |wanted: bool| Variants {
            term: None,
            patterns: wanted.then(|| pattern.clone()).into_iter().collect(),
        };
        let fields = reader.fields.iter().map(|searched| variants(searched.infix == when)).collect();
        added.push((when, reader.query.words.len()));
        reader.query.words.push(QueryWord { text, fields, phrase: None, split: None, item: None });
    }
    added
}

/// Adds the words of the query with all its items joined, with two neighbours joined, or with one
/// split in two. Returns those readings, and adds the halves to `splits`.
fn add_respaced(reader: &mut Reader<'_>, splits: &mut Vec<Range<usize>>) -> Vec<Cuts> {
    let items = reader.query.items.clone();
    if items.len() > MAX_RESPACED_ITEMS
        || items.iter().map(|item| item.cuts[0].len()).sum::<usize>() > 2 * MAX_RESPACED_ITEMS
    {
        return Vec::new();
    }
    let written =
        |item: &Item| item.cuts[0].clone().map(|word| &*reader.query.words[word].text).collect::<String>();
    let texts: Vec<String> = items.iter().map(written).collect();
    let mut changes: Vec<(Range<usize>, String, Style)> = Vec::new();
    let all = (items.len() > 2).then_some(0..items.len());
    for joined in all.into_iter().chain((1..items.len()).map(|second| second - 1..second + 1)) {
        changes.push((joined.clone(), texts[joined].concat(), Style::Respaced));
    }
    for (item, text) in texts.iter().enumerate().filter(|(_, text)| text.chars().count() <= MAX_SPLIT_CHARS) {
        // The halves may be apart, but for a script without spaces, whose characters mean little alone.
        let is_run = reader.query.words[items[item].cuts[0].start].phrase.is_some();
        let style = if is_run { Style::Phrase } else { Style::Respaced };
        let split = |(at, _)| (item..item + 1, format!("{} {}", &text[..at], &text[at..]), style);
        changes.extend(text.char_indices().skip(1).map(split));
    }
    changes.retain(|(changed, ..)| items[changed.clone()].iter().all(|item| !item.is_quoted));

    let first_cuts = |items: &[Item]| items.iter().map(|item| item.cuts[0].clone()).collect::<Cuts>();
    let mut readings = Vec::new();
    for (changed, text, style) in changes {
        // A query that is too long for more words has none added.
        for cut in reader.cut(&text, style, 0..reader.fields.len(), None).unwrap_or_default() {
            splits.extend((changed.len() == 1 && cut.len() > 1).then(|| cut.clone()));
            readings.push(
                first_cuts(&items[..changed.start])
                    .into_iter()
                    .chain([cut])
                    .chain(first_cuts(&items[changed.end..]))
                    .collect(),
            );
        }
    }
    readings
}
