//! What autocomplete and spellcheck are asked, and what they ask of the shards.

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::SmallVec;

use super::condition::{Condition, Words};
use super::error::QueryError;
use super::filter::parse_filters;
use super::names::Names;
use super::plan::Plan;
use super::request::{SearchRequest, TextOptions};
use super::scope::Scope;
use super::search::Search;
use super::text::text_fields;
use crate::schema::{Field, FieldId, Schema};
use crate::text::{Near, Pattern, Tokenizer, is_unspaced, strip_accents};

const MAX_INPUT_BYTES: usize = 512;
const MAX_INPUT_WORDS: usize = 16;
const MAX_SUGGESTIONS: usize = 100;
/// A probe for more completions than this runs on a side thread.
const MAX_LIGHT_DEPTH: usize = 128;

/// A request for completions or corrections.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct SuggestRequest<'a> {
    pub q: &'a str,
    pub query_by: &'a str,
    pub filter_by: &'a [&'a str],
    pub limit: usize,
    pub scope: &'a Scope,
}

/// One word of the input, or one run of a script without spaces.
#[derive(Clone, Debug)]
pub struct TypedWord {
    /// Folded, with its accents.
    pub text: Box<str>,
    /// Without them, as the fields index it.
    pub bare: SmallVec<[Box<str>; 1]>,
    /// What parts it from the word before.
    pub gap: Box<str>,
    /// Whether it is such a run.
    pub is_unspaced: bool,
}

impl TypedWord {
    /// The typos that it may have, if one takes a word of `lengths[0]` letters and two of `lengths[1]`.
    /// A number has none, as another number is no correction.
    pub fn most_typos(&self, lengths: [usize; 2]) -> u8 {
        let is_spelled = !self.is_unspaced && self.text.contains(char::is_alphabetic);
        lengths.iter().filter(|&&length| is_spelled && self.text.chars().count() >= length).count() as u8
    }

    /// The words that are within `typos` of it, or with `is_prefix` whose beginnings are.
    pub fn patterns(&self, typos: u8, is_prefix: bool) -> Vec<Pattern> {
        let pattern = |bare: &str| match Near::new(bare, typos, is_prefix) {
            Some(near) => Pattern::Near(near.into()),
            None if is_prefix => Pattern::Prefix(bare.into()),
            None => Pattern::Word(bare.into(), 0),
        };
        self.bare.iter().map(|bare| pattern(bare)).collect()
    }
}

/// Which words a probe counts.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Their members, and the accented forms of those.
    pub patterns: Vec<Pattern>,
    /// The fewest typos of a member must be among these.
    pub typos: RangeInclusive<u8>,
    /// So many of the commonest will do. None for all.
    pub depth: Option<usize>,
}

impl Wanted {
    /// All of these words.
    pub fn listed(words: impl IntoIterator<Item = Box<str>>) -> Self {
        Self {
            patterns: words.into_iter().map(|word| Pattern::Word(word, 0)).collect(),
            typos: 0..=0,
            depth: None,
        }
    }
}

/// Asks in how many of some documents each of some words stands.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The documents.
    pub within: Arc<Condition>,
    /// Where the words are looked for.
    pub fields: SmallVec<[FieldId; 4]>,
    /// The words.
    pub wanted: Wanted,
    /// Other words, of which it asks only whether any is also written with accents.
    pub watched: Vec<Box<str>>,
}

impl Probe {
    /// Whether one piece of its work could take longer than a reactor may be kept.
    pub fn is_heavy(&self) -> bool {
        let Wanted { patterns, typos, depth } = &self.wanted;
        let of_words: usize = patterns.iter().map(|pattern| pattern.weight(*typos.end())).sum();
        *depth > Some(MAX_LIGHT_DEPTH)
            || self.within.weight() + of_words + self.fields.len() > Plan::MAX_LIGHT_WEIGHT
    }
}

/// A request that has been read.
pub struct Input<'a> {
    schema: &'a Schema,
    /// Those of `query_by` that the caller may be shown.
    pub fields: Vec<&'a Field>,
    /// None if there are no fields.
    pub words: Vec<TypedWord>,
    /// The request's own filter.
    pub filter: Condition,
}

