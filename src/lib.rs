//! Shrike: a thread-per-core, shared-nothing search server.
//!
//! `docs/architecture.md` is the tour. Imports point down this list, and a test checks it.

pub mod cli;

pub mod api;
pub mod client;
pub mod console;

pub mod http;
pub mod router;
pub mod shard;

pub mod backup;

pub mod runtime;
pub mod store;

pub mod access;
pub mod search;

pub mod index;
pub mod query;

pub mod schema;
pub mod text;

pub mod host;
pub mod logging;
pub mod meters;

pub mod budget;
pub mod memory;
mod ranges;
mod recent;
pub mod simd;

#[cfg(test)]
mod testing;
