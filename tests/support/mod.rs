//! A real server in a child process, and ways to talk to it.

mod client;
mod costly;
mod http2;
mod raw;
mod server;

pub use client::{Client, Reply, ask, encode, scoped_key};
pub use costly::{costly_filter, costly_server};
pub use http2::{Http2, block_on};
pub use raw::{Raw, socket};
pub use server::{KEY, Server, assert_fails, command, wait_until};

pub mod syscalls;
mod volume;

pub use volume::Volume;

/// A number from the environment, for a longer run of some test.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Says that the running test cannot be done here. It does so past the capture of output, so that it is seen.
#[allow(clippy::explicit_write, reason = "the harness would swallow what `eprintln!` prints")]
pub fn leave_out<T>(why: &str) -> Option<T> {
    use std::io::Write;
    writeln!(std::io::stderr(), "NOT RUN: {}: {why}", std::thread::current().name().unwrap()).unwrap();
    None
}

pub fn copy_folder(from: &std::path::Path, to: &std::path::Path) {
    assert!(std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}
