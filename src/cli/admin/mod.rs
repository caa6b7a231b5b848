//! `shrike admin`.

mod catalog;
mod status;
mod top;
mod upkeep;

pub(super) use self::catalog::read_schema;
use self::catalog::{Aliases, Collections, Keys};
use super::connection::Connection;
use super::failure::Failure;

#[derive(clap::Args)]
pub(super) struct Admin {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Task {
    /// List, show, create or drop collections.
    Collections {
        #[command(subcommand)]
        verb: Option<Collections>,
    },
    /// List, set or delete aliases.
    Aliases {
        #[command(subcommand)]
        verb: Option<Aliases>,
    },
    /// List, create or delete API keys.
    Keys {
        #[command(subcommand)]
        verb: Option<Keys>,
    },
    /// Show the state of the server, its cores and its collections.
    Status,
    /// Show what each shard has on disk.
    Storage,
    /// Give back the room that deleted documents take in RocksDB. Searches and writes go on.
    #[command(visible_alias = "compaction")]
    Compact,
    /// Save one instant of all the data under the server's --snapshot-root. Searches and writes go on.
    Snapshot {
        /// A new path under that root [default: the time]
        name: Option<String>,
    },
    /// Check every file, and the indexes against the documents. An index that is wrong is rebuilt.
    Verify {
        /// Only this one
        collection: Option<String>,
    },
    /// Watch each core's load and latency, until Ctrl-C.
    Top(top::Top),
}

impl Admin {
    pub fn run(self) -> Result<(), Failure> {
        let (client, output) = (&self.connection.client()?, self.connection.output);
        match self.task {
            Task::Collections { verb } => verb.unwrap_or(Collections::List).run(client, output),
            Task::Aliases { verb } => verb.unwrap_or(Aliases::List).run(client, output),
            Task::Keys { verb } => verb.unwrap_or(Keys::List).run(client, output),
            Task::Status => Ok(output.print(&client.get(&["status"])?, status::status)?),
            Task::Storage => Ok(output.print(&client.get(&["rocksdb"])?, status::storage)?),
            Task::Compact => {
                let sizes = client.call("POST", &["operations", "db", "compact"], &[], None)?;
                Ok(output.print(&sizes, status::compacted)?)
            }
            Task::Snapshot { name } => upkeep::snapshot(client, output, name.as_deref()),
            Task::Verify { collection } => upkeep::verify(client, output, collection.as_deref()),
            Task::Top(top) => top.run(client, output),
        }
    }
}
