//! How fast does the CPU read what the GPU has written?
//!
//! Runs differ only in the kind of memory. One thread adds up its words, once just after the GPU has
//! written them and then again, and the sum is the check of what it read.

use std::hint::{black_box, spin_loop};
use std::time::{Duration, Instant};

use super::check::random_bytes;
use super::experiment::Experiment;
use super::failure::{Failure, Outcome};
use super::harness::{Lab, timed};
use super::kernels::PIPELINE;
use super::pipeline::job::Job;
use doorbell::driver::{DeviceBuffer, Gpu, HostFlags, Location, Managed, Pinned, Stream};
use doorbell::measure::Rotation;
use doorbell_host::units::{GIB, KIB, MIB};
use doorbell_run::figures::read;
use doorbell_run::{Figure, Limit, Reason};

pub const EXPERIMENTS: &[Experiment] = &[Experiment {
    figures: &[
        read::FIRST_PAGEABLE,
        read::FIRST_PINNED,
        read::FIRST_WRITE_COMBINED,
        read::FIRST_MANAGED,
        read::FIRST_PREFETCHED,
        read::AGAIN_PAGEABLE,
        read::AGAIN_PINNED,
        read::AGAIN_WRITE_COMBINED,
        read::AGAIN_MANAGED,
    ],
    also: &[],
    headline_sizes: &[],
    brief: false,
    run,
}];

/// It fits in any first-level cache.
const SMALLEST: usize = 16 * KIB;
const MOST_MANAGED: usize = 128 * MIB;
/// A figure's sweep ends before the size at which one read would take more seconds than this.
const LONGEST_READ: f64 = 0.2;
/// A sample of reading again repeats until it has read this much, to outlast the clock's own cost.
const LEAST_TIMED: usize = 256 * KIB;
/// The kernel driver takes a managed page that moves twice within `uvm_perf_thrashing_lapse_usec`,
/// 500 by default, to be thrashing. It then holds the page on the host for a while, where it reads as
/// pinned memory does. Left alone for this long, a page moves every time.
const PAST_THRASHING: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pageable,
    Pinned,
    WriteCombined,
    Managed,
}

#[derive(Clone, Copy, PartialEq)]
enum Read {
    First,
    Prefetched,
    Again,
}

const VARIANTS: [(Figure, Kind, Read); 9] = [
    (read::FIRST_PAGEABLE, Kind::Pageable, Read::First),
    (read::FIRST_PINNED, Kind::Pinned, Read::First),
    (read::FIRST_WRITE_COMBINED, Kind::WriteCombined, Read::First),
    (read::FIRST_MANAGED, Kind::Managed, Read::First),
    (read::FIRST_PREFETCHED, Kind::Managed, Read::Prefetched),
    (read::AGAIN_PAGEABLE, Kind::Pageable, Read::Again),
    (read::AGAIN_PINNED, Kind::Pinned, Read::Again),
    (read::AGAIN_WRITE_COMBINED, Kind::WriteCombined, Read::Again),
    (read::AGAIN_MANAGED, Kind::Managed, Read::Again),
];

fn run(lab: &mut Lab<'_>) -> Outcome {
    let (gpu, stream) = (lab.gpu, lab.gpu.stream()?);
    let mut variants = Vec::new();
    for variant @ (figure, kind, read) in VARIANTS {
        if lab.wants(figure) && lab.or_skip(&[figure], try_out(&stream, kind, read))?.is_some() {
            variants.push(variant);
        }
    }
    let past_caches = Rotation::past_caches::<u8>(gpu, 1)?.buffer_len().next_power_of_two();
    let has = |wanted| variants.iter().any(|&(_, kind, _)| kind == wanted);
    let (largest, memory) =
        lab.fit(read::FAMILY, past_caches.clamp(64 * MIB, GIB), (5, 3), |size| {
            let len = |kind| if has(kind) { size } else { 0 };
            Ok(Memory {
                pageable: vec![0; size],
                pinned: gpu.pinned(len(Kind::Pinned))?,
                write_combined: write_combined(gpu, len(Kind::WriteCombined))?,
                managed: None,
                source: gpu.alloc(size)?,
                result: gpu.alloc(len(Kind::Pageable))?,
            })
        })?;
    let input = random_bytes(largest);
    stream.upload_sync(&input, &memory.source)?;
    let job = Job::new(gpu, &gpu.load_ptx(PIPELINE)?, None)?;
    let mut bench = Bench { stream, job, memory, size: 0, sums: [0; 2], holds: [0; 4] };

    for size in sizes(largest) {
        variants.retain(|&(figure, kind, _)| {
            let limit = limit(kind, size, lab.results.largest(figure).map(|last| last.median));
            let last = lab.results.largest(figure).map_or(0, |last| last.size);
            limit.map(|by| lab.skip(figure, &Reason::Capped { size: last, by })).is_none()
        });
        if variants.is_empty() {
            break;
        }
        let has_managed = variants.iter().any(|&(_, kind, _)| kind == Kind::Managed);
        bench.resize(&input[..size], has_managed)?;
        let trials = variants.iter().map(|&(figure, kind, read)| ((kind, read), figure.at(size)));
        lab.compare(&Vec::from_iter(trials), |(kind, read)| bench.trial(kind, read))?;
    }
    Ok(())
}

