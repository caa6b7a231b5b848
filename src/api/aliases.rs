//! Aliases. To make or move one, a key must cover both the alias and its collection.

use std::sync::Arc;

use serde_json::{Value, json};

use super::call::Call;
use super::curation::named;
use super::error::ApiError;
use super::params::json_body;
use super::reply;
use crate::http::{RequestBody, Response, StatusCode};
use crate::router::{Alias, Registry};
use crate::schema::check_name;

const KIND: &str = "alias";

fn description(name: &str, alias: &Alias) -> Value {
    json!({"name": name, "collection_name": alias.collection_name})
}

pub(super) fn list(call: &Call<'_>) -> Response {
    let registry = call.router.registry();
    let covered = registry.aliases.iter().filter(|(name, _)| call.scope().covers(name));
    reply::ok(&json!({"aliases": covered.map(|(name, alias)| description(name, alias)).collect::<Value>()}))
}

pub(super) fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    let name = call.arguments[0];
    Ok(reply::ok(&description(name, named::find(&call.router.registry().aliases, KIND, name)?)))
}

pub(super) async fn put(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let (name, alias): (_, Alias) = (call.arguments[0], json_body(body).await?);
    check_name(&alias.collection_name, "`collection_name`")?;
    call.permit(&alias.collection_name)?;
    if call.router.collection(name).is_ok_and(|collection| collection.schema.name() == name) {
        let message =
            format!("A collection is named `{name}`, so an alias of that name would never be used.");
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    let described = description(name, &alias);
    named::put(call, shelf, alias).await.map(|()| reply::ok(&described))
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    named::delete(call, shelf, KIND, description).await
}

fn shelf(registry: &mut Registry) -> &mut named::Entries<Alias> {
    Arc::make_mut(&mut registry.aliases)
}
