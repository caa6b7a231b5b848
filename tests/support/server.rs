//! Starts, stops and kills the server.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Client;

pub const KEY: &str = "test-key";
const PATIENCE: Duration = Duration::from_secs(30);

/// `shrike serve`, with none of the caller's settings.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shrike"));
    command.env_clear().arg("serve");
    command
}

/// Requires that `command` exits with one line, which holds these phrases.
#[track_caller]
pub fn assert_fails(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn did_not_start<T>(log: String) -> T {
    panic!("the server did not start:\n{log}")
}

pub struct Server {
    client: Client,
    child: Child,
    log: Arc<Mutex<String>>,
    folder: Arc<TempDir>,
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Server {
    /// An empty server with two cores.
    pub fn start() -> Self {
        Self::start_with(&["--cores", "2"])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        Self::start_in(Arc::new(TempDir::new().unwrap()), flags)
    }

    /// A server with the collection `c`, of these fields and documents.
    pub fn holding(fields: Value, documents: &[Value]) -> Self {
        let server = Self::start();
        server.create(json!({"name": "c", "fields": fields}));
        server.import("c", "create", documents);
        server
    }

    /// A server whose documents `a`, `b`, … hold these texts in the string field `t`, which has `options`.
    pub fn with_texts(mut options: Value, texts: &[&str]) -> Self {
        (options["name"], options["type"]) = ("t".into(), "string".into());
        let documents: Vec<_> = ('a'..).zip(texts).map(|(id, text)| json!({"id": id, "t": text})).collect();
        Self::holding(json!([options]), &documents)
    }

    /// Its directory under `/proc`.
    pub fn proc(&self) -> PathBuf {
        format!("/proc/{}", self.child.id()).into()
    }

    /// The most memory that the process has held, in bytes.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(self.proc().join("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }

    /// The CPU time that the process has used.
    pub fn cpu_time(&self) -> Duration {
        let stat = procfs::process::Process::new(self.child.id() as i32).unwrap().stat().unwrap();
        Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// A server on the directory `data` in `folder`.
    pub fn start_in(folder: Arc<TempDir>, flags: &[&str]) -> Self {
        Self::try_start_in(folder, flags).unwrap_or_else(did_not_start)
    }

    /// The same, or the log of one that did not start.
    pub fn try_start_in(folder: Arc<TempDir>, flags: &[&str]) -> Result<Self, String> {
        let mut command = command();
        command.args(["--api-key", KEY, "--listen", "127.0.0.1:0", "--spin-us", "0", "--data-dir"]);
        command.arg(folder.path().join("data")).args(flags);
        Self::try_launch(command, folder)
    }

    /// Runs `command` until the server is ready. `folder` is removed with it.
    pub fn launch(command: Command, folder: Arc<TempDir>) -> Self {
        Self::try_launch(command, folder).unwrap_or_else(did_not_start)
    }

    fn try_launch(mut command: Command, folder: Arc<TempDir>) -> Result<Self, String> {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (lines, log) =
            (BufReader::new(child.stderr.take().unwrap()).lines(), Arc::<Mutex<String>>::default());
        let (written, (announce, announced)) = (log.clone(), mpsc::channel::<SocketAddr>());
        std::thread::spawn(move || {
            let mut address = None;
            for line in lines.map_while(Result::ok) {
                *written.lock().unwrap() += &format!("{line}\n");
                if let Some((_, rest)) = line.split_once("listening on http") {
                    address = rest.split(['/', ' ']).nth(2).unwrap().parse().ok();
                } else if line.contains("ready after") {
                    announce.send(address.unwrap()).unwrap();
                }
            }
        });
        let Ok(address) = announced.recv_timeout(PATIENCE) else {
            child.kill().and_then(|()| child.wait()).unwrap();
            return Err(log.lock().unwrap().clone());
        };
        Ok(Self { client: Client::new(address, KEY), child, log, folder })
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Sends SIGTERM, and requires a clean exit.
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        self.expect_clean_exit();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn expect_clean_exit(&mut self) {
        wait_until("the server to stop", || !self.is_running());
        assert!(self.child.wait().unwrap().success(), "an unclean stop");
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    /// Starts again on the same data, once stopped or killed.
    pub fn resume(&mut self, flags: &[&str]) {
        self.try_resume(flags).unwrap_or_else(did_not_start)
    }

    pub fn try_resume(&mut self, flags: &[&str]) -> Result<(), String> {
        Self::try_start_in(self.folder.clone(), flags).map(|server| *self = server)
    }

    /// Requires that every file is whole, and that every index agrees with its documents.
    #[track_caller]
    pub fn expect_sound(&self) {
        let report = self.post("/operations/verify", json!({})).json(200);
        let mut collections = report["collections"].as_object().unwrap().values();
        assert!(report["success"] == true && collections.all(|own| own["state"] == "sound"), "{report}");
    }

    /// Runs `check` now, after a kill, and after the index has been rebuilt from the documents.
    pub fn in_every_state(&mut self, check: impl Fn(&Self)) {
        check(self);
        self.expect_sound();
        self.kill();
        self.resume(&["--cores", "2"]);
        check(self);
        self.stop();
        self.files("segment").into_iter().for_each(|file| std::fs::remove_file(file).unwrap());
        self.resume(&["--cores", "2"]);
        check(self);
    }

    /// Waits until merges and checkpoints are over.
    pub fn settle(&self) {
        wait_until("merges to end", || self.get("/stats").json(200)["settled"] == true);
    }

    /// Every file under the data directory with this extension.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            match std::fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        let mut files = walk(&self.data_dir());
        files.retain(|path| path.extension().is_some_and(|own| own == extension));
        files.sort();
        files
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
