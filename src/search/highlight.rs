//! Marks a query's words in a text, and cuts a snippet around the best of them.
//!
//! The text is cut into words again, so the index needs no offsets.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::tiered::{Window, best_window};
use crate::query::{QueryWord, TextQuery};
use crate::ranges::coalesce;
use crate::schema::FieldId;
use crate::text::{Pattern, Token, Tokenizer, WordRules, typed_end};

/// A mistyped beginning marks its whole word if that, with any punctuation after it, is at most this
/// much longer.
const MARKED_OVERRUN_CHARS: usize = 2;
/// A text is short if its length is under this for each word of the snippet threshold.
const SHORT_LENGTH_PER_WORD: usize = 6;

/// How marks and snippets look.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct SnippetOptions {
    pub start_tag: Cow<'static, str>,
    pub end_tag: Cow<'static, str>,
    pub snippet_threshold: usize,
    pub affix_num_tokens: usize,
    /// Whether the text around the tags is escaped for HTML.
    pub escapes_html: bool,
}

impl Default for SnippetOptions {
    fn default() -> Self {
        Self {
            start_tag: "<mark>".into(),
            end_tag: "</mark>".into(),
            snippet_threshold: 30,
            affix_num_tokens: 4,
            escapes_html: false,
        }
    }
}

impl SnippetOptions {
    /// `text` as it stands between tags.
    pub fn escaped<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.escapes_html { html_escape::encode_quoted_attribute(text) } else { text.into() }
    }
}

#[derive(Clone, Debug)]
struct Match {
    word: usize,
    /// Its word's bit in a set of words.
    slot: u8,
    typos: u8,
    position: u32,
    is_in_phrase: bool,
    /// The document's whole word.
    source: Range<usize>,
    /// Where the mark ends.
    end: usize,
}

/// A word that was typed twice counts once, or its one match would outweigh any other.
fn slot_of(words: &[QueryWord], word: usize) -> u8 {
    const SLOTS: usize = u128::BITS as usize;
    let first = words[..word.min(SLOTS)].iter().position(|other| other.text == words[word].text);
    first.unwrap_or(word % SLOTS) as u8
}

fn slots<'m>(matches: impl IntoIterator<Item = &'m Match>) -> u128 {
    matches.into_iter().fold(0, |slots, found| slots | 1 << found.slot)
}

/// Typesense measures a text in bytes if it begins in ASCII, and otherwise in characters.
fn is_short(text: &str, options: &SnippetOptions) -> bool {
    let long = options.snippet_threshold.saturating_mul(SHORT_LENGTH_PER_WORD);
    text.len() < long || (!text.starts_with(|c: char| c.is_ascii()) && text.chars().take(long).count() < long)
}

/// The query's words in one text.
#[derive(Clone, Debug, Default)]
pub struct Marked {
    /// By position.
    matches: Vec<Match>,
    /// Each of the text's words.
    words: Vec<Range<u32>>,
}

/// A piece of a text with its marks.
#[derive(Debug)]
pub struct Snippet<'t> {
    /// With tags.
    pub text: String,
    /// What stands between each pair of tags.
    pub matched: Vec<&'t str>,
}

/// Finds one query's words in the texts of one document after another.
pub struct Highlighter<'a> {
    query: &'a TextQuery,
    /// The words that are looked for, each with the typos that it may have.
    wanted: Vec<(usize, u8)>,
    /// For each word, the fewest typos with which the current document has it.
    least_typos: Vec<u8>,
    /// If so, an unfinished word marks only as much as was typed, even with a typo.
    is_for_facets: bool,
    tokenizer: &'a mut Tokenizer,
}

/// The cheapest way in which a token is a word of the query.
#[inline]
fn cheapest<'p>(patterns: &'p [Pattern], token: &Token<'_>, typos: u8) -> Option<(u8, &'p Pattern)> {
    let mut best: Option<(u8, &Pattern)> = None;
    for pattern in patterns {
        let cost = token.other_forms().fold(pattern.cost(token.word, typos), |cost, form| {
            cost.into_iter().chain(pattern.cost(form, typos)).min()
        });
        if let Some(cost) = cost.filter(|&cost| best.is_none_or(|(least, _)| cost < least)) {
            best = Some((cost, pattern));
        }
    }
    best
}

impl<'a> Highlighter<'a> {
    /// `allowed` has, for each word, its typos or none if it is not looked for.
    pub fn new(query: &'a TextQuery, allowed: Vec<Option<u8>>, tokenizer: &'a mut Tokenizer) -> Self {
        let wanted =
            allowed.into_iter().enumerate().filter_map(|(word, typos)| Some((word, typos?))).collect();
        Self { query, wanted, least_typos: vec![u8::MAX; query.words.len()], is_for_facets: false, tokenizer }
    }