fn write_combined(gpu: &Gpu, len: usize) -> doorbell::Result<Pinned<u8>> {
    gpu.pinned_with(len, HostFlags::WRITE_COMBINED | HostFlags::MAPPED)
}

/// Fails with the driver's reason where this machine lacks what a variant needs.
fn try_out(stream: &Stream, kind: Kind, read: Read) -> doorbell::Result<()> {
    let gpu = stream.gpu();
    match (kind, read) {
        (Kind::Pageable, _) => Ok(()),
        (Kind::Pinned, _) => gpu.pinned::<u8>(SMALLEST)?.mapped(gpu).map(drop),
        (Kind::WriteCombined, _) => write_combined(gpu, SMALLEST)?.mapped(gpu).map(drop),
        (Kind::Managed, Read::Prefetched) => prefetch(stream, &mut gpu.managed(SMALLEST)?),
        (Kind::Managed, _) => gpu.managed::<u8>(SMALLEST).map(drop),
    }
}

fn prefetch(stream: &Stream, memory: &mut Managed<u8>) -> doorbell::Result<()> {
    stream.gpu().scope(|s| s.queue(stream).prefetch(s.managed(memory)?, Location::Host))
}

/// Each is four times the last, and then come the largest of managed memory and of all.
fn sizes(largest: usize) -> Vec<usize> {
    let steps = (0..).map(|step| SMALLEST << (2 * step)).take_while(|&size| size < largest);
    let mut sizes = Vec::from_iter(steps.chain([MOST_MANAGED.min(largest), largest]));
    sizes.sort();
    sizes.dedup();
    sizes
}

/// What keeps a figure from going on to `size`, given its GB/s at the size before.
fn limit(kind: Kind, size: usize, rate: Option<f64>) -> Option<Limit> {
    if kind == Kind::Managed && size > MOST_MANAGED {
        return Some(Limit::ManagedMemory);
    }
    rate.filter(|rate| size as f64 / (rate * 1e9) > LONGEST_READ).map(|_| Limit::Time)
}

/// It spins, since a core that has slept starts its read slowly.
fn let_pages_rest(kind: Kind) {
    let start = Instant::now();
    while kind == Kind::Managed && start.elapsed() < PAST_THRASHING {
        spin_loop();
    }
}

/// Loads every word. The compiler cannot tell that it has seen these bytes before, or move the loads
/// out of the timed part.
fn sum(bytes: &[u8]) -> u64 {
    let words = black_box(bytes).as_chunks::<8>().0;
    black_box(words.iter().fold(0, |sum, word| u64::from_ne_bytes(*word).wrapping_add(sum)))
}

/// A kind that is not wanted has no bytes.
struct Memory {
    pageable: Vec<u8>,
    pinned: Pinned<u8>,
    write_combined: Pinned<u8>,
    /// It has just the size that is read, since the driver moves and attaches more than is touched.
    managed: Option<Managed<u8>>,
    /// The kernel's input.
    source: DeviceBuffer<u8>,
    /// Its output on the way to pageable memory.
    result: DeviceBuffer<u8>,
}

struct Bench {
    stream: Stream,
    job: Job,
    memory: Memory,
    size: usize,
    /// The kernel makes two results of its input, and these are their sums.
    sums: [u64; 2],
    /// Which of the two each kind was last given. It gets the other next, so stale bytes cannot pass.
    holds: [usize; 4],
}

