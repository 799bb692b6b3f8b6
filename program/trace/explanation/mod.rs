//! A scene's capture, decoded: the path that it took, its counts, and what they show.

mod counts;
mod places;
mod sentences;
mod steps;

use serde::Serialize;

use super::scene_log::{Channel, Cost, Load, Region, SceneEvent, SceneLog, StepResult};
use super::scenes::Scene;
use super::version::caveats;
pub use counts::{count_scenes, scene_counts};
use doorbell_decode::effects::Effect;
use doorbell_decode::hello::{self, Card};
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::tables::Branch;
use doorbell_run::Counts;
pub use places::STAGING_BUFFER;
pub use steps::Step;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub scene: Scene,
    pub gpu: Option<String>,
    pub driver: Option<String>,
    /// What this shows, in sentences made from the rest.
    pub shows: Vec<String>,
    /// What could not be seen, and why.
    pub notes: Vec<String>,
    /// `None` for `bar` and `fault`, which watch no call.
    pub counts: Option<Counts>,
    /// The scene's own memory.
    pub buffers: Vec<Region>,
    pub channels: Vec<Channel>,
    pub calls: Vec<CallPath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loads: Vec<Load>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<StepResult>,
    #[serde(skip)]
    pub branch: Option<Branch>,
}

/// The path that one call took.
#[derive(Clone, Debug, Serialize)]
pub struct CallPath {
    pub name: String,
    /// How long the watched run took, which `steps` are from.
    pub watched_seconds: f64,
    pub cost: Cost,
    pub cost_is_unwatched: bool,
    pub steps: Vec<Step>,
}

impl Explanation {
    pub fn of(capture: &SceneLog) -> Self {
        let branch = capture.branch.and_then(Branch::new);
        let calls = steps::decode(capture, branch);
        let counts = (!calls.is_empty()).then(|| counts::count(capture, &calls));
        let nodes = capture.nodes.iter().map(String::as_str);
        let mut notes = caveats(nodes, capture.driver.as_deref(), branch);
        notes.extend(counts.iter().flat_map(|counts| why_not_visible(capture, counts)));
        let mut explanation = Self {
            scene: capture.scene,
            gpu: capture.gpu.clone(),
            driver: capture.driver.clone(),
            shows: Vec::new(),
            notes,
            counts,
            buffers: capture.buffers.clone(),
            channels: capture.channels.clone(),
            calls,
            cards: if capture.scene == Scene::Hello { cards(capture, branch) } else { Vec::new() },
            loads: capture.loads.clone(),
            results: capture.results.clone(),
            branch,
        };
        explanation.shows = sentences::of(&explanation);
        explanation
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.calls.iter().flat_map(|call| &call.steps)
    }

    pub fn ioctls(&self) -> impl Iterator<Item = &Ioctl> {
        self.steps().filter_map(|step| match step {
            Step::Ioctl { ioctl, .. } => Some(ioctl),
            _ => None,
        })
    }

    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.steps().flat_map(Step::effects)
    }
}

fn cards(capture: &SceneLog, branch: Option<Branch>) -> Vec<Card> {
    let answer = |event: &SceneEvent| match event {
        SceneEvent::Ioctl { node, request, argument, .. } => {
            let is_answer = Ioctl::decode(node, *request, argument, branch).is("NV_ESC_CARD_INFO");
            is_answer.then(|| hello::cards(argument))
        }
        _ => None,
    };
    capture.calls.iter().flat_map(|call| &call.events).find_map(answer).unwrap_or_default()
}

fn why_not_visible(capture: &SceneLog, counts: &Counts) -> Vec<String> {
    let no_channel = capture.channels.is_empty();
    let reasons = [
        (counts.ioctls.is_none(), "Ioctls are not visible: this libcuda made none through glibc."),
        (
            counts.ring_entries.is_none() && no_channel,
            "Rings are not visible: no channel was allocated in a way that the tables describe.",
        ),
        (
            counts.ring_entries.is_none() && !no_channel,
            "Rings are not visible: they cannot all be read at the addresses that the driver gave.",
        ),
        (
            counts.doorbells.is_none(),
            "Doorbells are not visible: counting them takes x86-64, and a mapping of the doorbell \
             that can be single-stepped.",
        ),
        (counts.interrupts.is_none(), "Interrupts are not visible: /proc/interrupts shows no GPU."),
    ];
    reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, why)| why.to_owned()).collect()
}
