//! Points and polygons on the globe.

use std::fmt;

use serde::Serialize;

/// The mean radius of the Earth.
pub const EARTH_METERS: f64 = 6_371_010.0;
/// Stored coordinates are whole numbers of these, which are about a centimetre.
const UNITS_PER_DEGREE: f64 = 1e7;
/// A longer edge between points of one latitude follows that parallel. It is the side of a zoomed-out
/// map, and as a great circle would leave out much of what the map shows.
const MAX_BOWED_PARALLEL_DEGREES: f64 = 90.0;

/// A place, in degrees.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// From -90 to 90.
    pub latitude: f64,
    /// From -180 to 180.
    pub longitude: f64,
}

impl Point {
    /// The size of an encoded point. A polygon is its points end to end.
    pub const BYTES: usize = 8;

    /// None if a coordinate is out of range.
    pub fn new(latitude: f64, longitude: f64) -> Option<Self> {
        (latitude.abs() <= 90.0 && longitude.abs() <= 180.0).then_some(Self { latitude, longitude })
    }

    /// Bytes that sort by latitude, so that a band of the globe is a range of a column.
    pub fn encode(self) -> [u8; Self::BYTES] {
        let units = |degrees: f64| u64::from(((degrees + 180.0) * UNITS_PER_DEGREE).round() as u32);
        (units(self.latitude) << 32 | units(self.longitude)).to_be_bytes()
    }

    /// The point at the start of `encoded`.
    #[inline]
    pub fn decode(encoded: &[u8]) -> Self {
        let bits = encoded.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        let degrees = |units: u32| (f64::from(units) - 180.0 * UNITS_PER_DEGREE) / UNITS_PER_DEGREE;
        Self { latitude: degrees((bits >> 32) as u32), longitude: degrees(bits as u32) }
    }

    /// The distance along the surface.
    #[inline]
    pub fn meters_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let parallels = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let chord = haversine(other.latitude - self.latitude)
            + parallels * haversine(other.longitude - self.longitude);
        2.0 * EARTH_METERS * chord.sqrt().min(1.0).asin()
    }

    /// Degrees east from `self` to `other`, the short way round.
    #[inline]
    fn east_to(self, other: Self) -> f64 {
        let east = other.longitude - self.longitude;
        if east.abs() > 180.0 { east - 360f64.copysign(east) } else { east }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{},{}]", self.latitude, self.longitude)
    }
}

/// A part of the globe.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Area {
    /// Within some metres of a point.
    Circle(Circle),
    /// Within a ring of points, in either winding.
    Polygon(Vec<Point>),
}

/// A circle, and how far east or west of its centre it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Circle {
    center: Point,
    meters: f64,
    #[serde(skip)]
    reach: f64,
}

impl Area {
    /// The points within `meters` of `center`.
    pub fn circle(center: Point, meters: f64) -> Self {
        let angle = meters / EARTH_METERS;
        let holds_a_pole = center.latitude.abs() + angle.to_degrees() >= 90.0;
        let reach = if holds_a_pole {
            180.0
        } else {
            (angle.sin() / center.latitude.to_radians().cos()).asin().to_degrees()
        };
        Self::Circle(Circle { center, meters, reach: reach + 1e-6 })
    }

    /// The least and the greatest encoded point that it could hold.
    pub fn band(&self) -> [[u8; Point::BYTES]; 2] {
        let (south, north) = match self {
            Self::Circle(Circle { center, meters, .. }) => {
                let degrees = (meters / EARTH_METERS).to_degrees();
                (center.latitude - degrees, center.latitude + degrees)
            }
            Self::Polygon(ring) if circles_a_pole(ring.iter().copied()) => (-90.0, 90.0),
            Self::Polygon(ring) => edges(ring.iter().copied())
                .map(Edge::latitudes)
                .fold((90.0, -90.0), |all: (f64, f64), own| (all.0.min(own.0), all.1.max(own.1))),
        };
        [(south.max(-90.0) - 1e-6, -180.0), (north.min(90.0) + 1e-6, 180.0)]
            .map(|(latitude, longitude)| Point { latitude, longitude }.encode())
    }

    /// Whether `point` is within it.
    #[inline]
    pub fn holds(&self, point: Point) -> bool {
        match self {
            Self::Circle(Circle { center, meters, reach }) => {
                center.east_to(point).abs() <= *reach && center.meters_to(point) <= *meters
            }
            Self::Polygon(ring) => ring_holds(ring.iter().copied(), point),
        }
    }
}

/// Whether an encoded polygon holds `point`.
pub fn polygon_holds(encoded: &[u8], point: Point) -> bool {
    ring_holds(encoded.chunks_exact(Point::BYTES).map(Point::decode), point)
}

/// One side of a polygon. It follows a great circle, and so takes the short way round.
#[derive(Clone, Copy)]
struct Edge {
    from: Point,
    to: Point,
}

impl Edge {
    /// Degrees eastward. One from -180 to 180 goes all the way.
    #[inline]
    fn east(self) -> f64 {
        let east = self.to.longitude - self.from.longitude;
        if east.abs() == 360.0 { east } else { self.from.east_to(self.to) }
    }

    /// A southern and a northern latitude that it stays between, however it bows towards a pole.
    #[inline]
    fn latitudes(self) -> (f64, f64) {
        let bow = self.from.east_to(self.to).powi(2) / 180.0;
        (self.from.latitude.min(self.to.latitude) - bow, self.from.latitude.max(self.to.latitude) + bow)
    }

