//! What does address translation add to a GPU's load from host memory, and where does it arise?
//!
//! One thread chases pointers through 4096 cache lines, and only the span that they are spread over
//! changes. There are two controls. Device memory takes the link away. One block of host memory,
//! mapped over and over, widens the GPU's virtual span while the bus addresses stay still.

use super::experiment::Experiment;
use super::failure::{Failure, Outcome};
use super::harness::Lab;
use doorbell::driver::{Access, DeviceBuffer, Gpu, Grid, Kernel, Location, Stream};
use doorbell_host::units::{GIB, MIB};
use doorbell_run::figures::iommu;
use doorbell_run::{Conclusion, Measurement, Reason};

pub const EXPERIMENTS: &[Experiment] = &[Experiment {
    figures: &[iommu::CHASE_HOST, iommu::CHASE_ALIASED, iommu::CHASE_DEVICE],
    also: &[],
    headline_sizes: SPANS,
    brief: true,
    run,
}];

const SPANS: &[usize] = &[4 * MIB, 64 * MIB, 256 * MIB, GIB, 4 * GIB];
const LINES: usize = 4096;
const BLOCK: usize = 2 * MIB;

/// The lines' offsets in the order of the chase. They are spread evenly over the span's blocks, and
/// no two have the same place within a block, so they stay distinct when all blocks are one.
fn layout(span: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut places = Vec::from_iter(0..LINES);
    random.shuffle(&mut places);
    let offset = |(line, place): (usize, usize)| {
        (line * (span / BLOCK) / LINES * BLOCK + place * (BLOCK / LINES)) as u64
    };
    let mut offsets: Vec<_> = places.into_iter().enumerate().map(offset).collect();
    random.shuffle(&mut offsets);
    offsets
}

fn aliased(gpu: &Gpu, span: usize) -> Outcome<DeviceBuffer<u8>> {
    if !BLOCK.is_multiple_of(gpu.granularity(Location::Host)?) {
        return Err(Failure::Skipped(Reason::CoarseVmm { block: BLOCK as u64 }));
    }
    let (mut range, block) = (gpu.reserve(span)?, gpu.create_physical(BLOCK, Location::Host)?);
    (0..span).step_by(BLOCK).try_for_each(|offset| range.map(offset, &block))?;
    range.set_access(.., Access::ReadWrite)?;
    Ok(range.into_buffer()?)
}

struct Chase {
    stream: Stream,
    link: Kernel,
    chase: Kernel,
    offsets: DeviceBuffer<u64>,
    result: DeviceBuffer<u64>,
}

impl Chase {
    /// The seconds of one hop, by the GPU's clock.
    ///
    /// # Safety
    /// The GPU must be free to write every one of `offsets` from `base`.
    unsafe fn hop(&self, base: u64, offsets: &[u64]) -> Outcome<f64> {
        let mut result = [0u64; 2];
        self.stream.gpu().scope(|s| {
            let q = s.queue(&self.stream);
            q.upload_pageable(offsets, &self.offsets)?;
            // SAFETY: these are the kernels' parameters, and they touch only those offsets.
            unsafe {
                q.launch(&self.link, Grid::new(16, 256), (base, &self.offsets, LINES))?;
                q.launch(&self.chase, Grid::ONE, (base, offsets[0], LINES, &self.result))?;
            }
            q.download_pageable(&self.result, &mut result)
        })?;
        if result[1] != offsets.iter().sum::<u64>() {
            return Err(Failure::Check("the chase did not visit every line once".into()));
        }
        Ok(result[0] as f64 / 1e9 / LINES as f64)
    }
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let (link, chase) = (lab.kernel("link_chain")?, lab.kernel("chase")?);
    let chase = Chase {
        stream: gpu.stream()?,
        link,
        chase,
        offsets: gpu.alloc(LINES)?,
        result: gpu.alloc(2)?,
    };
    let (widest, (mut host, device)) = lab.fit(iommu::CHASE, 4 * GIB, (1, 1), |span| {
        Ok((gpu.pinned::<u8>(span)?, gpu.alloc::<u8>(span)?))
    })?;
    if widest < 2 * BLOCK {
        return Err(Failure::Skipped(Reason::NarrowSpan { least: 2 * BLOCK as u64 }));
    }
    let alias = if lab.wants(iommu::CHASE_ALIASED) {
        lab.or_skip(&[iommu::CHASE_ALIASED], aliased(gpu, widest))?
    } else {
        None
    };
    let bases = [
        (iommu::CHASE_HOST, Some(host.mapped_mut(gpu)?.as_raw())),
        (iommu::CHASE_ALIASED, alias.as_ref().map(DeviceBuffer::as_raw)),
        (iommu::CHASE_DEVICE, Some(device.as_raw())),
    ];
    let mut spans = lab.sweep(&[4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB, GIB, 4 * GIB], SPANS);
    spans.iter_mut().for_each(|span| *span = widest.min(*span));
    spans.dedup();
    for span in spans {
        let offsets = layout(span);
        let variants: Vec<_> =
            bases.iter().filter_map(|&(figure, base)| Some((base?, figure.at(span)))).collect();
        // SAFETY: each base has `widest` bytes behind it, which nothing else is using.
        lab.compare(&variants, |base| unsafe { chase.hop(base, &offsets) })?;
    }
    attribute(lab, widest);
    Ok(())
}

