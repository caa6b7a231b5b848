//! Which server a command talks to, and with what key.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use super::failure::Failure;
use super::output::Output;
use crate::client::{Address, Client};

/// The files of a data directory that a running server holds open, and keeps its key in.
const LOCK_FILE: &str = "lock";
const KEY_FILE: &str = "api-key";

/// The options of every command that calls a server.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(super) struct Connection {
    /// The server
    #[arg(long, global = true, env = "SHRIKE_URL", default_value = "http://127.0.0.1:8108")]
    pub url: Address,
    /// Its key [default: the one that a server on this machine made for itself]
    #[arg(long, global = true, env = "SHRIKE_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Where a server on this machine keeps that key [default: the directory that it has open]
    #[arg(long, global = true, env = "SHRIKE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Trust only these certificate authorities, in PEM [default: the public ones]
    #[arg(long, global = true, env = "SHRIKE_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

impl Connection {
    pub fn client(&self) -> Result<Client, Failure> {
        let key = self.api_key.clone().map_or_else(|| self.local_key(), Ok)?;
        client(&self.url, &key, self.ca_cert.as_deref())
    }

    /// A key from disk is never sent to another machine.
    fn local_key(&self) -> Result<String, Failure> {
        let missing = |why: String| Failure::NoKey(format!("{why}; pass --api-key, or set SHRIKE_API_KEY"));
        let targets = self.url.local_sockets();
        if targets.is_empty() {
            return Err(missing(format!("{} needs a key", self.url)));
        }
        let named = self.data_dir.clone().map(|directory| (directory, None));
        let found = || server_at(&targets).map(|(directory, user)| (directory, Some(user)));
        let Some((directory, owner)) = named.or_else(found) else {
            // If nothing answers, that is the cause to name.
            client(&self.url, "", self.ca_cert.as_deref())?.get(&["health"])?;
            return Err(missing(format!("the data directory of the server at {} cannot be seen", self.url)));
        };
        let path = directory.join(KEY_FILE);
        read_key(&path, owner)
            .map_err(|error| missing(format!("cannot read the server's key in {}: {error}", path.display())))
    }
}

pub(super) fn client(address: &Address, key: &str, authorities: Option<&Path>) -> Result<Client, Failure> {
    let read = |path| std::fs::read(path).map_err(|error| Failure::path(path, error));
    Ok(Client::trusting(address, key, authorities.map(read).transpose()?.as_deref())?)
}

/// With an `owner`, only a file of that user's. Or anyone could start a process that passes for a server,
/// link its key to a file of root's, and be sent that file when root runs a command.
fn read_key(path: &Path, owner: Option<u32>) -> io::Result<String> {
    let file = File::open(path)?;
    match (owner, file.metadata()?.uid()) {
        (Some(owner), found) if owner != found => Err(io::Error::other("it belongs to another user")),
        _ => Ok(io::read_to_string(file)?.trim().to_owned()),
    }
}

/// The data directory and the user of the Shrike that has every listener that a call to `targets` can
/// reach, so that its key goes to no other process. The kernel shows them only to that user and to root.
fn server_at(targets: &[SocketAddr]) -> Option<(PathBuf, u32)> {
    let is_reached = |own: SocketAddr| {
        let is_at = |target: &SocketAddr| own.ip().is_unspecified() || own.ip().to_canonical() == target.ip();
        targets.iter().any(|target| own.port() == target.port() && is_at(target))
    };
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let listeners = Vec::from_iter(
        sockets
            .filter(|socket| socket.state == TcpState::Listen && is_reached(socket.local_address))
            .map(|socket| socket.inode),
    );
    let is_shrike = |process: &Process| process.stat().is_ok_and(|stat| stat.comm.starts_with("shrike"));
    procfs::process::all_processes().ok()?.flatten().filter(is_shrike).find_map(|process| {
        let open = Vec::from_iter(process.fd().ok()?.flatten().map(|file| file.target));
        let has = |inode| open.iter().any(|target| matches!(target, FDTarget::Socket(own) if own == inode));
        if listeners.is_empty() || !listeners.iter().all(has) {
            return None;
        }
        let directory = open.iter().find_map(|target| match target {
            // Through its own root, which in a container is not ours.
            FDTarget::Path(path) if path.ends_with(LOCK_FILE) => {
                Some(format!("/proc/{}/root{}", process.pid, path.parent()?.display()).into())
            }
            _ => None,
        });
        Some((directory?, process.status().ok()?.ruid))
    })
}
