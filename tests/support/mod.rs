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
