//! `shrike doctor`: whether the server can run on this machine, and what would make it run better.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use super::config::{Hardware, HardwareFlags, ServeSettings};
use super::output::Output;
use crate::host::{Finding, Kernel, Verdict, examine};
use crate::runtime::{StartError, check_io_uring, check_locked_memory, raise_limits};

/// Fewer work, but limit the connections to three quarters of them.
const AMPLE_DESCRIPTORS: u64 = 65_536;

/// Give it what `serve` will get, and run it as the server's user.
#[derive(clap::Args)]
pub(super) struct Doctor {
    /// The server's configuration file
    #[arg(long, env = "SHRIKE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    hardware: HardwareFlags,
    #[command(flatten)]
    output: Output,
}

/// A check that the server makes as it starts. Its error is the cause, a semicolon and the cure.
fn required(check: &'static str, found: impl ToString, outcome: Result<(), StartError>) -> Finding {
    let Err(message) = outcome.map_err(|error| error.to_string()) else { return Finding::ok(check, found) };
    let (found, cure) = message.split_once("; ").unwrap_or((&message, ""));
    Finding { check, verdict: Verdict::Fail, found: found.to_owned(), cure: Some(cure.to_owned()) }
}

fn placement(Hardware { topology, layout, is_oversubscribed, .. }: &Hardware) -> [Finding; 2] {
    let (cpus, physical, nodes) = (topology.online.len(), topology.physical_cores(), topology.nodes.len());
    let (cores, pinned, rest) = (layout.core_cpus.len(), layout.pinned(), &layout.housekeeping);
    [
        Finding::ok("machine", format!("CPUs: {cpus}, physical cores: {physical}, NUMA nodes: {nodes}")),
        Finding::ok("placement", format!("cores: {cores} on CPUs {pinned}, other threads on {rest}"))
            .warn_if(*is_oversubscribed, "lower --cores, or give the server more CPUs"),
    ]
}

impl Doctor {
    /// Fails only if the server could not start.
    pub fn run(self) -> ExitCode {
        self.report().unwrap_or_else(|error| {
            eprintln!("shrike: {error}");
            ExitCode::FAILURE
        })
    }

    fn report(self) -> Result<ExitCode, Box<dyn Error>> {
        let Self { config, hardware, output } = self;
        let hardware = ServeSettings::hardware_only(config, hardware)?;
        let [descriptors, locked_bytes] = raise_limits();
        let locked =
            if locked_bytes == u64::MAX { "unlimited".into() } else { format!("{} KiB", locked_bytes >> 10) };
        let mut findings = Vec::from(placement(&hardware));
        findings.extend([
            required("io_uring", "available", check_io_uring()),
            required("locked memory", locked, check_locked_memory(locked_bytes)),
            Finding::ok("descriptors", descriptors).warn_if(
                descriptors < AMPLE_DESCRIPTORS,
                format!(
                    "raise the hard limit to {AMPLE_DESCRIPTORS} or more, with `ulimit -Hn` or `LimitNOFILE=`"
                ),
            ),
        ]);
        findings.extend(examine(
            &Kernel::running(),
            &hardware.topology,
            &hardware.layout,
            hardware.huge_pages,
        ));

        let line = |Finding { check, verdict, found, cure }: &Finding| {
            let cure = cure.as_ref().map_or(String::new(), |cure| format!("{:22}cure: {cure}\n", ""));
            format!("{:6}{check:16}{found}\n{cure}", format!("{verdict:?}").to_lowercase())
        };
        output.print(&serde_json::json!(findings), |_| String::from_iter(findings.iter().map(line)))?;
        let can_start = findings.iter().all(|finding| finding.verdict != Verdict::Fail);
        Ok(if can_start { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
