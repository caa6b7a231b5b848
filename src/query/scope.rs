//! What a caller may see: which collections, which of their documents, and which of their fields.

use regex::{Regex, RegexBuilder};

use super::lists::{call, list};
use crate::schema::Projection;

const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;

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
        filter_by: String::new(),
        include_fields: String::new(),
        exclude_fields: String::new(),
        fixed: Vec::new(),
    };

    /// Whether a collection or an alias may be asked for by this name.
    pub fn covers(&self, name: &str) -> bool {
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

    /// What it shows of a collection's documents. Its plain names hold in every collection, except
    /// that a join in `include_fields` lists its own.
    pub(super) fn shown(&self, is_called: impl Fn(&str) -> bool, is_joined: bool) -> Projection {
        if !self.hides_fields() {
            return Projection::default();
        }
        let included = joined_list(&self.include_fields, &is_called).filter(|_| is_joined);
        let excluded = joined_list(&self.exclude_fields, &is_called).unwrap_or_default();
        Projection::new(
            &plain_names(included.unwrap_or(&self.include_fields)),
            &format!("{},{}", plain_names(&self.exclude_fields), plain_names(excluded)),
        )
    }
}

fn as_join(item: &str) -> Option<(&str, &str)> {
    call(item.strip_prefix('$')?.get(..item.rfind(')')?)?)
}

fn plain_names(text: &str) -> String {
    list(text).filter(|item| as_join(item).is_none() && !item.contains(':')).collect::<Vec<_>>().join(",")
}

/// What stands in `$collection(…)`, at any depth.
fn joined_list(text: &str, is_called: impl Fn(&str) -> bool) -> Option<&str> {
    let mut pending = vec![text];
    while let Some(text) = pending.pop() {
        for (name, inner) in list(text).filter_map(as_join) {
            if is_called(name) {
                return Some(inner);
            }
            pending.push(inner);
        }
    }
    None
}
