//! Stopwords: named sets, and each collection's own.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::named;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::params::json_body;
use crate::api::reply;
use crate::http::{RequestBody, Response};
use crate::query::Stopwords;
use crate::router::{Registry, RouterError};
use crate::text::fold_case;

const KIND: &str = "stopword set";

fn shelf(registry: &mut Registry) -> &mut named::Entries<Stopwords> {
    Arc::make_mut(&mut registry.stopword_sets)
}

fn description(name: &str, set: &Stopwords) -> Value {
    let mut description = json!(set);
    description["id"] = name.into();
    description
}

pub(in crate::api) async fn list(call: &Call<'_>) -> Response {
    let (registry, scope) = (Registry::clone(&call.router.registry()), call.scope().clone());
    let list = move || {
        let own = registry.own_stopwords.iter().filter(|(name, _)| scope.covers(name));
        json!({
            "stopwords": registry.stopword_sets.iter().map(|(name, set)| description(name, set)).collect::<Value>(),
            "collections": own.map(|(name, set)| json!({"collection": name, "words": set.words()})).collect::<Value>(),
        })
    };
    reply::long_json(call.router, list).await
}

pub(in crate::api) fn get(call: &Call<'_>) -> Result<Response, ApiError> {
    let (name, registry) = (call.arguments[0], call.router.registry());
    Ok(reply::ok(&json!({"stopwords": description(name, named::find(&registry.stopword_sets, KIND, name)?)})))
}

pub(in crate::api) async fn put(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    let set: Stopwords = json_body(body).await?;
    set.check().map_err(ApiError::bad_request)?;
    let described = description(call.arguments[0], &set);
    named::put(call, shelf, set).await.map(|()| reply::ok(&described))
}

pub(in crate::api) async fn delete(call: &Call<'_>) -> Result<Response, ApiError> {
    named::delete(call, shelf, KIND, |name, _| json!({"id": name})).await
}

pub(in crate::api) fn own(call: &Call<'_>) -> Result<Response, ApiError> {
    let registry = call.router.registry();
    let set = registry.own_stopwords.get(call.collection()?.schema.name());
    Ok(reply::ok(&json!({"words": set.map_or(&[][..], |set| set.words())})))
}

/// A collection's words, each under its form without letter case.
type Words = IndexMap<String, String>;

/// Changes a collection's words, and replies with all that it has then.
async fn change_own(
    call: &Call<'_>,
    change: impl FnOnce(&mut Words) -> Result<(), RouterError> + Send + Sync + 'static,
) -> Result<Response, ApiError> {
    let name: Arc<str> = call.collection()?.schema.name().into();
    let edit = move |registry: &mut Registry| {
        let sets = Arc::make_mut(&mut registry.own_stopwords);
        let earlier = sets.remove(&name).unwrap_or_default();
        let mut words =
            earlier.words().iter().map(|word| (fold_case(word).into_owned(), word.clone())).collect();
        change(&mut words)?;
        let set = Stopwords::new(words.into_values().collect());
        set.check().map_err(RouterError::Refused)?;
        let reply = json!({"words": set.words()});
        sets.extend((!set.words().is_empty()).then(|| (name, Arc::new(set))));
        Ok(reply)
    };
    Ok(reply::ok(&call.router.edit(edit).await?))
}

pub(in crate::api) async fn add_own(call: &Call<'_>, body: RequestBody) -> Result<Response, ApiError> {
    #[derive(Deserialize)]
    struct Added {
        words: Vec<String>,
    }
    let added: Added = json_body(body).await?;
    change_own(call, move |words| {
        added
            .words
            .into_iter()
            .for_each(|word| _ = words.entry(fold_case(&word).into_owned()).or_insert(word));
        Ok(())
    })
    .await
}

pub(in crate::api) async fn delete_own(call: &Call<'_>) -> Result<Response, ApiError> {
    let word = call.arguments[1].to_owned();
    let remove = move |words: &mut Words| {
        words
            .shift_remove(&*fold_case(&word))
            .map(drop)
            .ok_or_else(|| RouterError::no_entry("stopword", &word))
    };
    change_own(call, remove).await
}
