//! What is the fastest way to move many scattered pieces?
//!
//! The pieces lie in random order over four times their size of host memory, and go to one range on
//! the device. Runs differ only in the method, and each one's time includes building its list.

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{DeviceBuffer, DeviceSlice, Pinned, PinnedSlice, Result, Stream};
use doorbell::transfer::{Copier, Method};
use doorbell_host::units::{KIB, MIB};
use doorbell_run::figures::gather;

pub const PAGES: Experiment = Experiment {
    figures: &[gather::DOORBELL, gather::BATCH, gather::LOOP, gather::ORDINARY, gather::SCATTER],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run: pages,
};

pub const BY_SIZE: Experiment = Experiment {
    figures: &[
        gather::BY_SIZE_CHOSEN,
        gather::BY_SIZE_KERNEL,
        gather::BY_SIZE_PACKING,
        gather::BY_SIZE_BATCH,
    ],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run: by_size,
};

#[derive(Clone, Copy)]
enum Way {
    Gather(Option<Method>),
    Batch,
    Loop,
    Ordinary,
    Scatter,
}

struct Bench {
    stream: Stream,
    copier: Copier,
    checker: Checker,
    ordinary: Vec<u8>,
    pinned: Pinned<u8>,
    /// Where each piece is on the host.
    starts: Vec<usize>,
    size: usize,
    target: DeviceBuffer<u8>,
    reference: DeviceBuffer<u8>,
}

impl Bench {
    fn new(lab: &mut Lab<'_>, count: usize, size: usize) -> Outcome<Self> {
        let (gpu, checker, ordinary) =
            (lab.gpu, Checker::new(lab)?, random_bytes(4 * count * size));
        let mut starts = Vec::from_iter((0..ordinary.len()).step_by(size));
        fastrand::shuffle(&mut starts);
        starts.truncate(count);
        let (target, reference) = (gpu.alloc(count * size)?, gpu.alloc(count * size)?);
        checker.reference(
            &starts
                .iter()
                .map(|&start| &ordinary[start..start + size])
                .collect::<Vec<_>>()
                .concat(),
            &reference,
        )?;
        Ok(Self {
            stream: gpu.stream()?,
            copier: Copier::new(gpu)?,
            checker,
            pinned: gpu.pinned_from(&ordinary)?,
            ordinary,
            starts,
            size,
            target,
            reference,
        })
    }

    fn pieces<'a>(&'a self, host: &'a [u8]) -> Result<Vec<(&'a [u8], DeviceSlice<'a, u8>)>> {
        let mut pieces = Vec::with_capacity(self.starts.len());
        for (index, &start) in self.starts.iter().enumerate() {
            pieces.push((
                &host[start..start + self.size],
                self.target.slice(index * self.size..(index + 1) * self.size)?,
            ));
        }
        Ok(pieces)
    }

    fn time(&mut self, way: Way) -> Outcome<f64> {
        let (gpu, stream) = (self.stream.gpu(), &self.stream);
        let seconds = match way {
            Way::Gather(method) => {
                timed(|| self.copier.gather_by(method, stream, self.pieces(&self.pinned)?))
            }
            Way::Ordinary => timed(|| self.copier.gather(stream, self.pieces(&self.ordinary)?)),
            Way::Loop => timed(|| {
                gpu.scope(|s| {
                    self.pieces(&self.pinned)?
                        .into_iter()
                        .try_for_each(|(from, to)| s.queue(stream).upload_pageable(from, to))
                })
            }),
            Way::Batch => timed(|| {
                gpu.scope(|s| {
                    let mut batch = s.queue(stream).batch();
                    self.pieces(&self.pinned)?.into_iter().try_for_each(|(from, to)| {
                        batch.upload(PinnedSlice::assume_pinned(from), to)
                    })?;
                    batch.submit()
                })
            }),
            Way::Scatter => return self.scatter(),
        }?;
        self.checker.device(self.target.as_slice(), self.reference.as_slice()).map(|()| seconds)
    }

    /// Wipes the pinned pieces, and times putting them back.
    fn scatter(&mut self) -> Outcome<f64> {
        let (size, mut places) =
            (self.size, Vec::from_iter(self.pinned.chunks_mut(self.size).map(Some)));
        let mut pieces = Vec::new();
        for (index, place) in
            self.starts.iter().filter_map(|start| places[start / size].take()).enumerate()
        {
            place.fill(0);
            pieces.push((self.reference.slice(index * size..(index + 1) * size)?, place));
        }
        let seconds = timed(|| self.copier.scatter(&self.stream, pieces))?;
        same_bytes(&self.pinned, &self.ordinary).map(|()| seconds)
    }
}

fn pages(lab: &mut Lab<'_>) -> Outcome {
    const COUNT: usize = 1024;
    let mut bench = Bench::new(lab, COUNT, 4 * KIB)?;
    let can_batch = lab.gpu.driver().api().cuMemcpyBatchAsync.get().map_err(doorbell::Error::from);
    let can_batch = lab.or_skip(&[gather::BATCH], can_batch)?.is_some();
    let gathers = [
        (Way::Gather(None), gather::DOORBELL),
        (Way::Batch, gather::BATCH),
        (Way::Loop, gather::LOOP),
        (Way::Ordinary, gather::ORDINARY),
    ];
    let gathers = gathers.into_iter().filter(|(_, figure)| can_batch || *figure != gather::BATCH);
    let gathers = Vec::from_iter(gathers.map(|(way, figure)| (way, figure.at(COUNT))));
    lab.compare(&gathers, |way| bench.time(way))?;
    // Scatter leaves the pieces in the CPU's caches, so it is kept apart from the gathers.
    lab.compare(&[(Way::Scatter, gather::SCATTER.at(COUNT))], |way| bench.time(way))
}

/// 1024 pieces, or as many as make 64 MiB.
fn by_size(lab: &mut Lab<'_>) -> Outcome {
    let (most, _) = lab.fit(gather::BY_SIZE, 64 * MIB, (9, 2), |_| Ok(()))?;
    for size in [16, 64, 256, KIB, 16 * KIB, 256 * KIB, MIB, 4 * MIB]
        .into_iter()
        .filter(|&size| size <= most)
    {
        let mut bench = Bench::new(lab, (most / size).min(1024), size)?;
        let variants = [
            (None, gather::BY_SIZE_CHOSEN.at(size)),
            (Some(Method::Kernel), gather::BY_SIZE_KERNEL.at(size)),
            (Some(Method::Packing), gather::BY_SIZE_PACKING.at(size)),
            (Some(Method::Batch), gather::BY_SIZE_BATCH.at(size)),
        ];
        lab.compare(&variants, |method| bench.time(Way::Gather(method)))?;
    }
    Ok(())
}
