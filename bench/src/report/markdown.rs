//! A report as Markdown.

use std::fmt::{self, Display, Formatter};

use super::Report;
use super::agreement::{Agreement, EQUAL_SHARE_MIN, TOLERANCE, TOLERANCE_DOCUMENTS};
use super::comparison::{Better, Cell, Comparison};
use super::table::{Table, figure, whole};
use crate::load::Outcome;
use crate::race::{CLASS_DURING_IMPORT, DuringImport, ServerResult, WRITE_CLIENTS};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let machine = &self.machine;
        writeln!(
            out,
            "{} documents ({} MB), {} queries a class, seed {}.\n{}, {} cores, {:.0} GB, Linux {}.",
            whole(self.documents as u64),
            figure(self.corpus_bytes as f64 / 1e6),
            whole(self.queries_per_class as u64),
            self.seed,
            machine.cpu,
            machine.cores,
            machine.memory_bytes as f64 / 1e9,
            machine.kernel
        )?;
        out.write_str(&self.query_note)?;
        if !self.servers.is_empty() {
            writeln!(
                out,
                "\n{}\n{} connections, {} s a figure. In `vs` columns, above 1x is in Shrike's favour. `>` marks a \
                 server\nthat fell behind the rate, and `-` what an engine cannot do or was not measured.",
                self.server_table(),
                self.settings.connections,
                self.settings.seconds
            )?;
        }
        let mut writers = self.servers.iter().filter(|server| server.writes_per_second.is_some()).peekable();
        if writers.peek().is_some() {
            writeln!(
                out,
                "\nSingle writes are timed until all are durable and searchable. When acknowledged, one is:\n"
            )?;
            writers.try_for_each(|server| {
                writeln!(out, "- {}: {}.", server.engine, server.engine.acknowledgement())
            })?;
        }
        if !self.libraries.is_empty() {
            write!(out, "\n{}", self.library_table())?;
        }
        if !self.agreements.is_empty() {
            writeln!(
                out,
                "\n{}\nIn brackets, the worst pair of counts. Where marked *, {:.0}% must be equal and none may \
                 differ\nby more than both {:.0}% and {TOLERANCE_DOCUMENTS} documents. Meilisearch stops counting \
                 at 1,000; it and Typesense cut words\nby their own rules, and an old Typesense counts groups, not their documents.",
                self.agreement_table(),
                EQUAL_SHARE_MIN * 100.0,
                TOLERANCE * 100.0
            )?;
        }
        self.failures.iter().try_for_each(|failure| writeln!(out, "\n**Failed:** {failure}"))
    }
}

fn p99(outcome: &Outcome) -> Option<Cell> {
    (outcome.latency.samples > 0)
        .then_some(Cell { value: outcome.latency.p99_ms, lower_bound: outcome.unsent > 0 })
}

/// A server that let the import wait was spared some of the load, so its figure is a bound too.
fn p99_during_import(during: &DuringImport) -> Option<Cell> {
    let cell = p99(&during.searches)?;
    Some(Cell { lower_bound: cell.lower_bound || during.import_fell_behind(), ..cell })
}

