//! A table of figures, with Shrike's lead over each peer and over the best.

use super::table::{Table, figure};

const SUBJECT: &str = "Shrike";
const ABSENT: &str = "-";

/// Which way a measure improves.
#[derive(Clone, Copy, PartialEq)]
pub enum Better {
    Higher,
    Lower,
    /// The engines do different work, so a ratio would mislead.
    Neither,
}

/// One engine's figure.
#[derive(Clone, Copy)]
pub struct Cell {
    pub value: f64,
    /// The true figure is higher, by an unknown amount.
    pub lower_bound: bool,
}

impl From<f64> for Cell {
    fn from(value: f64) -> Self {
        Self { value, lower_bound: false }
    }
}

/// A column per engine and a row per measure. A lead above 1 always favours Shrike.
pub struct Comparison {
    subject: Option<usize>,
    pub table: Table,
}

impl Comparison {
    /// Each engine is a name and a version.
    pub fn new(corner: &str, engines: &[(String, String)]) -> Self {
        let subject = engines.iter().position(|(name, _)| name == SUBJECT);
        let mut headings = vec![corner.to_owned()];
        headings.extend(engines.iter().map(|(name, version)| format!("{name} {version}").trim().to_owned()));
        if subject.is_some() {
            let peers = engines.iter().filter(|(name, _)| name != SUBJECT);
            headings.extend(peers.map(|(name, _)| format!("vs {name}")));
            headings.extend((engines.len() > 2).then(|| "vs best".to_owned()));
        }
        Self { subject, table: Table(vec![headings]) }
    }

    /// Adds a row with a cell per engine, unless every cell is empty.
    pub fn row(&mut self, label: &str, better: Better, cells: impl Iterator<Item = Option<Cell>>) {
        let mut cells: Vec<_> = cells.collect();
        if cells.iter().all(Option::is_none) {
            return;
        }
        let show = |cell: Cell| format!("{}{}", if cell.lower_bound { ">" } else { "" }, figure(cell.value));
        let mut row = vec![Some(label.to_owned())];
        row.extend(cells.iter().map(|cell| cell.map(show)));
        if let Some(subject) = self.subject {
            let own = cells.remove(subject);
            if cells.len() > 1 {
                let badness = |cell: &Cell| if better == Better::Higher { -cell.value } else { cell.value };
                cells.push(cells.iter().flatten().copied().min_by(|a, b| badness(a).total_cmp(&badness(b))));
            }
            row.extend(cells.iter().map(|&peer| lead(own?, peer?, better)));
        }
        self.table.0.push(row.into_iter().map(|cell| cell.unwrap_or_else(|| ABSENT.into())).collect());
    }
}

fn lead(own: Cell, peer: Cell, better: Better) -> Option<String> {
    let (above, below) = match better {
        Better::Higher => (own, peer),
        Better::Lower => (peer, own),
        Better::Neither => return None,
    };
    let sign = match (above.lower_bound, below.lower_bound) {
        (false, false) => "",
        (true, false) => ">",
        (false, true) => "<",
        (true, true) => return None,
    };
    (below.value > 0.0).then(|| format!("{sign}{}x", figure(above.value / below.value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(names: &[&str], better: Better, cells: &[Option<Cell>]) -> Vec<String> {
        let engines: Vec<_> = names.iter().map(|name| (name.to_string(), "1".to_owned())).collect();
        let mut comparison = Comparison::new("", &engines);
        comparison.row("row", better, cells.iter().copied());
        comparison.table.0.iter().map(|row| row[1..].join("|")).collect()
    }

    #[test]
    fn a_lead_above_one_favours_shrike_whichever_way_the_measure_goes() {
        let names = ["Shrike", "A", "B", "C"];
        let cells = [Some(400.0.into()), Some(100.0.into()), None, Some(800.0.into())];
        assert_eq!(
            rows(&names, Better::Higher, &cells),
            ["Shrike 1|A 1|B 1|C 1|vs A|vs B|vs C|vs best", "400|100|-|800|4.00x|-|0.500x|0.500x"]
        );
        assert_eq!(rows(&names, Better::Lower, &cells)[1], "400|100|-|800|0.250x|-|2.00x|0.250x");
    }

    #[test]
    fn a_lower_bound_makes_the_lead_a_bound() {
        let (exact, bound) = (Some(100.0.into()), Some(Cell { value: 200.0, lower_bound: true }));
        assert_eq!(rows(&["Shrike", "A"], Better::Lower, &[exact, bound])[1], "100|>200|>2.00x");
        assert_eq!(rows(&["Shrike", "A"], Better::Lower, &[bound, exact])[1], ">200|100|<0.500x");
    }

    #[test]
    fn there_are_no_leads_without_shrike_and_no_empty_rows() {
        assert_eq!(rows(&["A", "B"], Better::Higher, &[None, None]), ["A 1|B 1"]);
    }
}
