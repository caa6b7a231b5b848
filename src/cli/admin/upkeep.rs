//! `shrike admin snapshot` and `shrike admin verify`.

use indicatif::HumanBytes;
use serde_json::Value;

use crate::cli::failure::Failure;
use crate::cli::output::{Cell, Output, Table, items, plain, printable};
use crate::client::Client;

fn operate(client: &Client, operation: &str, parameter: &str, value: Option<&str>) -> Result<Value, Failure> {
    let query = value.map(|value| (parameter, value));
    Ok(client.call("POST", &["operations", operation], query.as_slice(), None)?)
}

pub(super) fn snapshot(client: &Client, output: Output, name: Option<&str>) -> Result<(), Failure> {
    let describe = |saved: &Value| {
        let (size, path) = (HumanBytes(saved["bytes"].as_u64().unwrap_or(0)), plain(&saved["snapshot_path"]));
        printable(&format!("Saved {} files, {size}, in {path}", saved["files"]))
    };
    Ok(output.print(&operate(client, "snapshot", "snapshot_path", name)?, describe)?)
}

pub(super) fn verify(client: &Client, output: Output, collection: Option<&str>) -> Result<(), Failure> {
    let report = operate(client, "verify", "collection", collection)?;
    output.print(&report, findings)?;
    if report["success"] == true { Ok(()) } else { Err(Failure::Damaged) }
}

fn findings(report: &Value) -> String {
    const COLUMNS: [&str; 5] = ["state", "documents", "missing", "differing", "surplus"];
    let collections = || report["collections"].as_object().into_iter().flatten();
    let row = |(name, own): (&String, &Value)| {
        [Cell::from(name.as_str())].into_iter().chain(COLUMNS.map(|column| Cell::from(&own[column])))
    };
    let table = Table::new(["collection"].into_iter().chain(COLUMNS), collections().map(row));
    let of_collections =
        collections().flat_map(|(_, own)| items(&own["damaged_files"]).iter().chain(own.get("error")));
    let problems = items(&report["damaged_files"]).iter().chain(of_collections);
    Vec::from_iter([table.to_string()].into_iter().chain(problems.map(|problem| printable(&plain(problem)))))
        .join("\n")
}
