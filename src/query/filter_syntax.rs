//! The grammar of `filter_by`. What each test means for its field is in [`super::filter`].
//!
//! ```text
//! expression = term { ("&&" | "||") term }       equal precedence, left to right
//! term       = ["!"] "(" expression ")" | field ":" [operator] (value | "[" value {"," value} "]")
//! ```

use super::error::QueryError;
use super::plan::Condition;

/// How deep a filter may nest. A change between `&&` and `||` nests too; a chain of one does not.
const MAX_DEPTH: usize = 100;
/// The most values in one filter.
const MAX_VALUES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    /// `f:v`: equal for a number, "holds these words" for a string.
    Plain,
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// Strips a leading comparison.
pub(super) fn comparison(text: &str) -> Option<(Operator, &str)> {
    let operators = [
        (">=", Operator::AtLeast),
        ("<=", Operator::AtMost),
        (">", Operator::Greater),
        ("<", Operator::Less),
        ("=", Operator::Equal),
    ];
    operators
        .into_iter()
        .find_map(|(symbol, operator)| Some((operator, text.strip_prefix(symbol)?.trim_start())))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    Backticks,
    /// Double quotes: a phrase.
    Quotes,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Literal<'a> {
    /// Without its quotes.
    pub text: &'a str,
    pub quoting: Quoting,
}

/// One field against one value. A list is the OR of these.
#[derive(Clone, Copy, Debug)]
pub(super) struct Test<'a> {
    pub field: &'a str,
    pub operator: Operator,
    pub value: Literal<'a>,
}

pub(super) struct Parser<'a, F> {
    whole: &'a str,
    rest: &'a str,
    values: usize,
    meaning: F,
}

impl<'a, F: FnMut(Test<'a>) -> Result<Condition, QueryError>> Parser<'a, F> {
    pub fn parse(text: &'a str, meaning: F) -> Result<Condition, QueryError> {
        let mut parser = Self { whole: text, rest: text, values: 0, meaning };
        let (condition, _) = parser.expression(0)?;
        match parser.rest.trim_start() {
            "" => Ok(condition),
            rest if rest.starts_with(')') => {
                Err(parser.error("this `)` closes nothing; put a value that holds one in backticks"))
            }
            _ => Err(parser.error("expected `&&` or `||`")),
        }
    }

    fn error(&self, problem: &'static str) -> QueryError {
        let read = &self.whole[..self.whole.len() - self.rest.len()];
        QueryError::FilterSyntax { column: read.chars().count() + 1, problem }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|after| self.rest = after).is_some()
    }

    /// The condition and the depth of its tree. `open` counts the parentheses around it.
    fn expression(&mut self, open: usize) -> Result<(Condition, usize), QueryError> {
        let too_deep = QueryError::TooMany { what: "The nesting of `filter_by`", limit: MAX_DEPTH };
        if open > MAX_DEPTH {
            return Err(too_deep);
        }
        let (mut left, mut depth) = self.term(open)?;
        let mut chain = None;
        while let Some(joiner) = ["&&", "||"].into_iter().find(|joiner| self.eat(joiner)) {
            let (right, right_depth) = self.term(open)?;
            depth = (depth + usize::from(chain.replace(joiner) != Some(joiner))).max(right_depth + 1);
            if depth > MAX_DEPTH {
                return Err(too_deep);
            }
            left = if joiner == "&&" { Condition::and([left, right]) } else { Condition::or([left, right]) };
        }
        Ok((left, depth))
    }

    fn term(&mut self, open: usize) -> Result<(Condition, usize), QueryError> {
        let is_negated = self.eat("!");
        if self.eat("(") {
            let (inner, depth) = self.expression(open + 1)?;
            if !self.eat(")") {
                return Err(self.error("expected `)`, `&&` or `||`"));
            }
            return Ok((if is_negated { inner.negated() } else { inner }, depth));
        }
        let unsupported = ["$", "_exists(", "_empty("].into_iter().find(|start| self.rest.starts_with(start));
        if let Some(start) = unsupported {
            return Err(QueryError::Unsupported(format!("The form `{start}…` in `filter_by`")));
        }
        if is_negated {
            return Err(self.error("expected `(` after `!`"));
        }
        Ok((self.test()?, 0))
    }

    fn test(&mut self) -> Result<Condition, QueryError> {
        let Some((field, after)) = self.rest.split_once(':').filter(|(field, _)| !field.is_empty()) else {
            return Err(self.error("expected `field:value`"));
        };
        let field = field.trim_end();
        self.rest = after;
        let is_negated = self.eat("!");
        let operator;
        (operator, self.rest) = comparison(self.rest.trim_start()).unwrap_or((Operator::Plain, self.rest));

        let is_list = self.eat("[");
        let mut parts = Vec::new();
        loop {
            self.values += 1;
            if self.values > MAX_VALUES {
                return Err(QueryError::TooMany {
                    what: "The number of values in `filter_by`",
                    limit: MAX_VALUES,
                });
            }
            let value = self.literal(is_list)?;
            parts.push((self.meaning)(Test { field, operator, value })?);
            if !is_list || self.eat("]") {
                break;
            }
            if !self.eat(",") {
                return Err(self.error("expected `,` or `]`"));
            }
        }
        let any = Condition::or(parts);
        Ok(if is_negated { any.negated() } else { any })
    }

    fn literal(&mut self, in_list: bool) -> Result<Literal<'a>, QueryError> {
        for (quote, quoting) in [("`", Quoting::Backticks), ("\"", Quoting::Quotes)] {
            if self.eat(quote) {
                let (text, after) =
                    self.rest.split_once(quote).ok_or_else(|| self.error("this quote is never closed"))?;
                self.rest = after;
                return Ok(Literal { text, quoting });
            }
        }
        let bytes = self.rest.as_bytes();
        let ends_at = |at: &usize| match &bytes[*at..] {
            [b',' | b']', ..] => in_list,
            [b')', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => !in_list,
            _ => false,
        };
        let (text, after) = self.rest.split_at((0..bytes.len()).find(ends_at).unwrap_or(bytes.len()));
        if text.is_empty() {
            return Err(self.error("expected a value"));
        }
        self.rest = after;
        Ok(Literal { text: text.trim_end(), quoting: Quoting::None })
    }
}
