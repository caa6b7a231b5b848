//! The route table.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::error::ApiError;
use super::params::Params;
use super::{Api, collections, documents, export, import, search, stats, stemming};
use crate::http::{Method, RequestBody, Response, StatusCode};
use crate::router::{Action, Operation};

type Segments<'a> = SmallVec<[Cow<'a, str>; 4]>;

/// Splits first and decodes after, so that an id may hold `%2F`. Empty segments do not count.
pub(super) fn split_path(path: &str) -> Result<Segments<'_>, ApiError> {
    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8();
    let segments: Result<_, _> = path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect();
    segments.map_err(|_| ApiError::bad_request("The path is not UTF-8 once its % escapes are decoded."))
}

/// What a request asks for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Route<'a> {
    Health,
    Ready,
    Stats,
    MultiSearch,
    ListCollections,
    CreateCollection,
    SchemaChanges,
    ListDictionaries,
    ImportDictionary,
    GetDictionary(&'a str),
    DeleteDictionary(&'a str),
    /// A route under `/collections/{name}`.
    Collection(&'a str, CollectionRoute<'a>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CollectionRoute<'a> {
    Describe,
    Alter,
    Drop,
    Search { has_body: bool },
    Import,
    Export,
    ListDocuments,
    AddDocument,
    UpdateMatching,
    DeleteMatching,
    GetDocument(&'a str),
    WriteDocument(&'a str, Action),
    DeleteDocument(&'a str),
}

impl<'a> Route<'a> {
    pub fn find(method: &Method, segments: &'a Segments<'_>) -> Result<Self, ApiError> {
        use CollectionRoute::*;
        let path: SmallVec<[&str; 4]> = segments.iter().map(|segment| &**segment).collect();
        let not_found = || {
            ApiError::new(StatusCode::NOT_FOUND, format!("There is no route `{method} /{}`.", path.join("/")))
        };
        Ok(match (method.as_str(), path.as_slice()) {
            ("GET" | "HEAD", ["health"]) => Self::Health,
            ("GET" | "HEAD", ["ready"]) => Self::Ready,
            ("GET", ["stats"]) => Self::Stats,
            ("GET", ["operations", "schema_changes"]) => Self::SchemaChanges,
            ("GET", ["stemming", "dictionaries"]) => Self::ListDictionaries,
            ("POST", ["stemming", "dictionaries", "import"]) => Self::ImportDictionary,
            ("GET", ["stemming", "dictionaries", id]) => Self::GetDictionary(id),
            ("DELETE", ["stemming", "dictionaries", id]) => Self::DeleteDictionary(id),
            ("GET", ["collections"]) => Self::ListCollections,
            ("POST", ["collections"]) => Self::CreateCollection,
            ("POST", ["multi_search"]) => Self::MultiSearch,
            (method, ["collections", name, rest @ ..]) => Self::Collection(
                name,
                match (method, rest) {
                    ("GET", []) => Describe,
                    ("DELETE", []) => Drop,
                    ("PATCH", []) => Alter,
                    ("GET" | "POST", ["documents", "search"]) => Search { has_body: method == "POST" },
                    ("POST", ["documents", "import"]) => Import,
                    ("GET", ["documents", "export"]) => Export,
                    ("GET", ["documents"]) => ListDocuments,
                    ("POST", ["documents"]) => AddDocument,
                    ("PATCH", ["documents"]) => UpdateMatching,
                    ("DELETE", ["documents"]) => DeleteMatching,
                    ("GET", ["documents", id]) => GetDocument(id),
                    ("PUT", ["documents", id]) => WriteDocument(id, Action::Upsert),
                    ("PATCH", ["documents", id]) => WriteDocument(id, Action::Update),
                    ("DELETE", ["documents", id]) => DeleteDocument(id),
                    _ => return Err(not_found()),
                },
            ),
            _ => return Err(not_found()),
        })
    }

    /// The histogram that its latency goes to. An import outlasts its handler, and times itself.
    pub fn timed_as(self) -> Option<Operation> {
        use CollectionRoute::*;
        Some(match self {
            Self::Collection(_, Import) => return None,
            Self::MultiSearch | Self::Collection(_, Search { .. }) => Operation::Search,
            Self::Collection(_, Export | ListDocuments | GetDocument(_)) => Operation::Read,
            Self::Collection(
                _,
                AddDocument | UpdateMatching | DeleteMatching | WriteDocument(..) | DeleteDocument(_),
            ) => Operation::Write,
            _ => Operation::Other,
        })
    }

    pub async fn run(self, api: &Api, params: Params<'_>, body: RequestBody) -> Result<Response, ApiError> {
        let router = &api.router;
        match self {
            Self::Collection(name, CollectionRoute::Search { has_body: false }) => {
                search::search(router, &*router.collection(name)?, &params).await
            }
            // Boxed, so that a search does not carry room for the state of every other route.
            _ => Box::pin(self.run_other(api, params, body)).await,
        }
    }

    async fn run_other(
        self,
        api: &Api,
        mut params: Params<'_>,
        body: RequestBody,
    ) -> Result<Response, ApiError> {
        use CollectionRoute::*;
        let router = &api.router;
        let (collection, route) = match self {
            Self::Health => return Ok(stats::health(router.is_ready())),
            Self::Ready => return Ok(stats::health(router.is_ready() && router.takes_writes().await)),
            Self::MultiSearch => return search::multi_search(router, &api.key, &params, body).await,
            Self::Stats => return stats::stats(router).await,
            Self::SchemaChanges => return collections::changes(router).await,
            Self::ListDictionaries => return Ok(stemming::list(router)),
            Self::ImportDictionary => return stemming::import(router, &params, body).await,
            Self::GetDictionary(id) => return stemming::get(router, id),
            Self::DeleteDictionary(id) => return stemming::delete(router, id).await,
            Self::ListCollections => return collections::list(router, &params).await,
            Self::CreateCollection => return collections::create(router, &params, body).await,
            Self::Collection(name, route) => (router.collection(name)?, route),
        };
        match route {
            Describe => collections::describe(router, &collection).await,
            Alter => collections::alter(router, &collection, body).await,
            Drop => collections::drop(router, &collection).await,
            Search { .. } => {
                params.add_body(body).await?;
                search::search(router, &collection, &params).await
            }
            Import => import::import(router.clone(), collection, &params, body).await,
            Export => export::export(router, &collection, &params).await,
            ListDocuments => export::list(router, &collection, &params).await,
            AddDocument => documents::add(router, &collection, &params, body).await,
            UpdateMatching => documents::update_matching(router, &collection, &params, body).await,
            DeleteMatching => documents::delete_matching(router, &collection, &params).await,
            GetDocument(id) => documents::get(router, &collection, id, &params).await,
            WriteDocument(id, action) => {
                documents::write_by_id(router, &collection, id, action, &params, body).await
            }
            DeleteDocument(id) => documents::delete(router, &collection, id, &params).await,
        }
    }
}
