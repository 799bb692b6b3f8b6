//! The analysis, fed programs whose every time is known. Times here are in microseconds.

mod start_up;
mod threads;

use super::*;
use crate::trace::calls::api::Kernels;
use crate::trace::calls::event::{Memory, Origin};
use crate::trace::calls::ranks::Processes;
use crate::trace::shim::protocol::event::{self as wire, Plain, frame};
use crate::trace::shim::protocol::functions::Symbol::{self, *};
use crate::trace::sites::Sites;

const MIB: u64 = 1 << 20;
/// Sums of the same seconds, in another order, differ by less.
const ROUNDING: f64 = 1e-12;

/// A program on a machine that copies pinned memory at 1 MiB in 20 µs. A site's id is its line.
struct Program {
    analysis: Analysis,
    now: f64,
    waited: f64,
    /// The thread that makes the calls. 0 is the main one.
    thread: u32,
}

impl Program {
    fn new() -> Self {
        let rates = Rates::of_link(MIB as f64 / 20e3);
        Self { analysis: Analysis::new(rates), now: 0.0, waited: 0.0, thread: 0 }
    }

    fn pause(&mut self, time: f64) {
        self.now += time / 1e6;
    }

    fn call(&mut self, symbol: Symbol, line: u64, time: f64, adjust: impl FnOnce(&mut Call)) {
        let sent =
            wire::Call { function: symbol as u32, site: line, stream: 1, ..Default::default() };
        let mut call = Call::new(Origin { process: 0, thread: self.thread }, &sent, 0).unwrap();
        (call.start, call.end) = (self.now, self.now + time / 1e6);
        adjust(&mut call);
        self.now = call.end + call.watched_after;
        self.waited += self.analysis.add(&call);
    }

    fn launch(&mut self, line: u64) {
        self.call(cuLaunchKernel, line, 4.0, |_| {});
    }

    /// Launches, 10 µs apart, of which a few are sampled. `kernel` is `None` for a GPU that is behind.
    fn launches(&mut self, line: u64, count: usize, kernel: Option<f64>) {
        for index in 0..count {
            self.pause(6.0);
            self.call(cuLaunchKernel, line, 4.0, |call| {
                if index % 20 == 10 {
                    (call.is_sample, call.had_backlog) = (true, Some(kernel.is_none()));
                    call.watched_after = kernel.map_or(0.0, |kernel| (5.0 + kernel) / 1e6);
                }
            });
        }
    }

    fn upload(&mut self, line: u64, address: u64, bytes: u64, queued: f64, own: f64) {
        self.call(cuMemcpyHtoDAsync_v2, line, queued + own, |call| {
            (call.from, call.to) = (Memory::Pageable, Memory::Device);
            (call.object, call.bytes) = (address, bytes);
            call.queued = (bytes >= 4 * MIB).then_some(queued / 1e6);
        });
    }

    fn wait(&mut self, line: u64, time: f64) {
        self.call(cuStreamSynchronize, line, time, |_| {});
    }

    fn on(&mut self, symbol: Symbol, line: u64, time: f64, object: u64) {
        self.call(symbol, line, time, |call| call.object = object);
    }

    fn verdict(self) -> Verdict {
        let mut sites = Sites::default();
        for line in 1..200 {
            let head = wire::Frame {
                number: line,
                kind: frame::PYTHON,
                file_length: 0,
                function_length: 0,
            };
            sites.define(line, head.bytes());
        }
        let (kernels, processes) = (&Kernels::default(), &Processes::default());
        self.analysis.finish(self.now, Names { sites: &mut sites, kernels, processes })
    }

    /// Each finding's id, line, and saving in milliseconds.
    fn findings(self) -> Vec<(&'static str, u64, Option<u64>)> {
        let brief = |it: Finding| {
            assert!(it.saving_seconds <= Some(it.seconds + ROUNDING), "{it:?}");
            let saving = it.saving_seconds.map(|saving| (saving * 1e3).round() as u64);
            (it.id, it.site.unwrap().line.unwrap(), saving)
        };
        self.verdict().findings.into_iter().map(brief).collect()
    }
}

