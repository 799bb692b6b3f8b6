//! The raw bytes of a program's picked calls. The bundled recording of a program is one of these.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::trace::scene_log::{Region, Setup, Watched};
use crate::trace::sites::Place;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramLog {
    pub command: String,
    pub gpu: Option<String>,
    pub processes: Vec<Process>,
    pub allocations: Vec<Allocation>,
    pub calls: Vec<ProgramCall>,
    /// The ioctls that were made outside those calls, most first.
    pub other_ioctls: Vec<OtherIoctls>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub id: u32,
    pub program: String,
    #[serde(flatten)]
    pub setup: Setup,
}

/// Memory that the program got from the driver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Allocation {
    #[serde(flatten)]
    pub region: Region,
    /// Its place among the processes.
    pub process: usize,
    pub made_by: String,
    pub site: Option<Place>,
    /// The calls during which it was there.
    pub calls: Range<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramCall {
    pub name: String,
    /// Its place among the processes.
    pub process: usize,
    pub thread: u32,
    pub site: Option<Place>,
    /// What it copies or allocates.
    pub bytes: Option<u64>,
    pub error: Option<String>,
    /// A copy's end in ordinary memory.
    pub pageable: Option<Region>,
    pub mappings: Vec<Region>,
    pub graph: GraphUse,
    /// What kept it from being seen whole.
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub watched: Watched,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GraphUse {
    #[default]
    None,
    /// It sends a graph, and every upload for one since the last such call is in the log.
    Follows,
    /// Some are not, so what earlier calls uploaded may have changed.
    AfterGap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherIoctls {
    /// `None` where no driver function could be told.
    pub call: Option<String>,
    pub ioctls: u64,
}
