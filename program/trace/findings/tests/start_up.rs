//! Start-up, and the loops that look most like it.

use super::*;

/// Loses 1 ms.
fn upload(program: &mut Program, line: u64, address: u64) {
    program.upload(line, address, 4 * MIB, 0.0, 1085.0);
}

fn pin(program: &mut Program, address: u64) {
    program.on(cuMemHostAlloc, 1, 5000.0, address);
}

fn then_work(mut program: Program, launches: u64) -> Program {
    for _ in 0..launches {
        program.launch(9);
        program.pause(3000.0);
    }
    program.wait(9, 5.0);
    program
}

#[test]
fn weights_are_loaded_however_little_work_follows() {
    for (launches, casts) in [(1, false), (3, false), (3, true), (20, true), (100, true)] {
        let step = |it: &mut Program, index| {
            it.on(cuMemAlloc_v2, 1, 1.0, index);
            upload(it, 1, index);
            if casts {
                it.wait(1, 60.0);
                it.pause(60.0);
                it.launch(2);
            }
        };
        let verdict = then_work(looped(60, step), launches).verdict();
        assert!(verdict.findings.is_empty(), "{launches}, {casts}: {:?}", verdict.findings);
        assert!(verdict.notes[0].starts_with("Outside any loop"));
    }
}

#[test]
fn so_are_those_of_several_lines_small_ones_and_those_that_are_pinned_first() {
    let step = |it: &mut Program, index| {
        pin(it, index);
        for line in 2..5 {
            upload(it, line, 3 * index + line);
            it.launch(5);
        }
    };
    assert_eq!(then_work(looped(30, step), 20).findings(), []);
    let small = looped(500, |it, index| it.upload(1, index, 32, 0.0, 10.0));
    assert_eq!(then_work(small, 3).findings(), []);
}

#[test]
fn loading_may_be_followed_by_copies_alone() {
    let mut program = looped(60, |it, index| upload(it, 1, index));
    (0..70).for_each(|_| upload(&mut program, 2, 0x100));
    assert_eq!(program.findings(), [("pageable-copy", 2, Some(70))]);
}

#[test]
fn a_loop_of_uploads_needs_no_launches() {
    for (stride, launch_every, sums_up) in
        [(0, 99, false), (0, 99, true), (1, 99, false), (1, 20, true), (1, 1, false), (1, 1, true)]
    {
        let mut program = looped(60, |it, index| {
            upload(it, 1, stride * index);
            if (index + 1) % launch_every == 0 {
                it.launch(2);
            }
        });
        if sums_up {
            program.launch(3);
        }
        program.wait(4, 20.0);
        assert_eq!(program.findings(), [("pageable-copy", 1, Some(60))], "{stride} {launch_every}");
    }
}

#[test]
fn buffers_that_are_freed_or_worked_on_are_not_loaded() {
    let freed = looped(60, |it, index| {
        upload(it, 1, index);
        it.launch(2);
        it.on(cuMemFree_v2, 3, 1.0, index);
    });
    let worked_on = looped(60, |it, index| {
        upload(it, 1, index);
        (2..5).for_each(|line| it.launch(line));
    });
    for program in [freed, worked_on] {
        assert_eq!(then_work(program, 20).findings(), [("pageable-copy", 1, Some(60))]);
    }
}

#[test]
fn a_few_buffers_pinned_in_one_go_are_no_loop() {
    assert_eq!(looped(16, pin).findings(), []);
    assert_eq!(then_work(looped(16, pin), 3).findings(), []);
}

#[test]
fn a_loop_that_pins_needs_no_launches() {
    let rests: [fn(&mut Program, u64); 4] = [
        |it, index| it.on(cuMemFreeHost, 2, 0.0, index),
        |it, _| it.pause(5000.0),
        |it, _| it.launch(2),
        |it, _| it.call(cuMemcpyHtoDAsync_v2, 2, 4.0, |call| call.bytes = MIB),
    ];
    for rest in rests {
        let program = looped(16, |it, index| {
            pin(it, index);
            rest(it, index);
        });
        assert_eq!(program.findings(), [("pin-in-loop", 1, Some(80))]);
    }
    assert_eq!(looped(40, pin).findings(), [("pin-in-loop", 1, Some(200))]);
}

#[test]
fn one_burst_of_launches_before_the_work_is_no_loop() {
    let findings = |bursts, launches, later| {
        let step = |it: &mut Program, _| {
            it.launches(1, launches, Some(1.0));
            it.wait(2, 5.0);
        };
        then_work(looped(bursts, step), later).findings()
    };
    assert_eq!(findings(1, 3000, 100), []);
    assert_eq!(findings(1, 3000, 0), [("small-launches", 1, Some(27))]);
    assert_eq!(findings(1, 3000, 5), [("small-launches", 1, Some(27))]);
    assert_eq!(findings(3, 1000, 100), [("small-launches", 1, Some(27))]);
    assert_eq!(findings(1, 20_000, 300), [("small-launches", 1, Some(180))]);
}

#[test]
fn steps_of_launches_need_no_wait_to_be_a_loop() {
    let program = looped(30, |it, _| {
        it.launches(1, 100, Some(1.0));
        it.pause(500.0);
    });
    assert_eq!(then_work(program, 100).findings()[0].0, "small-launches");
}

/// The shape of the programs in `tests/trace/flawed`, with an upload that never comes back.
#[test]
fn each_flaw_of_a_step_is_found_and_none_once_they_are_mended() {
    let flawed = looped(20, |it, index| {
        it.upload(1, index, 50 * MIB, 0.0, 11_005.0);
        it.launches(2, 3000, Some(1.0));
        (0..400).for_each(|piece| it.upload(3, piece, 32, 0.0, 10.0));
        it.on(cuMemAlloc_v2, 4, 2000.0, 0x100);
        it.on(cuMemHostAlloc, 5, 6000.0, 0x200);
        it.on(cuMemFree_v2, 6, 5.0, 0x100);
        it.on(cuMemFreeHost, 6, 5.0, 0x200);
    });
    let expected = [
        ("small-launches", 2, Some(540)),
        ("pageable-copy", 1, Some(200)),
        ("pin-in-loop", 5, Some(120)),
        ("small-copies", 3, Some(80)),
        ("allocate-in-loop", 4, Some(40)),
    ];
    assert_eq!(flawed.findings(), expected);

    let mut mended = looped(3, pin);
    for _ in 0..20 {
        mended.call(cuGraphLaunch, 2, 10.0, |_| {});
        mended.wait(3, 5000.0);
    }
    assert_eq!(mended.findings(), []);
}
