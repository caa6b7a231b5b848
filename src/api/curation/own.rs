//! A collection's own synonyms and overrides. They are the items of a set that is named after it.

use serde_json::{Value, json};

use super::sets::{delete_from, item_description, put_into};
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply::{self, JsonText};
use crate::http::{RequestBody, Response};
use crate::query::{Override, Synonym};
use crate::router::{RouterError, Shelved};

/// How these routes show an item.
pub(in crate::api) trait Listed: Shelved {
    /// The key of a list of them.
    const LIST: &'static str;
    /// Members that are shown as `""` if they are absent.
    const ALWAYS_SHOWN: &'static [&'static str];

    fn describe(id: &str, item: &Self) -> Value {
        let mut description = item_description(id, item);
        for key in Self::ALWAYS_SHOWN {
            description[key] = description[key].as_str().unwrap_or_default().into();
        }
        description
    }
}

impl Listed for Synonym {
    const LIST: &'static str = "synonyms";
    const ALWAYS_SHOWN: &'static [&'static str] = &["root"];
}

impl Listed for Override {
    const LIST: &'static str = "overrides";
    const ALWAYS_SHOWN: &'static [&'static str] = &[];
}

fn own_set<T: Shelved>(call: &Call<'_>) -> Result<String, ApiError> {
    Ok(T::own_set(call.collection()?.schema.name()))
}

/// Every item that applies to a collection that the key covers, with that collection and its set.
pub(in crate::api) async fn list_all<T: Listed>(call: &Call<'_>) -> Response {
    let (registry, mut applied) = (call.router.registry(), Vec::new());
    for collection in
        call.router.collections().iter().rev().filter(|each| call.scope().covers(each.schema.name()))
    {
        for name in registry.sets_of::<T>(collection.schema.definition()) {
            let set = T::shelf(&registry).get(name.as_str()).cloned();
            applied.extend(set.map(|set| (collection.schema.name().to_owned(), name, set)));
        }
    }
    let list = move |body: &mut Vec<u8>| {
        let items = applied.iter().flat_map(|(collection, name, set)| {
            set.items.iter().map(move |(id, item)| {
                let mut description = T::describe(id, item);
                (description["collection"], description["set"]) = (json!(collection), json!(name));
                description
            })
        });
        write_list::<T>(items, body);
    };
    reply::long_text(call.router, list).await
}

fn write_list<T: Listed>(items: impl Iterator<Item = Value>, body: &mut Vec<u8>) {
    body.push_raw("{").push_key(T::LIST).push_list(items, |body, item| _ = body.push_json(&item)).push(b'}');
}

pub(in crate::api) async fn list<T: Listed>(call: &Call<'_>) -> Result<Response, ApiError> {
    let set =
        T::shelf(&call.router.registry()).get(own_set::<T>(call)?.as_str()).cloned().unwrap_or_default();
    let (offset, limit) = call.params.window()?;
    let list = move |body: &mut Vec<u8>| {
        let items = set.items.iter().skip(offset).take(limit).map(|(id, item)| T::describe(id, item));
        write_list::<T>(items, body);
    };
    Ok(reply::long_text(call.router, list).await)
}

pub(in crate::api) fn get<T: Listed>(call: &Call<'_>) -> Result<Response, ApiError> {
    let (registry, id) = (call.router.registry(), call.arguments[1]);
    let item = T::shelf(&registry).get(own_set::<T>(call)?.as_str()).and_then(|set| set.items.get(id));
    Ok(reply::ok(&T::describe(id, item.ok_or_else(|| RouterError::no_entry(T::KIND, id))?)))
}

pub(in crate::api) async fn put<T: Shelved>(
    call: &Call<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    put_into::<T>(call, own_set::<T>(call)?, true, body).await
}

pub(in crate::api) async fn delete<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    delete_from::<T>(call, own_set::<T>(call)?).await
}
