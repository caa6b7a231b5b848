//! Reads `syntax=advanced`.
//!
//! ```text
//! query   = clause { ["AND" | "OR"] clause }        AND binds tighter; with neither, `match` decides
//! clause  = { "+" | "-" | "!" | "NOT" } [field ":"] operand ["^" boost]
//! operand = "(" query ")" | word ["~" [typos]] | '"' words '"' ["~" slop] | ("[" | "{") low "TO" high ("]" | "}")
//! ```

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use super::fields::{SearchedField, When};
use super::plain::{Reader, Style};
use super::spans::{Span, SpanKind};
use super::{QueryWord, Reading, TextQuery, Tiered, Variants, bm25};
use crate::query::condition::{Condition, Words};
use crate::query::error::QueryError;
use crate::query::filter::{Operator, encode_number, number_range};
use crate::query::lists::finite;
use crate::query::names::Names;
use crate::query::plan::Plan;
use crate::query::request::{MatchMode, Ranking};
use crate::schema::value::append_string_key;
use crate::schema::{Field, Scalar};
use crate::text::{Glob, MAX_TYPOS, Near, Pattern, fold_case, fold_word};

const MAX_DEPTH: usize = 32;
const MAX_CLAUSES: usize = 512;
/// Less than the gap between an array's elements.
const MAX_SLOP: u32 = 100;
const MAX_BOOST: f64 = 1e6;

#[derive(Debug)]
enum Node<'q> {
    Group(Vec<Clause<'q>>),
    /// With its escapes, and the number after a `~`.
    Word(&'q str, Option<u32>),
    Phrase(&'q str, u32),
    Range(Bound<&'q str>, Bound<&'q str>),
}

#[derive(Debug)]
struct Clause<'q> {
    /// The query from its start on, for errors.
    at: &'q str,
    /// The operator before it.
    joiner: Option<MatchMode>,
    is_required: bool,
    is_negated: bool,
    field: Option<&'q str>,
    node: Node<'q>,
    boost: f64,
}

struct Parser<'q> {
    whole: &'q str,
    rest: &'q str,
    clauses: usize,
}

