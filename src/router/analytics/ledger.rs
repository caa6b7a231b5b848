//! Turns what the cores saw into counts. It is plain data, and works on a side thread.
//!
//! Typing sends a search for each key. So a user's search is *open* until they click, ask for
//! something else, or pause; until then a longer or shorter form of it takes its place.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::report::{Report, ReportOrder};
use super::rule::{AnalyticsRule, EventType, MetaField, RuleKind};
use super::{Deed, Event, Observation, Query};
use crate::recent::Recent;
use crate::router::registry::Registry;
use crate::store::Record;

const PAUSE: Duration = Duration::from_secs(4);
/// Past this many open searches, a new one counts at once.
const MAX_OPEN_SEARCHES: usize = 100_000;
const MAX_REMEMBERED_USERS: usize = 200_000;
/// The most queries and documents whose counts wait for a flush.
const MAX_UNWRITTEN: usize = 200_000;
/// The first names of stored records.
const REPORTS: &str = "reports";
const LOGS: &str = "logs";

/// A collection's name, and one of its users.
type Visitor = (Arc<str>, Box<str>);

struct OpenSearch {
    query: Query,
    has_hits: bool,
    at: Duration,
    /// Whether the last key was a deletion. What is left of a box being cleared is no search.
    is_shrinking: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct LoggedEvent {
    /// Unix microseconds.
    timestamp: u64,
    user_id: Box<str>,
    event: Event,
}

/// Counts on their way to collections, by the name of their rule.
#[derive(Default)]
pub(super) struct Unwritten {
    pub queries: BTreeMap<String, HashMap<Query, u64>>,
    pub documents: BTreeMap<String, HashMap<Box<str>, u64>>,
    entries: usize,
}

/// All that analytics hold.
pub struct Ledger {
    open: HashMap<Visitor, OpenSearch>,
    /// Each user's last search, and whether it has had a click.
    last: Recent<Visitor, (Box<str>, bool)>,
    pub(super) unwritten: Unwritten,
    reports: BTreeMap<String, Report>,
    logs: BTreeMap<String, VecDeque<LoggedEvent>>,
    /// The reports and logs that differ from what is stored.
    unsaved: BTreeSet<(&'static str, String)>,
    pub(super) dropped: u64,
}

impl Default for Ledger {
    fn default() -> Self {
        let (open, unwritten, reports, logs, unsaved) = Default::default();
        Self { open, last: Recent::new(MAX_REMEMBERED_USERS), unwritten, reports, logs, unsaved, dropped: 0 }
    }
}

/// The rules that watch each collection.
struct Rules<'r>(HashMap<&'r str, Vec<&'r AnalyticsRule>>);

impl<'r> Rules<'r> {
    fn new(registry: &'r Registry) -> Self {
        let mut rules = Self(HashMap::default());
        registry
            .analytics_rules
            .values()
            .for_each(|rule| rules.0.entry(&rule.collection).or_default().push(rule));
        rules
    }

    fn watching(&self, (collection, _): &Visitor) -> impl Iterator<Item = &'r AnalyticsRule> {
        self.0.get(&**collection).into_iter().flatten().copied()
    }
}

impl Ledger {
    pub(in crate::router) fn load(&mut self, path: &[String], json: &[u8]) -> serde_json::Result<()> {
        match path {
            [kind, name] if kind == LOGS => _ = self.logs.insert(name.clone(), serde_json::from_slice(json)?),
            _ => _ = self.reports.insert(path[1..].concat(), serde_json::from_slice(json)?),
        }
        Ok(())
    }

    /// Takes in `seen`, and ends the searches that were followed by a pause before `now`.
    pub(super) fn absorb(&mut self, mut seen: Vec<Observation>, registry: &Registry, now: Duration) {
        let rules = Rules::new(registry);
        seen.sort_by_key(|observation| observation.at);
        for Observation { at, collection, user, mut deed } in seen {
            let visitor = (collection, user);
            let (Deed::Search { query, .. }
            | Deed::Click(Event { query, .. })
            | Deed::Event(_, Event { query, .. })) = &mut deed;
            query.normalise();
            match deed {
                Deed::Search { query, has_hits } => {
                    self.search(visitor, OpenSearch { query, has_hits, at, is_shrinking: false }, &rules)
                }
                Deed::Click(event) => {
                    self.click(&visitor, &event, at, &rules);
                    let takers = rules.watching(&visitor).filter(|rule| rule.event_type == EventType::Click);
                    takers.for_each(|rule| self.feed(rule, &visitor.1, &event, at));
                }
                Deed::Event(rule, event) => {
                    if rule.event_type == EventType::Click {
                        self.click(&visitor, &event, at, &rules);
                    }
                    self.feed(&rule, &visitor.1, &event, at);
                }
            }
        }
        let mut ended: Vec<_> = self.open.extract_if(|_, open| open.at + PAUSE <= now).collect();
        ended.sort_unstable_by_key(|(_, open)| open.at);
        ended.into_iter().for_each(|(visitor, open)| self.count(visitor, open, &rules));
    }

