//! Everything that the fake driver remembers, behind one lock.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use doorbell_sys::*;

use crate::api::lookup::FIRST_PER_THREAD_STREAM;
use crate::control::Control;
use crate::memory::Memory;
use crate::profile::{self, Profile};
use crate::work::{Graph, Mark, Stream};

pub type Outcome<T = ()> = Result<T, CUresult>;

pub struct State {
    pub profile: Profile,
    pub control: Control,
    pub random: fastrand::Rng,
    pub initialised: bool,
    /// Whether it stages pageable memory, shares pinned memory with a forked child and answers bad
    /// addresses, as the real driver does.
    pub is_lenient: bool,
    pub contexts: Vec<Context>,
    pub memory: Memory,
    /// By handle. Each device's legacy stream is at the device's number.
    pub streams: BTreeMap<usize, Stream>,
    /// Everything else that has a handle, with its device.
    pub objects: BTreeMap<usize, (usize, Object)>,
    last_handle: usize,
}

#[derive(Clone, Default)]
pub struct Context {
    pub retained: usize,
    pub dead: Option<CUresult>,
    /// Whether it may reach the other device's memory.
    pub has_peer: bool,
}

pub enum Object {
    Event(Event),
    Module(Module),
    Function(Function),
    Graph(Graph),
    Exec(Graph),
    External {
        file: File,
        size: u64,
        mapped: Vec<u64>,
    },
    /// The address of an EGLImage.
    Image(usize),
}

pub struct Module {
    pub ptx: String,
    /// The address and size of each that has been asked for.
    pub variables: BTreeMap<String, (u64, usize)>,
}

#[derive(Default)]
pub struct Event {
    pub timing: bool,
    pub recorded: Option<(Vec<Mark>, Arc<OnceLock<Instant>>)>,
    /// The origin of the capture that it was recorded in, and the nodes that it follows.
    pub captured: Option<(usize, Vec<usize>)>,
}

#[derive(Clone)]
pub struct Function {
    pub module: usize,
    pub name: String,
    pub parameter_sizes: Vec<usize>,
    pub most_shared: usize,
}

thread_local! {
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Context handles are these addresses, so that two copies of the library have different ones.
pub static CONTEXT_HANDLES: [u8; 2] = [1, 2];

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    let profile = profile::of_this_copy();
    let seed = std::env::var("FAKE_CUDA_SEED").map_or(0, |seed| seed.parse().expect("a seed"));
    Mutex::new(State {
        profile,
        control: Control::from_environment(),
        random: fastrand::Rng::with_seed(seed),
        initialised: false,
        is_lenient: std::env::var_os("FAKE_CUDA_LENIENT").is_some(),
        contexts: vec![Context::default(); profile.devices],
        memory: Memory::default(),
        streams: (0..profile.devices)
            .map(|device| (device, Stream::new(device, true, 0)))
            .collect(),
        objects: BTreeMap::new(),
        last_handle: 0x1000,
    })
});

pub struct Locked(Option<MutexGuard<'static, State>>);

pub fn lock() -> Locked {
    Locked(Some(STATE.lock().unwrap()))
}

impl Locked {
    /// Lets other threads in for a moment.
    pub fn pause(&mut self) {
        self.0 = None;
        std::thread::sleep(std::time::Duration::from_micros(20));
        *self = lock();
    }
}

impl Deref for Locked {
    type Target = State;
    fn deref(&self) -> &State {
        self.0.as_ref().unwrap()
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().unwrap()
    }
}

pub fn require(condition: bool, code: CUresult) -> Outcome {
    if condition { Ok(()) } else { Err(code) }
}

pub fn valid(condition: bool) -> Outcome {
    require(condition, CUDA_ERROR_INVALID_VALUE)
}

impl State {
    pub fn violation<T>(&mut self, what: impl Into<String>) -> Outcome<T> {
        Err(self.control.violation(what.into()))
    }

    /// A violation, unless the test is of a program that may make such mistakes.
    pub fn bad_address<T>(&mut self, what: String) -> Outcome<T> {
        if self.is_lenient { Err(CUDA_ERROR_INVALID_VALUE) } else { self.violation(what) }
    }

    /// The current context's device, dead or alive: what frees need.
    pub fn current(&mut self) -> Outcome<usize> {
        match CURRENT.get() {
            Some(device) if self.contexts[device].retained > 0 => Ok(device),
            _ => self.violation("no live context is current"),
        }
    }

    /// The current context's device, if the context has not died.
    pub fn device(&mut self) -> Outcome<usize> {
        let device = self.current()?;
        self.contexts[device].dead.map_or(Ok(device), Err)
    }

    pub fn check_current(&mut self, device: usize) -> Outcome {
        if self.current()? == device {
            Ok(())
        } else {
            self.violation("the wrong context is current")
        }
    }

    pub fn kill(&mut self, device: usize, code: CUresult) {
        self.contexts[device].dead.get_or_insert(code);
        self.streams
            .values_mut()
            .filter(|stream| stream.device == device)
            .for_each(Stream::abandon);
    }

    pub fn new_handle(&mut self) -> usize {
        self.last_handle += 16;
        self.last_handle
    }

    pub fn add<T>(&mut self, object: Object) -> Outcome<*mut T> {
        let (device, handle) = (self.device()?, self.new_handle());
        self.objects.insert(handle, (device, object));
        Ok(handle as *mut T)
    }

    /// An object of the current context.
    pub fn object<T>(&mut self, handle: *mut T) -> Outcome<&mut Object> {
        let Some(&(device, _)) = self.objects.get(&handle.addr()) else {
            return self.violation(format!("{handle:p} is not a live handle"));
        };
        self.check_current(device)?;
        Ok(&mut self.objects.get_mut(&handle.addr()).unwrap().1)
    }

    pub fn destroy<T>(&mut self, handle: *mut T) -> Outcome {
        self.object(handle)?;
        self.check_unused(handle.addr());
        self.objects.remove(&handle.addr());
        Ok(())
    }

    /// What has been created and not destroyed, on one device or on all.
    pub fn live(&self, only: Option<usize>) -> Vec<String> {
        let objects = self.objects.values().filter_map(|(device, object)| match object {
            Object::Event(_) => Some((*device, "event".into())),
            Object::Module(_) => Some((*device, "module".into())),
            Object::External { .. } | Object::Image(_) => Some((*device, "import".into())),
            Object::Graph(_) | Object::Exec(_) => Some((*device, "graph".into())),
            Object::Function(_) => None,
        });
        let streams = self
            .streams
            .range(self.contexts.len()..FIRST_PER_THREAD_STREAM)
            .filter(|(_, stream)| !stream.destroyed);
        let contexts = self.contexts.iter().enumerate().filter(|(_, context)| context.retained > 0);
        (objects.chain(self.memory.live()))
            .chain(streams.map(|(_, stream)| (stream.device, "stream".into())))
            .chain(contexts.map(|(device, _)| (device, "context".into())))
            .filter_map(|(device, what)| only.is_none_or(|only| only == device).then_some(what))
            .collect()
    }
}
