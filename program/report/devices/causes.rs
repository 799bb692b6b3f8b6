//! What the GPUs that slow down share, as far as the machine shows it.

use super::named;
use crate::report::grouping::grouped;
use doorbell_host::units::figure;
use doorbell_machine::pci::{Hop, Medium, PciGpu};
use doorbell_run::{ComparedGpu, Run};

/// Copies fill a link from this share of its limit, which those that go both ways barely pass.
const FULL: f64 = 0.6;
/// Two rates are about the same if they are within this share of each other.
const ABOUT: f64 = 0.15;

/// One GPU's medians in one direction, in GB/s.
pub struct Rates<'a> {
    pub gpu: &'a ComparedGpu,
    pub pci: Option<&'a PciGpu>,
    pub alone: f64,
    pub together: f64,
    /// Its median is lower together, if only by noise.
    pub is_lower: bool,
    pub is_slowed: bool,
}

impl Rates<'_> {
    /// The links that its copies cross, from the root port down.
    fn hops(&self) -> &[Hop] {
        self.pci.filter(|pci| !pci.bypasses_link).map_or(&[], |pci| &pci.hops)
    }

    fn node(&self) -> Option<u32> {
        self.pci?.pci.numa_node
    }
}

fn names(gpus: &[&Rates<'_>]) -> String {
    named(gpus.iter().map(|it| it.gpu.ordinal))
}

fn sum(gpus: &[&Rates<'_>]) -> f64 {
    gpus.iter().map(|it| it.together).sum()
}

/// Sentences that account for every GPU that slows down.
pub fn causes(run: &Run, all: &[Rates<'_>]) -> Vec<String> {
    if let Some(cpus) = run.machine.cpus.filter(|&cpus| cpus < all.len()) {
        return vec![format!(
            "The cause cannot be known: each GPU needs a CPU to keep it busy, and this process may \
             use only {cpus}. Run it with at least {}.",
            all.len()
        )];
    }
    let is_emulated = |hop: &Hop| matches!(hop.medium, Medium::Emulated | Medium::EmulatedPort);
    let system = run.hardware.as_ref().map(|machine| &machine.system);
    if system.is_some_and(|system| system.is_guest() || system.wsl == Some(true))
        || all.iter().flat_map(Rates::hops).any(is_emulated)
    {
        return vec![
            "The cause cannot be known in a virtual machine, which hides the host's switches and \
             sockets. It may be either, the host's DRAM, or another guest. `doorbell inspect` on the \
             host shows the real paths."
                .into(),
        ];
    }

    let mut left = Vec::from_iter(all.iter().filter(|it| it.is_slowed));
    let mut sentences = Vec::new();
    for (hop, behind) in shared_links(all) {
        let is_behind = |it: &&Rates<'_>| behind.iter().any(|other| other.gpu == it.gpu);
        if is_full(hop, &behind) && left.iter().any(is_behind) {
            left.retain(|it| !is_behind(it));
            sentences.push(full_link(hop, &behind));
        }
    }
    let (unseen, left): (Vec<_>, Vec<_>) = left.into_iter().partition(|it| it.pci.is_none());
    let has_nodes = system.is_some_and(|system| system.numa_nodes > Some(1));
    for (node, slowed) in grouped(left, |it| it.node().filter(|_| has_nodes)) {
        sentences.extend(beyond_the_links(node, &slowed, all));
    }
    if !unseen.is_empty() {
        sentences.push(format!(
            "Linux shows no PCI path for {}, so the cause cannot be known.",
            names(&unseen)
        ));
    }
    sentences
}

/// Each link that several GPUs are behind, with those GPUs. One comes before those below it.
fn shared_links<'a>(all: &'a [Rates<'a>]) -> Vec<(&'a Hop, Vec<&'a Rates<'a>>)> {
    let crossings = all.iter().flat_map(|it| it.hops().iter().map(move |hop| (hop, it)));
    let links =
        grouped(crossings, |(hop, _)| [hop.port, hop.device].map(|end| end.map(String::from)));
    let shared = links.into_iter().filter(|(_, behind)| behind.len() > 1);
    shared.map(|(_, behind)| (behind[0].0, behind.iter().map(|(_, it)| *it).collect())).collect()
}

fn best_alone(gpus: &[&Rates<'_>]) -> f64 {
    gpus.iter().map(|it| it.alone).fold(0.0, f64::max)
}

/// A link that has carried more for one GPU than it does for all is not what limits them.
fn is_full(hop: &Hop, behind: &[&Rates<'_>]) -> bool {
    let (sum, best) = (sum(behind), best_alone(behind));
    let is_at_limit =
        limit(hop, behind).map_or(sum <= (1.0 + ABOUT) * best, |limit| sum >= FULL * limit);
    is_at_limit && sum >= (1.0 - ABOUT) * best
}

/// The link was read before the copies. If they went faster than that allows, it had idled down.
fn limit(hop: &Hop, behind: &[&Rates<'_>]) -> Option<f64> {
    let bandwidth = hop.bandwidth?;
    let carried = best_alone(behind).max(sum(behind));
    bandwidth.now_gbs.filter(|&now| carried <= (1.0 + ABOUT) * now).or(bandwidth.max_gbs)
}

fn full_link(hop: &Hop, behind: &[&Rates<'_>]) -> String {
    let place = match (hop.device, hop.port) {
        (Some(switch), _) => format!("the switch at {switch}"),
        (None, Some(port)) => format!("the port at {port}"),
        (None, None) => "one switch".into(),
    };
    let against = match limit(hop, behind) {
        Some(limit) => format!("of the {} that its link allows", figure(limit)),
        None => "in all, about what one gets alone".into(),
    };
    format!(
        "{} are behind {place} and get {} GB/s {against}, so that link is the likely limit. Give \
         jobs that copy at the same time GPUs behind different switches.",
        names(behind),
        figure(sum(behind))
    )
}

/// For GPUs that no full link accounts for. `node` is theirs, if the machine has several.
fn beyond_the_links(node: Option<u32>, slowed: &[&Rates<'_>], all: &[Rates<'_>]) -> Vec<String> {
    const UNKNOWN: &str = "and these figures cannot tell which";
    let lead = format!("No shared link is full for {}.", names(slowed));
    let Some(node) = node else {
        return vec![format!(
            "{lead} The limit is the host's DRAM or the CPU's PCIe root complex, {UNKNOWN}."
        )];
    };
    let beside = Vec::from_iter(all.iter().filter(|it| it.node() == Some(node)));
    let mut sentences = vec![match beside.len() {
        1 => format!(
            "{lead} No other GPU is on its NUMA node, {node}, so the limit is the host's DRAM or \
             the path between the nodes, {UNKNOWN}."
        ),
        _ => format!(
            "{lead} {} share NUMA node {node}, a socket or a part of one, and get {} GB/s in all. \
             The limit is likely its DRAM or its PCIe root complex, {UNKNOWN}.",
            names(&beside),
            figure(sum(&beside))
        ),
    }];
    let is_far = |it: &&Rates<'_>| it.gpu.memory_node.is_some_and(|used| used != node);
    let far = Vec::from_iter(slowed.iter().copied().filter(is_far));
    if !far.is_empty() {
        sentences.push(format!(
            "The pinned memory of {} was on another node, so those copies crossed between nodes too. \
             Let this process use the CPUs and memory of node {node}.",
            names(&far)
        ));
    }
    sentences
}
