//! A scene's log, or a program's, decoded: the path that it took, its counts, and what they show.

mod counts;
mod graph;
mod path;
mod places;
mod program;
mod sentences;
mod steps;
mod work;

use serde::Serialize;

use super::scene_log::{
    Call, Channel, Cost, Load, Region, SceneEvent, SceneLog, Setup, StepResult,
};
use super::scenes::Scene;
pub use counts::{Visible, count_scenes, scene_counts};
use doorbell_decode::effects::Effect;
use doorbell_decode::hello::{self, Card};
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::tables::Branch;
use doorbell_decode::uploads::Uploads;
use doorbell_run::Counts;
pub use graph::{Graph, Launch};
pub use path::Path;
use places::Places;
pub use places::is_yours;
pub use program::{Buffer, ExplainedCall, ProgramExplanation};
pub use steps::Step;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub scene: Scene,
    pub gpu: Option<String>,
    pub driver: Option<String>,
    /// The branch whose tables were used, if that is not the driver's own.
    pub assumed_branch: Option<u32>,
    /// What this shows, in sentences made from the rest.
    pub shows: Vec<String>,
    /// What could not be seen, and why.
    pub notes: Vec<String>,
    /// `None` for `bar` and `fault`, which watch no call.
    pub counts: Option<Counts>,
    /// The scene's own memory.
    pub buffers: Vec<Region>,
    pub channels: Vec<Channel>,
    /// That of the last call which has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    pub calls: Vec<CallPath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cards: Vec<Card>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loads: Vec<Load>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<StepResult>,
    #[serde(skip)]
    pub setup: Setup,
}

/// The path that one call took.
#[derive(Clone, Debug, Serialize)]
pub struct CallPath {
    pub name: String,
    /// How long the watched run took, which `path` is from.
    pub watched_seconds: f64,
    pub cost: Cost,
    pub cost_is_unwatched: bool,
    #[serde(flatten)]
    pub path: Path,
}

impl Explanation {
    pub fn of(capture: &SceneLog) -> Self {
        let (setup, calls) = (&capture.setup, decode(capture));
        let branch = setup.branch();
        let counts = (!calls.is_empty()).then(|| counts::count(capture, &calls));
        let mut notes = setup.caveats();
        if let Some(counts) = &counts {
            notes.extend(Visible::from(counts).why_not_visible(setup, true));
            let no_interrupts = "Interrupts are not visible: /proc/interrupts shows no GPU.";
            notes.extend(counts.interrupts.is_none().then(|| no_interrupts.to_owned()));
        }
        let mut explanation = Self {
            scene: capture.scene,
            gpu: capture.gpu.clone(),
            driver: setup.driver.clone(),
            assumed_branch: setup.assumed_branch(),
            shows: Vec::new(),
            notes,
            counts,
            buffers: capture.buffers.clone(),
            channels: setup.channels.clone(),
            launch: calls.iter().rev().find_map(|call| call.path.launch.clone()),
            calls,
            cards: if capture.scene == Scene::Hello { cards(capture, branch) } else { Vec::new() },
            loads: capture.loads.clone(),
            results: capture.results.clone(),
            setup: setup.clone(),
        };
        explanation.shows = sentences::of(&explanation);
        explanation
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.calls.iter().flat_map(|call| &call.path.steps)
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
    capture.calls.iter().flat_map(|call| &call.watched.events).find_map(answer).unwrap_or_default()
}

fn decode(capture: &SceneLog) -> Vec<CallPath> {
    let mut places = Places::new(capture.buffers.iter().collect(), &capture.mappings);
    let mut graph = capture.graph_upload.as_ref().map(|first_launch| {
        let mut uploads = Uploads::default();
        Path::of(first_launch, &capture.setup, &mut places, Some(&mut uploads));
        uploads
    });
    let decode = |call: &Call| CallPath {
        name: call.name.clone(),
        watched_seconds: call.watched.watched_seconds,
        cost: call.cost,
        cost_is_unwatched: call.cost_is_unwatched,
        path: Path::of(&call.watched, &capture.setup, &mut places, graph.as_mut()),
    };
    capture.calls.iter().map(decode).collect()
}
