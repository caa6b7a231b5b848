//! Tests of the whole product. They are one binary, since each binary links RocksDB.

mod collections;
mod documents;
mod durability;
mod exact_index;
mod exact_server;
mod filters;
mod http;
mod import;
mod layers;
mod model;
mod search;
mod startup;
mod support;