/// The nanoseconds that a load gains from the narrowest span to the widest, and their noise.
fn growth((narrow, wide): (&Measurement, &Measurement)) -> (f64, f64) {
    (wide.median - narrow.median, (wide.high - wide.low) + (narrow.high - narrow.low))
}

/// The whole growth, and the GPU's share of it. A share that is negative by less than the noise is
/// zero. One that is more so is left, to be withheld.
fn shares((total, noise): (f64, f64), aliased: Option<(f64, f64)>) -> (f64, Option<f64>) {
    let total = if total >= -noise { total.max(0.0) } else { total };
    let mmu = aliased.map(|(mmu, own_noise)| {
        let possible = mmu.min(total).max(0.0);
        if (mmu - possible).abs() <= noise + own_noise { possible } else { mmu }
    });
    (total, mmu)
}

fn attribute(lab: &mut Lab<'_>, widest: usize) {
    let ends =
        |figure| lab.results.find(figure, 4 << 20).zip(lab.results.find(figure, widest as u64));
    let Some(host) = ends(iommu::CHASE_HOST).filter(|_| widest > 4 * MIB) else { return };
    let (total, mmu) = shares(growth(host), ends(iommu::CHASE_ALIASED).map(growth));
    let (narrowest, widest) = (4 << 20, widest as u64);
    lab.conclude(Conclusion::Translation { narrowest, widest, ns: total, is_split: mmu.is_some() });
    if let Some(mmu) = mmu {
        lab.conclude(Conclusion::TranslationInGpu { ns: mmu });
        lab.conclude(Conclusion::TranslationOutside { ns: total - mmu });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_share_is_negative_only_beyond_the_noise() {
        assert_eq!(shares((175.0, 40.0), Some((70.0, 40.0))), (175.0, Some(70.0)));
        assert_eq!(shares((60.0, 9.0), Some((64.0, 9.0))), (60.0, Some(60.0)));
        assert_eq!(shares((-3.0, 9.0), Some((-5.0, 9.0))), (0.0, Some(0.0)));
        assert_eq!(shares((175.0, 40.0), Some((-477.0, 40.0))), (175.0, Some(-477.0)));
    }

    #[test]
    fn lines_reach_every_block_and_stay_distinct_when_aliased() {
        for span in [4 * MIB, 4 * GIB] {
            let distinct = |key: fn(usize) -> usize| {
                layout(span).into_iter().map(|at| key(at as usize)).collect::<BTreeSet<_>>()
            };
            assert_eq!(distinct(|at| at % BLOCK).len(), LINES);
            assert_eq!(distinct(|at| at / BLOCK), (0..span / BLOCK).collect());
        }
    }
}
