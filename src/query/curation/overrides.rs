//! Curation rules: when one fires, and what it does to a search.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::pins::{Pin, Pins};
use super::words::{MAX_ENTRY_BYTES, Word, as_written};
use super::{Item, ItemSet};
use crate::query::error::QueryError;
use crate::query::filter::joined_by_filter;
use crate::query::sort::joined_by_sort;
use crate::query::text::{SpanKind, Syntax};
use crate::text::{Tokenizer, WordRules};

const MAX_INCLUDES: usize = 1000;
const MAX_PLACEHOLDERS: usize = 4;
/// The most words that one placeholder stands for.
const MAX_BOUND_WORDS: usize = 4;
/// The most ways to bind one rule's placeholders that are tried.
const MAX_BINDINGS: usize = 64;
/// A longer query fires no rule by its words.
const MAX_QUERY_WORDS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Match {
    Exact,
    Contains,
}

/// All that is given must hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rule {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    mode: Option<Match>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter_by: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(default, skip_serializing)]
    stem: bool,
    #[serde(default, skip_serializing)]
    synonyms: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Included {
    id: String,
    position: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Excluded {
    id: String,
}

/// A rule and its actions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Override {
    rule: Rule,
    #[serde(default)]
    includes: Vec<Included>,
    #[serde(default)]
    excludes: Vec<Excluded>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    filter_by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    sort_by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    replace_query: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    metadata: Option<Map<String, Value>>,
    remove_matched_tokens: Option<bool>,
    #[serde(default)]
    filter_curated_hits: bool,
    stop_processing: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    effective_from_ts: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    effective_to_ts: Option<i64>,
}

/// A piece of a rule's query.
enum Part {
    Word(Box<str>),
    /// `{field}`: words that are one of its values.
    Placeholder(Box<str>),
}

fn placeholder(piece: &str) -> Option<&str> {
    piece.strip_prefix('{')?.strip_suffix('}').filter(|field| !field.is_empty())
}

/// Rules in the order of their ids, each under its query's first word, or `""` if it has none.
pub struct OverrideTable {
    rules: Vec<(Arc<Override>, Vec<Part>)>,
    by_word: HashMap<Box<str>, Vec<usize>>,
    /// The seconds at which some rule begins or ceases to be in effect, in order.
    changes: Vec<i64>,
}

impl ItemSet<Override> {
    /// The first second after `now` at which one of its rules begins or ends, if a search by these
    /// word rules has tried them.
    pub fn next_change(&self, rules: &WordRules, now: i64) -> Option<i64> {
        let changes = &self.tables.get(rules)?.changes;
        changes.get(changes.partition_point(|&second| second <= now)).copied()
    }
}

impl Override {
    fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.rule.query.iter().flat_map(|query| query.split_whitespace()).filter_map(placeholder)
    }

    /// Its filter with each placeholder's text in backticks, so that the text stays one value.
    fn filter_with<'t>(&self, bound: impl Iterator<Item = (&'t str, &'t str)> + Clone) -> String {
        let mut pieces = self.filter_by.split('{');
        let mut filter = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let after = |field: &str| piece.strip_prefix(field)?.strip_prefix('}');
            match bound.clone().find_map(|(field, text)| Some((text, after(field)?))) {
                Some((text, rest)) if filter.ends_with('`') => filter.extend([text, rest]),
                Some((text, rest)) => filter.extend(["`", text, "`", rest]),
                None => filter.extend(["{", piece]),
            }
        }
        filter
    }

    /// Requires its filter and its order to be well formed, and returns the collections that they join.
    fn checked_joins(&self) -> Result<Vec<String>, QueryError> {
        let mut joined = joined_by_sort(&self.sort_by)?;
        let sample =
            self.filter_with(self.placeholders().map(|field| (field, "0")).collect::<Vec<_>>().into_iter());
        if !sample.trim().is_empty() {
            joined.extend(joined_by_filter(&sample)?);
        }
        Ok(joined.into_iter().map(str::to_owned).collect())
    }

    /// Whether its filter with these values joins nothing that its writer was not asked for. Backticks
    /// do not protect a placeholder that stands inside a longer value.
    fn admits(&self, values: &[(&str, &str)]) -> bool {
        let is_inert = |(_, text): &(&str, &str)| !text.contains(|c: char| c.is_ascii_punctuation());
        self.filter_by.trim().is_empty() || values.iter().all(is_inert) || {
            let (filter, known) = (self.filter_with(values.iter().copied()), self.joined());
            joined_by_filter(&filter)
                .is_ok_and(|joined| joined.iter().all(|name| known.iter().any(|own| own == name)))
        }
    }

    fn is_eligible(&self, triggers: &Triggers<'_>) -> bool {
        let Rule { tags, filter_by, .. } = &self.rule;
        let is_named = |tag: &String| tag == "*" || triggers.tags.split(',').any(|given| given.trim() == tag);
        let is_given = |own: &String| triggers.filters.iter().any(|given| given.trim() == own.trim());
        (tags.is_empty() || tags.iter().any(is_named))
            && filter_by.as_ref().is_none_or(is_given)
            && self.effective_from_ts.is_none_or(|from| from <= triggers.now)
            && self.effective_to_ts.is_none_or(|to| triggers.now <= to || to == -1)
    }
}

