//! The things that are timed against each other, and their ids.

use std::ops::Range;

use super::{Mode, WORD};
use crate::lab::{Figure, Unit};

/// How the data reaches the kernel and comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Sync,
    Pinned,
    Pageable,
    Streams,
    DefaultStream,
    Graph,
    Producer,
    Copier,
    Zerocopy,
    Faults,
    Prefetch,
    /// Only a part of `Streams` is timed.
    Alone(Stage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Upload,
    Kernel,
    Download,
    BothWays,
}

/// A row of the comparison.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub mode: Mode,
    pub way: Way,
    pub id: &'static str,
    /// The id of its time while a timeline is recorded.
    pub recorded_id: &'static str,
}

macro_rules! entries {
    ($($mode:ident, $way:ident, $id:literal;)*) => {
        pub const ENTRIES: &[Entry] = &[$(
            Entry { mode: Mode::$mode, way: Way::$way, id: $id, recorded_id: concat!($id, "/recorded") },
        )*];
        /// The ids of the comparison's rows, in order.
        pub const MODE_IDS: &[&str] = &[$($id),*];
    };
}

entries! {
    Sync, Sync, "pipeline/sync";
    Pageable, Pageable, "pipeline/pageable";
    Copier, Copier, "pipeline/copier";
    Producer, Producer, "pipeline/producer";
    Pinned, Pinned, "pipeline/pinned";
    DefaultStream, DefaultStream, "pipeline/default-stream";
    Streams, Streams, "pipeline/streams";
    Graph, Graph, "pipeline/graph";
    Zerocopy, Zerocopy, "pipeline/zerocopy";
    Managed, Faults, "pipeline/managed/faults";
    Managed, Prefetch, "pipeline/managed/prefetch";
}

impl Way {
    pub fn is_chunked(self) -> bool {
        use Way::*;
        matches!(self, Pageable | Streams | DefaultStream | Graph | Producer | Alone(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub id: &'static str,
    pub way: Way,
    /// Bytes each way.
    pub size: usize,
    pub chunks: usize,
    /// How often the kernel runs over the data.
    pub passes: usize,
    pub recorded: bool,
}

impl Variant {
    pub fn new(id: &'static str, way: Way, size: usize, chunks: usize) -> Self {
        let chunks = if way.is_chunked() { chunks } else { 1 };
        Self { id, way, size, chunks, passes: 1, recorded: false }
    }

    /// With its figure: a time whose size is the number of chunks.
    pub fn by_chunks(self) -> (Self, Figure) {
        (self, Figure::count(self.id, self.chunks, Unit::Ms))
    }

    /// The bytes of each chunk. They differ by one element at most, and none is empty.
    pub fn ranges(self) -> impl Iterator<Item = Range<usize>> + Send {
        let edge = move |chunk: usize| self.size / WORD * chunk / self.chunks * WORD;
        (0..self.chunks).map(move |chunk| edge(chunk)..edge(chunk + 1))
    }
}