    /// For a `facet_query`. It looks for nothing until [`Self::allow_everywhere`].
    pub(super) fn for_facets(query: &'a TextQuery, tokenizer: &'a mut Tokenizer) -> Self {
        Self { is_for_facets: true, ..Self::new(query, Vec::new(), tokenizer) }
    }

    pub(super) fn allow_everywhere(&mut self, typos: u8) {
        self.wanted = (0..self.query.words.len()).map(|word| (word, typos)).collect();
    }

    /// Starts on another document.
    pub fn begin_document(&mut self) {
        self.least_typos.fill(u8::MAX);
    }

    /// Finds the words in one of the document's texts. A field that was not searched is taken for the first.
    pub fn scan(&mut self, field: Option<FieldId>, rules: &WordRules, text: &str) -> Marked {
        let at = self.query.fields.iter().position(|(own, _)| Some(*own) == field).unwrap_or(0);
        let mut marked = Marked { matches: Vec::new(), words: Vec::with_capacity(text.len() / 5) };
        self.tokenizer.tokenize(rules, text, |token| {
            marked
                .words
                .extend((!token.is_joined).then_some(token.source.start as u32..token.source.end as u32));
            for &(word, typos) in &self.wanted {
                let Some((cost, pattern)) = cheapest(self.query.words[word].patterns(at), &token, typos)
                else {
                    continue;
                };
                let is_begun = |found: &Match| found.source == token.source && found.typos == 0;
                let typed = match pattern {
                    Pattern::Infix(..) if marked.matches.last().is_some_and(is_begun) => continue,
                    Pattern::Prefix(start) => Some(start.chars().count()),
                    Pattern::Near(near) if self.is_for_facets && near.is_prefix() => Some(near.typed_chars()),
                    Pattern::Near(near) if cost % 2 == 1 => Some(near.typed_chars()).filter(|typed| {
                        let after = text[token.source.end..].bytes().take(MARKED_OVERRUN_CHARS + 1);
                        let punctuation = after.take_while(u8::is_ascii_punctuation).count();
                        token.written().chars().count() + punctuation > typed + MARKED_OVERRUN_CHARS
                    }),
                    _ => None,
                };
                let source = token.source.clone();
                let end = typed.map_or(source.end, |typed| {
                    source.start + typed_end(rules, &text[source.clone()], typed)
                });
                marked.matches.push(Match {
                    word,
                    slot: slot_of(&self.query.words, word),
                    typos: cost / 2,
                    position: marked.words.len().max(1) as u32 - 1,
                    is_in_phrase: self.query.words[word].phrase.is_some(),
                    source,
                    end,
                });
            }
        });
        marked.keep_whole_phrases(&self.query.words);
        marked
            .matches
            .iter()
            .for_each(|found| self.least_typos[found.word] = self.least_typos[found.word].min(found.typos));
        marked
    }

    /// Once all of the document has been scanned, drops the matches with more typos than it needs, and
    /// each half of a split word whose other half it lacks.
    pub fn settle(&self, marked: &mut Marked) {
        let has_all = |mut words: Range<usize>| words.all(|word| self.least_typos[word] != u8::MAX);
        marked.matches.retain(|found| {
            found.typos == self.least_typos[found.word]
                && self.query.words[found.word].split.clone().is_none_or(has_all)
        });
    }

    /// Each mistyped word of the query that `marked` has, and what it was taken for.
    pub fn corrections<'t>(
        &self,
        marked: &Marked,
        text: &'t str,
    ) -> impl Iterator<Item = (&'a str, &'t str)> {
        let words = &self.query.words;
        let mistyped =
            marked.matches.iter().filter(move |found| found.typos > 0 && words[found.word].item.is_some());
        mistyped.map(move |found| (&*words[found.word].text, &text[found.source.clone()]))
    }

    /// Whether `text` has some cut of every item.
    pub(super) fn has_every_item(&mut self, rules: &WordRules, text: &str) -> bool {
        self.begin_document();
        self.scan(None, rules, text);
        self.query
            .items
            .iter()
            .all(|item| item.cuts.iter().any(|cut| cut.clone().all(|word| self.least_typos[word] != u8::MAX)))
    }

    /// All of a text that stands alone, with its marks.
    pub(super) fn mark_whole(&mut self, rules: &WordRules, text: &str, options: &SnippetOptions) -> String {
        self.begin_document();
        let mut marked = self.scan(None, rules, text);
        self.settle(&mut marked);
        marked.whole(text, options).text
    }
}

