//! The server answers as the model does, through any writes, merges, restarts and core counts.

use serde_json::Value;
use shrike::simd::SimdLevel;

use crate::model::{Answer, FacetAnswer, Filter, Generator, Model, Query, schema};
use crate::support::{Client, Server, encode};

fn send(client: &Client, query: &Query, cursor: &str) -> Value {
    let parameters = query.parameters();
    let parameters: Vec<_> =
        parameters.iter().map(|(name, value)| (*name, value.as_str())).chain([("cursor", cursor)]).collect();
    client.get(&format!("/collections/c/documents/search?{}", encode(&parameters))).json(200)
}

fn hit(hit: &Value) -> (Value, u64) {
    (hit["document"].clone(), hit["text_match"].as_u64().unwrap_or(0))
}

/// The query's page, two hits at a time.
fn walk_by_cursor(client: &Client, query: &Query) -> Vec<(Value, u64)> {
    let (mut hits, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor.filter(|_| hits.len() < query.limit) {
        let reply = send(client, &Query { limit: 2, ..query.clone() }, &after);
        hits.extend(reply["hits"].as_array().unwrap().iter().map(hit));
        cursor = reply["next_cursor"].as_str().map(str::to_owned);
    }
    hits
}

fn ask(client: &Client, query: &Query) -> Answer {
    let reply = send(client, query, "");
    let list = |value: &Value| value.as_array().unwrap().clone();
    let count =
        |entry: &Value| (entry["value"].as_str().unwrap().to_lowercase(), entry["count"].as_u64().unwrap());
    let facet = |facet: &Value| FacetAnswer {
        counts: list(&facet["counts"]).iter().map(count).collect(),
        total_values: facet["stats"]["total_values"].as_u64().unwrap(),
        stats: facet["stats"]
            .get("min")
            .map(|_| ["min", "max", "sum"].map(|key| facet["stats"][key].as_f64().unwrap())),
    };

    let groups = reply.get("grouped_hits").map(list).unwrap_or_default();
    Answer {
        found: reply["found"].as_u64().unwrap(),
        hits: groups
            .iter()
            .chain(reply.get("hits").map(|_| &reply))
            .flat_map(|holder| list(&holder["hits"]))
            .map(|found| hit(&found))
            .collect(),
        group_sizes: groups.iter().map(|group| group["found"].as_u64().unwrap()).collect(),
        facets: list(&reply["facet_counts"]).iter().map(facet).collect(),
    }
}

fn write(client: &Client, model: &mut Model, random: &mut Generator) {
    match random.rng.usize(..10) {
        0 => {
            let filter = Filter::And(vec![random.filter(0), random.filter(1)]);
            let path = format!("/collections/c/documents?{}", encode(&[("filter_by", &filter.to_string())]));
            assert_eq!(
                client.delete(&path).json(200)["num_deleted"],
                model.delete_matching(&filter),
                "{filter}"
            );
        }
        1 | 2 => {
            for _ in 0..10 {
                let id = random.id();
                let reply = client.delete(&format!("/collections/c/documents/{id}"));
                match model.delete(&id) {
                    Some(document) => assert_eq!(reply.json(200), document),
                    None => reply.refused(404, &id),
                }
            }
        }
        _ => {
            let action = random.pick(&["create", "upsert", "upsert", "update", "emplace"]);
            let count = random.pick(&[1, 3, 40, 900]);
            let line = |_| {
                let id = random.id();
                if matches!(action, "update" | "emplace") { random.patch(id) } else { random.document(id) }
            };
            let documents: Vec<_> = (0..count).map(line).collect();
            for (document, result) in documents.iter().zip(client.import_results("c", action, &documents)) {
                assert_eq!(result["success"], model.write(action, document), "{action} {document}: {result}");
            }
        }
    }
}

fn flags(cores: usize, level: SimdLevel) -> [&'static str; 6] {
    ["--cores", ["1", "2", "3", "4"][cores - 1], "--simd", level.name(), "--checkpoint-kib", "256"]
}

/// A collection has one shard for each core that the server had when it was made.
fn check(shards: usize) {
    let (mut model, mut random) = (Model::default(), Generator::new(shards as u64, 3000));
    let mut levels = SimdLevel::supported().into_iter().cycle().skip(shards);
    let mut server = Server::start_with(&flags(shards, levels.next().unwrap()));
    server.create(schema());
    for round in 1..=60 {
        write(&server.reconnected(), &mut model, &mut random);
        if round % 10 == 0 {
            server.expect_sound();
            match round % 30 {
                0 => server.stop(),
                10 => server.kill(),
                _ => {
                    server.settle();
                    server.kill();
                }
            }
            server.resume(&flags(random.rng.usize(1..=4), levels.next().unwrap()));
            assert_eq!(server.export("c"), model.export(), "round {round}");
        }
        let client = server.reconnected();
        for _ in 0..25 {
            let query = random.query();
            let expected = model.search(&query);
            if query.group.is_none() && query.offset == 0 && query.limit == 10 {
                assert_eq!(
                    walk_by_cursor(&client, &query),
                    expected.hits,
                    "round {round}: {:?}",
                    query.parameters()
                );
            }
            // The first counts the words' statistics, and the second finds them cached.
            for _ in 0..2 {
                assert_eq!(ask(&client, &query), expected, "round {round}: {:?}", query.parameters());
            }
        }
    }
}

#[test]
fn one_shard() {
    check(1);
}

#[test]
fn two_shards() {
    check(2);
}

#[test]
fn three_shards() {
    check(3);
}

#[test]
fn four_shards() {
    check(4);
}