    #[inline]
    fn is_due_north_of(self, point: Point) -> bool {
        let (Self { from, to }, east) = (self, self.east());
        if east.abs() == 360.0 {
            let along = (point.longitude - from.longitude) / east;
            return from.latitude + (to.latitude - from.latitude) * along > point.latitude;
        }
        let (start, end) = (point.east_to(from), point.east_to(to));
        if (start > 0.0) == (end > 0.0) || (end - start).abs() > 180.0 {
            return false;
        }
        let (south, north) = self.latitudes();
        let is_side_of_map = from.latitude == to.latitude && east.abs() > MAX_BOWED_PARALLEL_DEGREES;
        if is_side_of_map || !(south..=north).contains(&point.latitude) {
            return from.latitude > point.latitude;
        }
        // A great circle is straight where each point's height is the tangent of its latitude.
        let height = |point: Point| point.latitude.to_radians().tan();
        let sine = |degrees: f64| degrees.abs().to_radians().sin();
        height(from) * sine(end) + height(to) * sine(start) > height(point) * sine(east)
    }
}

fn edges(ring: impl Iterator<Item = Point> + Clone) -> impl Iterator<Item = Edge> {
    ring.clone().zip(ring.cycle().skip(1)).map(|(from, to)| Edge { from, to })
}

/// Whether a ring goes right round the globe.
#[inline]
fn circles_a_pole(ring: impl Iterator<Item = Point> + Clone) -> bool {
    edges(ring).map(Edge::east).sum::<f64>().abs() > 180.0
}

/// Counts the edges between `point` and the north pole. A ring round the globe holds the nearer pole.
fn ring_holds(ring: impl Iterator<Item = Point> + Clone, point: Point) -> bool {
    let is_northern = || ring.clone().map(|corner| corner.latitude).sum::<f64>() > 0.0;
    let is_parted = edges(ring.clone()).filter(|edge| edge.is_due_north_of(point)).count() % 2 == 1;
    is_parted != (circles_a_pole(ring.clone()) && is_northern())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn point(latitude: f64, longitude: f64) -> Point {
        Point::new(latitude, longitude).unwrap()
    }

    #[test]
    fn a_degree_of_a_great_circle_is_111_kilometres() {
        for (a, b) in [(point(0.0, 179.5), point(0.0, -179.5)), (point(89.5, 0.0), point(89.5, 180.0))] {
            assert_eq!(a.meters_to(b).round(), 111_195.0);
        }
    }

    #[test]
    fn a_polygon_may_wind_either_way_and_cross_the_date_line() {
        let mut ring =
            vec![point(-10.0, 170.0), point(10.0, 170.0), point(10.0, -170.0), point(-10.0, -170.0)];
        for _ in 0..2 {
            let area = Area::Polygon(ring.clone());
            assert!(area.holds(point(0.0, 175.0)) && area.holds(point(9.0, -180.0)));
            assert!(
                !area.holds(point(0.0, 0.0))
                    && !area.holds(point(11.0, 175.0))
                    && !area.holds(point(-11.0, 175.0))
            );
            ring.reverse();
        }
    }

    #[test]
    fn a_ring_round_the_globe_holds_the_nearer_pole() {
        for sign in [1.0, -1.0] {
            let area =
                Area::Polygon(Vec::from_iter((-3..3).map(|at| point(70.0 * sign, 60.0 * f64::from(at)))));
            assert!(area.holds(point(80.0 * sign, 10.0)) && !area.holds(point(60.0 * sign, 10.0)));
        }
    }

    fn side(a: Point, b: Point, c: Point) -> bool {
        let [a, b, c] = [a, b, c].map(|Point { latitude, longitude }| {
            let (north, east) = (latitude.to_radians(), longitude.to_radians());
            [north.cos() * east.cos(), north.cos() * east.sin(), north.sin()]
        });
        let term = |i: usize| a[i] * (b[(i + 1) % 3] * c[(i + 2) % 3] - b[(i + 2) % 3] * c[(i + 1) % 3]);
        (0..3).map(term).sum::<f64>() > 0.0
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        #[test]
        fn a_triangle_holds_what_is_within_three_planes(
            points in prop::array::uniform4((-89.0..89.0, 0.0..179.0)),
            west in 0.0..360.0,
        ) {
            let [a, b, c, inner] = points.map(|(north, east): (f64, f64)| point(north, (west + east) % 360.0 - 180.0));
            let is_within = [(a, b), (b, c), (c, a)].iter().all(|&(from, to)| side(from, to, inner) == side(a, b, c));
            let area = Area::Polygon(vec![a, b, c]);
            let [south, north] = area.band();
            prop_assert_eq!(area.holds(inner) && (south..=north).contains(&inner.encode()), is_within);
        }

        #[test]
        fn a_circles_short_cuts_lose_no_point(a in (-90.0..90.0, -180.0..180.0), b in (-90.0..90.0, -180.0..180.0), spare in 1.0001..1.2) {
            let (center, stored) = (point(a.0, a.1), point(b.0, b.1).encode());
            let area = Area::circle(center, center.meters_to(Point::decode(&stored)) * spare);
            let [south, north] = area.band();
            prop_assert!(area.holds(Point::decode(&stored)) && (south..=north).contains(&stored));
        }
    }
}
