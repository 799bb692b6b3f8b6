//! How fast is a copy from or to each kind of host memory?
//!
//! Runs differ only in the host memory, or in who stages it. Each copy takes the next place in a
//! large arena, so that the CPU's caches hold nothing of it.

use std::collections::BTreeMap;

use super::copies::{Copies, OnDevice, Stager, wall_clock};
use crate::lab::check::Checker;
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{Gpu, HostFlags, PinnedSlice};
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

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let figures = |kind| [Route::Dma(kind).upload(), Route::Dma(kind).download()];
    let mut kinds = vec![PinnedKind::Allocated, PinnedKind::Registered, PinnedKind::WriteCombined];
    kinds.retain(|&kind| figures(kind).into_iter().any(|figure| lab.wants(figure)));
    if lab.or_skip(&figures(PinnedKind::Registered), gpu.register(Vec::<u8>::new()))?.is_none() {
        kinds.retain(|&kind| kind != PinnedKind::Registered);
    }
    let (copier, checker) = (Copier::new(gpu)?, Checker::new(lab)?);
    let (arena, (mut pinned, on_device)) = lab.fit(staging::FAMILY, GIB, (5, 2), |size| {
        let arenas = kinds.iter().map(|&kind| Ok((kind, kind.allocate(gpu, size)?)));
        let pinned = arenas.collect::<doorbell::Result<BTreeMap<_, _>>>()?;
        Ok((pinned, OnDevice::new(gpu, size)?))
    })?;
    lab.announce("staging")?;
    let copies = Copies::new(checker, on_device)?;
    for memory in pinned.values_mut() {
        copies.stream.download_sync(copies.reference.slice(..arena)?, memory)?;
    }

    let all: Vec<_> = [6, 10, 12, 14]
        .into_iter()
        .chain(16..=26)
        .chain([28, 30])
        .map(|power| 1 << power)
        .collect();
    let sizes = copies.fitting(&lab.sweep(&all, SIZES));
    let mut bench = Bench { copies, copier, pinned };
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

struct Bench {
    copies: Copies,
    copier: Copier,
    pinned: BTreeMap<PinnedKind, Arena>,
}

impl Bench {
    fn upload(&mut self, route: Route, size: usize) -> Outcome<f64> {
        let Self { copies, copier, pinned } = self;
        let kind = match route {
            Route::Driver => return copies.upload(Stager::Driver, size, wall_clock),
            Route::Copier => return copies.upload(Stager::Copier(copier), size, wall_clock),
            Route::Dma(kind) => kind,
        };
        let place = copies.next_place(size);
        let (from, to) = (&pinned[&kind][place.clone()], copies.target.slice(..size)?);
        let seconds = timed(|| copies.stream.upload_sync(from, to))?;
        copies.checker.device(to, copies.reference.slice(place)?).map(|()| seconds)
    }

    fn download(&mut self, route: Route, size: usize) -> Outcome<f64> {
        let Self { copies, copier, pinned } = self;
        let memory = match route {
            Route::Driver => return copies.download(Stager::Driver, size, wall_clock),
            Route::Copier => return copies.download(Stager::Copier(copier), size, wall_clock),
            Route::Dma(kind) => pinned.get_mut(&kind).expect("each route has its arena"),
        };
        let place = copies.next_place(size);
        let source = copies.next_source(&place);
        let (from, to) = (copies.reference.slice(source)?, memory.slice_mut(place)?);
        let seconds = timed(|| copies.stream.download_sync(from, to))?;
        copies.checker.pinned(to, from).map(|()| seconds)
    }
}
