//! The system routes give real figures.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use shrike::index::Slot;
use shrike::store::{Change, Commit, DataDirectory};

use crate::support::{Client, KEY, Raw, Server, wait_until};

/// Documents whose text does not compress well.
fn documents(ids: std::ops::Range<u64>) -> Vec<Value> {
    let text = |id| {
        let mut random = fastrand::Rng::with_seed(id);
        format!("word {}", String::from_iter((0..200).map(|_| random.alphanumeric())))
    };
    ids.map(|id| json!({"id": id.to_string(), "t": text(id)})).collect()
}

fn server(count: u64) -> Server {
    Server::holding(json!([{"name": "t", "type": "string"}]), &documents(0..count))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn sum(list: &Value, pointer: &str) -> f64 {
    list.as_array().unwrap().iter().map(|item| number(item.pointer(pointer).unwrap())).sum()
}

/// The value of the series that is written like this.
#[track_caller]
fn sample(text: &str, series: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("there is no {series} in:\n{text}")).parse().unwrap()
}

#[test]
fn status_and_doctotal_count_what_a_key_may_see() {
    let server = server(100);
    server.create(json!({"name": "other", "fields": [{"name": "t", "type": "string"}]}));
    server.import("other", "create", &documents(0..7));
    server.delete("/collections/c/documents/3").json(200);
    assert_eq!(server.get("/doctotal").json(200), json!({"doctotal": 106, "coltotal": 2}));

    server.settle();
    let status = server.get("/status").json(200);
    let collection = &status["collections"]["c"];
    assert_eq!((&collection["state"], &collection["documents"]), (&json!("idle"), &json!(99)));
    assert_eq!((sum(&collection["parts"], "/documents"), sum(&collection["parts"], "/core")), (99.0, 1.0));
    assert_eq!((sum(&status["cores"], "/documents"), &status["writable"]), (106.0, &json!(true)));
    assert!(number(&status["process"]["resident_bytes"]) > number(&status["process"]["heap_bytes"]));
    server.post("/collections/c/documents", json!({"t": "one more"})).json(201);
    let after = server.get("/status").json(200);
    assert_eq!(number(&after["committed_index"]), number(&status["committed_index"]) + 1.0);

    let limited = server.using(&server.make_key(&["*"], &["c"]));
    assert_eq!(limited.get("/doctotal").json(200), json!({"doctotal": 100, "coltotal": 1}));
    for (method, path) in [("GET", "/status"), ("GET", "/metrics"), ("POST", "/update-counters")] {
        let [all, own] = [&*server, &limited].map(|client| client.send(method, path, "").text(200));
        assert!(all.contains("\"other\"") && !own.contains("\"other\""), "{path}: {own}");
    }
    limited.send("POST", "/update-counters?collection=other", "").refused(401, "does not cover");
}

#[test]
fn recent_figures_follow_the_load() {
    let server = server(2000);
    (0..40).for_each(|_| assert_eq!(server.reconnected().found(&[("q", "word")]), 2000));
    server.delete("/collections/c/documents/1").json(200);
    let mut stats = Value::Null;
    wait_until("the second to end", || {
        stats = server.get("/stats").json(200);
        let requests = &stats["recent"]["requests"];
        requests["search"]["count"] == 40 && requests["delete"]["count"] == 1
    });
    let (recent, cores) = (&stats["recent"], &stats["cores"]);
    let rate = number(&recent["requests"]["search"]["per_second"]);
    assert!((rate * number(&recent["seconds"]) - 40.0).abs() < 1e-6);
    assert_eq!(sum(cores, "/recent/requests/search/count"), 40.0);
    for core in cores.as_array().unwrap() {
        assert!(number(&core["recent"]["busy"]) > 0.0 && number(&core["busy"]) < 1.0, "{core}");
    }

    let typesense = server.get("/stats.json").json(200);
    let route = "POST /collections/{collection}/documents/search";
    assert_eq!(typesense["requests_per_second"][route], typesense["search_requests_per_second"]);
    let latency = number(&typesense["search_latency_ms"]);
    assert!((number(&typesense["latency_ms"][route]) / latency - 1.0).abs() < 0.1, "{typesense}");
    assert!(number(&typesense["delete_requests_per_second"]) > 0.0);

    wait_until("a quiet second", || {
        stats = server.get("/stats?window=1").json(200);
        stats["recent"]["requests"]["search"]["count"] == 0
    });
    assert_eq!(stats["requests"]["search"]["count"], 40);
    server.get("/stats?window=11").refused(400, "from 1 to 10");
}

