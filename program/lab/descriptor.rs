//! What does it cost to describe a copy to the GPU, apart from moving its bytes?
//!
//! Every copy here is from pinned memory. Runs differ in size, in the number of pieces, or in
//! whether the wrapper or a raw call submits them.

use super::check::{Checker, randomise};
use super::experiment::Experiment;
use super::failure::Outcome;
use super::harness::Lab;
use doorbell::driver::{Code, DeviceBuffer, Error, Pinned};
use doorbell::measure::{Clock, TimeSample, Timer};
use doorbell_host::units::{KIB, MIB};
use doorbell_run::figures::descriptor;
use doorbell_run::{Conclusion, StreamState};

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        figures: &[descriptor::SUBMIT_WRAPPER, descriptor::SUBMIT_RAW],
        also: &[],
        headline_sizes: SUBMIT_SIZES,
        brief: true,
        run: submit,
    },
    Experiment {
        figures: &[descriptor::COMPLETE],
        also: &[],
        headline_sizes: COMPLETE_SIZES,
        brief: true,
        run: complete,
    },
    Experiment {
        figures: &[],
        also: &[descriptor::INLINE_LIMIT_IDLE.label(), descriptor::INLINE_LIMIT_BUSY.label()],
        headline_sizes: &[],
        brief: true,
        run: inline_limit,
    },
    Experiment {
        figures: &[descriptor::PIECES],
        also: &[],
        headline_sizes: PIECE_COUNTS,
        brief: true,
        run: pieces,
    },
];

const SIZE: usize = 4 * MIB;
const SUBMIT_SIZES: &[usize] = &[64 * KIB];
const COMPLETE_SIZES: &[usize] = &[64, 64 * KIB, MIB, SIZE];
const PIECE_COUNTS: &[usize] = &[1, 64];

struct Bench {
    timer: Timer,
    source: Pinned<u8>,
    target: DeviceBuffer<u8>,
    reference: DeviceBuffer<u8>,
    checker: Checker,
}

impl Bench {
    fn new(lab: &mut Lab<'_>) -> Outcome<Self> {
        let (gpu, checker) = (lab.gpu, Checker::new(lab)?);
        let mut bench = Self {
            timer: lab.timer()?,
            source: gpu.pinned(SIZE)?,
            target: gpu.alloc(SIZE)?,
            reference: gpu.alloc(SIZE)?,
            checker,
        };
        randomise(&mut bench.source);
        bench.checker.reference(&bench.source, &bench.reference).map(|()| bench)
    }

    /// Uploads `count` pieces of `size`.
    fn upload(&self, clock: Clock, size: usize, count: usize) -> Outcome<TimeSample> {
        let sample = self.timer.time(clock, |q| {
            let piece =
                |at| q.upload(self.source.slice(at..at + size)?, self.target.slice(at..at + size)?);
            (0..count).try_for_each(|index| piece(index * size))
        })?;
        self.check(size * count).map(|()| sample)
    }

    fn check(&self, size: usize) -> Outcome {
        self.checker.device(self.target.slice(..size)?, self.reference.slice(..size)?)
    }
}

/// Few enough that the channel's ring never fills.
const BURST: usize = 32;

fn submit(lab: &mut Lab<'_>) -> Outcome {
    let bench = Bench::new(lab)?;
    let copy = lab.gpu.driver().api().cuMemcpyHtoDAsync_v2.get().map_err(Error::from)?;
    let (from, to) = (bench.source.as_ptr(), bench.target.as_raw());
    for size in lab.sweep(&[64, 4 * KIB, 16 * KIB, 64 * KIB], SUBMIT_SIZES) {
        let variants =
            [(false, descriptor::SUBMIT_WRAPPER.at(size)), (true, descriptor::SUBMIT_RAW.at(size))];
        lab.compare_samples(&variants, |raw| {
            if !raw {
                return Ok(bench.upload(Clock::Submit, size, BURST)?.per(BURST));
            }
            let piece = |at: usize, stream| {
                // SAFETY: the piece is within both buffers, and the timer makes the context current
                // and waits for the stream.
                Code::from_raw(unsafe { copy(to + at as u64, from.add(at).cast(), size, stream) })
                    .check("cuMemcpyHtoDAsync")
            };
            let burst = bench.timer.time(Clock::Submit, |q| {
                (0..BURST).try_for_each(|index| piece(index * size, q.as_raw()))
            })?;
            bench.check(size * BURST).map(|()| burst.per(BURST))
        })?;
    }
    Ok(())
}

