//! Which step of getting device memory takes the time?
//!
//! VMM lets each step of cuMemAlloc be timed alone. Runs differ only in size.

use std::time::Instant;

use super::experiment::Experiment;
use super::failure::Outcome;
use super::harness::Lab;
use doorbell::driver::{Access, Gpu, Location, Result};
use doorbell_host::units::MIB;
use doorbell_run::Figure;
use doorbell_run::figures::vmm;

const STEPS: &[Figure] =
    &[vmm::RESERVE, vmm::CREATE, vmm::MAP, vmm::SET_ACCESS, vmm::UNMAP, vmm::RELEASE, vmm::FREE];
/// The granularity of most GPUs.
const SMALL: usize = 2 * MIB;

pub const EXPERIMENTS: &[Experiment] =
    &[Experiment { figures: STEPS, also: &[], headline_sizes: &[SMALL], brief: false, run }];

/// The seconds of one step in one life of an allocation.
fn life(gpu: &Gpu, size: usize, timed_step: Figure) -> Result<f64> {
    let (mut start, mut seconds) = (Instant::now(), f64::NAN);
    let mut ended = |step| {
        let end = Instant::now();
        if step == timed_step {
            seconds = (end - start).as_secs_f64();
        }
        start = Instant::now();
    };
    let mut range = gpu.reserve(size)?;
    ended(vmm::RESERVE);
    let memory = gpu.create_physical(size, Location::Device)?;
    ended(vmm::CREATE);
    range.map(0, &memory)?;
    ended(vmm::MAP);
    range.set_access(.., Access::ReadWrite)?;
    ended(vmm::SET_ACCESS);
    range.unmap(0)?;
    ended(vmm::UNMAP);
    drop(memory);
    ended(vmm::RELEASE);
    drop(range);
    ended(vmm::FREE);
    Ok(seconds)
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let granularity = gpu.granularity(Location::Device)?;
    let large = lab.settings.max_size.map_or(64 * MIB, |most| most.min(64 * MIB));
    let mut sizes = vec![granularity, (large - large % granularity).max(granularity)];
    sizes.dedup();
    for size in lab.sweep(&sizes, &[SMALL.next_multiple_of(granularity)]) {
        let variants = Vec::from_iter(STEPS.iter().map(|&step| (step, step.at(size))));
        lab.compare(&variants, |step| Ok(life(gpu, size, step)?))?;
    }
    Ok(())
}
