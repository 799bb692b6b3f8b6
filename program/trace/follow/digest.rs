//! Takes every event of a trace to those that sum it up, and makes the report.

use std::collections::HashMap;

use serde::Serialize;

use super::Ending;
use super::chrome::Timeline;
use super::seen::Activity;
use super::summary::{Summariser, Summary};
use super::unfinished::Unfinished;
use crate::trace::calls::api::{ApiRow, CopyRow, KernelRow, Kernels, Tallies};
use crate::trace::calls::event::{Call, Origin, TraceEvent};
use crate::trace::calls::ranks::{ProcessRow, Processes, Seat};
use crate::trace::findings::{Analysis, Finding, Names, Rates};
use crate::trace::shim::protocol::event as wire;
use crate::trace::shim::protocol::role::Role;
use crate::trace::shim::record::Record;
use crate::trace::shim::seconds;
use crate::trace::sites::Sites;
use doorbell_decode::tables::Branch;

/// Threads that died inside a driver call are forgotten once there are so many.
const MOST_OPEN_CALLS: usize = 4096;

/// The result of `doorbell trace`.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// Largest saving first.
    pub findings: Vec<Finding>,
    /// What `doorbell run` would save, if that is worth telling.
    pub run_saving_seconds: Option<f64>,
    pub rates: Rates,
    pub api: Vec<ApiRow>,
    pub copies: Vec<CopyRow>,
    pub kernels: Vec<KernelRow>,
    pub by_process: Vec<ProcessRow>,
    pub host: String,
    /// The tracer's own, if a launcher started it.
    pub rank: Option<u32>,
    /// Events that the program could not send.
    pub lost: u64,
}

impl Report {
    pub fn saw_no_gpu(&self) -> bool {
        self.api.is_empty() && self.summary.kinds.is_empty()
    }
}

pub struct Digest {
    /// When recording began, on the shim's clock.
    zero: u64,
    system_calls: Summariser,
    /// When the driver call that each thread is in made its first system call.
    entered_kernel: HashMap<Origin, f64>,
    tallies: Tallies,
    kernels: Kernels,
    processes: Processes,
    sites: Sites,
    analysis: Analysis,
    unfinished: Unfinished,
}

impl Digest {
    pub fn new(zero: u64, assumed: Option<Branch>, rates: Rates) -> Self {
        Self {
            zero,
            system_calls: Summariser::new(zero, assumed),
            entered_kernel: HashMap::new(),
            tallies: Tallies::default(),
            kernels: Kernels::default(),
            processes: Processes::default(),
            sites: Sites::default(),
            analysis: Analysis::new(rates),
            unfinished: Unfinished::default(),
        }
    }

    pub fn add(&mut self, event: &TraceEvent, timeline: Option<&mut Timeline>) {
        match event {
            TraceEvent::Call(origin, call) => self.add_call(*origin, call, timeline),
            TraceEvent::SystemCall(record) => self.add_system_call(record, timeline),
            TraceEvent::Getter { origin, function, calls, seconds } => {
                self.tallies.add_calls(function, *calls, *seconds);
                self.processes.add(origin.process, *calls, *seconds, 0.0);
            }
            TraceEvent::Unfinished { origin, function, span } => {
                let time =
                    span.map(|(start, end)| seconds(end.saturating_sub(start.max(self.zero))));
                self.unfinished.add(*origin, function, time);
                let time = time.unwrap_or(0.0);
                let waited = if matches!(function.role, Role::Wait(_)) { time } else { 0.0 };
                self.tallies.add_calls(function, 1, time).waiting_seconds += waited;
                self.processes.add(origin.process, 1, time, waited);
            }
            TraceEvent::Site { id, frames } => self.sites.define(*id, frames),
            TraceEvent::Kernel { process, handle, name } => {
                self.kernels.define(*process, *handle, name)
            }
            TraceEvent::Thread { origin, rank, program } => {
                self.processes.announce(origin.process, *rank, program);
                if let Some((timeline, rank)) = timeline.zip(*rank) {
                    timeline.name_process(origin.process, &format!("rank {rank}: {program}"));
                }
            }
            TraceEvent::Pause(..) | TraceEvent::Parameters(..) => {}
        }
    }

    fn add_system_call(&mut self, record: &Record, timeline: Option<&mut Timeline>) {
        if record.start < self.zero {
            return self.system_calls.overhear(record);
        }
        let seen = self.system_calls.add(record);
        if self.entered_kernel.len() >= MOST_OPEN_CALLS {
            self.entered_kernel.clear();
        }
        if record.in_hook != 0 {
            let origin = Origin { process: seen.process, thread: seen.thread };
            self.entered_kernel.entry(origin).or_insert(seen.at);
        }
        if let Some(timeline) = timeline {
            timeline.add_system_call(&seen);
        }
    }

    fn add_call(&mut self, origin: Origin, sent: &wire::Call, timeline: Option<&mut Timeline>) {
        let Some(mut call) = Call::new(origin, sent, self.zero) else { return };
        if sent.start < self.zero {
            return self.analysis.overhear(&call);
        }
        if !self.entered_kernel.is_empty() {
            call.entered_kernel =
                self.entered_kernel.remove(&origin).filter(|&at| at >= call.start);
        }
        if call.function.role.launches() && call.error.is_none() {
            call.kernel = self.kernels.add(&call);
        }
        let waited = self.analysis.add(&call);
        self.tallies.add(&call, waited);
        self.processes.add(origin.process, 1, call.seconds(), waited);
        if let Some(timeline) = timeline {
            let site = self.sites.resolve(call.site, &self.kernels);
            let kernel = call.kernel.and_then(|index| self.kernels.name(index));
            timeline.add_call(&call, site.map(|site| &site.place), kernel);
        }
    }

    pub fn finish(mut self, ending: &Ending, seat: &Seat) -> Report {
        let mut summary = self.system_calls.finish(ending.at);
        let names =
            Names { sites: &mut self.sites, kernels: &self.kernels, processes: &self.processes };
        let verdict = self.analysis.finish(summary.seconds, names);
        if verdict.pinned_only_to_warm_up {
            summary.recurring.retain(|found| found.activity != Activity::Pinning);
        }
        let (api, copies) = self.tallies.finish();

        summary.notes.extend(self.unfinished.notes());
        summary.notes.extend(verdict.notes);
        summary.notes.extend(self.sites.note());
        let saw_nothing = api.is_empty() && summary.kinds.is_empty();
        if ending.at < self.zero {
            summary.notes.push("The program ended before --delay had passed.".into());
        } else if saw_nothing && ending.is_partial {
            summary.notes.push(
                "No driver call fell inside the window. Move it with --delay, or widen it with \
                 --duration."
                    .into(),
            );
        } else if saw_nothing {
            summary.notes.push(
                "No use of a GPU was seen. Either the program used none, or it cannot be \
                 followed: it is static or setuid, or clears LD_PRELOAD."
                    .into(),
            );
        }
        if ending.lost > 0 {
            let lost = ending.lost;
            summary
                .notes
                .push(format!("{lost} events were lost, and are missing from the counts."));
        }
        Report {
            findings: verdict.findings,
            run_saving_seconds: verdict.run_saving,
            rates: verdict.rates,
            api,
            copies,
            kernels: self.kernels.finish(),
            by_process: self.processes.finish(),
            host: seat.host.clone(),
            rank: seat.rank,
            lost: ending.lost,
            summary,
        }
    }
}
