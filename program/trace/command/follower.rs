//! Turns a program's events and pauses into its log.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::allocations::Allocations;
use super::log::{GraphUse, OtherIoctls, Process, ProgramCall, ProgramLog};
use super::remote::Paused;
use super::threads;
use crate::trace::calls::api::Kernels;
use crate::trace::calls::event::{Origin, Pause, TraceEvent};
use crate::trace::scene_log::{Region, SceneEvent};
use crate::trace::shim::protocol::event::{Call, flag};
use crate::trace::shim::protocol::functions::FUNCTIONS;
use crate::trace::shim::protocol::pause::{Closing, Opening};
use crate::trace::shim::record::{self, Record};
use crate::trace::shim::{self, seconds};
use crate::trace::sites::Sites;
use crate::trace::version::Version;
use crate::trace::watch::State;
use doorbell::driver::Code;
use doorbell_decode::tables::Branch;
use doorbell_host::units::bytes;

/// Watching ends once the events and their commands take about this much.
const MOST_BYTES: usize = 32 << 20;
const YOUR_PAGEABLE_MEMORY: &str = "your pageable memory";
const CUT_SHORT: &str = "It was still running when another thread's call could wait no longer, and was watched until then.";
const NOT_RETURNED: &str = "It had not returned when watching ended.";
const NOT_ALONE: &str =
    "Another thread was in the driver too, so some entries may be that thread's.";

#[derive(Default)]
pub struct Follower {
    assumed: Option<Branch>,
    /// The last with an id is the one that is running.
    processes: Vec<Followed>,
    calls: Vec<ProgramCall>,
    /// The id of each call's site.
    call_sites: Vec<u64>,
    /// The picked call that each thread is in.
    unfinished: HashMap<Origin, usize>,
    bytes: usize,
    allocations: Allocations,
    other_ioctls: BTreeMap<Option<String>, u64>,
    sites: Sites,
    kernels: Kernels,
}

struct Followed {
    id: u32,
    program: String,
    state: State,
    /// The threads that have used the driver.
    threads: HashSet<u32>,
    open: Option<Open>,
    /// Whether work for a graph has gone unseen since the last that was seen.
    has_graph_gap: bool,
}

/// The call whose window is open.
struct Open {
    index: usize,
    turn: u64,
    thread: u32,
    start: u64,
    is_alone: bool,
}

impl Follower {
    pub fn new(assumed: Option<Branch>) -> Self {
        Self { assumed, ..Self::default() }
    }

    /// A call that was cut short may never return, so it is not waited for.
    pub fn has_seen(&self, count: u64) -> bool {
        let is_cut = |&index: &usize| self.calls[index].notes.iter().any(|note| note == CUT_SHORT);
        self.calls.len() as u64 >= count && self.unfinished.values().all(is_cut)
            || self.bytes > MOST_BYTES
    }

    pub fn on_event(&mut self, event: TraceEvent) {
        match event {
            TraceEvent::Thread { origin, program, .. } => self.on_thread(origin, program),
            TraceEvent::Site { id, frames } => self.sites.define(id, &frames),
            TraceEvent::Kernel { process, handle, name } => {
                self.kernels.define(process, handle, &name)
            }
            TraceEvent::Parameters(origin, parameters) => {
                if let Some(&index) = self.unfinished.get(&origin) {
                    self.calls[index].watched.kernel.get_or_insert_default().parameters =
                        parameters;
                }
            }
            TraceEvent::Call(origin, call) => _ = self.on_return(origin, &call),
            TraceEvent::Unfinished { origin, .. } => {
                let call = self.unfinished.remove(&origin).map(|index| &mut self.calls[index]);
                call.into_iter().for_each(|call| call.notes.push(NOT_RETURNED.to_owned()));
            }
            _ => {}
        }
    }

    fn process(&self, origin: Origin) -> Option<usize> {
        self.processes.iter().rposition(|process| process.id == origin.process)
    }

