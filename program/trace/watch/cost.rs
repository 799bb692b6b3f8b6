//! What a stretch of code costs the thread that runs it.

use nix::sys::resource::{UsageWho, getrusage};

use crate::trace::scene_log::Cost;
use crate::trace::shim;
use doorbell_host::{gpu_interrupts, thread_cpu_time};

/// This thread's page faults and voluntary sleeps so far.
pub fn faults_and_sleeps() -> (u64, u64) {
    getrusage(UsageWho::RUSAGE_THREAD).map_or((0, 0), |usage| {
        let faults = usage.minor_page_faults() + usage.major_page_faults();
        (faults as u64, usage.voluntary_context_switches() as u64)
    })
}

/// Runs `work`, and gives its start on the shim's clock too. The slowest counters are read furthest
/// from it.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, u64, Cost) {
    let interrupts = gpu_interrupts();
    let (faults, sleeps) = faults_and_sleeps();
    let cpu = thread_cpu_time();
    let start = shim::now();
    let result = work();
    let seconds = shim::seconds(shim::now() - start);
    // The CPU clock is a system call, whose own time would show on a short call.
    let cpu_seconds = (thread_cpu_time() - cpu).as_secs_f64().min(seconds);
    let after = faults_and_sleeps();
    let cost = Cost {
        seconds,
        cpu_seconds,
        page_faults: after.0 - faults,
        sleeps: after.1 - sleeps,
        interrupts: gpu_interrupts().zip(interrupts).and_then(|(now, then)| now.checked_sub(then)),
    };
    (result, start, cost)
}
