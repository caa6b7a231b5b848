//! A key's filter, which errs towards hiding: what it requires must match exactly, letter case
//! included, and what it forbids is matched as loosely as in any filter.

use super::Meaning;
use super::syntax::{Expression, Literal, Parser};
use crate::query::condition::Condition;
use crate::query::error::QueryError;
use crate::query::join::{Key, Link};
use crate::query::names::{Names, Reach};
use crate::query::scope::Scope;
use crate::schema::Field;
use crate::text::Tokenizer;

/// What a key's filter asks of one collection's documents.
pub struct Bound {
    /// The tests that can be put to them.
    pub condition: Condition,
    /// Whether those are all its tests. If not, the one that tells tenants apart may be missing.
    pub is_whole: bool,
}

impl Names<'_> {
    /// What the scope asks of this collection's documents. Of a joined collection it asks only the
    /// tests that can be put to it.
    pub fn bound(&self, tokenizer: &mut Tokenizer) -> Result<Bound, QueryError> {
        let (text, mut bound) = (&self.scope.filter_by, Bound { condition: Condition::ALL, is_whole: true });
        if text.trim().is_empty() {
            return Ok(bound);
        }
        let failed = |error: QueryError| QueryError::KeyFilter(error.into());
        let (whole, mut joined) = (Parser::parse(text).map_err(failed)?, Vec::new());
        // Whoever holds a parent can sign any filter, so one may reach no further than the parent does.
        whole.add_joined(&mut joined);
        if let Some(other) = joined.into_iter().find(|name| !self.scope.lists(name)) {
            return Err(QueryError::Uncovered(other.to_owned()));
        }
        let names = Names { scope: Scope::ALL, is_strict: true, ..*self };
        let applied = if self.reach == Reach::Asked {
            Some(whole)
        } else {
            applicable(whole, names, &mut bound.is_whole)
        };
        if let Some(expression) = applied {
            let mut meaning = Meaning { is_bound: true, ..Meaning::new(tokenizer) };
            bound.condition = meaning.of(&expression, names).map_err(failed)?;
        }
        Ok(bound)
    }
}

/// Clears `is_whole` if it leaves a test out. One of `id` is kept everywhere: a key does not say
/// which collection's ids it means, and its holder chooses which collection to start from.
fn applicable<'e>(
    expression: Expression<'e>,
    names: Names<'_>,
    is_whole: &mut bool,
) -> Option<Expression<'e>> {
    let mut all = |parts: Vec<Expression<'e>>| {
        Some(parts.into_iter().filter_map(|part| applicable(part, names, is_whole)).collect::<Vec<_>>())
            .filter(|parts| !parts.is_empty())
    };
    let kept = match expression {
        Expression::And(parts) => all(parts).map(Expression::And),
        Expression::Or(parts) => all(parts).map(Expression::Or),
        Expression::Not(inner) => {
            applicable(*inner, names, is_whole).map(|inner| Expression::Not(inner.into()))
        }
        Expression::Join(collection, inner) if names.is_called(collection) => Some(*inner),
        Expression::Join(collection, _) => {
            Link::to(collection, "filter_by", names).is_ok().then_some(expression)
        }
        Expression::Test(name, ..)
        | Expression::Exists(name)
        | Expression::Empty(name)
        | Expression::Element(name, _) => {
            (name == "id" || names.expand(name, |_| true).next().is_some() || names.excuses(name))
                .then_some(expression)
        }
    };
    *is_whole &= kept.is_some();
    kept
}

impl Meaning<'_> {
    pub(super) fn exact_value(&mut self, field: &Field, value: Literal<'_>) -> Result<Condition, QueryError> {
        if !value.is_prefix {
            return Ok(Key::Field(field.clone().into()).one_of([value.text.into()]));
        }
        if self.element.is_some() {
            return Err(QueryError::item("filter_by", value.text, "a prefix cannot be exact within `.{…}`"));
        }
        // No range of a column holds just the values that begin with one spelling.
        let spelled = Condition::LongString {
            field: field.clone().into(),
            text: value.text.into(),
            is_prefix: true,
            is_exact: true,
        };
        Ok(Condition::and([self.whole_value(field, value)?, spelled]))
    }
}
