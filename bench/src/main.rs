//! `shrike-bench` measures the throughput and latency of Shrike and other search servers.
//!
//! [`corpus`] and [`query`] make the work, and [`engine`] puts it in each server's terms. [`load`]
//! sends it. [`race`] takes servers through a whole measurement, [`library`] does the same for
//! indexes in process, and [`report`] judges and prints the results. [`relevance`] scores the
//! order of hits, not their speed, as the `spelling` command does corrections.

mod commands;
mod corpus;
mod engine;
mod host;
mod http;
mod library;
mod load;
mod query;
mod race;
mod relevance;
mod report;
mod tls;
mod words;

use std::process::ExitCode;

use clap::Parser;

/// The server's allocator, for every library that is compared in process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures the throughput and latency of Shrike and other search servers
#[derive(Parser)]
#[command(version, after_help = "Each command's --help has its method and examples.")]
enum Command {
    Run(commands::Run),
    Load(commands::Load),
    Widen(commands::Widen),
    Shards(commands::Shards),
    Relevance(commands::Relevance),
    Spelling(commands::Spelling),
    Corpus(commands::BuildCorpus),
    Queries(commands::PrintQueries),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Load(command) => command.execute(),
        Command::Widen(command) => command.execute(),
        Command::Shards(command) => command.execute(),
        Command::Relevance(command) => command.execute(),
        Command::Spelling(command) => command.execute(),
        Command::Corpus(command) => command.execute(),
        Command::Queries(command) => command.execute(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("shrike-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn the_command_line_is_consistent() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
