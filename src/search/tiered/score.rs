//! The tiered score: parts packed into one integer, the most important highest, as Typesense packs them.

use crate::query::{Reading, TextMatchType, TierOptions, Tiered};

/// A window's last word is at most this far from its first, and at most this many words count in it.
pub(super) const WINDOW: u32 = 10;
/// Words that share a position widen a window, though not without end.
pub(super) const MAX_DISTANCE: u32 = 2 * WINDOW;
pub(super) const MAX_WORDS_MATCHED: u32 = 15;
const MAX_FIELDS_MATCHED: u64 = 7;

/// So many of a reading's words, as a number of typed ones. A synonym then scores as what it stands for.
#[inline]
pub(super) fn as_typed(words: u32, reading: &Reading) -> u32 {
    match reading.stands_for {
        None => words,
        Some(typed) if words as usize == reading.words.len() => typed,
        Some(typed) => words.min((typed - 1).max(1)),
    }
}

/// Some of a reading's words, by their places in it, each with the least cost at which it was seen.
pub(super) struct WordCosts {
    held: u128,
    costs: [u8; Reading::MAX_WORDS],
    total: u32,
}

impl FromIterator<(u8, u8)> for WordCosts {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (u8, u8)>>(seen: I) -> Self {
        let mut words = Self { held: 0, costs: [0; Reading::MAX_WORDS], total: 0 };
        for (slot, cost) in seen {
            let known = words.of(slot);
            let least = if words.held >> slot & 1 == 1 { cost.min(known) } else { cost };
            words.costs[usize::from(slot)] = least;
            words.total = words.total + u32::from(least) - u32::from(known);
            words.held |= 1 << slot;
        }
        words
    }
}

impl WordCosts {
    pub fn count(&self) -> u32 {
        self.held.count_ones()
    }

    /// 0 for a word that is not among them.
    fn of(&self, slot: u8) -> u8 {
        self.costs[usize::from(slot)]
    }

    /// Takes some of its words, each once, at their own costs. Returns their number, and the new total.
    #[inline]
    pub fn with_own(&self, own: impl Iterator<Item = (u8, u8)>) -> (u32, u32) {
        own.fold((0, self.total), |(words, total), (slot, cost)| {
            (words + 1, total + u32::from(cost) - u32::from(self.of(slot)))
        })
    }

    /// Each word with its cost.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u8, u8)> {
        let rests = std::iter::successors(Some(self.held), |rest| Some(rest & rest.wrapping_sub(1)));
        rests
            .take_while(|rest| *rest != 0)
            .map(|rest| rest.trailing_zeros() as u8)
            .map(|slot| (slot, self.of(slot)))
    }
}

/// How well one value holds the words of a reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueMatch {
    /// The words within its best window.
    pub in_window: u32,
    /// The words anywhere in it.
    pub words: u32,
    /// Their costs, and for each word that it lacks the least cost in the rest of the document.
    pub cost: u32,
    /// From the window's first word to its last.
    pub distance: u32,
    /// How late in the value the match is complete.
    pub position: u32,
    /// Whether it has no other words.
    pub has_no_others: bool,
}

impl ValueMatch {
    /// The best that a value with these words could be.
    pub fn best_case(words: u32, cost: u32, has_no_others: bool) -> Self {
        Self { in_window: words.min(WINDOW), words, cost, distance: 0, position: 0, has_no_others }
    }

