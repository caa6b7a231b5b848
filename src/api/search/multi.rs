//! `/multi_search`: several searches side by side, or their union.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use futures_util::future::{join_all, try_join_all};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::find;
use super::params::Paging;
use super::render::{Page, write_position};
use crate::access::ApiKey;
use crate::api::error::ApiError;
use crate::api::params::{Params, json_body};
use crate::api::reply::{self, JsonText};
use crate::http::{RequestBody, Response, ResponseBody, StatusCode};
use crate::query::{Grouping, SortKey, SortSource};
use crate::router::{Router, Row};
use crate::schema::{FieldId, Scalar};
use crate::text::Tokenizer;

const DEFAULT_MAX_SEARCHES: u64 = 50;
const MAX_SEARCHES: u64 = 1000;
/// More than this many wait their turn, which bounds the memory that one request holds.
const SEARCHES_AT_ONCE: usize = 16;
const MAX_REPLY_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
struct Searches {
    searches: Vec<Map<String, Value>>,
    #[serde(default)]
    union: Value,
    #[serde(default)]
    remove_duplicates: Value,
}

pub(in crate::api) async fn multi_search(
    router: &Router,
    key: &ApiKey,
    common: &Params<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let Searches { searches, union, remove_duplicates } = json_body(body).await?;
    let most = common.number("limit_multi_searches")?.unwrap_or(DEFAULT_MAX_SEARCHES).min(MAX_SEARCHES);
    if searches.len() as u64 > most {
        return Err(ApiError::bad_request(format!(
            "There are {} searches, which is over `limit_multi_searches`, {most}.",
            searches.len()
        )));
    }
    let mut entries = Vec::with_capacity(searches.len());
    for search in searches {
        if search
            .get("x-typesense-api-key")
            .is_some_and(|own| !own.as_str().is_some_and(|own| key.accepts(own.as_bytes())))
        {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "The API key of one of the searches is not valid.",
            ));
        }
        let mut params = common.clone();
        params.add_members(search)?;
        entries.push(params);
    }
    let is = |flag: &Value, truth: bool| {
        *flag == truth || flag.as_str().and_then(|text| text.parse().ok()) == Some(truth)
    };
    let body = if is(&union, true) {
        unite(router, common, &entries, !is(&remove_duplicates, false)).await.unwrap_or_else(failure)
    } else {
        side_by_side(router, &entries).await?
    };
    Ok(reply::raw_json(StatusCode::OK, ResponseBody::whole(body)))
}

fn failure(error: ApiError) -> Vec<u8> {
    json!({"code": error.status.as_u16(), "error": error.message}).to_string().into_bytes()
}

async fn find_entry(router: &Router, params: &Params<'_>, paging: Option<Paging>) -> Result<Page, ApiError> {
    let unnamed = || ApiError::new(StatusCode::NOT_FOUND, "Each search needs a `collection`.");
    let name = params.get("collection").ok_or_else(unnamed)?;
    find(router, &*router.collection(name)?, params, paging).await
}

