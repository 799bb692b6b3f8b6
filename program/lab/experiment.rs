//! What is known of an experiment before it runs.

use super::failure::Outcome;
use super::harness::{Lab, Settings};
use doorbell_run::{Figure, Label};

/// One question, and the function that answers it.
#[derive(Clone, Copy)]
pub struct Experiment {
    /// What it times.
    pub figures: &'static [Figure],
    /// What else can be asked of it by id.
    pub also: &'static [Label],
    /// The sizes of each figure in a brief run, where memory allows, so that a bench can name them
    /// with no GPU. An experiment that no bench runs has none.
    #[allow(dead_code, reason = "the benches read it")]
    pub headline_sizes: &'static [usize],
    /// Whether the short run of plain `doorbell` includes it.
    pub brief: bool,
    pub run: fn(&mut Lab<'_>) -> Outcome,
}

impl Experiment {
    /// Its lines of `bench --list`.
    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.figures.iter().map(|&figure| figure.into()).chain(self.also.iter().copied())
    }

    pub fn is_selected(&self, settings: &Settings) -> bool {
        (self.brief || !settings.brief) && self.labels().any(|label| settings.wants(label))
    }

    /// If this machine cannot run it, what it has not measured is listed as skipped.
    pub fn run_in(&self, lab: &mut Lab<'_>) -> Outcome {
        let _current = lab.gpu.make_current()?;
        let labels = Vec::from_iter(self.labels());
        lab.announce(labels.first().map_or("", |label| label.id))?;
        let outcome = (self.run)(lab);
        lab.or_skip(&labels, outcome).map(drop)
    }
}
