//! The four costs: at a glance, against size, and one by one.

use askama::Template;

use super::blocks::Blocks;
use super::chart::{Chart, Scale};
use super::machine::{counts_of, link_limit};
use super::shown::Shown;
use crate::report::costs::{COSTS, Cost, covers};
use crate::report::driver_split;
use crate::report::marks::quantity;
use crate::report::significance::differ;
use crate::report::table::Table;
use doorbell_host::units::figure;
use doorbell_run::figures::{descriptor, devices, iommu, launch, staging};
use doorbell_run::{Figure, Measurement, Results, Unit};

#[derive(Template)]
#[template(path = "cards.html")]
struct Cards {
    cards: Vec<(&'static str, Vec<CardLine>)>,
}

struct CardLine {
    tag: String,
    value: String,
    /// It differs from the first run's by more than the noise.
    differs: bool,
    what: String,
    beside: Vec<(String, &'static str)>,
    counts: Option<String>,
}

impl Cost {
    fn card_line(&self, shown: &Shown<'_>, first: &Results) -> Option<CardLine> {
        let results = &shown.run.results;
        let found = self.headline.find(results)?;
        let beside = self.beside.iter();
        let first =
            first.find(self.headline.figure, found.size).filter(|first| first.unit == found.unit);
        Some(CardLine {
            tag: shown.tag(),
            value: quantity(found),
            differs: first.is_some_and(|first| differ(first, found)),
            what: self.what.replace("{}", &found.size_text()),
            beside: beside
                .filter_map(|&(other, what)| {
                    Some((quantity(results.find(other, found.size)?), what))
                })
                .collect(),
            counts: counts_of(shown.run, self.scene)
                .map(|counts| format!("In the scene {}: {counts}", self.scene)),
        })
    }
}

pub fn summary(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let card = |cost: &Cost| {
        let headlines = runs.iter().filter_map(|shown| cost.card_line(shown, &runs[0].run.results));
        Some((cost.name, headlines.collect::<Vec<_>>())).filter(|(_, all)| !all.is_empty())
    };
    let cards: Vec<_> = COSTS.iter().filter_map(card).collect();
    if !cards.is_empty() {
        blocks.add(Cards { cards });
    }
}

pub fn bandwidth(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.intro(
        "DMA reaches only pinned memory. The driver stages ordinary memory through a pinned buffer \
         on one thread, and Copier does so on several. A download into memory that has never been \
         touched pays for its page faults too.",
    );
    let names = ["ordinary memory", "Copier", "pinned"];
    let charts: [(_, &[Figure]); 4] = [
        ("Upload", &[staging::UPLOAD_PAGEABLE, staging::UPLOAD_COPIER, staging::UPLOAD_PINNED]),
        (
            "Download",
            &[staging::DOWNLOAD_PAGEABLE, staging::DOWNLOAD_COPIER, staging::DOWNLOAD_PINNED],
        ),
        (
            "Upload while every CPU is busy",
            &[staging::BUSY_UPLOAD_PAGEABLE, staging::BUSY_UPLOAD_COPIER],
        ),
        ("Download into fresh pages", &[staging::FRESH_PAGEABLE, staging::FRESH_COPIER]),
    ];
    for (title, figures) in charts {
        let named = Vec::from_iter(figures.iter().copied().zip(names));
        let mut chart = Chart::new(
            title,
            ("size of the copy", Scale::Bytes),
            ("GB/s", Scale::Linear),
        )
        .sweeps(runs, Unit::GBps, &named);
        for shown in runs {
            chart.limits.extend(link_limit(shown.run).map(|limit| {
                (format!("{}: {} GB/s", shown.tagged("the link's limit"), figure(limit)), limit)
            }));
        }
        chart.add_to(blocks);
    }
}

/// The largest size of each of these figures, in each run.
fn largest<'a>(runs: &[Shown<'a>], named: &[(Figure, &str)]) -> Vec<(String, &'a Measurement)> {
    let mut bars = Vec::new();
    for &(figure, name) in named {
        for shown in runs {
            let found = shown.run.results.largest(figure);
            bars.extend(
                found.map(|found| (shown.tagged(&format!("{name}, {}", found.size_text())), found)),
            );
        }
    }
    bars
}

