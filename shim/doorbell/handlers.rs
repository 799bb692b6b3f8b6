//! Stands in front of the program's own handlers of SIGSEGV and SIGTRAP, from the first guard on.
//!
//! Ours cannot be taken down again, since a fault may be on its way to them. So the program's actions
//! are kept here: `sigaction` and `signal` show and change them, and they get every signal that a
//! guard did not cause, with the mask and on the stack that they asked for.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use super::{Context, SignalInfo};
use crate::loader;
use crate::sys::{self, SIGSEGV};

pub const SIGTRAP: c_int = 5;
const SIGNALS: [c_int; 2] = [SIGSEGV, SIGTRAP];
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SIG_ERR: usize = usize::MAX;
const SA_SIGINFO: u32 = 4;
const SA_ONSTACK: u32 = 0x0800_0000;
const SA_RESTART: u32 = 0x1000_0000;
const SA_NODEFER: u32 = 0x4000_0000;
const SA_RESETHAND: u32 = 0x8000_0000;

/// `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: u32,
    restorer: usize,
}

const DEFAULT: Action = Action { handler: SIG_DFL, mask: [0; 16], flags: 0, restorer: 0 };

struct Actions(UnsafeCell<[Action; 2]>);
// SAFETY: they are only reached through `programs`, under the lock.
unsafe impl Sync for Actions {}

static PROGRAMS: Actions = Actions(UnsafeCell::new([DEFAULT; 2]));
static IS_LOCKED: AtomicBool = AtomicBool::new(false);
/// The process whose handlers are ours, or 0. A child of `vfork` shares this memory, but not those.
static OWNER: AtomicI32 = AtomicI32::new(0);
static NEXT_SIGACTION: AtomicUsize = AtomicUsize::new(0);
static NEXT_SIGNAL: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    // glibc's other names for them, which serve until the next definitions are found.
    fn __sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
    fn bsd_signal(signal: c_int, handler: usize) -> usize;
    fn sysv_signal(signal: c_int, handler: usize) -> usize;
    safe fn raise(signal: c_int) -> c_int;
}

pub fn find_next_definitions() {
    NEXT_SIGACTION.store(loader::find(sys::RTLD_NEXT, c"sigaction".as_ptr()), Relaxed);
    NEXT_SIGNAL.store(loader::find(sys::RTLD_NEXT, c"signal".as_ptr()), Relaxed);
}

/// Runs `work` while no other thread changes a guard or an action. It must not fault.
pub fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    sys::without_signals(|| {
        while IS_LOCKED.swap(true, Acquire) {
            sys::sched_yield();
        }
        let result = work();
        IS_LOCKED.store(false, Release);
        result
    })
}

/// Whether this thread would die at a guarded page.
pub fn is_blocked() -> bool {
    let mask = sys::blocked_signals();
    SIGNALS.iter().any(|signal| mask >> (signal - 1) & 1 == 1)
}

/// Whether ours are in place. They are not if the program has replaced one by a way that is not
/// watched. It is called [`exclusively`].
pub fn install() -> bool {
    if OWNER.load(Relaxed) != 0 {
        // Ours may have been taken out and put back, with other flags.
        let renew = |&signal: &c_int| {
            let is_ours = exchange(signal, None).handler == ours();
            // SAFETY: the caller holds the lock.
            is_ours.then(|| set_programs(signal, unsafe { *programs(signal) })).is_some()
        };
        return SIGNALS.iter().all(renew);
    }
    SIGNALS.iter().for_each(|&signal| set_programs(signal, exchange(signal, None)));
    OWNER.store(sys::getpid(), Relaxed);
    true
}

/// Gives a forked child the program's handlers back.
pub fn uninstall() {
    IS_LOCKED.store(false, Release);
    if OWNER.swap(0, Relaxed) != 0 {
        for signal in SIGNALS.into_iter().filter(|&it| exchange(it, None).handler == ours()) {
            // SAFETY: the child has one thread.
            exchange(signal, Some(&unsafe { *programs(signal) }));
        }
    }
}

