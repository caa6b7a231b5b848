//! One collection's writer, and what it knows that collection to hold.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Client, Raw};

const BUCKETS: u64 = 50;

pub struct Writer {
    name: &'static str,
    ids: u64,
    rng: fastrand::Rng,
    version: u64,
    model: BTreeMap<String, Value>,
    /// What the request that got no reply would have made of each id. Null is a delete.
    in_doubt: BTreeMap<String, Value>,
    pub acknowledged: u64,
}

impl Writer {
    pub fn new(client: &Client, name: &'static str, ids: u64, rng: fastrand::Rng) -> Self {
        let fields = [("text", "string"), ("version", "int64"), ("bucket", "int32")];
        let fields = fields.map(|(name, kind)| json!({"name": name, "type": kind, "facet": kind == "int32"}));
        client.create(json!({"name": name, "fields": fields}));
        let (model, in_doubt) = Default::default();
        let mut writer = Self { name, ids, rng, version: 0, model, in_doubt, acknowledged: 0 };
        writer.import(client, (0..ids).map(|id| id.to_string()).collect()).unwrap();
        writer
    }

    /// Until the server goes away.
    pub fn work(&mut self, client: &Client) {
        while self.write(client).is_some() {}
    }

    fn write(&mut self, client: &Client) -> Option<()> {
        self.version += 1;
        let (id, documents) =
            (self.rng.u64(..self.ids).to_string(), format!("/collections/{}/documents", self.name));
        let found = if self.model.contains_key(&id) { 200 } else { 404 };
        let (reply, status) = match self.rng.usize(..8) {
            0 => {
                self.in_doubt.insert(id.clone(), Value::Null);
                (client.try_send("DELETE", &format!("{documents}/{id}"), ""), found)
            }
            1 => {
                let bucket = self.rng.u64(..BUCKETS);
                let matching = self.model.iter().filter(|(_, document)| document["bucket"] == bucket);
                self.in_doubt.extend(matching.map(|(id, _)| (id.clone(), Value::Null)));
                (client.try_send("DELETE", &format!("{documents}?filter_by=bucket:{bucket}"), ""), 200)
            }
            2 => {
                if let Some(mut document) = self.model.get(&id).cloned() {
                    document["version"] = self.version.into();
                    self.in_doubt.insert(id.clone(), document);
                }
                let patch = json!({"version": self.version}).to_string();
                (client.try_send("PATCH", &format!("{documents}/{id}"), patch), found)
            }
            _ => {
                let count = [1, 20, 400][self.rng.usize(..3)];
                let ids = (0..count).map(|_| self.rng.u64(..self.ids).to_string()).collect();
                return self.import(client, ids);
            }
        };
        reply.ok()?.text(status);
        Vec::from_iter(self.in_doubt.keys().cloned()).iter().for_each(|id| self.acknowledge(id));
        Some(())
    }

    fn import(&mut self, client: &Client, ids: BTreeSet<String>) -> Option<()> {
        for id in &ids {
            let (version, bucket, word) = (self.version, self.rng.u64(..BUCKETS), self.rng.u32(..20));
            let (text, padding) = (format!("common w{word} v{version}"), format!("{version:8}").repeat(150));
            let document = json!({"id": id, "text": text, "version": version, "bucket": bucket, "extra": word, "padding": padding});
            self.in_doubt.insert(id.clone(), document);
        }
        let lines = Vec::from_iter(self.in_doubt.values().map(Value::to_string)).join("\n");
        let (results, is_whole) = Raw::import_upserts(client.address, self.name, &lines);
        for (id, result) in ids.iter().zip(&results) {
            assert_eq!(result["success"], true, "{result}");
            self.acknowledge(id);
        }
        is_whole.then_some(())
    }

    fn acknowledge(&mut self, id: &str) {
        self.acknowledged += 1;
        match self.in_doubt.remove_entry(id).unwrap() {
            (id, Value::Null) => self.model.remove(&id),
            (id, document) => self.model.insert(id, document),
        };
    }

    /// Holds the collection to the model, which then takes in what became of the writes in doubt.
    pub fn check(&mut self, client: &Client) {
        let exported = client.export(self.name);
        let count = exported.len();
        let by_id =
            exported.into_iter().map(|document| (document["id"].as_str().unwrap().to_owned(), document));
        let stored = BTreeMap::from_iter(by_id);
        assert_eq!(stored.len(), count, "an id is there twice");
        for id in stored.keys().chain(self.model.keys()) {
            let [found, known] = [&stored, &self.model].map(|all| all.get(id).unwrap_or(&Value::Null));
            let versions = [found, known].map(|document| &document["version"]);
            assert!(
                found == known || self.in_doubt.get(id) == Some(found),
                "{}/{id}: {versions:?}",
                self.name
            );
        }
        (self.model, self.in_doubt) = (stored, BTreeMap::new());

        let (word, bucket) = (self.rng.u64(..20), self.rng.u64(..BUCKETS));
        let search = format!(
            "q=w{word}&query_by=text&ranking=bm25&prefix=false&num_typos=0&filter_by=bucket:%3E{bucket}"
        );
        let reply = client.get(&format!("/collections/{}/documents/search?{search}", self.name)).json(200);
        let matches =
            |document: &&Value| document["extra"] == word && document["bucket"].as_u64() > Some(bucket);
        assert_eq!(reply["found"], self.model.values().filter(matches).count());
    }
}