impl<'q> Parser<'q> {
    fn error(&self, problem: &str) -> QueryError {
        QueryError::syntax("q", self.whole, self.rest, problem)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|after| self.rest = after).is_some()
    }

    fn keyword(&mut self, word: &str) -> bool {
        self.rest = self.rest.trim_start();
        let is_whole = |after: &str| {
            after.is_empty() || after.starts_with(|c: char| c.is_whitespace() || "(\"".contains(c))
        };
        self.rest.strip_prefix(word).is_some_and(is_whole) && self.eat(word)
    }

    /// The text up to white space or one of `stops`. A backslash protects the next character.
    fn bare(&mut self, stops: &str) -> &'q str {
        let mut is_escaped = false;
        let ends = |c: char| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = c == '\\';
                c.is_whitespace() || stops.contains(c)
            }
        };
        let (text, after) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = after;
        text
    }

    fn group(&mut self, depth: usize) -> Result<Vec<Clause<'q>>, QueryError> {
        QueryError::check_limit(depth, MAX_DEPTH, "The nesting of `q`")?;
        let mut clauses = Vec::new();
        loop {
            let joiners = [
                ("AND", MatchMode::All),
                ("&&", MatchMode::All),
                ("OR", MatchMode::Any),
                ("||", MatchMode::Any),
            ];
            let joiner = joiners
                .into_iter()
                .find(|(word, _)| !clauses.is_empty() && self.keyword(word))
                .map(|(_, mode)| mode);
            self.rest = self.rest.trim_start();
            if joiner.is_none() && !clauses.is_empty() && (self.rest.is_empty() || self.rest.starts_with(')'))
            {
                return Ok(clauses);
            }
            clauses.push(self.clause(joiner, depth)?);
        }
    }

    fn clause(&mut self, joiner: Option<MatchMode>, depth: usize) -> Result<Clause<'q>, QueryError> {
        self.clauses += 1;
        QueryError::check_limit(self.clauses, MAX_CLAUSES, "The number of clauses in `q`")?;
        let (is_required, mut is_negated) = (self.eat("+"), false);
        while self.keyword("NOT") || self.eat("-") || self.eat("!") {
            is_negated = !is_negated;
        }
        let at = self.rest;
        let field = Some(self.bare(":()\"[{^~")).filter(|name| !name.is_empty() && self.eat(":"));
        self.rest = if field.is_some() { self.rest } else { at };
        let node = self.operand(depth)?;
        let boost = if self.eat("^") { finite(self.bare(")")) } else { Some(1.0) };
        let boost = boost
            .filter(|boost| (0.0..=MAX_BOOST).contains(boost))
            .ok_or_else(|| self.error("expected a boost from 0 to 1000000 after `^`"))?;
        Ok(Clause { at, joiner, is_required, is_negated, field, node, boost })
    }

    /// The number after a `~`, if there is one.
    fn distance(&mut self, default: u32, most: u32) -> Result<Option<u32>, QueryError> {
        if !self.eat("~") {
            return Ok(None);
        }
        let number = Some(self.bare(")^")).filter(|text| !text.is_empty()).map_or(Ok(default), str::parse);
        number
            .ok()
            .filter(|&number| number <= most)
            .map(Some)
            .ok_or_else(|| self.error(&format!("expected 0 to {most} after `~`")))
    }

    fn operand(&mut self, depth: usize) -> Result<Node<'q>, QueryError> {
        if self.eat("(") {
            let group = self.group(depth + 1)?;
            return if self.eat(")") { Ok(Node::Group(group)) } else { Err(self.error("expected `)`")) };
        }
        if let Some(inside) = self.rest.strip_prefix('"') {
            let (text, after) =
                inside.split_once('"').ok_or_else(|| self.error("this quote is never closed"))?;
            self.rest = after;
            return Ok(Node::Phrase(text, self.distance(0, MAX_SLOP)?.unwrap_or(0)));
        }
        if let Some(opener) = ["[", "{"].into_iter().find(|opener| self.eat(opener)) {
            let low = self.range_end()?;
            if !self.keyword("TO") {
                return Err(self.error("expected `TO`"));
            }
            let high = self.range_end()?;
            let closer = ["]", "}"]
                .into_iter()
                .find(|closer| self.eat(closer))
                .ok_or_else(|| self.error("expected `]` or `}`"))?;
            let bound = |text, bracket| {
                if text == "*" {
                    Unbounded
                } else if "[]".contains(bracket) {
                    Included(text)
                } else {
                    Excluded(text)
                }
            };
            return Ok(Node::Range(bound(low, opener), bound(high, closer)));
        }
        let start = self.rest;
        match self.bare("()\"^~") {
            "" | "AND" | "OR" | "&&" | "||" => {
                Err(QueryError::syntax("q", self.whole, start, "expected a word, a phrase, a range or `(`"))
            }
            word => Ok(Node::Word(word, self.distance(MAX_TYPOS.into(), MAX_TYPOS.into())?)),
        }
    }

    fn range_end(&mut self) -> Result<&'q str, QueryError> {
        self.rest = self.rest.trim_start();
        let text = self.bare("]}");
        self.rest = self.rest.trim_start();
        if text.is_empty() { Err(self.error("expected a value or `*`")) } else { Ok(text) }
    }
}

/// What `q` asks for, without its negations. If it cannot be read, none of it is words.
pub(super) fn spans(q: &str) -> Vec<Span> {
    fn add(q: &str, clauses: &[Clause<'_>], spans: &mut Vec<Span>) {
        for clause in clauses.iter().filter(|clause| !clause.is_negated) {
            match (clause.field, &clause.node) {
                (None, Node::Group(inner)) => add(q, inner, spans),
                (None, Node::Word("*", None)) => {}
                (None, Node::Word(text, None)) if !text.contains(['*', '?']) => {
                    spans.push(Span::new(q, text, SpanKind::Word))
                }
                (None, Node::Phrase(text, _)) => spans.push(Span::new(q, text, SpanKind::Phrase)),
                _ => spans.push(Span::new(q, &clause.at[..0], SpanKind::Other)),
            }
        }
    }
    let (mut parser, mut spans) = (Parser { whole: q, rest: q, clauses: 0 }, Vec::new());
    match parser.group(0) {
        Ok(clauses) => add(q, &clauses, &mut spans),
        Err(_) if q.trim().is_empty() => {}
        Err(_) => spans.push(Span::new(q, q, SpanKind::Other)),
    }
    spans
}

/// What a clause inherits from the groups around it.
#[derive(Clone, Copy)]
struct Scope<'s> {
    field: Option<&'s Field>,
    /// None under a negation.
    boost: Option<f64>,
}

struct Planner<'a, 'p> {
    whole: &'a str,
    reader: Reader<'a>,
    /// The fields of `query_by` are the reader's first so many.
    default_fields: usize,
    names: Names<'a>,
    plan: &'p mut Plan,
    /// The words that are not negated.
    wanted: Vec<Range<usize>>,
}

