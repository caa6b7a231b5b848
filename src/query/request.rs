//! A search's parameters, and their planning.

use std::time::Duration;

use super::error::QueryError;
use super::filter::parse_filters;
use super::plan::{Condition, Plan};
use super::sort::parse_sort;
use super::text::{SearchedField, parse_text};
use crate::schema::{Field, FieldId, Schema};
use crate::text::Tokenizer;

/// The deepest hit that a search can return.
pub const MAX_HITS: usize = 1_000_000;
const MAX_FIELD_WEIGHT: u32 = 127;

/// How many of the query's words a document must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MatchMode {
    /// Every word and phrase, each in any searched field.
    #[default]
    All,
    /// At least one.
    Any,
}

/// The parameters of a search, as the client wrote them. An empty text means "not given".
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct SearchRequest<'a> {
    pub q: &'a str,
    pub query_by: &'a str,
    pub query_by_weights: &'a str,
    pub match_mode: MatchMode,
    pub filter_by: &'a [&'a str],
    pub sort_by: &'a str,
    pub facet_by: &'a str,
    pub max_facet_values: usize,
    pub offset: u64,
    pub limit: usize,
    pub time_limit: Duration,
}

impl Default for SearchRequest<'_> {
    fn default() -> Self {
        Self {
            q: "*",
            query_by: "",
            query_by_weights: "",
            match_mode: MatchMode::All,
            filter_by: &[],
            sort_by: "",
            facet_by: "",
            max_facet_values: 10,
            offset: 0,
            limit: 10,
            time_limit: Duration::from_secs(30),
        }
    }
}

impl SearchRequest<'_> {
    /// Checks the request against a schema and plans it.
    pub fn plan(&self, schema: &Schema, tokenizer: &mut Tokenizer) -> Result<Plan, QueryError> {
        let end = self.offset.saturating_add(self.limit as u64);
        if end > MAX_HITS as u64 {
            return Err(QueryError::TooDeep { end, limit: MAX_HITS });
        }
        let (text, clauses) = parse_text(self.q, &self.searched_fields(schema)?, self.match_mode, tokenizer)?;
        let filter = parse_filters(self.filter_by, schema, tokenizer)?;
        Ok(Plan {
            condition: match filter {
                Some(filter) => Condition::and([text, filter]),
                None => text,
            },
            sort: parse_sort(self.sort_by, schema, !clauses.is_empty())?,
            clauses,
            facets: self.facets(schema)?,
            max_facet_values: self.max_facet_values,
            offset: self.offset as usize,
            limit: self.limit,
            count: true,
            time_limit: self.time_limit,
        })
    }

    fn searched_fields<'s>(&self, schema: &'s Schema) -> Result<Vec<SearchedField<'s>>, QueryError> {
        let names = if self.query_by.trim().is_empty() { "*" } else { self.query_by };
        let weight = |text: &str| {
            text.parse().ok().filter(|&weight| weight <= MAX_FIELD_WEIGHT).ok_or(QueryError::Weights)
        };
        let weights: Vec<u32> = list(self.query_by_weights).map(weight).collect::<Result<_, _>>()?;
        if !weights.is_empty() && weights.len() != list(names).count() {
            return Err(QueryError::Weights);
        }
        let mut searched: Vec<SearchedField<'_>> = Vec::new();
        for (at, name) in list(names).enumerate() {
            if name == "id" {
                return Err(QueryError::NotText(name.to_owned()));
            }
            for field in named_fields(schema, "query_by", name, Field::is_text)? {
                if !field.is_text() {
                    return Err(QueryError::NotText(name.to_owned()));
                }
                if searched.iter().all(|other| other.field.id != field.id) {
                    searched.push(SearchedField { field, weight: weights.get(at).copied().unwrap_or(1) });
                }
            }
        }
        Ok(searched)
    }

    fn facets(&self, schema: &Schema) -> Result<Vec<FieldId>, QueryError> {
        let mut facets = Vec::new();
        for name in list(self.facet_by) {
            if name.contains('(') && schema.field_named(name).is_none() {
                return Err(QueryError::Unsupported(
                    "A facet with ranges or options in `facet_by`".to_owned(),
                ));
            }
            for field in named_fields(schema, "facet_by", name, |field| field.facet)? {
                if !field.facet {
                    let problem = "is not a facet; declare it with `facet: true`";
                    return Err(QueryError::FieldNotFound {
                        parameter: "facet_by",
                        field: name.to_owned(),
                        problem,
                    });
                }
                if !facets.contains(&field.id) {
                    facets.push(field.id);
                }
            }
        }
        Ok(facets)
    }
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The field called `name`; or, for `prefix*`, all that begin so and are `suitable`.
fn named_fields<'s>(
    schema: &'s Schema,
    parameter: &'static str,
    name: &str,
    suitable: fn(&Field) -> bool,
) -> Result<Vec<&'s Field>, QueryError> {
    let fields: Vec<_> = match (schema.field_named(name), name.strip_suffix('*')) {
        (None, Some(prefix)) => {
            schema.fields().iter().filter(|field| suitable(field) && field.name.starts_with(prefix)).collect()
        }
        (field, _) => field.into_iter().collect(),
    };
    if fields.is_empty() && name != "*" {
        return Err(QueryError::FieldNotFound {
            parameter,
            field: name.to_owned(),
            problem: "is not in the schema",
        });
    }
    Ok(fields)
}
