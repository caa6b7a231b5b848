//! A search as a tree, and its spelling in the API.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Item {
    /// Several are a phrase.
    pub words: Vec<String>,
    pub is_excluded: bool,
}

#[derive(Clone, Debug)]
pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Ids(Vec<String>),
    Holds(&'static str, Vec<String>),
    OneOf { field: &'static str, values: Vec<Value>, is_negated: bool },
    Compare(&'static str, &'static str, Value),
    Between(&'static str, Value, Value),
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub field: &'static str,
    pub descending: bool,
    pub missing_first: bool,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub items: Vec<Item>,
    /// Each with its weight.
    pub fields: Vec<(&'static str, u32)>,
    pub any: bool,
    pub filter: Option<Filter>,
    pub sort: Vec<Sort>,
    pub facets: Vec<&'static str>,
    pub max_facet_values: usize,
    pub offset: usize,
    pub limit: usize,
}

fn join<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let literal =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| format!("`{text}`"));
        match self {
            Self::And(parts) => write!(out, "({})", join(parts, " && ", Self::to_string)),
            Self::Or(parts) => write!(out, "({})", join(parts, "||", Self::to_string)),
            Self::Not(part) => write!(out, "!({part})"),
            Self::Ids(ids) => write!(out, "id:[{}]", ids.join(",")),
            Self::Holds(field, words) => write!(out, "{field}:{}", words.join(" ")),
            Self::OneOf { field, values, is_negated } => {
                let operator = if *is_negated { "!=" } else { "=" };
                match values.as_slice() {
                    [value] => write!(out, "{field}:{operator}{}", literal(value)),
                    _ => write!(out, "{field}:{operator}[{}]", join(values, ", ", literal)),
                }
            }
            Self::Compare(field, operator, bound) => write!(out, "{field}:{operator}{bound}"),
            Self::Between(field, low, high) => write!(out, "{field}:[{low}..{high}]"),
        }
    }
}

impl Query {
    /// The request's parameters.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let item = |item: &Item| {
            let (minus, quote) =
                (if item.is_excluded { "-" } else { "" }, if item.words.len() > 1 { "\"" } else { "" });
            format!("{minus}{quote}{}{quote}", item.words.join(" "))
        };
        let key = |key: &Sort| {
            let missing = if key.missing_first { "(missing_values: first)" } else { "" };
            format!("{}{missing}:{}", key.field, if key.descending { "desc" } else { "asc" })
        };
        vec![
            ("q", if self.items.is_empty() { "*".to_owned() } else { join(&self.items, " ", item) }),
            ("query_by", join(&self.fields, ",", |(field, _)| (*field).to_owned())),
            ("query_by_weights", join(&self.fields, ",", |(_, weight)| weight.to_string())),
            ("ranking", "bm25".to_owned()),
            ("match", if self.any { "any" } else { "all" }.to_owned()),
            ("filter_by", self.filter.as_ref().map(Filter::to_string).unwrap_or_default()),
            ("sort_by", join(&self.sort, ",", key)),
            ("facet_by", self.facets.join(",")),
            ("max_facet_values", self.max_facet_values.to_string()),
            ("offset", self.offset.to_string()),
            ("limit", self.limit.to_string()),
        ]
    }
}
