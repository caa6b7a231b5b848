//! The log: its formats and destinations, its level, and slow requests.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, KEY, Raw, Server, assert_fails, command, wait_until};

/// A server whose log the test reads for itself.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn serving(folder: &Path) -> Command {
    let mut command = command();
    command.args(["--api-key", KEY, "--listen", "127.0.0.1:0", "--cores", "1", "--data-dir"]);
    command.arg(folder.join("data"));
    command
}

fn client_of(line: &str) -> Client {
    let address = line.split_once("http://").unwrap().1.split([' ', '"']).next().unwrap();
    let client = Client::new(address.parse().unwrap(), KEY);
    wait_until("the start", || client.get("/health").status == 200);
    client
}

fn listening_at(path: &Path) -> impl Fn() -> String + use<> {
    let socket = UnixDatagram::bind(path).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    move || {
        let mut message = vec![0; 4096];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    }
}

#[test]
fn slow_searches_and_requests_are_logged_without_keys() {
    let server = Server::with_texts(json!({}), &["red fox"]);
    server.found(&[("q", "quick")]);
    let zero = json!({"log-slow-searches-time-ms": 0, "log-slow-requests-time-ms": 0, "log-level": "trace"});
    assert_eq!(server.post("/config", zero.clone()).json(201), json!({"success": true}));
    assert_eq!(server.reconnected().get("/config").json(200), zero);

    let key = server.make_key(&["documents:search"], &["c"]);
    let searches = json!({"searches": [{"collection": "c", "q": "red\nfox", "x-typesense-api-key": key}]});
    server.post(&format!("/multi_search?x-typesense-api-key={KEY}&X-API-Key={KEY}"), searches).json(200);
    server.get(&format!("/keys/{key}")).json(404);
    server.get("/collections/nope").json(404);
    wait_until("the last line", || server.log().contains("path=\"/collections/nope\" status=404"));
    let log = server.log();
    let slow: Vec<_> = log.lines().filter(|line| line.contains("slow search")).collect();
    assert!(slow.len() == 1 && slow[0].contains("found=1") && slow[0].contains("q=red%0Afox"), "{log}");
    assert!(!log.contains(KEY) && !log.contains(&key), "{log}");
}

#[test]
fn the_level_changes_while_the_server_runs() {
    let server = Server::start();
    server.post("/config", json!({"log-slow-requests-time-ms": 0, "log-level": "error"})).json(201);
    server.get("/collections/unheard").json(404);
    server.post("/config", json!({"log-level": "warn"})).json(201);
    server.reconnected().get("/collections/heard").json(404);
    wait_until("the line", || server.log().contains("/heard"));
    assert!(!server.log().contains("/unheard"));

    server.post("/config", json!({"log-level": "loud"})).refused(400, "`trace`");
    server.post("/config", json!({"log-level": "off", "skip-writes": true})).refused(400, "skip-writes");
    assert_eq!(server.get("/config").json(200)["log-level"], "warn");
}

#[test]
fn json_lines_go_to_a_file_up_to_the_last() {
    let folder = TempDir::new().unwrap();
    let logs = folder.path().join("logs");
    let mut command = serving(folder.path());
    let mut server = Running(command.args(["--log-format", "json", "--log-dir"]).arg(&logs).spawn().unwrap());
    let text = || {
        let files = std::fs::read_dir(&logs).into_iter().flatten();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect::<String>()
    };
    wait_until("the start", || text().contains("ready after"));
    let pid = rustix::process::Pid::from_child(&server.0);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(server.0.wait().unwrap().success());
    let lines: Vec<Value> = text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["level"], &lines[0]["cores"]), (&json!("INFO"), &json!(1)));
    assert!(lines[0]["timestamp"].is_string() && lines.iter().any(|line| line["message"] == "stopped"));
}

#[test]
fn syslog_gets_each_line_with_its_priority_and_systemd_hears_of_readiness() {
    let folder = TempDir::new().unwrap();
    let [syslog, systemd] = ["log", "notify"].map(|name| folder.path().join(name));
    let mut command = serving(folder.path());
    command.args(["--log-slow-requests-time-ms", "0", "--log-syslog"]).arg(&syslog);
    assert_fails(&mut command, &["cannot reach syslog", "--log-syslog"]);

    let (logged, notified) = (listening_at(&syslog), listening_at(&systemd));
    let server = Running(command.env("NOTIFY_SOCKET", &systemd).spawn().unwrap());
    let first = logged();
    assert!(first.starts_with(&format!("<30>shrike[{}]: listening on", server.0.id())), "{first}");
    assert_eq!(notified().trim(), "READY=1");
    client_of(&first);
    assert!(logged().contains("ready after"));
    let slow = logged();
    assert!(slow.starts_with("<28>") && slow.contains("path=\"/health\" status=200"), "{slow}");
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_request() {
    let folder = TempDir::new().unwrap();
    let mut command = serving(folder.path());
    command.args(["--log-slow-requests-time-ms", "0"]).stderr(Stdio::piped());
    let mut server = Running(command.spawn().unwrap());
    let mut unread = BufReader::new(server.0.stderr.take().unwrap()).lines();
    let client = client_of(&unread.next().unwrap().unwrap());
    let mut connection = Raw::connect(client.address);
    for _ in 0..6000 {
        connection.write("GET /health HTTP/1.1\r\n\r\n").reply().json(200);
    }
    let metrics = client.get("/metrics").text(200);
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("shrike_log_dropped_lines_total "));
    assert!(dropped.unwrap().parse::<u32>().unwrap() > 0);
}
