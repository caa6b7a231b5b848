//! `shrike-bench queries`.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Result;
use serde_json::json;

use super::{CLASSES, Work};
use crate::engine::Kind;
use crate::query::{Class, Workload};
use crate::race::COLLECTION;

/// Print the queries that a seed draws, as JSON Lines
#[derive(Debug, clap::Args)]
pub struct PrintQueries {
    /// The kinds of query to draw
    #[arg(long, value_delimiter = ',', default_value = CLASSES)]
    classes: Vec<Class>,
    /// Print the HTTP requests that this engine would be sent
    #[arg(long)]
    engine: Option<Kind>,
    #[command(flatten)]
    work: Work,
}

impl PrintQueries {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let workloads = self.work.draw(&self.work.read_corpus()?, &self.classes)?;
        match self.print(&workloads) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }

    fn print(&self, workloads: &[Workload]) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        for workload @ Workload { class, queries, .. } in workloads {
            let engine = self.engine.map(|kind| kind.engine(&workload.collection(COLLECTION)));
            for query in queries {
                let line = match engine.as_ref().map(|engine| engine.search(query)) {
                    None => json!({"class": class, "query": query}),
                    Some(None) => continue,
                    Some(Some(request)) => {
                        let body = request.body.map(|(_, body)| body);
                        json!({"class": class, "method": request.method, "target": request.target, "body": body})
                    }
                };
                writeln!(out, "{line}")?;
            }
        }
        out.flush()
    }
}
