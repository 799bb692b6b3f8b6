//! The four costs: at a glance, against size, and one by one.

use askama::Template;

use super::Shown;
use super::blocks::Blocks;
use super::chart::{Chart, Scale};
use super::machine::{counts_of, link_limit};
use crate::lab::{Measurement, Results, Unit};
use crate::report::costs::{COSTS, Cost};
use crate::report::driver_split;
use crate::report::pipeline::Table;
use crate::report::text::{differ, quantity, size_of};
use doorbell_host::units::figure;

#[derive(Template)]
#[template(path = "cards.html")]
struct Cards {
    cards: Vec<(&'static str, Vec<Headline>)>,
}

struct Headline {
    tag: String,
    value: String,
    /// It differs from the first run's by more than the noise.
    differs: bool,
    what: String,
    beside: Vec<(String, &'static str)>,
    counts: Option<String>,
}

impl Cost {
    fn headline(&self, shown: &Shown<'_>, first: &Results) -> Option<Headline> {
        let results = &shown.run.results;
        let found = self.find(results)?;
        let beside = self.beside.iter();
        let first = first.find(self.id, found.size).filter(|first| first.unit == found.unit);
        Some(Headline {
            tag: shown.tag(),
            value: quantity(found),
            differs: first.is_some_and(|first| differ(first, found)),
            what: self.what.replace("{}", &size_of(found)),
            beside: beside
                .filter_map(|(id, what)| Some((quantity(results.find(id, found.size)?), *what)))
                .collect(),
            counts: counts_of(shown.run, self.scene)
                .map(|counts| format!("In the scene {}: {counts}", self.scene)),
        })
    }
}

pub fn summary(runs: &[Shown<'_>], blocks: &mut Blocks) {
    let card = |cost: &Cost| {
        let headlines = runs.iter().filter_map(|shown| cost.headline(shown, &runs[0].run.results));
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
         on one thread, and Copier does so on several.",
    );
    for (title, direction) in [("Upload", "upload"), ("Download", "download")] {
        let ids = ["pageable", "copier", "pinned"].map(|way| format!("staging/{direction}/{way}"));
        let named = [(&*ids[0], "ordinary memory"), (&*ids[1], "Copier"), (&*ids[2], "pinned")];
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

/// The largest size of each of these ids, in each run.
fn largest<'a>(runs: &[Shown<'a>], ids: &[(&str, &str)]) -> Vec<(String, &'a Measurement)> {
    let mut bars = Vec::new();
    for (id, name) in ids {
        for shown in runs {
            let found = shown.run.results.largest(id);
            bars.extend(
                found.map(|found| (shown.tagged(&format!("{name}, {}", size_of(found))), found)),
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

const TRANSLATION: &str = "iommu/translation/";

/// Whether an id belongs to one of the four costs.
pub fn covers(id: &str) -> bool {
    ["descriptor/", "staging/", "link/", "iommu/", "launch/"]
        .iter()
        .any(|cost| id.starts_with(cost))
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
        &[("descriptor/complete", "until it ends"), ("descriptor/submit/wrapper", "to submit")],
    )
    .add_to(blocks);
    Chart::new("Launch: a chain of empty kernels", ("kernels in the chain", Scale::Log), time)
        .sweeps(
            runs,
            Unit::Us,
            &[
                ("launch/chain/stream", "one by one"),
                ("launch/chain/graph", "as a graph"),
                ("launch/chain/graph-submit", "to submit the graph"),
            ],
        )
        .add_to(blocks);
    let staging = [
        ("staging/split/driver", "the driver's upload"),
        ("staging/split/cpu-copy", "its CPU copy alone"),
        ("staging/split/dma", "its DMA alone"),
        ("staging/reuse/register", "registering instead"),
    ];
    blocks.bars("Staging: where an ordinary upload's time goes", largest(runs, &staging));
    let pinning = [
        ("iommu/pin/small-pages", "pin"),
        ("iommu/unpin/small-pages", "unpin"),
        ("iommu/pin/huge-pages", "pin huge pages"),
        ("iommu/unpin/huge-pages", "unpin huge pages"),
    ];
    blocks.bars("IOMMU: pinning pages and mapping them for DMA", largest(runs, &pinning));
    blocks.list(findings(runs, |id| covers(id) && !id.starts_with(TRANSLATION)));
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
        ("iommu/chase/host", "host memory"),
        ("iommu/chase/aliased", "one block, mapped over and over"),
    ];
    Chart::new("A load from host memory", span, ("ns a load, not from zero", Scale::Zoomed))
        .sweeps(runs, Unit::Ns, &host)
        .add_to(blocks);
    Chart::new("Beside one from device memory", span, ("ns a load", Scale::Linear))
        .sweeps(runs, Unit::Ns, &[host[0], host[1], ("iommu/chase/device", "device memory")])
        .add_to(blocks);
    blocks.list(findings(runs, |id| id.starts_with(TRANSLATION)));
}

/// The sentences that no cost's section shows.
pub fn other_findings(runs: &[Shown<'_>]) -> Vec<String> {
    findings(runs, |id| !covers(id))
}
