//! The commands that call a server, run as a user runs them.

mod commands;
mod import;
mod migrate;
mod tables;

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{KEY, Server};

/// A server, and a folder to work in.
struct Shell {
    server: Server,
    folder: TempDir,
    collections: AtomicUsize,
}

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    /// Requires this exit code, and these phrases on standard error.
    #[track_caller]
    fn ended(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        for phrase in phrases {
            assert!(self.err.contains(phrase), "`{phrase}` is not in: {}", self.err);
        }
        self
    }

    #[track_caller]
    fn text(self) -> String {
        self.ended(0, &[]).out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

impl Shell {
    fn new() -> Self {
        Self::of(Server::start())
    }

    fn of(server: Server) -> Self {
        Self { server, folder: TempDir::new().unwrap(), collections: 0.into() }
    }

    /// `arguments` are parted by spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shrike"));
        command.env_clear().env("SHRIKE_URL", self.server.address.to_string()).env("SHRIKE_API_KEY", KEY);
        command.current_dir(&self.folder).args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Ran {
        self.pipe(b"", arguments)
    }

    fn pipe(&self, input: impl AsRef<[u8]>, arguments: &str) -> Ran {
        run(&mut self.command(arguments), input.as_ref())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// Imports a file into a new collection, and returns that collection's name.
    fn import(&self, content: impl AsRef<[u8]>, flags: &str) -> (String, Ran) {
        let collection = format!("new{}", self.collections.fetch_add(1, Ordering::Relaxed));
        self.write("input", content);
        let ran = self.run(&format!("import input -c {collection} {flags}"));
        (collection, ran)
    }

    /// The documents that a file becomes. Its import must succeed, and say these phrases.
    #[track_caller]
    fn imported(&self, content: impl AsRef<[u8]>, flags: &str, phrases: &[&str]) -> Value {
        let (collection, ran) = self.import(content, flags);
        ran.ended(0, phrases);
        self.server.export(&collection).into()
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
