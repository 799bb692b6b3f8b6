//! The things that are timed against each other, and their figures.

use std::ops::Range;

use super::job::WORD;
use super::options::Mode;
use doorbell_run::figures::pipeline::{
    COPIER, DEFAULT_STREAM, GRAPH, MANAGED_FAULTS, MANAGED_PREFETCH, PAGEABLE, PINNED, PRODUCER,
    STREAMS, SYNC, ZEROCOPY, recorded,
};
use doorbell_run::{Figure, Point};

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
    pub figure: Figure,
}

pub const ENTRIES: &[Entry] = &[
    Entry { mode: Mode::Sync, way: Way::Sync, figure: SYNC },
    Entry { mode: Mode::Pageable, way: Way::Pageable, figure: PAGEABLE },
    Entry { mode: Mode::Copier, way: Way::Copier, figure: COPIER },
    Entry { mode: Mode::Producer, way: Way::Producer, figure: PRODUCER },
    Entry { mode: Mode::Pinned, way: Way::Pinned, figure: PINNED },
    Entry { mode: Mode::DefaultStream, way: Way::DefaultStream, figure: DEFAULT_STREAM },
    Entry { mode: Mode::Streams, way: Way::Streams, figure: STREAMS },
    Entry { mode: Mode::Graph, way: Way::Graph, figure: GRAPH },
    Entry { mode: Mode::Zerocopy, way: Way::Zerocopy, figure: ZEROCOPY },
    Entry { mode: Mode::Managed, way: Way::Faults, figure: MANAGED_FAULTS },
    Entry { mode: Mode::Managed, way: Way::Prefetch, figure: MANAGED_PREFETCH },
];

impl Way {
    pub fn is_chunked(self) -> bool {
        use Way::*;
        matches!(self, Pageable | Streams | DefaultStream | Graph | Producer | Copier | Alone(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    /// That of its time with recording off.
    pub figure: Figure,
    pub way: Way,
    /// Bytes each way.
    pub size: usize,
    pub chunks: usize,
    /// How often the kernel runs over the data.
    pub passes: usize,
    pub recorded: bool,
}

impl Variant {
    pub fn new(figure: Figure, way: Way, size: usize, chunks: usize) -> Self {
        let chunks = if way.is_chunked() { chunks } else { 1 };
        Self { figure, way, size, chunks, passes: 1, recorded: false }
    }

    /// The figure that its time goes to.
    pub fn timed_as(self) -> Figure {
        recorded(self.figure).filter(|_| self.recorded).unwrap_or(self.figure)
    }

    /// With its point, whose size is the number of chunks.
    pub fn by_chunks(self) -> (Self, Point) {
        (self, self.timed_as().at(self.chunks))
    }

    /// The bytes of each chunk. They differ by one element at most, and none is empty.
    pub fn ranges(self) -> impl Iterator<Item = Range<usize>> + Send {
        let edge = move |chunk: usize| self.size / WORD * chunk / self.chunks * WORD;
        (0..self.chunks).map(move |chunk| edge(chunk)..edge(chunk + 1))
    }
}
