//! Tests of the whole product. They are one binary, since each binary links RocksDB.

mod advanced;
mod alter;
mod collections;
mod documents;
mod durability;
mod elements;
mod exact_index;
mod exact_server;
mod facets;
mod filters;
mod highlights;
mod http;
mod import;
mod joins;
mod layers;
mod matching;
mod model;
mod multi_search;
mod references;
mod schemas;
mod search;
mod sorting;
mod startup;
mod support;
mod updates;
mod values;
