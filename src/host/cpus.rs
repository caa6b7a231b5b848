//! Sets of CPUs, written as the kernel writes them, and confining threads to one.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// CPU numbers, as in `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Cpus(BTreeSet<usize>);

/// Text that is not a list of CPUs.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a list of CPUs such as 0-3,8, with numbers under {max}", max = CpuSet::MAX_CPU)]
pub struct BadCpus(String);

impl FromStr for Cpus {
    type Err = BadCpus;

    fn from_str(text: &str) -> Result<Self, BadCpus> {
        let range = |entry: &str| {
            let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
            let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last && last < CpuSet::MAX_CPU).then_some(first..=last)
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        Ok(ranges.ok_or_else(|| BadCpus(text.to_owned()))?.into_iter().flatten().collect())
    }
}

impl TryFrom<String> for Cpus {
    type Error = BadCpus;

    fn try_from(text: String) -> Result<Self, BadCpus> {
        text.parse()
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = Vec::from_iter(self.iter());
        let runs = cpus.chunk_by(|&a, &b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        formatter.write_str(&Vec::from_iter(runs).join(","))
    }
}

impl FromIterator<usize> for Cpus {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl Deref for Cpus {
    type Target = BTreeSet<usize>;

    fn deref(&self) -> &BTreeSet<usize> {
        &self.0
    }
}

impl Cpus {
    /// This thread's affinity mask.
    pub fn allowed() -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
    }

    /// Those that `other` has too.
    pub fn within(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// Those that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// These, unless there are none.
    pub fn or(self, other: &Self) -> Self {
        if self.is_empty() { other.clone() } else { self }
    }

    /// Keeps this thread to these CPUs, and with it every thread that it starts from now on.
    pub fn confine_thread(&self) -> std::io::Result<()> {
        let mut mask = CpuSet::new();
        self.iter().for_each(|&cpu| mask.set(cpu));
        Ok(sched_setaffinity(None, &mask)?)
    }

    /// Runs `start` so that the threads which it starts keep to these CPUs, where that is allowed.
    pub fn confining<T>(&self, start: impl FnOnce() -> T) -> T {
        let before = Self::allowed();
        self.confine_thread().ok();
        let started = start();
        before.confine_thread().ok();
        started
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_and_written_as_the_kernel_does() {
        for (text, written) in [("0", "0"), ("8, 0-3,2\n", "0-3,8"), ("4,5,7,1023", "4-5,7,1023")] {
            assert_eq!(text.parse::<Cpus>().unwrap().to_string(), written);
        }
        for text in ["", "a", "3-1", "1,,2", "-1", "0-1024", "0-99999999999999999999"] {
            assert!(text.parse::<Cpus>().is_err(), "{text}");
        }
    }
}