impl Report {
    fn server_table(&self) -> Table {
        let heading =
            |server: &ServerResult| (server.engine.to_string(), server.version.clone().unwrap_or_default());
        let mut comparison =
            Comparison::new("Over HTTP", &self.servers.iter().map(heading).collect::<Vec<_>>());
        let of_class = |class| self.servers.iter().map(move |server| server.classes.get(class));
        for class in &self.classes {
            let cells = of_class(class).map(|figures| Some(figures?.closed_loop.as_ref()?.per_second.into()));
            comparison.row(&format!("{class}, queries/s"), Better::Higher, cells);
        }
        for class in &self.classes {
            let Some(rate) = of_class(class).find_map(|figures| figures?.open_loop_rate) else { continue };
            let cells = of_class(class).map(|figures| p99(figures?.open_loop.as_ref()?));
            comparison.row(&format!("{class}, p99 ms at {}/s", whole(rate as u64)), Better::Lower, cells);
        }
        let during_import = || self.servers.iter().map(|server| server.during_import.as_ref());
        if let Some(&DuringImport { search_rate, import_rate, seconds, .. }) =
            during_import().flatten().next()
        {
            let (searches, documents) = (whole(search_rate as u64), whole(import_rate as u64));
            let label = format!("{CLASS_DURING_IMPORT}, p99 ms at {searches}/s, importing {documents}/s");
            comparison.row(&label, Better::Lower, during_import().map(|during| p99_during_import(during?)));
            let cells = during_import().map(|during| Some(during?.import_seconds.into()));
            comparison.row(&format!("That import of {seconds} s took, s"), Better::Neither, cells);
        }
        for class in &self.classes {
            let cells = of_class(class).map(|figures| p99(figures?.closed_loop.as_ref()?));
            comparison.row(&format!("{class}, p99 ms at top rate"), Better::Lower, cells);
        }
        let mut row = |label: &str, better, value: fn(&ServerResult) -> Option<f64>| {
            comparison.row(label, better, self.servers.iter().map(|server| value(server).map(Cell::from)));
        };
        row("Import, documents/s", Better::Higher, |server| server.import_per_second);
        row("Merge or snapshot after it, s", Better::Neither, |server| server.settle_seconds);
        let writes = format!("Single writes/s, {WRITE_CLIENTS} clients");
        row(&writes, Better::Higher, |server| server.writes_per_second);
        row("Memory (PSS), MB", Better::Lower, |server| Some(server.memory_bytes? as f64 / 1e6));
        row("Disk, MB", Better::Lower, |server| Some(server.disk_bytes? as f64 / 1e6));
        row("Restart to a right answer, s", Better::Lower, |server| server.restart_seconds);
        comparison.table
    }

    fn library_table(&self) -> Table {
        let headings: Vec<_> =
            self.libraries.iter().map(|library| (library.name.into(), library.version.clone())).collect();
        let mut comparison = Comparison::new("In process, one thread, mean µs", &headings);
        let of_class = |class| self.libraries.iter().map(move |library| library.classes.get(class));
        for class in &self.classes {
            let cells = of_class(class).map(|timing| Some(timing?.top10_micros.into()));
            comparison.row(&format!("{class}, top 10"), Better::Lower, cells);
        }
        for class in &self.classes {
            let cells = of_class(class).map(|timing| Some(timing?.top10_and_count_micros.into()));
            comparison.row(&format!("{class}, top 10 and count"), Better::Lower, cells);
        }
        comparison.table
    }

    fn agreement_table(&self) -> Table {
        let pair = |agreement: &Agreement| format!("{} with {}", agreement.engine, agreement.reference);
        let mut headings = vec!["Equal counts".to_owned()];
        for pair in self.agreements.iter().map(pair) {
            if !headings.contains(&pair) {
                headings.push(pair);
            }
        }
        let mut rows = vec![headings.clone()];
        for &class in &self.classes {
            let cell = |heading: &String| {
                let found =
                    self.agreements.iter().find(|other| other.class == class && pair(other) == *heading);
                found.map_or_else(|| "-".into(), agreement_cell)
            };
            rows.push([class.to_string()].into_iter().chain(headings[1..].iter().map(cell)).collect());
        }
        Table(rows)
    }
}

fn agreement_cell(agreement: &Agreement) -> String {
    let mark = if agreement.required { "*" } else { "" };
    // Rounded down, so that 100% means all.
    let percent = (agreement.equal * 1_000 / agreement.queries) as f64 / 10.0;
    match &agreement.worst {
        Some(worst) => format!("{percent}%{mark} ({} : {})", whole(worst.found), whole(worst.expected)),
        None => format!("{percent}%{mark}"),
    }
}
