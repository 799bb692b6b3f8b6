//! Ctrl-C during a step that cannot be cut short, such as one huge copy or a user's kernel that
//! never ends.

use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use crate::cli::failure::Outcome;
use crate::cli::measure::{Measured, catch_interrupt};
use crate::lab::failure::Failure;
use crate::report::conclusions::concluded;
use doorbell_run::{Results, Run};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long the measurement has to stop by itself.
const GRACE: Duration = Duration::from_millis(500);
const INTERRUPTED: i32 = 130;

/// Runs `work`, which reports its results whenever it has finished a part. If Ctrl-C does not stop
/// it in time, `finish` gets the last of those, and the process ends.
pub fn guard<T>(
    empty: Run,
    finish: &(dyn Fn(Measured) -> Outcome + Sync),
    work: impl FnOnce(&dyn Fn(&Results)) -> T,
) -> T {
    let (stop, kept) = (catch_interrupt(), &Mutex::new(empty));
    let lock = || kept.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    std::thread::scope(|threads| {
        // Nothing is sent: the end of `work` hangs up.
        let (_working, ended) = channel::<()>();
        threads.spawn(move || {
            let still_working = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            while !stop.load(Ordering::Relaxed) && still_working(LOOK_EVERY) {}
            if still_working(GRACE) {
                let stopped = Failure::Interrupted;
                let run = Run { incomplete: Some(stopped.to_string()), ..lock().clone() };
                if let Err(failure) = finish(Measured { run, stopped: Some(stopped) }) {
                    failure.report();
                }
                // SAFETY: it ends the process. `exit` would run the driver's handlers, which wait.
                unsafe { libc::_exit(INTERRUPTED) }
            }
        });
        work(&|results| lock().results = concluded(results.clone(), &[]))
    })
}
