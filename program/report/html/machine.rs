//! What is said of each machine: the advice, the path of a copy, and the hardware.

use askama::Template;

use super::blocks::Blocks;
use super::shown::Shown;
use crate::report::advice::{Advice, advise, has_link, link_note};
use crate::report::costs::covers;
use crate::report::marks::quantity;
use doorbell_host::units::{bytes, figure};
use doorbell_machine::diagnosis::Finding;
use doorbell_machine::pci::{Link, PciGpu};
use doorbell_machine::text::{Section, sections};
use doorbell_run::Run;
use doorbell_run::figures::{descriptor, iommu, link, staging};

#[derive(Template)]
#[template(path = "advice.html")]
struct AdviceList<'a> {
    findings: &'a [Finding],
    advice: Vec<Advice>,
    link_note: Option<&'static str>,
}

pub fn advice(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let findings = shown.run.diagnosis.as_ref().map_or(&[][..], |found| &found.findings);
        let advice = advise(shown.run);
        let marked = advice.iter().any(|advice| advice.depends_on_link);
        if !findings.is_empty() || !advice.is_empty() {
            blocks.add(AdviceList {
                findings,
                advice,
                link_note: marked.then(|| link_note(shown.run)),
            });
        }
    });
}

fn measured_gpu(run: &Run) -> Option<&PciGpu> {
    run.hardware.as_ref()?.gpu(run.machine.pci_address.as_ref()?)
}

/// The GB/s of data that the link can carry at its best, if copies cross one.
pub fn link_limit(run: &Run) -> Option<f64> {
    measured_gpu(run).filter(|_| has_link(run) != Some(false))?.bandwidth?.max_gbs
}

/// `0 ioctls, 1 doorbell, 15 command words`, as far as they were seen for a scene.
pub fn counts_of(run: &Run, scene: &str) -> Option<String> {
    let counts = run.driver_split.iter().find(|row| row.scene == scene)?.counts.as_ref()?;
    let named = [
        (counts.ioctls, "ioctl"),
        (counts.doorbells, "doorbell"),
        (counts.command_words, "command word"),
    ];
    let parts = named.into_iter().filter_map(|(count, name)| {
        Some(format!("{} {name}{}", count?, if count? == 1 { "" } else { "s" }))
    });
    Some(parts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

#[derive(Template)]
#[template(path = "path.html")]
struct Path {
    steps: [Step; 6],
}

struct Step {
    name: &'static str,
    role: &'static str,
    /// A value, and what it is of.
    figures: Vec<(String, String)>,
}

pub fn path(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let steps = steps(shown.run);
        if shown.run.results.measurements.iter().any(|found| covers(&found.id)) {
            blocks.add(Path { steps });
        }
    });
}

fn steps(run: &Run) -> [Step; 6] {
    let results = &run.results;
    let said = |value: Option<String>, what: &str| value.map(|value| (value, what.to_owned()));
    let measured = |timed, what: &str| {
        results
            .largest(timed)
            .map(|found| (quantity(found), what.replace("{}", &found.size_text())))
    };
    let nanoseconds = |derived, what| {
        said(results.derived(derived).map(|found| format!("{} ns", figure(found.value))), what)
    };
    let step = |name, role, figures: &[Option<(String, String)>]| Step {
        name,
        role,
        figures: figures.iter().flatten().cloned().collect(),
    };
    let gpu = measured_gpu(run);
    let platform_gpu = || run.hardware.as_ref()?.tegra.as_ref()?.gpu.as_ref();
    let iommu_mode =
        gpu.and_then(|gpu| gpu.iommu.mode.clone()).or_else(|| platform_gpu()?.iommu_mode.clone());
    let link = gpu.filter(|_| has_link(run) != Some(false)).and_then(|gpu| {
        let Link { max_speed_gts, max_width, .. } = gpu.pci.link;
        Some(format!("Gen{} ×{}", Link::generation(max_speed_gts?)?, max_width?))
    });
    [
        step(
            "User-mode driver",
            "libcuda stages ordinary memory, writes the copy's commands and rings the doorbell.",
            &[
                measured(descriptor::SUBMIT_WRAPPER, "to submit a copy"),
                measured(staging::SPLIT_CPU_COPY, "to stage {}"),
                said(counts_of(run, "copy-pinned"), "for a pinned copy"),
            ],
        ),
        step(
            "Kernel-mode driver",
            "It pins the pages and maps them, beforehand.",
            &[
                measured(iommu::PIN_SMALL_PAGES, "to pin {}"),
                nanoseconds(iommu::COST_PER_PAGE_SMALL, "a page"),
                said(counts_of(run, "register"), "to register"),
            ],
        ),
        step(
            "IOMMU",
            "Where one is on, it translates each address that the GPU puts on the bus.",
            &[
                said(iommu_mode, "mode"),
                nanoseconds(iommu::TRANSLATION_OUTSIDE, "a scattered load, at most"),
            ],
        ),
        step(
            "Link",
            match has_link(run) {
                Some(false) => "This GPU reaches host memory with no PCIe link between.",
                _ => "PCIe carries the data in packets, both ways at once.",
            },
            &[
                said(link, "at the GPU's end"),
                said(link_limit(run).map(|limit| format!("{} GB/s", figure(limit))), "its limit"),
                measured(link::DUPLEX, "each way, with both busy"),
            ],
        ),
        step(
            "Copy engine",
            "It moves the bytes by DMA, then releases a fence.",
            &[
                said(
                    run.machine.copy_engines.map(|count| count.to_string()),
                    "of them, beside the kernels",
                ),
                measured(staging::UPLOAD_PINNED, "up"),
                measured(staging::DOWNLOAD_PINNED, "down"),
            ],
        ),
        step(
            "Device memory",
            match run.machine.integrated {
                Some(true) => "It is the CPU's own DRAM, so a copy only moves bytes within that.",
                _ => "The bytes end here. The CPU sees it only through a window, the memory BAR.",
            },
            &[
                said(run.machine.memory.map(bytes), "in all"),
                measured(staging::DEVICE_TO_DEVICE, "for a copy within it"),
            ],
        ),
    ]
}

#[derive(Template)]
#[template(path = "hardware.html")]
struct Hardware {
    sections: Vec<Section>,
}

pub fn hardware(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.each(runs, |shown, blocks| {
        let sections = shown.run.hardware.as_ref().map(sections).unwrap_or_default();
        if !sections.is_empty() {
            blocks.add(Hardware { sections });
        }
        let facts = shown.run.diagnosis.iter().flat_map(|found| &found.facts);
        let notes = shown.run.hardware.iter().flat_map(|machine| &machine.notes);
        blocks.list(facts.map(|fact| &fact.text).chain(notes).cloned());
    });
}
