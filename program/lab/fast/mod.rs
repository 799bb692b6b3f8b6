//! The paths that remove the other costs, each beside its baseline.

mod file;
mod gather;
mod pin;
mod save;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] =
    &[pin::EXPERIMENT, file::EXPERIMENT, save::EXPERIMENT, gather::PAGES, gather::BY_SIZE];
