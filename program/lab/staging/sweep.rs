//! How fast is a copy from or to each kind of host memory?
//!
//! Runs differ only in the host memory, or in who stages it. Each copy takes the next place in a
//! large arena, so that the CPU's caches hold nothing of it.

use std::collections::BTreeMap;

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{DeviceBuffer, Gpu, HostFlags, PinnedSlice, Stream};
use doorbell::measure::Rotation;
use doorbell::transfer::Copier;
use doorbell_host::units::{GIB, KIB, MIB};
use doorbell_run::Figure;
use doorbell_run::figures::staging;

pub const EXPERIMENT: Experiment = Experiment {
    figures: &[
        staging::UPLOAD_PAGEABLE,
        staging::UPLOAD_COPIER,
        staging::UPLOAD_PINNED,
        staging::UPLOAD_REGISTERED,
        staging::UPLOAD_WRITE_COMBINED,
        staging::DOWNLOAD_PAGEABLE,
        staging::DOWNLOAD_COPIER,
        staging::DOWNLOAD_PINNED,
        staging::DOWNLOAD_REGISTERED,
        staging::DOWNLOAD_WRITE_COMBINED,
    ],
    also: &[],
    headline_sizes: SIZES,
    brief: true,
    run,
};

const SIZES: &[usize] = &[64, 4 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB, GIB];

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Driver,
    Copier,
    Dma(PinnedKind),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PinnedKind {
    Allocated,
    Registered,
    WriteCombined,
}

impl Route {
    fn upload(self) -> Figure {
        match self {
            Self::Driver => staging::UPLOAD_PAGEABLE,
            Self::Copier => staging::UPLOAD_COPIER,
            Self::Dma(PinnedKind::Allocated) => staging::UPLOAD_PINNED,
            Self::Dma(PinnedKind::Registered) => staging::UPLOAD_REGISTERED,
            Self::Dma(PinnedKind::WriteCombined) => staging::UPLOAD_WRITE_COMBINED,
        }
    }

    fn download(self) -> Figure {
        match self {
            Self::Driver => staging::DOWNLOAD_PAGEABLE,
            Self::Copier => staging::DOWNLOAD_COPIER,
            Self::Dma(PinnedKind::Allocated) => staging::DOWNLOAD_PINNED,
            Self::Dma(PinnedKind::Registered) => staging::DOWNLOAD_REGISTERED,
            Self::Dma(PinnedKind::WriteCombined) => staging::DOWNLOAD_WRITE_COMBINED,
        }
    }
}

impl PinnedKind {
    fn allocate(self, gpu: &Gpu, size: usize) -> doorbell::Result<Arena> {
        Ok(match self {
            Self::Allocated => Box::new(gpu.pinned(size)?),
            Self::Registered => Box::new(gpu.register(vec![0u8; size])?),
            Self::WriteCombined => {
                Box::new(gpu.pinned_with(size, HostFlags::WRITE_COMBINED | HostFlags::MAPPED)?)
            }
        })
    }
}

type Arena = Box<dyn std::ops::DerefMut<Target = PinnedSlice<u8>>>;

/// Downloads start at one of this many pages of the source, so that the bytes which an earlier one
/// left in the same place are the wrong ones.
const SHIFTS: usize = 251;
const PAGE: usize = 4 * KIB;

