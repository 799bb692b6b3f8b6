//! Selects, fits sizes and records around [`doorbell::measure`], so that an experiment only says
//! what to run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::failure::{Failure, Outcome};
use super::sampling::Sampler;
use super::watch::Watch;
use doorbell::driver::{Attribute, Code, Gpu, Kernel, Module};
use doorbell::measure::{Summary, TimeSample, Timer};
use doorbell_host::available_memory;
use doorbell_host::units::{self, MIB};
use doorbell_run::{
    Conclusion, Figure, Label, Limit, Measurement, Point, Reason, Results, Sharing, SizeKind,
    Skipped,
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only ids that start with one of these are measured. None means all.
    pub prefixes: Vec<String>,
    /// Only the headline sizes.
    pub brief: bool,
    /// A limit on any one buffer.
    pub max_size: Option<usize>,
}

impl Settings {
    pub fn wants(&self, label: impl Into<Label>) -> bool {
        let id = label.into().id;
        self.prefixes.is_empty()
            || self.prefixes.iter().any(|prefix| id.starts_with(prefix.as_str()))
    }
}

pub struct Lab<'a> {
    pub gpu: &'a Gpu,
    pub settings: Settings,
    pub results: Results,
    /// What becomes the derived figures.
    pub conclusions: Vec<Conclusion>,
    sampler: &'a mut dyn Sampler,
    progress: &'a dyn Fn(&str),
    stop: &'a AtomicBool,
    basic: Option<Module>,
    watch: Option<Watch>,
    /// How many of the other processes on the GPU are an experiment's own.
    own_processes: usize,
}

/// The seconds that a call which blocks takes. Unlike a timer's sample it is never taken for
/// disturbed, because the work's own threads may be what takes the CPU from this one.
#[inline]
pub fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<f64, E> {
    let start = Instant::now();
    let value = work()?;
    let seconds = start.elapsed().as_secs_f64();
    drop(value);
    Ok(seconds)
}

/// What stands for the `seconds` that `bytes` took, in a rate whose size is a count and not the bytes.
pub fn per_count(seconds: f64, bytes: usize, count: usize) -> f64 {
    seconds * count as f64 / bytes as f64
}

