//! Analytics rules. A key must cover both the collection that a rule watches and the one that it writes.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::call::Call;
use crate::api::curation::named;
use crate::api::error::ApiError;
use crate::api::params::json_body;
use crate::api::reply;
use crate::http::{RequestBody, Response};
use crate::router::{AnalyticsRule, Registry, RouterError, Settling};
use crate::schema::check_name;

const KIND: &str = "analytics rule";
const MAX_RULES: usize = 10_000;

fn shelf(registry: &mut Registry) -> &mut named::Entries<AnalyticsRule> {
    Arc::make_mut(&mut registry.analytics_rules)
}

fn permit(call: &Call<'_>, rule: &AnalyticsRule) -> Result<(), ApiError> {
    call.permit(&rule.collection).and(call.permit(rule.destination()))
}

pub(super) fn find(call: &Call<'_>, name: &str) -> Result<Arc<AnalyticsRule>, ApiError> {
    Ok(named::find(&call.router.registry().analytics_rules, KIND, name)?.clone())
}

async fn save(call: &Call<'_>, written: Value, may_replace: bool) -> Result<Value, ApiError> {
    if !written["params"]["source"].is_null() {
        return Err(ApiError::bad_request(
            "`params.source` is of Typesense before v30. Give `collection`, `event_type` and `params.destination_collection`.",
        ));
    }
    let rule = AnalyticsRule::deserialize(written)
        .map_err(|error| ApiError::bad_request(format!("Bad rule: {error}.")))?;
    check_name(&rule.name, "A rule's name")?;
    permit(call, &rule)?;
    call.router.collection(&rule.collection).map_err(ApiError::bad_request)?;
    let destination = call.router.collection(rule.destination()).map_err(ApiError::bad_request)?;
    rule.check(&destination.schema).map_err(ApiError::bad_request)?;
    let put = move |registry: &mut Registry| {
        let (rules, described) = (shelf(registry), json!(rule));
        match rules.insert(rule.name.as_str().into(), Arc::new(rule)) {
            Some(_) if !may_replace => {
                Err(RouterError::Taken("An analytics rule with this name already exists."))
            }
            None if rules.len() > MAX_RULES => {
                Err(RouterError::Refused(format!("There can be at most {MAX_RULES} rules.")))
            }
            _ => Ok(described),
        }
    };
    Ok(call.router.edit(put).await?)
}

pub(in crate::api) async fn create(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let rules = match json_body(body).await? {
        Value::Array(rules) => rules,
        rule => return Ok(reply::ok(&save(call, rule, false).await?)),
    };
    let mut outcomes = Vec::new();
    for rule in rules {
        outcomes.push(save(call, rule, false).await.unwrap_or_else(|error| json!({"error": error.message})));
    }
    Ok(reply::ok(&outcomes))
}

pub(in crate::api) fn list(call: &Call<'_>) -> Response {
    let (registry, tag) = (call.router.registry(), call.params.get("rule_tag").filter(|tag| !tag.is_empty()));
    let is_listed =
        |rule: &&Arc<AnalyticsRule>| tag.is_none_or(|tag| rule.rule_tag == tag) && permit(call, rule).is_ok();
    reply::ok(&registry.analytics_rules.values().filter(is_listed).collect::<Vec<_>>())
}

pub(in crate::api) fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    let rule = find(call, call.arguments[0])?;
    permit(call, &rule).map(|()| reply::ok(&rule))
}

/// Lays the body over the rule, and its `params` over the rule's. A whole rule need not exist yet.
pub(in crate::api) async fn put(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let given: Map<String, Value> = json_body(body).await?;
    let mut rule = match find(call, call.arguments[0]) {
        Ok(rule) => permit(call, &rule).map(|()| json!(rule))?,
        Err(_) if given.contains_key("type") => json!({}),
        Err(missing) => return Err(missing),
    };
    for (key, value) in given {
        match (&mut rule[key], value) {
            (Value::Object(own), Value::Object(more)) => own.extend(more),
            (own, value) => *own = value,
        }
    }
    rule["name"] = call.arguments[0].into();
    Ok(reply::ok(&save(call, rule, true).await?))
}

pub(in crate::api) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    permit(call, &*find(call, call.arguments[0])?)?;
    let deleted = named::delete(call, shelf, KIND, |_, rule| json!(rule)).await?;
    // Its log goes now, or a new rule of the same name would have it.
    call.router.with_ledger(Settling::Write, |_, _| Value::Null).await?;
    Ok(deleted)
}
