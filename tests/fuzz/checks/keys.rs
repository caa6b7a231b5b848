//! Scoped keys. The input is offered as a key, and is also signed to make one.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use shrike::access::{ApiKey, Gate, Grant, KeyDefinition, Keys};
use shrike::query::{Names, Search, SearchRequest, Selected};
use shrike::text::Tokenizer;

use super::world::WORLD;

const PARENT: &str = "parent-key";
const SEARCH: &str = "documents:search";

static KEYS: LazyLock<Arc<Keys>> = LazyLock::new(|| {
    let definition = json!({"description": "", "actions": [SEARCH], "collections": ["c"]});
    let definition: KeyDefinition = serde_json::from_value(definition).unwrap();
    let (name, key) = definition.into_key(PARENT, &[SEARCH]).unwrap();
    Keys::from([(name.into(), key.into())]).into()
});

fn admit(offered: &[u8]) -> Option<Rc<Grant>> {
    Gate::new(ApiKey::new(&ApiKey::generate()).unwrap()).admit(offered, &KEYS, || 1000).ok()
}

/// A key with the signature of `signed`, and `json` for its parameters.
fn key(signed: &[u8], json: &[u8]) -> Vec<u8> {
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, PARENT.as_bytes()), signed);
    let parts = [BASE64_STANDARD.encode(signature).into_bytes(), PARENT[..4].into(), json.into()];
    BASE64_STANDARD.encode(parts.concat()).into()
}

/// Only what was signed is admitted. It gains nothing over its parent, and no request shows more than it does.
pub fn scoped_key(input: &[u8]) -> bool {
    assert!(admit(input).is_none() || input == PARENT.as_bytes());
    assert!(admit(BASE64_STANDARD.encode(input).as_bytes()).is_none());
    assert!(admit(&key(&[input, b" "].concat(), input)).is_none());
    let Some(grant) = admit(&key(input, input)) else { return false };
    assert!(grant.permit(SEARCH, Some("other")).is_err() && grant.permit("documents:delete", None).is_err());
    let (signed, scope): (Value, _) = (serde_json::from_slice(input).unwrap(), &grant.scope);
    assert_eq!(scope.filter_by, signed.get("filter_by").map_or("", |filter| filter.as_str().unwrap()));

    let (names, tokenizer) = (Names::new(&WORLD.schema, &*WORLD, scope), &mut Tokenizer::default());
    let Ok(bound) = names.bound(tokenizer) else { return false };
    WORLD.matching(bound.condition);
    let Ok(selected) = Selected::parse("*", "", &[], names) else { return false };
    let mut shown = Vec::new();
    selected.projection.append(br#"{"s":"red","n":1}"#, &mut shown);
    let shown: Value = serde_json::from_slice(&shown).unwrap();
    let request = SearchRequest { facet_by: "*", scope, ..SearchRequest::default() };
    let facets = Search::new(&request, &WORLD.schema, &*WORLD, tokenizer).unwrap().facets;
    for name in ["s", "n"] {
        let is_shown = !names.shown().hides(name);
        assert_eq!(shown.get(name).is_some(), is_shown);
        assert_eq!(facets.iter().any(|facet| facet.name == name), is_shown);
    }
    true
}
