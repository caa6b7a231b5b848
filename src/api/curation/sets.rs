//! Sets of synonyms and of curations, and their items.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::named;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::params::{json_body, parse_json};
use crate::api::reply::{self, JsonText};
use crate::http::{RequestBody, Response};
use crate::memory::check_claim;
use crate::query::ItemSet;
use crate::router::{Registry, RouterError, ShardError, Shelved};
use crate::schema::check_name;

const MAX_SET_BYTES: usize = 64 << 20;
const MAX_ITEMS: usize = 1_000_000;
/// A set of short items takes about so many times the bytes of its JSON while it is read and stored.
const PARSED_SIZE_FACTOR: usize = 12;

pub(super) fn item_description<T: Shelved>(id: &str, item: &T) -> Value {
    let mut description = json!({"id": id});
    if let (Some(members), Value::Object(own)) = (description.as_object_mut(), json!(item)) {
        members.extend(own);
    }
    description
}

/// One at a time: as values, all of a large set's items would take many times their size.
fn write_items<'a, T: Shelved>(items: impl Iterator<Item = (&'a Arc<str>, &'a Arc<T>)>, body: &mut Vec<u8>) {
    body.push_list(items, |body, (id, item)| _ = body.push_json(&item_description(id, &**item)));
}

fn write_set<T: Shelved>(name: &str, set: &ItemSet<T>, body: &mut Vec<u8>) {
    body.push(b'{');
    if let Some(description) = &set.description {
        body.push_key("description").push_json(description);
    }
    write_items(set.items.iter(), body.push_key("name").push_json(name).push_key("items"));
    body.push(b'}');
}

fn find<T: Shelved>(call: &Call<'_>) -> Result<Arc<ItemSet<T>>, RouterError> {
    let name = call.arguments[0];
    T::shelf(&call.router.registry()).get(name).cloned().ok_or_else(|| RouterError::no_set::<T>(name))
}

fn permit<T: Shelved>(call: &Call<'_>) -> Result<(), ApiError> {
    call.permit_set::<T>(call.arguments[0])
}

/// A rule runs whatever the searcher's key covers, so its writer's key must cover all that it reads.
fn permit_joins(call: &Call<'_>, joined: impl IntoIterator<Item = String>) -> Result<(), ApiError> {
    joined.into_iter().try_for_each(|collection| call.permit(&collection))
}

pub(in crate::api) async fn list<T: Shelved>(call: &Call<'_>) -> Response {
    let (sets, scope) = (T::shelf(&call.router.registry()).clone(), call.scope().clone());
    let list = move |body: &mut Vec<u8>| {
        let covered =
            sets.iter().filter(|(name, _)| T::owner_of(name).is_none_or(|owner| scope.covers(owner)));
        body.push_list(covered, |body, (name, set)| write_set(name, set, body));
    };
    reply::long_text(call.router, list).await
}

pub(in crate::api) async fn get<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    let (name, set) = (call.arguments[0].to_owned(), find::<T>(call)?);
    Ok(reply::long_text(call.router, move |body| write_set(&name, &set, body)).await)
}

fn checked<T: Shelved>(id: &str, mut item: T) -> Result<(Arc<str>, Arc<T>), ApiError> {
    check_name(id, "An item's `id`")?;
    item.check().map_err(|problem| ApiError::bad_request(format!("In the {} `{id}`: {problem}", T::KIND)))?;
    Ok((id.into(), Arc::new(item)))
}

fn read_set<T: Shelved>(json: &[u8]) -> Result<ItemSet<T>, ApiError> {
    #[derive(Deserialize)]
    struct Named<T> {
        id: String,
        #[serde(flatten)]
        item: T,
    }
    #[derive(Deserialize)]
    struct Body<T> {
        items: Vec<Named<T>>,
        description: Option<String>,
    }
    let (Body::<T> { items, description }, mut set) = (parse_json(json)?, ItemSet::default());
    set.description = description;
    for Named { id, item } in items {
        let (key, item) = checked(&id, item)?;
        if set.items.insert(key, item).is_some() {
            return Err(ApiError::bad_request(format!("Two items have the id `{id}`.")));
        }
    }
    check_size(&set)?;
    Ok(set)
}

