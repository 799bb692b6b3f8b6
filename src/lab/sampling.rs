//! Taking samples of several variants of one thing.

use std::time::{Duration, Instant};

use super::{Failure, Figure, Outcome};

/// Runs the variant with this index once, and gives its time in seconds, or `None` for a sample
/// that is void.
pub type Trial<'a> = dyn FnMut(usize) -> Outcome<Option<f64>> + 'a;

/// Decides how often, and in what order, trials run. `doorbell bench` and criterion each have one.
pub trait Sampler {
    /// The samples of each figure.
    fn sample(&mut self, figures: &[Figure], trial: &mut Trial<'_>) -> Outcome<Vec<Vec<f64>>>;
}

/// Runs the variants in turns, so that whatever drifts touches them all alike.
#[derive(Clone, Copy, Debug)]
pub struct InTurns {
    least: usize,
    most: usize,
    /// How long each variant may take, checks included, once it has `least` samples.
    time: Duration,
}

impl InTurns {
    pub const FULL: Self = Self { least: 9, most: 301, time: Duration::from_millis(100) };
    pub const BRIEF: Self = Self { least: 5, most: 101, time: Duration::from_millis(40) };

    pub fn exactly(samples: usize) -> Self {
        Self { least: samples, most: samples, time: Duration::ZERO }
    }
}

impl Sampler for InTurns {
    fn sample(&mut self, figures: &[Figure], trial: &mut Trial<'_>) -> Outcome<Vec<Vec<f64>>> {
        const VOID_ALLOWED: usize = 10;
        let count = figures.len();
        (0..count).try_for_each(|variant| trial(variant).map(drop))?;
        let deadline = Instant::now() + self.time * count as u32;
        let (mut samples, mut void) = (vec![Vec::new(); count], 0);
        // A fixed order would always put one variant in the wake of the same other one.
        let (mut order, mut random) = (Vec::from_iter(0..count), fastrand::Rng::with_seed(1));
        loop {
            let fewest = samples.iter().map(Vec::len).min().unwrap_or(self.most);
            if fewest >= self.most || (fewest >= self.least && Instant::now() > deadline) {
                return Ok(samples);
            }
            random.shuffle(&mut order);
            for &variant in &order {
                match trial(variant)? {
                    Some(seconds) => samples[variant].push(seconds),
                    None if void < VOID_ALLOWED + fewest => void += 1,
                    None => {
                        return Err(Failure::Check(format!(
                            "most samples of {} were void",
                            figures[variant].id
                        )));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::Unit;

    #[test]
    fn the_warm_up_and_void_samples_are_left_out() {
        let figures = [Figure::count("a", 1, Unit::Us), Figure::count("b", 1, Unit::Us)];
        let mut calls = [0, 0];
        let samples = InTurns::exactly(3).sample(&figures, &mut |variant| {
            calls[variant] += 1;
            Ok(Some(f64::from(calls[variant])).filter(|&call| (variant, call) != (1, 3.0)))
        });
        assert_eq!(samples.unwrap(), [vec![2.0, 3.0, 4.0, 5.0], vec![2.0, 4.0, 5.0]]);
        assert!(InTurns::exactly(3).sample(&figures, &mut |_| Ok(None)).is_err());
    }
}
