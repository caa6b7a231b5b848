//! The `shrike` command. All but `serve`, `restore` and `doctor` are clients of the HTTP API.

mod admin;
mod certificates;
mod config;
mod connection;
mod doctor;
mod export;
mod failure;
mod format;
mod import;
mod load;
mod migrate;
mod output;
mod restore;
mod search;
mod serve;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};

use self::failure::{EXIT_CODES, Failure};
use crate::http::crypto_provider;

/// A thread-per-core search server that speaks Typesense's API.
#[derive(Parser)]
#[command(name = "shrike", version, after_help = EXIT_CODES)]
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
    /// Add the documents of files to a collection, making it if it is new.
    Import(import::Import),
    /// Search a collection.
    Search(search::Search),
    /// Write a collection's documents to a file.
    Export(export::Export),
    /// Copy a running Typesense's collections, documents, synonyms, curations and aliases.
    Migrate(migrate::Migrate),
    /// Look after a server: collections, aliases, keys, status, storage and load.
    Admin(admin::Admin),
    /// Make a data directory from a snapshot.
    Restore(restore::Restore),
    /// Check that this machine suits the server, and print the cure for what does not.
    Doctor(doctor::Doctor),
    /// Print the script with which a shell completes these commands.
    Completions { shell: clap_complete::Shell },
}

/// Runs the command in this process's arguments.
pub fn run() -> ExitCode {
    // For the S3 client, which cannot be given one.
    Arc::unwrap_or_clone(crypto_provider()).install_default().expect("nothing has run yet");
    let outcome = match Arguments::parse().command {
        Command::Serve(settings) => {
            let Err(error) = serve::serve(settings);
            eprintln!("shrike: {error}");
            return ExitCode::FAILURE;
        }
        Command::Doctor(doctor) => return doctor.run(),
        Command::Import(import) => import.run(),
        Command::Search(search) => search.run(),
        Command::Export(export) => export.run(),
        Command::Migrate(migrate) => migrate.run(),
        Command::Admin(admin) => admin.run(),
        Command::Restore(restore) => restore.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    match outcome {
        Err(failure) if !failure.is_closed_pipe() => {
            output::note(format_args!("shrike: {failure}"));
            failure.exit_code().into()
        }
        _ => ExitCode::SUCCESS,
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "shrike", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_arguments_clash() {
        Arguments::command().debug_assert();
    }
}
