//! An axis whose ticks are round in its own unit.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use doorbell_host::units;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// From zero.
    Linear,
    /// Around the data alone.
    Zoomed,
    /// From the first value to the last.
    Tight,
    /// In powers of two.
    Doubling,
    /// In powers of ten.
    Log,
    /// In powers of two, labelled as sizes.
    Bytes,
}

impl Scale {
    /// Whether a value can be drawn. A run file may hold any number.
    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::Linear | Self::Zoomed | Self::Tight => (0.0..1e15).contains(&value),
            Self::Log => (1e-6..1e15).contains(&value),
            Self::Bytes | Self::Doubling => (1.0..1e18).contains(&value),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Axis {
    scale: Scale,
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<f64>,
}

impl Axis {
    /// An axis over values that the scale admits, of which there is at least one.
    pub fn new(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = values
            .fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
        let powers = |base: f64, log: fn(f64) -> f64| {
            let first = log(least).floor() as i32;
            let last = (log(most).ceil() as i32).max(first + 1);
            let step = ((last - first) as usize).div_ceil(6);
            let ticks = (first..=last).rev().step_by(step).map(|power| base.powi(power)).collect();
            Self { scale, low: base.powi(first), high: base.powi(last), ticks }
        };
        match scale {
            Scale::Log => powers(10.0, f64::log10),
            Scale::Bytes | Scale::Doubling => powers(2.0, f64::log2),
            Scale::Linear | Scale::Zoomed | Scale::Tight => {
                let least = if scale == Scale::Linear { 0.0 } else { least };
                let rough = ((most - least) / 6.0).max(most / 1e3).max(1e-6);
                let decade = 10f64.powf(rough.log10().floor());
                let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade);
                let step = steps.into_iter().find(|&step| step >= rough).unwrap_or(10.0 * decade);
                let first = (least / step).floor() as i64;
                let last = ((most / step).ceil() as i64).max(first + 1);
                let (low, high) = match scale {
                    Scale::Tight if least < most => (least, most),
                    _ => (first as f64 * step, last as f64 * step),
                };
                let ticks = (first..=last).map(|n| n as f64 * step);
                Self {
                    scale,
                    low,
                    high,
                    ticks: ticks.filter(|at| (low..=high).contains(at)).collect(),
                }
            }
        }
    }

    pub fn label(&self, value: f64) -> String {
        match self.scale {
            Scale::Bytes => units::bytes(value as u64),
            _ => ((value * 1e6).round() / 1e6).to_string(),
        }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let share = match self.scale {
            Scale::Log | Scale::Bytes | Scale::Doubling => {
                (value / self.low).ln() / (self.high / self.low).ln()
            }
            _ => (value - self.low) / (self.high - self.low),
        };
        start + (share.clamp(0.0, 1.0) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.label(*value)
    }
}
