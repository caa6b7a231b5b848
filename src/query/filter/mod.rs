//! What each test of `filter_by` means for the type of its field.

mod bound;
pub(super) mod geo;
mod syntax;

use std::ops::Bound::{Excluded, Included, Unbounded};

pub(super) use syntax::Operator;
use syntax::{Expression, Literal, Parser, Quoting, comparison};

use super::condition::{Condition, SameElement, ValueRange, Words};
use super::error::QueryError;
use super::join::{Join, Link, MAX_JOIN_DEPTH, MAX_JOINS};
use super::lists::finite;
use super::names::Names;
use crate::schema::value::{self, LONG_STRING, MAX_SHORT_STRING_BYTES};
use crate::schema::{Field, MAX_NAME_BYTES, Projection, Scalar};
use crate::text::{Pattern, Tokenizer, fold_case, strip_accents};

/// The longest filter.
const MAX_FILTER_BYTES: usize = 1 << 20;
/// The most words that a filter may look up.
const MAX_FILTER_WORDS: usize = 20_000;

/// The condition that all of `filters` hold, or none if all are blank. Each is parsed alone, so
/// that a bracket in one cannot reach into another.
pub fn parse_filters(
    filters: &[&str],
    names: Names<'_>,
    tokenizer: &mut Tokenizer,
) -> Result<Option<Condition>, QueryError> {
    let mut parts = Vec::new();
    for text in filters.iter().filter(|text| !text.trim().is_empty()) {
        QueryError::check_limit(text.len(), MAX_FILTER_BYTES, "The number of bytes in `filter_by`")?;
        parts.push(Meaning::new(tokenizer).of(&Parser::parse(text)?, names)?);
    }
    Ok((!parts.is_empty()).then(|| Condition::and(parts)))
}

/// Requires a filter to be well formed, whatever collection it may meet. Returns those that it joins.
pub(super) fn joined_by_filter(text: &str) -> Result<Vec<&str>, QueryError> {
    let mut joined = Vec::new();
    Parser::parse(text)?.add_joined(&mut joined);
    Ok(joined)
}

struct Meaning<'t> {
    /// Whether it is a key's filter.
    is_bound: bool,
    tokenizer: &'t mut Tokenizer,
    words: usize,
    joins: usize,
    join_depth: usize,
    /// How many stand around the current part.
    negations: usize,
    /// Within `path.{…}`: the path, and the condition being made.
    element: Option<(String, SameElement)>,
    /// What the key lets it test of the current collection, which is worked out once for all tests.
    testable: Option<Projection>,
}

impl<'t> Meaning<'t> {
    fn new(tokenizer: &'t mut Tokenizer) -> Self {
        Self {
            is_bound: false,
            tokenizer,
            negations: 0,
            words: 0,
            joins: 0,
            join_depth: 0,
            element: None,
            testable: None,
        }
    }

