//! The experiments. Each returns data and prints nothing.

pub mod check;
pub mod child;
mod descriptor;
pub mod devices;
pub mod experiment;
pub mod failure;
mod fast;
mod flow;
pub mod harness;
mod iommu;
pub mod kernels;
pub mod launch;
pub mod machine;
mod model;
pub mod pipeline;
mod read;
pub mod sampling;
mod staging;
pub mod survey;
mod translation;
mod vmm;
pub mod watch;

use experiment::Experiment;

/// Every experiment, in the order in which they run.
pub fn experiments() -> impl Iterator<Item = &'static Experiment> {
    let groups = [
        launch::EXPERIMENTS,
        descriptor::EXPERIMENTS,
        staging::EXPERIMENTS,
        iommu::EXPERIMENTS,
        translation::EXPERIMENTS,
        vmm::EXPERIMENTS,
        read::EXPERIMENTS,
        pipeline::EXPERIMENTS,
        flow::EXPERIMENTS,
        fast::EXPERIMENTS,
    ];
    groups.into_iter().flatten()
}
