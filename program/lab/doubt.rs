//! Which figures nothing may be concluded from. docs/costs.md gives the rules.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Derived, Measurement, Results, Skipped};
use doorbell_host::units::seconds;

/// A figure is noisy if its 90th percentile is over this many times its 10th.
const NOISY: f64 = 3.0;
/// No quiet machine spreads a figure this far.
const WILD: f64 = 20.0;
/// A round trip takes some microseconds. Behind another process it waits for a time slice, of
/// about 2 ms, and does so steadily enough to leave no spread.
const ROUND_TRIP: &str = "launch/round-trip/sync";
const TIME_SLICED: f64 = 500e-6;

/// Who else used the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sharing {
    /// The most that were seen at once.
    pub other_processes: usize,
    /// False only if the GPU was idle when the run began, and no process joined later.
    pub busy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt<'a> {
    Impossible,
    Throttled(&'a str),
    Preempted,
    Noisy,
    DisturbedRun,
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Impossible => f.write_str("its value is impossible"),
            Self::Throttled(cause) => write!(f, "the GPU was throttled by {cause}"),
            Self::Preempted => f.write_str("other work kept taking its CPU"),
            Self::Noisy => f.write_str("its spread is too wide"),
            Self::DisturbedRun => f.write_str("the run was disturbed"),
        }
    }
}

impl Measurement {
    /// Why nothing may be concluded from it.
    pub fn doubt(&self) -> Option<Doubt<'_>> {
        self.own_doubt().or(self.in_disturbed_run.then_some(Doubt::DisturbedRun))
    }

    pub fn is_sound(&self) -> bool {
        self.doubt().is_none()
    }

    /// What is wrong with this figure, whatever the rest of its run is like.
    pub fn own_doubt(&self) -> Option<Doubt<'_>> {
        if !(self.median > 0.0 && (self.low..=self.high).contains(&self.median)) {
            return Some(Doubt::Impossible);
        }
        let noisy = (self.high > NOISY * self.low).then_some(Doubt::Noisy);
        self.throttled_by
            .as_deref()
            .map(Doubt::Throttled)
            .or(noisy)
            .or(self.preempted.then_some(Doubt::Preempted))
    }

    /// Whether its spread is beyond anything that a quiet machine gives.
    pub fn is_wild(&self) -> bool {
        self.low > 0.0 && self.high > WILD * self.low
    }
}

/// Derived figures that stand or fall together, and the measurements behind them.
struct Family {
    prefixes: &'static [&'static str],
    sources: &'static [&'static str],
    /// The one size of the sources that is used, if not all are.
    size: Option<u64>,
}

const fn family(prefixes: &'static [&'static str], sources: &'static [&'static str]) -> Family {
    Family { prefixes, sources, size: None }
}

const FAMILIES: [Family; 8] = [
    family(&["descriptor/fixed-cost", "descriptor/cost-per-byte"], &["descriptor/complete"]),
    family(&["descriptor/cost-per-piece"], &["descriptor/pieces"]),
    family(
        &["staging/cpu-share"],
        &["staging/split/driver", "staging/split/cpu-copy", "staging/split/dma"],
    ),
    family(
        &["staging/reuses-to-pay"],
        &["staging/split/driver", "staging/reuse/register", "staging/reuse/registered-copy"],
    ),
    family(&["iommu/cost-per-page/small"], &["iommu/pin/small-pages"]),
    family(&["iommu/cost-per-page/huge"], &["iommu/pin/huge-pages"]),
    family(&["iommu/translation/"], &["iommu/chase/host", "iommu/chase/aliased"]),
    Family {
        prefixes: &["launch/replays-to-pay"],
        sources: &["launch/chain/stream", "launch/chain/graph", "launch/chain/graph-build"],
        size: Some(100),
    },
];

/// Derived figures that neither a clock nor another process has a part in.
const UNTIMED: [&str; 2] = ["descriptor/inline-limit/", "flow/ten-blocks/link-traffic"];

/// The reason under which a derived figure that came out negative is skipped.
pub const NEGATIVE: &str = "withheld: it, or a share beside it, came out negative";

impl Family {
    fn has(&self, derived: &Derived) -> bool {
        self.prefixes.iter().any(|prefix| derived.id.starts_with(prefix))
    }

    fn reason_to_withhold(&self, results: &Results) -> Option<String> {
        if results.derived.iter().any(|derived| self.has(derived) && derived.value < 0.0) {
            return Some(NEGATIVE.into());
        }
        let sources = self.sources.iter().flat_map(|id| results.sweep(id));
        sources.filter(|found| self.size.is_none_or(|size| size == found.size)).find_map(|found| {
            Some(format!("withheld: it rests on {}, and {}", found.id, found.own_doubt()?))
        })
    }
}

impl Results {
    /// The signs that the whole run was disturbed, each as a sentence.
    pub fn disturbances(&self) -> Vec<String> {
        let shared = self.gpu_sharing.filter(|sharing| sharing.busy).map(|sharing| {
            match sharing.other_processes {
                0 | 1 => "Another process was using the GPU.".into(),
                count => format!("{count} other processes were using the GPU."),
            }
        });
        let sliced = self.largest(ROUND_TRIP).filter(|found| found.seconds() > TIME_SLICED);
        let sliced = sliced.map(|found| {
            format!("An empty kernel took {}, as if it waited its turn.", seconds(found.seconds()))
        });
        let all = &self.measurements;
        let is_unsteady = |found: &&Measurement| {
            matches!(found.own_doubt(), Some(Doubt::Noisy | Doubt::Impossible))
        };
        let unsteady = all.iter().filter(is_unsteady).count();
        let wild = all.iter().filter(|found| found.is_wild()).count();
        let spread = (wild >= 3 || (unsteady >= 5 && 4 * unsteady >= all.len()))
            .then(|| format!("{unsteady} of its {} figures are too unsteady to use.", all.len()));
        [shared, sliced, spread].into_iter().flatten().collect()
    }

    /// Moves the derived figures that are in doubt to `skipped`, each with the reason.
    pub fn withhold_derived(&mut self) {
        let disturbed = !self.disturbances().is_empty();
        let reasons = FAMILIES.each_ref().map(|family| family.reason_to_withhold(self));
        for derived in std::mem::take(&mut self.derived) {
            let own = FAMILIES.iter().position(|family| family.has(&derived));
            let is_timed = !UNTIMED.iter().any(|prefix| derived.id.starts_with(prefix));
            let shared =
                (disturbed && is_timed).then(|| format!("withheld: {}", Doubt::DisturbedRun));
            match shared.or_else(|| reasons[own?].clone()) {
                Some(reason) => self.skipped.push(Skipped { id: derived.id, reason }),
                None => self.derived.push(derived),
            }
        }
    }

    /// Whether any size of `id` is in doubt.
    pub fn doubts(&self, id: &str) -> bool {
        self.sweep(id).any(|found| !found.is_sound())
    }
}
