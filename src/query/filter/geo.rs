//! The spellings of places, distances and areas.

use crate::query::lists::{bracketed, finite, list, option};
use crate::schema::geo::{Area, Point};

const METERS_PER_MILE: f64 = 1609.344;
const MAX_POLYGON_POINTS: usize = 10_000;

/// `5 km` or `3mi`, in metres.
pub(in crate::query) fn meters(text: &str) -> Result<f64, &'static str> {
    let scaled = |(unit, scale): (&str, f64)| Some(finite(text.trim().strip_suffix(unit)?)? * scale);
    let meters = [("km", 1000.0), ("mi", METERS_PER_MILE)].into_iter().find_map(scaled);
    meters.filter(|&meters| meters >= 0.0).ok_or("needs a distance in `km` or `mi`")
}

pub(in crate::query) fn point(latitude: &str, longitude: &str) -> Result<Point, &'static str> {
    let point = finite(latitude)
        .zip(finite(longitude))
        .and_then(|(latitude, longitude)| Point::new(latitude, longitude));
    point.ok_or("needs a latitude from -90 to 90 and a longitude from -180 to 180")
}

/// The items between parentheses, with a first one in brackets spread out.
fn arguments(text: &str) -> Result<Vec<&str>, &'static str> {
    let inner = text
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
        .ok_or("is not a place in parentheses")?;
    // Distances are always exact, so the radius within which they are is only a hint.
    let items = list(inner).filter(|item| !item.starts_with("exact_filter_radius"));
    Ok(items.flat_map(|item| list(bracketed(item).unwrap_or(item))).collect())
}

/// `(lat, lng)`.
pub(super) fn place(text: &str) -> Result<Point, &'static str> {
    match arguments(text)?.as_slice() {
        [latitude, longitude] => point(latitude, longitude),
        _ => Err("must be `(latitude, longitude)`"),
    }
}

/// `(lat, lng, 5 km)`, `([lat, lng], radius: 5 km)`, or the corners of a polygon.
pub(super) fn area(text: &str) -> Result<Area, &'static str> {
    match arguments(text)?.as_slice() {
        [latitude, longitude, radius] => {
            let radius =
                option(radius).filter(|(name, _)| *name == "radius").map_or(*radius, |(_, value)| value);
            Ok(Area::circle(point(latitude, longitude)?, meters(radius)?))
        }
        corners if corners.len() > 2 * MAX_POLYGON_POINTS => Err("has over 10,000 corners"),
        corners if corners.len() >= 6 && corners.len() % 2 == 0 => corners
            .chunks(2)
            .map(|corner| point(corner[0], corner[1]))
            .collect::<Result<_, _>>()
            .map(Area::Polygon),
        _ => Err("must be `(latitude, longitude, 5 km)`, or three or more corners"),
    }
}
