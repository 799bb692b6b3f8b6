//! Whether a process would survive having its doorbell guarded.
//!
//! A thread that touches a guarded page while it blocks SIGSEGV or SIGTRAP is killed, and its process
//! with it. The shim keeps hooked calls off the page, but not libcuda's own threads, nor a library
//! that reaches the driver by an entry that has no hook.

use std::collections::HashSet;
use std::fs;

use crate::trace::calls::event::Origin;

/// Why not, for a call on `origin`'s thread. `callers` are the threads that have used the driver.
pub fn danger(origin: Origin, callers: &HashSet<u32>) -> Option<&'static str> {
    const NEEDED: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGTRAP - 1);
    let Ok(threads) = fs::read_dir(format!("/proc/{}/task", origin.process)) else {
        return Some("the program's threads cannot be seen in /proc");
    };
    threads.flatten().find_map(|thread| {
        let id: u32 = thread.file_name().to_str()?.parse().ok()?;
        let status = fs::read(thread.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        if id == origin.thread {
            // It blocks every signal while it is paused, so it has told its own mask.
            return (field("TracerPid:")? != "0").then_some("a debugger would stop at each step");
        }
        let uses_driver = callers.contains(&id) || field("Name:")?.starts_with("cuda");
        let blocked = u64::from_str_radix(field("SigBlk:")?, 16).ok()?;
        (uses_driver && blocked & NEEDED != 0)
            .then_some("another thread that uses the driver blocks SIGSEGV or SIGTRAP")
    })
}
