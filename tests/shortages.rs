//! Without disk or descriptors, or when a sync fails: clear errors, nothing lost, and no restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::support::syscalls::{Act, Answer, Call, intercepting};
use crate::support::{Client, Server, Volume, wait_until};

pub fn create(client: &Client, name: &str) {
    client.create(json!({"name": name, "fields": [{"name": "n", "type": "int32"}]}));
}

/// About a kilobyte each, which does not compress.
pub fn documents(ids: std::ops::Range<u64>) -> Vec<Value> {
    let document = |n: u64| {
        let mut rng = fastrand::Rng::with_seed(n);
        json!({"id": n.to_string(), "n": n, "noise": String::from_iter((0..1000).map(|_| rng.alphanumeric()))})
    };
    ids.map(document).collect()
}

/// Imports into `c` until some line is refused. Returns those that were stored, and the refusal.
fn import_until_refused(client: &Client, from: u64) -> (Vec<Value>, String) {
    let mut stored = Vec::new();
    for start in (from..from + 400_000).step_by(500) {
        let (sent, mut refusal) = (documents(start..start + 500), None);
        for (result, document) in client.import_results("c", "create", &sent).into_iter().zip(sent) {
            match result["success"] == true {
                true => stored.push(document),
                false => refusal = Some(result),
            }
        }
        if let Some(refusal) = refusal {
            assert_eq!(refusal["code"], 503);
            return (stored, refusal["error"].as_str().unwrap().to_owned());
        }
    }
    panic!("nothing was refused");
}

/// Sends a request until it gets no 503.
pub fn persist(client: &Client, method: &str, path: &str, body: Value) -> Value {
    let mut reply = None;
    wait_until(path, || reply.insert(client.send(method, path, body.to_string())).status != 503);
    let reply = reply.unwrap();
    assert!(reply.status < 300, "{}", reply.body);
    serde_json::from_str(&reply.body).unwrap()
}

fn wait_until_ready(server: &Server) {
    wait_until("writes to be taken again", || server.get("/ready").status == 200);
}

/// The ids, which the export gives oldest first, and a check that the index agrees with storage.
fn expect_holds(server: &Server, expected: &[Value]) {
    let ids = |documents: &[Value]| Vec::from_iter(documents.iter().map(|document| document["n"].as_u64()));
    assert!(ids(&server.export("c")) == ids(expected));
    server.expect_sound();
}

#[test]
fn a_disk_that_another_program_fills_takes_deletes_and_then_writes_again() {
    let Some(volume) = Volume::new(512) else { return };
    let mut server = Server::start_in(volume.folder.clone(), &["--cores", "2"]);
    for name in ["c", "old"] {
        create(&server, name);
        server.import(name, "create", &documents(0..1000));
    }
    let filler = volume.fill();
    let (stored, refusal) = import_until_refused(&server, 1000);
    assert!(refusal.contains("disk is nearly full") || refusal.contains("No space left"), "{refusal}");
    let mut expected = [documents(0..1000), stored].concat();
    wait_until("/ready to fail", || server.get("/ready").status == 503);
    assert_eq!((server.get("/health").status, server.found(&[])), (200, expected.len() as u64));

    assert_eq!(persist(&server, "DELETE", "/collections/c/documents/0", json!({})), expected.remove(0));
    persist(&server, "DELETE", "/collections/c/documents?filter_by=n:%3C10", json!({}));
    expected.drain(..9);
    persist(&server, "DELETE", "/collections/old", json!({}));
    server.patch("/collections/c/documents/10", json!({"n": 0})).refused(503, "disk is nearly full");

    std::fs::remove_file(filler).unwrap();
    wait_until_ready(&server);
    expected.extend(documents(900_000..900_010));
    server.import("c", "create", &documents(900_000..900_010));
    expect_holds(&server, &expected);
    wait_until("the reserve to be taken back", || server.data_dir().join("reserve").exists());
    server.kill();
    server.resume(&["--cores", "2"]);
    expect_holds(&server, &expected);
}

#[test]
fn a_disk_that_documents_fill_is_freed_by_deleting_them() {
    let Some(volume) = Volume::new(128) else { return };
    let server = Server::start_in(volume.folder.clone(), &["--cores", "2", "--memory", "128MiB"]);
    create(&server, "c");
    let (stored, _) = import_until_refused(&server, 0);
    assert!(stored.len() > 10_000);
    persist(&server, "DELETE", "/collections/c/documents?filter_by=n:%3E%3D100", json!({}));
    for batch in documents(100..10_000).chunks(500) {
        let is_stored = |result: &Value| result["success"] == true;
        wait_until("room", || server.import_results("c", "upsert", batch).iter().all(is_stored));
    }
    assert_eq!(server.found(&[]), 10_000);
    server.expect_sound();
}

