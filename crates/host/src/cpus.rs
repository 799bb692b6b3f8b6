//! Which CPUs this process may use, and which of them are next to a PCI device.

use std::{fs, time::Duration};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// How many threads can run at once, given the affinity mask and the cgroup's CPU quota.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The CPUs that this thread may run on.
pub fn allowed_cpus() -> nix::Result<Vec<usize>> {
    let allowed = sched_getaffinity(THIS_THREAD)?;
    Ok((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect())
}

/// The CPUs on the NUMA node of the device at `pci_address` that this thread may run on. `None` if
/// the node is unknown or has no such CPU.
pub fn cpus_near(pci_address: &str) -> Option<Vec<usize>> {
    let list = fs::read_to_string(format!("/sys/bus/pci/devices/{pci_address}/local_cpulist"));
    let allowed = allowed_cpus().ok()?;
    let mut cpus = parse_cpu_list(&list.ok()?)?;
    cpus.retain(|cpu| allowed.contains(cpu));
    (!cpus.is_empty()).then_some(cpus)
}

/// Restricts the calling thread to `cpus`.
pub fn keep_thread_on(cpus: &[usize]) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| set.set(cpu))?;
    sched_setaffinity(THIS_THREAD, &set)
}

/// Reads the kernel's list format, such as `0-3,8`.
pub fn parse_cpu_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for part in text.trim().split(',').filter(|part| !part.is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
        cpus.extend((first..=last).map(usize::from));
        if first > last || cpus.len() > usize::from(u16::MAX) {
            return None;
        }
    }
    Some(cpus)
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(parse_cpu_list("0-2,8\n"), Some(vec![0, 1, 2, 8]));
        assert_eq!(parse_cpu_list("\n"), Some(vec![]));
        for bad in ["3-1", "a", "0-99999999999", "0-65535,0-65535"] {
            assert_eq!(parse_cpu_list(bad), None, "{bad}");
        }
    }
}
