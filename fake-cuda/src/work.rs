//! Queued work. Nothing runs until a wait or a query asks, and then in a seeded order.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

use doorbell_sys::*;

use crate::api::lookup::PER_THREAD_HANDLE;
use crate::memory::Kind;
use crate::state::{Locked, Object, Outcome, State, require};
use crate::twins::{Launch, Twin};

/// A stream, and a count of its operations.
pub type Mark = (usize, u64);

pub struct Stream {
    pub device: usize,
    pub blocking: bool,
    pub priority: i32,
    pub destroyed: bool,
    pub queue: VecDeque<Op>,
    pub done: u64,
    /// The origin of the capture that it is in, and the nodes that its next one follows.
    pub capture: Option<(usize, Vec<usize>)>,
    /// On a capture's origin, the graph so far.
    pub recording: Option<Graph>,
    /// The handles of those nodes, as they were last given out.
    pub reported: Vec<usize>,
    /// The thread of the polling kernel at the head of the queue.
    running: Option<JoinHandle<Outcome>>,
}

pub struct Op {
    after: Vec<Mark>,
    work: Work,
}

#[derive(Clone)]
pub struct Work {
    pub action: Action,
    /// The regions and objects that must live until it has run.
    pub uses: Vec<usize>,
}

#[derive(Clone)]
pub enum Action {
    Nothing,
    /// Each is a destination, a source and a size. Then whether those two were given as the host's.
    Copy(Vec<(u64, u64, usize)>, [bool; 2]),
    /// Each is a destination, and bytes that have been staged for it.
    Write(Vec<(u64, Vec<u8>)>),
    Fill {
        address: u64,
        pattern: Vec<u8>,
        count: usize,
    },
    WaitValue {
        address: u64,
        value: u32,
        flags: u32,
    },
    Stamp(Arc<OnceLock<Instant>>),
    Attach {
        address: u64,
        with_host: bool,
    },
    Kernel(Twin, Launch),
    /// Only in a graph, whose launch records this event.
    Record(usize),
    /// Only in a graph, whose launch queues these nodes.
    Child(Graph),
}

#[derive(Clone, Default)]
pub struct Graph {
    /// Each with the nodes that it follows.
    pub nodes: Vec<(Work, Vec<usize>)>,
    pub invalid: bool,
    /// Of an instance, the handle of its graph.
    pub made_from: usize,
}

impl Op {
    fn is_no_work(&self) -> bool {
        matches!(self.work.action, Action::Stamp(_) | Action::Nothing)
    }
}

impl Stream {
    pub fn new(device: usize, blocking: bool, priority: i32) -> Self {
        let queue = VecDeque::new();
        Self {
            device,
            blocking,
            priority,
            destroyed: false,
            queue,
            done: 0,
            capture: None,
            recording: None,
            reported: Vec::new(),
            running: None,
        }
    }

    /// The operations that have not run, less the events that a destroyed stream is left with.
    pub fn pending(&self) -> usize {
        self.queue.iter().filter(|op| !(self.destroyed && op.is_no_work())).count()
    }

    pub fn abandon(&mut self) {
        // A polling kernel ends at its deadline, and must not outlive the memory that it polls.
        self.running.take().map(JoinHandle::join);
        self.done += self.queue.drain(..).len() as u64;
    }
}

impl State {
    /// The key of a stream of the current context.
    pub fn stream(&mut self, handle: CUstream) -> Outcome<usize> {
        let device = self.device()?;
        let key = match handle.addr() {
            PER_THREAD_HANDLE => self.per_thread_stream(device),
            legacy if legacy <= CU_STREAM_LEGACY.addr() => device,
            key => key,
        };
        match self.streams.get(&key).filter(|stream| !stream.destroyed) {
            Some(stream) => self.check_current(stream.device).map(|()| key),
            None => self.violation(format!("{handle:p} is not a live stream")),
        }
    }

    pub fn at(&mut self, key: usize) -> &mut Stream {
        self.streams.get_mut(&key).unwrap()
    }

    /// Fails, and spoils the capture, if the stream is in one.
    pub fn not_capturing(&mut self, key: usize) -> Outcome {
        let Some((origin, _)) = self.at(key).capture else { return Ok(()) };
        self.at(origin).recording.as_mut().unwrap().invalid = true;
        Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }

    pub fn tail(&self, key: usize) -> Mark {
        (key, self.streams[&key].done + self.streams[&key].queue.len() as u64)
    }

    /// The stream's own tail, and those that the legacy stream's rules add.
    pub fn tails(&self, key: usize) -> Vec<Mark> {
        let this = &self.streams[&key];
        let linked = |(other, stream): &(&usize, &Stream)| {
            let either_is_legacy = key == this.device || **other == this.device;
            **other == key
                || (either_is_legacy
                    && stream.device == this.device
                    && stream.blocking
                    && this.blocking)
        };
        self.streams.iter().filter(linked).map(|(&other, _)| self.tail(other)).collect()
    }

