//! Stretches of launches that the GPU runs faster than the host makes them.
//!
//! A graph would save the time in which the GPU stood idle between them. The shim samples launches,
//! and tells whether the GPU was keeping up, and if so how long the kernel took.

use std::collections::HashMap;

use super::ledger::{Burst, Cause, Key, Ledger};
use super::rates::Rates;
use crate::trace::calls::event::Call;

/// A launch that comes later than this after the last starts a new stretch.
const LONGEST_PERIOD: f64 = 250e-6;
/// Fewer in a row are not worth a graph.
const SHORTEST_STRETCH: usize = 8;
/// A backlog this short is not seen, so a kernel may outlast its period by as much.
const UNSEEN_BACKLOG: f64 = 25e-6;
/// A site with fewer samples goes by those of the whole process.
const FEWEST_SAMPLES: f64 = 4.0;
const MOST_SITES: usize = 1 << 13;
/// A burst has fewer launches than this, since no model has so many tensors to initialise. It may
/// be broken a few times, as when a kernel is loaded, but not by a wait for each step.
const BURST_LAUNCHES: u64 = 10_000;
const BURST_STRETCHES: u64 = 10;
const BURST_WAITS: u64 = 3;

#[derive(Clone, Copy, Default)]
struct Tally {
    launches: f64,
    /// The host's time, from the end of the call before each to its own end.
    seconds: f64,
    samples: f64,
    /// The sum, over the samples, of the share of a launch's time in which the GPU was idle.
    idle_shares: f64,
}

/// The stretches that a site has had a part in.
#[derive(Default)]
struct Stretches {
    count: u64,
    /// How many of them ended in a wait.
    waits: u64,
    /// Their launches, of any site.
    launches: u64,
    last: Burst,
    is_in_current: bool,
}

#[derive(Default)]
struct Stretch {
    sites: Vec<u64>,
    launches: u64,
    so_far: Burst,
}

#[derive(Default)]
pub struct Launches {
    sites: HashMap<u64, (Tally, Stretches)>,
    current: Stretch,
    all: Tally,
    /// The first of a stretch, with their periods, until it is long enough.
    held: Vec<(Call, f64)>,
    is_in_stretch: bool,
    /// How long the host waited at the ends of stretches.
    waited: f64,
}

impl Launches {
    /// Gives how long the GPU was probably idle since the call before.
    pub fn add(&mut self, call: &Call, gap: f64, ledger: &mut Ledger, rates: &Rates) -> f64 {
        let mut period = gap + call.seconds();
        if period > LONGEST_PERIOD {
            self.end_stretch(0.0);
            period = call.seconds();
        }
        // It loaded its kernel, or waited for room in the GPU's queue.
        if period > LONGEST_PERIOD {
            return 0.0;
        }
        if self.is_in_stretch {
            return period * self.count(call, period, ledger, rates);
        }
        self.held.push((*call, period));
        if self.held.len() == SHORTEST_STRETCH {
            self.is_in_stretch = true;
            for (call, period) in std::mem::take(&mut self.held) {
                self.count(&call, period, ledger, rates);
            }
        }
        0.0
    }

    pub fn end_stretch(&mut self, waited: f64) {
        self.held.clear();
        if std::mem::take(&mut self.is_in_stretch) {
            self.waited += waited;
            let ended = std::mem::take(&mut self.current);
            for site in ended.sites {
                let (_, stretches) = self.sites.entry(site).or_default();
                stretches.count += 1;
                stretches.waits += u64::from(waited > 0.0);
                stretches.launches += ended.launches;
                (stretches.last, stretches.is_in_current) = (ended.so_far, false);
            }
        }
    }

    /// Gives the site's idle share so far.
    fn count(&mut self, call: &Call, period: f64, ledger: &mut Ledger, rates: &Rates) -> f64 {
        let site = if self.sites.len() < MOST_SITES || self.sites.contains_key(&call.site) {
            call.site
        } else {
            0
        };
        let loss = ledger.count(Key { cause: Cause::SmallLaunches, site }, call);
        loss.seconds += period - call.seconds();
        if loss.kernel.is_none() || call.is_sample {
            loss.kernel = call.kernel;
        }

        let (tally, stretches) = self.sites.entry(site).or_default();
        if !std::mem::replace(&mut stretches.is_in_current, true) {
            self.current.sites.push(site);
        }
        self.current.launches += 1;
        self.current.so_far = Burst { end: call.end, launches: ledger.progress.launches };

        let usual = (tally.seconds + period) / (tally.launches + 1.0);
        let idle_share = call.had_backlog.filter(|_| call.is_sample).map(|had_backlog| {
            let beyond_empty = call.watched_after - rates.latency_seconds;
            // Any kernel that touches memory takes twice an empty one's time, too little to see.
            let kernel = rates.graph_node_seconds + beyond_empty.max(rates.graph_node_seconds);
            if had_backlog { 0.0 } else { 1.0 - kernel.min(usual + UNSEEN_BACKLOG) / usual }
        });
        for tally in [&mut *tally, &mut self.all] {
            tally.launches += 1.0;
            tally.seconds += period;
            tally.samples += f64::from(u8::from(idle_share.is_some()));
            tally.idle_shares += idle_share.filter(|share| share.is_finite()).unwrap_or(0.0);
        }
        tally.idle_share().or(self.all.idle_share()).unwrap_or(0.0)
    }

    pub fn finish(mut self, ledger: &mut Ledger, rates: &Rates) {
        self.end_stretch(0.0);
        // With no samples, all that is known of the kernels is how long the host waited for them.
        let on_gpu = self.waited + self.all.launches * rates.graph_node_seconds;
        let overall = self.all.idle_share().unwrap_or((1.0 - on_gpu / self.all.seconds).max(0.0));
        for (site, (tally, stretches)) in self.sites {
            let loss = ledger.entry(Key { cause: Cause::SmallLaunches, site });
            loss.saving = tally.seconds * tally.idle_share().unwrap_or(overall);
            let is_burst = stretches.launches < BURST_LAUNCHES
                && stretches.count < BURST_STRETCHES
                && stretches.waits < BURST_WAITS;
            loss.burst = is_burst.then_some(stretches.last);
        }
    }
}

impl Tally {
    fn idle_share(&self) -> Option<f64> {
        (self.samples >= FEWEST_SAMPLES).then(|| (self.idle_shares / self.samples).max(0.0))
    }
}
