//! The route table. Each route names the action that a key needs for it.

use std::borrow::Cow;

use futures_util::future::LocalBoxFuture;
use smallvec::SmallVec;

use super::call::Call;
use super::curation::{own, presets, sets, stopwords};
use super::error::ApiError;
use super::system::{self, config, exposition, stats, status, storage, typesense, upkeep};
use super::{
    aliases, analytics, collections, documents, export, import, keys, openapi, search, stemming, suggest,
};
use crate::console;
use crate::http::{Method, RequestBody, Response, StatusCode};
use crate::meters::Operation;
use crate::query::{Override, Synonym};
use crate::router::Action;

type Segments<'a> = SmallVec<[Cow<'a, str>; 4]>;
pub(super) type Arguments<'a> = [&'a str; 2];
type Handler = for<'a> fn(&'a Call<'a>, RequestBody) -> LocalBoxFuture<'a, Result<Response, ApiError>>;

/// One method on one path.
pub struct Route {
    /// In capitals.
    pub method: &'static str,
    /// With `{…}` for each name. A key must cover the one called `{collection}`.
    pub path: &'static str,
    /// As `resource:verb`. None if the route is open to all.
    pub action: Option<&'static str>,
    /// The histogram that its latency goes to.
    pub(super) operation: Operation,
    pub(super) handler: Handler,
}

macro_rules! routes {
    ($call:ident, $body:ident; $($method:ident $path:literal $($action:literal)? $(as $operation:ident)? => $run:expr,)*) => {
        &[$(Route {
            method: stringify!($method),
            path: $path,
            action: [$(Some($action),)? None][0],
            operation: [$(Operation::$operation,)? Operation::Other][0],
            #[allow(unused_variables, reason = "many routes have no body")]
            handler: |$call, $body| Box::pin(async move { $run }),
        }),*]
    };
}

