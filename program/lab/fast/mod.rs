//! The paths that remove the other costs, each beside its baseline.

mod file;
mod gather;
mod pin;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] =
    &[pin::EXPERIMENT, file::EXPERIMENT, gather::PAGES, gather::BY_SIZE];
