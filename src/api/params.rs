//! A request's parameters, from its query string and for a search from its body too.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use smallvec::SmallVec;

use super::error::ApiError;
use crate::access::MAX_PARAMETERS;
use crate::http::RequestBody;
use crate::schema::Projection;

/// The largest body that is not a document or an import.
pub(super) const MAX_JSON_BODY_BYTES: usize = 2 << 20;

/// Reads a JSON body. Its content type is ignored, as clients send all sorts.
pub(super) async fn json_body<T: DeserializeOwned>(body: RequestBody) -> Result<T, ApiError> {
    parse_json(&body.collect(MAX_JSON_BODY_BYTES).await?)
}

pub(super) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| ApiError::bad_request(format!("Bad JSON: {error}.")))
}

/// Undoes a query string's escapes. `form_urlencoded` would turn a wrong encoding into other text.
fn decode(text: &str) -> Option<Cow<'_, str>> {
    if !text.bytes().any(|byte| matches!(byte, b'%' | b'+')) {
        return Some(text.into());
    }
    String::from_utf8(percent_encoding::percent_decode_str(&text.replace('+', " ")).collect())
        .ok()
        .map(Cow::from)
}

/// Names and values, in order of priority. Unknown names are ignored.
#[derive(Clone, Debug)]
pub(super) struct Params<'a> {
    pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Params<'a> {
    /// About what a copy of them takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.pairs)
            + self.pairs.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
    }

    pub fn from_query(query: &'a str) -> Result<Self, ApiError> {
        let mut pairs = Vec::with_capacity(16);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            if pairs.len() == MAX_PARAMETERS {
                return Err(ApiError::bad_request(format!(
                    "A URL can have at most {MAX_PARAMETERS} parameters."
                )));
            }
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            pairs.push(decode(name).zip(decode(value)).ok_or_else(|| {
                ApiError::bad_request(format!(
                    "Parameter `{name}` is not UTF-8 once its % escapes are decoded."
                ))
            })?);
        }
        Ok(Self { pairs })
    }

    /// Adds the members of a JSON object, behind those of the query string.
    pub async fn add_body(&mut self, body: RequestBody) -> Result<(), ApiError> {
        self.add_members(json_body(body).await?)
    }

    /// The same, for an object that has been read.
    pub fn add_members(&mut self, members: Map<String, Value>) -> Result<(), ApiError> {
        for (name, value) in members {
            let text = match value {
                Value::String(text) => text,
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => {
                    return Err(ApiError::bad_request(format!(
                        "Parameter `{name}` must be a string, a number or a boolean."
                    )));
                }
            };
            self.pairs.push((name.into(), text.into()));
        }
        Ok(())
    }

    /// Adds parameters that win over all the others.
    pub fn put_first(&mut self, pairs: &'a [(String, String)]) {
        self.pairs.splice(..0, pairs.iter().map(|(name, value)| (name.into(), value.into())));
    }

    /// Adds parameters that yield to all the others.
    pub fn put_last<T: Into<Cow<'a, str>>>(&mut self, pairs: impl IntoIterator<Item = (T, T)>) {
        self.pairs.extend(pairs.into_iter().map(|(name, value)| (name.into(), value.into())));
    }

    pub fn remove(&mut self, name: &str) {
        self.pairs.retain(|(other, _)| other != name);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// Whether the parameter is `true`.
    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, ApiError> {
        self.get(name).map(|value| whole_number(name, value)).transpose()
    }

    /// `offset` and `limit` of a listing, which by default has everything.
    pub fn window(&self) -> Result<(usize, usize), ApiError> {
        let limit =
            self.number("limit")?.filter(|&limit| limit > 0).map_or(usize::MAX, |limit| limit as usize);
        Ok((self.number("offset")?.unwrap_or(0) as usize, limit))
    }

    /// Every `filter_by`. One never overrides another: all must hold.
    pub fn filters(&self) -> SmallVec<[&str; 2]> {
        self.iter().filter(|(name, _)| *name == "filter_by").map(|(_, value)| value).collect()
    }

    /// `include_fields` and `exclude_fields`.
    pub fn field_lists(&self) -> [&str; 2] {
        ["include_fields", "exclude_fields"].map(|name| self.get(name).unwrap_or_default())
    }

    /// What is shown of something that has no joins.
    pub fn projection(&self) -> Projection {
        let [include, exclude] = self.field_lists();
        Projection::new(include, exclude)
    }
}

pub(super) fn whole_number(name: &str, value: &str) -> Result<u64, ApiError> {
    value.trim().parse().map_err(|_| {
        ApiError::bad_request(format!(
            "Parameter `{name}` must be a whole number, 0 or more; it is `{value}`."
        ))
    })
}

pub(super) fn choice<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T, ApiError> {
    choices.iter().find(|(word, _)| *word == value).map(|(_, chosen)| *chosen).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("`{word}`")).collect();
        ApiError::bad_request(format!("Parameter `{name}` must be {}; it is `{value}`.", words.join(" or ")))
    })
}
