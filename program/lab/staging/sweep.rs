//! How fast is a copy from or to each kind of host memory?
//!
//! Runs differ only in the host memory, or in who stages it. Each copy takes the next place in a
//! large arena, so that the CPU's caches hold nothing of it.

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::{Experiment, Figure, Lab, Outcome, Unit, timed};
use doorbell::driver::{DeviceBuffer, HostFlags, PinnedSlice, Stream};
use doorbell::measure::Rotation;
use doorbell::transfer::Copier;
use doorbell_host::units::{GIB, KIB, MIB};

pub const EXPERIMENT: Experiment = Experiment {
    ids: &[
        ("staging/upload/pageable", "ordinary memory, staged by the driver"),
        ("staging/upload/copier", "ordinary memory, staged by Copier"),
        ("staging/upload/pinned", "memory from cuMemHostAlloc"),
        ("staging/upload/registered", "ordinary memory after cuMemHostRegister"),
        ("staging/upload/write-combined", "pinned memory that bypasses the CPU's caches"),
        ("staging/download/pageable", "ordinary memory, staged by the driver"),
        ("staging/download/copier", "ordinary memory, staged by Copier"),
        ("staging/download/pinned", "memory from cuMemHostAlloc"),
        ("staging/download/registered", "ordinary memory after cuMemHostRegister"),
        ("staging/download/write-combined", "pinned memory that bypasses the CPU's caches"),
    ],
    brief: true,
    run,
};

/// In the order of the ids.
const ROUTES: [Route; 5] =
    [Route::Driver, Route::Copier, Route::Dma(0), Route::Dma(1), Route::Dma(2)];

#[derive(Clone, Copy)]
enum Route {
    Driver,
    Copier,
    /// From or to the pinned arena with this index.
    Dma(usize),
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
    pinned: [Option<Arena>; 3],
    cold: Rotation,
    turn: usize,
}

fn run(lab: &mut Lab<'_>) -> Outcome {
    let gpu = lab.gpu;
    let (uploads, downloads) = EXPERIMENT.ids.split_at(ROUTES.len());
    let ids = |route: usize| [uploads[route].0, downloads[route].0];
    let mut wanted = [2, 3, 4].map(|route| ids(route).iter().any(|id| lab.wants(id)));
    if lab.or_skip(&ids(3), gpu.register(Vec::<u8>::new()))?.is_none() {
        wanted[1] = false;
    }
    let (copier, checker) = (Copier::new(gpu)?, Checker::new(lab)?);
    let (arena, (pinned, reference, target)) = lab.fit("staging", GIB, (5, 2), |size| {
        let pinned = [
            wanted[0]
                .then(|| gpu.pinned(size))
                .transpose()?
                .map(|memory| Box::new(memory) as Arena),
            wanted[1]
                .then(|| gpu.register(vec![0u8; size]))
                .transpose()?
                .map(|memory| Box::new(memory) as Arena),
            wanted[2]
                .then(|| gpu.pinned_with(size, HostFlags::WRITE_COMBINED | HostFlags::MAPPED))
                .transpose()?
                .map(|memory| Box::new(memory) as Arena),
        ];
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
    for memory in bench.pinned.iter_mut().flatten() {
        bench.stream.download_sync(bench.reference.slice(..arena)?, memory)?;
    }

    let all: Vec<_> = [6, 10, 12, 14]
        .into_iter()
        .chain(16..=26)
        .chain([28, 30])
        .map(|power| 1 << power)
        .collect();
    let mut sizes = lab.sweep(&all, &[64, 4 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB, GIB]);
    sizes.iter_mut().for_each(|size| *size = arena.min(*size));
    sizes.dedup();
    // Uploads come first, because downloads overwrite their sources.
    for (ids, trial) in [
        (uploads, Bench::upload as fn(&mut Bench, Route, usize) -> Outcome<f64>),
        (downloads, Bench::download),
    ] {
        for &size in &sizes {
            let variants = ROUTES
                .into_iter()
                .zip(ids)
                .filter(|(route, _)| !matches!(route, Route::Dma(index) if !wanted[*index]));
            let variants: Vec<_> = variants
                .map(|(route, (id, _))| (route, Figure::bytes(id, size, Unit::GBps)))
                .collect();
            lab.compare(&variants, |route| trial(&mut bench, route, size))?;
        }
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
            Route::Dma(index) => (
                self.pinned[index].as_deref().map_or(&[], |memory| &memory[place.clone()]),
                self.target.slice(..size)?,
            ),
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
        if let Route::Dma(index) = route
            && let Some(memory) = &mut self.pinned[index]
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
