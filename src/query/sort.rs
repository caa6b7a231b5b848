//! Parses `sort_by` and adds the keys that it implies.

use smallvec::SmallVec;

use super::error::QueryError;
use super::plan::{SortKey, SortSource};
use crate::schema::Schema;

/// The order of a search. Without text all scores are equal, so the score is no key.
pub(super) fn parse_sort(
    text: &str,
    schema: &Schema,
    has_text: bool,
) -> Result<SmallVec<[SortKey; SortKey::MAX]>, QueryError> {
    let mut keys: SmallVec<[SortKey; SortKey::MAX]> = SmallVec::new();
    for key in text.split(',').map(str::trim).filter(|key| !key.is_empty()) {
        if keys.len() == SortKey::MAX {
            return Err(QueryError::TooMany { what: "The number of keys in `sort_by`", limit: SortKey::MAX });
        }
        keys.push(parse_key(key, schema)?);
    }
    let is_default = keys.is_empty();
    if keys.len() < SortKey::MAX && keys.iter().all(|key| key.source != SortSource::Score) {
        keys.push(SortKey::descending(SortSource::Score));
    }
    if let Some(field) = schema.default_sorting_field().filter(|_| is_default) {
        keys.push(SortKey::descending(SortSource::Field(field.id)));
    }
    keys.retain(|key| has_text || key.source != SortSource::Score);
    Ok(keys)
}

fn parse_key(key: &str, schema: &Schema) -> Result<SortKey, QueryError> {
    let bad_syntax = || QueryError::SortSyntax(key.to_owned());
    let (target, direction) = key.rsplit_once(':').unwrap_or((key, ""));
    let target = target.trim();
    let (name, missing_first) = match key.split_once('(').filter(|_| schema.field_named(target).is_none()) {
        None => (target, false),
        Some((name, _)) => {
            match target.get(name.len()..).unwrap_or_default().replace(' ', "").to_ascii_lowercase().as_str()
            {
                "(missing_values:first)" => (name.trim(), true),
                "(missing_values:last)" => (name.trim(), false),
                options if options.starts_with("(missing_values") => return Err(bad_syntax()),
                _ => return Err(QueryError::Unsupported(format!("The form `{name}(…)` in `sort_by`"))),
            }
        }
    };
    let descending = match direction.trim().to_ascii_lowercase().as_str() {
        "asc" => false,
        "desc" => true,
        _ => return Err(bad_syntax()),
    };
    let not_found =
        |problem| QueryError::FieldNotFound { parameter: "sort_by", field: name.to_owned(), problem };
    let source = match (name, schema.field_named(name)) {
        ("_text_match", _) => SortSource::Score,
        ("_seq_id", _) => SortSource::Stamp,
        (_, Some(field)) if field.sort => SortSource::Field(field.id),
        (_, Some(_)) => return Err(not_found("is not sortable; declare it with `sort: true`")),
        (_, None) => return Err(not_found("is not in the schema")),
    };
    Ok(SortKey { source, descending, missing_first })
}
