//! What the driver did for each scene of `doorbell explain`, in numbers.

use serde::{Deserialize, Serialize};

/// `None` is "not visible", which is not 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub page_faults: u64,
    pub ioctls: Option<u64>,
    pub mmaps: Option<u64>,
    pub doorbells: Option<u64>,
    pub ring_entries: Option<u64>,
    pub command_words: Option<u64>,
    pub interrupts: Option<u64>,
}

/// One row of the table of scenes: its counts, or why it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SceneCounts {
    /// Any name, so that a file from a version with more scenes still opens.
    pub scene: String,
    pub counts: Option<Counts>,
    /// What the counts show, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shows: Vec<String>,
    /// What could not be seen, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}