impl<'a> Lab<'a> {
    pub fn new(gpu: &'a Gpu, settings: Settings, sampler: &'a mut dyn Sampler) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let watch = Watch::on(gpu);
        let gpu_sharing = watch.as_ref().and_then(Watch::sharing);
        Self {
            gpu,
            settings,
            results: Results { gpu_sharing, ..Results::default() },
            conclusions: Vec::new(),
            sampler,
            progress: &|_| {},
            stop: &NEVER,
            basic: None,
            watch,
            own_processes: 0,
        }
    }

    /// Tells `progress` what is being measured, and stops soon after `stop` is set.
    pub fn watched(self, progress: &'a dyn Fn(&str), stop: &'a AtomicBool) -> Self {
        Self { progress, stop, ..self }
    }

    /// Runs `work` while that many processes of the experiment's own use the GPU.
    pub fn beside_own_processes<T>(
        &mut self,
        count: usize,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.own_processes = count;
        let value = work(self);
        self.own_processes = 0;
        value
    }

    /// Reports progress, and fails if the run has been interrupted. Long steps call it often.
    pub fn announce(&self, what: &str) -> Outcome {
        (self.progress)(what);
        check_stop(self.stop)
    }

    /// Measures the wanted ones among `variants` against each other. `trial` runs one once, checks
    /// its result outside the timed part, and gives its time in seconds.
    pub fn compare<V: Copy>(
        &mut self,
        variants: &[(V, Point)],
        mut trial: impl FnMut(V) -> Outcome<f64>,
    ) -> Outcome {
        self.compare_samples(variants, |variant| trial(variant).map(TimeSample::from_seconds))
    }

    /// [`Lab::compare`] for trials whose samples may be disturbed or void.
    pub fn compare_samples<V: Copy>(
        &mut self,
        variants: &[(V, Point)],
        mut trial: impl FnMut(V) -> Outcome<TimeSample>,
    ) -> Outcome {
        let (variants, points): (Vec<V>, Vec<Point>) =
            variants.iter().copied().filter(|(_, point)| self.wants(point.figure)).unzip();
        let summaries = self.sample(&points, |index| trial(variants[index]))?;
        points
            .into_iter()
            .zip(summaries)
            .for_each(|(point, found)| self.record_summary(point, &found));
        Ok(())
    }

    /// Runs `trial` with the index of each point in turns, and records nothing.
    pub fn sample(
        &mut self,
        points: &[Point],
        mut trial: impl FnMut(usize) -> Outcome<TimeSample>,
    ) -> Outcome<Vec<Summary>> {
        let Some(first) = points.first() else { return Ok(Vec::new()) };
        let size = match first.figure.size_kind {
            SizeKind::Count => first.size.to_string(),
            SizeKind::Bytes => units::bytes(first.size),
        };
        self.announce(&format!("{} at {size}", first.figure))?;
        let stop = self.stop;
        self.sampler.sample(points, &mut |index| {
            check_stop(stop)?;
            trial(index).map_err(|failure| match failure {
                Failure::Check(what) => {
                    Failure::Check(format!("{} at {size}: {what}", points[index].figure))
                }
                other => other,
            })
        })
    }

    /// Records samples, in seconds, that an experiment took in its own way.
    pub fn record(&mut self, point: Point, seconds: &[f64]) {
        if let Some(summary) = Summary::of(seconds.iter().copied()) {
            self.record_summary(point, &summary);
        }
    }

    pub fn record_summary(&mut self, point: Point, summary: &Summary) {
        if self.wants(point.figure) {
            let (watch, sharing) = (self.watch.as_ref(), &mut self.results.gpu_sharing);
            let found = observed(point, summary, watch, sharing, self.own_processes);
            self.results.measurements.extend(found);
        }
    }

    pub fn conclude(&mut self, conclusion: Conclusion) {
        self.conclusions.push(conclusion);
    }

    pub fn skip(&mut self, label: impl Into<Label>, reason: &Reason) {
        self.results.skipped.push(Skipped::new(label.into(), reason));
    }

    /// The value, or `None` with the wanted and unmeasured ones of `labels` listed as skipped.
    pub fn or_skip<T>(
        &mut self,
        labels: &[impl Into<Label> + Copy],
        outcome: Result<T, impl Into<Failure>>,
    ) -> Outcome<Option<T>> {
        match outcome.map_err(Into::into) {
            Err(Failure::Skipped(reason)) => {
                for label in labels.iter().map(|&label| label.into()) {
                    if self.wants(label) && !self.has_answered(label) {
                        self.skip(label, &reason);
                    }
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn has_answered(&self, label: Label) -> bool {
        self.results.skipped(label).is_some()
            || self.results.with_id(label.id).next().is_some()
            || self.conclusions.iter().any(|found| found.derived().0.label() == label)
    }

    pub fn wants(&self, label: impl Into<Label>) -> bool {
        self.settings.wants(label)
    }

    /// The median of a measurement that has been taken, as a time.
    pub fn seconds(&self, figure: Figure, size: usize) -> Option<f64> {
        self.results.find(figure, size as u64).map(Measurement::seconds)
    }

    /// All of a sweep, or its headline sizes in a brief run.
    pub fn sweep(&self, all: &[usize], headline: &[usize]) -> Vec<usize> {
        if self.settings.brief { headline } else { all }.to_vec()
    }

    /// A timer on a stream of its own.
    pub fn timer(&self) -> Outcome<Timer> {
        Ok(Timer::new(&self.gpu.stream()?))
    }

    /// A kernel of kernels/basic.cu.
    pub fn kernel(&mut self, name: &str) -> Outcome<Kernel> {
        let module =
            self.basic.take().map_or_else(|| self.gpu.load_ptx(crate::lab::kernels::BASIC), Ok)?;
        Ok(self.basic.insert(module).kernel(name)?)
    }

    /// Calls `allocate` with `wanted`, or with the largest half of a half of it at which `on_host`
    /// buffers and `on_device` buffers fit this machine and can be pinned. A cap is listed under `label`.
    pub fn fit<T>(
        &mut self,
        label: impl Into<Label>,
        wanted: usize,
        buffers: (usize, usize),
        allocate: impl FnMut(usize) -> doorbell::Result<T>,
    ) -> Outcome<(usize, T)> {
        self.fit_on(&[self.gpu], label, wanted, buffers, allocate)
    }

    /// [`Lab::fit`] for `on_host` buffers in all, and `on_device` on each of `gpus`.
    pub fn fit_on<T>(
        &mut self,
        gpus: &[&Gpu],
        label: impl Into<Label>,
        wanted: usize,
        (on_host, on_device): (usize, usize),
        mut allocate: impl FnMut(usize) -> doorbell::Result<T>,
    ) -> Outcome<(usize, T)> {
        // Half of what is free is left alone. An integrated GPU has one budget, and the driver's
        // figure for it counts the page cache as used.
        let host = available_memory().map_or(usize::MAX, |bytes| bytes as usize) / 2;
        let mut room = host / on_host.max(1);
        for gpu in gpus {
            room = room.min(match gpu.device().has(Attribute::INTEGRATED)? {
                true => host / (on_host + on_device).max(1),
                false => gpu.free_memory()? / 2 / on_device.max(1),
            });
        }
        let (mut size, mut limit) = (wanted, None);
        while size > self.settings.max_size.unwrap_or(usize::MAX) {
            (size, limit) = (size / 2, Some(Limit::MaxSize));
        }
        let smallest = size.min(MIB);
        while size >= smallest.max(1) {
            check_stop(self.stop)?;
            if size > room {
                (size, limit) = (size / 2, Some(Limit::FreeMemory));
                continue;
            }
            match allocate(size) {
                Err(error) if error.code() == Some(Code::OUT_OF_MEMORY) => {
                    (size, limit) = (size / 2, Some(Limit::Allocation))
                }
                Err(error) => return Err(error.into()),
                Ok(value) => {
                    if let Some(by) = limit {
                        self.skip(label, &Reason::Capped { size: size as u64, by });
                    }
                    return Ok((size, value));
                }
            }
        }
        Err(Failure::Skipped(Reason::TooLittleMemory { smallest: smallest as u64 }))
    }
}

fn check_stop(stop: &AtomicBool) -> Outcome {
    if stop.load(Ordering::Relaxed) { Err(Failure::Interrupted) } else { Ok(()) }
}

/// The measurement, with what `watch` sees of its GPU now. A process that has joined that GPU, other
/// than the experiment's own, is noted in `sharing`.
pub fn observed(
    point: Point,
    summary: &Summary,
    watch: Option<&Watch>,
    sharing: &mut Option<Sharing>,
    own_processes: usize,
) -> Option<Measurement> {
    let mut found = measurement(point, &summary.samples)?;
    found.preempted = summary.disturbed;
    if let Some(watch) = watch {
        found.throttled_by = watch.throttled_by().map(str::to_owned);
        if let Some(sharing) = sharing
            && let Some(now) = watch
                .other_processes()
                .map(|all| all.saturating_sub(own_processes))
                .filter(|&now| now > sharing.other_processes)
        {
            // Its load cannot be told from this run's own.
            *sharing = Sharing { other_processes: now, busy: true };
        }
    }
    Some(found)
}

/// Sums up samples, which are in seconds. `None` if there are none.
fn measurement(point: Point, seconds: &[f64]) -> Option<Measurement> {
    let found =
        Summary::of(seconds.iter().map(|&time| point.figure.unit.of_seconds(time, point.size)))?;
    Some(Measurement::new(point, [found.low, found.median, found.high], found.samples.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use doorbell_run::figures::{launch::SUBMIT_RAW, link::DUPLEX};

    #[test]
    fn samples_become_a_median_and_percentiles() {
        let times = Vec::from_iter((1..=11).rev().map(|n| f64::from(n) * 1e-6));
        let found = measurement(SUBMIT_RAW.at(1), &times).unwrap();
        assert_eq!((found.low, found.median, found.high, found.samples), (2.0, 6.0, 10.0, 11));
        let rate = measurement(DUPLEX.at(1_000_000), &[1e-3, 0.0, 0.5e-3]).unwrap();
        assert_eq!((rate.median, rate.samples), (1.5, 2));
        assert!((rate.seconds() - 1e-3 / 1.5).abs() < 1e-12);
        assert_eq!(measurement(SUBMIT_RAW.at(1), &[]), None);
    }
}
