//! `/multi_search`: several searches side by side, or their union.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;

use futures_util::future::{join_all, try_join_all};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::params::Paging;
use super::render::{Page, write_position};
use super::{Presets, answer, complete, find, time_limit};
use crate::access::Grant;
use crate::api::KEY_NAME;
use crate::api::analytics::note_search;
use crate::api::call::Call;
use crate::api::curation::presets::searches_of;
use crate::api::error::ApiError;
use crate::api::params::{MAX_JSON_BODY_BYTES, Params, json_body};
use crate::api::reply::{self, JsonText};
use crate::http::{RequestBody, Response, StatusCode};
use crate::memory::check_claim;
use crate::query::{Grouping, Pins, SortKey, SortSource};
use crate::router::{CollectionRef, Router, Row, ShardError};
use crate::runtime::pace;
use crate::schema::{FieldId, Scalar};
use crate::text::Tokenizer;

const DEFAULT_MAX_SEARCHES: u64 = 50;
const MAX_SEARCHES: u64 = 1000;
/// More than this many wait their turn, which bounds the memory that one request holds.
const SEARCHES_AT_ONCE: usize = 16;
const MAX_REPLY_BYTES: usize = 256 << 20;
/// Each search has its own copy of what the URL, its key and its preset give it.
const MAX_PARAMETER_BYTES: usize = 128 << 20;

#[derive(Deserialize)]
struct Searches {
    searches: Vec<Map<String, Value>>,
    #[serde(default)]
    union: Value,
    #[serde(default)]
    remove_duplicates: Value,
}

/// One of the searches, with its parameters complete.
struct Entry<'a> {
    grant: &'a Grant,
    params: Cow<'a, Params<'a>>,
}

impl Entry<'_> {
    fn collection(&self, router: &Router) -> Result<CollectionRef, ApiError> {
        let missing = || ApiError::new(StatusCode::NOT_FOUND, "Each search needs a `collection`.");
        Ok(router.collection(self.params.get("collection").ok_or_else(missing)?)?)
    }
}

/// The searches of the preset that the request names, if it has some, or else those of the body.
async fn read_searches(
    call: &Call<'_>,
    common: &mut Params<'_>,
    body: RequestBody,
) -> Result<Searches, ApiError> {
    let fixed =
        call.grant.parameters.iter().find(|(name, _)| name == "preset").map(|(_, name)| name.as_str());
    let preset = fixed
        .or(call.params.get("preset"))
        .and_then(|name| call.router.registry().presets.get(name).cloned());
    let Some(preset) = preset.filter(|preset| preset.value.contains_key("searches")) else {
        return json_body(body).await;
    };
    // The body is read only so that the connection can go on.
    body.collect(MAX_JSON_BODY_BYTES).await?;
    common.remove("preset");
    let members =
        |pairs: Vec<(String, String)>| pairs.into_iter().map(|(name, text)| (name, text.into())).collect();
    let [union, remove_duplicates] =
        ["union", "remove_duplicates"].map(|key| preset.value.get(key).cloned().unwrap_or_default());
    let searches = searches_of(&preset)?.into_iter().map(members).collect();
    Ok(Searches { searches, union, remove_duplicates })
}

pub(in crate::api) async fn multi_search(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let mut common = call.params.clone();
    let Searches { searches, union, remove_duplicates } = read_searches(call, &mut common, body).await?;
    let own_grant = |search: &Map<String, Value>| {
        let key = search.get(KEY_NAME).map(|key| call.api.admit(key.as_str().unwrap_or_default().as_bytes()));
        key.unwrap_or_else(|| Ok(call.grant.clone()))
    };
    let count = searches.len();
    let grants = searches.iter().take(MAX_SEARCHES as usize).map(own_grant).collect::<Result<Vec<_>, _>>()?;
    let mut overall = common.clone();
    overall.put_first(&call.grant.parameters);
    let check_count = |params: &Params<'_>| {
        let most = params.number("limit_multi_searches")?.unwrap_or(DEFAULT_MAX_SEARCHES).min(MAX_SEARCHES);
        let refusal = || {
            ApiError::bad_request(format!(
                "There are {count} searches, which is over `limit_multi_searches`, {most}."
            ))
        };
        (count as u64 <= most).then_some(()).ok_or_else(refusal)
    };
    check_count(&overall)?;
    let (mut entries, mut bytes) = (Vec::with_capacity(count), 0);
    for (search, grant) in searches.into_iter().zip(&grants) {
        let mut params = Cow::Borrowed(&common);
        params.to_mut().add_members(search)?;
        complete(call.router, grant, &mut params, Presets::Single)?;
        grant.permit(call.action, params.get("collection"))?;
        if grant.parameters.iter().any(|(name, _)| name == "limit_multi_searches") {
            check_count(&params)?;
        }
        bytes += params.bytes();
        if bytes > MAX_PARAMETER_BYTES {
            return Err(ApiError::over_limit(format!(
                "With their presets, these searches' parameters are over the limit of {MAX_PARAMETER_BYTES} bytes."
            )));
        }
        check_claim(bytes, 0).map_err(ShardError::from)?;
        entries.push(Entry { grant, params });
        pace().await;
    }
    throttle(call, &grants).await?;
    let is = |flag: &Value, truth: bool| {
        *flag == truth || flag.as_str().and_then(|text| text.parse().ok()) == Some(truth)
    };
    Ok(reply::ok_raw(if is(&union, true) {
        unite(call, &overall, &entries, !is(&remove_duplicates, false)).await.unwrap_or_else(failure)
    } else {
        side_by_side(call, &entries).await?
    }))
}

