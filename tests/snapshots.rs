//! Snapshots are one instant of all shards, and restore whole on any number of cores.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::syscalls::{Act, Answer, Call, intercepting};
use crate::support::{KEY, Server, command, leave_out, wait_until};

type Variables<'a> = &'a [(&'a str, &'a str)];

fn shrike(arguments: &[&str], variables: Variables<'_>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shrike"));
    command.env_clear().envs(variables.iter().copied()).args(arguments).output().unwrap()
}

/// The folder that holds the new data directory, or why there is none.
fn restore(snapshot: &str, variables: Variables<'_>) -> Result<Arc<TempDir>, String> {
    let folder = Arc::new(TempDir::new().unwrap());
    let data_dir = folder.path().join("data");
    let output = shrike(&["restore", snapshot, "--data-dir", data_dir.to_str().unwrap()], variables);
    assert_eq!(output.status.success(), fs::read_dir(data_dir).is_ok_and(|mut files| files.next().is_some()));
    if output.status.success() { Ok(folder) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn with_root(root: &str, variables: Variables<'_>) -> Server {
    let (folder, mut command) = (Arc::new(TempDir::new().unwrap()), command());
    command.args(["--api-key", KEY, "--listen", "127.0.0.1:0", "--cores", "3", "--snapshot-root", root]);
    command.envs(variables.iter().copied()).arg("--data-dir").arg(folder.path().join("data"));
    let server = Server::launch(command, folder);
    for name in ["c", "d"] {
        server.create(json!({"name": name, "fields": [{"name": "n", "type": "int32"}]}));
    }
    server
}

/// Enough for files of several pieces.
fn documents() -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = || String::from_iter((0..10_000).map(|_| rng.alphanumeric()));
    (0..2000).map(|n| json!({"id": n.to_string(), "n": n, "noise": noise()})).collect()
}

fn snapshot(server: &Server, path: &str) -> crate::support::Reply {
    server.post(&format!("/operations/snapshot?snapshot_path={path}"), json!({}))
}

#[test]
fn a_snapshot_amid_writes_is_one_instant() {
    let root = TempDir::new().unwrap();
    let server = with_root(root.path().to_str().unwrap(), &[]);
    let (acknowledged, is_done, client) = (AtomicU64::new(0), AtomicBool::new(false), server.reconnected());
    let taken = std::thread::scope(|scope| {
        // Each is sent once the one before is acknowledged, to either collection and any shard.
        scope.spawn(|| {
            for n in (0..100_000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                client.import(["c", "d"][n % 2], "create", &[json!({"n": n})]);
                acknowledged.fetch_add(1, Ordering::SeqCst);
            }
        });
        let take = |name: u64| {
            wait_until("some writes", || acknowledged.load(Ordering::SeqCst) > name * 20);
            (acknowledged.load(Ordering::SeqCst), snapshot(&server, &name.to_string()))
        };
        let taken = Vec::from_iter((1..=6).map(take));
        is_done.store(true, Ordering::SeqCst);
        taken
    });
    for ((before, reply), cores) in taken.into_iter().zip(["1", "2", "5"].into_iter().cycle()) {
        let folder = restore(reply.json(201)["snapshot_path"].as_str().unwrap(), &[]).unwrap();
        let restored = Server::start_in(folder, &["--cores", cores]);
        let all = [restored.export("c"), restored.export("d")].concat();
        let mut numbers = Vec::from_iter(all.iter().map(|document| document["n"].as_u64().unwrap()));
        numbers.sort_unstable();
        assert!(
            numbers.len() as u64 >= before && numbers.iter().copied().eq(0..numbers.len() as u64),
            "{numbers:?}"
        );
        restored.expect_sound();
    }
}

#[test]
fn a_snapshot_holds_everything_and_damage_to_it_is_found() {
    let root = Arc::new(TempDir::new().unwrap());
    let (server, documents) = (with_root(root.path().to_str().unwrap(), &[]), documents());
    server.import("c", "create", &documents);
    server.put("/aliases/a", json!({"collection_name": "c"})).json(200);
    let key = server.make_key(&["documents:export"], &["a"]);
    server.settle();
    let url = server.address.to_string();
    let admin = |task: &[&str]| shrike(&[&["admin", "--url", &url, "--api-key", KEY], task].concat(), &[]);
    assert!(String::from_utf8(admin(&["snapshot", "data"]).stdout).unwrap().starts_with("Saved "));
    assert!(String::from_utf8(admin(&["verify"]).stdout).unwrap().contains("sound"));
    let saved = root.path().join("data");
    for private in [&saved, &saved.join("shards"), &server.data_dir().join("shards")] {
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    let check = |restored: Server, rebuilds: bool| {
        assert!(restored.using(&key).export("a") == documents);
        assert_eq!(restored.log().contains("rebuilding"), rebuilds);
    };
    let restore = || restore(saved.to_str().unwrap(), &[]);
    check(Server::start_in(restore().unwrap(), &["--cores", "1"]), false);

    let with_changed = |ending: &str, change: fn(&Path)| {
        let mut files = walkdir::WalkDir::new(&saved).into_iter().map(|file| file.unwrap().into_path());
        let file = files.find(|file| file.to_str().unwrap().ends_with(ending)).unwrap();
        let whole = fs::read(&file).unwrap();
        change(&file);
        (restore(), fs::write(&file, whole).unwrap()).0
    };
    let cut_short: fn(&Path) = |file| fs::write(file, "{").unwrap();
    let removed: fn(&Path) = |file| fs::remove_file(file).unwrap();
    check(Server::start_in(with_changed(".segment", cut_short).unwrap(), &["--cores", "2"]), true);
    assert!(with_changed(".sst", cut_short).unwrap_err().contains(".sst is damaged"));
    assert!(with_changed("CURRENT", removed).unwrap_err().contains("CURRENT is damaged: it is missing"));
    assert!(with_changed("snapshot.json", removed).unwrap_err().contains("not finished"));
    let newer = with_changed("format.json", |file| fs::write(file, r#"{"format":99}"#).unwrap());
    assert!(newer.unwrap_err().contains("format 99"));

    let over =
        shrike(&["restore", saved.to_str().unwrap(), "--data-dir", server.data_dir().to_str().unwrap()], &[]);
    assert!(String::from_utf8(over.stderr).unwrap().contains("is not empty"));
    // As in Typesense, a snapshot is itself a data directory.
    check(Server::start_in(root, &["--cores", "2"]), false);
}

#[test]
fn a_snapshot_goes_only_to_a_new_path_under_the_root() {
    snapshot(&Server::start(), "a").refused(400, "--snapshot-root");
    let root = TempDir::new().unwrap();
    let (path, server) = (root.path().to_str().unwrap(), with_root(root.path().to_str().unwrap(), &[]));
    for outside in ["../a", "/a", "", &format!("{path}/../a")] {
        snapshot(&server, outside).refused(400, "not a path under");
    }
    assert_eq!(snapshot(&server, &format!("{path}/a/b")).json(201)["success"], true);
    snapshot(&server, "a/b").refused(409, "not empty");
    let by_time = server.post("/operations/snapshot", json!({})).json(201);
    assert!(by_time["snapshot_path"].as_str().unwrap().starts_with(&format!("{path}/20")));
    let searcher = server.using(&server.make_key(&["documents:*"], &["*"]));
    assert_eq!(searcher.post("/operations/snapshot", json!({})).status, 401);
}

#[test]
fn a_snapshot_that_fails_leaves_nothing() {
    let root = TempDir::new().unwrap();
    let path = root.path().to_owned();
    let answer = move |call: &Call| match call.is(Act::Create, "format.json")
        && call.path.starts_with(path.join("a"))
    {
        true => Answer::Fail(libc::ENOSPC),
        false => Answer::Proceed,
    };
    let server = intercepting(answer, || with_root(root.path().to_str().unwrap(), &[]));
    snapshot(&server, "a").refused(503, "No space left");
    assert_eq!(fs::read_dir(root.path().join("a")).unwrap().count(), 0);
    snapshot(&server, "b").json(201);
}

#[test]
fn a_snapshot_that_a_crash_cuts_short_is_not_restored() {
    let root = TempDir::new().unwrap();
    let answer = |call: &Call| {
        if call.is(Act::Create, "snapshot.json") {
            call.kill_caller();
        }
        Answer::Proceed
    };
    let mut server = intercepting(answer, || with_root(root.path().to_str().unwrap(), &[]));
    assert!(server.try_send("POST", "/operations/snapshot?snapshot_path=a", "").is_err());
    assert!(restore(root.path().join("a").to_str().unwrap(), &[]).unwrap_err().contains("not finished"));
    server.kill();
    server.resume(&["--cores", "2"]);
    assert!(!server.data_dir().join("snapshot-under-way").exists());
}

/// SeaweedFS, with the bucket `backups`.
struct S3 {
    child: Child,
    url: String,
    _folder: TempDir,
}

impl S3 {
    fn start() -> Option<Self> {
        let (folder, mut command) = (TempDir::new().unwrap(), Command::new("weed"));
        let identity = json!({"name": "test", "credentials": [{"accessKey": "test", "secretKey": "right"}], "actions": ["Admin"]});
        fs::write(folder.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        command.args([
            "server",
            "-s3",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-dir=.",
            "-s3.config=s3.json",
        ]);
        command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=50"]);
        command.args(["-volume.minFreeSpace=0", "-s3.port.iceberg=0"]).current_dir(folder.path());
        let flags = ["s3", "master", "volume", "filer"]
            .map(|part| ["port", "port.grpc"].map(|port| format!("-{part}.{port}")));
        let free =
            Vec::from_iter(flags.as_flattened().iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
        let ports = Vec::from_iter(free.into_iter().map(|listener| listener.local_addr().unwrap().port()));
        command.args(flags.as_flattened().iter().zip(&ports).map(|(flag, port)| format!("{flag}={port}")));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let Ok(child) = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn() else {
            return leave_out("it needs SeaweedFS's `weed` on the PATH");
        };
        let s3 = Self { child, url: format!("http://127.0.0.1:{}", ports[0]), _folder: folder };
        let mut create = Command::new("curl");
        create.args([
            "-sf",
            "--noproxy",
            "*",
            "-XPUT",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-utest:right",
        ]);
        create.arg(format!("{}/backups", s3.url));
        wait_until("SeaweedFS to start", || create.output().unwrap().status.success());
        Some(s3)
    }

    fn variables<'a>(&'a self, secret: &'a str) -> [(&'a str, &'a str); 4] {
        [
            ("AWS_ENDPOINT", &self.url),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", secret),
        ]
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn a_snapshot_goes_to_s3_and_back() {
    let Some(s3) = S3::start() else { return };
    let (server, documents) = (with_root("s3://backups/shrike", &s3.variables("right")), documents());
    server.import("c", "create", &documents);
    server.settle();
    assert_eq!(snapshot(&server, "monday").json(201)["snapshot_path"], "s3://backups/shrike/monday");
    snapshot(&server, "monday").refused(409, "not empty");
    let restored = Server::start_in(
        restore("s3://backups/shrike/monday", &s3.variables("right")).unwrap(),
        &["--cores", "2"],
    );
    assert!(restored.export("c") == documents);
    restored.expect_sound();

    assert!(
        restore("s3://backups/shrike/friday", &s3.variables("right")).unwrap_err().contains("not a snapshot")
    );
    let refusal = snapshot(&with_root("s3://backups", &s3.variables("wrong-secret")), "a").text(503);
    assert!(refusal.contains("403") && !refusal.contains("wrong-secret"), "{refusal}");
}
