//! Who decides how often, and in what order, an experiment's trials run.

use std::time::Duration;

use doorbell::measure::{Summary, TimeSample, Turns};

use super::failure::Outcome;
use doorbell_run::Point;

/// Runs the variant with this index once.
pub type Trial<'a> = dyn FnMut(usize) -> Outcome<TimeSample> + 'a;

/// `doorbell bench` has [`Turns`], and the benches have criterion.
pub trait Sampler {
    /// A summary of each point, or none at all if the sampler reports them itself.
    fn sample(&mut self, points: &[Point], trial: &mut Trial<'_>) -> Outcome<Vec<Summary>>;
}

impl Sampler for Turns {
    fn sample(&mut self, points: &[Point], trial: &mut Trial<'_>) -> Outcome<Vec<Summary>> {
        self.run(&Vec::from_iter(0..points.len()), |&index| trial(index))
    }
}

/// Those of plain `doorbell`.
pub fn brief_turns() -> Turns {
    Turns::default().samples(5, 101).time(Duration::from_millis(40))
}

pub fn exactly(samples: usize) -> Turns {
    Turns::default().samples(samples, samples)
}
