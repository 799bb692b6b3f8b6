//! The shim's events, as the tracer has them.

use serde::Serialize;

use crate::trace::shim::protocol::event::{self as wire, Head, Plain, backlog, flag, memory};
use crate::trace::shim::protocol::functions::{FUNCTIONS, Function};
use crate::trace::shim::protocol::pause::{Closing, Opening, reason};
use crate::trace::shim::record::Record;
use crate::trace::shim::seconds;
use doorbell_decode::arguments::Parameter;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub process: u32,
    pub thread: u32,
}

pub enum TraceEvent {
    /// A thread has made its first call.
    Thread {
        origin: Origin,
        rank: Option<u32>,
        program: String,
    },
    SystemCall(Box<Record>),
    Call(Origin, wire::Call),
    /// All of a thread's calls of a function that sends no event of its own.
    Getter {
        origin: Origin,
        function: &'static Function,
        calls: u64,
        seconds: f64,
    },
    /// A call that never returned.
    Unfinished {
        origin: Origin,
        function: &'static Function,
        /// From its start until it was last seen, on the shim's clock. `None` if it was jumped out of.
        span: Option<(u64, u64)>,
    },
    Site {
        id: u64,
        frames: Vec<u8>,
    },
    Kernel {
        process: u32,
        handle: u64,
        name: String,
    },
    /// The thread waits for `explain`.
    Pause(Origin, Pause),
    /// Those of the kernel that the thread has just launched, for `explain`.
    Parameters(Origin, Vec<Parameter>),
}

pub enum Pause {
    Record(Box<Record>),
    Opening(Opening),
    Closing(Closing),
    Cut { turn: u64 },
}

impl TraceEvent {
    /// When it was complete, on the shim's clock. What explains other events comes before them all.
    pub fn time(&self) -> u64 {
        match self {
            Self::SystemCall(record) => record.start.saturating_add(record.duration),
            Self::Call(_, call) => call.end,
            Self::Pause(..) => u64::MAX,
            _ => 0,
        }
    }
}

/// The events in what one thread wrote. A program can scribble on its ring, so any bytes will do.
pub fn parse(mut bytes: &[u8], origin: Origin) -> impl Iterator<Item = TraceEvent> {
    let Origin { process, thread } = origin;
    std::iter::from_fn(move || {
        let head = Head::take(&mut bytes)?;
        let mut body = bytes.split_off(..head.length as usize)?;
        Some(match head.kind {
            wire::CALL => TraceEvent::Call(origin, wire::Call::take(&mut body)?),
            wire::SYSTEM_CALL => {
                let record = bytemuck::try_pod_read_unaligned(body).ok()?;
                TraceEvent::SystemCall(Box::new(Record { process, thread, ..record }))
            }
            wire::ABANDONED => {
                let function = FUNCTIONS.get(u64::take(&mut body)? as usize)?;
                TraceEvent::Unfinished { origin, function, span: None }
            }
            wire::SITE => TraceEvent::Site { id: u64::take(&mut body)?, frames: body.to_vec() },
            wire::KERNEL => {
                let handle = u64::take(&mut body)?;
                TraceEvent::Kernel {
                    process,
                    handle,
                    name: String::from_utf8_lossy(body).into_owned(),
                }
            }
            wire::PAUSE => TraceEvent::Pause(origin, pause(body)?),
            wire::PARAMETERS => {
                let words = std::iter::from_fn(|| u64::take(&mut body));
                let parameter =
                    |it| Parameter { offset: (it >> 32) as usize, size: it as u32 as usize };
                TraceEvent::Parameters(origin, words.map(parameter).collect())
            }
            _ => return None,
        })
    })
}

fn pause(mut body: &[u8]) -> Option<Pause> {
    Some(match u64::take(&mut body)? {
        reason::RECORD => Pause::Record(Box::new(bytemuck::try_pod_read_unaligned(body).ok()?)),
        reason::OPENING => Pause::Opening(Opening::take(&mut body)?),
        reason::CLOSING => Pause::Closing(Closing::take(&mut body)?),
        reason::CUT => Pause::Cut { turn: u64::take(&mut body)? },
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Memory {
    Pageable,
    Pinned,
    Device,
    Managed,
    Unknown,
}

/// A driver call. Times are in seconds, since recording began.
#[derive(Clone, Copy)]
pub struct Call {
    pub function: &'static Function,
    pub origin: Origin,
    pub start: f64,
    pub end: f64,
    /// The driver's code, if it is not success.
    pub error: Option<u32>,
    pub site: u64,
    /// 0 if it has none.
    pub stream: u64,
    /// A kernel, an event, what was acquired or released, or the GPU's end of a copy.
    pub object: u64,
    pub bytes: u64,
    pub from: Memory,
    pub to: Memory,
    /// Its kernel's place in the list of kernels.
    pub kernel: Option<usize>,
    /// When it made its first system call.
    pub entered_kernel: Option<f64>,
    /// How long a pageable copy waited until its stream had drained.
    pub queued: Option<f64>,
    pub page_faults: u64,
    pub managed_faults: u64,
    /// Whether its stream was still busy with earlier work, if the shim looked.
    pub had_backlog: Option<bool>,
    /// Whether it looked by chance, so that what it saw holds for other launches too.
    pub is_sample: bool,
    /// The shim's own looking, before the start and after the end. In a sample with no backlog, the
    /// second lasts until the kernel has finished.
    pub watched_before: f64,
    pub watched_after: f64,
    pub is_captured: bool,
    /// Whether it was made under `doorbell run`.
    pub is_helped: bool,
    pub makes_non_blocking_stream: bool,
}

impl Call {
    /// `zero` is when recording began, on the shim's clock.
    pub fn new(origin: Origin, call: &wire::Call, zero: u64) -> Option<Self> {
        let has = |flag| call.flags & flag != 0;
        let start = seconds(call.start.saturating_sub(zero));
        Some(Self {
            function: FUNCTIONS.get(call.function as usize)?,
            origin,
            start,
            end: seconds(call.end.saturating_sub(zero)).max(start),
            error: Some(call.result).filter(|&result| result != 0),
            site: call.site,
            stream: call.stream,
            object: call.object,
            bytes: call.bytes,
            from: Memory::of(call.from),
            to: Memory::of(call.to),
            kernel: None,
            entered_kernel: None,
            queued: has(flag::DRAINED).then(|| seconds(call.queued.into())),
            page_faults: call.page_faults.into(),
            managed_faults: call.managed_faults.into(),
            had_backlog: (call.backlog != backlog::UNKNOWN)
                .then_some(call.backlog == backlog::SOME),
            is_sample: has(flag::SAMPLED),
            watched_before: seconds(call.watched_before.into()),
            watched_after: seconds(call.watched_after.into()),
            is_captured: has(flag::CAPTURING),
            is_helped: has(flag::HELPED),
            makes_non_blocking_stream: has(flag::NON_BLOCKING),
        })
    }

    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }
}

impl Memory {
    fn of(kind: u8) -> Self {
        match kind {
            memory::PAGEABLE => Self::Pageable,
            memory::PINNED => Self::Pinned,
            memory::DEVICE => Self::Device,
            memory::MANAGED => Self::Managed,
            _ => Self::Unknown,
        }
    }

    pub fn is_host(self) -> bool {
        matches!(self, Self::Pageable | Self::Pinned)
    }

    pub fn name(self) -> &'static str {
        ["pageable", "pinned", "device", "managed", "unknown"][self as usize]
    }
}
