//! Threads that run side by side, take turns, or work in the background.

use super::*;

/// Loses 10 ms.
fn upload(program: &mut Program, thread: u32) {
    program.thread = thread;
    program.upload(1, 0x100, 50 * MIB, 0.0, 11_005.0);
}

/// Makes a call on each thread, all at the same time.
fn abreast(program: &mut Program, threads: &[u32], call: impl Fn(&mut Program, u32)) {
    let start = program.now;
    for &thread in threads {
        (program.now, program.thread) = (start, thread);
        call(program, thread);
    }
}

/// The one finding's saving in milliseconds, and whether it is said to be an upper bound.
fn saving(program: Program) -> (f64, bool) {
    let [finding] = &program.verdict().findings[..] else { panic!("not one finding") };
    assert_eq!(finding.is_upper_bound, finding.cause.contains("upper bound"));
    ((finding.saving_seconds.unwrap() * 1e3).round(), finding.is_upper_bound)
}

#[test]
fn time_that_threads_lose_side_by_side_is_saved_once() {
    assert_eq!(saving(looped(10, |it, _| abreast(it, &[1, 2], upload))), (100.0, true));
    assert_eq!(saving(looped(10, |it, _| abreast(it, &[0, 1, 2, 3], upload))), (100.0, true));
    let new_threads = |it: &mut Program, step| {
        abreast(it, &[2 * step as u32 + 1, 2 * step as u32 + 2], upload);
    };
    assert_eq!(saving(looped(100, new_threads)), (1000.0, true));
}

#[test]
fn so_is_that_of_threads_which_are_out_of_step() {
    let program = looped(1000, |it, _| {
        upload(it, 1);
        it.pause(-3000.0);
        upload(it, 2);
    });
    let (saving, _) = saving(program);
    assert!((10_000.0..10_020.0).contains(&saving), "{saving}");
}

#[test]
fn so_is_that_of_their_launches() {
    let launch = |it: &mut Program, _| it.call(cuLaunchKernel, 1, 10.0, |_| {});
    let (saving, _) = saving(looped(10_000, |it, _| abreast(it, &[0, 1], launch)));
    assert!((80.0..=100.0).contains(&saving), "{saving}");
}

#[test]
fn threads_that_take_turns_lose_the_sum() {
    assert_eq!(saving(looped(20, |it, step| upload(it, step as u32 % 4))), (200.0, true));
}

#[test]
fn a_backward_pass_on_its_own_thread_loses_all_of_its_time() {
    let findings = |backward_line| {
        looped(20, |it, _| {
            for (thread, line, launches) in [(0, 1, 100), (1, backward_line, 400)] {
                it.thread = thread;
                it.launches(line, launches, Some(1.0));
            }
        })
    };
    assert_eq!(saving(findings(1)), (90.0, false));
    let expected = [("small-launches", 2, Some(72)), ("small-launches", 1, Some(18))];
    assert_eq!(findings(2).findings(), expected);
}

#[test]
fn what_another_thread_may_hide_is_an_upper_bound() {
    for (uploader, launcher, is_upper_bound) in
        [(0, 0, false), (1, 0, true), (1, 1, true), (0, 1, true)]
    {
        let program = looped(10, |it, _| {
            upload(it, uploader);
            it.thread = launcher;
            it.launch(2);
        });
        assert_eq!(saving(program), (100.0, is_upper_bound), "{uploader}, {launcher}");
    }
}
