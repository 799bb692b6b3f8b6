//! The raw bytes of one scene. A bundled recording is a list of these, decoded when it is shown.

pub use doorbell_decode::ring::Channel;
use serde::{Deserialize, Serialize};

use super::scene::Scene;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SceneLog {
    pub scene: Scene,
    pub gpu: Option<String>,
    /// The kernel driver's version.
    pub driver: Option<String>,
    /// The branch whose tables apply, if it is a known one.
    pub branch: Option<u32>,
    /// Every GPU device node that the process used.
    pub nodes: Vec<String>,
    pub channels: Vec<Channel>,
    /// The scene's own memory.
    pub buffers: Vec<Region>,
    /// The process's shared mappings, named by their files.
    pub mappings: Vec<Region>,
    pub calls: Vec<Call>,
    /// Timed loads, in the `bar` scene.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loads: Vec<Load>,
    /// How each step ended, in the `fault` scene.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<StepResult>,
}

impl SceneLog {
    pub fn empty(scene: Scene) -> Self {
        let (gpu, driver, branch, nodes, channels) = Default::default();
        let (buffers, mappings, calls, loads, results) = Default::default();
        Self {
            scene,
            gpu,
            driver,
            branch,
            nodes,
            channels,
            buffers,
            mappings,
            calls,
            loads,
            results,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub start: u64,
    pub length: u64,
}

impl Region {
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        address.checked_sub(self.start).filter(|&offset| offset < self.length)
    }
}

/// One call into the driver, and what it set off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    /// How long the watched run took.
    pub watched_seconds: f64,
    pub cost: Cost,
    /// Whether `cost` is from other runs, as it is for any call that can be repeated.
    pub cost_is_unwatched: bool,
    /// Whether every channel's ring could be read.
    pub rings_read: bool,
    /// Whether every doorbell page was guarded.
    pub doorbells_guarded: bool,
    pub events: Vec<SceneEvent>,
}

/// What a call cost the calling thread.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub page_faults: u64,
    /// How often the thread gave up its CPU.
    pub sleeps: u64,
    /// From all NVIDIA GPUs, for all processes.
    pub interrupts: Option<u64>,
}

/// `at` is nanoseconds since the call began, less the time spent watching.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum SceneEvent {
    Ioctl {
        at: u64,
        nanoseconds: u64,
        node: String,
        request: u32,
        errno: i32,
        #[serde(with = "hex")]
        argument: Vec<u8>,
        /// The status, where it lies beyond the bytes that were kept.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u32>,
    },
    Mmap {
        at: u64,
        nanoseconds: u64,
        node: String,
        protection: u32,
        errno: i32,
        address: u64,
        length: u64,
    },
    /// A new ring entry. It has no `at` if it was found only after the call.
    Entry {
        at: Option<u64>,
        channel: usize,
        slot: u32,
        entry: u64,
        /// The address bits above 40, which an earlier entry set.
        base: u64,
        /// The commands that it points at, or as many as were kept. Empty if they cannot be read.
        #[serde(with = "hex")]
        commands: Vec<u8>,
    },
    /// An access to the page of registers that holds the doorbell.
    Register { at: u64, offset: u64, stored: Option<u32> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub memory: String,
    /// `None` where the process has no such memory.
    pub nanoseconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepResult {
    pub process: String,
    pub step: String,
    /// `None` for success.
    pub error: Option<String>,
}

/// Bytes as a string of hex digits.
pub mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn digits(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&digits(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(from)?;
        let byte = |i| u8::from_str_radix(text.get(i..i + 2)?, 16).ok();
        let bytes: Option<_> = (0..text.len()).step_by(2).map(byte).collect();
        bytes.ok_or_else(|| D::Error::custom("expected pairs of hex digits"))
    }
}
