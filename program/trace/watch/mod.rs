//! Watches libcuda from inside a process that has the shim preloaded.

mod cost;
mod hooks;
pub mod memory;
mod rings;
mod state;

use std::io;
use std::sync::{Mutex, PoisonError};

use super::scene::Scene;
use super::scene_log::{Call, Channel, Cost, Region, SceneEvent, SceneLog};
use super::shim::{self, record::Record};
use super::version::Version;
use doorbell_decode::tables::Branch;
use state::State;

static STATE: Mutex<Option<State>> = Mutex::new(None);

fn with_state<T: Default>(work: impl FnOnce(&mut State) -> T) -> T {
    STATE.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work).unwrap_or_default()
}

/// For a doorbell this runs in a signal handler. It may lock and allocate all the same: the signal
/// comes from libcuda's own store, never from inside malloc or this module.
extern "C" fn on_event(record: &Record) {
    let (faults, _) = cost::faults_and_sleeps();
    with_state(|state| {
        state.handle(record);
        let this_thread = nix::unistd::gettid().as_raw();
        if let Some(window) = state.window.as_mut().filter(|window| window.thread == this_thread) {
            window.own_faults += cost::faults_and_sleeps().0 - faults;
            window.overhead += shim::now().saturating_sub(record.start + record.duration);
        }
    });
}

/// Watching slows a call down, so one that can be repeated is timed in runs of its own.
#[derive(Clone, Copy)]
enum Pass {
    Timed,
    Watched,
}

/// Collects a scene's [`SceneLog`].
pub struct Watcher {
    pub capture: SceneLog,
    pass: Pass,
    /// For each timed pass, the cost of each of its calls.
    timings: Vec<Vec<Cost>>,
}

impl Watcher {
    /// Starts to follow the driver's objects, so it must come before the first call to the driver.
    pub fn start(scene: Scene, assumed: Option<Branch>, single_step: bool) -> io::Result<Self> {
        let stepper = hooks::Stepper::find().filter(|_| single_step);
        let state = State::new(Version::assuming(assumed), stepper)?;
        *STATE.lock().unwrap_or_else(PoisonError::into_inner) = Some(state);
        if !hooks::watch(on_event) {
            return Err(io::Error::other("the loader did not preload doorbell's shim"));
        }
        Ok(Self { capture: SceneLog::empty(scene), pass: Pass::Watched, timings: Vec::new() })
    }

    /// Runs `operation` several times for its cost, and then once more to watch it.
    pub fn repeat<E>(
        &mut self,
        mut operation: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        // The median of these leaves out the first run's one-off work.
        const TIMED_PASSES: usize = 5;
        self.pass = Pass::Timed;
        for _ in 0..TIMED_PASSES {
            self.timings.push(Vec::new());
            operation(self)?;
        }
        self.pass = Pass::Watched;
        operation(self)
    }

    /// Runs one call to the driver as part of the scene.
    pub fn call<T>(&mut self, name: &str, call: impl FnOnce() -> T) -> T {
        match (self.pass, self.timings.last_mut()) {
            (Pass::Timed, Some(costs)) => {
                let (result, _, cost) = cost::measure(call);
                costs.push(cost);
                result
            }
            _ => self.watch(name, call),
        }
    }

    fn watch<T>(&mut self, name: &str, call: impl FnOnce() -> T) -> T {
        let pages = memory::doorbell_pages();
        with_state(|state| state.open_window(&pages));
        let (result, start, mut cost) = cost::measure(call);
        let mut window = with_state(State::close_window);

        let overhead = shim::seconds(window.overhead);
        cost.seconds = (cost.seconds - overhead).max(0.0);
        cost.cpu_seconds = (cost.cpu_seconds - overhead).max(0.0);
        cost.page_faults = cost.page_faults.saturating_sub(window.own_faults);
        for event in &mut window.events {
            if let SceneEvent::Ioctl { at, .. }
            | SceneEvent::Mmap { at, .. }
            | SceneEvent::Register { at, .. }
            | SceneEvent::Entry { at: Some(at), .. } = event
            {
                *at = at.saturating_sub(start);
            }
        }
        self.capture.mappings = memory::device_mappings();
        let unwatched = self.median_cost(self.capture.calls.len());
        self.capture.calls.push(Call {
            name: name.to_owned(),
            watched_seconds: cost.seconds,
            cost: unwatched.unwrap_or(cost),
            cost_is_unwatched: unwatched.is_some(),
            rings_read: window.rings_read,
            doorbells_guarded: window.doorbells_guarded && !memory::doorbell_pages().is_empty(),
            events: window.events,
        });
        result
    }

    /// The cost of the `index`th call in the timed pass where it took the median time.
    fn median_cost(&self, index: usize) -> Option<Cost> {
        let mut costs: Vec<_> = self.timings.iter().filter_map(|pass| pass.get(index)).collect();
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs.get(costs.len() / 2).map(|&&cost| cost)
    }

    /// Names a buffer of the scene's, so that its addresses can be told.
    pub fn name(&mut self, name: &str, start: u64, length: usize) {
        self.capture.buffers.retain(|buffer| buffer.name != name);
        self.capture.buffers.push(Region { name: name.to_owned(), start, length: length as u64 });
    }

    pub fn channels(&self) -> Vec<Channel> {
        with_state(|state| state.channels())
    }

    pub fn knows_branch(&self) -> bool {
        with_state(|state| state.version.branch().is_some())
    }

    pub fn finish(mut self) -> SceneLog {
        with_state(|state| {
            self.capture.driver = state.version.text().map(String::from);
            self.capture.branch = state.version.branch().map(Branch::number);
            self.capture.nodes = state.nodes.iter().cloned().collect();
            self.capture.channels = state.channels();
        });
        self.capture
    }
}
