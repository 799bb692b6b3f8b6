//! What does it cost to make host memory reachable by DMA?
//!
//! Registering pins each page, maps it in the IOMMU if there is one, and writes the GPU's page
//! tables. Runs differ in the size of the pages, or in how often the same memory is mapped.

use super::check::{Checker, randomise};
use super::experiment::Experiment;
use super::failure::{Failure, Outcome};
use super::harness::{Lab, timed};
use doorbell::driver::Error;
use doorbell_host::units::MIB;
use doorbell_host::{Pages, anonymous_pages, huge_page_share, page_size};
use doorbell_run::figures::iommu;
use doorbell_run::{Conclusion, Figure, PageKind, Reason};

/// A kind of page, and the figures of pinning it.
#[derive(Clone, Copy)]
struct Pinning {
    kind: PageKind,
    pin: Figure,
    unpin: Figure,
}

const ORDINARY: Pinning = Pinning {
    kind: PageKind::Ordinary,
    pin: iommu::PIN_SMALL_PAGES,
    unpin: iommu::UNPIN_SMALL_PAGES,
};
const HUGE: Pinning =
    Pinning { kind: PageKind::Huge, pin: iommu::PIN_HUGE_PAGES, unpin: iommu::UNPIN_HUGE_PAGES };
const PIN_SIZE: usize = 256 * MIB;
const MAP_SIZE: usize = 64 * MIB;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        figures: &[ORDINARY.pin, HUGE.pin, ORDINARY.unpin, HUGE.unpin],
        also: &[],
        headline_sizes: &[PIN_SIZE],
        brief: true,
        run: pin,
    },
    Experiment {
        figures: &[iommu::MAP_ONCE, iommu::MAP_EACH_COPY],
        also: &[],
        headline_sizes: &[MAP_SIZE],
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
    let (size, (mut ordinary, mut huge)) = lab.fit(iommu::PIN, PIN_SIZE, (2, 0), |size| {
        let (mut ordinary, huge) = (resident(size, false)?, resident(size, true)?);
        gpu.with_registered(&mut ordinary, |_| Ok(())).map(|()| (ordinary, huge))
    })?;
    let share = huge_page_share(&huge).unwrap_or(0.0);
    let got_huge =
        if share < 0.9 { Err(Failure::Skipped(Reason::FewHugePages { share })) } else { Ok(HUGE) };
    let kinds = Vec::from_iter(
        [ORDINARY].into_iter().chain(lab.or_skip(&[HUGE.pin, HUGE.unpin], got_huge)?),
    );
    let variants = kinds.iter().flat_map(|&Pinning { kind, pin, unpin }| {
        [((kind, true), pin.at(size)), ((kind, false), unpin.at(size))]
    });
    lab.compare(&Vec::from_iter(variants), |(kind, pinning)| {
        let memory = if kind == PageKind::Huge { &mut huge } else { &mut ordinary };
        let start = std::time::Instant::now();
        let pinned = gpu.with_registered(memory, |_| Ok(start.elapsed()))?;
        Ok(if pinning { pinned } else { start.elapsed() - pinned }.as_secs_f64())
    })?;
    for Pinning { kind, pin, .. } in kinds {
        if let Some(seconds) = lab.seconds(pin, size) {
            let each = seconds / (size / page_size()) as f64;
            lab.conclude(Conclusion::CostPerPage { kind, page_size: page_size() as u64, each });
        }
    }
    Ok(())
}

fn map(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
    let (size, (mut memory, target, reference)) =
        lab.fit(iommu::MAP, MAP_SIZE, (2, 2), |size| {
            Ok((resident(size, false)?, gpu.alloc(size)?, gpu.alloc(size)?))
        })?;
    let (stream, kept) = (gpu.stream()?, gpu.register(memory.to_vec())?);
    checker.reference(&memory, &reference)?;
    lab.compare(
        &[iommu::MAP_ONCE, iommu::MAP_EACH_COPY].map(|figure| (figure, figure.at(size))),
        |figure| {
            let seconds = timed(|| match figure {
                iommu::MAP_ONCE => stream.upload_sync(&kept, &target),
                _ => gpu.with_registered(&mut memory, |memory| stream.upload_sync(memory, &target)),
            })?;
            checker.device(target.as_slice(), reference.as_slice()).map(|()| seconds)
        },
    )
}
