//! Presets: search parameters under a name.

use std::sync::Arc;

use serde_json::{Value, json};

use super::named;
use crate::access::parameter_pairs;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::params::json_body;
use crate::api::reply;
use crate::http::{RequestBody, Response};
use crate::router::{Preset, Registry};

const KIND: &str = "preset";

fn shelf(registry: &mut Registry) -> &mut named::Entries<Preset> {
    Arc::make_mut(&mut registry.presets)
}

fn description(name: &str, preset: &Preset) -> Value {
    json!({"name": name, "value": preset.value})
}

pub(in crate::api) async fn list(call: &Call<'_>) -> Response {
    let presets = call.router.registry().presets.clone();
    let list = move || json!({"presets": presets.iter().map(|(name, preset)| description(name, preset)).collect::<Value>()});
    reply::long_json(call.router, list).await
}

pub(in crate::api) fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    let name = call.arguments[0];
    Ok(reply::ok(&description(name, named::find(&call.router.registry().presets, KIND, name)?)))
}

pub(in crate::api) async fn put(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let preset: Preset = json_body(body).await?;
    searches_of(&preset)?;
    let described = description(call.arguments[0], &preset);
    named::put(call, shelf, preset).await.map(|()| reply::ok(&described))
}

pub(in crate::api) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    named::delete(call, shelf, KIND, description).await
}

/// The parameters of each of its `searches`, or if it has none, its own.
pub(in crate::api) fn searches_of(preset: &Preset) -> Result<Vec<Vec<(String, String)>>, ApiError> {
    let pairs = |members| {
        parameter_pairs(members).map_err(|name| {
            ApiError::bad_request(format!(
                "A preset's `{name}` must be a string, a number, a boolean or a list of those."
            ))
        })
    };
    let Some(searches) = preset.value.get("searches") else { return Ok(vec![pairs(&preset.value)?]) };
    let objects: Option<Vec<_>> =
        searches.as_array().and_then(|all| all.iter().map(Value::as_object).collect());
    let objects = objects.filter(|all| !all.is_empty());
    objects
        .ok_or_else(|| ApiError::bad_request("`searches` must be an array of one object or more."))?
        .into_iter()
        .map(pairs)
        .collect()
}
