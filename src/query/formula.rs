//! Arithmetic over the text score and numeric fields, for `sort_by`.
//!
//! ```text
//! sum     = product { ("+" | "-") product }
//! product = unary { ("*" | "/") unary }
//! unary   = "-" unary | number | field | "_text_match" | function "(" sum { "," sum } ")" | "(" sum ")"
//! field   = name | "`" any name "`"
//! ```

use super::error::QueryError;
use super::lists::finite;
use super::names::Names;
use crate::schema::{FieldId, Scalar};

/// The most numbers, names and operations. It bounds the nesting too.
const MAX_PARTS: usize = 100;

/// A missing value is not a number, and so is all that depends on one, except through `coalesce`.
#[derive(Clone, Debug)]
pub enum Formula {
    /// A constant.
    Number(f64),
    /// The text score.
    Score,
    /// A field with one number.
    Field(FieldId, Scalar),
    /// A function of one number.
    Unary(fn(f64) -> f64, Box<Formula>),
    /// A function of two.
    Binary(fn(f64, f64) -> f64, Box<[Formula; 2]>),
}

impl Formula {
    pub(super) fn parse(text: &str, names: Names<'_>) -> Result<Self, QueryError> {
        let mut parser = Parser { whole: text, rest: text, names, parts: 0 };
        let formula = parser.sum()?;
        if parser.rest.trim().is_empty() {
            Ok(formula)
        } else {
            Err(parser.error("expected `+`, `-`, `*` or `/`"))
        }
    }

    pub(super) fn then(self, function: fn(f64) -> f64) -> Self {
        Self::Unary(function, self.into())
    }

    pub(super) fn with(self, function: fn(f64, f64) -> f64, other: Self) -> Self {
        Self::Binary(function, [self, other].into())
    }

    /// Its value for one document.
    #[inline]
    pub fn evaluate(&self, score: f64, field: &impl Fn(FieldId, Scalar) -> f64) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Score => score,
            Self::Field(id, scalar) => field(*id, *scalar),
            Self::Unary(function, inner) => function(inner.evaluate(score, field)),
            Self::Binary(function, both) => {
                function(both[0].evaluate(score, field), both[1].evaluate(score, field))
            }
        }
    }

    fn count(&self, counts: &impl Fn(&Self) -> bool) -> usize {
        usize::from(counts(self))
            + match self {
                Self::Unary(_, inner) => inner.count(counts),
                Self::Binary(_, both) => both[0].count(counts) + both[1].count(counts),
                _ => 0,
            }
    }

    /// Whether it reads the text score.
    pub fn reads_score(&self) -> bool {
        self.count(&|part| matches!(part, Self::Score)) > 0
    }

    pub(super) fn reads_field(&self, is_wanted: &impl Fn(FieldId) -> bool) -> bool {
        self.count(&|part| matches!(part, Self::Field(field, _) if is_wanted(*field))) > 0
    }

    pub(super) fn weight(&self) -> usize {
        2 * self.count(&|_| true)
    }
}

/// `f64::max` would hide a missing value.
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    names: Names<'a>,
    parts: usize,
}

impl Parser<'_> {
    fn error(&self, problem: &str) -> QueryError {
        QueryError::syntax("sort_by", self.whole, self.rest, problem)
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|after| self.rest = after).is_some()
    }

    fn expect(&mut self, token: char) -> Result<(), QueryError> {
        if self.eat(token) { Ok(()) } else { Err(self.error(&format!("expected `{token}`"))) }
    }

    fn sum(&mut self) -> Result<Formula, QueryError> {
        let mut left = self.product()?;
        while let Some(sign) = ['+', '-'].into_iter().find(|&sign| self.eat(sign)) {
            left = left.with(if sign == '+' { |a, b| a + b } else { |a, b| a - b }, self.product()?);
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Formula, QueryError> {
        let mut left = self.unary()?;
        while let Some(sign) = ['*', '/'].into_iter().find(|&sign| self.eat(sign)) {
            left = left.with(if sign == '*' { |a, b| a * b } else { |a, b| a / b }, self.unary()?);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Formula, QueryError> {
        self.parts += 1;
        QueryError::check_limit(self.parts, MAX_PARTS, "The number of parts in a formula")?;
        if self.eat('-') {
            return Ok(self.unary()?.then(|number| -number));
        }
        if self.eat('(') {
            let inner = self.sum()?;
            return self.expect(')').map(|()| inner);
        }
        if self.eat('`') {
            let (name, after) =
                self.rest.split_once('`').ok_or_else(|| self.error("this backtick is never closed"))?;
            self.rest = after;
            return self.field(name);
        }
        let end_from = |start: usize| {
            let end = self.rest[start..].find(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
            end.map_or(self.rest.len(), |end| start + end)
        };
        let mut length = end_from(0);
        // The sign of an exponent, as in `1e-3`, is no operator.
        if length > 0
            && self.rest[length..].starts_with(['-', '+'])
            && finite(&self.rest[..end_from(length + 1)]).is_some()
        {
            length = end_from(length + 1);
        }
        let (name, after) = self.rest.split_at(length);
        if name.is_empty() {
            return Err(self.error("expected a number, a field or `(`; in a URL, `+` is written %2B"));
        }
        self.rest = after;
        if self.eat('(') {
            return self.call(name);
        }
        match (finite(name), name) {
            (Some(number), _) => Ok(Formula::Number(number)),
            (_, "_text_match") => Ok(Formula::Score),
            _ => self.field(name),
        }
    }

    fn field(&self, name: &str) -> Result<Formula, QueryError> {
        match self.names.field("sort_by", name)? {
            Some(field)
                if field.sort && (field.kind.scalar.is_number() || field.kind.scalar == Scalar::Bool) =>
            {
                Ok(Formula::Field(field.id, field.kind.scalar))
            }
            Some(_) => Err(QueryError::field("sort_by", name, "is not a sortable number")),
            None => Ok(Formula::Number(f64::NAN)),
        }
    }

    fn call(&mut self, name: &str) -> Result<Formula, QueryError> {
        let first = self.sum()?;
        let mut second = || self.expect(',').and_then(|()| self.sum());
        let formula = match name {
            "abs" => first.then(f64::abs),
            "sqrt" => first.then(f64::sqrt),
            "exp" => first.then(f64::exp),
            "log" => first.then(f64::ln),
            "log10" => first.then(f64::log10),
            "log1p" => first.then(f64::ln_1p),
            "pow" => first.with(f64::powf, second()?),
            "max" => first.with(greater, second()?),
            "min" => first.with(|a, b| -greater(-a, -b), second()?),
            "coalesce" => first.with(|a, b| if a.is_nan() { b } else { a }, second()?),
            _ => {
                return Err(QueryError::item(
                    "sort_by",
                    name,
                    "the functions are abs, sqrt, exp, log, log10, log1p, pow, max, min and coalesce",
                ));
            }
        };
        self.expect(')').map(|()| formula)
    }
}
