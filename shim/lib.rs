//! The library that `doorbell trace`, `doorbell run` and `doorbell explain` preload.
//!
//! [`hooks`] stand in front of the CUDA driver's functions, and [`system_calls`] in front of the
//! `ioctl` and `mmap` that the driver makes. [`watch`] records calls, [`explain`] pauses at
//! some, and [`help`] takes some over.
//!
//! It uses no heap and keeps no descriptor open, and only `help` starts threads. So a program may
//! fork, exec or close everything as it likes.

#![no_std]

#[macro_use]
mod protocol;

mod argument;
mod caller;
mod capture;
#[cfg_attr(not(target_arch = "x86_64"), path = "doorbell/elsewhere.rs")]
mod doorbell;
mod driver;
mod elf;
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../src/transfer/engine/mod.rs"]
mod engine;
mod explain;
mod help;
mod hooks;
mod loader;
mod node;
mod record;
mod report;
mod shared_file;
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
    doorbell::find_next_definitions();
    watch::session::join();
    help::start();
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
