//! Analytics rules: what is counted, and where the counts go.

use serde::{Deserialize, Serialize};

use crate::schema::{Scalar, Schema};

const DEFAULT_QUERY_LIMIT: usize = 1000;
const DEFAULT_LOG_LIMIT: usize = 10_000;
const MAX_LIMIT: usize = 100_000;

/// What a rule does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    /// Counts the queries that found something.
    PopularQueries,
    /// Counts those that found nothing.
    NohitsQueries,
    /// Adds to a field of the documents that events name.
    Counter,
    /// Keeps the latest events.
    Log,
}

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub enum EventType {
    Search,
    Click,
    Conversion,
    Visit,
}

/// What is kept beside a counted query, so that it is counted apart for each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MetaField {
    FilterBy,
    AnalyticsTag,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RuleParams {
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_collection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capture_search_requests: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub meta_fields: Vec<MetaField>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expand_query: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
}

/// One rule, as its owner wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnalyticsRule {
    /// What events call it.
    pub name: String,
    /// What it does.
    #[serde(rename = "type")]
    pub kind: RuleKind,
    /// The collection or alias that it watches.
    pub collection: String,
    /// The events that it takes.
    pub event_type: EventType,
    /// A label to list rules by.
    #[serde(default)]
    pub rule_tag: String,
    #[serde(default)]
    pub(super) params: RuleParams,
}

impl AnalyticsRule {
    /// The collection or alias that it writes to.
    pub fn destination(&self) -> &str {
        self.params.destination_collection.as_deref().unwrap_or(&self.collection)
    }

    fn counts_queries(&self) -> bool {
        matches!(self.kind, RuleKind::PopularQueries | RuleKind::NohitsQueries)
    }

    /// Whether it takes such a search as it is served, besides events that name it.
    pub(super) fn captures(&self, has_hits: bool) -> bool {
        self.event_type == EventType::Search
            && self.params.capture_search_requests != Some(false)
            && self.kind != if has_hits { RuleKind::NohitsQueries } else { RuleKind::PopularQueries }
    }

    /// The most queries in its destination, or events in its log.
    pub(super) fn limit(&self) -> usize {
        self.params.limit.unwrap_or(if self.counts_queries() {
            DEFAULT_QUERY_LIMIT
        } else {
            DEFAULT_LOG_LIMIT
        })
    }

    /// Says why it cannot be used, given the schema of its destination.
    pub fn check(&self, destination: &Schema) -> Result<(), &'static str> {
        let holds = |name: &str, fits: fn(Scalar, bool) -> bool| {
            let field = destination.field_named(name);
            field.map_or(destination.could_have(name), |field| {
                !field.kind.array && fits(field.kind.scalar, field.sort)
            })
        };
        let is_search = self.event_type == EventType::Search;
        let problems = [
            (!(1..=MAX_LIMIT).contains(&self.limit()), "`params.limit` must be from 1 to 100,000."),
            (
                self.counts_queries() && !is_search,
                "A rule that counts queries needs the `event_type` `search`.",
            ),
            (
                self.counts_queries() && self.params.destination_collection.is_none(),
                "A rule that counts queries needs `params.destination_collection`.",
            ),
            (
                self.counts_queries()
                    && !(holds("q", |scalar, _| scalar == Scalar::String)
                        && holds("count", |scalar, sorts| scalar.is_number() && sorts)),
                "The destination needs the string field `q` and the sortable number `count`.",
            ),
            (self.kind == RuleKind::Counter && is_search, "A `counter` takes clicks, conversions or visits."),
            (
                self.kind == RuleKind::Counter
                    && !self
                        .params
                        .counter_field
                        .as_deref()
                        .is_some_and(|name| holds(name, |scalar, _| scalar.is_number())),
                "A `counter` needs `params.counter_field`, which must be a number in the destination.",
            ),
        ];
        problems.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}