/// The sentences of the derived figures whose ids `wanted` picks.
fn findings(runs: &[Shown<'_>], wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let mut sentences = Vec::new();
    for shown in runs {
        let lead = if shown.alone { String::new() } else { format!("Run {}: ", shown.index + 1) };
        let derived = shown.run.results.derived.iter().filter(|derived| wanted(&derived.id));
        sentences.extend(derived.map(|derived| format!("{lead}{}", derived.text)));
    }
    sentences
}

pub fn details(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let time = ("µs", Scale::Log);
    Chart::new(
        "Descriptor: a small copy is all fixed cost",
        ("size of the copy", Scale::Bytes),
        time,
    )
    .sweeps(
        runs,
        Unit::Us,
        &[(descriptor::COMPLETE, "until it ends"), (descriptor::SUBMIT_WRAPPER, "to submit")],
    )
    .add_to(blocks);
    Chart::new("Launch: a chain of empty kernels", ("kernels in the chain", Scale::Log), time)
        .sweeps(
            runs,
            Unit::Us,
            &[
                (launch::CHAIN_STREAM, "one by one"),
                (launch::CHAIN_GRAPH, "as a graph"),
                (launch::CHAIN_GRAPH_SUBMIT, "to submit the graph"),
            ],
        )
        .add_to(blocks);
    let staging = [
        (staging::SPLIT_DRIVER, "the driver's upload"),
        (staging::SPLIT_CPU_COPY, "its CPU copy alone"),
        (staging::SPLIT_DMA, "its DMA alone"),
        (staging::REUSE_REGISTER, "registering instead"),
    ];
    blocks.bars("Staging: where an ordinary upload's time goes", largest(runs, &staging));
    let pinning = [
        (iommu::PIN_SMALL_PAGES, "pin"),
        (iommu::UNPIN_SMALL_PAGES, "unpin"),
        (iommu::PIN_HUGE_PAGES, "pin huge pages"),
        (iommu::UNPIN_HUGE_PAGES, "unpin huge pages"),
    ];
    blocks.bars("IOMMU: pinning pages and mapping them for DMA", largest(runs, &pinning));
    blocks.list(findings(runs, |id| covers(id) && !iommu::TRANSLATION.has(id)));
    for shown in runs {
        let scenes = &shown.run.driver_split;
        blocks.heading(shown.tagged("What the driver did for each operation"));
        blocks.table(Table::new(
            &driver_split::HEADER,
            1,
            scenes.iter().map(driver_split::cells).collect(),
        ));
        let remarks = scenes.iter().flat_map(|row| {
            let all = row.shows.iter().chain(&row.notes).chain(&row.skipped);
            all.map(|remark| vec![row.scene.clone(), remark.clone()])
        });
        blocks.folded("What the counts show", Table::new(&["scene", ""], 2, remarks.collect()));
    }
}

pub fn translation(runs: &[Shown<'_>], blocks: &mut Blocks) {
    blocks.intro(
        "The GPU follows pointers through the same number of lines, spread ever wider. The time that \
         this adds to a load is the cost of translating its address.",
    );
    let span = ("span of the lines", Scale::Bytes);
    let host = [
        (iommu::CHASE_HOST, "host memory"),
        (iommu::CHASE_ALIASED, "one block, mapped over and over"),
    ];
    Chart::new("A load from host memory", span, ("ns a load, not from zero", Scale::Zoomed))
        .sweeps(runs, Unit::Ns, &host)
        .add_to(blocks);
    Chart::new("Beside one from device memory", span, ("ns a load", Scale::Linear))
        .sweeps(runs, Unit::Ns, &[host[0], host[1], (iommu::CHASE_DEVICE, "device memory")])
        .add_to(blocks);
    blocks.list(findings(runs, |id| iommu::TRANSLATION.has(id)));
}

/// The sentences that no cost's section shows.
pub fn other_findings(runs: &[Shown<'_>]) -> Vec<String> {
    findings(runs, |id| !covers(id) && !devices::FAMILY.has(id))
}
