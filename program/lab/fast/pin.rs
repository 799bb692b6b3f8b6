//! How long does it take to get pinned memory?
//!
//! Runs differ only in who allocates. Each gets fresh pages, except from the pool.

use std::time::Instant;

use crate::lab::check::{Checker, random_bytes};
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit};
use doorbell::transfer::{PinnedPool, pin};
use doorbell_host::units::GIB;

const HOST_ALLOC: &str = "pin/host-alloc";
const FAST: &str = "pin/fast";
const POOL: &str = "pin/pool";

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        (HOST_ALLOC, "cuMemHostAlloc"),
        (FAST, "huge pages, touched in parallel and registered"),
        (POOL, "a block that PinnedPool has kept"),
    ],
    brief: false,
    run,
};

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (reference, _)) = lab.fit("pin", GIB, (2, 1), |size| {
        Ok((gpu.alloc::<u8>(size)?, gpu.pinned::<u8>(2 * size)?.len()))
    })?;
    let (stream, pool) = (gpu.stream()?, PinnedPool::new(gpu, size));
    checker.reference(&random_bytes(size), &reference)?;
    lab.compare(&[HOST_ALLOC, FAST, POOL].map(|id| (id, Figure::bytes(id, size, Unit::Ms))), |id| {
        let start = Instant::now();
        let mut memory = match id {
            HOST_ALLOC => gpu.pinned::<u8>(size),
            FAST => pin(gpu, size),
            _ => pool.get(size),
        }?;
        let seconds = start.elapsed().as_secs_f64();
        // The checker reads it through its mapping, so this fails unless all of it is pinned.
        stream.download_sync(&reference, &mut memory)?;
        checker.pinned(&memory, reference.as_slice()).map(|()| seconds)
    })
}
