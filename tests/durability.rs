//! What is acknowledged survives, and the server always starts again.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::syscalls::{Act, Answer, Call, intercepting};
use crate::support::{Client, KEY, Raw, Server, command, wait_until};

fn fields() -> Value {
    json!([{"name": "text", "type": "string"}, {"name": "version", "type": "int64"}])
}

fn document(id: &str, version: u64) -> Value {
    json!({"id": id, "version": version, "text": format!("common v{version} {id} {}", "padding ".repeat(20))})
}

fn documents(ids: std::ops::Range<u64>) -> Vec<Value> {
    ids.map(|id| document(&format!("d{id}"), 1)).collect()
}

/// What one writer knows of its ids: the last version that was acknowledged, and the last sent.
#[derive(Default)]
struct Ledger {
    acknowledged: HashMap<String, u64>,
    sent: HashMap<String, u64>,
    version: u64,
}

impl Ledger {
    /// Imports new and old ids until the server goes away.
    fn import_until_killed(&mut self, client: &Client, writer: usize, rng: &mut fastrand::Rng) {
        for _ in 0..2000 {
            self.version += 1;
            let count = [1, 20, 1500][rng.usize(..3)];
            let ids: Vec<_> = (0..count).map(|_| format!("w{writer}x{}", rng.u32(..20_000))).collect();
            self.sent.extend(ids.iter().map(|id| (id.clone(), self.version)));
            let lines: Vec<_> = ids.iter().map(|id| document(id, self.version).to_string()).collect();
            let (results, is_whole) = Raw::import_upserts(client.address, "c", &lines.join("\n"));
            for (id, result) in ids.iter().zip(&results) {
                assert_eq!(result["success"], true);
                self.acknowledged.insert(id.clone(), self.version);
            }
            if !is_whole {
                return;
            }
        }
    }
}

#[test]
fn every_acknowledged_document_survives_a_kill_during_imports() {
    let flags = |cores| ["--cores", cores, "--checkpoint-kib", "512"];
    let mut server = Server::start_with(&flags("3"));
    server.create(json!({"name": "c", "fields": fields()}));
    let mut rng = fastrand::Rng::with_seed(7);
    let mut ledgers: [Ledger; 2] = Default::default();
    for round in 0..30 {
        let client = server.reconnected();
        std::thread::scope(|scope| {
            for (writer, ledger) in ledgers.iter_mut().enumerate() {
                let (client, mut rng) = (&client, rng.fork());
                scope.spawn(move || ledger.import_until_killed(client, writer, &mut rng));
            }
            std::thread::sleep(Duration::from_millis(rng.u64(10..250)));
            server.kill();
        });
        server.resume(&flags(["1", "2", "3", "4"][rng.usize(..4)]));

        let exported = server.export("c");
        let stored: HashMap<_, _> = exported
            .iter()
            .map(|stored| (stored["id"].as_str().unwrap(), stored["version"].as_u64().unwrap()))
            .collect();
        assert_eq!(stored.len(), exported.len(), "round {round}: an id is there twice");
        for ledger in &ledgers {
            for (id, acknowledged) in &ledger.acknowledged {
                let version =
                    stored.get(id.as_str()).unwrap_or_else(|| panic!("round {round}: {id} is lost"));
                assert!(
                    (acknowledged..=&ledger.sent[id]).contains(&version),
                    "round {round}: {id} is at {version}"
                );
            }
        }
        // No document is half indexed: words, columns and stored copies all tell the same story.
        assert_eq!(server.found(&[("q", "common")]), stored.len() as u64);
        for version in ledgers.iter().flat_map(|ledger| [ledger.version - 1, ledger.version]) {
            let holders = stored.values().filter(|&&own| own == version).count() as u64;
            assert_eq!(server.found(&[("q", &format!("\"common v{version}\""))]), holders, "round {round}");
            assert_eq!(
                server.found(&[("filter_by", &format!("version:={version}"))]),
                holders,
                "round {round}"
            );
        }
    }
    assert!(
        ledgers.iter().all(|ledger| ledger.acknowledged.len() > 1000),
        "the kills came too early to test anything"
    );
}

