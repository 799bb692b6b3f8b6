//! Holding figures against each other, and citing them.

use crate::report::significance::{comparable, differ};
use doorbell_run::{Figure, Measurement, Results};

/// A smaller gain is not worth acting on.
const WORTH_IT: f64 = 1.1;

/// Whether `a` is faster than `b` by more than the noise, and by enough to act on.
pub fn beats(a: &Measurement, b: &Measurement) -> bool {
    differ(a, b) && a.seconds() * WORTH_IT < b.seconds()
}

/// Whether `a` gains nothing worth having over `b`. This is more than not to beat it: where the
/// medians are far apart and the noise is too, neither holds.
pub fn gains_nothing(a: &Measurement, b: &Measurement) -> bool {
    comparable(a, b) && a.seconds() * WORTH_IT >= b.seconds()
}

/// `None` if any of `figures` is in doubt. To go on without it could crown a way that it beats.
pub fn require_sound(results: &Results, figures: &[Figure]) -> Option<()> {
    (!figures.iter().any(|figure| results.doubts(figure.id))).then_some(())
}

pub fn fastest<'a>(ways: impl IntoIterator<Item = &'a Measurement>) -> Option<&'a Measurement> {
    ways.into_iter().min_by(|a, b| a.seconds().total_cmp(&b.seconds()))
}

/// `4 KiB, 1 MiB and 16 MiB`.
pub fn list_of_sizes(all: impl IntoIterator<Item = u64>) -> String {
    let mut names: Vec<_> = all.into_iter().map(doorbell_host::units::bytes).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// Two sweeps at the sizes that both have, from the smallest up.
pub fn paired(results: &Results, a: Figure, b: Figure) -> Vec<(&Measurement, &Measurement)> {
    let by_size = |figure| -> std::collections::BTreeMap<_, _> {
        results.sweep(figure).map(|found| (found.size, found)).collect()
    };
    let others = by_size(b);
    by_size(a).into_iter().filter_map(|(size, found)| Some((found, *others.get(&size)?))).collect()
}

pub fn time(found: &Measurement) -> String {
    doorbell_host::units::seconds(found.seconds())
}