    fn on_thread(&mut self, origin: Origin, program: String) {
        let known = self.process(origin).map(|index| &mut self.processes[index].threads);
        // The first thread comes again after `exec`, with none of the driver's objects.
        if !known.is_some_and(|it| it.insert(origin.thread) || origin.thread != origin.process) {
            self.processes.push(Followed {
                id: origin.process,
                program,
                state: State::new(Version::assuming(self.assumed)),
                threads: [origin.thread].into(),
                open: None,
                has_graph_gap: false,
            });
        }
    }

    fn on_return(&mut self, origin: Origin, call: &Call) -> Option<()> {
        let (process, function) = (self.process(origin)?, FUNCTIONS.get(call.function as usize)?);
        let own =
            (call.flags & flag::PICKED != 0).then(|| self.unfinished.remove(&origin)).flatten();
        if call.result == 0 {
            self.allocations.follow(process, function, call, own, self.calls.len());
        }
        let Some(picked) = own.map(|index| &mut self.calls[index]) else {
            self.processes[process].has_graph_gap |= function.sends_a_graph();
            return None;
        };
        picked.bytes = Some(call.bytes).filter(|&bytes| bytes > 0);
        picked.error = (call.result != 0).then(|| Code::from_raw(call.result).to_string());
        if call.flags & flag::CAPTURING != 0 {
            picked
                .notes
                .push("Its stream is being captured, so the work goes into a graph.".into());
        }
        if function.role.launches() {
            let name = self.kernels.name_of(origin.process, call.object).map(String::from);
            picked.watched.kernel.get_or_insert_default().name = name;
        }
        Some(())
    }

    pub fn on_pause(&mut self, thread: &Paused<'_>, pause: Pause) {
        let Some(process) = self.process(thread.origin) else { return };
        let is_open =
            |turn| self.processes[process].open.as_ref().is_some_and(|it| it.turn == turn);
        match pause {
            Pause::Record(record) => self.on_record(process, thread, &record),
            Pause::Opening(opening) => self.open(process, thread, opening),
            Pause::Closing(closing) if is_open(closing.turn) => {
                self.close(process, thread, Some(closing))
            }
            Pause::Cut { turn } if is_open(turn) => self.close(process, thread, None),
            Pause::Closing(Closing { start, end, .. }) => {
                if let Some(&index) = self.unfinished.get(&thread.origin) {
                    self.calls[index].watched.watched_seconds = seconds(end.saturating_sub(start));
                }
            }
            Pause::Cut { .. } => {}
        }
    }

    fn on_record(&mut self, process: usize, thread: &Paused<'_>, record: &Record) {
        let Followed { state, open, .. } = &mut self.processes[process];
        let is_own = open.as_ref().is_some_and(|open| open.thread == thread.origin.thread);
        // The entries that a doorbell announces go into the window, whichever thread rang it.
        state.handle(thread, record, is_own || record.kind == record::DOORBELL_PAGE);
        match &mut state.window {
            Some(window) if is_own => window.add_overhead(record),
            _ if record.kind == record::IOCTL => {
                let call = record.call_name().and_then(|it| it.split('_').next().map(String::from));
                *self.other_ioctls.entry(call).or_default() += 1;
            }
            _ => {}
        }
    }

