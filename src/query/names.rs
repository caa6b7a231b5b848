//! What the names in a request stand for.

use std::sync::Arc;

use super::error::QueryError;
use super::scope::Scope;
use crate::schema::{Field, MAX_FIELDS, Projection, Scalar, Schema};

/// The longest list of fields. Any that fits a URL is within it.
const MAX_LIST_BYTES: usize = 64 << 10;
/// The most fields that a list may stand for, repeats included. Each can be named, and be under a pattern too.
const MAX_LISTED_FIELDS: usize = 2 * MAX_FIELDS;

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

/// How a collection was come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The request names it.
    Asked,
    /// By a join, and the documents that this reaches are the caller's own.
    Own,
    /// By a join to documents that others may refer to as well.
    Shared,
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
    /// What the caller may see.
    pub scope: &'a Scope,
    /// How the collection was come to.
    pub reach: Reach,
    /// Whether the text being read is the key's own, and so may name hidden fields.
    pub is_signed: bool,
}

impl<'a> Names<'a> {
    /// Names that must all be known.
    pub fn new(schema: &'a Schema, catalog: &'a dyn Catalog, scope: &'a Scope) -> Self {
        Self { schema, catalog, is_strict: true, scope, reach: Reach::Asked, is_signed: false }
    }

    /// The names for reading the value of `parameter`.
    pub(super) fn reading(self, parameter: &str) -> Self {
        Self { is_signed: self.scope.fixes(parameter), ..self }
    }

    /// Whether this is the collection's name, or an alias of it.
    pub(super) fn is_called(&self, name: &str) -> bool {
        name == self.schema.name()
            || self.catalog.schema(name).is_some_and(|other| other.name() == self.schema.name())
    }

    /// What the caller may be shown of a document.
    pub fn shown(&self) -> Projection {
        self.scope.shown(|name| self.is_called(name), self.reach != Reach::Asked)
    }

    /// Whether the key's `exclude_fields` keeps a field from the text being read.
    pub(super) fn rules_out(&self, name: &str) -> bool {
        self.testable().rules_out(name)
    }

    /// What the key shows to the text being read.
    pub(super) fn testable(&self) -> Projection {
        if self.is_signed { Projection::default() } else { self.shown() }
    }

    /// Whether `parameter` would tell the caller of a field that its key hides. Counts and groups
    /// show values. A filter or an order lets them be guessed, which only `exclude_fields` forbids.
    /// So does a field's name in `q`, which must also be no way round the key's `query_by`.
    pub(super) fn hides(&self, parameter: &str, name: &str) -> bool {
        match parameter {
            "query_by" => false,
            "filter_by" | "sort_by" => self.rules_out(name),
            "q" if !self.scope.fixes("query_by") => self.rules_out(name),
            _ => self.scope.hides_fields() && !self.is_signed && self.shown().hides(name),
        }
    }

    pub(super) fn check_shown(&self, parameter: &'static str, name: &str) -> Result<(), QueryError> {
        if self.hides(parameter, name) {
            Err(QueryError::Hidden { parameter, field: name.to_owned() })
        } else {
            Ok(())
        }
    }

    /// Whether an unknown name passes as a field that no document has.
    pub(super) fn excuses(&self, name: &str) -> bool {
        !self.is_strict || self.schema.could_have(name)
    }

    /// The field with this name, or none if it is unknown and excused.
    pub(super) fn field(&self, parameter: &'static str, name: &str) -> Result<Option<&'a Field>, QueryError> {
        self.check_shown(parameter, name)?;
        match self.schema.field_named(name) {
            None if !self.excuses(name) => Err(QueryError::field(parameter, name, "is not in the schema")),
            field => Ok(field),
        }
    }

    /// The field called `name`; or, for `prefix*` or an object, those under it that are `suitable`.
    pub fn expand(&self, name: &str, suitable: fn(&Field) -> bool) -> impl Iterator<Item = &'a Field> {
        // `*` stands for all, even where a field has that name.
        let named =
            self.schema.field_named(name).filter(|field| field.kind.scalar != Scalar::Object && name != "*");
        let is_under = move |field: &&Field| match name.strip_suffix('*') {
            Some(prefix) => field.name.starts_with(prefix),
            None => field.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')),
        };
        let others = if named.is_some() { &[] } else { self.schema.fields() };
        named.into_iter().chain(others.iter().filter(is_under).filter(move |field| suitable(field)))
    }

    /// Bounds a list of fields before it is read. A few bytes of one can stand for every field.
    pub fn check_list(&self, parameter: &'static str, list: &str) -> Result<(), QueryError> {
        if list.len() > MAX_LIST_BYTES {
            return Err(QueryError::LongList { parameter, unit: "bytes", limit: MAX_LIST_BYTES });
        }
        if list.len() * self.schema.fields().len().max(1) <= MAX_LISTED_FIELDS {
            return Ok(());
        }
        let mut count = 0;
        for name in list.split(',') {
            let before_options = name.split_once('(').map_or(name, |(before, _)| before);
            count += self.expand(before_options.trim(), |_| true).count().max(1);
            if count > MAX_LISTED_FIELDS {
                return Err(QueryError::LongList { parameter, unit: "fields", limit: MAX_LISTED_FIELDS });
            }
        }
        Ok(())
    }

    /// As [`Self::expand`], but a name that stands for nothing must be excused.
    pub(super) fn fields(
        &self,
        parameter: &'static str,
        name: &str,
        suitable: fn(&Field) -> bool,
    ) -> Result<impl Iterator<Item = &'a Field>, QueryError> {
        // Not even the key's own pattern stands for a hidden field.
        let shown = (parameter != "query_by" && self.scope.hides_fields()).then(|| self.shown());
        let is_usable = move |field: &&Field| {
            (self.is_signed && field.name == name)
                || shown.as_ref().is_none_or(|shown| !shown.hides(&field.name))
        };
        let mut fields = self.expand(name, suitable).filter(is_usable).peekable();
        if fields.peek().is_none() && name != "*" {
            self.field(parameter, name)?;
        }
        Ok(fields)
    }
}
