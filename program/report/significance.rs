//! Whether a difference between two measurements is more than noise.

use doorbell_run::Measurement;

/// Whether two measurements can be held against each other. One sample has no spread to judge by.
pub fn comparable(a: &Measurement, b: &Measurement) -> bool {
    a.samples.min(b.samples) > 1 && a.is_sound() && b.is_sound()
}

/// Whether two measurements of one thing differ by more than their spreads.
pub fn differ(a: &Measurement, b: &Measurement) -> bool {
    comparable(a, b) && (a.low > b.high || b.low > a.high)
}
