//! The experiments. Each returns data and prints nothing.

pub mod check;
mod descriptor;
pub mod doubt;
mod failure;
pub mod fast;
pub mod flow;
mod harness;
mod iommu;
pub mod kernels;
pub mod launch;
pub mod pipeline;
mod results;
pub mod sampling;
mod staging;
pub mod survey;
mod translation;
mod vmm;
mod watch;

pub use doubt::Sharing;
pub use failure::{Failure, Outcome};
pub use harness::{Lab, Settings, timed};
pub use results::{Derived, Figure, Measurement, Results, Skipped, Unit};
pub use sampling::{Sampler, brief_turns, exactly};

/// One question, and the function that answers it.
#[derive(Clone, Copy)]
pub struct Experiment {
    /// What it measures, each with a line for `bench --list`.
    pub ids: &'static [(&'static str, &'static str)],
    /// Whether the short run of plain `doorbell` includes it.
    pub brief: bool,
    pub run: fn(&mut Lab<'_>) -> Outcome,
}

/// Every experiment, in the order in which they run.
pub fn experiments() -> impl Iterator<Item = &'static Experiment> {
    let groups = [
        launch::EXPERIMENTS,
        descriptor::EXPERIMENTS,
        staging::EXPERIMENTS,
        iommu::EXPERIMENTS,
        translation::EXPERIMENTS,
        vmm::EXPERIMENTS,
        pipeline::EXPERIMENTS,
        flow::EXPERIMENTS,
        fast::EXPERIMENTS,
    ];
    groups.into_iter().flatten()
}