impl Item for Override {
    type Table = OverrideTable;

    fn check(&mut self) -> Result<(), String> {
        self.rule.filter_by.take_if(|filter| filter.trim().is_empty());
        let (rule, has_filter) = (&self.rule, !self.filter_by.trim().is_empty());
        let has_action = !self.includes.is_empty()
            || !self.excludes.is_empty()
            || has_filter
            || !self.sort_by.is_empty()
            || !self.replace_query.is_empty()
            || self.metadata.is_some()
            || self.remove_matched_tokens == Some(true);
        let problems = [
            (rule.query.is_some() != rule.mode.is_some(), "A rule's `query` and `match` go together."),
            (
                rule.query.is_none() && rule.filter_by.is_none() && rule.tags.is_empty(),
                "A rule needs `query` and `match`, `filter_by` or `tags`.",
            ),
            (
                rule.stem || rule.synonyms,
                "A rule's `stem` and `synonyms` are not supported by this release of Shrike.",
            ),
            (
                rule.query.as_ref().is_some_and(|query| query.len() > MAX_ENTRY_BYTES),
                "A rule's `query` can have at most 1,024 bytes.",
            ),
            (
                self.placeholders().count() > MAX_PLACEHOLDERS,
                "A rule's `query` can have at most 4 placeholders.",
            ),
            (
                !has_action,
                "A curation needs `includes`, `excludes`, `filter_by`, `sort_by`, `replace_query`, `metadata` or \
                 `remove_matched_tokens`.",
            ),
            (
                self.remove_matched_tokens == Some(true) && !self.replace_query.is_empty(),
                "Give only one of `replace_query` and `remove_matched_tokens`.",
            ),
            (self.includes.len() > MAX_INCLUDES, "`includes` can have at most 1,000 documents."),
            (self.includes.iter().any(|included| included.position == 0), "A `position` counts from 1."),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(is_so, _)| *is_so) {
            return Err(problem.to_owned());
        }
        self.checked_joins().map_err(|error| error.to_string())?;
        self.remove_matched_tokens.get_or_insert(has_filter && self.replace_query.is_empty());
        self.stop_processing.get_or_insert(true);
        Ok(())
    }

    fn joined(&self) -> Vec<String> {
        self.checked_joins().unwrap_or_default()
    }

    fn compile<'i>(
        items: impl Iterator<Item = &'i Arc<Self>>,
        rules: &WordRules,
        tokenizer: &mut Tokenizer,
    ) -> OverrideTable {
        let mut table = OverrideTable { rules: Vec::new(), by_word: HashMap::default(), changes: Vec::new() };
        for item in items {
            let mut parts = Vec::new();
            for piece in item.rule.query.iter().flat_map(|query| query.split_whitespace()) {
                match placeholder(piece) {
                    Some(field) => parts.push(Part::Placeholder(field.into())),
                    None => parts.extend(
                        as_written(piece, rules, tokenizer).into_iter().map(|word| Part::Word(word.text)),
                    ),
                }
            }
            let first = parts
                .iter()
                .find_map(|part| if let Part::Word(word) = part { Some(word.clone()) } else { None });
            table.by_word.entry(first.unwrap_or_default()).or_default().push(table.rules.len());
            table.rules.push((item.clone(), parts));
            let end = item.effective_to_ts.map(|last| last.saturating_add(1));
            table.changes.extend(item.effective_from_ts.into_iter().chain(end));
        }
        table.changes.sort_unstable();
        table
    }
}

