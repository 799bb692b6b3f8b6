//! Streaming through rings and blocks.

mod laps;
mod latency;
mod multiplies;
mod round_trip;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[round_trip::EXPERIMENT, latency::EXPERIMENT];
