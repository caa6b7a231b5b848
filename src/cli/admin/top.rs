//! `shrike admin top`: each core's last few seconds.

use std::io::{self, Write};
use std::time::Duration;

use console::Term;
use serde_json::Value;

use super::status::headline;
use crate::cli::failure::Failure;
use crate::cli::output::{Cell, Output, Table, items};
use crate::client::Client;

const BAR_WIDTH: usize = 10;
/// The cursor goes home, and all below it is erased.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";
const HEADINGS: [&str; 12] = [
    "core", "busy", "", "search/s", "p50 ms", "p99 ms", "write/s", "all/s", "errors", "conns", "queued",
    "stalls",
];

#[derive(clap::Args)]
pub(super) struct Top {
    /// The time between two views, which is also the time that each covers
    #[arg(long, short = 'd', value_name = "SECONDS", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10))]
    interval: u64,
    /// Stop after so many views [default: never on a terminal, and otherwise 1]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
}

impl Top {
    pub fn run(self, client: &Client, output: Output) -> Result<(), Failure> {
        let is_live = Term::stdout().is_term();
        for view in 0..self.count.unwrap_or(if is_live { u64::MAX } else { 1 }) {
            if view > 0 {
                std::thread::sleep(Duration::from_secs(self.interval));
            }
            let stats = client.call("GET", &["stats"], &[("window", &self.interval.to_string())], None)?;
            if is_live && !output.json {
                write!(io::stdout(), "{CLEAR_SCREEN}")?;
            }
            output.print(&stats, |stats| {
                let cores = items(&stats["cores"]).iter().map(|core| row(&core["core"].to_string(), core));
                let table = Table::new(HEADINGS, [row("all", stats)].into_iter().chain(cores));
                format!("{}. The last {} s:\n\n{table}", headline(stats), self.interval)
            })?;
        }
        Ok(())
    }
}

fn row(name: &str, figures: &Value) -> [Cell; HEADINGS.len()] {
    let (recent, number) = (&figures["recent"], |value: &Value| value.as_f64().unwrap_or(0.0));
    let (requests, busy) = (&recent["requests"], number(&recent["busy"]).clamp(0.0, 1.0));
    let rate = |kinds: &[&str]| {
        Cell::figure(format_args!(
            "{:.0}",
            kinds.iter().map(|&kind| number(&requests[kind]["per_second"])).sum::<f64>()
        ))
    };
    let latency = |percentile: &str| match requests["search"]["count"].as_u64() {
        None | Some(0) => Cell::figure("-"),
        _ => Cell::figure(format_args!(
            "{:.2}",
            number(&requests["search"]["latency_us"][percentile]) / 1000.0
        )),
    };
    let bar = format!("[{:BAR_WIDTH$}]", "|".repeat((busy * BAR_WIDTH as f64).round() as usize));
    [
        Cell::figure(name),
        Cell::figure(format_args!("{:.0}%", 100.0 * busy)),
        bar.as_str().into(),
        rate(&["search"]),
        latency("p50"),
        latency("p99"),
        rate(&["write", "delete", "import"]),
        rate(&["all"]),
        Cell::figure(number(&recent["client_errors"]) + number(&recent["server_errors"])),
        (&figures["connections"]).into(),
        (&figures["queued_writes"]).into(),
        (&figures["stalls"]).into(),
    ]
}