async fn side_by_side(router: &Router, entries: &[Params<'_>]) -> Result<Vec<u8>, ApiError> {
    let answer = async |params| match find_entry(router, params, None).await {
        Ok(page) => page.render(router).await,
        Err(error) => failure(error),
    };
    let mut results = Vec::with_capacity(entries.len());
    for entries in entries.chunks(SEARCHES_AT_ONCE) {
        results.extend(join_all(entries.iter().map(answer)).await);
        if results.iter().map(Vec::len).sum::<usize>() > MAX_REPLY_BYTES {
            return Err(ApiError::over_limit(format!(
                "The results are over the limit of {MAX_REPLY_BYTES} bytes. Send fewer searches."
            )));
        }
    }
    let mut body = Vec::with_capacity(results.iter().map(|result| result.len() + 1).sum::<usize>() + 16);
    body.push_raw("{\"results\":").push_list(results, |body, result| body.extend(result)).push(b'}');
    Ok(body)
}

/// Whether two keys' bytes mean the same.
fn are_comparable(a: &SortKey, b: &SortKey) -> bool {
    let widened = |scalar: &Scalar| if *scalar == Scalar::Int32 { Scalar::Int64 } else { *scalar };
    a.descending == b.descending
        && match (a.final_source(), b.final_source()) {
            (SortSource::Field(_, a), SortSource::Field(_, b)) => widened(a) == widened(b),
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
}

fn check_agreement(pages: &[Page]) -> Result<(), ApiError> {
    for (index, page) in pages.iter().enumerate() {
        let (search, first) = (&page.results.search, &pages[0].results.search.plan);
        let (plan, is_bm25) =
            (&search.plan, |plan: &crate::query::Plan| plan.is_scored() && plan.tiered.is_none());
        let problem = if !search.facets.is_empty() || !search.aggregations.is_empty() || plan.after.is_some()
        {
            "has facets, aggregations or a cursor, which a union does not merge; send it as a search of its own"
        } else if plan.grouping.is_some() != first.grouping.is_some() {
            "differs from the first in having `group_by`"
        } else if index > 0
            && (plan.sort.len() != first.sort.len()
                || !plan.sort.iter().zip(&first.sort).all(|(a, b)| are_comparable(a, b))
                || is_bm25(plan) != is_bm25(first))
        {
            "differs from the first in its ranking, or in the types or directions of its sort keys; give each a `sort_by` that agrees"
        } else {
            continue;
        };
        return Err(ApiError::bad_request(format!("Search {index} of the union {problem}.")));
    }
    Ok(())
}

/// Only searches that agree in this can repeat each other's rows: the collection, and what makes a group.
fn kind_of_rows(page: &Page) -> (&str, Option<(Vec<FieldId>, bool)>) {
    let fields = |grouping: &Grouping| grouping.fields.iter().map(|(field, _)| *field).collect();
    let grouping = page.results.search.plan.grouping.as_ref();
    (page.results.schema.name(), grouping.map(|grouping| (fields(grouping), grouping.joins_missing)))
}

async fn unite(
    router: &Router,
    common: &Params<'_>,
    entries: &[Params<'_>],
    removes_duplicates: bool,
) -> Result<Vec<u8>, ApiError> {
    let (started, paging) = (Instant::now(), Paging::read(common)?);
    let pages = try_join_all(entries.iter().map(|params| find_entry(router, params, Some(paging)))).await?;
    check_agreement(&pages)?;
    let sizes: HashMap<_, _> =
        pages.iter().map(|page| (page.results.schema.name(), page.results.out_of)).collect();
    let (mut found, out_of) = (0, sizes.values().sum());
    let mut by_kind: HashMap<_, Vec<&Page>> = HashMap::new();
    pages.iter().for_each(|page| by_kind.entry(kind_of_rows(page)).or_default().push(page));
    for ((name, _), own) in by_kind {
        found += if removes_duplicates && own.len() > 1 {
            let searches: Vec<_> = own.iter().map(|page| &page.results.search).collect();
            router.count_union(&*router.collection(name)?, &searches).await?
        } else {
            own.iter().map(|page| page.results.found).sum()
        };
    }
    let union = Union { pages, paging, removes_duplicates, found, out_of, started };
    Ok(router.compute(union.pages.iter().any(Page::is_heavy), move |tokenizer| union.write(tokenizer)).await)
}

struct Union {
    pages: Vec<Page>,
    paging: Paging,
    removes_duplicates: bool,
    found: u64,
    out_of: u64,
    started: Instant,
}

impl Union {
    /// The page's rows, each with the place of its search.
    fn rows(&self) -> impl Iterator<Item = (usize, &Row)> {
        let all = self
            .pages
            .iter()
            .enumerate()
            .flat_map(|(index, page)| page.results.rows.iter().map(move |row| (index, row)));
        let mut rows: Vec<_> = all.collect();
        rows.sort_by_cached_key(|&(index, row)| self.pages[index].results.best_of(row).comparable_keys());
        let mut seen = HashSet::new();
        let is_new = move |&(index, row): &(usize, &Row)| {
            let page = &self.pages[index];
            !self.removes_duplicates
                || seen.insert((kind_of_rows(page), page.results.best_of(row).row_name()))
        };
        rows.into_iter().filter(is_new).skip(self.paging.offset as usize).take(self.paging.limit)
    }

    fn write(&self, tokenizer: &mut Tokenizer) -> Vec<u8> {
        let mut body = Vec::new();
        body.push_raw("{\"found\":").push_json(&self.found).push_raw(",\"out_of\":").push_json(&self.out_of);
        write_position(&mut body, self.paging.position);
        let is_grouped = self.pages.first().is_some_and(|page| page.results.search.plan.grouping.is_some());
        body.push_raw(if is_grouped { ",\"grouped_hits\":" } else { ",\"hits\":" }).push_list(
            self.rows(),
            |body, (index, row)| {
                let page = &self.pages[index];
                let extra =
                    format!(",\"collection\":{},\"search_index\":{index}", json!(page.results.schema.name()));
                page.row_writer(tokenizer).write_row(body, row, &extra);
            },
        );
        let asked = |page: &Page| json!({"collection_name": page.results.schema.name(), "per_page": self.paging.limit, "q": page.q, "found": page.results.found});
        body.push_raw(",\"facet_counts\":[],\"union_request_params\":")
            .push_json(&self.pages.iter().map(asked).collect::<Value>());
        body.push_raw(",\"search_cutoff\":")
            .push_json(&self.pages.iter().any(|page| page.results.is_cut_off));
        body.push_raw(",\"search_time_ms\":")
            .push_json(&(self.started.elapsed().as_millis() as u64))
            .push(b'}');
        body
    }
}
