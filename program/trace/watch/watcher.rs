//! Collects the log of a scene that runs in this process.

use std::io;
use std::sync::{Mutex, PoisonError};

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{Pid, gettid};

use super::memory::ThisProcess;
use super::{State, cost, hooks};
use crate::trace::scene::Scene;
use crate::trace::scene_log::{Call, Cost, Kernel, Region, SceneLog, Setup, Watched};
use crate::trace::shim::record::Record;
use crate::trace::version::Version;
use doorbell_decode::tables::Branch;

struct Watch {
    state: State,
    this: ThisProcess,
    /// The thread that runs the scene, and the page faults that watching has caused it.
    thread: Pid,
    own_faults: u64,
}

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

fn with_watch<T: Default>(work: impl FnOnce(&mut Watch) -> T) -> T {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work).unwrap_or_default()
}

/// For a doorbell this runs in a signal handler. It may lock and allocate all the same: the signal
/// comes from libcuda's own store, never from inside malloc or this module.
extern "C" fn on_event(record: &Record) {
    let (faults, _) = cost::faults_and_sleeps();
    with_watch(|watch| {
        watch.state.handle(&watch.this, record, true);
        if let Some(window) = watch.state.window.as_mut().filter(|_| watch.thread == gettid()) {
            watch.own_faults += cost::faults_and_sleeps().0 - faults;
            window.add_overhead(record);
        }
    });
}

/// Watching slows a call down, so one that can be repeated is timed in runs of its own.
#[derive(Clone, Copy)]
enum Pass {
    Timed,
    Watched,
}

pub struct Watcher {
    pub capture: SceneLog,
    pass: Pass,
    /// For each timed pass, the cost of each of its calls.
    timings: Vec<Vec<Cost>>,
}

impl Watcher {
    /// Starts to follow the driver's objects, so it must come before the first call to the driver.
    pub fn start(scene: Scene, assumed: Option<Branch>, single_step: bool) -> io::Result<Self> {
        // The shim's handler would take over the small stack of Rust's, which `on_event` overflows.
        // SAFETY: the default needs no handler.
        unsafe { signal(Signal::SIGSEGV, SigHandler::SigDfl) }?;
        let this = ThisProcess::new(hooks::Stepper::find().filter(|_| single_step))?;
        let state = State::new(Version::assuming(assumed));
        let watch = Watch { state, this, thread: gettid(), own_faults: 0 };
        *WATCH.lock().unwrap_or_else(PoisonError::into_inner) = Some(watch);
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
        if let (Pass::Timed, Some(costs)) = (self.pass, self.timings.last_mut()) {
            let (result, _, cost) = cost::measure(call);
            costs.push(cost);
            return result;
        }
        let (result, watched, cost) = self.watch(call);
        let unwatched = self.median_cost(self.capture.calls.len());
        let (cost, cost_is_unwatched) = (unwatched.unwrap_or(cost), unwatched.is_some());
        self.capture.calls.push(Call { name: name.to_owned(), cost, cost_is_unwatched, watched });
        result
    }

    /// [`call`](Self::call), for one that launches `kernel`.
    pub fn launch<T>(&mut self, name: &str, kernel: &Kernel, call: impl FnOnce() -> T) -> T {
        let calls = self.capture.calls.len();
        let result = self.call(name, call);
        self.capture
            .calls
            .iter_mut()
            .skip(calls)
            .for_each(|it| it.watched.kernel = Some(kernel.clone()));
        result
    }

    /// Runs a graph's first launch, which is no part of the scene, to see what it uploads.
    pub fn upload_graph<T>(&mut self, launch: impl FnOnce() -> T) -> T {
        let (result, watched, _) = self.watch(launch);
        self.capture.graph_upload = Some(watched);
        result
    }

    fn watch<T>(&mut self, call: impl FnOnce() -> T) -> (T, Watched, Cost) {
        with_watch(|watch| {
            watch.own_faults = 0;
            watch.state.open_window(&watch.this, true);
        });
        let (result, start, mut cost) = cost::measure(call);
        let ((watched, mappings), own_faults) = with_watch(|watch| {
            watch.this.lift_guards();
            let end = start + (cost.seconds * 1e9) as u64;
            (watch.state.close_window(&watch.this, start, end), watch.own_faults)
        });
        self.capture.mappings = mappings;
        cost.cpu_seconds = (cost.cpu_seconds - (cost.seconds - watched.watched_seconds)).max(0.0);
        cost.seconds = watched.watched_seconds;
        cost.page_faults = cost.page_faults.saturating_sub(own_faults);
        (result, watched, cost)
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

    pub fn setup(&self) -> Setup {
        with_watch(|watch| watch.state.setup())
    }

    pub fn finish(self) -> SceneLog {
        SceneLog { setup: self.setup(), ..self.capture }
    }
}
