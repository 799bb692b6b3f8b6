//! Timed copies of ordinary memory, each from the next place in a large arena and each checked.

use std::ops::Range;

use crate::lab::check::{Checker, random_bytes, same_bytes};
use crate::lab::failure::Outcome;
use crate::lab::harness::{Lab, timed};
use doorbell::driver::{DeviceBuffer, DeviceSlice, Gpu, Stream};
use doorbell::measure::Rotation;
use doorbell::transfer::Copier;
use doorbell_host::units::KIB;
use doorbell_run::Label;

/// Downloads start at one of this many pages of the source, so that the bytes which an earlier one
/// left in the same place are the wrong ones.
const SHIFTS: usize = 251;
const PAGE: usize = 4 * KIB;

/// Who stages a copy.
#[derive(Clone, Copy)]
pub enum Stager<'a> {
    Driver,
    Copier(&'a Copier),
}

/// How a copy is timed: it calls the copy, and gives seconds.
pub trait Clock: FnOnce(&mut dyn FnMut() -> doorbell::Result<()>) -> Outcome<f64> {}

impl<F: FnOnce(&mut dyn FnMut() -> doorbell::Result<()>) -> Outcome<f64>> Clock for F {}

pub fn wall_clock(copy: &mut dyn FnMut() -> doorbell::Result<()>) -> Outcome<f64> {
    Ok(timed(copy)?)
}

pub struct Copies {
    pub stream: Stream,
    pub checker: Checker,
    /// Random bytes, and the same on the GPU.
    pub data: Vec<u8>,
    pub reference: DeviceBuffer<u8>,
    pub target: DeviceBuffer<u8>,
    /// Where downloads land. It is made for the first.
    landing: Vec<u8>,
    cold: Rotation,
    turn: usize,
}

/// The device memory of [`Copies`].
pub struct OnDevice(DeviceBuffer<u8>, DeviceBuffer<u8>);

impl OnDevice {
    pub fn new(gpu: &Gpu, arena: usize) -> doorbell::Result<Self> {
        Ok(Self(gpu.alloc(arena + SHIFTS * PAGE)?, gpu.alloc(arena)?))
    }
}

impl Stager<'_> {
    pub fn upload(
        self,
        stream: &Stream,
        from: &[u8],
        to: DeviceSlice<'_, u8>,
    ) -> doorbell::Result<()> {
        match self {
            Self::Driver => stream.upload_sync(from, to),
            Self::Copier(copier) => copier.upload(stream, from, to),
        }
    }

    pub fn download(
        self,
        stream: &Stream,
        from: DeviceSlice<'_, u8>,
        to: &mut [u8],
    ) -> doorbell::Result<()> {
        match self {
            Self::Driver => stream.download_sync(from, to),
            Self::Copier(copier) => copier.download(stream, from, to),
        }
    }
}

impl Copies {
    pub fn new(checker: Checker, OnDevice(reference, target): OnDevice) -> Outcome<Self> {
        let data = random_bytes(reference.len());
        checker.reference(&data, &reference)?;
        let (stream, cold) = (target.gpu().stream()?, Rotation::new(target.len()));
        Ok(Self { stream, checker, data, reference, target, landing: Vec::new(), cold, turn: 0 })
    }

    /// With the arena that is `wanted`, or as much of it as fits.
    pub fn fitted(lab: &mut Lab<'_>, label: impl Into<Label>, wanted: usize) -> Outcome<Self> {
        let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
        Self::new(checker, lab.fit(label, wanted, (2, 2), |size| OnDevice::new(gpu, size))?.1)
    }

    pub fn arena(&self) -> usize {
        self.target.len()
    }

    /// Each of `sizes` cut down to the arena, once.
    pub fn fitting(&self, sizes: &[usize]) -> Vec<usize> {
        let mut sizes = Vec::from_iter(sizes.iter().map(|&size| size.min(self.arena())));
        sizes.dedup();
        sizes
    }

    pub fn next_place(&mut self, size: usize) -> Range<usize> {
        let start = self.cold.next_piece(size.next_multiple_of(PAGE)).start;
        start..start + size
    }

    /// The bytes of the reference that the next download to `place` should take.
    pub fn next_source(&mut self, place: &Range<usize>) -> Range<usize> {
        self.turn = (self.turn + 1) % SHIFTS;
        place.start + (self.turn + 1) * PAGE..place.end + (self.turn + 1) * PAGE
    }

    pub fn upload(&mut self, by: Stager<'_>, size: usize, clock: impl Clock) -> Outcome<f64> {
        let place = self.next_place(size);
        let (from, to) = (&self.data[place.clone()], self.target.slice(..size)?);
        let seconds = clock(&mut || by.upload(&self.stream, from, to))?;
        self.checker.device(to, self.reference.slice(place)?).map(|()| seconds)
    }

    pub fn download(&mut self, by: Stager<'_>, size: usize, clock: impl Clock) -> Outcome<f64> {
        if self.landing.is_empty() {
            self.landing = random_bytes(self.arena());
        }
        let place = self.next_place(size);
        let source = self.next_source(&place);
        let (from, to) = (self.reference.slice(source.clone())?, &mut self.landing[place]);
        let seconds = clock(&mut || by.download(&self.stream, from, to))?;
        same_bytes(to, &self.data[source]).map(|()| seconds)
    }
}
