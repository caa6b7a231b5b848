//! Reads the plain syntax: words, `"phrases"`, and either with a leading `-` to exclude it.
//!
//! Each field cuts the text by its own rules. Fields that cut it alike share the words.

use std::ops::Range;

use smallvec::SmallVec;

use super::fields::{SearchedField, SearchedFields};
use super::spans::{Span, SpanKind};
use super::{Item, QueryWord, TextQuery, Variants};
use crate::query::condition::Condition;
use crate::query::error::QueryError;
use crate::query::request::TextOptions;
use crate::text::{Near, Pattern, Token, Tokenizer, WordRules, word_starts};

/// The most words in `q`.
const MAX_WORDS: usize = 512;
/// The most words in `q`, each counted once for each searched field.
const MAX_FIELD_WORDS: usize = 4096;

/// How loosely a piece of text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// As one phrase.
    Phrase,
    /// As words, with no variants.
    Exact,
    /// The same, for a text made by joining or splitting what was typed.
    Respaced,
    /// As words that may have typos.
    Loose,
    /// The same, and the last word may be unfinished.
    Last,
}

struct Typed<'a> {
    text: &'a str,
    is_quoted: bool,
    is_excluded: bool,
}

fn split(query: &str, minus_excludes: bool) -> impl Iterator<Item = Typed<'_>> {
    let mut rest = query;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let after_minus = rest.strip_prefix('-').filter(|_| minus_excludes);
        let start = after_minus.unwrap_or(rest);
        let phrase = start.strip_prefix('"').and_then(|inside| inside.split_once('"'));
        let (text, after) =
            phrase.unwrap_or_else(|| start.split_once(char::is_whitespace).unwrap_or((start, "")));
        let typed = Typed { text, is_quoted: phrase.is_some(), is_excluded: after_minus.is_some() };
        (!std::mem::replace(&mut rest, after).is_empty()).then_some(typed)
    })
}

/// What `query` asks for, without its exclusions.
pub(super) fn spans(query: &str, minus_excludes: bool) -> Vec<Span> {
    let wanted = split(query, minus_excludes).filter(|typed| !typed.is_excluded);
    let kind = |typed: &Typed<'_>| if typed.is_quoted { SpanKind::Phrase } else { SpanKind::Word };
    wanted.map(|typed| Span::new(query, typed.text, kind(&typed))).collect()
}

/// One word as one field cuts it.
#[derive(Clone)]
struct Piece {
    source: Range<usize>,
    continues_run: bool,
    text: Box<str>,
    variants: Variants,
}

type Pieces = SmallVec<[Piece; 1]>;
/// Where in a text each piece stands.
type Sources = SmallVec<[Range<usize>; 1]>;

