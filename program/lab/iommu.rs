//! What does it cost to make host memory reachable by DMA?
//!
//! Registering pins each page, maps it in the IOMMU if there is one, and writes the GPU's page
//! tables. Runs differ in the size of the pages, or in how often the same memory is mapped.

use super::check::{Checker, randomise};
use super::{Experiment, Failure, Figure, Lab, Outcome, Unit, timed};
use doorbell::driver::Error;
use doorbell_host::units::{self, MIB};
use doorbell_host::{Pages, anonymous_pages, huge_page_share, page_size};

const PIN: [&str; 2] = ["iommu/pin/small-pages", "iommu/pin/huge-pages"];
const UNPIN: [&str; 2] = ["iommu/unpin/small-pages", "iommu/unpin/huge-pages"];
const ONCE: &str = "iommu/map/once";
const EACH: &str = "iommu/map/each-copy";

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        ids: &[
            (PIN[0], "cuMemHostRegister on resident ordinary pages"),
            (PIN[1], "the same on huge pages"),
            (UNPIN[0], "cuMemHostUnregister on ordinary pages"),
            (UNPIN[1], "the same on huge pages"),
        ],
        brief: true,
        run: pin,
    },
    Experiment {
        ids: &[
            (ONCE, "an upload from memory that stays mapped"),
            (EACH, "one that maps and unmaps its memory"),
        ],
        brief: true,
        run: map,
    },
];

fn resident(size: usize, huge: bool) -> doorbell::Result<Pages> {
    let mut pages = anonymous_pages(size, huge)
        .map_err(|error| Error::Invalid(format!("cannot map memory: {error}")))?;
    randomise(&mut pages);
    Ok(pages)
}

fn pin(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let (size, mut memory) = lab.fit("iommu/pin", 256 * MIB, (2, 0), |size| {
        let mut memory = [resident(size, false)?, resident(size, true)?];
        gpu.with_registered(&mut memory[0], |_| Ok(())).map(|()| memory)
    })?;
    let share = huge_page_share(&memory[1]).unwrap_or(0.0);
    let no_huge = Failure::Skipped(format!(
        "the kernel put only {:.0}% of the buffer in transparent huge pages",
        share * 100.0
    ));
    let kinds = 1 + lab
        .or_skip(&[PIN[1], UNPIN[1]], if share < 0.9 { Err(no_huge) } else { Ok(()) })?
        .iter()
        .len();
    let variants =
        (0..kinds).flat_map(|kind| [((kind, true), PIN[kind]), ((kind, false), UNPIN[kind])]);
    let variants: Vec<_> =
        variants.map(|(variant, id)| (variant, Figure::bytes(id, size, Unit::Ms))).collect();
    lab.compare(&variants, |(kind, pinning)| {
        let start = std::time::Instant::now();
        let pinned = gpu.with_registered(&mut memory[kind], |_| Ok(start.elapsed()))?;
        Ok(if pinning { pinned } else { start.elapsed() - pinned }.as_secs_f64())
    })?;
    let page = units::bytes(page_size() as u64);
    for (id, name, kind) in [
        (PIN[0], "iommu/cost-per-page/small", "ordinary"),
        (PIN[1], "iommu/cost-per-page/huge", "huge"),
    ] {
        if let Some(each) =
            lab.seconds(id, size).map(|seconds| seconds / (size / page_size()) as f64)
        {
            lab.derive(
                name,
                each * 1e9,
                "ns",
                format!(
                    "In {kind} pages, pinning and mapping cost {} for each {page}.",
                    units::seconds(each)
                ),
            );
        }
    }
    Ok(())
}

fn map(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (mut memory, target, reference)) =
        lab.fit("iommu/map", 64 * MIB, (2, 2), |size| {
            Ok((resident(size, false)?, gpu.alloc(size)?, gpu.alloc(size)?))
        })?;
    let (stream, kept) = (gpu.stream()?, gpu.register(memory.to_vec())?);
    checker.reference(&memory, &reference)?;
    lab.compare(&[ONCE, EACH].map(|id| (id, Figure::bytes(id, size, Unit::GBps))), |id| {
        let seconds = timed(|| match id {
            ONCE => stream.upload_sync(&kept, &target),
            _ => gpu.with_registered(&mut memory, |memory| stream.upload_sync(memory, &target)),
        })?;
        checker.device(target.as_slice(), reference.as_slice()).map(|()| seconds)
    })
}
