//! Which step of getting device memory takes the time?
//!
//! VMM lets each step of cuMemAlloc be timed alone. Runs differ only in size.

use std::time::Instant;

use super::{Experiment, Figure, Lab, Outcome, Unit};
use doorbell::driver::{Access, Gpu, Location, Result};
use doorbell_host::units::MIB;

const STEPS: &[(&str, &str)] = &[
    ("vmm/reserve", "cuMemAddressReserve"),
    ("vmm/create", "cuMemCreate"),
    ("vmm/map", "cuMemMap"),
    ("vmm/set-access", "cuMemSetAccess"),
    ("vmm/unmap", "cuMemUnmap"),
    ("vmm/release", "cuMemRelease"),
    ("vmm/free", "cuMemAddressFree"),
];

pub const EXPERIMENTS: &[Experiment] = &[Experiment { ids: STEPS, brief: false, run }];

/// The seconds of each step in one life of an allocation.
fn life(gpu: &Gpu, size: usize) -> Result<Vec<f64>> {
    let mut times = Vec::with_capacity(STEPS.len() + 1);
    let mut mark = || times.push(Instant::now());
    mark();
    let mut range = gpu.reserve(size)?;
    mark();
    let memory = gpu.create_physical(size, Location::Device)?;
    mark();
    range.map(0, &memory)?;
    mark();
    range.set_access(.., Access::ReadWrite)?;
    mark();
    range.unmap(0)?;
    mark();
    drop(memory);
    mark();
    drop(range);
    mark();
    Ok(times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect())
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let granularity = gpu.granularity(Location::Device)?;
    let large = lab.settings.max_size.map_or(64 * MIB, |most| most.min(64 * MIB));
    let mut sizes = vec![granularity, (large - large % granularity).max(granularity)];
    sizes.dedup();
    for size in lab.sweep(&sizes, &[granularity]) {
        let variants: Vec<_> = STEPS
            .iter()
            .enumerate()
            .map(|(step, (id, _))| (step, Figure::bytes(id, size, Unit::Us)))
            .collect();
        lab.compare(&variants, |step| Ok(life(gpu, size)?[step]))?;
    }
    Ok(())
}