#[test]
fn connections_are_counted_and_listed() {
    let server = Server::start();
    let mut held: Vec<_> = (0..3).map(|_| Raw::connect(server.address)).collect();
    for _ in 0..5 {
        held[0].write(format!("GET /debug HTTP/1.1\r\nX-API-Key: {KEY}\r\n\r\n")).reply().json(200);
    }
    wait_until("all to be accepted", || server.get("/connections").json(200)["open"] == 4);
    let reply = server.get("/connections").json(200);
    let listed = reply["connections"].as_array().unwrap();
    let count = |key: &str, value: Value| listed.iter().filter(|one| one[key] == value).count();
    assert_eq!((count("protocol", Value::Null), count("protocol", json!("HTTP/1.1"))), (2, 2));
    assert_eq!((count("address", json!("127.0.0.1")), count("active_requests", json!(1))), (4, 1));
    assert!(count("requests", json!(5)) >= 1 && sum(&reply["cores"], "/open") == 4.0);
    assert_eq!(server.get("/connections?limit=1").json(200)["connections"].as_array().unwrap().len(), 1);
    server.get("/connections?limit=10001").refused(422, "10000");
    drop(held);
    wait_until("them to close", || server.get("/connections").json(200)["open"] == 1);
    assert_eq!(server.get("/connections").json(200)["accepted"], 4);
}

#[test]
fn storage_figures_are_the_files_and_compaction_shrinks_them() {
    let server = server(5000);
    let compact = || server.send("POST", "/operations/db/compact", "").json(200);
    let on_disk = |extension| {
        server.files(extension).iter().map(|file| file.metadata().map_or(0, |file| file.len())).sum::<u64>()
    };
    assert!(number(&server.get("/rocksdb").json(200)["wal_bytes"]) > 1e6);
    compact();
    server.settle();
    let mut full = Value::Null;
    wait_until("replaced files to go", || {
        full = server.get("/rocksdb").json(200);
        full["sst_bytes"] == on_disk("sst") && full["segment_bytes"] == on_disk("segment")
    });
    assert_eq!(sum(&full["shards"], "/families/documents/estimated_keys"), 5000.0);
    assert!(number(&full["disk_bytes"]) > number(&full["sst_bytes"]) + number(&full["segment_bytes"]));

    server.delete("/collections/c/documents?truncate=true").json(200);
    let compacted = compact();
    assert!(number(&compacted["bytes_after"]) * 5.0 < number(&compacted["bytes_before"]), "{compacted}");
}

#[test]
fn a_recount_mends_an_index_that_differs_from_storage() {
    let mut server = Server::start_with(&["--cores", "1"]);
    server.create(json!({"name": "c", "fields": [{"name": "t", "type": "string"}]}));
    server.import("c", "create", &documents(0..10));
    server.stop();
    {
        // A commit that the checkpoint seems to cover is not replayed, so only storage has it.
        let directory = DataDirectory::open(&server.data_dir()).unwrap();
        let store = directory.open_shards(1, None).unwrap().remove(0);
        let collection = store.catalog().unwrap().records[0].id;
        let mut added = store.document(collection, "0").unwrap().unwrap();
        added.json = r#"{"id":"lost","t":"found again"}"#.into();
        let change =
            |(id, document): (&str, _)| Change { slot: Slot::of(id), sequence: 1, id: id.into(), document };
        let changes = [("0", None), ("1", None), ("lost", Some(added))].map(change).into();
        store.commit(collection, &Commit { number: 1, newest_stamp: Default::default(), changes }).unwrap();
    }
    server.resume(&["--cores", "1"]);
    assert_eq!(server.found(&[]), 10);

    let recount = |client: &Client| client.send("POST", "/update-counters", "").json(200);
    let expected = json!({"stored": 9, "indexed": 10, "missing": 1, "surplus": 2, "repaired": 3});
    let mended = recount(&server);
    assert_eq!((&mended["success"], &mended["collections"]["c"]), (&json!(true), &expected));
    assert_eq!((server.found(&[]), server.words("t", "again")), (9, "lost".to_owned()));
    assert_eq!(recount(&server)["repaired"], 0);
    server.stop();
    server.resume(&["--cores", "1"]);
    assert_eq!(server.matching(&[]), "2 3 4 5 6 7 8 9 lost");
}

