//! The Shrike whose answers a command judges.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::split_url;
use crate::engine::Kind;
use crate::host::{self, Scratch};
use crate::http::{Client, Endpoint};
use crate::race::{COLLECTION, Server};

/// A program to start, or a server that is running.
#[derive(Debug, clap::Args)]
pub struct Target {
    /// The shrike program to start [default: the one beside this program]
    #[arg(long, value_name = "PATH", conflicts_with = "url")]
    shrike: Option<PathBuf>,
    /// http://HOST:PORT of a running Shrike, to use in place of starting one
    #[arg(long)]
    url: Option<String>,
    /// That server's key
    #[arg(long, value_name = "KEY", requires = "url")]
    api_key: Option<String>,
}

impl Target {
    /// Runs `work` against the server. One that it starts keeps its data under `work_dir`.
    pub fn with_client(&self, work_dir: &Path, work: impl FnOnce(&Client) -> Result<()>) -> Result<()> {
        if let Some(url) = &self.url {
            let (endpoint, target) = split_url(url)?;
            ensure!(target.is_none(), "--url needs the server's URL without a path");
            let engine = Kind::Shrike.engine(COLLECTION);
            let headers = self.api_key.iter().filter_map(|key| engine.authorization(key)).collect();
            return work(&Client::new(Endpoint { headers, ..endpoint }));
        }
        let program = shrike_program(self.shrike.as_deref(), "--shrike PATH or --url URL")?;
        host::cleanup::on_signals()?;
        let scratch = Scratch::create(work_dir, false)?;
        let server = Server::new(Kind::Shrike, &program, &scratch)?;
        server.start(|client| server.engine.health(client))?.serve(|running| work(&running.client))
    }
}

/// The program that was given, or else the one beside this program. `flags` are the ways to name another.
pub fn shrike_program(given: Option<&Path>, flags: &str) -> Result<PathBuf> {
    let program = match given {
        Some(program) => program.to_owned(),
        None => std::env::current_exe()?.with_file_name("shrike"),
    };
    program.canonicalize().with_context(|| format!("no Shrike at {}; give {flags}", program.display()))
}