struct Bench {
    stream: Stream,
    copier: Copier,
    checker: Checker,
    data: Vec<u8>,
    reference: DeviceBuffer<u8>,
    target: DeviceBuffer<u8>,
    pageable: Vec<u8>,
    pinned: BTreeMap<PinnedKind, Arena>,
    cold: Rotation,
    turn: usize,
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let figures = |kind| [Route::Dma(kind).upload(), Route::Dma(kind).download()];
    let mut kinds = vec![PinnedKind::Allocated, PinnedKind::Registered, PinnedKind::WriteCombined];
    kinds.retain(|&kind| figures(kind).into_iter().any(|figure| lab.wants(figure)));
    if lab.or_skip(&figures(PinnedKind::Registered), gpu.register(Vec::<u8>::new()))?.is_none() {
        kinds.retain(|&kind| kind != PinnedKind::Registered);
    }
    let (copier, checker) = (Copier::new(gpu)?, Checker::new(lab)?);
    let (arena, (pinned, reference, target)) = lab.fit(staging::FAMILY, GIB, (5, 2), |size| {
        let arenas = kinds.iter().map(|&kind| Ok((kind, kind.allocate(gpu, size)?)));
        let pinned = arenas.collect::<doorbell::Result<_>>()?;
        Ok((pinned, gpu.alloc(size + SHIFTS * PAGE)?, gpu.alloc(size)?))
    })?;
    let (data, pageable) = (random_bytes(reference.len()), random_bytes(arena));
    let mut bench = Bench {
        stream: gpu.stream()?,
        copier,
        checker,
        data,
        reference,
        target,
        pageable,
        pinned,
        cold: Rotation::new(arena),
        turn: 0,
    };
    lab.announce("staging")?;
    bench.checker.reference(&bench.data, &bench.reference)?;
    for memory in bench.pinned.values_mut() {
        bench.stream.download_sync(bench.reference.slice(..arena)?, memory)?;
    }

    let all: Vec<_> = [6, 10, 12, 14]
        .into_iter()
        .chain(16..=26)
        .chain([28, 30])
        .map(|power| 1 << power)
        .collect();
    let mut sizes = lab.sweep(&all, SIZES);
    sizes.iter_mut().for_each(|size| *size = arena.min(*size));
    sizes.dedup();
    let routes =
        [Route::Driver, Route::Copier].into_iter().chain(kinds.into_iter().map(Route::Dma));
    let variants = |figure: fn(Route) -> Figure, size| {
        Vec::from_iter(routes.clone().map(|route| (route, figure(route).at(size))))
    };
    // Uploads come first, because downloads overwrite their sources.
    for &size in &sizes {
        lab.compare(&variants(Route::upload, size), |route| bench.upload(route, size))?;
    }
    for &size in &sizes {
        lab.compare(&variants(Route::download, size), |route| bench.download(route, size))?;
    }
    Ok(())
}

impl Bench {
    fn next_place(&mut self, size: usize) -> std::ops::Range<usize> {
        let start = self.cold.next_piece(size.next_multiple_of(PAGE)).start;
        start..start + size
    }

    fn upload(&mut self, route: Route, size: usize) -> Outcome<f64> {
        let place = self.next_place(size);
        let (from, to): (&[u8], _) = match route {
            Route::Dma(kind) => (&self.pinned[&kind][place.clone()], self.target.slice(..size)?),
            _ => (&self.data[place.clone()], self.target.slice(..size)?),
        };
        let seconds = timed(|| match route {
            Route::Copier => self.copier.upload(&self.stream, from, to),
            _ => self.stream.upload_sync(from, to),
        })?;
        self.checker.device(to, self.reference.slice(place)?).map(|()| seconds)
    }

    fn download(&mut self, route: Route, size: usize) -> Outcome<f64> {
        let place = self.next_place(size);
        self.turn = (self.turn + 1) % SHIFTS;
        let source = place.start + (self.turn + 1) * PAGE..place.end + (self.turn + 1) * PAGE;
        let from = self.reference.slice(source.clone())?;
        if let Route::Dma(kind) = route
            && let Some(memory) = self.pinned.get_mut(&kind)
        {
            let to = memory.slice_mut(place)?;
            let seconds = timed(|| self.stream.download_sync(from, to))?;
            return self.checker.pinned(to, from).map(|()| seconds);
        }
        let to = &mut self.pageable[place];
        let seconds = timed(|| match route {
            Route::Copier => self.copier.download(&self.stream, from, to),
            _ => self.stream.download_sync(from, to),
        })?;
        same_bytes(to, &self.data[source]).map(|()| seconds)
    }
}