/// Builds a [`TextQuery`].
pub(super) struct Reader<'a> {
    pub fields: SearchedFields<'a>,
    pub options: &'a TextOptions<'a>,
    pub tokenizer: &'a mut Tokenizer,
    pub query: TextQuery,
    /// Whether a word has been left out as a stopword.
    pub has_stopwords: bool,
    words_read: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        fields: SearchedFields<'a>,
        options: &'a TextOptions<'a>,
        tokenizer: &'a mut Tokenizer,
    ) -> Self {
        let query = TextQuery {
            fields: fields.iter().map(|searched| (searched.field.id, searched.weight)).collect(),
            demotes_synonyms: options.lexicon.options.demote_synonym_match,
            ..TextQuery::default()
        };
        Self { fields, options, tokenizer, query, has_stopwords: false, words_read: 0 }
    }

    /// Reads `q`, and returns the condition that nothing excluded is there.
    pub fn read(&mut self, q: &str) -> Result<Condition, QueryError> {
        let minus_excludes = self.fields.iter().all(|searched| !searched.field.word_rules.indexes('-'));
        let mut exclusions = Vec::new();
        for typed in split(q, minus_excludes).filter(|typed| typed.is_excluded) {
            let cuts = self.cut(typed.text, Style::Phrase, 0..self.fields.len(), None)?;
            exclusions.push(Condition::or(cuts.into_iter().map(|cut| self.query.held(cut))).negated());
            self.query.words.clear();
        }
        self.add_items(split(q, minus_excludes).filter(|typed| !typed.is_excluded))?;
        Ok(Condition::and(exclusions))
    }

    /// Reads a text in which nothing is an operator.
    pub fn read_loose(&mut self, text: &str) -> Result<(), QueryError> {
        self.add_items(text.split_whitespace().map(|text| Typed {
            text,
            is_quoted: false,
            is_excluded: false,
        }))
    }

    fn add_items<'q>(&mut self, typed: impl Iterator<Item = Typed<'q>>) -> Result<(), QueryError> {
        let mut pieces: SmallVec<[(&str, bool); 4]> = SmallVec::new();
        for Typed { text, is_quoted, .. } in typed {
            if is_quoted || text.is_ascii() || self.options.pre_segmented_query {
                pieces.push((text, is_quoted));
            } else {
                pieces.extend(self.segments(text).into_iter().map(|segment| (segment, false)));
            }
        }
        let has_letter = |text: &str| text.chars().any(|c| !c.is_ascii_punctuation());
        let last = pieces.iter().rposition(|(text, _)| has_letter(text)).unwrap_or(0);
        let mut items_before: SmallVec<[usize; 8]> = SmallVec::new();
        for (at, &(text, is_quoted)) in pieces.iter().enumerate() {
            items_before.push(self.query.items.len());
            if !is_quoted && self.drops_as_stopword(text) {
                continue;
            }
            let style = if is_quoted {
                Style::Phrase
            } else if at == last {
                Style::Last
            } else {
                Style::Loose
            };
            let cuts = self.cut(text, style, 0..self.fields.len(), Some(self.query.items.len()))?;
            if !cuts.is_empty() {
                self.query.items.push(Item { text: text.into(), cuts, is_quoted });
            }
        }
        if !self.options.lexicon.synonyms.is_empty() {
            items_before.push(self.query.items.len());
            let loose: SmallVec<[_; 8]> =
                pieces.iter().map(|&(text, is_quoted)| (!is_quoted).then_some(text)).collect();
            self.add_synonyms(&loose, &items_before);
        }
        Ok(())
    }

    pub fn drops_as_stopword(&mut self, text: &str) -> bool {
        let rules = self.fields.first().map(|searched| &searched.field.word_rules);
        let is_stopword = rules.is_some_and(|rules| self.options.lexicon.stops(text, rules, self.tokenizer));
        self.has_stopwords |= is_stopword;
        is_stopword
    }

    /// Parts a text in a script without spaces into its words. The index has every character, so
    /// each word is then found as a phrase, however the document would have been parted.
    fn segments<'q>(&mut self, text: &'q str) -> Vec<&'q str> {
        let mut runs = Vec::new();
        self.tokenizer.tokenize(&WordRules::default(), text, |token| {
            runs.extend(token.continues_run.then_some(token.source.start))
        });
        if runs.is_empty() {
            return vec![text];
        }
        let is_inner = |at: &usize| {
            text[..*at].ends_with(|c: char| !c.is_ascii()) || text[*at..].starts_with(|c: char| !c.is_ascii())
        };
        let mut start = 0;
        let ends = word_starts(text).into_iter().filter(is_inner).chain([text.len()]);
        ends.map(|end| &text[std::mem::replace(&mut start, end)..end])
            .filter(|segment| !segment.is_empty())
            .collect()
    }

    /// The number of words that one of the fields makes of `text`.
    pub fn count_words(&mut self, text: &str, field: usize) -> usize {
        self.pieces(text, Style::Exact, self.fields[field]).0.len()
    }

    /// Adds the words of each way in which `fields` cut `text`, and returns their ranges.
    pub fn cut(
        &mut self,
        text: &str,
        style: Style,
        fields: impl IntoIterator<Item = usize>,
        item: Option<usize>,
    ) -> Result<SmallVec<[Range<usize>; 2]>, QueryError> {
        let mut cuts: SmallVec<[(Range<usize>, Sources); 2]> = SmallVec::new();
        for field in fields {
            let (parts, joined) = self.pieces(text, style, self.fields[field]);
            for pieces in [parts, joined].into_iter().filter(|pieces| !pieces.is_empty()) {
                let sources: SmallVec<_> = pieces.iter().map(|piece| piece.source.clone()).collect();
                let known = cuts.iter().find(|(_, known)| *known == sources).map(|(words, _)| words.clone());
                let words = match known {
                    Some(words) => words,
                    None => {
                        let words = self.add_words(&pieces, style, item)?;
                        cuts.push((words.clone(), sources));
                        words
                    }
                };
                for (word, piece) in self.query.words[words].iter_mut().zip(pieces) {
                    word.fields.resize_with(field, Variants::default);
                    word.fields.push(piece.variants);
                }
            }
        }
        Ok(cuts.into_iter().map(|(words, _)| words).collect())
    }

    /// Counts so many more words against the limits.
    pub fn admit_words(&mut self, count: usize) -> Result<(), QueryError> {
        self.words_read += count;
        QueryError::check_limit(self.words_read, MAX_WORDS, "The number of words in `q`")?;
        let what = "The number of words in `q` times the number of fields in `query_by`";
        QueryError::check_limit(self.words_read * self.fields.len(), MAX_FIELD_WORDS, what)
    }

    fn add_words(
        &mut self,
        pieces: &[Piece],
        style: Style,
        item: Option<usize>,
    ) -> Result<Range<usize>, QueryError> {
        let is_counted = item.is_some() || matches!(style, Style::Phrase | Style::Respaced);
        self.admit_words(if is_counted { pieces.len() } else { 0 })?;
        let words = &mut self.query.words;
        let first = words.len();
        for run in pieces.chunk_by(|_, next| style == Style::Phrase || next.continues_run) {
            let phrase =
                (run.len() > 1 || style == Style::Phrase).then(|| words.len()..words.len() + run.len());
            words.extend(run.iter().map(|piece| QueryWord {
                text: piece.text.clone(),
                fields: SmallVec::new(),
                phrase: phrase.clone(),
                split: (style == Style::Respaced).then_some(first..first + pieces.len()),
                item,
            }));
        }
        Ok(first..words.len())
    }

    /// The words of `text`; and, if some are parted only by punctuation, the words with those joined.
    fn pieces(&mut self, text: &str, style: Style, searched: SearchedField<'_>) -> (Pieces, Pieces) {
        let (mut parts, mut joined) = (Pieces::new(), Pieces::new());
        let is_unfinished = |token: &Token<'_>| {
            style == Style::Last
                && searched.is_prefix
                && !text[token.source.end..].contains(char::is_alphanumeric)
        };
        self.tokenizer.tokenize(&searched.field.word_rules, text, |token| {
            let variants = match style {
                Style::Phrase | Style::Exact | Style::Respaced => Variants {
                    term: Some(token.word.into()),
                    patterns: [Pattern::Word(token.word.into(), 0)].into(),
                },
                _ => variants(
                    &token,
                    is_unfinished(&token),
                    searched.typos.min(typos_for(token.written(), self.options)),
                ),
            };
            let piece = Piece {
                text: token.written().into(),
                variants,
                continues_run: token.continues_run,
                source: token.source,
            };
            if token.is_joined {
                if joined.is_empty() {
                    joined = parts.clone();
                }
                joined.retain(|part| part.source.start < piece.source.start);
                joined.push(piece);
            } else {
                joined.extend((!joined.is_empty()).then(|| piece.clone()));
                parts.push(piece);
            }
        });
        (parts, joined)
    }
}

fn typos_for(word: &str, options: &TextOptions<'_>) -> u8 {
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    let is_code = !is_number && word.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_punctuation());
    if (is_number && !options.enable_typos_for_numerical_tokens)
        || (is_code && !options.enable_typos_for_alpha_numerical_tokens)
    {
        return 0;
    }
    match word.chars().count() {
        length if length < options.min_len_1typo => 0,
        length if length < options.min_len_2typo => 1,
        _ => 2,
    }
}

/// The word as typed costs nothing. Without its accents, or as a stem, it costs what a completion does.
fn variants(token: &Token<'_>, is_prefix: bool, typos: u8) -> Variants {
    let forms = token.accented.into_iter().chain(token.unstemmed).chain([token.word]);
    let mut patterns: SmallVec<_> =
        forms.enumerate().map(|(at, form)| Pattern::Word(form.into(), u8::from(at > 0))).collect();
    patterns.extend(is_prefix.then(|| Pattern::Prefix(token.written().into())));
    let near = Near::new(token.written(), typos, is_prefix).map(Near::sparing_short_words);
    patterns.extend(near.map(|near| Pattern::Near(near.into())));
    Variants { term: Some(token.word.into()), patterns }
}
