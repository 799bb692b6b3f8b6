//! Selects, fits sizes and records around [`doorbell::measure`], so that an experiment only says
//! what to run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::results::five_digits;
use super::watch::Watch;
use super::{
    Derived, Experiment, Failure, Figure, Outcome, Results, Sampler, Sharing, Skipped, experiments,
};
use doorbell::driver::{Attribute, Code, Gpu, Kernel, Module};
use doorbell::measure::{Sample, Summary, Timer};
use doorbell_host::available_memory;
use doorbell_host::units::{self, MIB};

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
    pub fn wants(&self, id: &str) -> bool {
        self.prefixes.is_empty()
            || self.prefixes.iter().any(|prefix| id.starts_with(prefix.as_str()))
    }

    /// The experiments that these settings select.
    pub fn experiments(&self) -> Vec<&'static Experiment> {
        let selected = |experiment: &&Experiment| {
            (experiment.brief || !self.brief) && experiment.ids.iter().any(|(id, _)| self.wants(id))
        };
        experiments().filter(selected).collect()
    }
}

pub struct Lab<'a> {
    pub gpu: &'a Gpu,
    pub settings: Settings,
    pub results: Results,
    sampler: &'a mut dyn Sampler,
    progress: &'a dyn Fn(&str),
    stop: &'a AtomicBool,
    basic: Option<Module>,
    watch: Option<Watch>,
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

