//! One collection's searches and clicks, in all and for its commonest queries.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A report keeps at least this many queries, and at most twice as many.
const KEPT_QUERIES: usize = 5000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub searches: u64,
    pub searches_without_hits: u64,
    pub searches_with_click: u64,
    pub clicks: u64,
    pub ranked_clicks: u64,
    pub rank_sum: u64,
}

impl Tally {
    fn to_json(self) -> Value {
        let ratio = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        json!({
            "searches": self.searches,
            "searches_without_hits": self.searches_without_hits,
            "clicks": self.clicks,
            "click_through_rate": ratio(self.searches_with_click.min(self.searches), self.searches),
            "mean_click_rank": ratio(self.rank_sum, self.ranked_clicks),
        })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Report {
    /// Unix seconds.
    pub since: Option<u64>,
    total: Tally,
    queries: HashMap<Box<str>, Tally>,
}

/// Which queries a report lists first.
#[derive(Clone, Copy, Debug)]
pub enum ReportOrder {
    /// The most searched.
    Searches,
    /// Those that most often found nothing.
    SearchesWithoutHits,
    /// The most clicked.
    Clicks,
}

impl Report {
    pub fn add(&mut self, query: &str, change: impl Fn(&mut Tally)) {
        change(&mut self.total);
        if query.is_empty() {
            return;
        }
        if self.queries.len() >= 2 * KEPT_QUERIES {
            let mut all: Vec<_> = self.queries.drain().collect();
            all.select_nth_unstable_by_key(KEPT_QUERIES, |(_, tally)| Reverse(tally.searches + tally.clicks));
            self.queries.extend(all.into_iter().take(KEPT_QUERIES));
        }
        change(self.queries.entry(query.into()).or_default());
    }

    pub fn to_json(&self, order: ReportOrder, limit: usize) -> Value {
        let figure = |tally: &Tally| match order {
            ReportOrder::Searches => tally.searches,
            ReportOrder::SearchesWithoutHits => tally.searches_without_hits,
            ReportOrder::Clicks => tally.clicks,
        };
        let mut listed: Vec<_> = self.queries.iter().filter(|(_, tally)| figure(tally) > 0).collect();
        listed.sort_unstable_by_key(|&(query, tally)| (Reverse(figure(tally)), query));
        let rows = listed.into_iter().take(limit).map(|(query, tally)| {
            let mut row = tally.to_json();
            row["q"] = json!(query);
            row
        });
        let mut report = self.total.to_json();
        (report["since"], report["queries"]) = (json!(self.since), rows.collect());
        report
    }
}
