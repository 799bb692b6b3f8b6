//! A scene in numbers. These are what a saved run carries beside its costs.

use super::{CallPath, Explanation, Step};
use crate::trace::scene_log::SceneLog;
use crate::trace::scenes::{self, Options, Scene, SceneError};
use doorbell_run::{Counts, SceneCounts};

pub(super) fn count(capture: &SceneLog, calls: &[CallPath]) -> Counts {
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
    Counts {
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

/// A scene's row of the table.
pub fn scene_counts(scene: Scene, capture: Result<&SceneLog, &SceneError>) -> SceneCounts {
    let scene = scene.name();
    match capture.map(Explanation::of) {
        Ok(Explanation { counts, shows, notes, .. }) => {
            SceneCounts { scene, counts, shows, notes, skipped: None }
        }
        Err(error) => {
            let (counts, shows, notes) = Default::default();
            SceneCounts { scene, counts, shows, notes, skipped: Some(error.to_string()) }
        }
    }
}

/// Runs each scene on GPU `device`, in a fresh copy of this program. One that cannot run is listed
/// with its reason.
pub fn count_scenes(scenes: &[Scene], device: usize) -> Vec<SceneCounts> {
    let options = Options { device, ..Options::default() };
    let count = |&scene| scene_counts(scene, scenes::capture(scene, options).as_ref());
    scenes.iter().map(count).collect()
}
