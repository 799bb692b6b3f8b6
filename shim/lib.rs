//! The library that `doorbell trace` and `doorbell explain` preload.
//!
//! [`hooks`] stand in front of the CUDA driver's functions, and [`system_calls`] in front of the
//! `ioctl` and `mmap` that the driver makes. It uses no heap, starts no thread and keeps no
//! descriptor open, so a program may fork, exec or close everything as it likes.

#![no_std]

#[macro_use]
mod protocol;

mod argument;
mod caller;
mod capture;
#[cfg(target_arch = "x86_64")]
mod doorbell;
mod driver;
mod elf;
mod hooks;
mod loader;
mod node;
mod record;
mod report;
mod site;
mod sys;
mod system_calls;
mod unwind;
mod watch;

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    loader::note_start();
    system_calls::find_next_definitions();
    watch::session::join();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