    pub fn enqueue(&mut self, handle: CUstream, action: Action, uses: Vec<usize>) -> Outcome {
        let key = self.stream(handle)?;
        let work = Work { action, uses };
        let Some((origin, follows)) = self.at(key).capture.clone() else {
            self.push(key, work, &[]);
            return Ok(());
        };
        let graph = self.at(origin).recording.as_mut().unwrap();
        require(!graph.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        graph.nodes.push((work, follows));
        self.at(key).capture = Some((origin, vec![graph.nodes.len() - 1]));
        Ok(())
    }

    pub fn push(&mut self, key: usize, work: Work, after: &[Mark]) {
        let polls = matches!(&work.action, Action::Kernel(twin, _) if twin.polls);
        let after = self.tails(key).into_iter().chain(after.iter().copied()).collect();
        self.at(key).queue.push_back(Op { after, work });
        // The CPU talks to a polling kernel with no driver call, so it starts with none, after
        // whatever is before it in its stream.
        while polls && self.at(key).running.is_none() && self.run_head(key) {}
    }

    /// Whether no queued work uses a region or an object that is about to go. If some does, that is
    /// a violation, and the work is dropped.
    pub fn check_unused(&mut self, id: usize) -> bool {
        let mut unused = true;
        for op in self.streams.values_mut().flat_map(|stream| &mut stream.queue) {
            if op.work.uses.contains(&id) {
                (op.work.action, unused) = (Action::Nothing, false);
            }
        }
        if !unused {
            self.control
                .violation("memory, a module or a graph is freed while queued work uses it".into());
        }
        unused
    }

    pub fn is_live(&self, id: usize) -> bool {
        matches!(self.objects.get(&id), Some((_, Object::Module(_) | Object::Event(_))))
            || self.memory.regions.values().any(|region| region.id == id)
    }

    pub fn reached(&self, marks: &[Mark]) -> bool {
        marks
            .iter()
            .all(|(key, count)| self.streams.get(key).is_none_or(|stream| stream.done >= *count))
    }

    /// Runs one operation of one stream, if any can run.
    pub fn step(&mut self) -> bool {
        self.streams.retain(|_, stream| !(stream.destroyed && stream.queue.is_empty()));
        let mut keys: Vec<_> =
            self.streams.iter().filter(|(_, s)| !s.queue.is_empty()).map(|(&key, _)| key).collect();
        self.random.shuffle(&mut keys);
        keys.into_iter().any(|key| self.run_head(key))
    }

    fn run_head(&mut self, key: usize) -> bool {
        let Some(op) = self.streams[&key].queue.front().filter(|op| self.reached(&op.after)) else {
            return false;
        };
        let work = op.work.clone();
        let outcome = match self.at(key).running.take() {
            Some(thread) if thread.is_finished() => Some(thread.join().unwrap()),
            Some(thread) => {
                self.at(key).running = Some(thread);
                None
            }
            None => self.perform(key, work),
        };
        let stream = self.at(key);
        match outcome {
            None => return false,
            Some(Ok(())) => (_, stream.done) = (stream.queue.pop_front(), stream.done + 1),
            Some(Err(code)) => self.kill(self.streams[&key].device, code),
        }
        true
    }

    /// `None` if it has not finished.
    fn perform(&mut self, key: usize, Work { action, uses }: Work) -> Option<Outcome> {
        let with_host = Kind::Managed { with_host: true };
        if self
            .memory
            .regions
            .values()
            .any(|region| region.kind == with_host && uses.contains(&region.id))
        {
            self.control
                .violation("the GPU uses managed memory that is attached to the host".into());
        }
        match action {
            Action::Nothing => {}
            Action::Record(_) | Action::Child(_) => unreachable!("a launch replaces these"),
            Action::Copy(copies, _) => {
                for (to, from, size) in copies {
                    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) };
                }
            }
            Action::Write(writes) => {
                for (to, bytes) in writes {
                    unsafe { std::ptr::copy(bytes.as_ptr(), to as *mut u8, bytes.len()) };
                }
            }
            Action::Fill { address, pattern, count } => {
                let bytes = pattern.repeat(count);
                unsafe { std::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
            }
            Action::WaitValue { address, value, flags } => {
                let word = unsafe { (address as *const u32).read_volatile() };
                let met = match flags {
                    CU_STREAM_WAIT_VALUE_GEQ => word.wrapping_sub(value) as i32 >= 0,
                    CU_STREAM_WAIT_VALUE_EQ => word == value,
                    _ => word & value != 0,
                };
                return met.then_some(Ok(()));
            }
            Action::Stamp(time) => _ = time.set(Instant::now()),
            Action::Attach { address, with_host } => {
                if let Some(region) = self.memory.regions.get_mut(&address) {
                    region.kind = Kind::Managed { with_host };
                }
            }
            Action::Kernel(twin, mut launch) => {
                launch.memory = self.seen_by(self.streams[&key].device);
                if !twin.polls {
                    return Some((twin.run)(&launch));
                }
                self.at(key).running = Some(std::thread::spawn(move || (twin.run)(&launch)));
                return None;
            }
        }
        Some(Ok(()))
    }

    /// Lets the GPU get a little further, and says whether the marks are reached.
    pub fn query(&mut self, marks: &[Mark]) -> Outcome {
        for _ in 0..self.random.usize(0..3) {
            self.step();
        }
        // A real stream with no work passes an event at once.
        for key in Vec::from_iter(self.streams.keys().copied().filter(|_| self.is_lenient)) {
            while self.streams[&key].queue.front().is_some_and(Op::is_no_work) && self.run_head(key)
            {
            }
        }
        self.device()?;
        require(self.reached(marks), CUDA_ERROR_NOT_READY)
    }
}

impl Locked {
    /// Runs work until the marks are reached, and no longer.
    pub fn wait(&mut self, marks: &[Mark]) -> Outcome {
        while !self.reached(marks) {
            if !self.step() {
                self.pause();
            }
        }
        self.device().map(drop)
    }
}
