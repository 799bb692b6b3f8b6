//! Knows which streams are being captured into graphs. Their work does not run, and a query of any
//! stream could spoil a capture, even one on another thread.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::driver::{Driver, SUCCESS};
use crate::hooks::Invocation;
use crate::protocol::event::PER_THREAD_STREAM;
use crate::protocol::role::{Handle, Resource, Role};
use crate::sys;

/// How long to wait for a query, in nanoseconds. One that a signal handler jumped out of never ends.
const PATIENCE: u64 = 1_000_000_000;

struct Capture {
    /// The [`key`] of the stream that it began on, or 0.
    stream: AtomicU64,
    context: AtomicU64,
}

static CAPTURES: [Capture; 256] =
    [const { Capture { stream: AtomicU64::new(0), context: AtomicU64::new(0) } }; 256];
/// One that found no room in `CAPTURES` stays in this count.
static COUNT: AtomicU32 = AtomicU32::new(0);
static QUERIES: AtomicU32 = AtomicU32::new(0);
/// Each device's primary context.
static PRIMARY: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// Whether work that is given to `stream` is only recorded.
#[inline(always)]
pub fn holds(driver: Driver, stream: u64) -> bool {
    // Only the driver knows of the streams that have joined a capture by waiting for an event.
    COUNT.load(Relaxed) != 0
        && stream != 0
        && driver.is_capturing(stream).unwrap_or_else(|| has_begun_on(stream))
}

/// Whether any stream of the process is in a capture.
pub fn is_under_way() -> bool {
    COUNT.load(SeqCst) != 0
}

/// Runs `query` unless there is a capture. None begins meanwhile.
pub fn unless_any<T>(query: impl FnOnce() -> T) -> Option<T> {
    QUERIES.fetch_add(1, SeqCst);
    let result = (!is_under_way()).then(query);
    QUERIES.fetch_sub(1, SeqCst);
    result
}

/// The threads that were making queries are not in a forked child.
pub fn forget_other_threads() {
    QUERIES.store(0, SeqCst);
}

/// Whether such a call must go through [`forward`].
#[inline(always)]
pub fn follows(role: Role) -> bool {
    matches!(
        role,
        Role::BeginCapture
            | Role::EndCapture
            | Role::Acquire(Resource::Context, Handle::OfDevice)
            | Role::Release(Resource::Stream | Resource::Context)
    )
}

/// Makes a call that may begin a capture, or end one in any way.
#[cold]
#[inline(never)]
pub fn forward(invocation: &Invocation) -> u32 {
    let (driver, role) = (Driver::of(invocation), invocation.function.role);
    let stream = invocation.stream_named(invocation.argument(0));
    if role == Role::BeginCapture {
        let capture = sys::keeping_errno(|| begin(driver, stream));
        let result = invocation.forward();
        capture.filter(|_| result != SUCCESS).into_iter().for_each(end);
        return result;
    }
    // Once a stream is destroyed, its handle may be another's.
    let has_begun = is_under_way() && has_begun_on(stream);
    let result = invocation.forward();
    sys::keeping_errno(|| match (role, result) {
        (Role::EndCapture | Role::Release(Resource::Stream), SUCCESS) if has_begun => {
            end_on(stream)
        }
        (Role::EndCapture, _) if has_begun && driver.is_capturing(stream) != Some(true) => {
            end_on(stream);
        }
        (Role::Acquire(..), SUCCESS) => {
            if let Some(primary) = PRIMARY.get(invocation.argument(1) as u32 as usize) {
                primary.store(invocation.word_behind(0, 0).unwrap_or(0), Relaxed);
            }
        }
        (Role::Release(Resource::Context), SUCCESS) if is_under_way() => {
            if let Some(context) = destroyed_context(invocation).filter(|&it| it != 0) {
                CAPTURES.iter().filter(|it| it.context.load(SeqCst) == context).for_each(end);
            }
        }
        _ => {}
    });
    result
}

/// Stops all queries of streams, and waits for those that are under way.
fn begin(driver: Driver, stream: u64) -> Option<&'static Capture> {
    COUNT.fetch_add(1, SeqCst);
    let deadline = sys::now() + PATIENCE;
    while QUERIES.load(SeqCst) != 0 && sys::now() < deadline {
        sys::sched_yield();
    }
    let key = key(stream);
    let capture =
        CAPTURES.iter().find(|it| it.stream.compare_exchange(0, key, SeqCst, SeqCst).is_ok())?;
    capture.context.store(driver.context_of(stream).unwrap_or(0), SeqCst);
    Some(capture)
}

fn end(capture: &Capture) {
    capture.context.store(0, SeqCst);
    if capture.stream.swap(0, SeqCst) != 0 {
        COUNT.fetch_sub(1, SeqCst);
    }
}

/// A call that went through another preloaded library has begun two.
fn end_on(stream: u64) {
    begun_on(stream).for_each(end);
}

#[cold]
fn has_begun_on(stream: u64) -> bool {
    begun_on(stream).next().is_some()
}

fn begun_on(stream: u64) -> impl Iterator<Item = &'static Capture> {
    let key = key(stream);
    CAPTURES.iter().filter(move |capture| capture.stream.load(SeqCst) == key)
}

/// The threads' own streams all have one handle.
fn key(stream: u64) -> u64 {
    if stream == PER_THREAD_STREAM { u64::from(sys::thread_id()) << 8 | stream } else { stream }
}

/// A primary context outlives each release but the last.
fn destroyed_context(invocation: &Invocation) -> Option<u64> {
    let (name, released) = (invocation.function.base_name(), invocation.released());
    let is_gone = match name {
        "cuDevicePrimaryCtxReset" => true,
        "cuDevicePrimaryCtxRelease" => !Driver::of(invocation).is_primary_active(released)?,
        _ => return Some(released),
    };
    PRIMARY.get(released as usize).filter(|_| is_gone).map(|context| context.load(Relaxed))
}
