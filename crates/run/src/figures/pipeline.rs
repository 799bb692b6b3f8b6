//! Up, kernel and down, in each memory mode.

use crate::declare::{Figure, declare};

declare! {
    family "pipeline";
    measured {
        SYNC = "pipeline/sync", Ms by Count,
            "up, kernel and down from ordinary memory, in one piece";
        PINNED = "pipeline/pinned", Ms by Count, "the same from pinned memory";
        PAGEABLE = "pipeline/pageable", Ms by Count, "async calls on ordinary memory, in k chunks";
        STREAMS = "pipeline/streams", Ms by Count, "pinned memory, in k chunks on three streams";
        PREDICTED = "pipeline/predicted", Ms by Count,
            "what the stages' own times predict for that";
        DEFAULT_STREAM = "pipeline/default-stream", Ms by Count,
            "the same with a stray call on the legacy stream";
        GRAPH = "pipeline/graph", Ms by Count, "the same as one graph";
        PRODUCER = "pipeline/producer", Ms by Count, "a CPU thread feeds a ring of pinned buffers";
        COPIER = "pipeline/copier", Ms by Count, "ordinary memory through Copier";
        ZEROCOPY = "pipeline/zerocopy", Ms by Count, "the kernel reads and writes host memory";
        MANAGED_FAULTS = "pipeline/managed/faults", Ms by Count,
            "managed memory that moves by page faults";
        MANAGED_PREFETCH = "pipeline/managed/prefetch", Ms by Count,
            "managed memory that is prefetched both ways";
        TOUCH_BEFORE = "pipeline/touch/before", Ms by Count,
            "the CPU touches each managed page before the kernel";
        TOUCH_AFTER = "pipeline/touch/after", Ms by Count, "the same after it";
        TOUCH_AFTER_PREFETCH = "pipeline/touch/after-prefetch", Ms by Count,
            "the same after a prefetch to the host";
        STAGE_UPLOAD = "pipeline/stage/upload", Ms by Count, "k uploads alone";
        STAGE_KERNEL = "pipeline/stage/kernel", Ms by Count, "k kernels alone";
        STAGE_DOWNLOAD = "pipeline/stage/download", Ms by Count, "k downloads alone";
        STAGE_BOTH_WAYS = "pipeline/stage/both-ways", Ms by Count, "k uploads beside k downloads";
        ITERATION_STREAMS = "pipeline/iteration/streams", Us by Bytes,
            "one batch on streams, by the size of a chunk";
        ITERATION_GRAPH = "pipeline/iteration/graph", Us by Bytes, "the same as a graph";
        SUBMIT_STREAMS = "pipeline/submit/streams", Us by Bytes,
            "the CPU's time to submit that batch";
        SUBMIT_GRAPH = "pipeline/submit/graph", Us by Bytes, "the same as a graph";
        REUSE_ZEROCOPY = "pipeline/reuse/zerocopy", Ms by Count,
            "a light kernel passes over host memory n times";
        REUSE_COPIED = "pipeline/reuse/copied", Ms by Count,
            "the same over a copy in device memory";
        SIZE_SYNC = "pipeline/size/sync", Us by Bytes,
            "one pass of a light kernel, by size, from ordinary memory";
        SIZE_PINNED = "pipeline/size/pinned", Us by Bytes, "the same from pinned memory";
        SIZE_ZEROCOPY = "pipeline/size/zerocopy", Us by Bytes, "the same with no copy";
        SYNC_RECORDED = "pipeline/sync/recorded", Ms by Count,
            "sync while its timeline is recorded";
        PAGEABLE_RECORDED = "pipeline/pageable/recorded", Ms by Count,
            "pageable while its timeline is recorded";
        COPIER_RECORDED = "pipeline/copier/recorded", Ms by Count,
            "copier while its timeline is recorded";
        PRODUCER_RECORDED = "pipeline/producer/recorded", Ms by Count,
            "producer while its timeline is recorded";
        PINNED_RECORDED = "pipeline/pinned/recorded", Ms by Count,
            "pinned while its timeline is recorded";
        DEFAULT_STREAM_RECORDED = "pipeline/default-stream/recorded", Ms by Count,
            "default-stream while its timeline is recorded";
        STREAMS_RECORDED = "pipeline/streams/recorded", Ms by Count,
            "streams while its timeline is recorded";
        GRAPH_RECORDED = "pipeline/graph/recorded", Ms by Count,
            "graph while its timeline is recorded";
        ZEROCOPY_RECORDED = "pipeline/zerocopy/recorded", Ms by Count,
            "zerocopy while its timeline is recorded";
        MANAGED_FAULTS_RECORDED = "pipeline/managed/faults/recorded", Ms by Count,
            "managed/faults while its timeline is recorded";
        MANAGED_PREFETCH_RECORDED = "pipeline/managed/prefetch/recorded", Ms by Count,
            "managed/prefetch while its timeline is recorded";
    }
    records {
        ENERGY = "pipeline/energy", "power, temperature and joules for each batch";
    }
    families {
        TOUCH = "pipeline/touch": TOUCH_BEFORE, TOUCH_AFTER, TOUCH_AFTER_PREFETCH;
        SIZE = "pipeline/size": SIZE_SYNC, SIZE_PINNED, SIZE_ZEROCOPY;
    }
}

/// The rows of the comparison in order, each with its time while a timeline is recorded.
const ROWS: [(Figure, Figure); 11] = [
    (SYNC, SYNC_RECORDED),
    (PAGEABLE, PAGEABLE_RECORDED),
    (COPIER, COPIER_RECORDED),
    (PRODUCER, PRODUCER_RECORDED),
    (PINNED, PINNED_RECORDED),
    (DEFAULT_STREAM, DEFAULT_STREAM_RECORDED),
    (STREAMS, STREAMS_RECORDED),
    (GRAPH, GRAPH_RECORDED),
    (ZEROCOPY, ZEROCOPY_RECORDED),
    (MANAGED_FAULTS, MANAGED_FAULTS_RECORDED),
    (MANAGED_PREFETCH, MANAGED_PREFETCH_RECORDED),
];

/// The modes, in the order in which they are shown.
pub fn modes() -> impl Iterator<Item = Figure> {
    ROWS.into_iter().map(|(mode, _)| mode)
}

/// A mode's time while its timeline is recorded. Only a mode has one.
pub fn recorded(mode: Figure) -> Option<Figure> {
    ROWS.into_iter().find(|(plain, _)| *plain == mode).map(|(_, recorded)| recorded)
}
