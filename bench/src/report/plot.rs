//! A report's latency curves as one SVG picture, with a panel for each class.
//!
//! The picture paints its own background, since the page around an image may be light or dark
//! whatever the reader's system prefers.

use std::fmt::{self, Display, Formatter};

use super::Report;
use super::table::whole;
use crate::engine::Kind;
use crate::query::Class;
use crate::race::CurvePoint;

const COLUMNS: usize = 3;
const PANEL_WIDTH: f64 = 310.0;
const PANEL_HEIGHT: f64 = 250.0;
const HEADING_HEIGHT: f64 = 100.0;
// The edges of the plotted area within a panel.
const LEFT: f64 = 62.0;
const RIGHT: f64 = 288.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = 200.0;

const STYLE: &str = "svg{font:12px sans-serif;--paper:#fff;--ink:#24292f;--grid:#d8dee4}\
@media(prefers-color-scheme:dark){svg{--paper:#0d1117;--ink:#e6edf3;--grid:#30363d}}\
rect{fill:var(--paper)}text{fill:var(--ink)}line{stroke:var(--grid)}\
polyline{fill:none;stroke:currentColor;stroke-width:2}\
path{fill:currentColor;stroke:currentColor;stroke-width:1.5}.behind{fill:var(--paper)}\
.title{font-size:15px;font-weight:bold}.middle{text-anchor:middle}.end{text-anchor:end}";

/// Displays as an SVG document.
pub struct Plot<'a>(pub &'a Report);

/// A logarithmic axis between two powers of ten.
struct Axis {
    low: i32,
    high: i32,
    pixels: (f64, f64),
}

impl Axis {
    /// The shortest axis that holds `values`, which are positive and not empty.
    fn around(values: impl Iterator<Item = f64> + Clone, pixels: (f64, f64)) -> Self {
        let low = values.clone().fold(f64::MAX, f64::min).log10().floor() as i32;
        let high = values.fold(f64::MIN, f64::max).log10().ceil() as i32;
        Self { low, high: high.max(low + 1), pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(self.low)) / f64::from(self.high - self.low);
        self.pixels.0 + share * (self.pixels.1 - self.pixels.0)
    }

    /// The pixel and label of each power of ten.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (self.low..=self.high).map(|power| {
            let value = 10_f64.powi(power);
            let label =
                if power < 3 { value.to_string() } else { format!("{}k", whole(value as u64 / 1_000)) };
            (self.pixel(value), label)
        })
    }
}

