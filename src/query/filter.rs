//! What each test of `filter_by` means for the type of its field.

use std::ops::Bound::{Excluded, Included, Unbounded};

use super::error::QueryError;
use super::filter_syntax::{Operator, Parser, Quoting, Test, comparison};
use super::plan::{Condition, ValueRange, Words};
use super::text::phrases;
use crate::schema::value::{self, LONG_STRING, MAX_SHORT_STRING_BYTES};
use crate::schema::{Field, Scalar, Schema};
use crate::text::{Tokenizer, fold_case};

/// The longest filter.
const MAX_FILTER_BYTES: usize = 1 << 20;
/// The most words that a filter may look up.
const MAX_FILTER_WORDS: usize = 20_000;

/// The condition that all of `filters` hold, or none if all are blank. Each is parsed alone, so
/// that a bracket in one cannot reach into another.
pub fn parse_filters(
    filters: &[&str],
    schema: &Schema,
    tokenizer: &mut Tokenizer,
) -> Result<Option<Condition>, QueryError> {
    let parts = filters
        .iter()
        .filter(|text| !text.trim().is_empty())
        .map(|text| parse_filter(text, schema, tokenizer));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    Ok((!parts.is_empty()).then(|| Condition::and(parts)))
}

fn parse_filter(text: &str, schema: &Schema, tokenizer: &mut Tokenizer) -> Result<Condition, QueryError> {
    if text.len() > MAX_FILTER_BYTES {
        return Err(QueryError::TooMany {
            what: "The number of bytes in `filter_by`",
            limit: MAX_FILTER_BYTES,
        });
    }
    let mut words = WordTests { tokenizer, count: 0 };
    let meaning = |test: Test<'_>| {
        if test.field == "id" {
            return id_test(test);
        }
        let field = schema.field_named(test.field).filter(|field| field.index);
        let field = field.ok_or_else(|| QueryError::FilterField(test.field.to_owned()))?;
        match field.kind.scalar {
            Scalar::String => string_test(field, test, &mut words),
            _ => Ok(Condition::Values(field.id, vec![number_range(field, test)?])),
        }
    };
    Parser::parse(text, meaning)
}

fn bad_value(test: Test<'_>, problem: &'static str) -> QueryError {
    QueryError::FilterValue { field: test.field.to_owned(), value: test.value.text.to_owned(), problem }
}

fn check_not_ordered(test: Test<'_>) -> Result<(), QueryError> {
    match test.operator {
        Operator::Plain | Operator::Equal => Ok(()),
        _ => Err(bad_value(test, "cannot follow `<` or `>`, which compare only numbers")),
    }
}

fn id_test(test: Test<'_>) -> Result<Condition, QueryError> {
    check_not_ordered(test)?;
    Ok(match (test.value.text, test.value.quoting) {
        ("*", Quoting::None) => Condition::ALL,
        (id, _) => Condition::Ids(vec![id.into()]),
    })
}

struct WordTests<'a> {
    tokenizer: &'a mut Tokenizer,
    count: usize,
}

impl WordTests<'_> {
    /// A condition for each word of `text`, or one for all as a phrase.
    fn of(&mut self, field: &Field, text: &str, as_phrase: bool) -> Result<Vec<Condition>, QueryError> {
        let phrases = phrases(self.tokenizer, &field.word_rules, text, as_phrase);
        self.count += phrases.iter().map(|phrase| phrase.len()).sum::<usize>();
        if self.count > MAX_FILTER_WORDS {
            return Err(QueryError::TooMany {
                what: "The number of words in `filter_by`",
                limit: MAX_FILTER_WORDS,
            });
        }
        Ok(phrases.into_iter().map(|words| Condition::Words(Words { field: field.id, words })).collect())
    }
}

fn string_test(field: &Field, test: Test<'_>, words: &mut WordTests<'_>) -> Result<Condition, QueryError> {
    check_not_ordered(test)?;
    let text = test.value.text;
    if test.value.quoting == Quoting::None && text.ends_with('*') {
        return Err(QueryError::Unsupported(format!(
            "The prefix test `{text}` in `filter_by` (for a literal `*`, use backticks)"
        )));
    }
    if test.operator == Operator::Plain {
        let parts = words.of(field, text, test.value.quoting == Quoting::Quotes)?;
        if parts.is_empty() {
            return Err(bad_value(test, "has no word to look for; use `:=` to match a whole value"));
        }
        return Ok(Condition::and(parts));
    }

    let folded = fold_case(text);
    if field.keeps_long_values() || folded.len() <= MAX_SHORT_STRING_BYTES {
        // Every spelling sorts between the key with its closing zero and the same with a one.
        let mut key = Vec::new();
        value::append_string_key(&folded, &mut key);
        let mut after = key.clone();
        after[folded.len()] = 1;
        return Ok(Condition::Values(field.id, vec![(Included(key.into()), Excluded(after.into()))]));
    }
    let is_long =
        Condition::Values(field.id, vec![(Included(LONG_STRING.into()), Included(LONG_STRING.into()))]);
    let candidates = words.of(field, text, true)?;
    Ok(Condition::and(
        candidates.into_iter().chain([is_long, Condition::LongString(field.id, folded.into_owned())]),
    ))
}

fn number_range(field: &Field, test: Test<'_>) -> Result<ValueRange, QueryError> {
    let encode = |text: &str| -> Result<Box<[u8]>, QueryError> {
        let text = text.trim();
        let encoded = match field.kind.scalar {
            Scalar::Float => text
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(value::encode_float)
                .ok_or("is not a number"),
            Scalar::Bool => text
                .parse::<bool>()
                .map(|truth| value::encode_integer(truth.into()))
                .or(Err("is neither true nor false")),
            _ => text.parse().map(value::encode_integer).or(Err("is not a whole number that fits 64 bits")),
        };
        encoded.map(Box::from).map_err(|problem| bad_value(test, problem))
    };
    if field.kind.scalar == Scalar::Bool {
        check_not_ordered(test)?;
    }
    // Inside a list each value may have its own comparison, or be a range.
    let (operator, text) = match test.operator {
        Operator::Plain | Operator::Equal => {
            if let Some((low, high)) = test.value.text.split_once("..") {
                return Ok((Included(encode(low)?), Included(encode(high)?)));
            }
            comparison(test.value.text).unwrap_or((Operator::Equal, test.value.text))
        }
        operator => (operator, test.value.text),
    };
    let number = encode(text)?;
    Ok(match operator {
        Operator::Plain | Operator::Equal => (Included(number.clone()), Included(number)),
        Operator::Less => (Unbounded, Excluded(number)),
        Operator::AtMost => (Unbounded, Included(number)),
        Operator::Greater => (Excluded(number), Unbounded),
        Operator::AtLeast => (Included(number), Unbounded),
    })
}
