//! The server's state and storage, for people.

use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration};
use serde_json::Value;

use crate::cli::output::{Cell, Table, items, plain, printable};

fn bytes(count: &Value) -> HumanBytes {
    HumanBytes(count.as_u64().unwrap_or(0))
}

/// What `/status` and `/stats` both begin with.
pub(super) fn headline(reply: &Value) -> String {
    let uptime = Duration::from_secs(reply["uptime_seconds"].as_f64().unwrap_or(0.0) as u64);
    printable(&format!(
        "Shrike {}, up for {}, with {}",
        plain(&reply["version"]),
        HumanDuration(uptime),
        plain(&reply["simd"])
    ))
}

pub(super) fn status(reply: &Value) -> String {
    let writes = if reply["writable"] == true { "" } else { " It is REFUSING WRITES; its log says why." };
    let (resident, heap) =
        (bytes(&reply["process"]["resident_bytes"]), bytes(&reply["process"]["heap_bytes"]));
    let cores = Table::of_members(
        &reply["cores"],
        &["core", "cpu", "shards", "documents", "connections", "queued_writes"],
    );
    let row = |(name, figures): (&String, &Value)| {
        let cold = if figures["cold"] == true { ", not all in memory" } else { "" };
        let error = figures["error"].as_str().map(|error| format!(": {error}")).unwrap_or_default();
        [
            name.as_str().into(),
            (&figures["documents"]).into(),
            (&figures["deleted_documents"]).into(),
            (&figures["segments"]).into(),
            Cell::figure(bytes(&figures["index_bytes"])),
            format!("{}{cold}{error}", plain(&figures["state"])).as_str().into(),
        ]
    };
    let rows = reply["collections"].as_object().into_iter().flatten().map(row);
    let collections = Table::new(["collection", "documents", "deleted", "segments", "index", "state"], rows);
    format!(
        "{}. It holds {resident} of memory, {heap} of that heap.{writes}\n\n{cores}\n{collections}",
        headline(reply)
    )
}

pub(super) fn storage(reply: &Value) -> String {
    let row = |shard: &Value| {
        let sizes = ["disk_bytes", "sst_bytes", "wal_bytes", "segment_bytes", "pending_compaction_bytes"];
        let state = match () {
            () if shard["write_failed"] == true => "writes fail",
            () if shard["write_stalled"] == true => "writes wait for compaction",
            () if shard["running_compactions"].as_u64() > Some(0) => "compacting",
            () => "ok",
        };
        [Cell::from(&shard["shard"])]
            .into_iter()
            .chain(sizes.map(|size| Cell::figure(bytes(&shard[size]))))
            .chain([state.into()])
    };
    let headings = ["shard", "on disk", "tables", "log", "index", "to compact", "state"];
    let (shards, disk) =
        (Table::new(headings, items(&reply["shards"]).iter().map(row)), &reply["file_system"]);
    let (used, free, all) =
        (bytes(&reply["disk_bytes"]), bytes(&disk["available_bytes"]), bytes(&disk["total_bytes"]));
    format!("{shards}\nThe data takes {used}. Its disk has {free} free, of {all}.")
}

pub(super) fn compacted(reply: &Value) -> String {
    format!(
        "RocksDB's files took {}, and now take {}.",
        bytes(&reply["bytes_before"]),
        bytes(&reply["bytes_after"])
    )
}