/// What a search offers to the rules.
#[derive(Clone, Copy, Debug)]
pub struct Triggers<'a> {
    /// Its `q`.
    pub q: &'a str,
    /// Whether that is in the advanced syntax.
    pub is_advanced: bool,
    /// Each of its `filter_by`.
    pub filters: &'a [&'a str],
    /// Its `curation_tags`.
    pub tags: &'a str,
    /// Unix seconds.
    pub now: i64,
}

/// One way in which a rule's query fits `q`.
#[derive(Clone, Debug, Default)]
pub struct Binding<'a> {
    /// The part of `q` that it covers.
    source: Range<usize>,
    /// Each placeholder's field, and its text in `q`.
    values: Vec<(&'a str, &'a str)>,
}

/// A rule that fires if one of its bindings holds values of their fields.
pub struct RuleMatch<'a> {
    item: &'a Override,
    syntax: Syntax,
    /// Longest values first. Never empty.
    pub bindings: Vec<Binding<'a>>,
}

impl RuleMatch<'_> {
    /// For each placeholder, a filter that some document must pass for the binding to hold.
    pub fn probes(&self, binding: &Binding<'_>) -> impl Iterator<Item = String> {
        binding.values.iter().map(|(field, text)| {
            let before = self.item.filter_by.split(&format!("{{{field}}}")).next().unwrap_or_default();
            let looks_for_words = before.trim_end_matches([' ', '`', '[']).ends_with(':');
            format!("{field}:{}`{text}`", if looks_for_words { "" } else { "=" })
        })
    }
}

struct Binder<'a, 'w> {
    q: &'a str,
    words: &'w [Word],
    must_end: bool,
    steps: Range<usize>,
    found: Vec<Binding<'a>>,
}

impl<'a> Binder<'a, '_> {
    fn source(&self, words: Range<usize>) -> Range<usize> {
        self.words[words.start].source.start..self.words[words.end - 1].source.end
    }

    /// Fits `parts` to the words after `taken`.
    fn bind(&mut self, parts: &'a [Part], taken: Range<usize>, values: &mut Vec<(&'a str, &'a str)>) {
        match parts {
            _ if self.found.len() == MAX_BINDINGS || self.steps.next().is_none() => {}
            [] if self.must_end && taken.end < self.words.len() => {}
            [] => self.found.push(Binding { source: self.source(taken), values: values.clone() }),
            [Part::Word(word), rest @ ..] => {
                if self.words.get(taken.end).is_some_and(|typed| typed.text == *word) {
                    self.bind(rest, taken.start..taken.end + 1, values);
                }
            }
            [Part::Placeholder(field), rest @ ..] => {
                for end in (taken.end + 1..=self.words.len().min(taken.end + MAX_BOUND_WORDS)).rev() {
                    let text = &self.q[self.source(taken.end..end)];
                    if !text.contains('`')
                        && self.words[taken.end..end].iter().all(|word| !word.text.is_empty())
                    {
                        values.push((field, text));
                        self.bind(rest, taken.start..end, values);
                        values.pop();
                    }
                }
            }
        }
    }
}

impl<'a> Triggers<'a> {
    /// The rules of `sets` that may fire, in order.
    pub fn matches(
        &self,
        sets: &[&'a Arc<ItemSet<Override>>],
        rules: &WordRules,
        tokenizer: &mut Tokenizer,
    ) -> Vec<RuleMatch<'a>> {
        let syntax = Syntax { is_advanced: self.is_advanced, minus_excludes: !rules.indexes('-') };
        let words = self.words(syntax, rules, tokenizer);
        let mut matches = Vec::new();
        for table in sets.iter().map(|set| set.table(rules, tokenizer)) {
            let keys = words.iter().take(MAX_QUERY_WORDS).map(|word| &*word.text).chain([""]);
            let mut places: Vec<_> = keys.filter_map(|word| table.by_word.get(word)).flatten().collect();
            places.sort_unstable();
            places.dedup();
            for (item, parts) in places.into_iter().map(|&at| &table.rules[at]) {
                let bindings =
                    if item.is_eligible(self) { self.bindings(item, parts, &words) } else { Vec::new() };
                matches.extend((!bindings.is_empty()).then_some(RuleMatch { item, syntax, bindings }));
            }
        }
        matches
    }

