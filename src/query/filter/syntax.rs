//! The grammar of `filter_by`.
//!
//! ```text
//! expression = term { ("&&" | "||") term }       equal precedence, left to right
//! term       = ["!"] ("(" expression ")" | "$" collection "(" expression ")" | path ".{" expression "}"
//!                     | "_exists(" field ")" | "_empty(" field ")")
//!            | field ":" [operator] (value | "[" [value] {"," [value]} "]")
//! ```

use crate::query::error::QueryError;

/// How deep a filter may nest. A change between `&&` and `||` nests too; a chain of one does not.
const MAX_DEPTH: usize = 100;
/// The most values in one filter.
const MAX_VALUES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::query) enum Operator {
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
    /// Without its quotes, or the `*` that ends a prefix.
    pub text: &'a str,
    pub quoting: Quoting,
    pub is_prefix: bool,
}

#[derive(Debug)]
pub(super) enum Expression<'a> {
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
    Not(Box<Expression<'a>>),
    /// The field passes the operator with any of the values.
    Test(&'a str, Operator, Vec<Literal<'a>>),
    Exists(&'a str),
    Empty(&'a str),
    Element(&'a str, Box<Expression<'a>>),
    Join(&'a str, Box<Expression<'a>>),
}

impl<'a> Expression<'a> {
    /// Adds the collection of each of its joins, at any depth.
    pub fn add_joined(&self, joined: &mut Vec<&'a str>) {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().for_each(|part| part.add_joined(joined)),
            Self::Not(inner) | Self::Element(_, inner) => inner.add_joined(joined),
            Self::Join(collection, inner) => {
                joined.push(collection);
                inner.add_joined(joined);
            }
            Self::Test(..) | Self::Exists(_) | Self::Empty(_) => {}
        }
    }
}

/// An expression and the depth of its tree.
type Parsed<'a> = Result<(Expression<'a>, usize), QueryError>;

pub(super) struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    values: usize,
    /// Whether a `}` ends a value.
    in_braces: bool,
}

impl<'a> Parser<'a> {
    pub fn parse(text: &'a str) -> Result<Expression<'a>, QueryError> {
        let mut parser = Self { whole: text, rest: text, values: 0, in_braces: false };
        let (expression, _) = parser.expression(0)?;
        match parser.rest.trim_start() {
            "" => Ok(expression),
            rest if rest.starts_with(')') => {
                Err(parser.error("this `)` closes nothing; put a value that holds one in backticks"))
            }
            _ => Err(parser.error("expected `&&` or `||`")),
        }
    }

    fn error(&self, problem: &str) -> QueryError {
        QueryError::syntax("filter_by", self.whole, self.rest, problem)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|after| self.rest = after).is_some()
    }

