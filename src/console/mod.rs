//! The web console's files, which are part of the program.
//!
//! They are served as written: JavaScript modules whose types are in comments, so that `tsc` can
//! check them and nothing has to build them. They hold no data, and call the API with the user's key.

use crate::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use crate::http::{Response, ResponseBody};

/// The page may load and call only this server. With no trusted type allowed, the browser refuses
/// every way of turning a string into markup or script, so a document's text cannot become either.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The file that `/console` itself stands for.
pub const PAGE: &str = "index.html";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "views.css",
    "main.js",
    "api.js",
    "dom.js",
    "search.js",
    "hit.js",
    "documents.js",
    "schema.js",
    "synonyms.js",
    "import.js",
    "records.js",
    "keys.js",
    "live.js",
    "chart.js",
];

/// The reply that holds one of the files.
pub fn file(name: &str) -> Option<Response> {
    let (_, text) = FILES.iter().find(|(own, _)| *own == name)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // Or a browser could mix the modules of two releases.
        (CACHE_CONTROL, "no-cache"),
    ];
    let mut response = Response::new(ResponseBody::whole(*text));
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(response)
}
