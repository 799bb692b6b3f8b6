//! The raw bytes of one scene. A bundled recording is a list of these, decoded when it is shown.

pub use doorbell_decode::ring::Channel;
use serde::{Deserialize, Serialize};

use super::scene::Scene;
use super::version::caveats;
use doorbell_decode::arguments::Parameter;
use doorbell_decode::tables::Branch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SceneLog {
    pub scene: Scene,
    pub gpu: Option<String>,
    #[serde(flatten)]
    pub setup: Setup,
    /// The scene's own memory.
    pub buffers: Vec<Region>,
    /// The process's shared mappings, named by their files.
    pub mappings: Vec<Region>,
    pub calls: Vec<Call>,
    /// The first launch of the graph that the calls launch again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph_upload: Option<Watched>,
    /// Timed loads, in the `bar` scene.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loads: Vec<Load>,
    /// How each step ended, in the `fault` scene.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<StepResult>,
}

impl SceneLog {
    pub fn empty(scene: Scene) -> Self {
        let (gpu, setup, buffers, mappings) = Default::default();
        let (calls, graph_upload, loads, results) = Default::default();
        Self { scene, gpu, setup, buffers, mappings, calls, graph_upload, loads, results }
    }
}

/// What was learnt of the driver in one process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The kernel driver's version.
    pub driver: Option<String>,
    /// The branch whose tables apply, if any do.
    pub branch: Option<u32>,
    /// What showed that a newer driver's layouts are not those of the tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misfit: Option<String>,
    /// Every GPU device node that the process used.
    pub nodes: Vec<String>,
    pub channels: Vec<Channel>,
}

impl Setup {
    pub fn branch(&self) -> Option<Branch> {
        self.branch.and_then(Branch::new)
    }

    /// The branch, if it is not the driver's own.
    pub fn assumed_branch(&self) -> Option<u32> {
        self.branch.filter(|_| self.driver.as_deref().and_then(Branch::of_version).is_none())
    }

    pub fn caveats(&self) -> Vec<String> {
        let nodes = self.nodes.iter().map(String::as_str);
        caveats(nodes, self.driver.as_deref(), self.branch(), self.misfit.as_deref())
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

/// One call of a scene.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub cost: Cost,
    /// Whether `cost` is from other runs, as it is for any call that can be repeated.
    pub cost_is_unwatched: bool,
    #[serde(flatten)]
    pub watched: Watched,
}

/// What a call into the driver set off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watched {
    /// How long it took, less the time spent watching.
    pub watched_seconds: f64,
    /// Whether every channel's ring could be read.
    pub rings_read: bool,
    /// Whether every doorbell page was guarded.
    pub doorbells_guarded: bool,
    /// Whether other threads may have submitted some of its entries.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    pub events: Vec<SceneEvent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Kernel>,
}

/// The kernel that a call launches, as far as the driver tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    pub name: Option<String>,
    pub parameters: Vec<Parameter>,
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

impl SceneEvent {
    pub fn at(&mut self) -> Option<&mut u64> {
        match self {
            Self::Ioctl { at, .. } | Self::Mmap { at, .. } | Self::Register { at, .. } => Some(at),
            Self::Entry { at, .. } => at.as_mut(),
        }
    }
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
