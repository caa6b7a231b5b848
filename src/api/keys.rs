//! Making, listing and deleting keys. A key sees and makes only keys within its own collections.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::params::json_body;
use super::{ROUTES, reply};
use crate::access::{ApiKey, Denied, Key, KeyDefinition};
use crate::http::{RequestBody, Response, StatusCode};
use crate::query::Scope;
use crate::router::{Registry, RouterError};

#[derive(Deserialize)]
struct NewKey {
    value: Option<String>,
    #[serde(flatten)]
    definition: KeyDefinition,
}

fn beyond<'k>(scope: &Scope, definition: &'k KeyDefinition) -> Option<&'k String> {
    definition.collections.iter().find(|pattern| !scope.covers_pattern(pattern))
}

fn description(key: &Key) -> Value {
    let mut description = json!(key.definition);
    (description["id"], description["value_prefix"]) = (key.id.into(), key.value_prefix.as_str().into());
    description
}

pub(super) async fn create(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    const TAKEN: RouterError = RouterError::Taken("A key with this `value` already exists.");
    let NewKey { value, definition } = json_body(body).await?;
    if let Some(pattern) = beyond(call.scope(), &definition) {
        return Err(Denied::Collection(pattern.clone()).into());
    }
    let (value, mut created) = (value.unwrap_or_else(ApiKey::generate), json!(definition));
    if call.api.gate.borrow().is_startup_key(value.as_bytes()) {
        return Err(TAKEN.into());
    }
    created["value"] = value.as_str().into();
    let served = Vec::from_iter(ROUTES.iter().filter_map(|route| route.action));
    // Its patterns are compiled, which can take long.
    let (name, key) = call
        .router
        .compute(true, move |_| definition.into_key(&value, &served))
        .await
        .map_err(ApiError::bad_request)?;
    let add = move |registry: &mut Registry| {
        let next = Arc::make_mut(Arc::make_mut(&mut registry.counters).entry("keys".into()).or_default());
        let id = std::mem::replace(next, *next + 1);
        let replaced = Arc::make_mut(&mut registry.keys).insert(name.into(), Arc::new(key.numbered(id)));
        replaced.map_or(Ok(id.into()), |_| Err(TAKEN))
    };
    created["id"] = call.router.edit(add).await?;
    Ok(reply::json(StatusCode::CREATED, &created))
}

pub(super) async fn list(call: &Call<'_>) -> Response {
    let (keys, scope) = (call.router.registry().keys.clone(), call.scope().clone());
    let list = move || {
        let mut listed: Vec<_> =
            keys.values().filter(|key| beyond(&scope, &key.definition).is_none()).collect();
        listed.sort_unstable_by_key(|key| key.id);
        json!({"keys": listed.into_iter().map(|key| description(key)).collect::<Value>()})
    };
    reply::long_json(call.router, list).await
}

/// The key with the path's id, and the name that it is kept under.
fn find(call: &Call<'_>) -> Result<(Arc<str>, Arc<Key>), ApiError> {
    let (registry, id) = (call.router.registry(), call.arguments[0].parse().ok());
    let found = registry
        .keys
        .iter()
        .find(|(_, key)| Some(key.id) == id && beyond(call.scope(), &key.definition).is_none());
    // The path is not repeated: it may hold a key's text by mistake.
    let missing = || ApiError::new(StatusCode::NOT_FOUND, "Could not find a key with this id.");
    found.map(|(name, key)| (name.clone(), key.clone())).ok_or_else(missing)
}

pub(super) fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    Ok(reply::ok(&description(&find(call)?.1)))
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    let (name, key) = find(call)?;
    let remove = move |registry: &mut Registry| {
        Arc::make_mut(&mut registry.keys).remove(&name);
        Ok(json!({"id": key.id}))
    };
    Ok(reply::ok(&call.router.edit(remove).await?))
}
