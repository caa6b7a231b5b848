//! `shrike search`.

use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::Value;

use super::connection::Connection;
use super::failure::Failure;
use super::output::{Cell, Table, counted, items, plain, printable};

/// Stands on both sides of a match. It is a noncharacter, so no text should hold it.
const MARK: char = '\u{fdd0}';
/// A longer value is cut, so that one long text does not pad every row. `--json` has it all.
const MAX_CELL_CHARS: usize = 120;

#[derive(clap::Args)]
pub(super) struct Search {
    /// What to look for [default: every document]
    words: Vec<String>,
    /// The collection or alias
    #[arg(long, short, value_name = "NAME")]
    collection: String,
    /// The fields to search, most important first [default: all text fields]
    #[arg(long, value_name = "FIELDS")]
    query_by: Option<String>,
    /// As in 'year:>1950 && in_print:true'
    #[arg(long, visible_alias = "filter-by", value_name = "FILTER")]
    filter: Option<String>,
    /// As in year:desc
    #[arg(long, visible_alias = "sort-by", value_name = "KEYS")]
    sort: Option<String>,
    /// The fields whose values to count
    #[arg(long, visible_alias = "facet-by", value_name = "FIELDS")]
    facet: Option<String>,
    /// The fields to show [default: those that matched, then as many as fit]
    #[arg(long, value_name = "FIELDS")]
    fields: Option<String>,
    /// The hits on a page [default: 10]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// The page, from 1
    #[arg(long, value_name = "N")]
    page: Option<u64>,
    /// Any other search parameter, as in ranking=bm25. May be repeated
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = parameter)]
    param: Vec<(String, String)>,
    #[command(flatten)]
    connection: Connection,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

impl Search {
    pub fn run(self) -> Result<(), Failure> {
        let output = self.connection.output;
        let mark = (!output.json).then(|| MARK.to_string());
        let named = [
            ("q", Some(if self.words.is_empty() { "*".to_owned() } else { self.words.join(" ") })),
            ("query_by", self.query_by),
            ("filter_by", self.filter),
            ("sort_by", self.sort),
            ("facet_by", self.facet),
            ("include_fields", self.fields.clone()),
            ("per_page", self.limit.map(|limit| limit.to_string())),
            ("page", self.page.map(|page| page.to_string())),
            ("highlight_start_tag", mark.clone()),
            ("highlight_end_tag", mark),
        ];
        let mut parameters = Vec::from_iter(self.param.iter().map(|(name, value)| (&**name, &**value)));
        let unless_given = named.iter().filter(|(name, _)| self.param.iter().all(|(given, _)| given != name));
        parameters.extend(unless_given.filter_map(|(name, value)| Some((*name, value.as_deref()?))));
        let reply = self.connection.client()?.search(&self.collection, &parameters)?;
        Ok(output.print(&reply, |reply| describe(reply, self.fields.as_deref()))?)
    }
}

fn describe(reply: &Value, fields: Option<&str>) -> String {
    let grouped = items(&reply["grouped_hits"]).iter().flat_map(|group| items(&group["hits"]));
    let hits = Vec::from_iter(items(&reply["hits"]).iter().chain(grouped));
    let members = |member: &'static str| {
        hits.iter()
            .filter_map(move |hit| hit[member].as_object())
            .flat_map(|object| object.keys().map(String::as_str))
    };
    let present = IndexSet::<_>::from_iter(members("document"));
    let first: Vec<_> = match fields {
        Some(fields) => fields.split(',').map(str::trim).collect(),
        None => {
            let best = hits.iter().filter_map(|hit| hit["highlights"][0]["field"].as_str());
            ["id"].into_iter().chain(best).chain(members("highlight")).collect()
        }
    };
    let first = first.into_iter().filter(|name| present.contains(name));
    let columns = IndexSet::<_>::from_iter(first.chain(present.iter().copied()));

    let mut text = String::new();
    if !hits.is_empty() {
        let row = |hit: &&Value| Vec::from_iter(columns.iter().map(|column| cell(hit, column)));
        writeln!(text, "{}", Table::new(columns.iter().copied(), hits.iter().map(row))).ok();
    }
    for facet in items(&reply["facet_counts"]) {
        let row = |count: &Value| [Cell::from(&count["value"]), Cell::from(&count["count"])];
        let rows = items(&facet["counts"]).iter().map(row);
        writeln!(text, "{}", Table::new([&*plain(&facet["field_name"]), "count"], rows)).ok();
    }
    let noun = if reply["grouped_hits"].is_array() { "group" } else { "document" };
    let found = counted(reply["found"].as_u64().unwrap_or(0), noun);
    let mut summary = format!("Found {found} in {} ms.", reply["search_time_ms"]);
    for (typed, taken) in reply["relaxed"]["corrected"].as_object().into_iter().flatten() {
        write!(summary, " Took `{typed}` for {}.", plain(taken)).ok();
    }
    if !items(&reply["relaxed"]["dropped"]).is_empty() {
        write!(summary, " Did without {}.", plain(&reply["relaxed"]["dropped"])).ok();
    }
    text + &printable(&summary)
}

fn cell(hit: &Value, field: &str) -> Cell {
    let (value, highlight) = (&hit["document"][field], &hit["highlight"][field]);
    let marked = if highlight.is_array() { items(highlight) } else { std::slice::from_ref(highlight) };
    let snippets: Option<Vec<_>> = marked.iter().map(|leaf| leaf["snippet"].as_str()).collect();
    let text = match snippets {
        _ if value.is_number() => return value.into(),
        Some(snippets) => snippets.join(", ").into(),
        None => plain(value),
    };
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => Cell::marked(&format!("{}…", &text[..end]), MARK),
        None => Cell::marked(&text, MARK),
    }
}