#[test]
fn a_recount_during_writes_finds_no_difference() {
    let server = server(3000);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let client = server.reconnected();
            for round in 0..40 {
                client.import("c", "upsert", &documents(3000 + round * 20..3020 + round * 20));
                client.delete(&format!("/collections/c/documents/{round}")).json(200);
            }
        });
        while !writer.is_finished() {
            let recount = server.send("POST", "/update-counters?collection=c", "").json(200);
            assert_eq!((&recount["stored"], &recount["repaired"]), (&recount["indexed"], &json!(0)));
        }
    });
    assert_eq!(server.send("POST", "/update-counters", "").json(200)["stored"], 3760);
}

#[test]
fn typesenses_metrics_are_strings_of_real_figures() {
    let server = server(10);
    let debug = server.get("/debug").json(200);
    assert_eq!((&debug["state"], &debug["version"]), (&json!(1), &json!("30.0")));
    let metrics = server.get("/metrics.json").json(200);
    let figure = |name: &str| metrics[name].as_str().unwrap().parse::<f64>().unwrap();
    assert!(metrics.as_object().unwrap().keys().all(|name| figure(name) >= 0.0));
    assert!(figure("system_cpu1_active_percentage") <= 100.0);
    assert!((1e6..=server.peak_memory() as f64).contains(&figure("typesense_memory_resident_bytes")));
    assert!((1e6..figure("system_memory_total_bytes")).contains(&figure("system_memory_used_bytes")));
    let disk = rustix::fs::statvfs(server.data_dir()).unwrap();
    assert_eq!(figure("system_disk_total_bytes"), (disk.f_blocks * disk.f_frsize) as f64);
}

#[test]
fn prometheus_metrics_count_what_happened_and_satisfy_promtool() {
    let server = server(50);
    server.create(json!({"name": "a \"quoted\\\" name", "fields": [{"name": "t", "type": "string"}]}));
    for _ in 0..3 {
        server.found(&[("q", "word"), ("use_cache", "true")]);
    }
    for document in documents(50..90) {
        server.post("/collections/c/documents", document).json(201);
    }
    server.get("/collections/nope").json(404);
    server.settle();

    let text = server.get("/metrics").text(200);
    let search = r#"method="POST",route="/collections/{collection}/documents/search""#;
    for (series, expected) in [
        (&*format!("shrike_request_duration_seconds_count{{{search}}}"), 3),
        (&format!("shrike_request_duration_seconds_bucket{{{search},le=\"60\"}}"), 3),
        (r#"shrike_request_errors_total{status="404"}"#, 1),
        (r#"shrike_cache_lookups_total{cache="reply",result="hit"}"#, 2),
        (r#"shrike_cache_lookups_total{cache="reply",result="miss"}"#, 1),
        (r#"shrike_search_stage_duration_seconds_count{stage="plan"}"#, 1),
        (r#"shrike_search_stage_duration_seconds_count{stage="shard"}"#, 2),
        (r#"shrike_search_stage_duration_seconds_count{stage="render"}"#, 1),
        (r#"shrike_collection_documents{collection="c"}"#, 90),
        (r#"shrike_collection_documents{collection="a \"quoted\\\" name"}"#, 0),
        (r#"shrike_core_queued_writes{core="1"}"#, 0),
    ] {
        assert_eq!(sample(&text, series), f64::from(expected), "{series}");
    }
    assert!(sample(&text, "shrike_write_visible_seconds_count") >= 42.0);
    for series in [
        "shrike_merge_duration_seconds_sum",
        r#"shrike_core_busy_seconds_total{core="0"}"#,
        r#"shrike_rocksdb_wal_bytes{shard="1"}"#,
        "process_open_fds",
    ] {
        assert!(sample(&text, series) > 0.0, "{series}");
    }

    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool is missing; `make test` installs it");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let verdict = promtool.wait_with_output().unwrap();
    assert!(verdict.status.success(), "{verdict:?}");
}