#[test]
fn a_start_replays_only_the_tail() {
    let mut server = Server::holding(fields(), &documents(0..20_000));
    server.settle();
    server.import("c", "create", &documents(20_000..20_010));
    server.delete("/collections/c/documents/d5").json(200);
    server.kill();
    server.resume(&["--cores", "2"]);
    let replayed = server
        .log()
        .split("changes=")
        .skip(1)
        .map(|rest| rest.lines().next().unwrap().parse::<u64>().unwrap())
        .sum::<u64>();
    assert_eq!(replayed, 11);
    assert_eq!(server.found(&[("q", "common")]), 20_009);

    server.stop();
    server.resume(&["--cores", "2"]);
    assert!(!server.log().contains("replayed") && !server.log().contains("rebuilding"), "{}", server.log());
    assert_eq!(server.found(&[("q", "common")]), 20_009);
}

#[test]
fn a_damaged_index_is_rebuilt_from_the_documents() {
    let damages: [fn(&std::path::Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, b"").unwrap(),
        |path| {
            let mut bytes = fs::read(path).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(path, bytes).unwrap();
        },
        |path| {
            let mut bytes = fs::read(path).unwrap();
            let kept = bytes.len() / 3;
            bytes[kept..].fill(0);
            fs::write(path, bytes).unwrap();
        },
    ];
    let mut server = Server::holding(fields(), &documents(0..8000));
    server.delete("/collections/c/documents/d7").json(200);
    let search = [("q", "common d12 d13"), ("match", "any"), ("ranking", "bm25")];
    let (before, hits) = (server.export("c"), server.search(&search).json(200)["hits"].clone());
    for damage in damages {
        server.stop();
        let file = server.files("segment").remove(0);
        damage(&file);
        fs::write(file.with_file_name("999999.segment"), "left by a crash").unwrap();
        server.resume(&["--cores", "2"]);
        assert!(server.log().contains("rebuilding the index"), "{}", server.log());
        assert_eq!(server.export("c"), before);
        assert_eq!(server.search(&search).json(200)["hits"], hits);
        assert!(!file.with_file_name("999999.segment").exists());
    }
}

#[test]
fn a_torn_log_record_is_dropped() {
    let mut server = Server::holding(fields(), &documents(0..100));
    server.kill();
    let logs = server.files("log");
    assert!(!logs.is_empty());
    for log in logs {
        let mut bytes = fs::read(&log).unwrap();
        // A record's header that promises more than follows.
        bytes.extend([1, 2, 3, 4, 200, 0, 1, 9, 9, 9]);
        fs::write(log, bytes).unwrap();
    }
    server.resume(&["--cores", "2"]);
    assert_eq!(server.export("c"), documents(0..100));
    assert!(server.log().contains("dropping the torn end of a log"));
}

#[test]
fn nothing_is_served_until_all_is_loaded() {
    let mut server = Server::holding(fields(), &documents(0..100));
    server.stop();
    let (address, (report, reports)) = (server.address, std::sync::mpsc::channel());
    // The start waits at each index file until the requests have been answered.
    let ask = move |call: &Call| {
        if call.is(Act::Open, ".segment") {
            let client = Client::new(address, KEY);
            report
                .send(
                    [client.get("/health"), client.get("/ready"), client.search(&[])]
                        .map(|reply| reply.status),
                )
                .ok();
        }
        Answer::Proceed
    };
    let (folder, mut command) = (std::sync::Arc::new(tempfile::tempdir().unwrap()), command());
    command.args(["--api-key", KEY, "--listen", &address.to_string(), "--data-dir"]).arg(server.data_dir());
    let resumed = intercepting(ask, || Server::launch(command, folder));
    let statuses = Vec::from_iter(reports.try_iter());
    assert!(statuses.len() >= 2 && statuses.iter().all(|each| *each == [503; 3]), "{statuses:?}");
    assert_eq!(resumed.found(&[]), 100);
}