    fn of(&mut self, expression: &Expression<'_>, names: Names<'_>) -> Result<Condition, QueryError> {
        let in_element = self.element.is_some();
        let mut all = |parts: &[Expression<'_>]| {
            parts.iter().map(|part| self.of(part, names)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match expression {
            Expression::And(parts) => Condition::and(all(parts)?),
            Expression::Or(parts) => Condition::or(all(parts)?),
            Expression::Not(inner) => {
                self.negations += 1;
                let condition = self.of(inner, names)?;
                self.negations -= 1;
                condition.negated()
            }
            Expression::Test("id", operator, values) if !in_element => id_test(*operator, values)?,
            Expression::Test(name, operator, values) => {
                let Some(field) = self.field(name, names)? else { return Ok(Condition::NONE) };
                let tests = values.iter().map(|&value| self.test(field, *operator, value));
                Condition::or(tests.collect::<Result<Vec<_>, _>>()?)
            }
            Expression::Exists("id") if !in_element => Condition::ALL,
            Expression::Exists(name) => self.field(name, names)?.map_or(Condition::NONE, |field| {
                let has_value = Condition::Values(field.id, vec![(Unbounded, Unbounded)]);
                if in_element { has_value } else { Condition::or([has_value, Condition::Empty(field.id)]) }
            }),
            Expression::Empty(name) | Expression::Element(name, _) | Expression::Join(name, _)
                if in_element =>
            {
                return Err(QueryError::item(
                    "filter_by",
                    name,
                    "only tests of values can stand within `.{…}`",
                ));
            }
            Expression::Empty(name) => {
                self.field(name, names)?.map_or(Condition::NONE, |field| Condition::Empty(field.id))
            }
            Expression::Element(path, inner) => {
                // Each test within makes a copy of it.
                QueryError::check_limit(path.len(), MAX_NAME_BYTES, "The number of bytes in a field's name")?;
                let parent = names.schema.field_named(path).filter(|field| field.index).map(|field| field.id);
                self.element = Some((
                    format!("{path}."),
                    SameElement {
                        parent,
                        condition: Condition::ALL,
                        candidates: Condition::ALL,
                        leaves: Vec::new(),
                        has_direct_leaves: true,
                    },
                ));
                let condition = self.of(inner, names)?;
                let (_, same) = self.element.take().expect("it was just set");
                Condition::SameElement(
                    SameElement { candidates: implied(&condition), condition, ..same }.into(),
                )
            }
            Expression::Join(collection, inner) => {
                (self.joins, self.join_depth) = (self.joins + 1, self.join_depth + 1);
                QueryError::check_limit(self.joins, MAX_JOINS, "The number of joins in `filter_by`")?;
                QueryError::check_limit(
                    self.join_depth,
                    MAX_JOIN_DEPTH,
                    "The nesting of joins in `filter_by`",
                )?;
                let link = Link::to(collection, "filter_by", names)?;
                let outer = self.testable.take();
                let condition = self.of(inner, link.names(names))?;
                (self.join_depth, self.testable) = (self.join_depth - 1, outer);
                Condition::Join(Join { link, condition }.into())
            }
        })
    }

    fn field<'s>(&mut self, name: &str, names: Names<'s>) -> Result<Option<&'s Field>, QueryError> {
        let path = self.element.as_mut().map(|(path, same)| {
            same.has_direct_leaves &= !name.contains('.');
            format!("{path}{name}")
        });
        let name = path.as_deref().unwrap_or(name);
        if self.testable.get_or_insert_with(|| names.testable()).rules_out(name) {
            return Err(QueryError::Hidden { parameter: "filter_by", field: name.to_owned() });
        }
        match names.schema.field_named(name) {
            Some(field) if field.index => {
                if let Some((_, same)) = self
                    .element
                    .as_mut()
                    .filter(|(_, same)| same.leaves.iter().all(|(id, _)| *id != field.id))
                {
                    same.leaves.push((field.id, field.word_rules.clone()));
                }
                Ok(Some(field))
            }
            None if names.excuses(name) => Ok(None),
            _ => Err(QueryError::FilterField(name.to_owned())),
        }
    }

    fn test(
        &mut self,
        field: &Field,
        operator: Operator,
        value: Literal<'_>,
    ) -> Result<Condition, QueryError> {
        let bad = |problem| bad_value(&field.name, value, problem);
        if !field.kind.scalar.is_number() {
            check_not_ordered(operator).map_err(bad)?;
        }
        match field.kind.scalar {
            Scalar::String if self.is_bound && self.negations.is_multiple_of(2) => {
                self.exact_value(field, value)
            }
            Scalar::String if operator == Operator::Equal => self.whole_value(field, value),
            Scalar::String => match self.word_tests(field, value, value.quoting == Quoting::Quotes)? {
                parts if !parts.is_empty() => Ok(Condition::and(parts)),
                _ if value.is_prefix && value.text.is_empty() => self.whole_value(field, value),
                // Negated, it would match all, and a stray `name:!!!` would empty a collection.
                _ if value.text.is_empty() || self.negations > 0 => {
                    Err(bad("has no word to look for; use `:=` to match a whole value"))
                }
                _ => Ok(Condition::NONE),
            },
            _ if value.is_prefix => Err(bad("ends in `*`, which only a string may")),
            Scalar::Geopoint => Ok(Condition::Within(field.id, geo::area(value.text).map_err(bad)?.into())),
            Scalar::Geopolygon => Ok(Condition::Covers(field.id, geo::place(value.text).map_err(bad)?)),
            Scalar::Object => Err(bad("cannot be compared with an object; name one of its leaves")),
            scalar => Ok(Condition::Values(
                field.id,
                vec![number_range(scalar, operator, value.text).map_err(bad)?],
            )),
        }
    }

    /// A condition for each word of a value, or one for all as a phrase. A punctuated word may be
    /// found joined too.
    fn word_tests(
        &mut self,
        field: &Field,
        value: Literal<'_>,
        as_phrase: bool,
    ) -> Result<Vec<Condition>, QueryError> {
        let mut parts: Vec<(usize, Condition)> = Vec::new();
        let words =
            |word: &str| Condition::Words(Words { field: field.id, words: [word.into()].into(), slop: 0 });
        self.tokenizer.tokenize(&field.word_rules, value.text, |token| {
            self.words += 1;
            let is_open = value.is_prefix && token.source.end == value.text.len() && !token.continues_run;
            let test = if is_open {
                Condition::Terms(field.id, vec![Pattern::Prefix(token.written().into())])
            } else {
                words(token.word)
            };
            match parts.last_mut() {
                _ if token.is_joined && as_phrase => {}
                _ if token.is_joined => {
                    let own =
                        parts.split_off(parts.partition_point(|(start, _)| *start < token.source.start));
                    parts.push((
                        token.source.start,
                        Condition::or([test, Condition::and(own.into_iter().map(|(_, part)| part))]),
                    ));
                }
                Some((_, Condition::Words(phrase))) if !is_open && (as_phrase || token.continues_run) => {
                    phrase.words.push(token.word.into())
                }
                _ => parts.push((token.source.start, test)),
            }
        });
        QueryError::check_limit(self.words, MAX_FILTER_WORDS, "The number of words in `filter_by`")?;
        Ok(parts.into_iter().map(|(_, part)| part).collect())
    }

    fn whole_value(&mut self, field: &Field, value: Literal<'_>) -> Result<Condition, QueryError> {
        let folded = fold_case(value.text);
        let is_short = field.keeps_long_values() || folded.len() <= MAX_SHORT_STRING_BYTES;
        let mut places = Vec::new();
        if is_short {
            // Every spelling sorts between the key with its closing zero and the same with a one.
            let mut key = Vec::new();
            let text = if value.is_prefix { strip_accents(&folded) } else { folded.as_ref().into() };
            value::append_string_key(&text, &mut key);
            let mut after = key.clone();
            after[key.len() - 1] = if value.is_prefix { u8::MAX } else { 1 };
            places.push(Condition::Values(field.id, vec![(Included(key.into()), Excluded(after.into()))]));
        }
        if !is_short || (value.is_prefix && !field.keeps_long_values()) {
            let candidates = self.word_tests(field, value, true)?;
            places.push(Condition::and(candidates.into_iter().chain([long_string(
                field,
                &folded,
                value.is_prefix,
                false,
            )])));
        }
        Ok(Condition::or(places))
    }
}

