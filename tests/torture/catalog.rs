//! Changes schemas, clones and drops a collection, and moves an alias, while the writers write.

use serde_json::{Value, json};

use crate::support::Client;

const SOURCE_DOCUMENTS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    /// Whether `large`, and `small`, index the field `extra`.
    has_extra: [bool; 2],
    has_clone: bool,
    alias: u64,
}

pub struct Catalog {
    rng: fastrand::Rng,
    known: State,
    /// What the last request would have made of it.
    in_doubt: State,
    pub acknowledged: u64,
}

const ALTERED: [&str; 2] = ["/collections/large", "/collections/small"];

impl Catalog {
    pub fn new(client: &Client, rng: fastrand::Rng) -> Self {
        client.create(json!({"name": "source", "fields": [{"name": "n", "type": "int32"}]}));
        client.import("source", "create", &Vec::from_iter((0..SOURCE_DOCUMENTS).map(|n| json!({"n": n}))));
        client.put("/aliases/a", json!({"collection_name": "0"})).json(200);
        Self { rng, known: State::default(), in_doubt: State::default(), acknowledged: 0 }
    }

    /// Until the server goes away.
    pub fn work(&mut self, client: &Client) {
        loop {
            let (method, path, body) = self.next_change();
            let Ok(reply) = client.try_send(method, path, body.to_string()) else { return };
            assert!(reply.status < 300, "{method} {path}: {}", reply.body);
            (self.known, self.acknowledged) = (self.in_doubt.clone(), self.acknowledged + 1);
            std::thread::sleep(std::time::Duration::from_millis(self.rng.u64(..40)));
        }
    }

    fn next_change(&mut self) -> (&'static str, &'static str, Value) {
        let next = &mut self.in_doubt;
        match self.rng.usize(..12) {
            choice @ 0..4 => {
                let at = choice.min(1);
                next.has_extra[at] ^= true;
                let field = match next.has_extra[at] {
                    true => json!({"name": "extra", "type": "int32"}),
                    false => json!({"name": "extra", "drop": true}),
                };
                ("PATCH", ALTERED[at], json!({"fields": [field]}))
            }
            4..8 => {
                next.has_clone ^= true;
                match next.has_clone {
                    true => {
                        ("POST", "/collections?src_name=source&copy_documents=true", json!({"name": "clone"}))
                    }
                    false => ("DELETE", "/collections/clone", Value::Null),
                }
            }
            8 => ("POST", "/operations/db/compact", Value::Null),
            _ => {
                next.alias += 1;
                ("PUT", "/aliases/a", json!({"collection_name": next.alias.to_string()}))
            }
        }
    }

    pub fn check(&mut self, client: &Client) {
        let has_extra = ALTERED.map(|path| {
            let described = client.get(path).json(200);
            let has_extra =
                described["fields"].as_array().unwrap().iter().any(|field| field["name"] == "extra");
            let filtered = client.get(&format!("{path}/documents/search?q=*&filter_by=extra:%3E%3D0"));
            match has_extra {
                true => assert_eq!(filtered.json(200)["found"], described["num_documents"]),
                false => assert!(filtered.body.contains("extra") && filtered.status != 200),
            }
            has_extra
        });
        let has_clone = client.get("/collections/clone").status == 200;
        if has_clone {
            assert_eq!(client.export("clone"), client.export("source"));
        }
        assert_eq!(
            client.get("/collections").json(200).as_array().unwrap().len(),
            3 + usize::from(has_clone)
        );
        let alias = client.get("/aliases/a").json(200)["collection_name"].as_str().unwrap().parse().unwrap();
        let found = State { has_extra, has_clone, alias };
        assert!(found == self.known || found == self.in_doubt, "{found:?}, and not {:?}", self.known);
        (self.known, self.in_doubt) = (found.clone(), found);
    }
}