    /// The words that `q` asks for. A clause that is not plain text is an empty one, which nothing fits.
    fn words(&self, syntax: Syntax, rules: &WordRules, tokenizer: &mut Tokenizer) -> Vec<Word> {
        let mut words = Vec::new();
        for span in syntax.spans(self.q) {
            if span.kind == SpanKind::Other {
                words.push(Word { text: "".into(), source: span.source });
                continue;
            }
            let start = span.source.start;
            let placed =
                |Word { text, source }| Word { text, source: start + source.start..start + source.end };
            words.extend(as_written(&self.q[span.source], rules, tokenizer).into_iter().map(placed));
        }
        words
    }

    fn bindings(&self, item: &Override, parts: &'a [Part], words: &[Word]) -> Vec<Binding<'a>> {
        if parts.is_empty() {
            // A rule for the query `*` has no words either.
            return Vec::from_iter((item.rule.query.is_none() || words.is_empty()).then(Binding::default));
        }
        let must_end = item.rule.mode == Some(Match::Exact);
        let mut binder =
            Binder { q: self.q, words, must_end, steps: 0..8 * MAX_QUERY_WORDS, found: Vec::new() };
        for start in 0..if must_end { 1 } else { words.len().min(MAX_QUERY_WORDS) } {
            binder.bind(parts, start..start, &mut Vec::new());
        }
        binder.found.retain(|binding| item.admits(&binding.values));
        binder.found.sort_by_key(|binding| std::cmp::Reverse(binding.source.len()));
        binder.found
    }
}

/// What the rules that have fired do together.
#[derive(Debug, Default)]
pub struct Effects<'a> {
    /// The request's own come first, and so win.
    pub pins: Pins,
    /// Filters to add.
    pub filters: Vec<String>,
    /// The first order that a rule gave.
    pub sort_by: Option<&'a str>,
    /// The first metadata that a rule gave.
    pub metadata: Option<&'a Map<String, Value>>,
    replacement: Option<&'a str>,
    removed: Vec<Range<usize>>,
    syntax: Syntax,
}

impl<'a> Effects<'a> {
    /// Before any rule has fired.
    pub fn new(pins: Pins) -> Self {
        Self { pins, ..Self::default() }
    }

    /// Adds a rule's actions. Returns whether later rules may still fire.
    pub fn add(&mut self, rule: &RuleMatch<'a>, binding: &Binding<'_>, filters_all_pins: bool) -> bool {
        let item = rule.item;
        let is_filtered = filters_all_pins || item.filter_curated_hits;
        let pin = |Included { id, position }: &Included| Pin {
            id: id.as_str().into(),
            position: *position,
            is_filtered,
        };
        self.pins.pinned.extend(item.includes.iter().map(pin));
        self.pins.hidden.extend(item.excludes.iter().map(|excluded| excluded.id.as_str().into()));
        self.filters
            .extend((!item.filter_by.is_empty()).then(|| item.filter_with(binding.values.iter().copied())));
        let given = |text: &'a String| Some(text.as_str()).filter(|text| !text.is_empty());
        self.sort_by = self.sort_by.or(given(&item.sort_by));
        self.replacement = self.replacement.or(given(&item.replace_query));
        self.metadata = self.metadata.or(item.metadata.as_ref());
        self.removed.extend((item.remove_matched_tokens == Some(true)).then(|| binding.source.clone()));
        self.syntax = rule.syntax;
        item.stop_processing == Some(false)
    }

    /// The text to search for in place of `q`.
    pub fn query<'q>(&self, q: &'q str) -> std::borrow::Cow<'q, str>
    where
        'a: 'q,
    {
        if let Some(replacement) = self.replacement {
            return replacement.into();
        }
        if self.removed.is_empty() {
            return q.into();
        }
        self.syntax.without(q, &self.removed).into()
    }
}
