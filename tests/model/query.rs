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

/// The settings of the tiered ranking.
#[derive(Clone, Debug)]
pub struct Tiers {
    pub prefix: bool,
    pub typos: u8,
    pub min_len_2typo: usize,
    pub typo_threshold: usize,
    pub drop_threshold: usize,
    pub text_match_type: &'static str,
    pub exact_first: bool,
    pub early_first: bool,
}

#[derive(Clone, Debug)]
pub struct Query {
    /// None for BM25.
    pub tiers: Option<Tiers>,
    /// A field, and the hits that each group keeps.
    pub group: Option<(&'static str, usize)>,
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
        let mut parameters = vec![
            ("q", if self.items.is_empty() { "*".to_owned() } else { join(&self.items, " ", item) }),
            ("query_by", join(&self.fields, ",", |(field, _)| (*field).to_owned())),
            ("query_by_weights", join(&self.fields, ",", |(_, weight)| weight.to_string())),
            ("ranking", if self.tiers.is_some() { "tiered" } else { "bm25" }.to_owned()),
            ("match", if self.any { "any" } else { "all" }.to_owned()),
            ("filter_by", self.filter.as_ref().map(Filter::to_string).unwrap_or_default()),
            ("sort_by", join(&self.sort, ",", key)),
            ("facet_by", self.facets.join(",")),
            ("max_facet_values", self.max_facet_values.to_string()),
            ("offset", self.offset.to_string()),
            ("limit", self.limit.to_string()),
        ];
        if let Some((field, limit)) = self.group {
            parameters.extend([("group_by", field.to_owned()), ("group_limit", limit.to_string())]);
        }
        if let Some(tiers) = &self.tiers {
            parameters.extend([
                ("prefix", tiers.prefix.to_string()),
                ("num_typos", tiers.typos.to_string()),
                ("min_len_2typo", tiers.min_len_2typo.to_string()),
                ("typo_tokens_threshold", tiers.typo_threshold.to_string()),
                ("drop_tokens_threshold", tiers.drop_threshold.to_string()),
                ("split_join_tokens", "off".to_owned()),
                ("text_match_type", tiers.text_match_type.to_owned()),
                ("prioritize_exact_match", tiers.exact_first.to_string()),
                ("prioritize_token_position", tiers.early_first.to_string()),
            ]);
        }
        parameters
    }
}
