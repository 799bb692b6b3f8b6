//! The modes as an experiment of `doorbell bench`, with their default options.

use std::time::Duration;

use super::options::Options;
use super::schedule::run;
use crate::lab::experiment::Experiment;
use crate::lab::failure::Outcome;
use crate::lab::harness::Lab;
use doorbell_run::Figure;
use doorbell_run::figures::pipeline::modes;
use doorbell_run::figures::pipeline::{
    COPIER, DEFAULT_STREAM, ENERGY, GRAPH, ITERATION_GRAPH, ITERATION_STREAMS, MANAGED_FAULTS,
    MANAGED_PREFETCH, PAGEABLE, PINNED, PREDICTED, PRODUCER, REUSE_COPIED, REUSE_ZEROCOPY,
    SIZE_PINNED, SIZE_SYNC, SIZE_ZEROCOPY, STAGE_BOTH_WAYS, STAGE_DOWNLOAD, STAGE_KERNEL,
    STAGE_UPLOAD, STREAMS, SUBMIT_GRAPH, SUBMIT_STREAMS, SYNC, TOUCH_AFTER, TOUCH_AFTER_PREFETCH,
    TOUCH_BEFORE, ZEROCOPY,
};

pub const MODES: Experiment = Experiment {
    figures: &[
        SYNC,
        PINNED,
        PAGEABLE,
        STREAMS,
        PREDICTED,
        DEFAULT_STREAM,
        GRAPH,
        PRODUCER,
        COPIER,
        ZEROCOPY,
        MANAGED_FAULTS,
        MANAGED_PREFETCH,
        TOUCH_BEFORE,
        TOUCH_AFTER,
        TOUCH_AFTER_PREFETCH,
        STAGE_UPLOAD,
        STAGE_KERNEL,
        STAGE_DOWNLOAD,
        STAGE_BOTH_WAYS,
        ITERATION_STREAMS,
        ITERATION_GRAPH,
        SUBMIT_STREAMS,
        SUBMIT_GRAPH,
        REUSE_ZEROCOPY,
        REUSE_COPIED,
        SIZE_SYNC,
        SIZE_PINNED,
        SIZE_ZEROCOPY,
    ],
    also: &[ENERGY],
    headline_sizes: &[],
    brief: true,
    run: with_defaults,
};

/// A figure that is worked out from others, and those others.
const NEEDS: [(Figure, &[Figure]); 6] = [
    (PREDICTED, &[STAGE_UPLOAD, STAGE_KERNEL, STAGE_DOWNLOAD, STAGE_BOTH_WAYS]),
    (TOUCH_BEFORE, &[MANAGED_FAULTS]),
    (TOUCH_AFTER, &[MANAGED_FAULTS]),
    (TOUCH_AFTER_PREFETCH, &[MANAGED_PREFETCH]),
    (SUBMIT_STREAMS, &[ITERATION_STREAMS]),
    (SUBMIT_GRAPH, &[ITERATION_GRAPH]),
];

fn with_defaults(lab: &mut Lab<'_>) -> Outcome {
    let asked = lab.settings.clone();
    if !asked.prefixes.is_empty() {
        let wanted = NEEDS.into_iter().filter(|(figure, _)| asked.wants(*figure));
        let needed = wanted.flat_map(|(_, needed)| needed.iter().copied());
        let held = modes().filter(|_| asked.wants(ENERGY));
        lab.settings.prefixes.extend(needed.chain(held).map(|figure| figure.id.into()));
    }
    let mut options = Options::default();
    if asked.brief {
        (options.chunks, options.hold) = (vec![4, 16], Duration::from_millis(600));
    }
    let outcome = run(lab, &options, &|_| {});
    lab.settings = asked;
    outcome
}
