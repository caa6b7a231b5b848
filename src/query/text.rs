//! Parses `q`: words, `"phrases"`, and either with a leading `-` to exclude it.

use smallvec::SmallVec;

use super::error::QueryError;
use super::plan::{Clause, Condition, Words};
use super::request::MatchMode;
use crate::schema::Field;
use crate::text::{Tokenizer, WordRules};

/// The most words in `q`.
const MAX_WORDS: usize = 512;
/// The most words in `q`, each counted once for each searched field.
const MAX_FIELD_WORDS: usize = 4096;
const MAX_QUERY_BYTES: usize = 16 << 10;

pub(super) struct SearchedField<'a> {
    pub field: &'a Field,
    pub weight: u32,
}

/// What stands between two spaces, or between two quotes.
struct Item<'a> {
    text: &'a str,
    is_quoted: bool,
    is_excluded: bool,
}

fn items(query: &str, minus_excludes: bool) -> impl Iterator<Item = Item<'_>> {
    let mut rest = query;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let after_minus = rest.strip_prefix('-').filter(|_| minus_excludes);
        let start = after_minus.unwrap_or(rest);
        let phrase = start.strip_prefix('"').and_then(|inside| inside.split_once('"'));
        let (text, after) =
            phrase.unwrap_or_else(|| start.split_once(char::is_whitespace).unwrap_or((start, "")));
        let item = Item { text, is_quoted: phrase.is_some(), is_excluded: after_minus.is_some() };
        (!std::mem::replace(&mut rest, after).is_empty()).then_some(item)
    })
}

pub(super) type Phrase = SmallVec<[Box<[u8]>; 1]>;

/// Cuts text into what must be found: single words, and runs of a script without spaces as
/// phrases. With `as_one`, all of it is one phrase.
pub(super) fn phrases(
    tokenizer: &mut Tokenizer,
    rules: &WordRules,
    text: &str,
    as_one: bool,
) -> SmallVec<[Phrase; 2]> {
    let mut phrases: SmallVec<[Phrase; 2]> = SmallVec::new();
    tokenizer.tokenize(rules, text, |token| match phrases.last_mut() {
        _ if token.is_joined => {}
        Some(phrase) if as_one || token.continues_run => phrase.push(token.word.as_bytes().into()),
        _ => phrases.push(SmallVec::from_buf([token.word.as_bytes().into()])),
    });
    phrases
}

/// The condition that `query` sets, and the clauses that score its matches.
pub(super) fn parse_text(
    query: &str,
    fields: &[SearchedField<'_>],
    mode: MatchMode,
    tokenizer: &mut Tokenizer,
) -> Result<(Condition, Vec<Clause>), QueryError> {
    if matches!(query.trim(), "" | "*") {
        return Ok((Condition::ALL, Vec::new()));
    }
    if query.len() > MAX_QUERY_BYTES {
        return Err(QueryError::TooMany { what: "The number of bytes in `q`", limit: MAX_QUERY_BYTES });
    }
    if fields.is_empty() {
        return Err(QueryError::NoTextFields);
    }
    let mut rule_sets: SmallVec<[&WordRules; 2]> = SmallVec::new();
    for searched in fields {
        if !rule_sets.contains(&&searched.field.word_rules) {
            rule_sets.push(&searched.field.word_rules);
        }
    }
    let combine = |parts: Vec<Condition>| {
        if mode == MatchMode::All { Condition::and(parts) } else { Condition::or(parts) }
    };

    let mut planner = Planner { fields, clauses: Vec::new(), words: 0, field_words: 0 };
    let (mut wanted, mut excluded) = (Vec::new(), Vec::new());
    for item in items(query, rule_sets.iter().all(|rules| !rules.indexes('-'))) {
        // Fields may cut an item differently. It is found if it is under any one set of rules.
        let mut readings = Vec::new();
        for rules in &rule_sets {
            let phrases = phrases(tokenizer, rules, item.text, item.is_quoted || item.is_excluded);
            let parts = phrases.iter().map(|phrase| planner.in_any_field(rules, phrase, !item.is_excluded));
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            readings.extend((!parts.is_empty()).then(|| combine(parts)));
        }
        match (readings.is_empty(), item.is_excluded) {
            (true, _) => {}
            (false, true) => excluded.push(Condition::or(readings).negated()),
            (false, false) => wanted.push(Condition::or(readings)),
        }
    }
    let wanted = if wanted.is_empty() { Condition::ALL } else { combine(wanted) };
    let condition =
        if excluded.is_empty() { wanted } else { Condition::and(std::iter::once(wanted).chain(excluded)) };
    Ok((condition, planner.clauses))
}

struct Planner<'a> {
    fields: &'a [SearchedField<'a>],
    clauses: Vec<Clause>,
    words: usize,
    field_words: usize,
}

impl Planner<'_> {
    /// The condition that one of the fields under `rules` holds `phrase`.
    fn in_any_field(
        &mut self,
        rules: &WordRules,
        phrase: &Phrase,
        scores: bool,
    ) -> Result<Condition, QueryError> {
        self.words += phrase.len();
        if self.words > MAX_WORDS {
            return Err(QueryError::TooMany { what: "The number of words in `q`", limit: MAX_WORDS });
        }
        let mut places: SmallVec<[Condition; 2]> = SmallVec::new();
        for searched in self.fields.iter().filter(|searched| searched.field.word_rules == *rules) {
            self.field_words += phrase.len();
            if self.field_words > MAX_FIELD_WORDS {
                let what = "The number of words in `q` times the number of fields in `query_by`";
                return Err(QueryError::TooMany { what, limit: MAX_FIELD_WORDS });
            }
            let words = Words { field: searched.field.id, words: phrase.clone() };
            if scores {
                match self.clauses.iter_mut().find(|clause| clause.words == words) {
                    Some(repeated) => repeated.boost += searched.weight,
                    None => self.clauses.push(Clause { words: words.clone(), boost: searched.weight }),
                }
            }
            places.push(Condition::Words(words));
        }
        Ok(Condition::or(places))
    }
}