/// Hands a signal that no guard caused to the program.
pub fn pass_on(signal: c_int, info: &SignalInfo, context: &mut Context) {
    let Action { handler, flags, mask, .. } = sys::keeping_errno(|| {
        exclusively(|| {
            // SAFETY: this holds the lock.
            let action = unsafe { *programs(signal) };
            if action.flags & SA_RESETHAND != 0 && action.handler > SIG_IGN {
                set_programs(signal, Action { handler: SIG_DFL, ..action });
            }
            action
        })
    });
    if handler > SIG_IGN {
        let itself = u64::from(flags & SA_NODEFER == 0) << (signal - 1);
        sys::set_signal_mask(context.signal_mask | mask[0] | itself);
    }
    match handler {
        SIG_IGN if info.was_sent() => {}
        SIG_DFL | SIG_IGN => {
            exchange(signal, Some(&DEFAULT));
            // A fault comes again by itself, and so leaves the core dump that it would have.
            if info.was_sent() || signal == SIGTRAP {
                raise(signal);
            }
        }
        // SAFETY: the program gave a handler of the kind that its flags say.
        _ if flags & SA_SIGINFO != 0 => unsafe {
            transmute::<usize, extern "C" fn(c_int, &SignalInfo, &mut Context)>(handler)(
                signal, info, context,
            )
        },
        // SAFETY: likewise.
        _ => unsafe { transmute::<usize, extern "C" fn(c_int)>(handler)(signal) },
    }
}

/// `sigaction`.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    if !may_be_ours(signal) {
        // SAFETY: the arguments are the caller's.
        return unsafe { next_sigaction(signal, new, old) };
    }
    // SAFETY: the caller passed null or an action, for each.
    unsafe {
        let new = new.as_ref().copied();
        let before = exclusively(|| replace(signal, new));
        old.as_mut().into_iter().for_each(|old| *old = before);
    }
    0
}

/// `signal`, with the BSD meaning that glibc gives it.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    if let Some(before) = replace_handler(signal, handler, SA_RESTART) {
        return before;
    }
    type Signal = unsafe extern "C" fn(c_int, usize) -> usize;
    // SAFETY: the address is 0 or the next `signal`, and the arguments are the caller's.
    unsafe {
        transmute::<usize, Option<Signal>>(NEXT_SIGNAL.load(Relaxed)).unwrap_or(bsd_signal)(
            signal, handler,
        )
    }
}

/// What `signal` is in a program that is compiled as strict ISO C.
///
/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    if let Some(before) = replace_handler(signal, handler, SA_RESETHAND | SA_NODEFER) {
        return before;
    }
    // SAFETY: the arguments are the caller's.
    unsafe { sysv_signal(signal, handler) }
}

/// Gives the program's handler before, or `None` if the call is to be passed on.
fn replace_handler(signal: c_int, handler: usize, flags: u32) -> Option<usize> {
    (may_be_ours(signal) && handler != SIG_ERR).then(|| {
        exclusively(|| replace(signal, Some(Action { handler, flags, ..DEFAULT }))).handler
    })
}

/// Under `trace` and `run` nothing is ever guarded, and so these only pass calls on.
fn may_be_ours(signal: c_int) -> bool {
    SIGNALS.contains(&signal)
        && match OWNER.load(Relaxed) {
            0 => crate::watch::session::is_explaining(),
            owner => owner == sys::getpid(),
        }
}

/// Changes the program's action, and gives the one before. It is called [`exclusively`].
fn replace(signal: c_int, new: Option<Action>) -> Action {
    if OWNER.load(Relaxed) == 0 || exchange(signal, None).handler != ours() && new.is_none() {
        return exchange(signal, new.as_ref());
    }
    // SAFETY: the caller holds the lock.
    let before = unsafe { *programs(signal) };
    // What was read by a way that is not watched may be put back, and must not lead to itself.
    new.into_iter()
        .for_each(|it| set_programs(signal, if it.handler == ours() { before } else { it }));
    before
}

fn set_programs(signal: c_int, action: Action) {
    // SAFETY: every caller holds the lock.
    unsafe { *programs(signal) = action };
    let kept = action.flags & (SA_ONSTACK | SA_RESTART);
    let restarts = if action.handler > SIG_IGN { 0 } else { SA_RESTART };
    let flags = SA_SIGINFO | kept | restarts;
    // Another signal's handler would run on this one's stack, and with this signal blocked.
    exchange(signal, Some(&Action { handler: ours(), flags, mask: [u64::MAX; 16], restorer: 0 }));
}

fn programs(signal: c_int) -> *mut Action {
    PROGRAMS.0.get().cast::<Action>().wrapping_add((signal == SIGTRAP).into())
}

fn ours() -> usize {
    super::on_signal as *const c_void as usize
}

/// Gives the action that the kernel had.
fn exchange(signal: c_int, new: Option<&Action>) -> Action {
    let mut old = DEFAULT;
    // SAFETY: both are null or actions, and a handler is ours or the program's own.
    unsafe { next_sigaction(signal, new.map_or(core::ptr::null(), |it| it), &mut old) };
    old
}

unsafe fn next_sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    type Sigaction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;
    // SAFETY: the address is 0 or the next `sigaction`, and the caller vouches for the rest.
    unsafe {
        transmute::<usize, Option<Sigaction>>(NEXT_SIGACTION.load(Relaxed)).unwrap_or(__sigaction)(
            signal, new, old,
        )
    }
}
