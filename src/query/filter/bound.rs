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

impl Names<'_> {
    /// What the scope asks of this collection's documents. Of a joined collection it asks the tests
    /// that can be put to it, and gives none if there are none.
    pub fn bound(&self, tokenizer: &mut Tokenizer) -> Result<Option<Condition>, QueryError> {
        let text = &self.scope.filter_by;
        if text.trim().is_empty() {
            return Ok(None);
        }
        let names = Names { scope: Scope::ALL, is_strict: true, ..*self };
        let mut meaning = Meaning { is_bound: true, ..Meaning::new(tokenizer) };
        let parsed = Parser::parse(text).and_then(|whole| {
            let applied = if self.reach == Reach::Asked { Some(whole) } else { applicable(whole, names) };
            applied.map(|expression| meaning.of(&expression, names)).transpose()
        });
        parsed.map_err(|error| QueryError::KeyFilter(error.into()))
    }
}

fn applicable<'e>(expression: Expression<'e>, names: Names<'_>) -> Option<Expression<'e>> {
    let all = |parts: Vec<Expression<'e>>| {
        Some(parts.into_iter().filter_map(|part| applicable(part, names)).collect::<Vec<_>>())
            .filter(|parts| !parts.is_empty())
    };
    match expression {
        Expression::And(parts) => all(parts).map(Expression::And),
        Expression::Or(parts) => all(parts).map(Expression::Or),
        Expression::Not(inner) => applicable(*inner, names).map(|inner| Expression::Not(inner.into())),
        Expression::Join(collection, inner) if names.is_called(collection) => Some(*inner),
        Expression::Join(collection, _) => Link::to(collection, names).is_ok().then_some(expression),
        Expression::Test(name, ..)
        | Expression::Exists(name)
        | Expression::Empty(name)
        | Expression::Element(name, _) => {
            (name == "id" || names.expand(name, |_| true).next().is_some() || names.excuses(name))
                .then_some(expression)
        }
    }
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
