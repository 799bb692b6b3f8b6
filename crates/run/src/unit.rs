//! The units of measurements.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
        f.write_str(match self {
            Self::GBps => "GB/s",
            Self::Ms => "ms",
            Self::Us => "us",
            Self::Ns => "ns",
        })
    }
}
