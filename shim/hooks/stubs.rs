//! The machine code at the front of each hook, and of `dlsym`.
//!
//! A stub puts its hook's number in a scratch register. One entry then saves the arguments that
//! came in registers, so that no hook needs its function's signature.

use core::arch::{asm, global_asm, naked_asm};

use super::{TARGETS, dispatch, lookup};
use crate::protocol::functions::{Function, HOOKS, HOOKS_OF_A_FUNCTION, Symbol};
use crate::protocol::rings::Passes;

/// How many words of arguments are passed on.
pub const WORDS: usize = 14;
const IN_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const STUB_BYTES: usize = if cfg!(target_arch = "x86_64") { 11 } else { 8 };

/// The stack as [`enter`] leaves it, up into the frame of the program's call.
#[repr(C)]
pub struct Caller {
    registers: [usize; IN_REGISTERS],
    frame_pointer: usize,
    resume: usize,
    /// The arguments that came on the stack start here.
    stack: [usize; 0],
}

impl Caller {
    /// A word of the arguments of `function`, which must be the one that was called.
    #[inline(always)]
    pub(super) fn word(&self, function: &Function, position: usize) -> usize {
        match position.checked_sub(IN_REGISTERS) {
            None => self.registers[position],
            // A fiber's stack may end just past the last argument.
            Some(_) if position >= function.words.into() => 0,
            // SAFETY: the function takes this word, so its caller has put it on the stack.
            Some(index) => unsafe { (self.stack() as *const usize).add(index).read_volatile() },
        }
    }

    /// Where [`Self::resume`] lies, for as long as the call lasts.
    pub fn resume_place(&self) -> usize {
        &raw const self.resume as usize
    }

    /// Where the call returns to.
    pub fn resume(&self) -> usize {
        self.resume
    }

    /// The program's stack pointer at the call.
    pub fn stack(&self) -> usize {
        self.stack.as_ptr() as usize
    }
}

/// The stub of a hook that is handed out, and not exported.
pub fn address(hook: usize) -> usize {
    all_stubs as extern "C" fn() as usize + hook * STUB_BYTES
}

macro_rules! export {
    ($($role:expr => $($name:ident)+;)+) => {$($(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("mov r11d, {}", "jmp {}",
                const Symbol::$name as usize * HOOKS_OF_A_FUNCTION, sym enter);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("mov x9, {}", "b {}",
                const Symbol::$name as usize * HOOKS_OF_A_FUNCTION, sym enter);
        }
    )+)+};
}
driver_functions!(export);

#[unsafe(naked)]
extern "C" fn all_stubs() {
    // The jump is spelled out, or the assembler would shorten the last few.
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".set .Lhook, 0",
        ".rept {hooks}",
        ".byte 0x41, 0xbb; .long .Lhook",    // mov r11d, hook
        ".byte 0xe9; .long {enter} - . - 4", // jmp enter
        ".set .Lhook, .Lhook + 1",
        ".endr",
        hooks = const HOOKS,
        enter = sym enter,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".set .Lhook, 0",
        ".rept {hooks}",
        "mov x9, .Lhook",
        "b {enter}",
        ".set .Lhook, .Lhook + 1",
        ".endr",
        hooks = const HOOKS,
        enter = sym enter,
    );
}

// A thread-local pointer to the thread's `Passes`, or null. Without std, Rust cannot declare one.
global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".balign 8",
    ".globl doorbell_passes; .hidden doorbell_passes; .type doorbell_passes, %tls_object",
    "doorbell_passes: .zero 8",
    ".popsection",
);

/// Lets this thread's calls go straight to the driver, for as long as their hooks have passes.
pub fn use_passes(passes: Option<&'static Passes>) {
    let passes = passes.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: this stores to the thread's own copy of the pointer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {offset}, [rip + doorbell_passes@GOTTPOFF]",
            "mov fs:[{offset}], {passes}",
            offset = out(reg) _, passes = in(reg) passes, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "adrp {offset}, :gottprel:doorbell_passes",
            "ldr {offset}, [{offset}, :gottprel_lo12:doorbell_passes]",
            "mrs {thread}, tpidr_el0",
            "str {passes}, [{thread}, {offset}]",
            offset = out(reg) _, thread = out(reg) _, passes = in(reg) passes, options(nostack),
        );
    }
}

/// Spends a pass and jumps to the driver, or else makes a [`Caller`] and calls [`dispatch`].
#[unsafe(naked)]
extern "C" fn enter() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "mov rax, [rip + doorbell_passes@GOTTPOFF]; mov rax, fs:[rax]",
        "test rax, rax; jz 2f",
        "cmp byte ptr [rax + r11], 0; je 2f",
        "dec byte ptr [rax + r11]",
        "lea rax, [rip + {targets}]; jmp [rax + 8 * r11]",
        "2:",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "mov edi, r11d; mov rsi, rsp",
        "call {}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        sym dispatch,
        targets = sym TARGETS,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "adrp x10, :gottprel:doorbell_passes; ldr x10, [x10, :gottprel_lo12:doorbell_passes]",
        "mrs x11, tpidr_el0; ldr x10, [x11, x10]; cbz x10, 2f",
        "ldrb w11, [x10, x9]; cbz w11, 2f",
        "sub w11, w11, 1; strb w11, [x10, x9]",
        "adrp x10, {targets}; add x10, x10, :lo12:{targets}; ldr x16, [x10, x9, lsl 3]; br x16",
        "2:",
        "sub sp, sp, 80; .cfi_def_cfa_offset 80",
        "stp x29, x30, [sp, 64]; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "add x29, sp, 64",
        "stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
        "mov x0, x9; mov x1, sp",
        "bl {}",
        "ldp x29, x30, [sp, 64]",
        "add sp, sp, 80; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        sym dispatch,
        targets = sym TARGETS,
    );
}

/// `dlsym`. It jumps to the function that [`lookup::route`] chooses, with its caller's address as a
/// third argument. glibc's learns from that address where `RTLD_NEXT` starts, so it cannot be called.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn dlsym() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rdi; push rsi; push rax; .cfi_adjust_cfa_offset 24",
        "call {}",
        "pop rsi; pop rsi; pop rdi; .cfi_adjust_cfa_offset -24",
        "mov rdx, [rsp]",
        "jmp rax",
        ".cfi_endproc",
        sym lookup::route,
    );
    // A jump through x16 may land on a function that guards its entry with BTI.
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, -32]!; .cfi_def_cfa_offset 32",
        "str x30, [sp, 16]; .cfi_offset x30, -16",
        "bl {}",
        "mov x16, x0",
        "ldr x30, [sp, 16]",
        "ldp x0, x1, [sp], 32; .cfi_def_cfa_offset 0; .cfi_restore x30",
        "mov x2, x30",
        "br x16",
        ".cfi_endproc",
        sym lookup::route,
    );
}