/// Each search counts as a request of its key. The request itself has been counted as one.
async fn throttle(call: &Call<'_>, grants: &[Rc<Grant>]) -> Result<(), ApiError> {
    let mut paid = 1;
    for run in grants.chunk_by(Rc::ptr_eq) {
        let is_callers = run[0].identity == call.grant.identity;
        let requests = run.len() as u32 - if is_callers { std::mem::take(&mut paid) } else { 0 };
        if requests > 0 {
            call.throttle(&run[0], requests).await?;
        }
    }
    Ok(())
}

fn failure(error: ApiError) -> Vec<u8> {
    json!({"code": error.status.as_u16(), "error": error.message}).to_string().into_bytes()
}

async fn side_by_side(call: &Call<'_>, entries: &[Entry<'_>]) -> Result<Vec<u8>, ApiError> {
    let search = async |entry: &Entry<'_>| {
        answer(call, entry.grant, &entry.collection(call.router)?, &entry.params).await
    };
    let answer = async |entry| search(entry).await.unwrap_or_else(|error| failure(error).into());
    let mut results = Vec::with_capacity(entries.len());
    for entries in entries.chunks(SEARCHES_AT_ONCE) {
        results.extend(join_all(entries.iter().map(answer)).await);
        if results.iter().map(Bytes::len).sum::<usize>() > MAX_REPLY_BYTES {
            return Err(ApiError::over_limit(format!(
                "The results are over the limit of {MAX_REPLY_BYTES} bytes. Send fewer searches."
            )));
        }
    }
    let bytes = results.iter().map(|result| result.len() + 1).sum::<usize>() + 16;
    check_claim(0, bytes).map_err(ShardError::from)?;
    let mut body = Vec::with_capacity(bytes);
    body.push_raw("{\"results\":")
        .push_list(results, |body, result| body.extend_from_slice(&result))
        .push(b'}');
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
    call: &Call<'_>,
    common: &Params<'_>,
    entries: &[Entry<'_>],
    removes_duplicates: bool,
) -> Result<Vec<u8>, ApiError> {
    let (router, started, paging) = (call.router, Instant::now(), Paging::read(common)?);
    let search = async |entry: &Entry<'_>| {
        let collection = entry.collection(router)?;
        let page = find(call, &entry.grant.scope, &collection, &entry.params, Some(paging)).await?;
        if paging.offset == 0 && paging.limit > 0 {
            note_search(call, &collection, &entry.params, page.results.found > 0);
        }
        Ok::<_, ApiError>(page)
    };
    let pages = try_join_all(entries.iter().map(search)).await?;
    check_agreement(&pages)?;
    let sizes: HashMap<_, _> =
        pages.iter().map(|page| (page.results.schema.name(), page.results.out_of)).collect();
    let (mut found, out_of, mut is_cut_off) = (0, sizes.values().sum(), false);
    let deadline = call.deadline.at(started + time_limit(common)?);
    let mut by_kind: HashMap<_, Vec<&Page>> = HashMap::new();
    pages.iter().for_each(|page| by_kind.entry(kind_of_rows(page)).or_default().push(page));
    for ((name, _), own) in by_kind {
        found += if removes_duplicates && own.len() > 1 {
            let searches: Vec<_> = own.iter().map(|page| &page.results.search).collect();
            let count = router.count_union(&*router.collection(name)?, &searches, &deadline).await?;
            is_cut_off |= count.is_cut_off;
            count.found
        } else {
            own.iter().map(|page| page.results.found).sum()
        };
    }
    let union = Union { pages, paging, removes_duplicates, found, out_of, is_cut_off, started };
    Ok(router.compute(union.pages.iter().any(Page::is_heavy), move |tokenizer| union.write(tokenizer)).await)
}

struct Union {
    pages: Vec<Page>,
    paging: Paging,
    removes_duplicates: bool,
    found: u64,
    out_of: u64,
    /// Whether `found` is short.
    is_cut_off: bool,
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
        let pinned_at = |&(index, row): &(usize, &Row)| self.pages[index].results.best_of(row).pinned_at();
        let (mut pinned, mut rows): (Vec<_>, Vec<_>) = all.partition(|row| pinned_at(row).is_some());
        pinned.sort_by_key(pinned_at);
        rows.sort_by_cached_key(|&(index, row)| self.pages[index].results.best_of(row).comparable_keys());
        let mut seen = HashSet::new();
        let mut is_new = move |&(index, row): &(usize, &Row)| {
            let page = &self.pages[index];
            !self.removes_duplicates
                || seen.insert((kind_of_rows(page), page.results.best_of(row).row_name()))
        };
        pinned.retain(&mut is_new);
        let pinned = pinned.into_iter().map(move |row| (pinned_at(&row).unwrap_or_default(), row));
        Pins::place(rows.into_iter().filter(is_new), pinned, 0)
            .skip(self.paging.offset as usize)
            .take(self.paging.limit)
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
            .push_json(&(self.is_cut_off || self.pages.iter().any(Page::is_cut_off)));
        body.push_raw(",\"search_time_ms\":")
            .push_json(&(self.started.elapsed().as_millis() as u64))
            .push(b'}');
        body
    }
}
