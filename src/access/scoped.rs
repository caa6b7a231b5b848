//! Scoped keys: search parameters that a client has signed with a parent key.
//!
//! One is the base64 of three things: the base64 of an HMAC-SHA256 of the parameters' JSON, the
//! parent's first four characters, and that JSON.

use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Map, Value};

use super::grant::Denied;
use super::key::{Key, Keys, PREFIX_BYTES, family};

const SIGNATURE_CHARS: usize = 44;

type Pairs = Vec<(String, String)>;

/// Stored or signed search parameters as a query string would give them, with lists joined by
/// commas and nulls left out. The error is the name of one that has no such form.
pub fn parameter_pairs(members: &Map<String, Value>) -> Result<Pairs, &str> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let given = members.iter().filter(|(_, value)| !value.is_null());
    given
        .map(|(name, value)| {
            let text = match value {
                Value::Array(items) if name != "filter_by" => {
                    items.iter().map(scalar).collect::<Option<Vec<_>>>().map(|items| items.join(","))
                }
                other => scalar(other),
            };
            text.map(|text| (name.clone(), text)).ok_or(name.as_str())
        })
        .collect()
}

/// The parent that signed `offered`, and what it signed.
pub(super) fn verify<'k>(offered: &[u8], keys: &'k Keys) -> Result<(&'k Arc<Key>, Pairs), Denied> {
    let decoded = BASE64_STANDARD.decode(offered).or(Err(Denied::Unknown))?;
    let (head, json) = decoded.split_at_checked(SIGNATURE_CHARS + PREFIX_BYTES).ok_or(Denied::Unknown)?;
    let (signature, prefix) = head.split_at(SIGNATURE_CHARS);
    let (signature, family) = (BASE64_STANDARD.decode(signature).or(Err(Denied::Unknown))?, family(prefix));
    let has_signed = |secret: &String| {
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), json, &signature).is_ok()
    };
    let relatives = keys.range::<str, _>((Included(family.as_str()), Unbounded));
    let (_, parent) = relatives
        .take_while(|(name, _)| name.starts_with(&family))
        .find(|(_, key)| key.secret.as_ref().is_some_and(has_signed))
        .ok_or(Denied::NoParent)?;
    let members = serde_json::from_slice(json).or(Err(Denied::Malformed("JSON".to_owned())))?;
    let pairs = parameter_pairs(&members).map_err(|name| Denied::Malformed(format!("`{name}`")))?;
    // A filter that its signer failed to fill in must not open every document.
    if members.get("filter_by").is_some_and(|filter| !filter.is_string()) {
        return Err(Denied::Malformed("`filter_by`".to_owned()));
    }
    Ok((parent, pairs))
}
