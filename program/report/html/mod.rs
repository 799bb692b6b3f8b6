//! The self-contained page: no script, no font and no picture is fetched.
//!
//! All text reaches it through templates that escape. A section with nothing to show is left out,
//! so any run makes a page.

mod blocks;
mod chart;
mod costs;
mod devices;
mod drawings;
mod figures;
mod machine;
mod modes;
mod reads;
mod shown;
mod timelines;
mod trace;

use askama::Template;

use blocks::Blocks;
use doorbell_run::Run;
use shown::Shown;
pub use trace::trace_page;

struct Section {
    id: &'static str,
    title: &'static str,
    html: String,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    runs: &'a [Shown<'a>],
    sections: Vec<Section>,
}

type Fill = fn(&[Shown<'_>], &mut Blocks);

const SECTIONS: [(&str, &str, Fill); 17] = [
    ("summary", "What it costs to talk to this GPU", costs::summary),
    ("differences", "Differences between the runs", figures::differences),
    ("advice", "What to do about it", machine::advice),
    ("devices", "Several GPUs at once", devices::section),
    ("bandwidth", "Bandwidth against size", costs::bandwidth),
    ("costs", "The four costs", costs::details),
    ("translation", "Address translation", costs::translation),
    ("reads", "Reading results on the CPU", reads::section),
    ("modes", "Up, kernel and down, in each memory mode", modes::comparison),
    ("timelines", "Timelines", timelines::section),
    ("power", "Power", modes::power),
    ("frames", "Frame rates", modes::frames),
    ("path", "The path of a copy", machine::path),
    ("commands", "What the GPU is told", drawings::section),
    ("hardware", "Hardware", machine::hardware),
    ("more", "Other measurements", figures::others),
    ("figures", "Every figure", figures::all),
];

pub fn page(runs: &[(String, Run)]) -> Result<String, String> {
    let alone = runs.len() == 1;
    let runs: Vec<_> = runs.iter().map(|(file, run)| (file, run.screened())).collect();
    let runs: Vec<_> =
        (0..).zip(&runs).map(|(index, (file, run))| Shown { run, file, index, alone }).collect();
    let mut sections = Vec::new();
    for (id, title, fill) in SECTIONS {
        let mut blocks = Blocks::default();
        fill(&runs, &mut blocks);
        let html = blocks.finish()?;
        sections.extend((!html.is_empty()).then_some(Section { id, title, html }));
    }
    let mut gpus: Vec<_> = runs.iter().map(|shown| shown.run.machine.gpu.as_str()).collect();
    gpus.dedup();
    let page = Page { title: gpus.join(" and "), runs: &runs, sections };
    page.render().map_err(|error| error.to_string())
}