#[test]
fn under_the_floor_only_deletes_are_taken() {
    let mut server = Server::holding(json!([{"name": "n", "type": "int32"}]), &documents(0..3));
    server.stop();
    server.resume(&["--cores", "2", "--min-free-disk", "100PB"]);
    let cause = "disk is nearly full";
    server.post("/collections/c/documents", json!({"n": 1})).refused(503, cause);
    server.patch("/collections/c/documents?filter_by=n:1", json!({"n": 5})).refused(503, cause);
    server.post("/collections?src_name=c&copy_documents=true", json!({"name": "copy"})).refused(503, cause);
    server.delete("/collections/c/documents/0").json(200);
    assert_eq!(server.get("/collections").json(200).as_array().unwrap().len(), 1);
    expect_holds(&server, &documents(1..3));
}

/// A server whose syncs fail while the flag is set. What it wrote stays in its files all the same.
fn with_failing_syncs() -> (Server, Arc<AtomicBool>) {
    let is_failing = Arc::new(AtomicBool::new(false));
    let flag = is_failing.clone();
    let answer = move |call: &Call| match call.act == Act::Sync && flag.load(Ordering::SeqCst) {
        true => Answer::Fail(libc::EIO),
        false => Answer::Proceed,
    };
    let server = intercepting(answer, Server::start);
    create(&server, "c");
    server.import("c", "create", &documents(0..20));
    (server, is_failing)
}

#[test]
fn a_write_whose_sync_fails_is_refused_and_does_not_come_back() {
    let (mut server, is_failing) = with_failing_syncs();
    let changes = [
        ("POST", "/collections/c/documents", json!({"id": "new", "n": 100})),
        ("PATCH", "/collections/c/documents/3", json!({"n": 100})),
        ("DELETE", "/collections/c/documents/4", json!({})),
        ("PATCH", "/collections/c", json!({"fields": [{"name": "n", "drop": true}]})),
        ("POST", "/collections", json!({"name": "other", "fields": [{"name": "n", "type": "int32"}]})),
        ("PUT", "/aliases/a", json!({"collection_name": "c"})),
        ("DELETE", "/collections/c", json!({})),
    ];
    for (at, (method, path, body)) in (20..).zip(changes) {
        is_failing.store(true, Ordering::SeqCst);
        server.send(method, path, body.to_string()).refused(503, "Input/output error");
        assert_eq!((server.get("/ready").status, server.found(&[])), (503, at));
        is_failing.store(false, Ordering::SeqCst);
        wait_until_ready(&server);
        server.import("c", "create", &documents(at..at + 1));
    }
    server.in_every_state(|server| {
        expect_holds(server, &documents(0..27));
        assert_eq!(server.filtered("n:3"), "3");
        assert_eq!(server.get("/collections").json(200).as_array().unwrap().len(), 1);
        assert_eq!(server.get("/aliases/a").status, 404);
    });
}

