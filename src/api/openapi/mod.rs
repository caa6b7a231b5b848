//! `/openapi.json`. Methods, paths and actions come from the route table, so they cannot drift.
//! `operations.toml` adds what each route does and takes, in the shapes that the other files name.

mod shapes;

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::shapes::{Shapes, schema};
use super::{ROUTES, Route, reply};
use crate::http::Response;
use crate::router::Router;

/// What `operations.toml` says of one route.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    does: String,
    /// The shapes whose members are its query's parameters.
    #[serde(default)]
    query: Vec<String>,
    /// A type, or a media type for what is not JSON.
    body: Option<String>,
    reply: Option<String>,
    status: Option<u16>,
}

/// By tag, and then by method and path.
type Operations = IndexMap<String, IndexMap<String, Operation>>;

fn operations() -> Operations {
    toml::from_str(include_str!("operations.toml")).expect("a test reads this file")
}

fn name_of(route: &Route) -> String {
    format!("{} {}", route.method, route.path)
}

fn content(kind: &str) -> Value {
    match kind.contains('/') {
        true => json!({kind: {"schema": {"type": "string"}}}),
        false => json!({"application/json": {"schema": schema(kind)}}),
    }
}

fn describe(route: &Route, tag: &str, operation: &Operation, shapes: &Shapes) -> Value {
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}})
    });
    let in_query = operation.query.iter().flat_map(|shape| shapes.members(shape)).map(|member| {
        json!({"name": member.name, "in": "query", "required": member.is_required, "schema": member.schema})
    });
    let words = route.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let method = route.method.to_lowercase();
    let mut success = json!({"description": "Success."});
    let mut described = json!({
        "operationId": format!("{method}_{}", words.collect::<Vec<_>>().join("_")),
        "tags": [tag],
        "summary": operation.does,
        "parameters": in_path.chain(in_query).collect::<Value>(),
    });
    match route.action {
        Some(action) => described["description"] = format!("The key needs the action `{action}`.").into(),
        None => described["security"] = json!([]),
    }
    if let Some(body) = &operation.body {
        described["requestBody"] = json!({"required": true, "content": content(body)});
    }
    if let Some(reply) = &operation.reply {
        success["content"] = content(reply);
    }
    described["responses"] = json!({
        operation.status.unwrap_or(200).to_string(): success,
        "4XX": {"description": "Refused. The message names the cause.", "content": content("Error")},
        "503": {"description": "Overloaded, starting or stopping, or storage has failed.", "content": content("Error|Ok")},
    });
    described
}

fn document() -> Value {
    let (shapes, mut paths) = (Shapes::load(), json!({}));
    let operations = operations();
    for (tag, name, operation) in
        operations.iter().flat_map(|(tag, each)| each.iter().map(move |(name, own)| (tag, name, own)))
    {
        for route in ROUTES.iter().filter(|route| name_of(route) == *name) {
            paths[route.path][route.method.to_lowercase()] = describe(route, tag, operation, &shapes);
        }
    }
    let schemes = json!({
        "header": {"type": "apiKey", "in": "header", "name": "X-TYPESENSE-API-KEY"},
        "bearer": {"type": "http", "scheme": "bearer"},
        "parameter": {"type": "apiKey", "in": "query", "name": super::KEY_NAME},
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Shrike",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Typesense's API, and Shrike's additions to it.",
            "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
        },
        "security": [{"header": []}, {"bearer": []}, {"parameter": []}],
        "tags": operations.keys().map(|tag| json!({"name": tag})).collect::<Value>(),
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": shapes.schemas().collect::<Map<_, _>>()},
    })
}

pub(super) async fn serve(router: &Router) -> Response {
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string());
    reply::ok_raw(router.compute(true, |_| TEXT.as_str()).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_is_described_once_and_nothing_else_is() {
        let mut described: Vec<_> = operations().into_values().flat_map(IndexMap::into_keys).collect();
        let mut routed: Vec<_> = ROUTES.iter().map(name_of).collect();
        described.sort();
        routed.sort();
        assert_eq!(described, routed);
    }

    #[test]
    fn every_shape_that_is_named_exists() {
        let document = document();
        let text = document.to_string();
        let named: Vec<_> = text.split("#/components/schemas/").skip(1).collect();
        assert!(named.len() > ROUTES.len());
        for name in named.into_iter().filter_map(|rest| rest.split('"').next()) {
            assert!(document["components"]["schemas"][name].is_object(), "there is no shape `{name}`");
        }
    }
}