    fn search(&mut self, visitor: Visitor, mut search: OpenSearch, rules: &Rules<'_>) {
        if let Some(open) = self.open.remove(&visitor) {
            let (before, now, is_prompt) = (&*open.query.q, &*search.query.q, search.at < open.at + PAUSE);
            if is_prompt && (before.starts_with(now) || now.starts_with(before)) {
                search.is_shrinking = now.len() < before.len() || (now == before && open.is_shrinking);
            } else if !(is_prompt && open.is_shrinking) {
                self.count(visitor.clone(), open, rules);
            }
        }
        if self.open.len() < MAX_OPEN_SEARCHES {
            self.open.insert(visitor, search);
        } else {
            self.count(visitor, search, rules);
        }
    }

    fn count(
        &mut self,
        visitor: Visitor,
        OpenSearch { query, has_hits, at, .. }: OpenSearch,
        rules: &Rules<'_>,
    ) {
        self.report(&visitor.0, at).add(&query.q, |tally| {
            tally.searches += 1;
            tally.searches_without_hits += u64::from(!has_hits);
        });
        let event = Event { query, doc_ids: Vec::new(), rank: None };
        for rule in rules.watching(&visitor).filter(|rule| rule.captures(has_hits)) {
            self.feed(rule, &visitor.1, &event, at);
        }
        self.last.insert(visitor, (event.query.q, false), 1);
    }

    /// A click with no query belongs to its user's last search.
    fn click(&mut self, visitor: &Visitor, event: &Event, at: Duration, rules: &Rules<'_>) {
        if let Some(open) = self.open.remove(visitor) {
            self.count(visitor.clone(), open, rules);
        }
        let given = &event.query.q;
        let (q, is_first) = match self.last.get(visitor).filter(|(last, _)| given.is_empty() || last == given)
        {
            Some((last, was_clicked)) => (last.clone(), !std::mem::replace(was_clicked, true)),
            None => {
                self.last.insert(visitor.clone(), (given.clone(), true), 1);
                (given.clone(), !given.is_empty())
            }
        };
        self.report(&visitor.0, at).add(&q, |tally| {
            tally.clicks += 1;
            tally.searches_with_click += u64::from(is_first);
            tally.ranked_clicks += u64::from(event.rank.is_some());
            tally.rank_sum += event.rank.map_or(0, |rank| u64::from(rank.get()));
        });
    }

    fn report(&mut self, collection: &str, at: Duration) -> &mut Report {
        self.unsaved.insert((REPORTS, collection.to_owned()));
        let report = self.reports.entry(collection.to_owned()).or_default();
        report.since.get_or_insert(at.as_secs());
        report
    }

    fn feed(&mut self, rule: &AnalyticsRule, user: &str, event: &Event, at: Duration) {
        let Unwritten { queries, documents, entries } = &mut self.unwritten;
        let is_full = *entries >= MAX_UNWRITTEN;
        let mut bump = |count: &mut u64| *entries += usize::from(std::mem::replace(count, *count + 1) == 0);
        match rule.kind {
            RuleKind::Log => {
                let log = self.logs.entry(rule.name.clone()).or_default();
                log.push_back(LoggedEvent {
                    timestamp: at.as_micros() as u64,
                    user_id: user.into(),
                    event: event.clone(),
                });
                log.drain(..log.len().saturating_sub(rule.limit()));
                self.unsaved.insert((LOGS, rule.name.clone()));
            }
            _ if is_full => self.dropped += 1,
            RuleKind::Counter => {
                let counts = documents.entry(rule.name.clone()).or_default();
                event.doc_ids.iter().for_each(|id| bump(counts.entry(id.clone()).or_default()));
            }
            RuleKind::PopularQueries | RuleKind::NohitsQueries => {
                let kept = |field, text: &str| {
                    Box::from(if rule.params.meta_fields.contains(&field) { text } else { "" })
                };
                let query = Query {
                    q: event.query.q.clone(),
                    filter_by: kept(MetaField::FilterBy, &event.query.filter_by),
                    analytics_tag: kept(MetaField::AnalyticsTag, &event.query.analytics_tag),
                };
                bump(queries.entry(rule.name.clone()).or_default().entry(query).or_default());
            }
        }
    }

