//! Works out what a program loses in talking to the GPU, and what mending it would save.
//!
//! Each [`process`] is followed call by call, and keeps a [`ledger`] of the host's time that could
//! be saved. Such time only counts if the GPU had nothing to do meanwhile. [`ranking`] puts the
//! ledgers together by the user's lines, and [`words`] and [`advice`] say what they mean.

mod advice;
mod allocations;
mod copies;
mod helped;
mod launches;
mod ledger;
mod legacy;
mod loops;
mod process;
mod ranking;
mod rates;
#[cfg(test)]
mod tests;
mod threads;
mod verdict;
mod waits;
mod words;

use std::collections::HashMap;

use super::calls::event::Call;
use process::Process;
use ranking::Totals;
pub use rates::{Rates, Source};
pub use verdict::{Finding, Names, Verdict};

/// When one more comes, the process that has been quiet for longest is summed up early.
const MOST_PROCESSES: usize = 128;

pub struct Analysis {
    rates: Rates,
    processes: HashMap<u32, Process>,
    totals: Totals,
}

impl Analysis {
    pub fn new(rates: Rates) -> Self {
        Self { rates, processes: HashMap::new(), totals: Totals::default() }
    }

    /// Gives how long the call waited for the GPU's own work, which is no loss.
    pub fn add(&mut self, call: &Call) -> f64 {
        self.make_room_for(call.origin.process);
        self.processes.entry(call.origin.process).or_default().add(call, &self.rates)
    }

    /// Learns from a call that was made before recording began.
    pub fn overhear(&mut self, call: &Call) {
        self.make_room_for(call.origin.process);
        self.processes.entry(call.origin.process).or_default().overhear(call);
    }

    fn make_room_for(&mut self, pid: u32) {
        if self.processes.len() >= MOST_PROCESSES && !self.processes.contains_key(&pid) {
            let quietest = self.processes.iter().min_by(|a, b| a.1.now().total_cmp(&b.1.now()));
            let quietest = quietest.map(|(&pid, _)| pid);
            if let Some((pid, process)) = quietest.and_then(|it| self.processes.remove_entry(&it)) {
                self.totals.add(pid, process.finish(&self.rates));
            }
        }
    }

    /// `run` is how long the recording lasted.
    pub fn finish(mut self, run: f64, names: Names) -> Verdict {
        for (pid, process) in self.processes {
            self.totals.add(pid, process.finish(&self.rates));
        }
        self.totals.rank(run, self.rates, names)
    }
}