impl Bench {
    fn resize(&mut self, input: &[u8], has_managed: bool) -> Outcome {
        self.size = input.len();
        self.memory.managed = None;
        self.memory.managed =
            has_managed.then(|| self.stream.gpu().managed(self.size)).transpose()?;
        let output = &mut self.memory.pageable[..self.size];
        // In this order the scratch ends up with what pageable memory is noted to hold.
        let held = self.holds[Kind::Pageable as usize];
        for which in [1 - held, held] {
            self.job.work = which as u32;
            self.job.on_cpu(input, output);
            self.sums[which] = sum(output);
        }
        Ok(())
    }

    /// Has the GPU write a new result, and gives its sum.
    fn write(&mut self, kind: Kind) -> Outcome<u64> {
        let Self { stream, job, memory, size, sums, holds } = self;
        let (gpu, size, which) = (stream.gpu(), *size, 1 - holds[kind as usize]);
        (holds[kind as usize], job.work) = (which, which as u32);
        gpu.scope(|s| {
            let (queue, from) = (s.queue(stream), memory.source.slice(..size)?);
            let pinned = match kind {
                Kind::Pinned => &mut memory.pinned,
                Kind::WriteCombined => &mut memory.write_combined,
                Kind::Managed => {
                    let to = s.managed(memory.managed.as_mut().expect(ALLOCATED))?;
                    // SAFETY: both have `size` bytes.
                    return unsafe { job.launch(queue, from, to, size) };
                }
                Kind::Pageable => {
                    let to = memory.result.slice(..size)?;
                    // SAFETY: both have `size` bytes.
                    unsafe { job.launch(queue, from, to, size) }?;
                    return queue.download_pageable(to, &mut memory.pageable[..size]);
                }
            };
            let to = pinned.slice_mut(..size)?.mapped_mut(gpu)?;
            // SAFETY: both have `size` bytes, and `to` is mapped for writing.
            unsafe { job.launch(queue, from, to, size) }
        })?;
        Ok(sums[which])
    }

    fn bytes(&self, kind: Kind) -> &[u8] {
        let all: &[u8] = match kind {
            Kind::Pageable => &self.memory.pageable,
            Kind::Pinned => &self.memory.pinned,
            Kind::WriteCombined => &self.memory.write_combined,
            Kind::Managed => self.memory.managed.as_ref().expect(ALLOCATED),
        };
        &all[..self.size]
    }

    /// The seconds of one read.
    fn trial(&mut self, kind: Kind, read: Read) -> Outcome<f64> {
        let_pages_rest(kind);
        let expected = self.write(kind)?;
        let_pages_rest(kind);
        let (mut is_right, mut passes) = (true, 1);
        if read == Read::Again {
            is_right = sum(self.bytes(kind)) == expected;
            passes = LEAST_TIMED.div_ceil(self.size);
        }
        let seconds = timed(|| -> Outcome {
            if read == Read::Prefetched {
                prefetch(&self.stream, self.memory.managed.as_mut().expect(ALLOCATED))?;
            }
            let bytes = self.bytes(kind);
            (0..passes).for_each(|_| is_right &= sum(bytes) == expected);
            Ok(())
        })?;
        match is_right {
            true => Ok(seconds / passes as f64),
            false => Err(Failure::Check(
                "the bytes that the CPU read are not those that the GPU was to write".into(),
            )),
        }
    }
}

const ALLOCATED: &str = "managed memory is allocated while a variant needs it";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sweep_ends_at_the_largest_size_and_has_managed_memorys_own() {
        assert_eq!(sizes(MIB), [16 * KIB, 64 * KIB, 256 * KIB, MIB]);
        assert_eq!(sizes(2 * MIB)[3..], [MIB, 2 * MIB]);
        assert_eq!(sizes(512 * MIB)[6..], [64, 128, 256, 512].map(|mib| mib * MIB));
    }

    #[test]
    fn slow_reads_and_managed_memory_stop_early() {
        assert_eq!(limit(Kind::WriteCombined, 4 * MIB, Some(0.03)), None);
        assert_eq!(limit(Kind::WriteCombined, 16 * MIB, Some(0.03)), Some(Limit::Time));
        assert_eq!(limit(Kind::Pinned, GIB, Some(10.0)), None);
        assert_eq!(limit(Kind::Managed, 128 * MIB, Some(10.0)), None);
        assert_eq!(limit(Kind::Managed, 256 * MIB, Some(10.0)), Some(Limit::ManagedMemory));
    }
}