impl<'a> Input<'a> {
    /// Checks a request, and cuts its text as the first of its fields would.
    pub fn read(
        request: &SuggestRequest<'_>,
        names: Names<'a>,
        tokenizer: &mut Tokenizer,
    ) -> Result<Self, QueryError> {
        let q = request.q;
        QueryError::check_limit(q.len(), MAX_INPUT_BYTES, "The number of bytes in `q`")?;
        QueryError::check_limit(request.limit, MAX_SUGGESTIONS, "`limit`")?;
        let (mut fields, shown) = (text_fields(request.query_by, names)?, names.shown());
        fields.retain(|field| !shown.hides(&field.name));
        let filter = parse_filters(request.filter_by, names, tokenizer)?.unwrap_or(Condition::ALL);
        let words = fields.first().map(|first| cut(q, first, tokenizer)).unwrap_or_default();
        QueryError::check_limit(words.len(), MAX_INPUT_WORDS, "The number of words in `q`")?;
        Ok(Self { schema: names.schema, fields, words, filter })
    }

    /// Whether a search for `text` looks for just its words, as they stand, in every field.
    pub fn is_literal(&self, text: &str) -> bool {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b' ')
            && self.fields.iter().all(|field| !field.word_rules.stems())
    }

    /// What a search for `text` finds, with no prefix and no typos.
    pub fn holding(&self, text: &str, tokenizer: &mut Tokenizer) -> Result<Condition, QueryError> {
        if self.is_literal(text) {
            let in_field = |word: &str, field: &Field| {
                Condition::Words(Words { field: field.id, words: [word.into()].into(), slop: 0 })
            };
            let anywhere = |word| Condition::or(self.fields.iter().map(|field| in_field(word, field)));
            return Ok(Condition::and(text.split_whitespace().map(anywhere)));
        }
        let query_by = &self.fields.iter().map(|field| &*field.name).collect::<Vec<_>>().join(",");
        let options = TextOptions { query_by, prefix: "false", num_typos: "0", ..TextOptions::default() };
        let request = SearchRequest { q: text, text: options, ..SearchRequest::default() };
        Ok(Search::new(&request, self.schema, &(), tokenizer)?.matching())
    }

    /// The documents with a word that `word` may stand for.
    pub fn resembling(
        &self,
        word: &TypedWord,
        (typos, is_prefix): (u8, bool),
        tokenizer: &mut Tokenizer,
    ) -> Result<Condition, QueryError> {
        let near =
            self.fields.iter().map(|field| Condition::Terms(field.id, word.patterns(typos, is_prefix)));
        let exact =
            (!self.is_literal(&word.text)).then(|| self.holding(&word.text, tokenizer)).transpose()?;
        Ok(Condition::or(near.chain(exact)))
    }

    /// The beginning of the input, with `texts` in place of its words.
    pub fn spell<'t>(&self, texts: impl IntoIterator<Item = &'t str>) -> String {
        self.words.iter().zip(texts).flat_map(|(word, text)| [&*word.gap, text]).collect()
    }
}

fn cut(q: &str, field: &Field, tokenizer: &mut Tokenizer) -> Vec<TypedWord> {
    let (mut words, mut end) = (Vec::<TypedWord>::new(), 0);
    tokenizer.tokenize(&field.word_rules, q, |token| {
        if token.is_joined {
            return;
        }
        let gap = &q[std::mem::replace(&mut end, token.source.end)..token.source.start];
        let text = token.accented.unwrap_or(token.written());
        if let Some(run) = words.last_mut().filter(|_| token.continues_run) {
            (run.text, run.is_unspaced) = ([&run.text, text].concat().into(), true);
            return;
        }
        // Punctuation inside a word is kept, but a search would take a quote for an operator.
        let is_parted = gap.contains(|between: char| between.is_whitespace() || between == '"');
        let gap = if words.is_empty() {
            ""
        } else if is_parted {
            " "
        } else {
            gap
        };
        let mut bare: SmallVec<_> =
            [token.written().into(), strip_accents(text).into()].into_iter().collect();
        bare.dedup();
        words.push(TypedWord {
            text: text.into(),
            bare,
            gap: gap.into(),
            is_unspaced: text.contains(is_unspaced),
        });
    });
    words
}
