//! The run file. docs/run-file.md describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::results::Results;
use crate::scenes::SceneCounts;
use doorbell_machine::Machine;
use doorbell_machine::diagnosis::Diagnosis;

/// Fields may be added within a format. It changes only when an old reader would misread a file.
pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub format: u64,
    pub machine: MachineSummary,
    /// The version of doorbell that measured it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doorbell: Option<String>,
    /// It is the bundled recording, and not this machine's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recording: bool,
    /// Why it stopped before it had measured all that it was asked to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
    /// The warnings that head every view. They are worked out anew for each, this file included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<String>,
    #[serde(flatten)]
    pub results: Results,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Machine>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// What the driver did for each of the operations that the costs are of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub driver_split: Vec<SceneCounts>,
    /// Fields that another program or a later release wrote.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What the figures were measured on, in brief. `hardware` has the whole machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineSummary {
    pub gpu: String,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub pci_address: Option<String>,
    pub integrated: Option<bool>,
    pub copy_engines: Option<u32>,
    pub memory: Option<u64>,
    pub cpus: Option<usize>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Run {
    /// A run of this release, with nothing measured yet.
    pub fn new(machine: MachineSummary, hardware: Machine) -> Self {
        Self {
            format: FORMAT,
            machine,
            doorbell: Some(env!("CARGO_PKG_VERSION").into()),
            recording: false,
            incomplete: None,
            disturbances: Vec::new(),
            results: Results::default(),
            hardware: Some(hardware),
            diagnosis: None,
            driver_split: Vec::new(),
            other: Map::new(),
        }
    }
}

impl MachineSummary {
    /// `NVIDIA H200, driver 580.178.04, CUDA 13.0, 16 CPUs`, as far as it is known.
    pub fn title(&self) -> String {
        let parts = [
            Some(self.gpu.clone()),
            self.driver.as_ref().map(|driver| format!("driver {driver}")),
            self.cuda.as_ref().map(|cuda| format!("CUDA {cuda}")),
            self.cpus.map(|cpus| format!("{cpus} CPUs")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
