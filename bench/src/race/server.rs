//! One engine's server: where it lives, and how it is started and asked.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::engine::{Engine, Kind, Launch};
use crate::host::{self, MemoryLimit, Process, Scratch};
use crate::http::{Client, Endpoint};

/// The collection that holds the corpus.
pub const COLLECTION: &str = "bench";
const START_TIMEOUT: Duration = Duration::from_secs(900);

/// A server with a data folder, which outlasts each start.
pub struct Server<'a> {
    pub engine: Box<dyn Engine>,
    pub home: PathBuf,
    pub data: PathBuf,
    /// Added to the engine's own command line.
    pub arguments: Vec<String>,
    pub memory_limit: Option<MemoryLimit>,
    program: &'a Path,
    scratch: &'a Scratch,
}

/// A started server. Dropping it kills it.
pub struct Running {
    pub process: Process,
    pub client: Client,
    /// From the start of the process until it was ready.
    pub start_time: Duration,
}

impl<'a> Server<'a> {
    /// Makes the server's folders, or finds those of its last start.
    pub fn new(kind: Kind, program: &'a Path, scratch: &'a Scratch) -> Result<Self> {
        let name = kind.slug();
        let (home, data) = (scratch.folder(&name)?, scratch.folder(&format!("{name}/data"))?);
        Ok(Self {
            engine: kind.engine(COLLECTION),
            home,
            data,
            arguments: Vec::new(),
            memory_limit: None,
            program,
            scratch,
        })
    }

    /// Starts the server on a free port, and waits until `ready` succeeds.
    pub fn start(&self, ready: impl Fn(&Client) -> Result<()>) -> Result<Running> {
        let [port, cluster_port] = host::free_ports()?;
        let api_key = &format!("{:016x}", fastrand::u64(..));
        let Self { program, scratch, home, data, engine, arguments, memory_limit } = self;
        let memory_bytes = memory_limit.as_ref().map(|limit| limit.bytes);
        let mut command = engine.command(&Launch {
            program,
            scratch,
            home,
            data,
            port,
            cluster_port,
            api_key,
            memory_bytes,
        })?;
        command.args(arguments).current_dir(home);
        let headers = engine.authorization(api_key).into_iter().collect();
        let client = Client::new(Endpoint { headers, ..Endpoint::plain(format!("127.0.0.1:{port}")) });

        let start = Instant::now();
        let mut process = Process::spawn(command, &home.join("output.log"))?;
        memory_limit.iter().try_for_each(|limit| process.confine(limit))?;
        while let Err(error) = ready(&client) {
            process.ensure_running()?;
            if start.elapsed() > START_TIMEOUT {
                return Err(error).with_context(|| format!("not ready after {START_TIMEOUT:?}"));
            }
            // Precise to 1%, without taking the CPU from a slow start.
            std::thread::sleep((start.elapsed() / 100).max(Duration::from_millis(1)));
        }
        Ok(Running { process, client, start_time: start.elapsed() })
    }
}

impl Running {
    /// Runs `work` and stops the server. If the server has died, its last output is the error.
    pub fn serve(mut self, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let result = work(&self);
        self.process.ensure_running()?;
        result?;
        self.process.stop()
    }
}
