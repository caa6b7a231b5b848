//! The HTTP API: Typesense's routes and shapes, and a few of our own.

mod collections;
mod documents;
mod error;
mod export;
mod import;
mod params;
mod reply;
mod routes;
mod search;
mod stats;
mod stemming;

use std::rc::Rc;
use std::time::Instant;

use self::error::ApiError;
use self::params::Params;
use self::routes::Route;
use crate::access::ApiKey;
use crate::http::{Handler, Request, Response, StatusCode, header};
use crate::router::Router;

/// One core's API.
pub struct Api {
    router: Rc<Router>,
    key: ApiKey,
}

impl Api {
    /// Serves `router`'s data to those who hold `key`.
    pub fn new(router: Rc<Router>, key: ApiKey) -> Self {
        Self { router, key }
    }

    async fn answer(&self, request: Request) -> Result<Response, ApiError> {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let segments = routes::split_path(head.uri.path())?;
        let route = Route::find(&head.method, &segments)?;
        let params = Params::from_query(head.uri.query().unwrap_or_default())?;
        if !matches!(route, Route::Health | Route::Ready) {
            self.authorize(&head.headers, &params)?;
            if !self.router.is_ready() {
                return Err(ApiError::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "Not ready: the server is still loading its data.",
                ));
            }
        }
        let response = route.run(self, params, body).await;
        if let Some(operation) = route.timed_as() {
            self.router.metrics().record(operation, started.elapsed());
        }
        response
    }

    fn authorize(&self, headers: &header::HeaderMap, params: &Params<'_>) -> Result<(), ApiError> {
        const TYPESENSE_KEY: &str = "x-typesense-api-key";
        let in_header = |name: &'static str| {
            headers.get(header::HeaderName::from_static(name)).map(|value| value.as_bytes())
        };
        let bearer = || {
            let (scheme, token) = in_header("authorization")?.split_at_checked("Bearer ".len())?;
            scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
        };
        let offered = in_header(TYPESENSE_KEY)
            .or_else(|| params.get(TYPESENSE_KEY).map(str::as_bytes))
            .or_else(|| in_header("x-api-key"))
            .or_else(bearer);
        match offered {
            Some(offered) if self.key.accepts(offered) => Ok(()),
            Some(_) => Err(ApiError::new(StatusCode::UNAUTHORIZED, "The API key is not valid.")),
            None => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "An API key is needed. Send it in the `X-TYPESENSE-API-KEY` header.",
            )),
        }
    }
}

impl Handler for Api {
    async fn handle(self: Rc<Self>, request: Request) -> Response {
        self.answer(request).await.unwrap_or_else(|error| self.error(error.status, error.message))
    }

    fn error(&self, status: StatusCode, message: String) -> Response {
        self.router.metrics().record_error(status.is_client_error());
        reply::json(status, &serde_json::json!({ "message": message }))
    }

    fn note_connections(&self, count: usize) {
        self.router.metrics().connections.set(count);
    }
}
