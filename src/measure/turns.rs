//! Taking samples of several variants of one thing.

use std::time::{Duration, Instant};

use super::{Summary, TimeSample};
use crate::Error;

/// How many void samples a variant may give beyond one for each that has a time.
const VOID_ALLOWED: usize = 10;

/// Runs variants in shuffled turns, so that whatever drifts touches them all alike and none is
/// always in the wake of the same other one.
///
/// By default each gets 9 samples, and then more for 100 ms, up to 301.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Turns {
    least: usize,
    most: usize,
    time: Duration,
}

impl Default for Turns {
    fn default() -> Self {
        Self { least: 9, most: 301, time: Duration::from_millis(100) }
    }
}

impl Turns {
    /// Sets the least and the most samples of each variant. Neither is less than one.
    pub fn samples(self, least: usize, most: usize) -> Self {
        Self { least: least.max(1), most: most.max(least).max(1), ..self }
    }

    /// Sets how long each variant may go on once it has its least, its untimed work included.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Has `trial` run each variant once to warm up, and then in turns. Gives a summary of each.
    ///
    /// A disturbed or void sample is left out, and taken again. Where most are disturbed they count
    /// after all, and [`Summary::disturbed`] says so. Where most are void it is an error.
    pub fn run<V, E: From<Error>>(
        self,
        variants: &[V],
        mut trial: impl FnMut(&V) -> Result<TimeSample, E>,
    ) -> Result<Vec<Summary>, E> {
        variants.iter().try_for_each(|variant| trial(variant).map(drop))?;
        let (start, time) = (Instant::now(), self.time.saturating_mul(variants.len() as u32));
        let mut taken = vec![Tally::default(); variants.len()];
        let (mut order, mut random) = (Vec::from_iter(0..taken.len()), fastrand::Rng::with_seed(1));
        loop {
            let wanted = if start.elapsed() < time { self.most } else { self.least };
            if taken.iter().all(|tally| tally.has(wanted)) {
                return Ok(taken
                    .iter()
                    .filter_map(|tally| tally.summary(self.least, self.most))
                    .collect());
            }
            random.shuffle(&mut order);
            for &index in &order {
                if !taken[index].has(self.most) {
                    taken[index].add(trial(&variants[index])?)?;
                }
            }
        }
    }
}

/// One variant's samples so far.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// Each time, and whether it is clean.
    times: Vec<(f64, bool)>,
    clean: usize,
    void: usize,
}

impl Tally {
    pub fn add(&mut self, sample: TimeSample) -> Result<(), Error> {
        match sample.seconds() {
            Some(seconds) => self.times.push((seconds, !sample.is_disturbed())),
            None if self.void < VOID_ALLOWED + self.times.len() => self.void += 1,
            None => {
                return Err(Error::Invalid(
                    "most samples were void. Behind a gate, the work must not wait for the GPU, free, \
                     copy pageable memory or fill the queue: queue less, or time its round trip."
                        .into(),
                ));
            }
        }
        self.clean += usize::from(!sample.is_disturbed());
        Ok(())
    }

    /// Whether it has that many clean samples, or has tried twice as often for them.
    pub fn has(&self, wanted: usize) -> bool {
        self.clean >= wanted || self.times.len() > wanted.saturating_mul(2)
    }

    /// That of the clean samples if there are `least` of them, and otherwise of the first `most`.
    pub fn summary(&self, least: usize, most: usize) -> Option<Summary> {
        let disturbed = self.clean < least;
        let counted = self.times.iter().filter(|(_, clean)| *clean || disturbed).take(most);
        let summary = Summary::of(counted.map(|(seconds, _)| *seconds))?;
        let left_out = self.void + self.times.len() - summary.samples.len();
        Some(Summary { left_out, disturbed, ..summary })
    }
}
