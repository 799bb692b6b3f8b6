//! One time, and what many come to.

use std::fmt;
use std::time::Duration;

use doorbell_host::units;

/// One time, or the news that none could be taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeSample {
    seconds: Option<f64>,
    disturbed: bool,
}

impl TimeSample {
    /// No time at all, as when a gate's deadline passed before the work was queued.
    pub const VOID: Self = Self { seconds: None, disturbed: true };

    /// A time from a clock of your own. One that is not finite is void.
    pub fn from_seconds(seconds: f64) -> Self {
        if seconds.is_finite() {
            Self { seconds: Some(seconds), disturbed: false }
        } else {
            Self::VOID
        }
    }

    /// Marks it as holding something other than the work, such as another thread's turn on the CPU.
    #[must_use]
    pub fn disturbed_if(self, disturbed: bool) -> Self {
        Self { disturbed: self.disturbed || disturbed, ..self }
    }

    /// The time of one of the `count` repeats that it covers.
    #[must_use]
    pub fn per(self, count: usize) -> Self {
        let each = self.seconds.map(|seconds| Self::from_seconds(seconds / count as f64));
        each.unwrap_or(Self::VOID).disturbed_if(self.disturbed)
    }

    /// The time, unless it is void.
    pub fn seconds(self) -> Option<f64> {
        self.seconds
    }

    /// Whether it is disturbed, as a void one is too.
    pub fn is_disturbed(self) -> bool {
        self.disturbed
    }
}

impl From<Duration> for TimeSample {
    fn from(time: Duration) -> Self {
        Self::from_seconds(time.as_secs_f64())
    }
}

/// The median and spread of one variant's samples, in seconds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The median.
    pub median: f64,
    /// The 10th percentile.
    pub low: f64,
    /// The 90th percentile.
    pub high: f64,
    /// The samples that count, in the order in which they were taken.
    pub samples: Vec<f64>,
    /// How many more were taken, and left out as void or disturbed.
    pub left_out: usize,
    /// Whether too few were clean, so that disturbed ones count too. The figure is then that of a
    /// busy machine.
    pub disturbed: bool,
}

impl Summary {
    /// Sums up the finite ones among `samples`. `None` if there is none.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let samples = Vec::from_iter(samples.into_iter().filter(|sample| sample.is_finite()));
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let [low, median, high] = [0.1, 0.5, 0.9].map(|share| {
            let place = share * last as f64;
            let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
            below + (above - below) * place.fract()
        });
        Some(Self { median, low, high, samples, left_out: 0, disturbed: false })
    }
}

/// Such as `3.21 µs (3.18 µs to 3.40 µs, 101 samples)`.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, low, high] = [self.median, self.low, self.high].map(units::seconds);
        let warning = if self.disturbed { ", disturbed" } else { "" };
        write!(f, "{median} ({low} to {high}, {} samples{warning})", self.samples.len())
    }
}