    /// The records that storage lacks. What no rule or click watches any more is forgotten.
    pub(super) fn take_unsaved(&mut self, registry: &Registry) -> Vec<Record> {
        let watched = registry.watched();
        let reports = self.reports.extract_if(.., |name, _| !watched.contains(name.as_str()));
        self.unsaved.extend(reports.map(|(name, _)| (REPORTS, name)));
        let logs = self.logs.extract_if(.., |name, _| !registry.analytics_rules.contains_key(name.as_str()));
        self.unsaved.extend(logs.map(|(name, _)| (LOGS, name)));
        let record = |(kind, name): (&str, String)| match kind {
            LOGS => Record::new(&[kind, &name], self.logs.get(&name)),
            _ => Record::new(&[kind, &name], self.reports.get(&name)),
        };
        std::mem::take(&mut self.unsaved).into_iter().map(record).collect()
    }

    /// Starts a collection's report afresh.
    pub fn reset_report(&mut self, collection: &str) {
        self.reports.remove(collection);
        self.unsaved.insert((REPORTS, collection.to_owned()));
    }

    /// A collection's report, with `limit` of its queries.
    pub fn report_of(&self, collection: &str, order: ReportOrder, limit: usize) -> Value {
        self.reports.get(collection).unwrap_or(&Report::default()).to_json(order, limit)
    }

    /// One user's latest events in a rule's log, newest first.
    pub fn events_of(&self, rule: &AnalyticsRule, user: &str, limit: usize) -> Value {
        let row = |LoggedEvent { timestamp, user_id, event }: &LoggedEvent| {
            let mut row = json!({
                "name": rule.name, "event_type": rule.event_type, "collection": rule.collection,
                "timestamp": timestamp, "user_id": user_id,
            });
            match &event.doc_ids[..] {
                [] => {}
                [id] => row["doc_id"] = json!(id),
                ids => row["doc_ids"] = json!(ids),
            }
            let Query { q, filter_by, analytics_tag } = &event.query;
            for (key, text) in [("query", q), ("filter_by", filter_by), ("analytics_tag", analytics_tag)] {
                if !text.is_empty() {
                    row[key] = json!(text);
                }
            }
            row
        };
        let log = self.logs.get(&rule.name).into_iter().flatten().rev();
        log.filter(|logged| *logged.user_id == *user).take(limit).map(row).collect()
    }

    /// What is open, what waits for a flush, and what the logs hold.
    pub fn status(&self, registry: &Registry) -> Value {
        let rules = Rules::new(registry);
        let open = |kind: RuleKind| {
            let is_taken = |(visitor, open): &(&Visitor, &OpenSearch)| {
                rules.watching(visitor).any(|rule| rule.kind == kind && rule.captures(open.has_hits))
            };
            self.open.iter().filter(is_taken).count()
        };
        let logged = |of_searches: bool| {
            let own = rules
                .0
                .values()
                .flatten()
                .filter(|rule| (rule.event_type == EventType::Search) == of_searches);
            own.filter_map(|rule| self.logs.get(&rule.name)).map(VecDeque::len).sum::<usize>()
        };
        json!({
            "popular_prefix_queries": open(RuleKind::PopularQueries),
            "nohits_prefix_queries": open(RuleKind::NohitsQueries),
            "log_prefix_queries": open(RuleKind::Log),
            "query_log_events": logged(true),
            "query_counter_events": self.unwritten.queries.values().map(HashMap::len).sum::<usize>(),
            "doc_log_events": logged(false),
            "doc_counter_events": self.unwritten.documents.values().map(HashMap::len).sum::<usize>(),
            "dropped_events": self.dropped,
        })
    }
}
