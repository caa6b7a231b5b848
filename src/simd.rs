//! The instruction set that kernels run on, chosen at run time.
//!
//! Each kernel is written once, over `fearless_simd`'s portable vectors, and compiled for every
//! level. The scalar level is the twin that tests hold the others to.

use std::fmt;
use std::str::FromStr;

use fearless_simd::Level;

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(pub(crate) Level);

/// Runs an expression with `$simd` bound to the token of a [`SimdLevel`]. What it calls must be
/// `#[inline(always)]`, or it is compiled for the baseline.
macro_rules! with_simd {
    ($level:expr, $simd:pat => $body:expr) => {
        fearless_simd::dispatch!($level.0, $simd => $body)
    };
}
pub(crate) use with_simd;

impl SimdLevel {
    /// The widest level that this CPU has.
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// Every level that this CPU has, from scalar up.
    pub fn supported() -> Vec<Self> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let vector = [
            best.as_sse4_2().map(Level::Sse4_2),
            best.as_avx2().map(Level::Avx2),
            best.as_avx512().map(Level::Avx512),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let vector = [(!best.is_fallback()).then_some(best)];
        std::iter::once(Level::fallback()).chain(vector.into_iter().flatten()).map(Self).collect()
    }

    /// The name that `--simd` takes and `/stats` shows.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) => "sse4.2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "scalar",
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A level was named that this CPU lacks.
#[derive(Debug, thiserror::Error)]
#[error("this CPU has no SIMD level `{wanted}`; it has {supported}")]
pub struct UnsupportedLevel {
    wanted: String,
    supported: String,
}

impl FromStr for SimdLevel {
    type Err = UnsupportedLevel;

    fn from_str(name: &str) -> Result<Self, UnsupportedLevel> {
        let levels = Self::supported();
        levels.iter().copied().find(|level| level.name() == name).ok_or_else(|| UnsupportedLevel {
            wanted: name.to_owned(),
            supported: levels.iter().map(|level| level.name()).collect::<Vec<_>>().join(", "),
        })
    }
}