    /// `open` counts the brackets around it.
    fn expression(&mut self, open: usize) -> Parsed<'a> {
        let check_depth = |depth| QueryError::check_limit(depth, MAX_DEPTH, "The nesting of `filter_by`");
        check_depth(open)?;
        let (mut left, mut depth) = self.term(open)?;
        let mut chain = None;
        while let Some(joiner) = ["&&", "||"].into_iter().find(|joiner| self.eat(joiner)) {
            let (right, right_depth) = self.term(open)?;
            let goes_on = chain.replace(joiner) == Some(joiner);
            depth = (depth + usize::from(!goes_on)).max(right_depth + 1);
            check_depth(depth)?;
            match &mut left {
                Expression::And(parts) | Expression::Or(parts) if goes_on => parts.push(right),
                _ if joiner == "&&" => left = Expression::And(vec![left, right]),
                _ => left = Expression::Or(vec![left, right]),
            }
        }
        Ok((left, depth))
    }

    fn enclosed(&mut self, open: usize, closer: &str) -> Parsed<'a> {
        let outside = self.in_braces;
        self.in_braces |= closer == "}";
        let inner = self.expression(open + 1)?;
        self.in_braces = outside;
        if self.eat(closer) {
            Ok(inner)
        } else {
            Err(self.error(&format!("expected `{closer}`, `&&` or `||`")))
        }
    }

    /// What stands before `delimiter`, if no `:` does. Both are consumed.
    fn name_before(&mut self, delimiter: &str) -> Option<&'a str> {
        // One search for both, or a chain of terms without a `:` would be read to its end for each.
        let mut stops = memchr::memchr2_iter(b':', delimiter.as_bytes()[0], self.rest.as_bytes());
        let end =
            stops.find(|&at| self.rest[at..].starts_with(':') || self.rest[at..].starts_with(delimiter))?;
        let (name, after) = self.rest.split_at(end);
        self.rest = after.strip_prefix(delimiter)?;
        Some(name.trim())
    }

    fn term(&mut self, open: usize) -> Parsed<'a> {
        let is_negated = self.eat("!");
        let (expression, depth) = if self.eat("(") {
            self.enclosed(open, ")")?
        } else if let Some(test) = ["_exists(", "_empty("].into_iter().find(|test| self.eat(test)) {
            self.values += 1;
            let field = self.name_before(")").ok_or_else(|| self.error("expected a field and `)`"))?;
            (if test == "_empty(" { Expression::Empty(field) } else { Expression::Exists(field) }, 0)
        } else if let Some(collection) = self.rest.starts_with('$').then(|| self.name_before("(")).flatten() {
            let (inner, depth) = self.enclosed(open, ")")?;
            (Expression::Join(collection[1..].trim(), inner.into()), depth + 1)
        } else if let Some(path) = self.name_before(".{") {
            let (inner, depth) = self.enclosed(open, "}")?;
            (Expression::Element(path, inner.into()), depth + 1)
        } else if is_negated {
            return Err(self.error("expected `(` after `!`"));
        } else {
            (self.test()?, 0)
        };
        Ok((if is_negated { Expression::Not(expression.into()) } else { expression }, depth))
    }

    fn test(&mut self) -> Result<Expression<'a>, QueryError> {
        let Some((field, after)) = self.rest.split_once(':').filter(|(field, _)| !field.is_empty()) else {
            return Err(self.error("expected `field:value`"));
        };
        self.rest = after;
        let is_negated = self.eat("!");
        let operator;
        (operator, self.rest) = comparison(self.rest.trim_start()).unwrap_or((Operator::Plain, self.rest));

        let is_list = self.eat("[");
        let mut values = Vec::new();
        loop {
            while is_list && self.eat(",") {}
            if is_list && self.eat("]") {
                break;
            }
            self.values += 1;
            QueryError::check_limit(self.values, MAX_VALUES, "The number of values in `filter_by`")?;
            values.push(self.literal(is_list)?);
            if !is_list || self.eat("]") {
                break;
            }
            if !self.eat(",") {
                return Err(self.error("expected `,` or `]`"));
            }
        }
        let test = Expression::Test(field.trim_end(), operator, values);
        Ok(if is_negated { Expression::Not(test.into()) } else { test })
    }

    fn literal(&mut self, in_list: bool) -> Result<Literal<'a>, QueryError> {
        for (quote, quoting) in [("`", Quoting::Backticks), ("\"", Quoting::Quotes)] {
            if self.eat(quote) {
                let (text, after) =
                    self.rest.split_once(quote).ok_or_else(|| self.error("this quote is never closed"))?;
                self.rest = after;
                return Ok(Literal { text, quoting, is_prefix: self.eat("*") });
            }
        }
        let (bytes, mut parentheses) = (self.rest.as_bytes(), 0);
        let ends_at = |at: &usize| match &bytes[*at..] {
            [b'(', ..] => {
                parentheses += 1;
                false
            }
            [b')', ..] if parentheses > 0 => {
                parentheses -= 1;
                false
            }
            [b',' | b']', ..] => in_list && parentheses == 0,
            [b'}', ..] => !in_list && self.in_braces,
            [b')', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => !in_list,
            _ => false,
        };
        let (text, after) = self.rest.split_at((0..bytes.len()).find(ends_at).unwrap_or(bytes.len()));
        if text.is_empty() {
            return Err(self.error("expected a value"));
        }
        self.rest = after;
        let text = text.trim_end();
        let start = text.strip_suffix('*');
        Ok(Literal { text: start.unwrap_or(text), quoting: Quoting::None, is_prefix: start.is_some() })
    }
}
