//! One workload, up, kernel and down, in every memory mode. Only the way in which the data reaches
//! the kernel differs between the modes.

mod energy;
mod job;
mod modes;
mod nvtx;
mod options;
mod overlap;
mod predict;
mod records;
mod rig;
mod session;
mod svm;
mod sweeps;
mod tape;
pub mod transpose;
mod variant;

pub use job::{KERNEL_NAME, WORD};
pub use options::{MOST_CHUNK_COUNTS, Mode, Options, check_memory};
#[allow(unused_imports, reason = "some are only for tests")]
pub use records::{Frames, Hold, Power, PowerSample, Records, Row, Setup, Span, Timeline, kind};
pub use session::{BASELINE, PREDICTED, run};
pub use variant::MODE_IDS;

use std::time::Duration;

use super::{Experiment, Lab, Outcome};

pub const EXPERIMENTS: &[Experiment] = &[MODES, svm::LIST, svm::COUNTER];

const MODES: Experiment = Experiment {
    ids: &[
        ("pipeline/sync", "up, kernel and down from ordinary memory, in one piece"),
        ("pipeline/pinned", "the same from pinned memory"),
        ("pipeline/pageable", "async calls on ordinary memory, in k chunks"),
        ("pipeline/streams", "pinned memory, in k chunks on three streams"),
        ("pipeline/predicted", "what the stages' own times predict for that"),
        ("pipeline/default-stream", "the same with a stray call on the legacy stream"),
        ("pipeline/graph", "the same as one graph"),
        ("pipeline/producer", "a CPU thread feeds a ring of pinned buffers"),
        ("pipeline/copier", "ordinary memory through Copier"),
        ("pipeline/zerocopy", "the kernel reads and writes host memory"),
        ("pipeline/managed/faults", "managed memory that moves by page faults"),
        ("pipeline/managed/prefetch", "managed memory that is prefetched both ways"),
        ("pipeline/touch/before", "the CPU touches each managed page before the kernel"),
        ("pipeline/touch/after", "the same after it"),
        ("pipeline/touch/after-prefetch", "the same after a prefetch to the host"),
        ("pipeline/stage/upload", "k uploads alone"),
        ("pipeline/stage/kernel", "k kernels alone"),
        ("pipeline/stage/download", "k downloads alone"),
        ("pipeline/stage/both-ways", "k uploads beside k downloads"),
        ("pipeline/iteration/streams", "one batch on streams, by the size of a chunk"),
        ("pipeline/iteration/graph", "the same as a graph"),
        ("pipeline/submit/streams", "the CPU's time to submit that batch"),
        ("pipeline/submit/graph", "the same as a graph"),
        ("pipeline/reuse/zerocopy", "a light kernel passes over host memory n times"),
        ("pipeline/reuse/copied", "the same over a copy in device memory"),
        ("pipeline/size/sync", "one pass of a light kernel, by size, from ordinary memory"),
        ("pipeline/size/pinned", "the same from pinned memory"),
        ("pipeline/size/zerocopy", "the same with no copy"),
        (energy::ID, "power, temperature and joules for each batch"),
    ],
    brief: true,
    run: with_defaults,
};

/// An id that is worked out from others, and the prefixes of those.
const NEEDS: [(&str, &[&str]); 7] = [
    (PREDICTED, &["pipeline/stage/"]),
    ("pipeline/touch/before", &["pipeline/managed/faults"]),
    ("pipeline/touch/after", &["pipeline/managed/faults"]),
    ("pipeline/touch/after-prefetch", &["pipeline/managed/prefetch"]),
    ("pipeline/submit/streams", &["pipeline/iteration/streams"]),
    ("pipeline/submit/graph", &["pipeline/iteration/graph"]),
    (energy::ID, MODE_IDS),
];

fn with_defaults(lab: &mut Lab<'_>) -> Outcome {
    let asked = lab.settings.clone();
    for (_, needed) in NEEDS.iter().filter(|(id, _)| !asked.prefixes.is_empty() && asked.wants(id))
    {
        lab.settings.prefixes.extend(needed.iter().map(ToString::to_string));
    }
    let mut options = Options::default();
    if asked.brief {
        (options.chunks, options.hold) = (vec![4, 16], Duration::from_millis(600));
    }
    let outcome = run(lab, &options, &|_| {});
    lab.settings = asked;
    outcome
}