#[test]
fn a_stop_amid_a_compaction_and_a_snapshot_is_clean() {
    let root = tempfile::tempdir().unwrap();
    let flags = ["--cores", "2", "--snapshot-root", root.path().to_str().unwrap()];
    let mut server = Server::start_with(&flags);
    server.create(json!({"name": "c", "fields": fields()}));
    server.import("c", "create", &documents(0..20_000));
    for route in ["POST /operations/db/compact", "POST /operations/snapshot", "POST /operations/verify"] {
        Raw::connect(server.address).send(route, &[], "");
    }
    server.stop();
    server.resume(&flags);
    assert_eq!(server.found(&[]), 20_000);
}

#[test]
fn a_dropped_collection_stays_dropped_and_frees_its_files() {
    let mut server = Server::holding(fields(), &documents(0..10_000));
    server.settle();
    assert!(!server.files("segment").is_empty());
    server.delete("/collections/c").json(200);
    assert!(server.files("segment").is_empty());
    server.create(json!({"name": "c", "fields": fields()}));
    server.import("c", "create", &documents(3..4));
    server.kill();
    server.resume(&["--cores", "1"]);
    assert_eq!(server.export("c"), documents(3..4));
}

#[test]
fn a_stop_lets_an_import_finish() {
    let mut server = Server::holding(fields(), &[]);
    let mut connection = Raw::connect(server.address);
    connection.head("POST /collections/c/documents/import", &["Transfer-Encoding: chunked"]);
    connection.chunk(format!("{}\n", document("first", 1)).as_bytes());
    wait_until("the first line", || server.found(&[]) == 1);
    server.signal(Signal::TERM);
    wait_until("the stop to begin", || server.log().contains("stopping"));
    connection.chunk(document("second", 1).to_string().as_bytes()).chunk(b"");
    assert_eq!(connection.reply().lines(), [json!({"success": true}), json!({"success": true})]);
    drop(connection);
    server.expect_clean_exit();
    server.resume(&[]);
    assert_eq!(server.matching(&[]), "first second");
}

#[test]
fn churn_does_not_pile_up() {
    let server = Server::holding(fields(), &[]);
    for version in 0..200 {
        let fresh: Vec<_> = (0..200).map(|id| document(&format!("d{id}"), version)).collect();
        server.import("c", "upsert", &fresh);
    }
    server.settle();
    let stats = &server.get("/stats").json(200)["collections"]["c"];
    assert_eq!(
        (&stats["documents"], &stats["deleted_documents"], &stats["segments"]),
        (&json!(200), &json!(0), &json!(2))
    );
    assert!(stats["index_bytes"].as_u64().unwrap() < 200 * 500, "{stats}");
}

#[test]
fn documents_are_unchanged_by_being_packed() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut document = |id: usize| {
        let (length, noise) =
            [(9_000, 0), (0, 0), (0, 300), (70_000, 0)][if id % 50 < 4 { id % 50 } else { 0 }];
        let noise: String = (0..noise).map(|_| rng.char('\u{100}'..'\u{d000}')).collect();
        json!({"id": id.to_string(), "text": "common", "version": 1, "rest": "plain é ".repeat(length / 9) + &noise})
    };
    let mut expected: Vec<_> = (0..6_000).map(&mut document).collect();
    let mut server = Server::start_with(&["--cores", "1"]);
    server.create(json!({"name": "c", "fields": fields()}));
    expected.chunks(1_000).for_each(|chunk| server.import("c", "create", chunk));
    server.settle();
    let on_disk: u64 = server.files("segment").iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    assert!(on_disk < 40 << 20, "{on_disk} bytes hold 60 MB of documents");

    server.patch("/collections/c/documents/4", json!({"version": 2})).json(200);
    expected[4]["version"] = 2.into();
    assert_eq!(server.delete("/collections/c/documents/5").json(200), expected.remove(5));
    server.stop();
    server.resume(&["--cores", "1"]);
    assert!(server.export("c") == expected);
    let found = server.search(&[("q", "common"), ("filter_by", "id:6")]).json(200);
    assert_eq!(found["hits"][0]["document"], expected[5]);
}
