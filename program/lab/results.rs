//! What the experiments found, as the run file holds it.

use std::fmt;

use doorbell::measure::Summary;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Sharing, pipeline};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// `None` where NVML could not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_sharing: Option<Sharing>,
    pub measurements: Vec<Measurement>,
    #[serde(default)]
    pub derived: Vec<Derived>,
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    #[serde(flatten)]
    pub pipeline: pipeline::Records,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub id: String,
    /// Bytes, or a count where `counts` is set.
    pub size: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts: bool,
    pub unit: Unit,
    pub median: f64,
    /// The 10th and the 90th percentile.
    pub low: f64,
    pub high: f64,
    pub samples: usize,
    /// The timing thread lost its CPU in most samples, so that those had to count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preempted: bool,
    /// What held the GPU's clock down as the samples ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttled_by: Option<String>,
    /// Views set it, from what the whole run shows.
    #[serde(skip)]
    pub in_disturbed_run: bool,
    /// Fields that another program or a later release wrote.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A figure that is worked out from measurements, or found by a test that is not timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    pub id: String,
    pub value: f64,
    pub unit: String,
    /// A sentence that gives the figure and where it comes from.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub id: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[serde(rename = "GB/s")]
    GBps,
    #[serde(rename = "ms")]
    Ms,
    #[serde(rename = "us")]
    Us,
    #[serde(rename = "ns")]
    Ns,
}

impl Unit {
    /// Turns the seconds that `size` bytes took into this unit.
    pub fn of_seconds(self, seconds: f64, size: u64) -> f64 {
        match self {
            Self::GBps => size as f64 / seconds / 1e9,
            Self::Ms => seconds * 1e3,
            Self::Us => seconds * 1e6,
            Self::Ns => seconds * 1e9,
        }
    }

    pub fn to_seconds(self, value: f64, size: u64) -> f64 {
        match self {
            Self::GBps => size as f64 / value / 1e9,
            _ => value / self.of_seconds(1.0, size),
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["GB/s", "ms", "us", "ns"][*self as usize])
    }
}

/// Names a measurement before it is taken.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub id: &'static str,
    pub size: u64,
    pub counts: bool,
    pub unit: Unit,
}

impl Figure {
    /// One whose size is in bytes.
    pub fn bytes(id: &'static str, size: usize, unit: Unit) -> Self {
        Self { id, size: size as u64, counts: false, unit }
    }

    /// One whose size is a count.
    pub fn count(id: &'static str, count: usize, unit: Unit) -> Self {
        Self { counts: true, ..Self::bytes(id, count, unit) }
    }

    /// Sums up samples, which are in seconds. `None` if there are none.
    pub fn measured(self, seconds: &[f64]) -> Option<Measurement> {
        let Self { id, size, counts, unit } = self;
        let found = Summary::of(seconds.iter().map(|&time| unit.of_seconds(time, size)))?;
        let [low, median, high] = [found.low, found.median, found.high].map(five_digits);
        Some(Measurement {
            id: id.into(),
            size,
            counts,
            unit,
            median,
            low,
            high,
            samples: found.samples.len(),
            preempted: false,
            throttled_by: None,
            in_disturbed_run: false,
            other: Map::new(),
        })
    }
}

pub(super) fn five_digits(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}

impl Measurement {
    /// The median as a time.
    pub fn seconds(&self) -> f64 {
        self.unit.to_seconds(self.median, self.size)
    }
}

impl Results {
    pub fn find(&self, id: &str, size: u64) -> Option<&Measurement> {
        self.sweep(id).find(|measurement| measurement.size == size)
    }

    /// Every size of one id.
    pub fn sweep(&self, id: &str) -> impl Iterator<Item = &Measurement> {
        self.measurements.iter().filter(move |measurement| measurement.id == id)
    }

    pub fn largest(&self, id: &str) -> Option<&Measurement> {
        self.sweep(id).max_by_key(|measurement| measurement.size)
    }

    pub fn derived(&self, id: &str) -> Option<&Derived> {
        self.derived.iter().find(|derived| derived.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_become_a_median_and_percentiles() {
        let times = Vec::from_iter((1..=11).rev().map(|n| f64::from(n) * 1e-6));
        let found = Figure::count("a", 1, Unit::Us).measured(&times).unwrap();
        assert_eq!((found.low, found.median, found.high, found.samples), (2.0, 6.0, 10.0, 11));
        let rate =
            Figure::bytes("a", 1_000_000, Unit::GBps).measured(&[1e-3, 0.0, 0.5e-3]).unwrap();
        assert_eq!((rate.median, rate.samples), (1.5, 2));
        assert!((rate.seconds() - 1e-3 / 1.5).abs() < 1e-12);
        assert_eq!(Figure::count("a", 1, Unit::Us).measured(&[]), None);
    }
}
