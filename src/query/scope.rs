//! What a caller may see: which collections, which of their documents, and which of their fields.

use regex::{Regex, RegexBuilder};

use super::error::QueryError;
use super::join::MAX_JOINS;
use super::lists::{call, list};
use crate::schema::Projection;

const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;
/// The longest list of fields in a key. Every name in a request is held against it.
const MAX_LIST_BYTES: usize = 8 << 10;

/// Collection names, and regular expressions that must match a whole name.
#[derive(Clone, Debug)]
pub struct NamePatterns(Vec<(String, Option<Regex>)>);

impl NamePatterns {
    /// None if `*` is among them, so that they cover every name.
    pub fn new(patterns: &[String]) -> Result<Option<Self>, regex::Error> {
        if patterns.iter().any(|pattern| pattern == "*") {
            return Ok(None);
        }
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
        // First alone, or a bracket in it could pair with one of ours.
        let whole = |text: &str| compile(text).and_then(|_| compile(&format!("^(?:{text})$")));
        let entry = |text: &String| Ok((text.clone(), is_pattern(text).then(|| whole(text)).transpose()?));
        patterns.iter().map(entry).collect::<Result<_, _>>().map(|entries| Some(Self(entries)))
    }
}

fn is_pattern(text: &str) -> bool {
    text.contains(|character| r"\.+*?()|[]{}^$".contains(character))
}

/// The bounds that a key puts on every plan.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// None for all.
    pub collections: Option<NamePatterns>,
    /// The only one of those that a scoped key leaves.
    pub collection: Option<String>,
    /// What a document must pass to be seen at all.
    pub filter_by: String,
    /// If not empty, the only fields that are shown.
    pub include_fields: String,
    /// Fields that are never shown, and that the caller cannot filter or sort by.
    pub exclude_fields: String,
    /// The parameters that the key itself sets. These may name hidden fields.
    pub fixed: Vec<String>,
}

impl Scope {
    /// No bounds.
    pub const ALL: &'static Self = &Self {
        collections: None,
        collection: None,
        filter_by: String::new(),
        include_fields: String::new(),
        exclude_fields: String::new(),
        fixed: Vec::new(),
    };

    /// Bounds its lists of fields. Whoever holds a parent key can sign any.
    pub fn check_lists(&self) -> Result<(), QueryError> {
        for (parameter, list) in
            [("include_fields", &self.include_fields), ("exclude_fields", &self.exclude_fields)]
        {
            if list.len() > MAX_LIST_BYTES {
                return Err(QueryError::LongList { parameter, unit: "bytes", limit: MAX_LIST_BYTES });
            }
            // Nested joins are read once for each level.
            if list.matches('$').count().min(list.matches('(').count()) > MAX_JOINS {
                return Err(QueryError::LongList { parameter, unit: "joins", limit: MAX_JOINS });
            }
        }
        Ok(())
    }

    /// Whether a collection or an alias may be asked for by this name.
    pub fn covers(&self, name: &str) -> bool {
        self.collection.as_ref().is_none_or(|only| only == name) && self.lists(name)
    }

    /// Whether the name is among its `collections`, which for a scoped key are its parent's.
    pub(super) fn lists(&self, name: &str) -> bool {
        self.collections.as_ref().is_none_or(|NamePatterns(entries)| {
            entries
                .iter()
                .any(|(text, regex)| text == name || regex.as_ref().is_some_and(|regex| regex.is_match(name)))
        })
    }

    /// Whether it plainly covers every name that `pattern` does.
    pub fn covers_pattern(&self, pattern: &str) -> bool {
        match &self.collections {
            Some(NamePatterns(entries)) if is_pattern(pattern) => {
                entries.iter().any(|(text, _)| text == pattern)
            }
            _ => self.covers(pattern),
        }
    }

    /// Whether it hides any field.
    pub fn hides_fields(&self) -> bool {
        !self.include_fields.is_empty() || !self.exclude_fields.is_empty()
    }

    /// Whether the key itself sets this parameter.
    pub(super) fn fixes(&self, parameter: &str) -> bool {
        self.fixed.iter().any(|fixed| fixed == parameter)
    }

    /// Whether its `include_fields` has a join by this name.
    pub(super) fn includes_join(&self, collection: &str) -> bool {
        !joined_lists(&self.include_fields, |name| name == collection).is_empty()
    }

    /// What it shows of a collection's documents. Its plain names hold in every collection, except
    /// that a join in `include_fields` lists its own.
    pub(super) fn shown(&self, is_called: impl Fn(&str) -> bool, is_joined: bool) -> Projection {
        if !self.hides_fields() {
            return Projection::default();
        }
        let mut excluded = joined_lists(&self.exclude_fields, &is_called);
        excluded.push(&self.exclude_fields);
        if list(&self.include_fields).next().is_none() {
            return Projection::new("", &plain_names(&excluded));
        }
        let mut included = joined_lists(&self.include_fields, |name| is_joined && is_called(name));
        included.extend(included.is_empty().then_some(self.include_fields.as_str()));
        Projection::only(&plain_names(&included), &plain_names(&excluded))
    }
}

fn as_join(item: &str) -> Option<(&str, &str)> {
    call(item.strip_prefix('$')?.get(..item.rfind(')')?)?)
}

/// The fields among the items of `lists`. A join's option matches no field, but the arguments of one
/// such as `sort_by:max(a,b,c):asc` would, once the list is cut at every comma.
fn plain_names(lists: &[&str]) -> String {
    let is_plain = |item: &&str| as_join(item).is_none() && !(item.contains(':') && item.contains(','));
    lists.iter().flat_map(|text| list(text)).filter(is_plain).collect::<Vec<_>>().join(",")
}

/// What stands in each `$collection(…)`, at any depth.
fn joined_lists(text: &str, is_called: impl Fn(&str) -> bool) -> Vec<&str> {
    let (mut pending, mut found) = (vec![text], Vec::new());
    while let Some(text) = pending.pop() {
        for (name, inner) in list(text).filter_map(as_join) {
            found.extend(is_called(name).then_some(inner));
            pending.push(inner);
        }
    }
    found
}
