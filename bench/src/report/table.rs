//! Markdown tables that also line up in a terminal.

use std::fmt;

/// Rows of cells, the first being the headings. Every column but the first is right-aligned.
pub struct Table(pub Vec<Vec<String>>);

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.0.first().map_or(0, Vec::len)).map(width).collect();
        for (index, row) in self.0.iter().enumerate() {
            write!(formatter, "| {:<1$} |", row[0], widths[0])?;
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                write!(formatter, " {cell:>width$} |")?;
            }
            if index == 0 {
                write!(formatter, "\n|{}|", "-".repeat(widths[0] + 2))?;
                for width in &widths[1..] {
                    write!(formatter, "{}:|", "-".repeat(width + 1))?;
                }
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}

/// Three significant digits, or a whole number with its thousands marked.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => whole(value.round() as u64),
    }
}

/// A whole number with its thousands marked.
pub fn whole(value: u64) -> String {
    match value {
        ..1_000 => value.to_string(),
        _ => format!("{},{:03}", whole(value / 1_000), value % 1_000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let figures = [0.0512, 1.234, 12.34, 999.6, 1_002_003.0].map(figure);
        assert_eq!(figures, ["0.051", "1.23", "12.3", "1,000", "1,002,003"]);
    }

    #[test]
    fn columns_line_up() {
        let table = Table(vec![vec!["µs".into(), "A".into()], vec!["term".into(), "1,000".into()]]);
        assert_eq!(table.to_string(), "| µs   |     A |\n|------|------:|\n| term | 1,000 |\n");
    }
}
