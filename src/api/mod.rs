//! The HTTP API: Typesense's routes and shapes, and a few of our own.

mod aliases;
mod analytics;
mod call;
mod collections;
mod curation;
mod documents;
mod error;
mod export;
mod import;
mod keys;
mod openapi;
mod params;
mod queues;
mod reply;
mod routes;
mod search;
mod slow;
mod stemming;
mod suggest;
mod system;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use self::call::Call;
use self::error::ApiError;
use self::params::Params;
use self::queues::Queues;
use self::routes::Found;
pub use self::routes::{ROUTES, Route};
use self::search::ReplyCache;
use crate::access::{ApiKey, Denied, Gate, Grant};
use crate::http::header::{HeaderMap, HeaderName, RETRY_AFTER};
use crate::http::{Handler, Request, Response, StatusCode};
use crate::logging::Log;
use crate::meters::{self, Operation};
use crate::router::{Router, unix_seconds};
use crate::runtime::Deadline;

/// The name of the header, and of the parameter, that Typesense's clients send a key in.
const KEY_NAME: &str = "x-typesense-api-key";

/// One core's API.
pub struct Api {
    router: Rc<Router>,
    gate: RefCell<Gate>,
    cache: ReplyCache,
    queues: Queues,
    log: Arc<Log>,
}

fn offered_key<'a>(headers: &'a HeaderMap, params: &'a Params<'_>) -> Option<&'a [u8]> {
    let in_header =
        |name: &'static str| headers.get(HeaderName::from_static(name)).map(|value| value.as_bytes());
    let bearer = || {
        let (scheme, token) = in_header("authorization")?.split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
    };
    in_header(KEY_NAME)
        .or_else(|| params.get(KEY_NAME).map(str::as_bytes))
        .or_else(|| in_header("x-api-key"))
        .or_else(bearer)
}

impl Api {
    /// Serves `router`'s data to those who hold `key`, or a key that was made with it.
    pub fn new(router: Rc<Router>, key: ApiKey, log: Arc<Log>) -> Self {
        Self {
            router,
            gate: RefCell::new(Gate::new(key)),
            cache: ReplyCache::default(),
            queues: Queues::new(),
            log,
        }
    }

    fn admit(&self, offered: &[u8]) -> Result<Rc<Grant>, Denied> {
        self.gate.borrow_mut().admit(offered, &self.router.registry().keys, unix_seconds)
    }

    async fn answer(&self, request: Request) -> Result<Response, ApiError> {
        let started = Instant::now();
        let (head, mut body) = request.into_parts();
        let segments = routes::split_path(head.uri.path())?;
        let Found { route, number, arguments, collection } = routes::find(&head.method, &segments)?;
        let queue = self.queues.of(route.operation);
        if let Some(queue) = queue.filter(|queue| queue.is_full()) {
            return Err(queue.refuse_unread(body).await);
        }
        let params = Params::from_query(head.uri.query().unwrap_or_default())?;
        let grant = match route.action {
            None => Rc::default(),
            Some(action) => {
                let grant = self.admit(offered_key(&head.headers, &params).ok_or(Denied::Missing)?)?;
                grant.permit(action, collection)?;
                if !self.router.is_ready() {
                    let message = "Not ready: the server is still loading its data.";
                    return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message));
                }
                grant
            }
        };
        let (action, headers, address) =
            (route.action.unwrap_or_default(), &head.headers, body.client_address());
        let is_read = queue.is_some_and(|queue| queue.is_for_reads);
        let call = Call {
            api: self,
            router: &self.router,
            route: number,
            grant,
            action,
            arguments,
            params,
            headers,
            address,
            deadline: if is_read { Deadline::on(body.departure()) } else { Deadline::NONE },
        };
        call.throttle(&call.grant, 1).await?;
        let _turn = match queue {
            Some(queue) => {
                if !body.has_arrived() {
                    // A slow sender must hold no turn. A wrong name is told before the body is asked for.
                    collection.map(|name| self.router.collection(name)).transpose()?;
                    body.load(queue.max_body_bytes).await?;
                }
                Some(queue.turn().await?)
            }
            None => None,
        };
        let response = (route.handler)(&call, body).await;
        // An import outlasts its handler, and times itself.
        if !matches!(route.operation, Operation::Import) {
            let elapsed = started.elapsed();
            meters::note_request(number, route.operation, elapsed);
            if self.log.slow_requests.is_reached_by(elapsed) {
                let status = response.as_ref().map_or_else(|error| error.status, Response::status);
                slow::log_request(&call, head.uri.path(), status.as_u16(), elapsed);
            }
        }
        response
    }
}

impl Handler for Api {
    async fn handle(self: Rc<Self>, request: Request) -> Response {
        self.answer(request).await.unwrap_or_else(|ApiError { status, message, retry_after }| {
            let mut response = self.error(status, message);
            response.headers_mut().extend(retry_after.map(|wait| (RETRY_AFTER, (wait.as_secs() + 1).into())));
            response
        })
    }

    fn error(&self, status: StatusCode, message: String) -> Response {
        meters::note_error(status.as_u16());
        reply::json(status, &serde_json::json!({ "message": message }))
    }
}
