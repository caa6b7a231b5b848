//! Damage to any file is mended or named, and never gives a wrong answer.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, copy_folder, wait_until};

const ONE_CORE: [&str; 2] = ["--cores", "1"];

fn documents(ids: std::ops::Range<u64>) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(ids.start);
    ids.map(|id| json!({"id": id.to_string(), "text": format!("common w{} {:x}", id % 7, rng.u128(..))}))
        .collect()
}

fn holding(ids: std::ops::Range<u64>) -> Server {
    let server = Server::start_with(&ONE_CORE);
    server.create(json!({"name": "c", "fields": [{"name": "text", "type": "string"}]}));
    server.import("c", "create", &documents(ids));
    server
}

/// Flips a bit in place, this far through the file.
fn flip(path: &Path, fraction: f64) {
    let file = fs::OpenOptions::new().read(true).write(true).open(path).unwrap();
    let (at, mut byte) = ((file.metadata().unwrap().len() as f64 * fraction) as u64, [0]);
    file.read_at(&mut byte, at).unwrap();
    file.write_at(&[byte[0] ^ 1], at).unwrap();
}

fn truncate(path: &Path, kept: impl Fn(u64) -> u64) {
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.set_len(kept(file.metadata().unwrap().len())).unwrap();
}

type Damage = (&'static str, fn(&Path));

const DAMAGES: [Damage; 7] = [
    ("emptied", |path| truncate(path, |_| 0)),
    ("halved", |path| truncate(path, |length| length / 2)),
    ("less its last byte", |path| truncate(path, |length| length.saturating_sub(1))),
    ("flipped at its start", |path| flip(path, 0.0)),
    ("flipped in its middle", |path| flip(path, 0.45)),
    ("flipped near its end", |path| flip(path, 0.9)),
    ("removed", |path| fs::remove_file(path).unwrap()),
];

#[test]
fn any_damage_to_any_file_is_mended_or_named() {
    let mut server = holding(0..500);
    server.stop();
    server.resume(&ONE_CORE);
    // Some are in tables that the open manifest has come to list, and the last only in the log.
    server.import("c", "create", &documents(500..550));
    server.post("/operations/db/compact", json!({})).json(200);
    std::thread::sleep(Duration::from_secs(1));
    (550..560).for_each(|id| server.import("c", "create", &documents(id..id + 1)));
    let search = [("q", "w3 common"), ("per_page", "100")];
    let (expected, hits) = (server.export("c"), server.ranked(&search));
    server.kill();
    fs::remove_file(server.data_dir().join("reserve")).unwrap();

    let mut refusals = 0;
    for file in walkdir::WalkDir::new(server.data_dir()).into_iter().map(Result::unwrap) {
        let name = file.file_name().to_str().unwrap();
        for (how, damage) in DAMAGES.iter().filter(|_| file.file_type().is_file()) {
            let folder = Arc::new(TempDir::new().unwrap());
            copy_folder(&server.data_dir(), &folder.path().join("data"));
            damage(&folder.path().join("data").join(file.path().strip_prefix(server.data_dir()).unwrap()));
            let named = if name.ends_with(".log") && *how == "removed" { "its log" } else { name };
            let damaged = match Server::try_start_in(folder, &ONE_CORE) {
                Ok(damaged) => damaged,
                Err(log) => {
                    assert!(log.contains(named) && !name.ends_with(".segment"), "{name} {how}: {log}");
                    refusals += 1;
                    continue;
                }
            };
            let reply = damaged.get("/collections/c");
            if reply.status == 200 {
                assert!(damaged.export("c") == expected && damaged.ranked(&search) == hits, "{name} {how}");
            } else {
                assert!(name.ends_with(".sst"), "{name} {how}");
                reply.refused(503, name);
            }
            let report = damaged.post("/operations/verify", json!({})).json(200);
            assert_eq!(report["success"], !name.ends_with(".sst"), "{name} {how}: {report}");
            assert_eq!(report.to_string().contains(name), name.ends_with(".sst"), "{name} {how}: {report}");
        }
    }
    assert!(refusals > 20, "{refusals}");
}

#[test]
fn a_log_that_lost_its_end_is_kept_and_can_be_given_up() {
    let mut server = holding(0..1);
    (1..10).for_each(|id| server.import("c", "create", &documents(id..id + 1)));
    server.kill();
    let log = server.files("log").remove(0);
    truncate(&log, |length| length - 20);
    for _ in 0..2 {
        let refusal = server.try_resume(&ONE_CORE).unwrap_err();
        assert!(
            refusal.contains("were acknowledged") && refusal.contains("shards/0/acknowledged"),
            "{refusal}"
        );
        assert!(log.exists());
    }
    fs::remove_file(server.data_dir().join("shards/0/acknowledged")).unwrap();
    server.resume(&ONE_CORE);
    assert_eq!(server.matching(&[]), "0 1 2 3 4 5 6 7 8");
    server.expect_sound();
}

#[test]
fn a_collection_that_cannot_be_loaded_keeps_no_other_offline() {
    let mut server = holding(0..3000);
    server.stop();
    let largest =
        server.files("sst").into_iter().max_by_key(|table| table.metadata().unwrap().len()).unwrap();
    server.resume(&ONE_CORE);
    server.create(json!({"name": "other", "fields": [{"name": "text", "type": "string"}]}));
    server.import("other", "create", &documents(0..10));
    server.stop();
    flip(&largest, 0.3);
    fs::remove_dir_all(server.data_dir().join("shards/0/segments/0")).unwrap();
    server.resume(&ONE_CORE);
    server.search(&[]).refused(503, largest.file_name().unwrap().to_str().unwrap());
    server.import("other", "create", &documents(10..11));
    assert_eq!(server.export("other").len(), 11);
}

#[test]
fn a_damaged_table_fails_what_reads_it_and_writes_go_on() {
    let (mut server, root) = (holding(0..3000), TempDir::new().unwrap());
    server.stop();
    let largest =
        server.files("sst").into_iter().max_by_key(|table| table.metadata().unwrap().len()).unwrap();
    flip(&largest, 0.3);
    server.resume(&["--cores", "1", "--snapshot-root", root.path().to_str().unwrap()]);
    let name = largest.file_name().unwrap().to_str().unwrap();
    server.post("/operations/snapshot?snapshot_path=a", json!({})).refused(503, name);
    assert_eq!(fs::read_dir(root.path().join("a")).unwrap().count(), 0);
    server.import("c", "create", &documents(3000..3050));
    server.post("/operations/db/compact", json!({})).refused(503, name);
    wait_until("writes to be taken again", || server.get("/ready").status == 200);
    // Each check flushes, and so many flushes would start a compaction.
    for id in 3050..3080 {
        server.import("c", "create", &documents(id..id + 1));
        server.post("/operations/snapshot?snapshot_path=a", json!({})).refused(503, name);
    }
    assert_eq!(server.export("c").len(), 3080);
}

#[test]
fn verify_finds_what_would_stop_the_next_start() {
    let server = holding(0..100);
    let files = fs::read_dir(server.data_dir().join("shards/0/db")).unwrap().map(|file| file.unwrap().path());
    let manifest = files.filter(|path| path.to_str().unwrap().contains("MANIFEST")).max().unwrap();
    flip(&manifest, 0.3);
    let report = server.post("/operations/verify", json!({})).json(200);
    assert!(report["success"] == false && report.to_string().contains("MANIFEST"), "{report}");
}

#[test]
fn a_log_that_is_removed_under_the_server_loses_nothing() {
    let mut server = holding(0..100);
    server.files("log").into_iter().for_each(|log| fs::remove_file(log).unwrap());
    wait_until("a new log", || !server.files("log").is_empty());
    // It comes after the flush that is under way.
    server.expect_sound();
    server.import("c", "create", &documents(100..110));
    server.kill();
    server.resume(&ONE_CORE);
    assert_eq!(server.export("c").len(), 110);
}

#[test]
fn a_wrong_count_of_shards_hides_none() {
    let mut server = Server::holding(json!([{"name": "text", "type": "string"}]), &documents(0..50));
    server.stop();
    fs::write(server.data_dir().join("format.json"), r#"{"format":1,"shards":1}"#).unwrap();
    server.resume(&ONE_CORE);
    assert_eq!(server.export("c"), documents(0..50));
}

/// A server whose one segment is mapped, and that segment's file.
fn with_mapped_segment() -> (Server, PathBuf) {
    let mut server = holding(0..20_000);
    server.settle();
    server.stop();
    server.resume(&ONE_CORE);
    let path = server.files("segment").into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    (server, path)
}

/// Changes a stored document.
fn misspell(path: &Path) {
    let at = fs::read(path).unwrap().windows(6).position(|word| word == b"common").unwrap();
    fs::OpenOptions::new().write(true).open(path).unwrap().write_at(b"s", at as u64).unwrap();
}

/// As by a fault of the disk, which leaves the file's time as it was.
fn with_rotten_segment() -> Server {
    let (server, path) = with_mapped_segment();
    let written = path.metadata().unwrap().modified().unwrap();
    server.signal(Signal::STOP);
    misspell(&path);
    fs::File::open(path).unwrap().set_modified(written).unwrap();
    server.signal(Signal::CONT);
    assert!(server.export("c") != documents(0..20_000));
    server
}

#[test]
fn a_file_that_is_written_to_under_the_server_closes_its_collection_until_it_is_rebuilt() {
    for damage in [misspell, |path: &Path| truncate(path, |length| length / 2)] {
        let (mut server, path) = with_mapped_segment();
        // Not even the disk's floor keeps it closed.
        server.stop();
        server.resume(&["--cores", "1", "--min-free-disk", "100PB"]);
        // Files are stamped by a coarse clock, and this one has only just been checked.
        std::thread::sleep(Duration::from_millis(50));
        damage(&path);
        wait_until("the damage to be seen", || server.log().contains("the index is closed"));
        wait_until("the index to be rebuilt", || {
            let reply = server.get("/collections/c/documents/export");
            let is_open = reply.status == 200;
            match is_open {
                true => assert!(reply.lines() == documents(0..20_000)),
                false => reply.refused(503, path.file_name().unwrap().to_str().unwrap()),
            }
            is_open
        });
        server.expect_sound();
    }
}

#[test]
fn a_file_that_is_only_touched_is_kept() {
    let (server, path) = with_mapped_segment();
    fs::File::open(&path).unwrap().set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    assert!(path.exists() && server.found(&[]) == 20_000 && !server.log().contains("closed"));
}

#[test]
fn verify_finds_damage_under_a_running_server_and_rebuilds() {
    let server = with_rotten_segment();
    let report = server.post("/operations/verify?collection=c", json!({})).json(200);
    assert_eq!((&report["success"], &report["collections"]["c"]["state"]), (&json!(true), &json!("rebuilt")));
    assert!(report["collections"]["c"]["damaged_files"][0].as_str().unwrap().contains(".segment"));
    assert!(server.export("c") == documents(0..20_000));
    server.expect_sound();
}

#[test]
fn a_merge_does_not_pass_damage_on() {
    let server = with_rotten_segment();
    let more = documents(20_000..24_000);
    server.import("c", "create", &more);
    let expected = [documents(0..20_000), more].concat();
    wait_until("the index to be rebuilt", || {
        server.log().contains("rebuilding") && server.search(&[]).status == 200
    });
    assert!(server.export("c") == expected);
}

/// Changes RocksDB behind the index's back, as no fault of a disk could.
#[test]
fn verify_finds_an_index_that_differs_from_the_documents() {
    let mut server = holding(0..100);
    server.stop();
    {
        let path = server.data_dir().join("shards/0/db");
        let db = rocksdb::DB::open_cf(&Default::default(), path, ["documents", "changes"]).unwrap();
        let family = db.cf_handle("documents").unwrap();
        let mut entries = db.iterator_cf(family, rocksdb::IteratorMode::Start).map(Result::unwrap);
        let [(changed, mut value), (deleted, _)] = [(); 2].map(|()| entries.next().unwrap());
        let at = value.windows(6).position(|word| word == b"common").unwrap();
        value[at] = b's';
        db.put_cf(family, changed, value).unwrap();
        db.delete_cf(family, deleted).unwrap();
    }
    server.resume(&ONE_CORE);
    let report = server.post("/operations/verify", json!({})).json(200);
    let expected = json!({"state": "rebuilt", "documents": 99, "missing": 0, "differing": 1, "surplus": 1, "damaged_files": []});
    assert_eq!(report["collections"]["c"], expected);
    assert_eq!((server.found(&[]), server.found(&[("q", "\"sommon\"")])), (99, 1));
    server.expect_sound();
}
