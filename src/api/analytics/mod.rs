//! Analytics: events in, and logs and reports out.

pub(super) mod rules;

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::params::{Params, choice, json_body};
use super::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::router::{
    CollectionRef, Deed, Event, EventType, Ledger, Query, Registry, ReportOrder, RuleKind, Settling,
    unix_seconds,
};
use crate::schema::MAX_ID_BYTES;

const MAX_EVENT_DOCUMENTS: usize = 250;
const MAX_LISTED: u64 = 1000;
const DEFAULT_REPORT_LIMIT: usize = 20;

/// An event's `data`, or the rest of a click.
#[derive(Deserialize)]
struct Details {
    user_id: Option<String>,
    doc_id: Option<Box<str>>,
    #[serde(default)]
    doc_ids: Vec<Box<str>>,
    #[serde(alias = "q")]
    query: Option<String>,
    #[serde(alias = "position")]
    rank: Option<NonZeroU32>,
    filter_by: Option<String>,
    analytics_tag: Option<String>,
}

impl Details {
    fn event(&self, event_type: EventType) -> Result<Event, ApiError> {
        let doc_ids: Vec<_> = self.doc_id.iter().chain(&self.doc_ids).cloned().collect();
        let [q, filter_by, tag] = [&self.query, &self.filter_by, &self.analytics_tag]
            .map(|text| text.as_deref().unwrap_or_default());
        let problem = if doc_ids.len() > MAX_EVENT_DOCUMENTS
            || doc_ids.iter().any(|id| id.is_empty() || id.len() > MAX_ID_BYTES)
        {
            format!(
                "An event can name {MAX_EVENT_DOCUMENTS} documents, each by an id of 1 to {MAX_ID_BYTES} bytes."
            )
        } else if event_type == EventType::Search && q.trim().is_empty() {
            "A search event needs `q`.".to_owned()
        } else if event_type != EventType::Search && doc_ids.is_empty() {
            "This event needs `doc_id` or `doc_ids`.".to_owned()
        } else {
            return Ok(Event { query: Query::new(q, filter_by, tag), doc_ids, rank: self.rank });
        };
        Err(ApiError::bad_request(problem))
    }

    fn observe(&self, call: &Call<'_>, collections: &[Arc<str>], deed: &Deed) -> Result<Response, ApiError> {
        let user = self.user_id.as_deref().map_or_else(|| call.user(&call.params), Into::into);
        if collections.iter().all(|name| call.router.observe(name, &user, deed.clone())) {
            return Ok(reply::ok(&json!({"ok": true})));
        }
        Err(ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "Events are coming faster than they can be counted.",
        ))
    }
}

/// Notes a search that was served. Later pages, and searches for facets alone, are not new ones.
pub(super) fn note_search(call: &Call<'_>, collection: &CollectionRef, params: &Params<'_>, has_hits: bool) {
    if collection.watched_as().is_empty() || params.get("enable_analytics").is_some_and(|flag| flag != "true")
    {
        return;
    }
    let [q, filter_by, tag] =
        ["q", "filter_by", "analytics_tag"].map(|name| params.get(name).unwrap_or_default());
    if !matches!(q.trim(), "" | "*") {
        for name in collection.watched_as() {
            call.router.observe(
                name,
                &call.user(params),
                Deed::Search { query: Query::new(q, filter_by, tag), has_hits },
            );
        }
    }
}

pub(super) async fn click(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    #[derive(Deserialize)]
    struct Click {
        collection: String,
        #[serde(flatten)]
        details: Details,
    }
    let Click { collection: name, details } = json_body(body).await?;
    call.permit(&name)?;
    let deed = Deed::Click(details.event(EventType::Click)?);
    if call.router.collection(&name)?.watched_as().is_empty() {
        let name = Arc::from(name.as_str());
        let watch = move |registry: &mut Registry| {
            Arc::make_mut(&mut registry.clicked).entry(name).or_insert(unix_seconds().into());
            Ok(Value::Null)
        };
        call.router.edit(watch).await?;
    }
    details.observe(call, call.router.collection(&name)?.watched_as(), &deed)
}

