//! What does it cost that ordinary memory cannot be reached by DMA?

mod busy;
mod copies;
mod cores;
mod fresh;
mod link;
mod many;
mod processes;
mod split;
mod sweep;

use super::experiment::Experiment;

pub use processes::upload_on_request;

pub const EXPERIMENTS: &[Experiment] = &[
    sweep::EXPERIMENT,
    fresh::EXPERIMENT,
    many::EXPERIMENT,
    cores::ONE_CPU,
    cores::BY_COUNT,
    busy::EXPERIMENT,
    processes::EXPERIMENT,
    split::EXPERIMENT,
    link::EXPERIMENT,
];
