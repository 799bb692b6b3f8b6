//! Handing samples to criterion.

use std::fmt::Display;
use std::sync::Once;
use std::time::Duration;

use super::turns::Tally;
use super::{Clock, TimeSample, TimedQueue, Timer};
use crate::Result;

/// Adds GPU timing loops to criterion's `Bencher`.
///
/// For each of criterion's samples they take that many of their own, leave out the disturbed ones
/// as [`Turns`](super::Turns) does, and report the median: a mean would measure the rare slow call.
/// The first time that disturbed ones have to count, they warn on standard error.
///
/// ```no_run
/// use doorbell::measure::{Clock, GpuBencher, Timer};
///
/// fn upload(c: &mut criterion::Criterion) -> doorbell::Result<()> {
///     let gpu = doorbell::Gpu::open(0)?;
///     let (from, to) = (gpu.pinned::<u8>(1 << 20)?, gpu.alloc(1 << 20)?);
///     let timer = Timer::new(&gpu.stream()?);
///     c.bench_function("upload", |b| b.iter_gpu(&timer, Clock::Gpu, |q| q.upload(&from, &to)));
///     Ok(())
/// }
/// ```
///
/// # Panics
/// If the work fails, or most samples are void. Criterion has no other way to fail a benchmark,
/// and would save a made-up time as its baseline.
pub trait GpuBencher: Sealed {
    /// Times `work` by [`Timer::time`].
    fn iter_gpu<'env>(
        &mut self,
        timer: &'env Timer,
        clock: Clock,
        mut work: impl for<'scope> FnMut(TimedQueue<'scope, 'env>) -> Result<()>,
    ) {
        self.iter_samples(|| timer.time(clock, &mut work));
    }

    /// Takes the samples that `trial` gives. Use it to prepare or check each run outside the timed
    /// part, or to time work that borrows memory mutably, such as a download.
    fn iter_samples<E: Display>(&mut self, trial: impl FnMut() -> Result<TimeSample, E>);
}

pub trait Sealed {}

impl Sealed for criterion::Bencher<'_> {}

impl GpuBencher for criterion::Bencher<'_> {
    fn iter_samples<E: Display>(&mut self, mut trial: impl FnMut() -> Result<TimeSample, E>) {
        static WARNING: Once = Once::new();
        self.iter_custom(|iterations| {
            let (mut tally, wanted) = (Tally::default(), iterations as usize);
            while !tally.has(wanted) {
                let sample = trial().unwrap_or_else(|error| panic!("{error}"));
                tally.add(sample).unwrap_or_else(|error| panic!("{error}"));
            }
            let summary = tally.summary(wanted, wanted).expect("criterion asks for one at least");
            if summary.disturbed {
                WARNING.call_once(|| {
                    eprintln!(
                        "\nWarning: other work keeps taking this thread's CPU, so this and later \
                         figures may be a busy machine's."
                    );
                });
            }
            // Criterion refuses a time of zero.
            Duration::from_secs_f64(summary.median.max(1e-9) * iterations as f64)
        });
    }
}
