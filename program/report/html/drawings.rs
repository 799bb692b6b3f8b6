//! One copy and one launch, field by field. A run file holds no commands, so they are the recording's.

use askama::Template;

use super::blocks::Blocks;
use super::shown::Shown;
use crate::report::costs::covers;
use crate::report::driver_split::{Detail, descriptor, flags, place};
use crate::trace::explanation::{Explanation, Step};
use crate::trace::recording;
use crate::trace::scenes::Scene;
use doorbell_decode::commands::Method;
use doorbell_decode::effects::Effect;
use doorbell_host::units::bytes;

#[derive(Template)]
#[template(path = "drawing.html")]
struct Drawing {
    title: &'static str,
    /// In the order in which the GPU follows them.
    parts: Vec<Part>,
}

struct Part {
    name: String,
    /// A name and a value.
    fields: Vec<(String, String)>,
}

pub fn section(runs: &[Shown<'_>], blocks: &mut Blocks) {
    if !runs.iter().flat_map(|it| &it.run.results.measurements).any(|found| covers(&found.id)) {
        return;
    }
    let captures = recording::captures();
    let seen = |scene| captures.iter().find(|it| it.scene == scene).map(Explanation::of);
    let Some((copy, launch)) = seen(Scene::CopyPinned).zip(seen(Scene::Launch)) else { return };
    blocks.paragraph(format!(
        "These bytes were recorded on an {}. The scenes copy-pinned and launch of doorbell explain \
         show your own machine's.",
        copy.gpu.as_deref().unwrap_or("NVIDIA GPU")
    ));
    let parts = submission(&copy).into_iter().chain(copy_parts(&copy));
    blocks.add(Drawing { title: "A pinned upload", parts: parts.collect() });
    let parts = submission(&launch).into_iter().chain(launch_parts(&launch));
    blocks.add(Drawing { title: "A kernel's launch", parts: parts.collect() });
    blocks.list(launch.shows);
}

fn part(name: &str, fields: &[(&str, String)]) -> Part {
    let fields = fields.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
    Part { name: name.to_owned(), fields: fields.collect() }
}

/// The doorbell, and the ring entry that it announces.
fn submission(seen: &Explanation) -> Vec<Part> {
    let doorbell = seen.steps().find_map(|step| match step {
        Step::Doorbell { token: Some(token), channel: Some(channel), .. } => Some(part(
            "Doorbell",
            &[("token", format!("{token:#x}")), ("names", format!("channel {channel}"))],
        )),
        _ => None,
    });
    let entry = seen.steps().find_map(|step| match step {
        Step::Entry { slot, pushbuffer: Some(at), words, .. } => Some(part(
            "Ring entry",
            &[
                ("slot", slot.to_string()),
                ("address", place(at)),
                ("length", format!("{words} words")),
            ],
        )),
        _ => None,
    });
    doorbell.into_iter().chain(entry).collect()
}

fn copy_parts(seen: &Explanation) -> Vec<Part> {
    let methods = seen.steps().flat_map(Step::methods);
    let of_effect = |method: &Method, effect: &Effect| {
        let start = ("LAUNCH_DMA", flags(method).unwrap_or_default());
        match effect {
            Effect::Copy { source, destination, length } => Some(part(
                "Copy descriptor",
                &[
                    ("OFFSET_IN", format!("{:#x}, {}", source.address, place(source))),
                    ("OFFSET_OUT", format!("{:#x}, {}", destination.address, place(destination))),
                    ("LINE_LENGTH_IN", bytes(*length)),
                    start,
                ],
            )),
            Effect::Fence { place: at, value } => Some(part(
                "Fence",
                &[("SET_SEMAPHORE", place(at)), ("PAYLOAD", value.to_string()), start],
            )),
            _ => None,
        }
    };
    methods
        .flat_map(|it| it.effects.iter().filter_map(move |effect| of_effect(it, effect)))
        .collect()
}

fn launch_parts(seen: &Explanation) -> Vec<Part> {
    let mut descriptors = Vec::from_iter(seen.calls.iter().flat_map(|it| it.path.descriptors()));
    descriptors.sort_by_key(|(_, qmd)| !qmd.runs_a_kernel());
    let each = descriptors.into_iter().map(|(address, qmd)| Part {
        name: format!("Launch descriptor at {address:#x}"),
        fields: descriptor::fields(qmd, Detail::Folded),
    });
    each.collect()
}
