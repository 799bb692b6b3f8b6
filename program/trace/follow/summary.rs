//! Sums up a traced program's ioctls and mmaps in bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::recurring::{Finder, Recurring};
use super::seen::{Activity, Kind, Seen};
use crate::trace::shim::record::{self, Record};
use crate::trace::shim::seconds;
use crate::trace::version::{Version, caveats};
use doorbell_decode::ioctl::{Ioctl, errno_name};
use doorbell_decode::tables::Branch;

/// Further kinds share one row.
pub const MOST_KINDS: usize = 2048;
/// Threads and processes are counted up to this many.
const MOST_THREADS: usize = 1 << 16;
const MOST_NODES: usize = 256;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub count: u64,
    pub failed: u64,
    pub seconds: f64,
    pub longest_seconds: f64,
}

impl Tally {
    fn add(&mut self, seen: &Seen) {
        self.count += 1;
        self.failed += u64::from(seen.error.is_some());
        self.seconds += seen.seconds;
        self.longest_seconds = self.longest_seconds.max(seen.seconds);
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct KindRow {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallRow {
    pub call: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
}

/// What a program asked of the kernel driver. Its lists are sorted by time, most first.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub seconds: f64,
    pub driver: Option<String>,
    /// How many used a GPU's device node.
    pub processes: usize,
    pub threads: usize,
    pub ioctls: Tally,
    pub mmaps: Tally,
    pub calls: Vec<CallRow>,
    pub kinds: Vec<KindRow>,
    pub recurring: Vec<Recurring>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Summariser {
    start: u64,
    version: Version,
    nodes: BTreeSet<String>,
    threads: HashSet<(u32, u32)>,
    kinds: HashMap<Kind, Tally>,
    ioctls: Tally,
    mmaps: Tally,
    finder: Finder,
}

impl Summariser {
    /// `start` is when the program started, on the shim's clock.
    pub fn new(start: u64, assumed: Option<Branch>) -> Self {
        Self { start, version: Version::assuming(assumed), ..Self::default() }
    }

    pub fn add(&mut self, record: &Record) -> Seen {
        let seen = self.decode(record);
        if self.threads.len() < MOST_THREADS {
            self.threads.insert((seen.process, seen.thread));
        }
        if self.nodes.len() < MOST_NODES {
            self.nodes.insert(seen.kind.node.clone());
        }
        (if seen.is_ioctl { &mut self.ioctls } else { &mut self.mmaps }).add(&seen);
        if self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&seen.kind) {
            self.kinds.entry(seen.kind.clone()).or_default().add(&seen);
        } else {
            let rest = Kind { name: "all further kinds".into(), node: String::new(), call: None };
            self.kinds.entry(rest).or_default().add(&seen);
        }
        self.finder.add(&seen);
        seen
    }

    /// Learns the driver's version from an event that is not to be counted.
    pub fn overhear(&mut self, record: &Record) {
        self.decode(record);
    }

    fn decode(&mut self, record: &Record) -> Seen {
        let mut seen = Seen {
            kind: Kind { name: "mmap".into(), node: record.node_name(), call: record.call_name() },
            process: record.process,
            thread: record.thread,
            at: seconds(record.start.saturating_sub(self.start)),
            seconds: seconds(record.duration),
            bytes: Some(record.length),
            error: (record.errno != 0).then(|| errno_name(record.errno)),
            is_ioctl: record.kind == record::IOCTL,
            activity: Activity::Other,
        };
        if seen.is_ioctl {
            let (node, argument) = (&seen.kind.node, record.filled_data());
            self.version.learn(node, record.request, argument);
            let ioctl = Ioctl::decode(node, record.request, argument, self.version.branch());
            let refusal = ioctl.status.filter(|status| status.number != 0);
            seen.error = seen.error.or(refusal.map(|status| status.to_string()));
            seen.kind.name = ioctl.label();
            seen.bytes = ioctl.length;
            seen.activity = Activity::of(&ioctl);
        }
        seen
    }

    /// `end` is when the program ended, on the shim's clock.
    pub fn finish(self, end: u64) -> Summary {
        let mut kinds: Vec<_> =
            self.kinds.into_iter().map(|(kind, tally)| KindRow { kind, tally }).collect();
        kinds.sort_by(|a, b| b.tally.seconds.total_cmp(&a.tally.seconds).then(a.kind.cmp(&b.kind)));

        let nodes = self.nodes.iter().map(String::as_str);
        let notes =
            caveats(nodes, self.version.text(), self.version.branch(), self.version.misfit());
        let end = seconds(end.saturating_sub(self.start));
        Summary {
            seconds: end,
            driver: self.version.text().map(String::from),
            processes: self.threads.iter().map(|ids| ids.0).collect::<HashSet<_>>().len(),
            threads: self.threads.len(),
            ioctls: self.ioctls,
            mmaps: self.mmaps,
            calls: by_call(&kinds),
            kinds,
            recurring: self.finder.finish(end),
            notes,
        }
    }
}

fn by_call(kinds: &[KindRow]) -> Vec<CallRow> {
    let mut calls = BTreeMap::<_, Tally>::new();
    for KindRow { kind, tally } in kinds {
        let total = calls.entry(kind.call.clone()).or_default();
        total.count += tally.count;
        total.failed += tally.failed;
        total.seconds += tally.seconds;
        total.longest_seconds = total.longest_seconds.max(tally.longest_seconds);
    }
    let mut rows: Vec<_> = calls.into_iter().map(|(call, tally)| CallRow { call, tally }).collect();
    rows.sort_by(|a, b| b.tally.seconds.total_cmp(&a.tally.seconds));
    rows
}
