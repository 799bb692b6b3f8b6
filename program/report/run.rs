//! The run file. docs/run-file.md describes it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::lab::Results;
use crate::trace::explanation::SceneCounts;
use doorbell::driver::{Attribute, Gpu};
use doorbell_host::usable_cpus;
use doorbell_machine::diagnosis::Diagnosis;

/// Fields may be added within a format. It changes only when an old reader would misread a file.
pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub format: u64,
    pub machine: Machine,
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
    pub hardware: Option<doorbell_machine::Machine>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// What the driver did for each of the operations that the costs are of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub driver_split: Vec<SceneCounts>,
    /// Fields that another program or a later release wrote.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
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
    /// A run on `gpu` with nothing measured yet.
    pub fn on(gpu: &Gpu) -> doorbell::Result<Self> {
        let device = gpu.device();
        let (address, memory) = (device.pci_address()?, device.total_memory()? as u64);
        let integrated = device.has(Attribute::INTEGRATED)?;
        let mut hardware = doorbell_machine::Machine::live();
        hardware.learn_from_cuda(&address, memory, integrated);
        let machine = Machine {
            gpu: device.name()?,
            driver: hardware.system.nvidia_driver.clone(),
            cuda: Some(gpu.driver().version().to_string()),
            pci_address: Some(address),
            integrated: Some(integrated),
            copy_engines: Some(device.attribute(Attribute::ASYNC_ENGINE_COUNT)? as u32),
            memory: Some(memory),
            cpus: Some(usable_cpus()),
            other: Map::new(),
        };
        Ok(Self {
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
        })
    }

    /// The real run that is built into the program.
    pub fn bundled() -> Result<Self, String> {
        Self::parse(include_bytes!("../../recordings/run.json"))
            .map(|run| Self { recording: true, ..run })
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let run = super::files::read(path)
            .map_err(|error| error.to_string())
            .and_then(|bytes| Self::parse(&bytes));
        run.map_err(|reason| format!("cannot read {}: {reason}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => format!("it is cut short ({error})"),
            false => format!("it is not a run file ({error})"),
        };
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        // The format is read first, since a newer one may not fit these types.
        match serde_json::from_slice::<Head>(bytes).map_err(explain)?.format {
            FORMAT => serde_json::from_slice(bytes).map_err(explain),
            0 => Err("it is not a run file (there is no format 0)".into()),
            newer => Err(format!(
                "it is in format {newer}, and this doorbell reads format {FORMAT}; install a newer one"
            )),
        }
    }

    /// One measurement a line, so that files can be read and compared as text.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut bytes = Vec::new();
        let disturbances = super::screen::screened(self).disturbances;
        Self { disturbances, ..self.clone() }.serialize(
            &mut serde_json::Serializer::with_formatter(&mut bytes, ShallowLines::default()),
        )?;
        Ok(String::from_utf8_lossy(&bytes).into_owned() + "\n")
    }
}

/// Breaks lines between the top level's fields and between their items, and nowhere deeper.
#[derive(Default)]
struct ShallowLines {
    depth: usize,
}

impl ShallowLines {
    fn item(&self, out: &mut (impl std::io::Write + ?Sized), first: bool) -> std::io::Result<()> {
        let line = ["", "\n ", "\n  "].get(self.depth).unwrap_or(&"");
        write!(out, "{}{line}", if first { "" } else { "," })
    }
}

impl serde_json::ser::Formatter for ShallowLines {
    fn begin_array<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth += 1;
        out.write_all(b"[")
    }

    fn end_array<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth -= 1;
        out.write_all(b"]")
    }

    fn begin_object<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth += 1;
        out.write_all(b"{")
    }

    fn end_object<W: std::io::Write + ?Sized>(&mut self, out: &mut W) -> std::io::Result<()> {
        self.depth -= 1;
        out.write_all(b"}")
    }

    fn begin_array_value<W: std::io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> std::io::Result<()> {
        self.item(out, first)
    }

    fn begin_object_key<W: std::io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> std::io::Result<()> {
        self.item(out, first)
    }
}

impl Machine {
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
