//! What was taken over, and what was passed on and why.

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use crate::trace::calls::ranks::Seat;
use crate::trace::shim::protocol::help::{Help, Reason, Settings, Tally};
use crate::trace::shim::seconds;

/// One thread needs some tens of milliseconds to put this many bytes into pinned memory.
const WORTH_A_TRY: u64 = 256 << 20;

#[derive(Debug, Serialize)]
pub struct Summary {
    /// How many started CUDA.
    pub processes: u64,
    pub taken_over: Vec<Taken>,
    /// Most bytes first.
    pub passed_on: Vec<Passed>,
    pub verified: Option<Verified>,
    /// Whether `--memcpy` is worth a try.
    #[serde(skip)]
    pub may_stage_itself: bool,
    pub host: String,
    pub rank: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Taken {
    pub id: &'static str,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct Passed {
    pub id: &'static str,
    pub calls: u64,
    pub bytes: u64,
    pub why: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Verified {
    pub calls: u64,
    pub bytes: u64,
    pub wrong: u64,
}

impl Summary {
    pub fn new(tally: &Tally, settings: &Settings, seat: &Seat) -> Self {
        let taken = Help::ALL.into_iter().zip(&tally.taken).map(|(help, count)| Taken {
            id: id_of(help),
            calls: count.calls.load(Relaxed),
            bytes: count.bytes.load(Relaxed),
            seconds: seconds(count.nanoseconds.load(Relaxed)),
        });
        let passed = Reason::ALL.into_iter().zip(&tally.passed).map(|(reason, count)| {
            let (id, why) = words_for(reason);
            Passed { id, calls: count.calls.load(Relaxed), bytes: count.bytes.load(Relaxed), why }
        });
        let mut passed_on = Vec::from_iter(passed.filter(|it| it.calls > 0));
        let pinned = &tally.passed[Reason::Pinned as usize];
        passed_on.sort_by_key(|it| std::cmp::Reverse(it.bytes));
        Self {
            processes: tally.processes.load(Relaxed),
            taken_over: taken.filter(|it| it.calls > 0).collect(),
            passed_on,
            verified: settings.verify.then(|| Verified {
                calls: tally.verified.calls.load(Relaxed),
                bytes: tally.verified.bytes.load(Relaxed),
                wrong: tally.wrong.load(Relaxed),
            }),
            may_stage_itself: !settings.memcpy && pinned.bytes.load(Relaxed) >= WORTH_A_TRY,
            host: seat.host.clone(),
            rank: seat.rank,
        }
    }

    pub fn saw_no_gpu(&self) -> bool {
        self.processes == 0 && self.taken_over.is_empty() && self.passed_on.is_empty()
    }
}

fn id_of(help: Help) -> &'static str {
    match help {
        Help::Upload => "upload",
        Help::Download => "download",
        Help::Pin => "pin",
        Help::Memcpy => "memcpy",
        Help::Memset => "memset",
    }
}

/// Its id, and what it means.
fn words_for(reason: Reason) -> (&'static str, &'static str) {
    match reason {
        Reason::Pinned => ("pinned", "the memory was pinned already"),
        Reason::PartlyPinned => ("partly-pinned", "a part of the memory was pinned"),
        Reason::Managed => ("managed", "the memory was managed"),
        Reason::Peer => ("peer", "the memory or the stream was another context's"),
        Reason::Capture => ("capture", "a stream was being captured"),
        Reason::BusyStream => ("busy-stream", "the stream was busy, and the driver need not wait"),
        Reason::BadArguments => ("bad-arguments", "the arguments were for the driver to judge"),
        Reason::Shape => {
            ("shape", "the copy was 3-D, of an array, or of narrow rows or small items")
        }
        Reason::WriteCombined => ("write-combined", "write-combined memory was asked for"),
        Reason::NoLink => ("no-link", "the GPU is integrated or coherent, and needs no staging"),
        Reason::TooFewYet => {
            ("too-few-yet", "too little had been copied to pay for a staging ring")
        }
        Reason::NoFreeCore => ("no-free-core", "no other core was free, or allowed"),
        Reason::NoFreeRing => ("no-free-ring", "--pinned allowed no further staging ring"),
        Reason::Failed => ("failed", "doorbell could not set up or finish"),
    }
}