/// What a document must meet for one of its objects to meet `condition`.
fn implied(condition: &Condition) -> Condition {
    match condition {
        Condition::And(parts) => Condition::and(parts.iter().map(implied)),
        Condition::Or(parts) => Condition::or(parts.iter().map(implied)),
        Condition::Not(_) => Condition::ALL,
        leaf => leaf.clone(),
    }
}

/// Some value that is too long for the field's column is `text`, or begins so. `text` is folded
/// unless it `is_exact`.
pub(super) fn long_string(field: &Field, text: &str, is_prefix: bool, is_exact: bool) -> Condition {
    let is_long =
        Condition::Values(field.id, vec![(Included(LONG_STRING.into()), Included(LONG_STRING.into()))]);
    Condition::and([
        is_long,
        Condition::LongString { field: field.clone().into(), text: text.into(), is_prefix, is_exact },
    ])
}

fn bad_value(field: &str, value: Literal<'_>, problem: &'static str) -> QueryError {
    let star = if value.is_prefix { "*" } else { "" };
    QueryError::FilterValue { field: field.to_owned(), value: format!("{}{star}", value.text), problem }
}

fn check_not_ordered(operator: Operator) -> Result<(), &'static str> {
    match operator {
        Operator::Plain | Operator::Equal => Ok(()),
        _ => Err("cannot follow `<` or `>`, which compare only numbers"),
    }
}

fn id_test(operator: Operator, values: &[Literal<'_>]) -> Result<Condition, QueryError> {
    if let Some(&first) = values.first() {
        check_not_ordered(operator).map_err(|problem| bad_value("id", first, problem))?;
    }
    Ok(Condition::or(values.iter().map(|value| match (value.text, value.is_prefix) {
        ("", true) => Condition::ALL,
        (id, true) => Condition::Ids(vec![format!("{id}*").into()]),
        (id, false) => Condition::Ids(vec![id.into()]),
    })))
}

/// A number or a bool, as its column holds it.
pub(super) fn encode_number(scalar: Scalar, text: &str) -> Result<Box<[u8]>, &'static str> {
    let encoded = match scalar {
        Scalar::Float => finite(text).map(value::encode_float).ok_or("is not a number"),
        Scalar::Bool => text
            .trim()
            .parse::<bool>()
            .map(|truth| value::encode_integer(truth.into()))
            .or(Err("is neither true nor false")),
        Scalar::Int32 => (text.trim().parse::<i32>())
            .map(|number| value::encode_integer(number.into()))
            .or(Err("is not a whole number that fits 32 bits")),
        _ => {
            text.trim().parse().map(value::encode_integer).or(Err("is not a whole number that fits 64 bits"))
        }
    };
    encoded.map(Box::from)
}

pub(super) fn number_range(
    scalar: Scalar,
    operator: Operator,
    text: &str,
) -> Result<ValueRange, &'static str> {
    // Inside a list each value may have its own comparison, or be a range.
    let (operator, text) = match operator {
        Operator::Plain | Operator::Equal => {
            if let Some((low, high)) = text.split_once("..") {
                return Ok((Included(encode_number(scalar, low)?), Included(encode_number(scalar, high)?)));
            }
            comparison(text).unwrap_or((Operator::Equal, text))
        }
        operator => (operator, text),
    };
    let number = encode_number(scalar, text)?;
    Ok(match operator {
        Operator::Plain | Operator::Equal => (Included(number.clone()), Included(number)),
        Operator::Less => (Unbounded, Excluded(number)),
        Operator::AtMost => (Unbounded, Included(number)),
        Operator::Greater => (Excluded(number), Unbounded),
        Operator::AtLeast => (Included(number), Unbounded),
    })
}
