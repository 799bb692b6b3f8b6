//! What does it cost that ordinary memory cannot be reached by DMA?

mod link;
mod split;
mod sweep;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[sweep::EXPERIMENT, split::EXPERIMENT, link::EXPERIMENT];
