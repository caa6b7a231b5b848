//! A real server in a child process, and ways to talk to it.

mod client;
mod raw;
mod server;

pub use client::{Client, Reply, ask, encode};
pub use raw::Raw;
pub use server::{KEY, Server, command, wait_until};
