//! What the GPU is not to blame for: NUMA, CPU quotas, WSL2, IOMMUs, hypervisors and neighbours.

use super::{Diagnosis, Finding, Observed};
use crate::machine::Machine;
use crate::pci::PciGpu;
use crate::system::System;
use doorbell_host::parse_cpu_list;
use doorbell_host::units::figure;

/// A thread that waits by spinning takes one CPU, and staging a copy wants several more.
const ENOUGH_CPUS: f64 = 4.0;

const FREE_TO_ROAM: &str = "this process is free to run, and to take memory, on another";

/// Something normal that can cost speed.
struct Suspect {
    id: &'static str,
    fact: String,
    title: &'static str,
    advice: &'static str,
}

/// `slowdown` is the evidence that copies fall well short of the link.
pub fn check(
    machine: &Machine,
    gpus: &[&PciGpu],
    observed: &Observed,
    slowdown: Option<&str>,
    out: &mut Diagnosis,
) {
    let system = &machine.system;
    check_quota(system, out);
    let before = out.findings.len();
    check_wsl(system, out);
    gpus.iter().for_each(|gpu| check_numa(system, gpu, observed, slowdown, out));
    for Suspect { id, fact, title, advice } in suspects(system, gpus, observed) {
        match slowdown {
            Some(slowdown) => out.finding(id, None, title, format!("{slowdown} {fact}"), advice),
            None => out.fact(id, None, fact),
        }
    }
    if let Some(slowdown) = slowdown.filter(|_| out.findings.len() == before) {
        out.finding(
            "slow-copies",
            None,
            "Copies fall well short of the link",
            slowdown,
            "Check that every memory channel has a module, that nothing else is using the host's \
             memory or the same switch, and that the CPU is not in a power-saving profile.",
        );
    }
}

/// Whether a finding is raised only beside a slowdown.
pub fn needs_slowdown(finding: &Finding) -> bool {
    ["slow-copies", "other-processes", "iommu", "virtual-machine"].contains(&finding.id.as_str())
        || finding.evidence.contains(FREE_TO_ROAM)
}

fn suspects(system: &System, gpus: &[&PciGpu], observed: &Observed) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    if let Some(count @ 1..) = observed.other_processes {
        suspects.push(Suspect {
            id: "other-processes",
            fact: match count {
                1 => "Another process has the GPU open.".into(),
                _ => format!("{count} other processes have the GPU open."),
            },
            title: "Another process may be taking the link or the copy engines",
            advice: "`nvidia-smi` lists them. Measure again when they have finished.",
        });
    }
    if gpus.iter().any(|gpu| gpu.iommu.mode.as_deref() == Some("translated")) {
        suspects.push(Suspect {
            id: "iommu",
            fact: "An IOMMU translates the addresses that the GPU reads and writes.".into(),
            title: "The IOMMU may be slowing copies",
            advice: "Pin memory in huge pages, which need fewer translations. To compare, boot once \
                     with `iommu=pt` (on Arm, `iommu.passthrough=1`); that gives up protection from \
                     stray DMA.",
        });
    }
    if system.is_guest() && system.wsl != Some(true) && !gpus.is_empty() {
        suspects.push(Suspect {
            id: "virtual-machine",
            fact: "This is a virtual machine: the host's IOMMU, bridges and NUMA layout cannot be \
                   seen from it."
                .into(),
            title: "The virtual machine may be slowing copies",
            advice: "On the host, back the guest with huge pages, keep its CPUs and memory on the \
                     GPU's NUMA node, and run `doorbell inspect` to see the real links.",
        });
    }
    suspects
}

fn check_numa(
    system: &System,
    gpu: &PciGpu,
    observed: &Observed,
    slowdown: Option<&str>,
    out: &mut Diagnosis,
) {
    let Some(node) = gpu.pci.numa_node.filter(|_| system.numa_nodes > Some(1)) else { return };
    let list = |text: &Option<String>| parse_cpu_list(text.as_ref()?).filter(|l| !l.is_empty());
    let cpus = list(&system.allowed_cpus).zip(list(&gpu.local_cpus));
    // The kernel's lists are sorted.
    let near = |(allowed, local): &(Vec<usize>, Vec<usize>)| {
        allowed.iter().filter(|cpu| local.binary_search(cpu).is_ok()).count()
    };
    let allowed = |text: &Option<String>| text.clone().unwrap_or_default();
    let cause = match observed.memory_node {
        Some(used) if used == node => return,
        Some(used) => format!("the pinned buffer was on node {used}"),
        None if list(&system.allowed_nodes).is_some_and(|n| !n.contains(&(node as usize))) => {
            format!(
                "this process may take memory only from node {}",
                allowed(&system.allowed_nodes)
            )
        }
        None if cpus.as_ref().is_some_and(|cpus| near(cpus) == 0) => {
            format!(
                "this process may run only on CPUs {}, of another node",
                allowed(&system.allowed_cpus)
            )
        }
        None if slowdown.is_some() && cpus.as_ref().is_some_and(|c| near(c) < c.0.len()) => {
            FREE_TO_ROAM.into()
        }
        None => return,
    };
    let measured = slowdown.map(|text| format!("{text} ")).unwrap_or_default();
    out.finding(
        "numa",
        Some(gpu),
        "Host memory is not kept on the GPU's NUMA node",
        format!("{measured}The GPU is on node {node}, and {cause}."),
        format!(
            "Run under `numactl --cpunodebind={node} --membind={node}`, or give the container or \
             job that node's CPUs and memory."
        ),
    );
}

fn check_quota(system: &System, out: &mut Diagnosis) {
    let cpus =
        system.allowed_cpus.as_deref().and_then(parse_cpu_list).map(|cpus| cpus.len() as f64);
    let is_tight = |&quota: &f64| quota < cpus.unwrap_or(ENOUGH_CPUS).min(ENOUGH_CPUS);
    if let Some(quota) = system.cpu_quota.filter(is_tight) {
        out.finding(
            "cpu-quota",
            None,
            "The CPU quota is tight",
            format!(
                "The cgroup allows {} CPUs' worth of time. Once that is spent, the kernel stops \
                 every thread until the next period, and the GPU runs dry.",
                figure(quota)
            ),
            "Raise the limit (`docker run --cpus`, or `limits.cpu` in Kubernetes), or wait by \
             sleeping: a spinning wait uses a whole CPU.",
        );
    }
}

fn check_wsl(system: &System, out: &mut Diagnosis) {
    if system.wsl == Some(true) {
        let evidence = match &system.kernel {
            Some(kernel) => format!("The kernel is {kernel}."),
            None => "Microsoft's virtual adapter stands in for the GPU.".into(),
        };
        out.finding(
            "wsl2",
            None,
            "This is WSL2, where Windows owns the GPU",
            format!(
                "{evidence} The link and the BARs cannot be seen, and pinned memory is limited."
            ),
            "Pin a few small buffers and reuse them, and batch launches into graphs. Install the \
             driver in Windows only. For the hardware's own figures, boot Linux.",
        );
    }
}
