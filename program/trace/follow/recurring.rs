//! Finds the kernel work that a program keeps asking for after start-up.
//!
//! A driver call recurs if one process has it make the same ioctl [`TIMES`] times. Start-up is left
//! out: whatever the calls that set up and tear down CUDA cause, and device memory that is allocated
//! early and kept.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::seen::{Activity, Seen};

/// More than a machine has GPUs, so that what is done once for each is not taken for a loop.
pub const TIMES: u64 = 10;
/// Seconds that a context may take to finish setting up once it has its last channel.
const SETTLING: f64 = 0.25;
/// When one more comes, the process that has been quiet for longest is summed up early.
const MOST_PROCESSES: usize = 256;
const MOST_CALLS: usize = 128;
const MOST_IOCTLS_OF_A_CALL: usize = 64;

const SET_UP_CALLS: [&str; 8] = [
    "cuInit",
    "cuDevicePrimaryCtx",
    "cuCtxCreate",
    "cuCtxDestroy",
    "cuGreenCtxCreate",
    "cuGreenCtxDestroy",
    "nvmlInit",
    "nvmlShutdown",
];

#[derive(Clone, Debug, Serialize)]
pub struct Recurring {
    pub activity: Activity,
    pub call: Option<String>,
    /// The ioctl that shows it, and how often that came.
    pub ioctl: String,
    pub times: u64,
    /// The time in all of this call's ioctls and mmaps.
    pub seconds: f64,
    /// When it first and last came, in seconds since the program started.
    pub first: f64,
    pub last: f64,
}

/// What one driver call has done in one process.
#[derive(Default)]
struct CallHistory {
    seconds: f64,
    ioctls: HashMap<String, Recurring>,
}

#[derive(Default)]
struct Process {
    first_seen: f64,
    last_seen: f64,
    /// When it last allocated a channel.
    last_channel: Option<f64>,
    calls: HashMap<Option<String>, CallHistory>,
}

#[derive(Default)]
pub(super) struct Finder {
    processes: HashMap<u32, Process>,
    found: BTreeMap<(Option<String>, Activity), Recurring>,
}

impl Finder {
    pub fn add(&mut self, seen: &Seen) {
        self.make_room_for(seen);
        let new = || Process { first_seen: seen.at, ..Process::default() };
        let process = self.processes.entry(seen.process).or_insert_with(new);
        process.last_seen = seen.at;
        if seen.activity == Activity::CreatingChannels {
            process.last_channel = Some(seen.at);
        }
        // Where calls cannot be told, start-up lasts until just after the context has its channels.
        if seen.kind.call.is_none()
            && process.last_channel.is_some_and(|at| seen.at < at + SETTLING)
        {
            process.calls.remove(&None);
            return;
        }
        if process.calls.len() >= MOST_CALLS && !process.calls.contains_key(&seen.kind.call) {
            return;
        }
        let history = process.calls.entry(seen.kind.call.clone()).or_default();
        history.seconds += seen.seconds;
        let has_room = history.ioctls.len() < MOST_IOCTLS_OF_A_CALL
            || history.ioctls.contains_key(&seen.kind.name);
        if seen.is_ioctl && has_room && may_recur(seen) {
            let repeats =
                history.ioctls.entry(seen.kind.name.clone()).or_insert_with(|| Recurring {
                    activity: seen.activity,
                    call: seen.kind.call.clone(),
                    ioctl: seen.kind.name.clone(),
                    times: 0,
                    seconds: 0.0,
                    first: seen.at,
                    last: seen.at,
                });
            repeats.times += 1;
            repeats.last = seen.at;
        }
    }

    fn make_room_for(&mut self, seen: &Seen) {
        if self.processes.len() >= MOST_PROCESSES && !self.processes.contains_key(&seen.process) {
            let all = self.processes.iter();
            let quietest = all.min_by(|a, b| a.1.last_seen.total_cmp(&b.1.last_seen));
            if let Some(process) =
                quietest.map(|(&id, _)| id).and_then(|id| self.processes.remove(&id))
            {
                self.sum_up(process, seen.at);
            }
        }
    }

    fn sum_up(&mut self, process: Process, end: f64) {
        let all = process.calls.values().flat_map(|history| history.ioctls.values());
        let frees: u64 = all.filter(|r| r.activity == Activity::Freeing).map(|r| r.times).sum();
        let halfway = f64::midpoint(process.first_seen, end);
        // Such as a model's weights, or a pool that grows until it is large enough.
        let is_early_and_kept = |found: &Recurring| {
            found.activity == Activity::Allocating && found.last < halfway && frees < found.times
        };
        for CallHistory { seconds, ioctls } in process.calls.into_values() {
            let often = ioctls.into_values().filter(|repeats| repeats.times >= TIMES);
            // An ioctl that a call makes once, and not twice, counts the calls themselves.
            let Some(most_telling) = often.min_by_key(|r| (r.activity, r.times, r.ioctl.clone()))
            else {
                continue;
            };
            if is_early_and_kept(&most_telling) {
                continue;
            }
            let new = Recurring { seconds, ..most_telling };
            let key = (new.call.clone(), new.activity);
            if let Some(found) = self.found.get_mut(&key) {
                found.times += new.times;
                found.seconds += new.seconds;
                (found.first, found.last) = (found.first.min(new.first), found.last.max(new.last));
            } else if self.found.len() < MOST_CALLS {
                self.found.insert(key, new);
            }
        }
    }

    /// `end` is in seconds since the program started.
    pub fn finish(mut self, end: f64) -> Vec<Recurring> {
        std::mem::take(&mut self.processes)
            .into_values()
            .for_each(|process| self.sum_up(process, end));
        let mut found: Vec<_> = self.found.into_values().collect();
        found.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        found
    }
}

fn may_recur(seen: &Seen) -> bool {
    match (&seen.kind.call, seen.activity) {
        (_, Activity::CreatingContexts) => true,
        (Some(call), _) => !SET_UP_CALLS.iter().any(|set_up| call.starts_with(set_up)),
        // The driver's own threads and its exit handler free and query under no call's name.
        (None, activity) => activity < Activity::Freeing,
    }
}
