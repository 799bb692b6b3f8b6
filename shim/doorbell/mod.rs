//! Sees the driver's own stores to the doorbell, on x86-64.
//!
//! A guarded page has no access. The store faults; the handler reports it, opens the page and sets
//! the trap flag; the store runs, once and unchanged; the trap closes the page again. Nothing here
//! writes to the page, and no handler is installed until `explain` guards one.

mod handlers;

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::record::{DOORBELL_PAGE, Record};
use crate::{report, sys};
pub use handlers::{exclusively, find_next_definitions, is_blocked};

/// The size of the USERMODE register range, which holds the doorbell.
const PAGE: usize = 64 << 10;
const PROT_NONE: c_int = 0;
const PROT_WRITE: c_int = 2;
const TRAP_FLAG: u64 = 0x100;

/// Marks a page whose guard is off. Another thread's fault on it may be on its way still.
const LIFTED: usize = 1;

/// The start of each page that is guarded, or with [`LIFTED`] was; 0 is a free slot.
static GUARDS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static HAS_GUARDED: AtomicBool = AtomicBool::new(false);

/// The start of `siginfo_t`.
#[repr(C)]
pub struct SignalInfo {
    _header: [c_int; 2],
    code: c_int,
    address: usize,
}

impl SignalInfo {
    /// Whether a process sent it, and no instruction caused it.
    fn was_sent(&self) -> bool {
        self.code <= 0
    }
}

/// The start of `ucontext_t`.
#[repr(C)]
pub struct Context {
    _header: [u64; 5],
    registers: [u64; 16],
    instruction: *const u8,
    flags: u64,
    _rest_of_machine: [u64; 14],
    /// The signals that were blocked.
    signal_mask: u64,
}

unsafe extern "C" {
    fn mprotect(address: usize, length: usize, protection: c_int) -> c_int;
}

/// [`guard`], for a scene.
///
/// # Safety
/// The same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn doorbell_shim_guard(page: usize) -> bool {
    // SAFETY: passed on to the caller.
    exclusively(|| unsafe { guard(page) })
}

#[unsafe(no_mangle)]
pub extern "C" fn doorbell_shim_unguard() {
    lift_guards();
}

/// Starts to report accesses to `page`. False if it cannot. It is called [`exclusively`].
///
/// # Safety
/// `page` must be the start of a 64 KiB write-only mapping.
pub unsafe fn guard(page: usize) -> bool {
    HAS_GUARDED.store(true, SeqCst);
    let take = |old| GUARDS.iter().any(|s| s.compare_exchange(old, page, SeqCst, SeqCst).is_ok());
    handlers::install() && (take(page | LIFTED) || take(0)) && protect(page, PROT_NONE)
}

/// Gives every guarded page its access back.
pub fn lift_guards() {
    for slot in &GUARDS {
        let lift = |page| is_guarded(page).then_some(page | LIFTED);
        if let Ok(page) = slot.fetch_update(SeqCst, SeqCst, lift) {
            protect(page, PROT_WRITE);
        }
    }
}

/// Leaves a forked child as if nothing had been guarded.
pub fn after_fork() {
    lift_guards();
    forget_guards(0, usize::MAX);
    handlers::uninstall();
}

/// Drops the guards in a range that is about to be unmapped.
pub fn forget_guards(address: usize, length: usize) {
    if HAS_GUARDED.load(SeqCst) {
        let inside = |slot: &&AtomicUsize| slot.load(SeqCst).wrapping_sub(address) < length;
        GUARDS.iter().filter(inside).for_each(|slot| slot.store(0, SeqCst));
    }
}

extern "C" fn on_signal(signal: c_int, info: &SignalInfo, context: &mut Context) {
    let is_ours = sys::keeping_errno(|| match signal {
        handlers::SIGTRAP => on_step(info, context),
        _ => on_fault(info, context),
    });
    if !is_ours {
        handlers::pass_on(signal, info, context);
    }
}

fn on_fault(info: &SignalInfo, context: &mut Context) -> bool {
    let mut pages = GUARDS.iter().map(|slot| slot.load(SeqCst) & !LIFTED);
    let page = pages.find(|&page| page != 0 && info.address.wrapping_sub(page) < PAGE);
    let Some(page) = page.filter(|_| !info.was_sent()) else { return false };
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
    protect(page, PROT_WRITE)
}

fn on_step(info: &SignalInfo, context: &mut Context) -> bool {
    if info.was_sent() || context.flags & TRAP_FLAG == 0 {
        return false;
    }
    context.flags &= !TRAP_FLAG;
    for slot in &GUARDS {
        let page = slot.load(SeqCst);
        // If the guard is lifted meanwhile, this may close the page after that has opened it.
        if is_guarded(page) && protect(page, PROT_NONE) && slot.load(SeqCst) == page | LIFTED {
            protect(page, PROT_WRITE);
        }
    }
    true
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