/// Adds to `plan` what `q` asks for, and returns its words.
pub(super) fn plan<'a>(
    q: &'a str,
    reader: Reader<'a>,
    names: Names<'a>,
    plan: &mut Plan,
) -> Result<Option<Arc<TextQuery>>, QueryError> {
    let mut parser = Parser { whole: q, rest: q, clauses: 0 };
    let clauses = parser.group(0)?;
    if !parser.rest.is_empty() {
        return Err(parser.error("this `)` closes nothing"));
    }
    if reader
        .fields
        .iter()
        .any(|searched| searched.is_prefix || searched.typos > 0 || searched.infix != When::Off)
    {
        return Err(QueryError::item(
            "syntax",
            "advanced",
            "write `word*`, `word~1` or `*word*` in place of `prefix`, `num_typos` and `infix`",
        ));
    }
    let options = reader.options;
    if options.drop_tokens_threshold.is_some_and(|threshold| threshold > 0)
        || !matches!(options.split_join_tokens, "" | "off")
        || options.max_candidates.is_some()
    {
        let problem = "it takes no `drop_tokens_threshold`, `split_join_tokens` or `max_candidates`";
        return Err(QueryError::item("syntax", "advanced", problem));
    }
    let mut planner =
        Planner { whole: q, default_fields: reader.fields.len(), reader, names, plan, wanted: Vec::new() };
    let text = planner.group(&clauses, Scope { field: None, boost: Some(1.0) })?;
    planner.plan.text =
        text.unwrap_or(if planner.reader.has_stopwords { Condition::NONE } else { Condition::ALL });
    let Planner { mut reader, plan, wanted, .. } = planner;
    plan.clauses_cover_matches = false;
    for (at, word) in reader.query.words.iter_mut().enumerate() {
        word.fields.retain(|_| wanted.iter().any(|words| words.contains(&at)));
    }
    let query = Arc::new(reader.query);
    if reader.options.ranking() == Ranking::Tiered && !wanted.is_empty() {
        (plan.clauses, plan.constants) = Default::default();
        let reading = Reading { typos: MAX_TYPOS, ..Reading::new(&query, wanted, MatchMode::Any) };
        QueryError::check_limit(
            reading.words.len(),
            Reading::MAX_WORDS,
            "With `ranking=tiered`, the number of words in `q`",
        )?;
        plan.tiered = Some(Tiered {
            readings: vec![reading],
            selects: false,
            ..Tiered::new(query.clone(), reader.options)?
        });
    }
    Ok(Some(query))
}

