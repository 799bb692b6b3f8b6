//! A scene in numbers. These are what a saved run carries beside its costs.

use serde::{Deserialize, Serialize};

use super::{CallPath, Explanation, Step};
use crate::trace::capture::Capture;
use crate::trace::scenes::{self, Options, Scene, SceneError};

/// `None` is "not visible", which is not 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub page_faults: u64,
    pub ioctls: Option<u64>,
    pub mmaps: Option<u64>,
    pub doorbells: Option<u64>,
    pub ring_entries: Option<u64>,
    pub command_words: Option<u64>,
    pub interrupts: Option<u64>,
}

impl Counts {
    pub(super) fn of(capture: &Capture, calls: &[CallPath]) -> Self {
        let (mut ioctls, mut mmaps, mut doorbells, mut entries, mut words) = (0, 0, 0, 0, 0);
        for step in calls.iter().flat_map(|call| &call.steps) {
            match step {
                Step::Ioctl { .. } => ioctls += 1,
                Step::Mmap { .. } => mmaps += 1,
                Step::Doorbell { .. } => doorbells += 1,
                Step::Entry { words: length, .. } => {
                    entries += 1;
                    words += u64::from(*length);
                }
                Step::Register { .. } => {}
            }
        }

        let kernel_seen = !capture.nodes.is_empty();
        // Before there is a context there is no channel, and so nothing that could be missed.
        let nothing_to_miss = matches!(capture.scene, Scene::Init | Scene::Hello)
            && capture.branch.is_some()
            && capture.channels.is_empty();
        let rings_read = !capture.channels.is_empty() && capture.calls.iter().all(|c| c.rings_read);
        let guarded = capture.calls.iter().all(|call| call.doorbells_guarded);
        // Either with none of the other means that the driver uses one that we did not find.
        let rings_seen = nothing_to_miss || rings_read && (entries > 0 || doorbells == 0);
        let doorbells_seen = nothing_to_miss || guarded && (doorbells > 0 || entries == 0);

        let costs = || calls.iter().map(|call| call.cost);
        Self {
            seconds: costs().map(|cost| cost.seconds).sum(),
            cpu_seconds: costs().map(|cost| cost.cpu_seconds).sum(),
            page_faults: costs().map(|cost| cost.page_faults).sum(),
            ioctls: kernel_seen.then_some(ioctls),
            mmaps: kernel_seen.then_some(mmaps),
            doorbells: doorbells_seen.then_some(doorbells),
            ring_entries: rings_seen.then_some(entries),
            command_words: rings_seen.then_some(words),
            interrupts: costs().map(|cost| cost.interrupts).sum(),
        }
    }
}

/// One row of the table of scenes: its counts, or why it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SceneCounts {
    /// A name, and not a [`Scene`], so that a file from a version with more scenes still opens.
    pub scene: String,
    pub counts: Option<Counts>,
    /// What the counts show, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shows: Vec<String>,
    /// What could not be seen, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

impl SceneCounts {
    pub fn of(scene: Scene, capture: Result<&Capture, &SceneError>) -> Self {
        let scene = scene.name();
        match capture.map(Explanation::of) {
            Ok(Explanation { counts, shows, notes, .. }) => {
                Self { scene, counts, shows, notes, skipped: None }
            }
            Err(error) => {
                let (counts, shows, notes) = Default::default();
                Self { scene, counts, shows, notes, skipped: Some(error.to_string()) }
            }
        }
    }
}

/// Runs each scene on GPU `device`, in a fresh copy of this program. One that cannot run is listed
/// with its reason.
pub fn count_scenes(scenes: &[Scene], device: usize) -> Vec<SceneCounts> {
    let options = Options { device, ..Options::default() };
    let count = |&scene| SceneCounts::of(scene, scenes::capture(scene, options).as_ref());
    scenes.iter().map(count).collect()
}