    #[inline]
    pub fn score(self, reading: &Reading, tiered: &Tiered) -> u64 {
        let options = &tiered.options;
        let slack = self.distance.saturating_sub(self.in_window.min(WINDOW) - 1);
        let in_window = as_typed(self.in_window.min(WINDOW), reading).min(WINDOW);
        let tightest = in_window - 1;
        // Any two words may be exact, but one word or a synonym must be all that is looked for.
        let is_all = self.words as usize == reading.words.len();
        let is_enough =
            if self.words == 1 { is_all && self.cost == 0 } else { is_all || reading.stands_for.is_none() };
        let is_exact = options.prioritize_exact_match && self.has_no_others && is_enough;
        let is_demoted = reading.stands_for.is_some() && tiered.query.demotes_synonyms;
        let earliness =
            if options.prioritize_token_position { 255 - self.position.clamp(tightest, 255) } else { 0 };
        let parts = [
            (in_window, 40),
            (as_typed(self.words, reading), 32),
            (255 - self.cost.min(255), 24),
            (100 - tightest - slack, 16),
            (is_exact.into(), 12),
            (earliness, 4),
            ((!is_demoted).into(), 0),
        ];
        parts.into_iter().fold(0, |score, (part, shift)| score | u64::from(part) << shift)
    }
}

/// Makes a document's score from those of its fields.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DocumentScore {
    best: u64,
    fields: u64,
}

impl DocumentScore {
    /// Adds the next field that matches. With `max_weight`, of equally heavy ones the first is scored.
    #[inline]
    pub fn add_field(&mut self, score: u64, weight: u8, options: &TierOptions) {
        let is_passed_over = options.text_match_type == TextMatchType::MaxWeight
            && self.fields > 0
            && self.best >> 48 == u64::from(weight);
        self.add_possible_field(if is_passed_over { 0 } else { score }, weight, options);
    }

    /// Adds a field that may match, for a bound: a further or better one never lowers the result.
    #[inline]
    pub fn add_possible_field(&mut self, score: u64, weight: u8, options: &TierOptions) {
        let weight = u64::from(weight);
        self.fields += 1;
        self.best = match options.text_match_type {
            TextMatchType::MaxScore => self.best.max(score << 8 | weight),
            TextMatchType::MaxWeight => self.best.max(weight << 48 | score),
            TextMatchType::SumScore => (self.best + score * weight).min((1 << 56) - 1),
        };
    }

    #[inline]
    pub fn finish(self, words: u32, options: &TierOptions) -> u64 {
        let fields =
            if options.prioritize_num_matching_fields { self.fields.min(MAX_FIELDS_MATCHED) } else { 0 };
        u64::from(words.min(MAX_WORDS_MATCHED)) << 59 | self.best << 3 | fields
    }
}

/// A tiered score taken apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct TierInfo {
    pub tokens_matched: u64,
    pub fields_matched: u64,
    /// With `sum_score`, the sum.
    pub best_field_score: u64,
    pub best_field_weight: u64,
    is_sum: bool,
}

impl TierInfo {
    /// The parts of `score`.
    pub fn new(score: u64, options: &TierOptions) -> Self {
        let best = score >> 3 & ((1 << 56) - 1);
        let (best_field_score, best_field_weight) = match options.text_match_type {
            TextMatchType::MaxScore => (best >> 8, best & 0xff),
            TextMatchType::MaxWeight => (best & ((1 << 48) - 1), best >> 48),
            TextMatchType::SumScore => (best, 0),
        };
        Self {
            tokens_matched: score >> 59,
            fields_matched: score & MAX_FIELDS_MATCHED,
            best_field_score,
            best_field_weight,
            is_sum: options.text_match_type == TextMatchType::SumScore,
        }
    }

    /// How many of the words that were typed it lacks.
    pub fn dropped_of(self, typed: usize) -> u64 {
        (typed as u64).min(MAX_WORDS_MATCHED.into()).saturating_sub(self.tokens_matched)
    }

    /// The parts of the best field's score. A sum has none.
    pub fn best_field(self) -> Option<FieldInfo> {
        let byte = |shift: u32| (self.best_field_score >> shift) as u8;
        (!self.is_sum).then(|| FieldInfo {
            words_in_window: byte(40),
            words: byte(32),
            cost: 255 - byte(24),
            distance: 100u8.saturating_sub(byte(16)),
            is_exact: byte(12) & 1 == 1,
        })
    }
}

/// One field's score taken apart, the most important first.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct FieldInfo {
    words_in_window: u8,
    words: u8,
    /// Two for each typo, and one for each completion.
    pub cost: u8,
    distance: u8,
    is_exact: bool,
}