impl<'a> Lab<'a> {
    pub fn new(gpu: &'a Gpu, settings: Settings, sampler: &'a mut dyn Sampler) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let watch = Watch::on(gpu);
        let gpu_sharing = watch.as_ref().and_then(Watch::sharing);
        Self {
            gpu,
            settings,
            results: Results { gpu_sharing, ..Results::default() },
            sampler,
            progress: &|_| {},
            stop: &NEVER,
            basic: None,
            watch,
        }
    }

    /// Tells `progress` what is being measured, and stops soon after `stop` is set.
    pub fn watched(self, progress: &'a dyn Fn(&str), stop: &'a AtomicBool) -> Self {
        Self { progress, stop, ..self }
    }

    /// Runs one experiment. If this machine cannot, what it has not measured is listed as skipped.
    pub fn run(&mut self, experiment: &Experiment) -> Outcome {
        let _current = self.gpu.make_current()?;
        let ids: Vec<_> = experiment.ids.iter().map(|(id, _)| *id).collect();
        self.announce(ids.first().unwrap_or(&""))?;
        let outcome = (experiment.run)(self);
        self.results.withhold_derived();
        self.or_skip(&ids, outcome).map(drop)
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
        variants: &[(V, Figure)],
        mut trial: impl FnMut(V) -> Outcome<f64>,
    ) -> Outcome {
        self.compare_samples(variants, |variant| trial(variant).map(Sample::from_seconds))
    }

    /// [`Lab::compare`] for trials whose samples may be disturbed or void.
    pub fn compare_samples<V: Copy>(
        &mut self,
        variants: &[(V, Figure)],
        mut trial: impl FnMut(V) -> Outcome<Sample>,
    ) -> Outcome {
        let (variants, figures): (Vec<V>, Vec<Figure>) =
            variants.iter().copied().filter(|(_, figure)| self.wants(figure.id)).unzip();
        let Some(first) = figures.first() else { return Ok(()) };
        let size = if first.counts { first.size.to_string() } else { units::bytes(first.size) };
        self.announce(&format!("{} at {size}", first.id))?;
        let stop = self.stop;
        let summaries = self.sampler.sample(&figures, &mut |index| {
            check_stop(stop)?;
            trial(variants[index]).map_err(|failure| match failure {
                Failure::Check(what) => {
                    Failure::Check(format!("{} at {size}: {what}", figures[index].id))
                }
                other => other,
            })
        })?;
        figures
            .into_iter()
            .zip(summaries)
            .for_each(|(figure, found)| self.record_summary(figure, &found));
        Ok(())
    }

    /// Records samples, in seconds, that an experiment took in its own way.
    pub fn record(&mut self, figure: Figure, seconds: &[f64]) {
        if let Some(summary) = Summary::of(seconds.iter().copied()) {
            self.record_summary(figure, &summary);
        }
    }

    pub fn record_summary(&mut self, figure: Figure, summary: &Summary) {
        let Some(mut found) = figure.measured(&summary.samples).filter(|_| self.wants(figure.id))
        else {
            return;
        };
        found.preempted = summary.disturbed;
        if let Some(watch) = &self.watch {
            found.throttled_by = watch.throttled_by().map(str::to_owned);
            if let Some(sharing) = &mut self.results.gpu_sharing
                && let Some(now) =
                    watch.other_processes().filter(|&now| now > sharing.other_processes)
            {
                // Its load cannot be told from this run's own.
                *sharing = Sharing { other_processes: now, busy: true };
            }
        }
        self.results.measurements.push(found);
    }

    pub fn derive(&mut self, id: &str, value: f64, unit: &str, text: String) {
        if value.is_finite() {
            self.results.derived.push(Derived {
                id: id.into(),
                value: five_digits(value),
                unit: unit.into(),
                text,
            });
        }
    }

    pub fn skip(&mut self, id: &str, reason: impl Into<String>) {
        self.results.skipped.push(Skipped { id: id.into(), reason: reason.into() });
    }

    /// The value, or `None` with the wanted and unmeasured ones of `ids` listed as skipped.
    pub fn or_skip<T>(
        &mut self,
        ids: &[&str],
        outcome: Result<T, impl Into<Failure>>,
    ) -> Outcome<Option<T>> {
        match outcome.map_err(Into::into) {
            Err(Failure::Skipped(reason)) => {
                for id in ids {
                    let listed = self.results.skipped.iter().any(|skipped| skipped.id == *id);
                    if self.wants(id)
                        && !listed
                        && self.results.largest(id).is_none()
                        && self.results.derived(id).is_none()
                    {
                        self.skip(id, &reason);
                    }
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn wants(&self, id: &str) -> bool {
        self.settings.wants(id)
    }

    /// The median of a measurement that has been taken, as a time.
    pub fn seconds(&self, id: &str, size: usize) -> Option<f64> {
        self.results.find(id, size as u64).map(super::Measurement::seconds)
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
    /// buffers and `on_device` buffers fit this machine and can be pinned. A cap is listed under `id`.
    pub fn fit<T>(
        &mut self,
        id: &str,
        wanted: usize,
        (on_host, on_device): (usize, usize),
        mut allocate: impl FnMut(usize) -> doorbell::Result<T>,
    ) -> Outcome<(usize, T)> {
        // Half of what is free is left alone. An integrated GPU has one budget, and the driver's
        // figure for it counts the page cache as used.
        let host = available_memory().map_or(usize::MAX, |bytes| bytes as usize) / 2;
        let room = if self.gpu.device().has(Attribute::INTEGRATED)? {
            host / (on_host + on_device).max(1)
        } else {
            (host / on_host.max(1)).min(self.gpu.free_memory()? / 2 / on_device.max(1))
        };
        let (mut size, mut reason) = (wanted, None);
        while size > self.settings.max_size.unwrap_or(usize::MAX) {
            (size, reason) = (size / 2, Some("--max-size"));
        }
        let smallest = size.min(MIB);
        while size >= smallest.max(1) {
            check_stop(self.stop)?;
            if size > room {
                (size, reason) = (size / 2, Some("the memory that is free"));
                continue;
            }
            match allocate(size) {
                Err(error) if error.code() == Some(Code::OUT_OF_MEMORY) => {
                    (size, reason) = (size / 2, Some("what could be pinned and allocated"))
                }
                Err(error) => return Err(error.into()),
                Ok(value) => {
                    if let Some(reason) = reason {
                        self.skip(
                            id,
                            format!(
                                "sizes over {}: limited by {reason}",
                                units::bytes(size as u64)
                            ),
                        );
                    }
                    return Ok((size, value));
                }
            }
        }
        Err(Failure::Skipped(format!(
            "too little memory: not even {} could be allocated",
            units::bytes(smallest as u64)
        )))
    }
}

fn check_stop(stop: &AtomicBool) -> Outcome {
    if stop.load(Ordering::Relaxed) { Err(Failure::Interrupted) } else { Ok(()) }
}
