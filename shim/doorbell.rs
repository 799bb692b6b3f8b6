//! Sees the driver's own stores to the doorbell, on x86-64.
//!
//! A guarded page has no access. The store faults; the handler reports it, opens the page and sets
//! the trap flag; the store runs, once and unchanged; the trap closes the page again. Nothing here
//! writes to the page, and no handler is installed until `explain` guards one.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::record::{DOORBELL_PAGE, Record};
use crate::{report, sys};

/// The size of the USERMODE register range, which holds the doorbell.
const PAGE: usize = 64 << 10;
const PROT_NONE: c_int = 0;
const PROT_WRITE: c_int = 2;
const SIGTRAP: c_int = 5;
const SIGSEGV: c_int = 11;
const SA_SIGINFO: c_int = 4;
const TRAP_FLAG: u64 = 0x100;

/// Marks a page whose guard is off. Another thread's fault on it may be on its way still.
const LIFTED: usize = 1;

/// The start of each page that is guarded, or with [`LIFTED`] was; 0 is a free slot.
static GUARDS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static HANDLERS_INSTALLED: AtomicBool = AtomicBool::new(false);

type Handler = extern "C" fn(c_int, &SignalInfo, &mut Context);

/// `struct sigaction`.
#[repr(C)]
struct Action {
    handler: Option<Handler>,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

/// The start of `siginfo_t`.
#[repr(C)]
struct SignalInfo {
    _header: [c_int; 4],
    address: usize,
}

/// The start of `ucontext_t`.
#[repr(C)]
struct Context {
    _header: [u64; 5],
    registers: [u64; 16],
    instruction: *const u8,
    flags: u64,
}

unsafe extern "C" {
    fn mprotect(address: usize, length: usize, protection: c_int) -> c_int;
    safe fn raise(signal: c_int) -> c_int;
}

/// Starts to report accesses to `page`. False if it cannot.
///
/// # Safety
/// `page` must be the start of a 64 KiB write-only mapping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn doorbell_shim_guard(page: usize) -> bool {
    if !HANDLERS_INSTALLED.swap(true, SeqCst) {
        handle(SIGSEGV, Some(on_fault));
        handle(SIGTRAP, Some(on_step));
    }
    let take = |old| GUARDS.iter().any(|s| s.compare_exchange(old, page, SeqCst, SeqCst).is_ok());
    (take(page | LIFTED) || take(0)) && protect(page, PROT_NONE)
}

/// Gives every guarded page its access back.
#[unsafe(no_mangle)]
pub extern "C" fn doorbell_shim_unguard() {
    for slot in &GUARDS {
        let lift = |page| is_guarded(page).then_some(page | LIFTED);
        if let Ok(page) = slot.fetch_update(SeqCst, SeqCst, lift) {
            protect(page, PROT_WRITE);
        }
    }
}

/// Drops the guards in a range that is about to be unmapped.
pub fn forget_guards(address: usize, length: usize) {
    if HANDLERS_INSTALLED.load(SeqCst) {
        let inside = |slot: &&AtomicUsize| slot.load(SeqCst).wrapping_sub(address) < length;
        GUARDS.iter().filter(inside).for_each(|slot| slot.store(0, SeqCst));
    }
}

extern "C" fn on_fault(signal: c_int, info: &SignalInfo, context: &mut Context) {
    let mut pages = GUARDS.iter().map(|slot| slot.load(SeqCst) & !LIFTED);
    let Some(page) = pages.find(|&page| page != 0 && info.address.wrapping_sub(page) < PAGE) else {
        return die_of(signal);
    };
    let errno = sys::errno();
    // The flag is already set if another thread closed the page in the middle of our step.
    if context.flags & TRAP_FLAG == 0 {
        let mut record = Record::new(DOORBELL_PAGE);
        record.start = sys::now();
        record.address = (info.address - page) as u64;
        if let Some(value) = stored_value(context) {
            record.data = sys::padded(&value.to_le_bytes());
            record.length = 4;
        }
        report::send(&mut record);
    }
    context.flags |= TRAP_FLAG;
    if !protect(page, PROT_WRITE) {
        die_of(signal);
    }
    sys::set_errno(errno);
}

extern "C" fn on_step(signal: c_int, _: &SignalInfo, context: &mut Context) {
    if context.flags & TRAP_FLAG == 0 {
        return die_of(signal);
    }
    context.flags &= !TRAP_FLAG;
    for slot in &GUARDS {
        let page = slot.load(SeqCst);
        // If the guard is lifted meanwhile, this may close the page after that has opened it.
        if is_guarded(page) && protect(page, PROT_NONE) && slot.load(SeqCst) == page | LIFTED {
            protect(page, PROT_WRITE);
        }
    }
}

fn is_guarded(slot: usize) -> bool {
    slot != 0 && slot & LIFTED == 0
}

/// The value, if the faulting instruction is a plain `mov` from a 32-bit register.
fn stored_value(context: &Context) -> Option<u32> {
    /// Where `Context` keeps each register, in the order that instructions number them.
    const REGISTERS: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
    const MOV_TO_MEMORY: u8 = 0x89;
    // SAFETY: each byte is read only once those before it show that the instruction goes on.
    let byte = |i: usize| unsafe { *context.instruction.add(i) };
    let (prefix, opcode) = if matches!(byte(0), 0x40..=0x47) { (byte(0), 1) } else { (0, 0) };
    (byte(opcode) == MOV_TO_MEMORY).then(|| {
        let register = (prefix & 4) << 1 | byte(opcode + 1) >> 3 & 7;
        context.registers[REGISTERS[usize::from(register)]] as u32
    })
}

fn protect(page: usize, protection: c_int) -> bool {
    // SAFETY: a guarded page is a mapping of this size, and faults on it are handled.
    unsafe { mprotect(page, PAGE, protection) == 0 }
}

fn handle(signal: c_int, handler: Option<Handler>) {
    let action = Action { handler, mask: [0; 16], flags: SA_SIGINFO, restorer: 0 };
    // SAFETY: the handler has the signature that SA_SIGINFO asks for; `None` is SIG_DFL.
    unsafe { sys::sigaction(signal, (&raw const action).cast(), core::ptr::null_mut()) };
}

/// Lets a signal that we did not cause take its default course.
fn die_of(signal: c_int) {
    handle(signal, None);
    raise(signal);
}
