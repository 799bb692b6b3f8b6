//! A GPU's power and temperature, from a Jetson's monitors or from NVML.

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_POWER_INSTANT;

use super::tegra::rails;
use super::tree::Tree;

pub enum Sensor {
    Rail { tree: Tree, name: String, thermal_zone: Option<String> },
    Nvml { library: Box<Nvml>, index: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub watts: Option<f64>,
    /// A counter that only rises.
    pub joules: Option<f64>,
    pub celsius: Option<f64>,
}

impl Sensor {
    /// The sensor of the GPU at `pci_address`, or why there is none.
    pub fn find(tree: Tree, pci_address: &str) -> Result<Self, String> {
        // No rail is called GPU on every board, and on most it feeds other things too.
        let rail = rails(&tree).into_iter().find(|rail| rail.name.contains("GPU"));
        match rail {
            Some(rail) if rail.watts.is_some() => {
                Ok(Self::Rail { name: rail.name, thermal_zone: gpu_thermal_zone(&tree), tree })
            }
            Some(rail) => Self::nvml(pci_address)
                .map_err(|_| format!("reading the rail {} takes root", rail.name)),
            None => Self::nvml(pci_address),
        }
    }

    fn nvml(pci_address: &str) -> Result<Self, String> {
        let library =
            Nvml::init().map_err(|_| "NVML cannot be started, and no Jetson rail is here")?;
        let index = library.device_by_pci_bus_id(pci_address).and_then(|device| device.index());
        let index = index.map_err(|error| format!("NVML does not find {pci_address}: {error}"))?;
        let sensor = Self::Nvml { library: Box::new(library), index };
        match sensor.read() {
            Reading { watts: None, joules: None, .. } => {
                Err("NVML gives no power for this GPU".into())
            }
            _ => Ok(sensor),
        }
    }

    /// What it measures.
    pub fn name(&self) -> String {
        match self {
            Self::Rail { name, .. } => format!("the rail {name}"),
            Self::Nvml { .. } => "NVML: the GPU's board, without the host".into(),
        }
    }

    pub fn read(&self) -> Reading {
        match self {
            Self::Rail { tree, name, thermal_zone } => {
                let rail = rails(tree).into_iter().find(|rail| rail.name == *name);
                let millidegrees = thermal_zone
                    .as_ref()
                    .and_then(|zone| tree.number::<i32>(&format!("{zone}/temp")));
                Reading {
                    watts: rail.and_then(|rail| rail.watts),
                    joules: None,
                    // A zone whose GPU is powered down reads -256 °C.
                    celsius: millidegrees.map(|m| f64::from(m) / 1e3).filter(|&c| c > -100.0),
                }
            }
            Self::Nvml { library, index } => {
                library.device_by_index(*index).map(|device| read_nvml(&device)).unwrap_or_default()
            }
        }
    }
}

fn read_nvml(device: &nvml_wrapper::Device<'_>) -> Reading {
    let joules = device.total_energy_consumption().ok().map(|mj| mj as f64 / 1e3);
    // On newer GPUs the plain reading is a mean over a second, which would smear the modes.
    let instant = device.field_values_for(&[FieldId(NVML_FI_DEV_POWER_INSTANT)]);
    let milliwatts = match instant.ok().and_then(|mut fields| fields.pop()?.ok()?.value.ok()) {
        Some(SampleValue::U32(milliwatts)) => Some(milliwatts),
        _ => device.power_usage().ok(),
    };
    Reading {
        watts: milliwatts.map(|mw| f64::from(mw) / 1e3),
        joules,
        celsius: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
    }
}

/// Its type is `GPU-therm` or `gpu-thermal`.
fn gpu_thermal_zone(tree: &Tree) -> Option<String> {
    let zones = tree.paths("sys/class/thermal", |name| name.starts_with("thermal_zone"));
    zones.into_iter().find(|zone| {
        tree.text(&format!("{zone}/type"))
            .is_some_and(|kind| kind.to_lowercase().starts_with("gpu"))
    })
}
