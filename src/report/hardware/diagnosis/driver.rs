//! Why CUDA cannot reach a GPU that is there.

use super::{Cuda, Diagnosis, Observed};
use crate::platform::machine::Machine;
use crate::platform::pci::Gpu;
use crate::platform::system::libcuda_version;

const STUB_LIBRARY: Cuda = Cuda::Failed(34);
const NO_DEVICE: Cuda = Cuda::Failed(100);
const SYSTEM_DRIVER_MISMATCH: Cuda = Cuda::Failed(803);
const COMPAT_NOT_SUPPORTED_ON_DEVICE: Cuda = Cuda::Failed(804);

pub fn check_binding(gpu: &Gpu, out: &mut Diagnosis) {
    let advice = match gpu.pci.driver.as_deref() {
        Some("nvidia" | "nvgpu") => return,
        None if gpu.pci.driver_bound == Some(false) => {
            return out.finding(
                "no-driver",
                Some(gpu),
                "No kernel driver is bound to the GPU",
                "The kernel lists the device with no driver in use.",
                "Install NVIDIA's driver and run `sudo modprobe nvidia`. If that fails, `dmesg` \
                 says why: often Secure Boot, or a module built for another kernel.",
            );
        }
        None => return,
        Some("vfio-pci" | "pci-stub" | "pciback") => {
            "The GPU is set aside for a virtual machine. Use it there, or take its id out of \
             `vfio-pci.ids` (see /proc/cmdline and /etc/modprobe.d), rebuild the initramfs and reboot."
        }
        Some(_) => {
            "Install NVIDIA's driver, blacklist this module in /etc/modprobe.d, rebuild the \
             initramfs and reboot."
        }
    };
    let driver = gpu.pci.driver.as_deref().unwrap_or_default();
    out.finding(
        "wrong-driver",
        Some(gpu),
        format!("{driver} is bound in place of nvidia"),
        format!("The kernel driver in use is {driver}, and CUDA works only with nvidia."),
        advice,
    );
}

/// If CUDA works, versions that differ are a compatibility package doing its job.
pub fn check_versions(machine: &Machine, observed: &Observed, out: &mut Diagnosis) {
    let kernel = machine.system.nvidia_driver.as_deref();
    let libraries = match observed.libcuda.as_deref().and_then(libcuda_version) {
        Some(loaded) => vec![loaded.to_owned()],
        None => machine.system.libcuda_versions.clone(),
    };
    let differs = |kernel: &&str| !libraries.is_empty() && libraries.iter().all(|v| v != kernel);
    let mut evidence = Vec::new();
    if let Some(kernel) = kernel.filter(differs).filter(|_| observed.cuda != Cuda::Working) {
        let libraries = libraries.join(" or ");
        evidence.push(format!("The kernel module is {kernel}, and libcuda is {libraries}."));
    }
    if let Cuda::Failed(code) = observed.cuda
        && [SYSTEM_DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED_ON_DEVICE].contains(&observed.cuda)
    {
        evidence.push(format!("cuInit returned {code}, which says that the two do not fit."));
    }
    if !evidence.is_empty() {
        out.finding(
            "driver-mismatch",
            None,
            "The kernel driver does not match libcuda",
            evidence.join(" "),
            "After an update, reboot to load the new module. Otherwise remove the stray libcuda: \
             look at LD_LIBRARY_PATH, at /usr/local/cuda/compat, and at a container's own copy.",
        );
    }
}

pub fn check_access(machine: &Machine, observed: &Observed, out: &mut Diagnosis) {
    let system = &machine.system;
    let host_has_driver = system.nvidia_driver.is_some()
        || machine.tegra.is_some()
        || machine.gpus.iter().any(|gpu| gpu.pci.driver.as_deref() == Some("nvidia"));
    let lacks_nodes =
        system.device_nodes.as_ref().is_some_and(|all| !all.iter().any(|n| is_gpu_node(n)));
    let symptom = match observed.cuda {
        Cuda::Working => None,
        _ if lacks_nodes => Some("/dev has no node for a GPU"),
        Cuda::NoLibrary => Some("libcuda cannot be loaded"),
        NO_DEVICE => Some("CUDA sees no device"),
        _ => None,
    };
    match symptom.filter(|_| host_has_driver) {
        Some(symptom) if system.container == Some(true) => out.finding(
            "container-no-gpu",
            None,
            "This container was not given the GPU",
            format!("The host has a GPU and its driver, but here {symptom}."),
            "Install the NVIDIA Container Toolkit on the host, and start the container with \
             `--gpus all` (on Jetson `--runtime nvidia`; in Kubernetes ask for `nvidia.com/gpu`). \
             NVIDIA_DRIVER_CAPABILITIES must include `compute`, and CUDA_VISIBLE_DEVICES must not \
             be empty.",
        ),
        _ if observed.cuda == STUB_LIBRARY
            || (observed.cuda == Cuda::NoLibrary && host_has_driver) =>
        {
            let evidence = match observed.cuda {
                STUB_LIBRARY => {
                    "The library that was loaded is the toolkit's stub, meant only for linking."
                }
                _ => "The kernel driver is loaded, but libcuda cannot be.",
            };
            out.finding(
                "no-libcuda",
                None,
                "The driver's user-space half is missing",
                evidence,
                "Install the driver's libcuda package, take any `stubs` folder out of \
                 LD_LIBRARY_PATH, or name the library in DOORBELL_LIBCUDA.",
            );
        }
        _ => {}
    }
}

/// `nvidia0`, Tegra's control node, or WSL2's. `nvidiactl` alone reaches no GPU.
fn is_gpu_node(name: &str) -> bool {
    name.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u32>().is_ok())
        || name.starts_with("nvgpu/")
        || matches!(name, "nvhost-ctrl-gpu" | "dxg")
}
