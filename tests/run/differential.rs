//! Random calls give the same bytes and the same codes, helped or not.

use crate::support::profile::DISCRETE;
use crate::workshop::{Helped, Workshop};

/// Each set of options has a seed of its own.
fn compare(threads: u32, steps: u32, options: &[&str]) -> Vec<Helped> {
    let workshop = Workshop::for_any_gpu("random");
    let one = |(seed, options): (u32, &&str)| {
        let program = format!("./random {seed} {threads} {steps}");
        let (plain, helped) = (workshop.plain(&program), workshop.helped(options, &program));
        for (line, (plain, helped)) in plain.lines().zip(helped.output.lines()).enumerate() {
            assert_eq!(plain, helped, "line {line} of {program}, with {options}");
        }
        assert_eq!(plain.len(), helped.output.len());
        println!("{options}: {}", helped.summary);
        helped
    };
    (threads * 100..).zip(options).map(one).collect()
}

const OPTIONS: [&str; 4] = [
    "--threshold 0 --memcpy",
    "--threshold 0 --pinned 1M --threads 3",
    "--threshold 0 --memcpy --verify",
    "",
];

#[test]
fn one_thread_sees_no_difference() {
    let runs = compare(1, 400, &OPTIONS);
    for run in &runs[..3] {
        let [uploads, downloads, pins, _] = run.all_taken();
        assert!(uploads > 40 && downloads > 40 && pins > 2, "{}", run.summary);
        for reason in ["capture", "managed", "pinned", "partly-pinned", "bad-arguments"] {
            assert!(run.passed(reason) > 0, "no {reason} in {}", run.summary);
        }
    }
    assert!(runs.iter().any(|run| run.taken("memcpy") > 0));
    assert!(runs[2].summary["verified"]["calls"].as_u64() > Some(80));
}

#[test]
fn many_threads_see_no_difference() {
    for run in &compare(4, 120, &OPTIONS)[..3] {
        assert!(run.taken("upload") > 0 && run.taken("download") > 0, "{}", run.summary);
    }
}

#[test]
fn a_piece_that_goes_missing_shows() {
    let (workshop, program) = (Workshop::for_fake(DISCRETE, "random"), "./random 1 1 60");
    let mut command = workshop.command("--threshold 0", program);
    // Code 0 is success, for a call that does nothing.
    command.env("FAKE_CUDA_FAIL", "cuMemcpyDtoHAsync 3 1 0");
    assert_ne!(workshop.finish(&mut command).output, workshop.plain(program));
}