/// The first that fits is taken, and the busiest come first.
pub const ROUTES: &[Route] = routes! { call, body;
    GET "/collections/{collection}/documents/search" "documents:search" as Search => search::search(call, None).await,
    POST "/multi_search" "documents:search" as Search => search::multi_search(call, body).await,
    POST "/collections/{collection}/documents/search" "documents:search" as Search => search::search(call, Some(body)).await,
    GET "/collections/{collection}/autocomplete" "documents:search" as Search => suggest::autocomplete(call).await,
    GET "/collections/{collection}/spellcheck" "documents:search" as Search => suggest::spellcheck(call).await,
    GET "/collections/{collection}/facet_counts" "documents:search" as Search => search::facet_counts(call, None).await,
    POST "/collections/{collection}/facet_counts" "documents:search" as Search => search::facet_counts(call, Some(body)).await,

    POST "/collections/{collection}/documents" "documents:create" as Write => documents::add(call, body).await,
    POST "/collections/{collection}/documents/import" "documents:import" as Import => import::import(call, body).await,
    GET "/collections/{collection}/documents/export" "documents:export" as Read => export::export(call).await,
    GET "/collections/{collection}/documents/{id}" "documents:get" as Read => documents::get(call).await,
    PUT "/collections/{collection}/documents/{id}" "documents:upsert" as Write => documents::write_by_id(call, Action::Upsert, body).await,
    PATCH "/collections/{collection}/documents/{id}" "documents:update" as Write => documents::write_by_id(call, Action::Update, body).await,
    DELETE "/collections/{collection}/documents/{id}" "documents:delete" as Delete => documents::delete(call).await,
    GET "/collections/{collection}/documents" "documents:list" as Read => export::list(call).await,
    PATCH "/collections/{collection}/documents" "documents:update" as Write => documents::update_matching(call, body).await,
    DELETE "/collections/{collection}/documents" "documents:delete" as Delete => documents::delete_matching(call).await,

    GET "/health" => Ok(system::health(call.router.is_ready())),
    HEAD "/health" => Ok(system::health(call.router.is_ready())),
    GET "/ready" => Ok(system::ready(call.router)),
    HEAD "/ready" => Ok(system::ready(call.router)),
    GET "/stats" "stats:list" => stats::stats(call).await,
    GET "/status" "status:list" => status::status(call).await,
    GET "/connections" "connections:list" => status::connections(call).await,
    GET "/doctotal" "doctotal:list" => status::doctotal(call).await,
    GET "/rocksdb" "rocksdb:list" => storage::rocksdb(call).await,
    POST "/update-counters" "update-counters:create" => storage::update_counters(call).await,
    GET "/metrics" "metrics:list" => exposition::metrics(call).await,
    GET "/debug" "debug:list" => Ok(typesense::debug()),
    GET "/stats.json" "stats.json:list" => typesense::stats(call).await,
    GET "/metrics.json" "metrics.json:list" => typesense::metrics(call).await,
    GET "/config" "config:list" => Ok(config::get(call)),
    POST "/config" "config:create" => config::change(call, body).await,
    POST "/operations/db/compact" "operations/db/compact:create" => storage::compact(call).await,
    POST "/operations/snapshot" "operations/snapshot:create" => upkeep::snapshot(call).await,
    POST "/operations/verify" "operations/verify:create" => upkeep::verify(call).await,
    GET "/operations/schema_changes" "operations/schema_changes:list" => collections::changes(call).await,
    POST "/operations/cache/clear" "operations/cache/clear:create" => search::clear_cache(call).await,

    POST "/analytics/click" "analytics/events:create" => analytics::click(call, body).await,
    POST "/analytics/events" "analytics/events:create" => analytics::add_event(call, body).await,
    GET "/analytics/events" "analytics/events:list" => analytics::events(call).await,
    GET "/analytics/report" "analytics/report:list" => analytics::report(call).await,
    DELETE "/analytics/report" "analytics/report:delete" => analytics::reset_report(call).await,
    POST "/analytics/flush" "analytics/flush:create" => analytics::flush(call).await,
    GET "/analytics/status" "analytics/status:list" => analytics::status(call).await,
    POST "/analytics/rules" "analytics/rules:create" => analytics::rules::create(call, body).await,
    GET "/analytics/rules" "analytics/rules:list" => Ok(analytics::rules::list(call)),
    GET "/analytics/rules/{name}" "analytics/rules:get" => analytics::rules::get(call),
    PUT "/analytics/rules/{name}" "analytics/rules:upsert" => analytics::rules::put(call, body).await,
    DELETE "/analytics/rules/{name}" "analytics/rules:delete" => analytics::rules::delete(call).await,

    POST "/collections" "collections:create" => collections::create(call, body).await,
    GET "/collections" "collections:list" => collections::list(call).await,
    GET "/collections/{collection}" "collections:get" => collections::describe(call).await,
    PATCH "/collections/{collection}" "collections:update" => collections::alter(call, body).await,
    DELETE "/collections/{collection}" "collections:delete" => collections::drop(call).await,

    GET "/aliases" "aliases:list" => Ok(aliases::list(call)),
    GET "/aliases/{collection}" "aliases:get" => aliases::get(call),
    PUT "/aliases/{collection}" "aliases:upsert" => aliases::put(call, body).await,
    DELETE "/aliases/{collection}" "aliases:delete" => aliases::delete(call).await,

    POST "/keys" "keys:create" => keys::create(call, body).await,
    GET "/keys" "keys:list" => Ok(keys::list(call).await),
    GET "/keys/{id}" "keys:get" => keys::get(call),
    DELETE "/keys/{id}" "keys:delete" => keys::delete(call).await,

    GET "/presets" "presets:list" => Ok(presets::list(call).await),
    GET "/presets/{name}" "presets:get" => presets::get(call),
    PUT "/presets/{name}" "presets:upsert" => presets::put(call, body).await,
    DELETE "/presets/{name}" "presets:delete" => presets::delete(call).await,

    GET "/stopwords" "stopwords:list" => Ok(stopwords::list(call).await),
    GET "/stopwords/{name}" "stopwords:get" => stopwords::get(call),
    PUT "/stopwords/{name}" "stopwords:upsert" => stopwords::put(call, body).await,
    DELETE "/stopwords/{name}" "stopwords:delete" => stopwords::delete(call).await,
    GET "/collections/{collection}/stopwords" "stopwords:list" => stopwords::own(call),
    POST "/collections/{collection}/stopwords" "stopwords:create" => stopwords::add_own(call, body).await,
    DELETE "/collections/{collection}/stopwords/{word}" "stopwords:delete" => stopwords::delete_own(call).await,

    GET "/synonym_sets" "synonym_sets:list" => Ok(sets::list::<Synonym>(call).await),
    GET "/synonym_sets/{name}" "synonym_sets:get" => sets::get::<Synonym>(call).await,
    PUT "/synonym_sets/{name}" "synonym_sets:upsert" => sets::put::<Synonym>(call, body).await,
    DELETE "/synonym_sets/{name}" "synonym_sets:delete" => sets::delete::<Synonym>(call).await,
    GET "/synonym_sets/{name}/items" "synonym_sets/items:list" => sets::list_items::<Synonym>(call).await,
    GET "/synonym_sets/{name}/items/{id}" "synonym_sets/items:get" => sets::get_item::<Synonym>(call),
    PUT "/synonym_sets/{name}/items/{id}" "synonym_sets/items:upsert" => sets::put_item::<Synonym>(call, body).await,
    DELETE "/synonym_sets/{name}/items/{id}" "synonym_sets/items:delete" => sets::delete_item::<Synonym>(call).await,
    GET "/synonyms" "synonyms:list" => Ok(own::list_all::<Synonym>(call).await),
    GET "/collections/{collection}/synonyms" "synonyms:list" => own::list::<Synonym>(call).await,
    GET "/collections/{collection}/synonyms/{id}" "synonyms:get" => own::get::<Synonym>(call),
    PUT "/collections/{collection}/synonyms/{id}" "synonyms:upsert" => own::put::<Synonym>(call, body).await,
    DELETE "/collections/{collection}/synonyms/{id}" "synonyms:delete" => own::delete::<Synonym>(call).await,

    GET "/curation_sets" "curation_sets:list" => Ok(sets::list::<Override>(call).await),
    GET "/curation_sets/{name}" "curation_sets:get" => sets::get::<Override>(call).await,
    PUT "/curation_sets/{name}" "curation_sets:upsert" => sets::put::<Override>(call, body).await,
    DELETE "/curation_sets/{name}" "curation_sets:delete" => sets::delete::<Override>(call).await,
    GET "/curation_sets/{name}/items" "curation_sets/items:list" => sets::list_items::<Override>(call).await,
    GET "/curation_sets/{name}/items/{id}" "curation_sets/items:get" => sets::get_item::<Override>(call),
    PUT "/curation_sets/{name}/items/{id}" "curation_sets/items:upsert" => sets::put_item::<Override>(call, body).await,
    DELETE "/curation_sets/{name}/items/{id}" "curation_sets/items:delete" => sets::delete_item::<Override>(call).await,
    GET "/overrides" "overrides:list" => Ok(own::list_all::<Override>(call).await),
    GET "/collections/{collection}/overrides" "overrides:list" => own::list::<Override>(call).await,
    GET "/collections/{collection}/overrides/{id}" "overrides:get" => own::get::<Override>(call),
    PUT "/collections/{collection}/overrides/{id}" "overrides:upsert" => own::put::<Override>(call, body).await,
    DELETE "/collections/{collection}/overrides/{id}" "overrides:delete" => own::delete::<Override>(call).await,

    GET "/stemming/dictionaries" "stemming/dictionaries:list" => Ok(stemming::list(call.router)),
    POST "/stemming/dictionaries/import" "stemming/dictionaries:create" => stemming::import(call.router, &call.params, body).await,
    GET "/stemming/dictionaries/{id}" "stemming/dictionaries:get" => stemming::get(call.router, call.arguments[0]),
    DELETE "/stemming/dictionaries/{id}" "stemming/dictionaries:delete" => stemming::delete(call.router, call.arguments[0]).await,

    GET "/openapi.json" "openapi.json:list" => Ok(openapi::serve(call.router).await),
    GET "/console" => system::console(console::PAGE),
    GET "/console/{file}" => system::console(call.arguments[0]),
};