fn looped(times: u64, mut step: impl FnMut(&mut Program, u64)) -> Program {
    let mut program = Program::new();
    (0..times).for_each(|index| step(&mut program, index));
    program
}

#[test]
fn a_pageable_copy_saves_its_own_time_and_not_its_wait() {
    let program = looped(10, |it, _| {
        it.launch(1);
        it.upload(2, 0x100, 50 * MIB, 30_000.0, 11_000.0);
        it.upload(3, 0x200, 50 * MIB, 0.0, 21_000.0);
    });
    assert!((program.waited - 0.3).abs() < 1e-6);
    assert_eq!(
        program.findings(),
        [("pageable-copy", 3, Some(200)), ("pageable-copy", 2, Some(100))]
    );
}

#[test]
fn a_copy_beside_another_streams_work_loses_nothing() {
    let program = looped(10, |it, _| {
        it.upload(2, 0x100, 50 * MIB, 0.0, 11_000.0);
        it.call(cuLaunchKernel, 1, 4.0, |call| (call.stream, call.had_backlog) = (9, Some(true)));
    });
    assert_eq!(program.findings(), []);
}

#[test]
fn loading_and_saving_weights_are_no_findings_but_are_mentioned() {
    let program = || {
        let mut program = looped(100, |it, index| {
            it.on(cuMemAlloc_v2, 1, 500.0, index);
            it.upload(1, index, 50 * MIB, 0.0, 11_000.0);
            it.wait(1, 40.0);
        });
        program.launches(2, 1000, None);
        program.wait(3, 500_000.0);
        (0..100).for_each(|index| program.upload(4, index, 50 * MIB, 0.0, 11_000.0));
        (0..100).for_each(|index| program.on(cuMemFree_v2, 5, 500.0, index));
        program
    };
    assert_eq!(program().findings(), []);
    assert!(program().verdict().notes[0].contains("took 2.00 s longer"));
}

#[test]
fn launches_lose_the_time_in_which_the_gpu_is_idle() {
    let findings = |kernel| looped(1, |it, _| it.launches(1, 10_000, kernel)).findings();
    assert_eq!(findings(Some(1.0)), [("small-launches", 1, Some(90))]);
    assert_eq!(findings(Some(7.0)), [("small-launches", 1, Some(30))]);
    assert_eq!(findings(Some(10.0)), []);
    assert_eq!(findings(None), []);
}

#[test]
fn the_small_launches_of_many_lines_are_one_finding() {
    let program =
        looped(150, |it, line| it.launches(line + 1, 100 + (line == 6) as usize, Some(1.0)));
    assert_eq!(program.findings(), [("small-launches", 7, Some(135))]);
}

#[test]
fn a_wait_loses_the_lesser_of_itself_and_the_idle_time_after_it() {
    let findings = |wait, pause| {
        let step = |it: &mut Program, _| {
            it.pause(pause);
            it.launch(1);
            it.wait(2, wait);
        };
        looped(11, step).findings()
    };
    assert_eq!(findings(50_000.0, 2000.0), [("wait-in-loop", 2, Some(20))]);
    assert_eq!(findings(3000.0, 20_000.0), [("wait-in-loop", 2, Some(30))]);
    assert_eq!(findings(50_000.0, 20.0), [], "the GPU's real work is no loss");
    assert_eq!(findings(500.0, 10.0), [], "nor is the round trip of one wait for each step");
}

#[test]
fn waiting_for_the_step_before_loses_nothing() {
    let program = looped(20, |it, index| {
        it.pause(2000.0);
        it.launch(1);
        it.on(cuEventRecord, 1, 1.0, index % 2);
        it.on(cuEventSynchronize, 2, 5000.0, (index + 1) % 2);
    });
    assert_eq!(program.findings(), []);
}

