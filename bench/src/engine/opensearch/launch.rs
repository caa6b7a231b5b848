//! Starts OpenSearch from conda-forge's package or the official archive, with its
//! configuration, logs and data in the scratch space.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::engine::Launch;
use crate::host::Scratch;

const HEAP_BYTES: u64 = 4 << 30;
/// Where a conda prefix keeps Java.
const PREFIX_JAVA: &str = "lib/jvm";

pub fn command(launch: &Launch) -> Result<Command> {
    let installed =
        launch.program.ancestors().nth(2).filter(|folder| folder.join("config/jvm.options").exists());
    let installed = installed.with_context(|| {
        format!("{} is not the bin/opensearch of an installation", launch.program.display())
    })?;
    // It will not start without this folder, which conda-forge's package lacks.
    let plugins = installed.join("plugins");
    fs::create_dir_all(&plugins).with_context(|| format!("cannot create {}", plugins.display()))?;
    configure(launch, installed).context("cannot write OpenSearch's configuration")?;

    // A prefix's Java loads libraries from all over the prefix, so all of it must be in reach.
    let prefix = installed
        .ancestors()
        .nth(2)
        .filter(|prefix| prefix.join("conda-meta").exists() && prefix.join(PREFIX_JAVA).exists());
    let tree = prefix.unwrap_or(installed);
    let reachable = launch.scratch.within_reach(tree, "opensearch")?;
    let mut command = Command::new(reachable.join(launch.program.strip_prefix(tree)?));
    if prefix.is_some() {
        command.env("OPENSEARCH_JAVA_HOME", reachable.join(PREFIX_JAVA));
    }
    command.env_remove("OPENSEARCH_HOME");
    command.env("OPENSEARCH_PATH_CONF", launch.home.join("config"));
    command.env("OPENSEARCH_TMPDIR", launch.home.join("tmp"));
    // Its makers advise half of the memory.
    let heap = launch.memory_bytes.map_or(HEAP_BYTES, |limit| HEAP_BYTES.min(limit / 2)) >> 20;
    command.env("OPENSEARCH_JAVA_OPTS", format!("-Xms{heap}m -Xmx{heap}m"));
    Scratch::run_as_peer(&mut command, launch.home)?;
    Ok(command)
}

fn configure(launch: &Launch, installed: &Path) -> Result<()> {
    let (config, logs) = (launch.home.join("config"), launch.home.join("logs"));
    for folder in [&config, &logs, &launch.home.join("tmp")] {
        fs::create_dir_all(folder)?;
    }
    for file in ["log4j2.properties", "fips_java.security"] {
        if let Ok(content) = fs::read(installed.join("config").join(file)) {
            fs::write(config.join(file), content)?;
        }
    }
    // The makers' own options, less those that write into the installation: GC logs and dumps.
    let options = fs::read_to_string(installed.join("config/jvm.options"))?;
    let options: Vec<_> =
        options.lines().filter(|line| !line.contains("logs/") && !line.contains("HeapDump")).collect();
    fs::write(config.join("jvm.options"), options.join("\n"))?;

    let mut settings = json!({
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": launch.port,
        "transport.port": launch.cluster_port,
        "path.data": launch.data,
        "path.logs": logs,
        // Otherwise a disk that is nine tenths full gets no shard.
        "cluster.routing.allocation.disk.threshold_enabled": false,
        "cluster.max_shards_per_node": 2000,
    });
    if installed.join("plugins/opensearch-security").exists() {
        settings["plugins.security.disabled"] = true.into();
    }
    // JSON is YAML.
    Ok(fs::write(config.join("opensearch.yml"), serde_json::to_string_pretty(&settings)?)?)
}