/// Splits first and decodes after, so that an id may hold `%2F`. Empty segments do not count.
pub(super) fn split_path(path: &str) -> Result<Segments<'_>, ApiError> {
    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8();
    let segments: Result<_, _> = path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect();
    segments.map_err(|_| ApiError::bad_request("The path is not UTF-8 once its % escapes are decoded."))
}

/// A request's route, with the names in its path.
pub(super) struct Found<'a> {
    pub route: &'static Route,
    /// Its place in the table.
    pub number: usize,
    pub arguments: Arguments<'a>,
    pub collection: Option<&'a str>,
}

impl Route {
    fn fit<'a>(&'static self, number: usize, segments: &'a Segments<'_>) -> Option<Found<'a>> {
        let (mut found, mut rest) =
            (Found { route: self, number, arguments: [""; 2], collection: None }, self.path);
        for segment in segments {
            rest = rest.strip_prefix('/')?;
            if rest.starts_with('{') {
                found.collection = found.collection.or(rest.starts_with("{collection}").then_some(segment));
                found.arguments[usize::from(!found.arguments[0].is_empty())] = segment;
                rest = &rest[rest.bytes().position(|byte| byte == b'}')? + 1..];
            } else {
                rest = rest.strip_prefix(&**segment).filter(|_| !segment.contains('/'))?;
            }
        }
        rest.is_empty().then_some(found)
    }
}

pub(super) fn find<'a>(method: &Method, segments: &'a Segments<'_>) -> Result<Found<'a>, ApiError> {
    let found = ROUTES
        .iter()
        .enumerate()
        .filter(|(_, route)| route.method == method.as_str())
        .find_map(|(number, route)| route.fit(number, segments));
    found.ok_or_else(|| {
        ApiError::new(StatusCode::NOT_FOUND, format!("There is no route `{method} /{}`.", segments.join("/")))
    })
}
