//! The `shrike` command.

mod certificates;
mod config;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A thread-per-core search server that speaks Typesense's API.
#[derive(Parser)]
#[command(name = "shrike", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server until it gets SIGTERM or SIGINT.
    ///
    /// A flag overrides its environment variable, which overrides the configuration file.
    Serve(config::ServeSettings),
}

/// Runs the command in this process's arguments.
pub fn run() -> ExitCode {
    let Command::Serve(settings) = Arguments::parse().command;
    let Err(error) = serve::serve(settings);
    eprintln!("shrike: {error}");
    ExitCode::FAILURE
}