/// A colour that shows on either background, and a marker for readers who cannot tell colours apart.
fn look(engine: Kind) -> (&'static str, &'static str) {
    match engine {
        Kind::Shrike => ("#e0590b", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
        Kind::OpenSearch => ("#2b87d1", "m-3.5-3.5h7v7h-7z"),
        Kind::Meilisearch => ("#c264a8", "m0-4.5l4.5 8h-9z"),
        Kind::Typesense => ("#009e73", "m0-5l5 5l-5 5l-5-5z"),
    }
}

fn text(out: &mut Formatter<'_>, class: &str, (x, y): (f64, f64), content: &str) -> fmt::Result {
    writeln!(
        out,
        r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{}</text>"#,
        html_escape::encode_text(content)
    )
}

fn marker(out: &mut Formatter<'_>, engine: Kind, (x, y): (f64, f64), is_behind: bool) -> fmt::Result {
    let ((colour, shape), class) = (look(engine), if is_behind { "behind" } else { "" });
    writeln!(out, r#"<path class="{class}" color="{colour}" d="M{x:.1} {y:.1}{shape}"/>"#)
}

impl Plot<'_> {
    /// Each engine's points for `class`, less those in which a request failed.
    fn curves(&self, class: Class) -> Vec<(Kind, Vec<&CurvePoint>)> {
        let is_sound = |point: &&CurvePoint| point.outcome.failed == 0 && point.outcome.latency.p99_ms > 0.0;
        let curves = self.0.servers.iter().filter_map(|server| {
            let points: Vec<_> = server.classes.get(&class)?.curve.iter().filter(is_sound).collect();
            (!points.is_empty()).then_some((server.engine, points))
        });
        curves.collect()
    }

    fn heading(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Report { machine, documents, servers, .. } = self.0;
        text(out, "title", (16.0, 26.0), "Latency against throughput: lower and further right is better")?;
        let (documents, cpu, cores) = (whole(*documents as u64), &machine.cpu, machine.cores);
        text(
            out,
            "",
            (16.0, 46.0),
            &format!(
                "{documents} documents; {cpu}, {cores} cores. Open loop, up to each server's own top rate."
            ),
        )?;
        text(
            out,
            "",
            (16.0, 63.0),
            "Both axes are logarithmic. A hollow point fell behind its rate, so its latency is a lower bound.",
        )?;
        for (server, place) in servers.iter().zip(0_u32..) {
            let x = 22.0 + 225.0 * f64::from(place);
            marker(out, server.engine, (x, 84.0), false)?;
            let version = server.version.as_deref().unwrap_or_default();
            text(out, "", (x + 12.0, 88.0), &format!("{} {version}", server.engine))?;
        }
        Ok(())
    }
}

fn panel(out: &mut Formatter<'_>, class: Class, curves: &[(Kind, Vec<&CurvePoint>)]) -> fmt::Result {
    let points = curves.iter().flat_map(|(_, points)| points);
    let rates = Axis::around(points.clone().map(|point| point.rate), (LEFT, RIGHT));
    let latencies = Axis::around(points.map(|point| point.outcome.latency.p99_ms), (BOTTOM, TOP));
    let centre = LEFT.midpoint(RIGHT);
    text(out, "title middle", (centre, TOP - 10.0), &class.to_string())?;
    text(out, "middle", (centre, BOTTOM + 34.0), "queries a second")?;
    let middle = TOP.midpoint(BOTTOM);
    writeln!(out, r#"<text class="middle" transform="translate(24 {middle}) rotate(-90)">p99, ms</text>"#)?;
    for (x, label) in rates.ticks() {
        writeln!(out, r#"<line x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{BOTTOM}"/>"#)?;
        text(out, "middle", (x, BOTTOM + 17.0), &label)?;
    }
    for (y, label) in latencies.ticks() {
        writeln!(out, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#)?;
        text(out, "end", (LEFT - 6.0, y + 4.0), &label)?;
    }
    let place = |point: &CurvePoint| (rates.pixel(point.rate), latencies.pixel(point.outcome.latency.p99_ms));
    for (engine, points) in curves {
        let line: String =
            points.iter().map(|point| place(point)).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        writeln!(out, r#"<polyline color="{}" points="{line}"/>"#, look(*engine).0)?;
        points.iter().try_for_each(|point| marker(out, *engine, place(point), point.outcome.unsent > 0))?;
    }
    Ok(())
}

impl Display for Plot<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let panels = self.0.classes.iter().map(|&class| (class, self.curves(class)));
        let panels: Vec<_> = panels.filter(|(_, curves)| !curves.is_empty()).collect();
        let width = COLUMNS as f64 * PANEL_WIDTH;
        let height = HEADING_HEIGHT + panels.len().div_ceil(COLUMNS) as f64 * PANEL_HEIGHT;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
        )?;
        writeln!(out, r#"<style>{STYLE}</style><rect width="100%" height="100%"/>"#)?;
        self.heading(out)?;
        for (index, (class, curves)) in panels.iter().enumerate() {
            let x = (index % COLUMNS) as f64 * PANEL_WIDTH;
            let y = HEADING_HEIGHT + (index / COLUMNS) as f64 * PANEL_HEIGHT;
            writeln!(out, r#"<g transform="translate({x} {y})">"#)?;
            panel(out, *class, curves)?;
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_spans_whole_powers_of_ten_and_at_least_one() {
        let ticks = |values: &[f64]| {
            let axis = Axis::around(values.iter().copied(), (100.0, 0.0));
            axis.ticks().map(|(pixel, label)| format!("{label}@{pixel:.0}")).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(ticks(&[700.0, 0.3]), "0.1@100 1@75 10@50 100@25 1k@0");
        assert_eq!(ticks(&[10.0]), "10@100 100@0");
    }
}
