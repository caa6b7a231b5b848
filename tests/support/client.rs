//! An ordinary HTTP client.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::Value;
use ureq::Agent;

pub fn encode(parameters: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
}

/// Parameters written as `name=value; name=value`.
pub fn ask(parameters: &str) -> Vec<(&str, &str)> {
    parameters.split("; ").map(|parameter| parameter.split_once('=').unwrap()).collect()
}

/// A scoped key, made as the official clients make one.
pub fn scoped_key(parent: &str, json: &str) -> String {
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, parent.as_bytes()), json.as_bytes());
    BASE64_STANDARD.encode(format!("{}{}{json}", BASE64_STANDARD.encode(signature), &parent[..4]))
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn text(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        assert_eq!(self.headers["content-type"], "application/json; charset=utf-8");
        serde_json::from_str(&self.text(status)).unwrap()
    }

    /// JSON Lines, split as the official clients split them.
    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        assert_eq!(self.headers["content-type"], "text/plain; charset=utf-8", "{}", self.body);
        match self.text(200).as_str() {
            "" => Vec::new(),
            text => text.split('\n').map(|line| serde_json::from_str(line).unwrap()).collect(),
        }
    }

    /// Requires this status, and a message that holds `cause`.
    #[track_caller]
    pub fn refused(self, status: u16, cause: &str) {
        let reply = self.json(status);
        assert!(reply["message"].as_str().unwrap().contains(cause), "{reply} does not name `{cause}`");
    }
}

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    key: String,
    agent: Agent,
}

impl Client {
    pub fn new(address: SocketAddr, key: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(30))).build().into();
        Self { address, key: key.to_owned(), agent }
    }

    /// A client with a connection of its own, which may land on another core.
    pub fn reconnected(&self) -> Self {
        Self::new(self.address, &self.key)
    }

    /// The same with another key.
    pub fn using(&self, key: &str) -> Self {
        Self::new(self.address, key)
    }

    /// Makes a key with these actions and collections, and returns its text.
    #[track_caller]
    pub fn make_key(&self, actions: &[&str], collections: &[&str]) -> String {
        let key = serde_json::json!({"description": "test", "actions": actions, "collections": collections});
        self.post("/keys", key).json(201)["value"].as_str().unwrap().to_owned()
    }

    /// A client whose key is `parameters`, signed by a new parent that may search everything.
    #[track_caller]
    pub fn scoped(&self, parameters: Value) -> Self {
        self.using(&scoped_key(&self.make_key(&["documents:search"], &["*"]), &parameters.to_string()))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, body.to_string())
    }

    pub fn try_send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Result<Reply, ureq::Error> {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = request.header("X-TYPESENSE-API-KEY", &self.key);
        let mut response = match body.as_ref() {
            [] if matches!(method, "GET" | "DELETE") => self.agent.run(request.body(())?),
            body => self.agent.run(request.body(body)?),
        }?;
        let headers =
            response.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        Ok(Reply {
            status: response.status().as_u16(),
            headers: headers.collect(),
            body: String::from_utf8(response.body_mut().with_config().read_to_vec()?).unwrap(),
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.try_send(method, path, body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, body.to_string())
    }

    /// A collection's fields, each as `name:type`, joined by spaces.
    #[track_caller]
    pub fn field_types(&self, collection: &str) -> String {
        let description = self.get(&format!("/collections/{collection}")).json(200);
        let typed = |field: &Value| ["name", "type"].map(|key| field[key].as_str().unwrap()).join(":");
        Vec::from_iter(description["fields"].as_array().unwrap().iter().map(typed)).join(" ")
    }

    /// The ids of the documents of `c` that pass a filter.
    #[track_caller]
    pub fn filtered(&self, filter_by: &str) -> String {
        self.matching(&[("filter_by", filter_by)])
    }

    /// The ids of the documents of `c` whose field holds these words.
    #[track_caller]
    pub fn words(&self, field: &str, q: &str) -> String {
        self.matching(&[("q", q), ("query_by", field), ("ranking", "bm25")])
    }

    #[track_caller]
    pub fn create(&self, schema: Value) -> Value {
        self.post("/collections", schema).json(201)
    }

    /// Imports documents, and returns each one's result.
    #[track_caller]
    pub fn import_results(&self, collection: &str, action: &str, documents: &[Value]) -> Vec<Value> {
        let lines: Vec<_> = documents.iter().map(Value::to_string).collect();
        let path = format!("/collections/{collection}/documents/import?action={action}");
        let results = self.send("POST", &path, lines.join("\n")).lines();
        assert_eq!(results.len(), documents.len());
        results
    }

    /// Imports documents that must all be accepted.
    #[track_caller]
    pub fn import(&self, collection: &str, action: &str, documents: &[Value]) {
        for result in self.import_results(collection, action, documents) {
            assert_eq!(result["success"], true, "{result}");
        }
    }

    #[track_caller]
    pub fn export(&self, collection: &str) -> Vec<Value> {
        self.get(&format!("/collections/{collection}/documents/export")).lines()
    }

    /// Searches the collection `c`, by POST so that any length will do. `q` is `*` unless given.
    #[track_caller]
    pub fn search(&self, parameters: &[(&str, &str)]) -> Reply {
        let all = [("q", "*")].iter().chain(parameters);
        self.post("/collections/c/documents/search", all.map(|&(name, value)| (name, value)).collect())
    }

    /// The ids of a search's hits, in order, joined by spaces.
    #[track_caller]
    pub fn ranked(&self, parameters: &[(&str, &str)]) -> String {
        let reply = self.search(parameters).json(200);
        let hits = reply["hits"].as_array().unwrap().iter();
        hits.map(|hit| hit["document"]["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// As [`Self::ranked`], in the order of the ids.
    #[track_caller]
    pub fn matching(&self, parameters: &[(&str, &str)]) -> String {
        let ranked = self.ranked(&[&[("per_page", "250")], parameters].concat());
        let mut ids: Vec<_> = ranked.split(' ').collect();
        ids.sort_unstable();
        ids.join(" ")
    }

    /// The reply to a search whose parameters are written as for [`ask`].
    #[track_caller]
    pub fn answer(&self, parameters: &str) -> Value {
        self.search(&ask(parameters)).json(200)
    }

    /// Requires each search to give these ids, in this order.
    #[track_caller]
    pub fn expect_ranked(&self, cases: &[(&str, &str)]) {
        let wrong = cases.iter().map(|&(parameters, ids)| (parameters, ids, self.ranked(&ask(parameters))));
        let wrong: Vec<_> = wrong.filter(|(_, expected, found)| expected != found).collect();
        assert!(wrong.is_empty(), "(search, expected, found): {wrong:?}");
    }

    /// Requires each filter to pass these ids.
    #[track_caller]
    pub fn expect_filtered(&self, cases: &[(&str, &str)]) {
        let wrong = cases.iter().map(|&(filter, ids)| (filter, ids, self.filtered(filter)));
        let wrong: Vec<_> = wrong.filter(|(_, expected, found)| expected != found).collect();
        assert!(wrong.is_empty(), "(filter, expected, found): {wrong:?}");
    }

    #[track_caller]
    pub fn found(&self, parameters: &[(&str, &str)]) -> u64 {
        self.search(parameters).json(200)["found"].as_u64().unwrap()
    }
}