#[test]
fn a_write_whose_sync_fails_is_undone_by_a_start_that_comes_first() {
    for (method, path) in [("POST", "/collections/c/documents"), ("DELETE", "/collections/c")] {
        let (mut server, is_failing) = with_failing_syncs();
        is_failing.store(true, Ordering::SeqCst);
        server.send(method, path, r#"{"n": 100}"#).refused(503, "Input/output error");
        let is_noted = |shard| {
            server.data_dir().join(format!("shards/{shard}/undo")).metadata().is_ok_and(|file| file.len() > 0)
        };
        wait_until("the failure to be noted", || is_noted(0) || is_noted(1));
        server.kill();
        server.resume(&["--cores", "2"]);
        expect_holds(&server, &documents(0..20));
    }
}

#[test]
fn a_start_on_a_disk_with_no_room_serves_reads_and_then_writes_again() {
    let Some(volume) = Volume::new(64) else { return };
    let mut server = Server::start_in(volume.folder.clone(), &["--cores", "2"]);
    create(&server, "c");
    server.import("c", "create", &documents(0..1000));
    assert!(volume.free_bytes() > 40 << 20, "the logs have taken room ahead");
    server.kill();
    std::fs::remove_file(server.data_dir().join("reserve")).unwrap();
    let filler = volume.fill();
    server.resume(&["--cores", "2"]);
    assert_eq!((server.export("c"), server.get("/ready").status), (documents(0..1000), 503));
    std::fs::remove_file(filler).unwrap();
    wait_until_ready(&server);
    server.import("c", "create", &documents(1000..1010));
    expect_holds(&server, &documents(0..1010));
}

#[test]
fn an_update_by_filter_that_fails_partway_says_how_far_it_got() {
    let is_failing = Arc::new(AtomicBool::new(false));
    let flag = is_failing.clone();
    let is_broken =
        move |call: &Call| flag.load(Ordering::SeqCst) && call.path.to_string_lossy().contains("shards/1/");
    let answer = move |call: &Call| {
        if call.act == Act::Sync && is_broken(call) { Answer::Fail(libc::EIO) } else { Answer::Proceed }
    };
    let server = intercepting(answer, Server::start);
    create(&server, "c");
    server.import("c", "create", &documents(0..20));
    is_failing.store(true, Ordering::SeqCst);
    let reply = server.patch("/collections/c/documents?filter_by=n:%3C20", json!({"n": 100}));
    let updated = server.found(&[("filter_by", "n:100")]);
    assert!((1..20).contains(&updated));
    reply.refused(400, &format!("{updated} were updated"));
}

#[test]
fn a_flush_that_stalls_holds_up_writers_and_no_reader() {
    let (is_stalled, has_stalled) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
    let flags = (is_stalled.clone(), has_stalled.clone());
    let answer = move |call: &Call| {
        while call.is(Act::Sync, ".sst") && flags.0.load(Ordering::SeqCst) {
            flags.1.store(true, Ordering::SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        Answer::Proceed
    };
    let server = intercepting(answer, || Server::start_with(&["--cores", "1", "--memory", "64MiB"]));
    create(&server, "c");
    let (writer, sent) = (server.reconnected(), documents(0..20_000));
    std::thread::scope(|scope| {
        let importing =
            scope.spawn(|| sent.chunks(500).for_each(|chunk| writer.import("c", "create", chunk)));
        wait_until("a flush", || has_stalled.load(Ordering::SeqCst));
        let counts = Vec::from_iter((0..200).map(|_| server.found(&[])));
        let is_held = !importing.is_finished();
        is_stalled.store(false, Ordering::SeqCst);
        assert!(is_held && counts[199] < 20_000);
    });
    expect_holds(&server, &sent);
}

#[test]
fn rocksdbs_own_logs_do_not_pile_up() {
    let mut server = Server::start_with(&["--cores", "1"]);
    for _ in 0..6 {
        server.stop();
        server.resume(&["--cores", "1"]);
    }
    let names = std::fs::read_dir(server.data_dir().join("shards/0/db")).unwrap();
    assert_eq!(
        names.flatten().filter(|file| file.file_name().to_string_lossy().starts_with("LOG")).count(),
        3
    );
}

#[test]
fn no_shard_takes_writes_while_a_failed_drop_could_still_happen() {
    let (server, is_failing) = with_failing_syncs();
    is_failing.store(true, Ordering::SeqCst);
    server.delete("/collections/c").refused(503, "Input/output error");
    let results = server.import_results("c", "create", &documents(20..60));
    let count =
        |cause| results.iter().filter(|result| result["error"].as_str().unwrap().contains(cause)).count();
    assert!(count("catalog could not be saved") > 0 && count("storage works again") == 40, "{results:?}");
}

#[test]
fn without_descriptors_writes_fail_and_then_resume() {
    let server = Server::start_with(&["--cores", "1", "--memory", "64MiB"]);
    create(&server, "c");
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let usual = prlimit(Some(server.pid()), Resource::Nofile, Rlimit { current: Some(3), maximum }).unwrap();
    let (mut expected, refusal) = import_until_refused(&server, 0);
    assert!(refusal.contains("Too many open files"), "{refusal}");
    assert_eq!(server.found(&[]), expected.len() as u64);
    prlimit(Some(server.pid()), Resource::Nofile, usual).unwrap();
    wait_until_ready(&server);
    expected.extend(documents(900_000..900_010));
    server.import("c", "create", &documents(900_000..900_010));
    expect_holds(&server, &expected);
}

#[test]
fn dropping_last_nights_collection_gives_its_room_back() {
    let server = Server::start_with(&["--cores", "2", "--memory", "128MiB"]);
    let sent = documents(0..2000);
    let usage = || {
        let disk = server.get("/rocksdb").json(200)["disk_bytes"].as_u64().unwrap();
        (disk, server.get("/status").json(200)["memory"]["live_bytes"].as_u64().unwrap())
    };
    for night in 1..=30 {
        create(&server, &format!("shop_{night}"));
        server.import(&format!("shop_{night}"), "create", &sent);
        server.put("/aliases/shop", json!({"collection_name": format!("shop_{night}")})).json(200);
        if night > 1 {
            server.delete(&format!("/collections/shop_{}", night - 1)).json(200);
        }
    }
    // One collection takes 2 MB, and as much again for its index.
    wait_until("the room to come back", || matches!(usage(), (..10_000_000, ..10_000_000)));
    assert_eq!(server.export("shop"), sent);
}
