//! One workload, up, kernel and down, in every memory mode. Only the way in which the data reaches
//! the kernel differs between the modes.

mod comparison;
mod energy;
pub mod job;
mod modes;
mod nvtx;
pub mod options;
mod predict;
mod recorder;
pub mod room;
pub mod schedule;
mod session;
mod svm;
mod sweeps;
pub mod transpose;
mod variant;
mod workload;

use super::experiment::Experiment;

pub const EXPERIMENTS: &[Experiment] = &[comparison::MODES, svm::LIST, svm::COUNTER];