impl Marked {
    /// Whether nothing matched.
    pub fn is_empty(&self) -> bool {
        self.matches.is_empty()
    }

    /// A word of a phrase counts only where all of the phrase stands.
    fn keep_whole_phrases(&mut self, words: &[QueryWord]) {
        if self.matches.iter().all(|found| words[found.word].phrase.is_none()) {
            return;
        }
        let standing: foldhash::HashSet<_> =
            self.matches.iter().map(|found| (found.word, found.position as usize)).collect();
        self.matches.retain(|found| {
            let stands = |word: usize| {
                standing.contains(&(word, (found.position as usize + word).wrapping_sub(found.word)))
            };
            words[found.word].phrase.clone().is_none_or(|mut phrase| phrase.all(stands))
        });
    }

    fn places(&self) -> Vec<(u32, u8)> {
        self.matches.iter().map(|found| (found.position, found.slot)).collect()
    }

    fn window(&self) -> Option<Window> {
        best_window(&self.places(), slots(&self.matches).count_ones())
    }

    /// Greater for a better match. As in Typesense, typos and completions do not count against it.
    pub fn quality(&self) -> impl Ord + use<> {
        let (places, words_anywhere) = (self.places(), slots(&self.matches).count_ones());
        best_window(&places, words_anywhere).map(|window @ Window { words, first, last, .. }| {
            let is_exact = words as usize == self.words.len();
            let completion = window.completion(&places).filter(|_| words_anywhere > 1);
            (words, words_anywhere, Reverse(last - first), is_exact, Reverse(completion))
        })
    }

    /// All of the text.
    pub fn whole<'t>(&self, text: &'t str, options: &SnippetOptions) -> Snippet<'t> {
        self.cut(text, 0..text.len(), options, |_| true)
    }

    /// All of a text of few words, or of another the words around the best window. Unless it
    /// `marks_all`, a long text has marks only from that window on, on the words that it holds.
    pub fn snippet<'t>(&self, text: &'t str, options: &SnippetOptions, marks_all: bool) -> Snippet<'t> {
        let is_cut = self.words.len() > options.snippet_threshold;
        let marks_all = marks_all || is_short(text, options);
        let Some(window) = (is_cut || !marks_all).then(|| self.window()).flatten() else {
            return self.whole(text, options);
        };
        let held =
            slots(self.matches.iter().filter(|found| (window.first..=window.last).contains(&found.position)));
        let is_marked = |found: &Match| {
            marks_all || found.is_in_phrase || (found.position >= window.first && held >> found.slot & 1 == 1)
        };
        let bytes = if is_cut { self.around(&window, text, options) } else { 0..text.len() };
        self.cut(text, bytes, options, is_marked)
    }

    /// The bytes of a window and of the words on each side of it.
    fn around(&self, window: &Window, text: &str, options: &SnippetOptions) -> Range<usize> {
        let first = (window.first as usize).saturating_sub(options.affix_num_tokens);
        let last = (window.last as usize).saturating_add(options.affix_num_tokens);
        let mut start = if first == 0 { 0 } else { self.words[first].start as usize };
        let mut end = if last.saturating_add(1) >= self.words.len() {
            text.len()
        } else {
            self.words[last].end as usize
        };
        // A joined word is not cut in two.
        for Match { source, .. } in &self.matches {
            if source.start < end && start < source.end {
                (start, end) = (start.min(source.start), end.max(source.end));
            }
        }
        start..end
    }

    fn cut<'t>(
        &self,
        text: &'t str,
        bytes: Range<usize>,
        options: &SnippetOptions,
        is_marked: impl Fn(&Match) -> bool,
    ) -> Snippet<'t> {
        let within =
            self.matches.iter().filter(|found| bytes.start <= found.source.start && found.end <= bytes.end);
        let mut marks: Vec<_> =
            within.filter(|found| is_marked(found)).map(|found| found.source.start..found.end).collect();
        let kept = coalesce(&mut marks);
        marks.truncate(kept);
        let (mut tagged, mut done) = (String::with_capacity(bytes.len() + 16 * marks.len()), bytes.start);
        for mark in &marks {
            let (before, inside) =
                (&text[std::mem::replace(&mut done, mark.end)..mark.start], &text[mark.clone()]);
            tagged.extend([
                &*options.escaped(before),
                &options.start_tag,
                &options.escaped(inside),
                &options.end_tag,
            ]);
        }
        tagged.push_str(&options.escaped(&text[done..bytes.end]));
        Snippet { text: tagged, matched: marks.into_iter().map(|mark| &text[mark]).collect() }
    }
}