fn check_size<T: Shelved>(set: &ItemSet<T>) -> Result<(), RouterError> {
    let refusal = || RouterError::Refused(format!("A set can have at most {MAX_ITEMS} items."));
    (set.items.len() <= MAX_ITEMS).then_some(()).ok_or_else(refusal)
}

pub(in crate::api) async fn put<T: Shelved>(
    call: &Call<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    let (name, json) = (call.arguments[0].to_owned(), body.collect(MAX_SET_BYTES).await?);
    check_claim(0, PARSED_SIZE_FACTOR * json.len()).map_err(ShardError::from)?;
    let read = move |_: &mut _| {
        let set = read_set::<T>(&json)?;
        let joined: BTreeSet<_> = set.items.values().flat_map(|item| item.joined()).collect();
        let mut described = Vec::new();
        write_set(&name, &set, &mut described);
        Ok::<_, ApiError>((described, joined, set))
    };
    let (described, joined, set) = call.router.compute(true, read).await?;
    permit_joins(call, joined)?;
    named::put(call, T::shelf_mut, set).await.map(|()| reply::ok_raw(described))
}

pub(in crate::api) async fn delete<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    named::delete(call, T::shelf_mut, format!("{} set", T::KIND), |name, _| json!({"name": name})).await
}

pub(in crate::api) async fn list_items<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    let (set, (offset, limit)) = (find::<T>(call)?, call.params.window()?);
    Ok(reply::long_text(call.router, move |body| {
        write_items(set.items.iter().skip(offset).take(limit), body)
    })
    .await)
}

pub(in crate::api) fn get_item<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    let id = call.arguments[1];
    Ok(reply::ok(&item_description(id, &**named::find(&find::<T>(call)?.items, T::KIND, id)?)))
}

pub(in crate::api) async fn put_item<T: Shelved>(
    call: &Call<'_>,
    body: RequestBody,
) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    put_into::<T>(call, call.arguments[0].to_owned(), false, body).await
}

/// Puts the item that the path names into a set, which is made if it `is_own` and does not exist.
pub(super) async fn put_into<T: Shelved>(
    call: &Call<'_>,
    name: String,
    is_own: bool,
    body: RequestBody,
) -> Result<Response, ApiError> {
    let (id, item) = checked::<T>(call.arguments[1], json_body(body).await?)?;
    permit_joins(call, item.joined())?;
    let put = move |registry: &mut Registry| {
        let sets = T::shelf_mut(registry);
        if !is_own && !sets.contains_key(name.as_str()) {
            return Err(RouterError::no_set::<T>(&name));
        }
        let (set, described) =
            (Arc::make_mut(sets.entry(name.into()).or_default()), item_description(&id, &*item));
        set.items.insert(id, item);
        check_size(set).map(|()| described)
    };
    Ok(reply::ok(&call.router.edit(put).await?))
}

pub(in crate::api) async fn delete_item<T: Shelved>(call: &Call<'_>) -> Result<Response, ApiError> {
    permit::<T>(call)?;
    find::<T>(call)?;
    delete_from::<T>(call, call.arguments[0].to_owned()).await
}

/// Deletes the item that the path names from a set.
pub(super) async fn delete_from<T: Shelved>(call: &Call<'_>, name: String) -> Result<Response, ApiError> {
    let id = call.arguments[1].to_owned();
    let remove = move |registry: &mut Registry| {
        let set = T::shelf_mut(registry).get_mut(name.as_str());
        let removed = set.and_then(|set| Arc::make_mut(set).items.remove(id.as_str()));
        removed.map(|_| json!({"id": id})).ok_or_else(|| RouterError::no_entry(T::KIND, &id))
    };
    Ok(reply::ok(&call.router.edit(remove).await?))
}
