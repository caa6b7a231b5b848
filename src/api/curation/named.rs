//! Finding, putting and deleting the entry of a registry's shelf that a path names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::reply;
use crate::http::Response;
use crate::router::{Registry, RouterError};
use crate::schema::check_name;

pub(in crate::api) type Entries<T> = BTreeMap<Arc<str>, Arc<T>>;
type Shelf<T> = fn(&mut Registry) -> &mut Entries<T>;

pub(in crate::api) fn find<'e, T>(
    entries: &'e Entries<T>,
    kind: &str,
    name: &str,
) -> Result<&'e Arc<T>, RouterError> {
    entries.get(name).ok_or_else(|| RouterError::no_entry(kind, name))
}

pub(in crate::api) async fn put<T: Send + Sync + 'static>(
    call: &Call<'_>,
    shelf: Shelf<T>,
    entry: T,
) -> Result<(), ApiError> {
    check_name(call.arguments[0], "A name")?;
    let name = Arc::from(call.arguments[0]);
    let put = move |registry: &mut Registry| {
        shelf(registry).insert(name, Arc::new(entry));
        Ok(Value::Null)
    };
    Ok(call.router.edit(put).await.map(drop)?)
}

/// The reply is what `describe` makes of the entry as it was.
pub(in crate::api) async fn delete<T: 'static>(
    call: &Call<'_>,
    shelf: Shelf<T>,
    kind: impl AsRef<str> + Send + Sync + 'static,
    describe: fn(&str, &T) -> Value,
) -> Result<Response, ApiError> {
    let name = call.arguments[0].to_owned();
    let remove = move |registry: &mut Registry| {
        let entry = shelf(registry)
            .remove(name.as_str())
            .ok_or_else(|| RouterError::no_entry(kind.as_ref(), &name))?;
        Ok(describe(&name, &entry))
    };
    Ok(reply::ok(&call.router.edit(remove).await?))
}
