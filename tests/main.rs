//! Tests of the whole product. They are one binary, since each binary links RocksDB.

mod alter;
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
mod references;
mod schemas;
mod search;
mod startup;
mod support;
mod updates;
mod values;