impl<'a> Planner<'a, '_> {
    /// None if the group has no word.
    fn group(&mut self, clauses: &[Clause<'a>], scope: Scope<'a>) -> Result<Option<Condition>, QueryError> {
        let implied = self.reader.options.match_mode;
        let (mut required, mut alternatives, mut has_required) = (Vec::new(), Vec::new(), false);
        let mut place = 0;
        for run in clauses.chunk_by(|_, next| next.joiner.unwrap_or(implied) == MatchMode::All) {
            place += run.len();
            let parts = run
                .iter()
                .filter_map(|clause| self.clause(clause, scope).transpose())
                .collect::<Result<Vec<_>, _>>()?;
            let is_beside_or =
                [run.first(), clauses.get(place)].into_iter().flatten().any(|clause| clause.joiner.is_some());
            match run {
                _ if parts.is_empty() => {}
                [only] if only.is_required || (only.is_negated && !is_beside_or) => {
                    has_required |= !only.is_negated;
                    required.extend(parts);
                }
                _ => alternatives.push(Condition::and(parts)),
            }
        }
        // Beside a required clause, the others only add to the score.
        required.extend((!alternatives.is_empty() && !has_required).then(|| Condition::or(alternatives)));
        Ok((!required.is_empty()).then(|| Condition::and(required)))
    }

    fn clause(&mut self, clause: &Clause<'a>, mut scope: Scope<'a>) -> Result<Option<Condition>, QueryError> {
        let whole = self.whole;
        let error = |problem: &str| QueryError::syntax("q", whole, clause.at, problem);
        if clause.boost != 1.0 && self.reader.options.ranking() == Ranking::Tiered {
            return Err(error("a boost needs `ranking=bm25`"));
        }
        scope.boost =
            scope.boost.filter(|_| !clause.is_negated).map(|boost| (boost * clause.boost).min(MAX_BOOST));
        let named =
            clause.field.map(|name| (name, self.names.schema.field_named(name).filter(|field| field.index)));
        clause.field.map(|name| self.names.check_shown("q", name)).transpose()?;
        scope.field = named.map_or(scope.field, |(_, field)| field);
        let condition = match (named, &clause.node, scope.field) {
            (Some(("id", _)), Node::Word(id, None) | Node::Phrase(id, 0), _) => {
                Some(Condition::Ids(vec![unescaped(id).into()]))
            }
            (Some((name, None)), ..) if self.names.excuses(name) => Some(Condition::NONE),
            (Some((name, None)), ..) => {
                return Err(error(&format!(
                    "`{name}` is not an indexed field; write `\\:` for a colon in a word"
                )));
            }
            (_, Node::Group(clauses), _) => self.group(clauses, scope)?,
            (_, Node::Word("*", None), None) => Some(Condition::ALL),
            (_, Node::Word("*", None), Some(field)) => {
                Some(Condition::Values(field.id, vec![(Unbounded, Unbounded)]))
            }
            (_, Node::Range(low, high), field) => Some(
                range(
                    field.ok_or_else(|| error("a range needs a field, as in `price:[1 TO 5]`"))?,
                    *low,
                    *high,
                )
                .map_err(error)?,
            ),
            (_, Node::Word(text, None), Some(field))
                if field.kind.scalar.is_number() || field.kind.scalar == Scalar::Bool =>
            {
                let range = number_range(field.kind.scalar, Operator::Plain, &unescaped(text));
                Some(Condition::Values(
                    field.id,
                    vec![range.map_err(|problem| error(&format!("`{text}` {problem}")))?],
                ))
            }
            (.., Some(field)) if !field.is_text() => return Err(error("this field holds no text")),
            (_, Node::Phrase(text, slop), _) => self.words(text, Style::Phrase, *slop, scope)?,
            (Some(_), Node::Word(text, _), _) if text.starts_with(['-', '!']) => {
                return Err(error("to exclude a word, put the `-` before the field's name"));
            }
            (_, Node::Word(text, typos), _) => match pattern(text, *typos).map_err(error)? {
                Some(Pattern::Prefix(_)) if !self.is_one_word(text, scope) => {
                    self.unfinished_words(text, scope)?
                }
                Some(Pattern::Glob(_)) if !self.is_one_word(text, scope) => {
                    return Err(error("only a final `*` can stand in text that is more than one word"));
                }
                Some(pattern) => {
                    self.reader.admit_words(1)?;
                    Some(self.variants(text, pattern, scope))
                }
                None if scope.field.is_none()
                    && !clause.is_required
                    && scope.boost.is_some()
                    && self.reader.drops_as_stopword(text) =>
                {
                    None
                }
                None => self.word_or_synonyms(&unescaped(text), scope)?,
            },
        };
        Ok(if clause.is_negated { condition.map(Condition::negated) } else { condition })
    }

    /// The places among the reader's fields that a clause searches.
    fn fields(&mut self, scope: Scope<'a>) -> Range<usize> {
        let Some(field) = scope.field else { return 0..self.default_fields };
        let fields = &mut self.reader.fields;
        let at = fields.iter().position(|searched| searched.field.id == field.id).unwrap_or(fields.len());
        if at == fields.len() {
            fields.push(SearchedField { field, weight: 1, is_prefix: false, typos: 0, infix: When::Off });
            self.reader.query.fields.push((field.id, 1));
        }
        at..at + 1
    }

    fn words(
        &mut self,
        text: &str,
        style: Style,
        slop: u32,
        scope: Scope<'a>,
    ) -> Result<Option<Condition>, QueryError> {
        let fields = self.fields(scope);
        self.words_in(fields, text, style, slop, scope)
    }

    fn words_in(
        &mut self,
        fields: impl IntoIterator<Item = usize>,
        text: &str,
        style: Style,
        slop: u32,
        scope: Scope<'a>,
    ) -> Result<Option<Condition>, QueryError> {
        let cuts = self.reader.cut(text, style, fields, Some(self.reader.query.words.len()))?;
        self.wanted.extend(cuts.iter().filter(|_| scope.boost.is_some()).cloned());
        let (query, plan) = (&mut self.reader.query, &mut *self.plan);
        let mut of_cut = |cut: &Range<usize>| {
            if slop == 0 {
                return Condition::and(
                    query.units(cut.clone()).map(|unit| bm25::unit(query, unit, 0, scope.boost, plan)),
                );
            }
            query.words[cut.clone()].iter_mut().for_each(|word| word.phrase = None);
            Condition::or(query.indexed(cut.clone()).map(|(words, weight)| {
                let words = Words { slop: if words.words.len() > 1 { slop } else { 0 }, ..words };
                scope.boost.inspect(|boost| bm25::add_clause(plan, &words, boost * f64::from(weight)));
                Condition::Words(words)
            }))
        };
        Ok((!cuts.is_empty()).then(|| Condition::or(cuts.iter().map(&mut of_cut))))
    }

    fn word_or_synonyms(&mut self, text: &str, scope: Scope<'a>) -> Result<Option<Condition>, QueryError> {
        let Some(own) = self.words(text, Style::Exact, 0, scope)? else { return Ok(None) };
        let is_excluded = scope.boost.is_none();
        if is_excluded {
            return Ok(Some(own));
        }
        let (fields, mut parts) = (self.fields(scope), vec![own]);
        for offer in self.reader.synonyms_of(&[Some(text)], fields) {
            parts.extend(self.words_in(offer.fields, offer.text, Style::Exact, 0, scope)?);
        }
        Ok(Some(Condition::or(parts)))
    }

    /// Whether a text with wildcards is a single word in each of its fields.
    fn is_one_word(&mut self, text: &str, scope: Scope<'a>) -> bool {
        let filled = text.replace(['*', '?'], "x");
        self.fields(scope).all(|field| self.reader.count_words(&filled, field) == 1)
    }

    /// Several words, such as those of `XR-2*`, of which the last is a beginning.
    fn unfinished_words(&mut self, text: &str, scope: Scope<'a>) -> Result<Option<Condition>, QueryError> {
        self.fields(scope);
        self.reader.fields.iter_mut().for_each(|searched| searched.is_prefix = true);
        let words = self.words(text.trim_end_matches('*'), Style::Last, 0, scope);
        self.reader.fields.iter_mut().for_each(|searched| searched.is_prefix = false);
        words
    }

    /// The members of a pattern, with the bare word as the best of them.
    fn variants(&mut self, text: &str, pattern: Pattern, scope: Scope<'a>) -> Condition {
        let (fields, bare): (_, Box<str>) =
            (self.fields(scope), fold_word(&unescaped(text.trim_end_matches('*'))).into());
        let exact = (!matches!(pattern, Pattern::Glob(_))).then(|| bare.clone());
        let patterns = exact.iter().map(|word| Pattern::Word(word.clone(), 0)).chain([pattern]).collect();
        let own = Variants { term: exact, patterns };
        let variants =
            (0..fields.end).map(|at| if fields.contains(&at) { own.clone() } else { Variants::default() });
        let words = &mut self.reader.query.words;
        let unit = words.len()..words.len() + 1;
        words.push(QueryWord {
            text: bare,
            fields: variants.collect(),
            phrase: None,
            split: None,
            item: Some(unit.start),
        });
        self.wanted.extend(scope.boost.map(|_| unit.clone()));
        bm25::unit(&self.reader.query, unit, MAX_TYPOS, scope.boost, self.plan)
    }
}

fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) }))
        .collect()
}

/// What a word with wildcards or a `~` stands for.
fn pattern(text: &str, typos: Option<u32>) -> Result<Option<Pattern>, &'static str> {
    let has_wildcards = text.contains(['*', '?']) && !text.contains('\\');
    let folded = fold_word(&unescaped(text));
    Ok(match (has_wildcards, typos) {
        (true, Some(_)) => return Err("a word cannot have both wildcards and `~`"),
        (false, typos) => {
            Near::new(&folded, typos.unwrap_or(0) as u8, false).map(|near| Pattern::Near(near.into()))
        }
        (true, None) => Some(match folded.strip_suffix('*').filter(|start| !start.contains(['*', '?'])) {
            Some(start) => Pattern::Prefix(start.into()),
            None => Pattern::Glob(
                Glob::new(&folded).ok_or("a word with wildcards may have 61 characters")?.into(),
            ),
        }),
    })
}

fn range(field: &Field, low: Bound<&str>, high: Bound<&str>) -> Result<Condition, &'static str> {
    // Every spelling of a string sorts between its key with a closing zero and the same with a one.
    let encode = |bound: Bound<&str>, is_high: bool| {
        let (Included(text) | Excluded(text)) = bound else { return Ok(Unbounded) };
        if field.kind.scalar.is_number() {
            let number = encode_number(field.kind.scalar, text)
                .or(Err("an end of this range is not a number of the field's type"))?;
            return Ok(bound.map(|_| number));
        }
        if field.kind.scalar != Scalar::String || !field.keeps_long_values() {
            return Err("a range needs a number, or a string with `sort` or `facet`");
        }
        let mut key = Vec::new();
        append_string_key(&fold_case(&unescaped(text)), &mut key);
        key.pop();
        key.push(u8::from(matches!(bound, Included(_)) == is_high));
        Ok(if is_high { Excluded(key.into()) } else { Included(key.into()) })
    };
    Ok(Condition::Values(field.id, vec![(encode(low, false)?, encode(high, true)?)]))
}
