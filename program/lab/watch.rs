//! Does the run have the GPU to itself, and at its full clock? NVML tells, where it can be read.

use std::thread::sleep;
use std::time::Duration;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::{Device, Nvml};

use doorbell::driver::Gpu;
use doorbell_run::Sharing;

/// The utilisation, in percent, from which another CUDA process counts as busy.
const BUSY: u32 = 10;
/// The same where NVML lists none, as in some containers. A desktop's own drawing stays below it.
const BUSY_UNLISTED: u32 = 60;
/// NVML's utilisation covers up to the last second, which may hold a process that has ended.
const SETTLING_READS: usize = 12;
const SETTLING_PAUSE: Duration = Duration::from_millis(100);

pub struct Watch {
    nvml: Nvml,
    address: String,
}

impl Watch {
    pub fn on(gpu: &Gpu) -> Option<Self> {
        let watch = Self { nvml: Nvml::init().ok()?, address: gpu.device().pci_address().ok()? };
        watch.device().is_some().then_some(watch)
    }

    fn device(&self) -> Option<Device<'_>> {
        self.nvml.device_by_pci_bus_id(self.address.as_str()).ok()
    }

    /// NVML's process ids are the host's, which a container cannot match, so they are only counted.
    pub fn other_processes(&self) -> Option<usize> {
        Some(self.device()?.running_compute_processes().ok()?.len().saturating_sub(1))
    }

    /// Who else uses the GPU. This process must have no work on it.
    pub fn sharing(&self) -> Option<Sharing> {
        let (device, other_processes) = (self.device()?, self.other_processes()?);
        Some(Sharing { other_processes, busy: stays_busy(&device, other_processes) })
    }

    /// What holds the GPU's clock down at this moment.
    pub fn throttled_by(&self) -> Option<&'static str> {
        let device = self.device()?;
        let reasons = device.current_throttle_reasons().ok()?;
        let clock_share = || {
            let (now, most) = (device.clock_info(Clock::SM), device.max_clock_info(Clock::SM));
            Some(f64::from(now.ok()?) / f64::from(most.ok()?))
        };
        throttle(reasons, clock_share)
    }
}

/// The GPUs, by nvidia-smi's numbers, on which a CUDA process is at work. This one must have none open.
pub fn busy_gpus() -> Vec<u32> {
    let Ok(nvml) = Nvml::init() else { return Vec::new() };
    let is_busy = |&index: &u32| {
        nvml.device_by_index(index).is_ok_and(|device| {
            let processes = device.running_compute_processes().map_or(0, |all| all.len());
            processes > 0 && stays_busy(&device, processes)
        })
    };
    // Each that is busy takes a second to be sure of.
    std::thread::scope(|threads| {
        let ask = |index| threads.spawn(move || Some(index).filter(is_busy));
        let asked = Vec::from_iter((0..nvml.device_count().unwrap_or(0)).map(ask));
        asked.into_iter().filter_map(|thread| thread.join().ok()?).collect()
    })
}

fn stays_busy(device: &Device<'_>, other_processes: usize) -> bool {
    let limit = if other_processes > 0 { BUSY } else { BUSY_UNLISTED };
    let is_busy = || device.utilization_rates().ok().map(|rates| rates.gpu >= limit);
    let is_still_busy = |_| {
        sleep(SETTLING_PAUSE);
        is_busy() != Some(false)
    };
    is_busy().map_or(other_processes > 0, |busy| busy && (0..SETTLING_READS).all(is_still_busy))
}

/// A hardware slowdown halves the clock or worse. The software limits are also reported while they
/// only trim the boost, and by some GPUs at idle. Clocks that the user has set are no disturbance.
fn throttle(
    reasons: ThrottleReasons,
    clock_share: impl Fn() -> Option<f64>,
) -> Option<&'static str> {
    const FULL_CLOCK: f64 = 0.85;
    let hardware = [
        (ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
        (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "the power brake"),
        (ThrottleReasons::HW_SLOWDOWN, "a hardware slowdown"),
    ];
    let software = [
        (ThrottleReasons::SW_THERMAL_SLOWDOWN, "heat"),
        (ThrottleReasons::SW_POWER_CAP, "its power cap"),
    ];
    let first = |named: &[(ThrottleReasons, &'static str)]| {
        named.iter().find(|(reason, _)| reasons.contains(*reason)).map(|(_, name)| *name)
    };
    let is_slowed = || {
        !reasons.contains(ThrottleReasons::GPU_IDLE)
            && clock_share().is_none_or(|share| share < FULL_CLOCK)
    };
    first(&hardware).or_else(|| first(&software).filter(|_| is_slowed()))
}
