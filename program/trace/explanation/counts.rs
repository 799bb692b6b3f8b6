//! Calls in numbers. A scene's are what a saved run carries beside its costs.

use serde::Serialize;

use super::{CallPath, Explanation, Step};
use crate::trace::scene_log::{SceneLog, Setup, Watched};
use crate::trace::scenes::{self, Options, Scene, SceneError};
use doorbell_run::{Counts, SceneCounts};

/// `None` is "not visible", which is not 0.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Visible {
    pub ioctls: Option<u64>,
    pub mmaps: Option<u64>,
    pub doorbells: Option<u64>,
    pub ring_entries: Option<u64>,
    pub command_words: Option<u64>,
}

impl Visible {
    /// There is `nothing_to_miss` before there is a channel.
    pub(super) fn of<'a>(
        setup: &Setup,
        calls: &[&Watched],
        steps: impl Iterator<Item = &'a Step>,
        nothing_to_miss: bool,
    ) -> Self {
        let (mut ioctls, mut mmaps, mut doorbells, mut entries, mut words) = (0, 0, 0, 0, 0);
        for step in steps {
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

        let kernel_seen = !setup.nodes.is_empty();
        let rings_read = !setup.channels.is_empty() && calls.iter().all(|call| call.rings_read);
        let guarded = calls.iter().all(|call| call.doorbells_guarded);
        // Either with none of the other means that the driver uses one that we did not find.
        let rings_seen = nothing_to_miss || rings_read && (entries > 0 || doorbells == 0);
        let doorbells_seen = nothing_to_miss || guarded && (doorbells > 0 || entries == 0);
        Self {
            ioctls: kernel_seen.then_some(ioctls),
            mmaps: kernel_seen.then_some(mmaps),
            doorbells: doorbells_seen.then_some(doorbells),
            ring_entries: rings_seen.then_some(entries),
            command_words: rings_seen.then_some(words),
        }
    }

    /// Doorbells are left out unless `of_doorbells`, since a call may have its own reason for those.
    pub(super) fn why_not_visible(&self, setup: &Setup, of_doorbells: bool) -> Vec<String> {
        let no_channel = setup.channels.is_empty();
        let reasons = [
            (
                self.ioctls.is_none(),
                "Ioctls are not visible: this libcuda made none through glibc.",
            ),
            (
                self.ring_entries.is_none() && no_channel,
                "Rings are not visible: no channel was allocated in a way that the tables describe.",
            ),
            (
                self.ring_entries.is_none() && !no_channel,
                "Rings are not visible: they cannot all be read at the addresses that the driver \
                 gave, or it went all the way round one between two looks.",
            ),
            (
                self.doorbells.is_none() && of_doorbells,
                "Doorbells are not visible: counting them takes x86-64, and a mapping of the \
                 doorbell that can be single-stepped with doorbell's own signal handlers.",
            ),
        ];
        reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, why)| why.to_owned()).collect()
    }
}

impl From<&Counts> for Visible {
    fn from(
        &Counts { ioctls, mmaps, doorbells, ring_entries, command_words, .. }: &Counts,
    ) -> Self {
        Self { ioctls, mmaps, doorbells, ring_entries, command_words }
    }
}

pub(super) fn count(capture: &SceneLog, calls: &[CallPath]) -> Counts {
    let setup = &capture.setup;
    let nothing_to_miss = matches!(capture.scene, Scene::Init | Scene::Hello)
        && setup.branch.is_some()
        && setup.channels.is_empty();
    let watched = Vec::from_iter(capture.calls.iter().map(|call| &call.watched));
    let steps = calls.iter().flat_map(|call| &call.path.steps);
    let Visible { ioctls, mmaps, doorbells, ring_entries, command_words } =
        Visible::of(setup, &watched, steps, nothing_to_miss);
    let costs = || calls.iter().map(|call| call.cost);
    Counts {
        seconds: costs().map(|cost| cost.seconds).sum(),
        cpu_seconds: costs().map(|cost| cost.cpu_seconds).sum(),
        page_faults: costs().map(|cost| cost.page_faults).sum(),
        ioctls,
        mmaps,
        doorbells,
        ring_entries,
        command_words,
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