#[test]
fn what_a_line_does_only_in_its_first_steps_is_warm_up() {
    let findings = |steps_that_tune| {
        let step = |it: &mut Program, index| {
            it.launches(1, 20, None);
            if index < steps_that_tune {
                it.wait(1, 5000.0);
                it.pause(5000.0);
            }
        };
        looped(100, step).findings()
    };
    assert_eq!(findings(10), []);
    assert_eq!(findings(100), [("wait-in-loop", 1, Some(495))]);
}

#[test]
fn small_copies_take_their_waits_with_them() {
    let program = looped(10_001, |it, index| {
        it.pause(5.0);
        it.upload(1, index % 100, 32, 0.0, 3.0);
        it.wait(1, 4.0);
    });
    assert_eq!(program.findings(), [("small-copies", 1, Some(120))]);
}

#[test]
fn a_free_loses_its_own_time_and_not_its_wait() {
    let program = looped(10, |it, _| {
        it.on(cuMemAlloc_v2, 1, 1000.0, 0x100);
        it.launch(2);
        it.call(cuMemFree_v2, 3, 50_000.0, |call| {
            (call.object, call.entered_kernel) = (0x100, Some(call.end - 0.002));
        });
    });
    assert!((program.waited - 0.48).abs() < 1e-3);
    assert_eq!(program.findings(), [("allocate-in-loop", 1, Some(30))]);
}

#[test]
fn pinning_is_a_loss_unless_it_fills_a_cache_or_the_gpu_is_busy() {
    let program = |steps_that_pin, had_backlog| {
        looped(100, |it, index| {
            if index < steps_that_pin {
                it.on(cuMemHostAlloc, 1, 5000.0, index);
            }
            it.call(cuLaunchKernel, 2, 4.0, |call| call.had_backlog = Some(had_backlog));
        })
    };
    assert_eq!(program(100, false).findings(), [("pin-in-loop", 1, Some(500))]);
    assert_eq!(program(100, true).findings(), []);
    assert_eq!(program(16, false).findings(), []);
    assert!(program(16, false).verdict().pinned_only_to_warm_up);
}

#[test]
fn the_legacy_stream_holds_up_only_blocking_streams() {
    let findings = |are_non_blocking, bytes| {
        let mut program = Program::new();
        for stream in [10, 11] {
            program.call(cuStreamCreate, 1, 1.0, |call| {
                (call.object, call.makes_non_blocking_stream) = (stream, are_non_blocking);
            });
        }
        for piece in 0..100 {
            program.call(cuMemcpyHtoDAsync_v2, 2, 1.0, |call| {
                (call.from, call.to) = (Memory::Pinned, Memory::Device);
                (call.stream, call.bytes) = (10 + piece % 2, bytes);
            });
            program.call(cuLaunchKernel, 3, 1.0, |call| call.had_backlog = Some(true));
            if piece % 10 == 9 {
                program.call(cuCtxSynchronize, 4, 30_000.0, |call| call.stream = 0);
            }
        }
        program.findings()
    };
    assert_eq!(findings(false, 50 * MIB), [("legacy-stream", 3, Some(90))]);
    assert_eq!(findings(false, MIB), [("legacy-stream", 3, None)]);
    assert_eq!(findings(true, 50 * MIB), []);
}

#[test]
fn faults_on_managed_memory_are_found_and_the_wait_before_them_is_not() {
    let mut program = Program::new();
    program.on(cuMemAllocManaged, 1, 100.0, 0x100);
    for _ in 0..10 {
        program.pause(20_000.0);
        program.call(cuLaunchKernel, 2, 4.0, |call| call.managed_faults = 200);
        program.wait(3, 10_000.0);
    }
    assert_eq!(program.findings(), [("managed-faults", 2, None)]);
}

#[test]
fn endless_sites_and_processes_are_counted_and_take_no_more_room() {
    let mut program = looped(20_000, |it, index| it.on(cuMemAlloc_v2, 1000 + index, 1.0, index));
    for process in 1..1000 {
        program.call(cuLaunchKernel, 1, 4.0, |call| call.origin.process = process);
    }
    assert_eq!(program.analysis.processes.len(), MOST_PROCESSES);
    assert!(program.verdict().notes[0].contains("too many sites"));
}
