//! What the names in a request stand for.

use std::sync::Arc;

use super::error::QueryError;
use crate::schema::{Field, Scalar, Schema};

/// The collections that a join can reach.
pub trait Catalog {
    /// The schema of the collection with this name.
    fn schema(&self, name: &str) -> Option<Arc<Schema>>;
}

/// A catalog of nothing.
impl Catalog for () {
    fn schema(&self, _: &str) -> Option<Arc<Schema>> {
        None
    }
}

/// One collection's fields, and the other collections.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    /// The collection.
    pub schema: &'a Schema,
    /// The others.
    pub catalog: &'a dyn Catalog,
    /// Whether an unknown field is an error. If not, no document has it.
    pub is_strict: bool,
}

impl<'a> Names<'a> {
    /// Names that must all be known.
    pub fn new(schema: &'a Schema, catalog: &'a dyn Catalog) -> Self {
        Self { schema, catalog, is_strict: true }
    }

    /// Whether an unknown name passes as a field that no document has.
    pub(super) fn excuses(&self, name: &str) -> bool {
        !self.is_strict || self.schema.could_have(name)
    }

    /// The field with this name, or none if it is unknown and excused.
    pub(super) fn field(&self, parameter: &'static str, name: &str) -> Result<Option<&'a Field>, QueryError> {
        match self.schema.field_named(name) {
            None if !self.excuses(name) => Err(QueryError::field(parameter, name, "is not in the schema")),
            field => Ok(field),
        }
    }

    /// The field called `name`; or, for `prefix*` or an object, those under it that are `suitable`.
    pub fn expand(&self, name: &str, suitable: fn(&Field) -> bool) -> impl Iterator<Item = &'a Field> {
        let named = self.schema.field_named(name).filter(|field| field.kind.scalar != Scalar::Object);
        let is_under = move |field: &&Field| match name.strip_suffix('*') {
            Some(prefix) => field.name.starts_with(prefix),
            None => field.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')),
        };
        let others = if named.is_some() { &[] } else { self.schema.fields() };
        named.into_iter().chain(others.iter().filter(is_under).filter(move |field| suitable(field)))
    }

    /// As [`Self::expand`], but a name that stands for nothing must be excused.
    pub(super) fn fields(
        &self,
        parameter: &'static str,
        name: &str,
        suitable: fn(&Field) -> bool,
    ) -> Result<impl Iterator<Item = &'a Field>, QueryError> {
        let mut fields = self.expand(name, suitable).peekable();
        if fields.peek().is_none() && name != "*" {
            self.field(parameter, name)?;
        }
        Ok(fields)
    }
}