    fn open(&mut self, process: usize, thread: &Paused<'_>, opening: Opening) {
        let Some(function) = FUNCTIONS.get(opening.function as usize) else { return };
        self.close(process, thread, None);
        let followed = &mut self.processes[process];
        let danger = match opening {
            _ if !cfg!(target_arch = "x86_64") => Some("only x86-64 can single-step the store"),
            Opening { is_alone: 0, .. } => Some("another thread was in the driver"),
            Opening { blocks_signals: 1, .. } => Some("this thread blocks SIGSEGV or SIGTRAP"),
            _ => threads::danger(thread.origin, &followed.threads),
        };
        followed.state.open_window(thread, danger.is_none());

        let [start, length] = opening.pageable;
        let graph =
            match function.sends_a_graph().then(|| std::mem::take(&mut followed.has_graph_gap)) {
                None => GraphUse::None,
                Some(false) => GraphUse::Follows,
                Some(true) => GraphUse::AfterGap,
            };
        let notes = Vec::from_iter(danger.map(not_counted));
        let (index, id) = (self.calls.len(), thread.origin.thread);
        self.calls.push(ProgramCall {
            name: function.base_name().to_owned(),
            process,
            thread: id,
            pageable: (length > 0).then(|| Region {
                name: YOUR_PAGEABLE_MEMORY.into(),
                start,
                length,
            }),
            graph,
            notes,
            ..ProgramCall::default()
        });
        self.call_sites.push(opening.site);
        self.unfinished.insert(thread.origin, index);
        followed.open = Some(Open {
            index,
            turn: opening.turn,
            thread: id,
            start: shim::now(),
            is_alone: opening.is_alone == 1,
        });
    }

    /// With no `closing`, the call has not returned.
    fn close(&mut self, process: usize, thread: &Paused<'_>, closing: Option<Closing>) {
        let followed = &mut self.processes[process];
        let Some(open) = followed.open.take() else { return };
        let call = &mut self.calls[open.index];
        let (start, end) = closing.map_or((open.start, shim::now()), |it| (it.start, it.end));
        (call.watched, call.mappings) = followed.state.close_window(thread, start, end);
        match closing {
            None => call.notes.push(CUT_SHORT.to_owned()),
            Some(it) if it.was_disturbed != 0 && call.watched.doorbells_guarded => {
                call.notes.push(not_counted("another call entered the driver"));
            }
            Some(_) => {}
        }
        call.watched.doorbells_guarded &= closing.is_some_and(|it| it.was_disturbed == 0);
        call.watched.is_shared = !open.is_alone || closing.is_none();
        call.notes.extend(call.watched.is_shared.then(|| NOT_ALONE.to_owned()));
        let is_whole = closing.is_some() && call.watched.rings_read;
        followed.has_graph_gap |= call.graph != GraphUse::None && !is_whole;
        let size = |event: &SceneEvent| match event {
            SceneEvent::Entry { commands, .. } => size_of::<SceneEvent>() + commands.len(),
            _ => size_of::<SceneEvent>(),
        };
        self.bytes += call.watched.events.iter().map(size).sum::<usize>();
    }

    pub fn finish(mut self) -> ProgramLog {
        for followed in &mut self.processes {
            let Some(open) = followed.open.take() else { continue };
            self.calls[open.index].watched = followed.state.abandon_window(open.start, shim::now());
        }
        for &index in self.unfinished.values() {
            self.calls[index].notes.push(NOT_RETURNED.to_owned());
        }
        let mut site = |id| Some(self.sites.resolve(id, &self.kernels)?.place.clone());
        self.calls.iter_mut().zip(self.call_sites).for_each(|(call, id)| call.site = site(id));

        let gpus = BTreeSet::from_iter(self.processes.iter().flat_map(|it| it.state.gpus.clone()));
        let others =
            self.other_ioctls.into_iter().map(|(call, ioctls)| OtherIoctls { call, ioctls });
        let mut other_ioctls = Vec::from_iter(others);
        other_ioctls.sort_by_key(|it| std::cmp::Reverse(it.ioctls));
        let is_full = self.bytes > MOST_BYTES;
        let process =
            |it: Followed| Process { id: it.id, setup: it.state.setup(), program: it.program };
        ProgramLog {
            command: String::new(),
            gpu: gpus.into_iter().reduce(|a, b| a + " and " + &b),
            processes: self.processes.into_iter().map(process).collect(),
            allocations: self.allocations.finish(self.calls.len(), site),
            calls: self.calls,
            other_ioctls,
            notes: Vec::from_iter(
                is_full.then(|| {
                    format!("Watching stopped at {} of commands.", bytes(MOST_BYTES as u64))
                }),
            ),
        }
    }
}

fn not_counted(why: &str) -> String {
    format!("Doorbells were not counted, since {why}. The rings were compared before and after.")
}
