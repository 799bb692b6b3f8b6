//! How fast the mended program's copies and graphs would be.

use serde::Serialize;

use crate::trace::shim::protocol::help::DEFAULT_THREADS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    SavedRun,
    Link,
    Assumed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    pub source: Source,
    /// The saved run.
    pub file: Option<String>,
    /// Of pinned memory, in GB/s.
    pub upload_gbs: f64,
    pub download_gbs: f64,
    /// Each way, while both are in use.
    pub duplex_gbs: Option<f64>,
    /// From the return of a launch until its kernel, if empty, is seen to have finished.
    pub latency_seconds: f64,
    /// What an empty kernel takes inside a graph.
    pub graph_node_seconds: f64,
    /// How many threads `doorbell run` would stage a copy with.
    #[serde(skip)]
    pub threads: usize,
}

impl Rates {
    /// Those of a link that carries `gbs`. The times are an H200's.
    pub fn of_link(gbs: f64) -> Self {
        Self {
            source: Source::Link,
            file: None,
            upload_gbs: gbs,
            download_gbs: gbs,
            duplex_gbs: None,
            latency_seconds: 5.5e-6,
            graph_node_seconds: 0.5e-6,
            threads: DEFAULT_THREADS,
        }
    }

    /// Those of PCIe 4.0 x16, for a machine that tells nothing.
    pub fn assumed() -> Self {
        Self { source: Source::Assumed, ..Self::of_link(25.0) }
    }

    pub(super) fn upload(&self, bytes: u64) -> f64 {
        bytes as f64 / self.upload_gbs / 1e9
    }

    pub(super) fn download(&self, bytes: u64) -> f64 {
        bytes as f64 / self.download_gbs / 1e9
    }
}