pub(super) async fn add_event(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
        #[serde(alias = "type")]
        event_type: Option<EventType>,
        data: Details,
    }
    let Named { name, event_type, data } = json_body(body).await?;
    let rule = rules::find(call, &name)?;
    call.permit(&rule.collection)?;
    if event_type.is_some_and(|given| given != rule.event_type) {
        return Err(ApiError::bad_request(format!(
            "The rule `{name}` takes the `event_type` {}.",
            json!(rule.event_type)
        )));
    }
    let event = data.event(rule.event_type)?;
    data.observe(call, &[rule.collection.as_str().into()], &Deed::Event(rule.clone(), event))
}

fn required<'p>(params: &'p Params<'_>, name: &str) -> Result<&'p str, ApiError> {
    params.get(name).ok_or_else(|| ApiError::bad_request(format!("Parameter `{name}` is required.")))
}

fn listed(params: &Params<'_>, name: &str) -> Result<Option<usize>, ApiError> {
    match params.number(name)? {
        Some(count) if count > MAX_LISTED => {
            Err(ApiError::over_limit(format!("Parameter `{name}` can be at most {MAX_LISTED}.")))
        }
        count => Ok(count.map(|count| count as usize)),
    }
}

pub(super) async fn events(call: &Call<'_>) -> Result<Response, ApiError> {
    let user = required(&call.params, "user_id")?.to_owned();
    let limit = required(&call.params, "n").and(listed(&call.params, "n"))?.unwrap_or_default();
    let rule = rules::find(call, required(&call.params, "name")?)?;
    call.permit(&rule.collection)?;
    if rule.kind != RuleKind::Log {
        return Err(ApiError::bad_request(format!(
            "The rule `{}` keeps no events: its type is not `log`.",
            rule.name
        )));
    }
    let events = call
        .router
        .with_ledger(Settling::Gather, move |ledger, _| ledger.events_of(&rule, &user, limit))
        .await?;
    Ok(reply::ok(&json!({"events": events})))
}

/// The name that the asked collection's figures are kept under.
fn reported(call: &Call<'_>) -> Result<Arc<str>, ApiError> {
    let name = required(&call.params, "collection")?;
    call.permit(name)?;
    let collection = call.router.collection(name)?;
    let watched = collection.watched_as();
    Ok(watched.iter().find(|own| ***own == *name).or(watched.first()).cloned().unwrap_or_else(|| name.into()))
}

pub(super) async fn report(call: &Call<'_>) -> Result<Response, ApiError> {
    let orders = [
        ("searches", ReportOrder::Searches),
        ("searches_without_hits", ReportOrder::SearchesWithoutHits),
        ("clicks", ReportOrder::Clicks),
    ];
    let order = choice("sort_by", call.params.get("sort_by").unwrap_or("searches"), &orders)?;
    let (name, limit) = (reported(call)?, listed(&call.params, "limit")?.unwrap_or(DEFAULT_REPORT_LIMIT));
    Ok(reply::ok(
        &call
            .router
            .with_ledger(Settling::Gather, move |ledger, _| ledger.report_of(&name, order, limit))
            .await?,
    ))
}

pub(super) async fn reset_report(call: &Call<'_>) -> Result<Response, ApiError> {
    let name = reported(call)?;
    let reset = move |ledger: &mut Ledger, _: &Registry| {
        ledger.reset_report(&name);
        json!({"ok": true})
    };
    Ok(reply::ok(&call.router.with_ledger(Settling::Write, reset).await?))
}

pub(super) async fn flush(call: &Call<'_>) -> Result<Response, ApiError> {
    Ok(reply::ok(&call.router.with_ledger(Settling::Flush, |_, _| json!({"ok": true})).await?))
}

pub(super) async fn status(call: &Call<'_>) -> Result<Response, ApiError> {
    Ok(reply::ok(
        &call.router.with_ledger(Settling::Gather, |ledger, registry| ledger.status(registry)).await?,
    ))
}