fn complete(lab: &mut Lab<'_>) -> Outcome {
    let bench = Bench::new(lab)?;
    let sizes =
        lab.sweep(&[64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, SIZE], COMPLETE_SIZES);
    let variants: Vec<_> =
        sizes.iter().map(|&size| (size, descriptor::COMPLETE.at(size))).collect();
    lab.compare_samples(&variants, |size| bench.upload(Clock::RoundTrip, size, 1))?;
    // Smaller copies may travel inside the commands, which is another path with another slope.
    let from_size = 64 << 10;
    let by_dma = lab.results.sweep(descriptor::COMPLETE).filter(|found| found.size >= from_size);
    if let Some((fixed, per_byte)) =
        fit_line(&by_dma.map(|found| (found.size as f64, found.seconds())).collect::<Vec<_>>())
    {
        lab.conclude(Conclusion::FixedCost { fixed, from_size });
        lab.conclude(Conclusion::CostPerByte { fixed, per_byte });
    }
    Ok(())
}

/// The intercept and slope with the least relative error, so that large sizes do not drown small.
fn fit_line(points: &[(f64, f64)]) -> Option<(f64, f64)> {
    let sum =
        |term: fn(f64, f64) -> f64| points.iter().map(|&(x, y)| term(x, y) / (y * y)).sum::<f64>();
    let (n, x, y, xx, xy) =
        (sum(|_, _| 1.0), sum(|x, _| x), sum(|_, y| y), sum(|x, _| x * x), sum(|x, y| x * y));
    let slope = (n * xy - x * y) / (n * xx - x * x);
    (points.len() > 1 && slope > 0.0).then(|| ((y - slope * x) / n, slope))
}

/// Needs no clock: the source's last byte is changed as soon as the copy is submitted. If the new
/// byte ever arrives, the GPU fetched it. If it never does, the driver had put it in the commands.
fn inline_limit(lab: &mut Lab<'_>) -> Outcome {
    const TRIES: usize = 30;
    const OLD: u8 = 1;
    let gpu = lab.gpu;
    let (stream, source, target) = (gpu.stream()?, gpu.pinned::<u8>(MIB)?, gpu.alloc::<u8>(MIB)?);
    let copy = gpu.driver().api().cuMemcpyHtoDAsync_v2.get().map_err(Error::from)?;
    let timer = Timer::new(&stream);
    let new_byte_arrives = |size: usize, busy: bool| -> Outcome<bool> {
        // SAFETY: the source is reached only through its pointer, `size` is within both buffers,
        // and the timer makes the context current and waits for the stream.
        let submit = || unsafe {
            let last = source.as_raw().add(size - 1);
            last.write_volatile(OLD);
            let code = copy(target.as_raw(), source.as_raw().cast(), size, stream.as_raw());
            last.write_volatile(!OLD);
            Code::from_raw(code).check("cuMemcpyHtoDAsync")
        };
        // The GPU's clock is wanted only for its gate, which keeps the stream busy.
        timer.time(if busy { Clock::Gpu } else { Clock::Submit }, |_| submit())?;
        let mut last = [0];
        stream.download_sync(target.slice(size - 1..size)?, &mut last)?;
        Ok(last != [OLD])
    };
    for state in [StreamState::Idle, StreamState::Busy] {
        let (mut inline, mut by_dma) = (0, MIB + 1);
        while by_dma - inline > 1 {
            let middle = inline.midpoint(by_dma);
            let mut tries =
                (0..TRIES).map(|_| new_byte_arrives(middle, state == StreamState::Busy));
            let fetched =
                tries.find(|arrived| !matches!(arrived, Ok(false))).transpose()?.is_some();
            *if fetched { &mut by_dma } else { &mut inline } = middle;
        }
        let (limit, largest_tried) = (inline as u64, MIB as u64);
        lab.conclude(Conclusion::InlineLimit { stream: state, limit, largest_tried });
    }
    Ok(())
}

fn pieces(lab: &mut Lab<'_>) -> Outcome {
    let bench = Bench::new(lab)?;
    let counts = lab.sweep(&[1, 4, 16, 64, 256, 1024], PIECE_COUNTS);
    let variants: Vec<_> =
        counts.iter().map(|&count| (count, descriptor::PIECES.at(count))).collect();
    lab.compare_samples(&variants, |count| bench.upload(Clock::RoundTrip, SIZE / count, count))?;
    if let Some((as_one, as_pieces)) =
        lab.seconds(descriptor::PIECES, 1).zip(lab.seconds(descriptor::PIECES, 64))
    {
        lab.conclude(Conclusion::CostPerPiece { size: SIZE as u64, pieces: 64, as_one, as_pieces });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::fit_line;

    #[test]
    fn a_line_is_recovered_from_its_points() {
        let (fixed, slope) = fit_line(&[65536.0, 1e6, 4e6].map(|x| (x, 7e-6 + x / 50e9))).unwrap();
        assert!((fixed / 7e-6 - 1.0).abs() < 1e-9 && (slope * 50e9 - 1.0).abs() < 1e-9);
        assert_eq!(fit_line(&[(1.0, 1.0)]), None);
    }
}
