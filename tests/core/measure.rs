//! The public harness: its clocks, its turns and its rotation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::sleep;
use std::time::{Duration, Instant};

use doorbell::driver::{Attribute, Grid};
use doorbell::measure::{Clock, GpuBencher, Rotation, Summary, TimeSample, Timer, Turns};

use crate::support::{every_gpu, gpu, ptx};
use crate::{assert_fails, read};

fn exactly(samples: usize) -> Turns {
    Turns::default().samples(samples, samples)
}

#[test]
fn every_clock_runs_the_work_once_and_waits_for_it() {
    for gpu in every_gpu() {
        let (timer, buffer) = (Timer::new(&gpu.stream().unwrap()), gpu.alloc::<u8>(64).unwrap());
        let mut back = gpu.pinned::<u8>(64).unwrap();
        for (clock, value) in [(Clock::Submit, 1), (Clock::Gpu, 2), (Clock::RoundTrip, 3)] {
            timer
                .time(clock, |q| q.fill(&buffer, value).and(q.download(&buffer, &mut back)))
                .unwrap();
            assert_eq!(back[..], [value; 64]);
        }
    }
}

/// The closure takes `CPU` to submit a kernel that spins for `GPU`. Only the order of the medians is
/// checked, and the bounds that sleeping and spinning guarantee.
#[test]
fn each_clock_covers_its_own_part() {
    const CPU: Duration = Duration::from_millis(20);
    const GPU: Duration = Duration::from_millis(60);
    let gpu = gpu();
    let spin = gpu.load_ptx(ptx::MEASURE).unwrap().kernel("gate").unwrap();
    let (timer, never) = (Timer::new(&gpu.stream().unwrap()), gpu.alloc::<u32>(2).unwrap());
    let found = exactly(5).run(&[Clock::Submit, Clock::Gpu, Clock::RoundTrip], |&clock| {
        timer.time(clock, |q| {
            sleep(CPU);
            let args = (never.slice(..1)?, never.slice(1..)?, 1u32, GPU.as_nanos() as u64);
            q.fill(&never, 0).and_then(|()| unsafe { q.launch(&spin, Grid::ONE, args) })
        })
    });
    let [submit, on_gpu, whole] = &found.unwrap()[..] else { panic!("three clocks") };
    assert!(submit.median >= CPU.as_secs_f64() && on_gpu.median >= 0.99 * GPU.as_secs_f64());
    assert!(whole.median >= 0.99 * (CPU + GPU).as_secs_f64());
    assert!(submit.median < on_gpu.median && on_gpu.low < whole.low, "{submit} {on_gpu} {whole}");
}

#[test]
fn work_that_waits_behind_the_gate_gives_a_void_sample_and_no_hang() {
    let gpu = gpu();
    let stream = gpu.stream().unwrap();
    let timer = Timer::new(&stream).deadline(Duration::from_millis(5));
    assert_eq!(timer.time(Clock::Gpu, |_| stream.wait()).unwrap(), TimeSample::VOID);
    let found = exactly(3).run(&[()], |()| timer.time(Clock::Gpu, |_| stream.wait()));
    assert_fails(found, "most samples were void");
}

#[test]
fn a_panic_or_an_error_opens_the_gate_and_waits() {
    let gpu = gpu();
    let (timer, buffer) = (Timer::new(&gpu.stream().unwrap()), gpu.alloc::<u8>(1).unwrap());
    let panicking =
        || timer.time(Clock::Gpu, |q| q.fill(&buffer, 7).map(|()| panic!("on purpose")));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!(read(&buffer), [7]);
    let failing = timer.time(Clock::Gpu, |q| q.fill(&buffer, 8).and(buffer.slice(..2).map(drop)));
    assert_fails(failing, "not within");
    assert_eq!(read(&buffer), [8]);
}

#[test]
fn a_sample_in_which_the_thread_lost_its_cpu_is_disturbed() {
    let gpu = gpu();
    let timer = Timer::new(&gpu.stream().unwrap());
    let spin = || {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(100) {}
    };
    // The rival inherits this thread's one CPU.
    doorbell_host::keep_thread_on(&[unsafe { libc::sched_getcpu() } as usize]).unwrap();
    std::thread::scope(|threads| {
        let crowded = |_: doorbell::measure::TimedQueue| {
            threads.spawn(spin);
            spin();
            Ok(())
        };
        assert!(timer.time(Clock::Submit, crowded).unwrap().is_disturbed());
    });
}

/// Runs turns on variants whose n-th run, from 1, gives `sample(variant, n)`.
fn scripted(turns: Turns, sample: impl Fn(usize, f64) -> TimeSample) -> (Vec<Summary>, Vec<usize>) {
    let (mut runs, mut order) = ([0.0; 2], Vec::new());
    let found = turns.run(&[0, 1], |&variant| {
        runs[variant] += 1.0;
        order.push(variant);
        Ok::<_, doorbell::Error>(sample(variant, runs[variant]))
    });
    (found.unwrap(), order)
}

#[test]
fn the_warm_up_and_spoiled_samples_are_left_out() {
    let (found, _) = scripted(exactly(3), |variant, run| match (variant, run) {
        (0, 2.0) => TimeSample::VOID,
        (1, 3.0) => TimeSample::from_seconds(99.0).disturbed_if(true),
        _ => TimeSample::from_seconds(run),
    });
    assert_eq!(
        (&found[0].samples[..], &found[1].samples[..]),
        (&[3., 4., 5.][..], &[2., 4., 5.][..])
    );
    assert!(found.iter().all(|summary| summary.left_out == 1 && !summary.disturbed));
}

#[test]
fn on_a_machine_that_is_always_busy_the_summary_says_so() {
    let (found, _) = scripted(exactly(3), |variant, run| {
        TimeSample::from_seconds(run).disturbed_if(variant == 1)
    });
    assert_eq!((found[0].disturbed, found[1].disturbed, found[1].median), (false, true, 3.0));
    assert_eq!(found[1].to_string(), "3.00 s (2.20 s to 3.80 s, 3 samples, disturbed)");
}

#[test]
fn each_turn_has_every_variant_in_a_changing_order() {
    let (_, order) = scripted(exactly(20), |_, run| TimeSample::from_seconds(run));
    let turns = || order.chunks(2).skip(1);
    assert!(order.len() == 42 && turns().all(|turn| turn[0] != turn[1]));
    assert!(turns().any(|turn| turn[0] == 0) && turns().any(|turn| turn[0] == 1));
}

#[test]
fn a_summary_has_the_median_and_percentiles() {
    let found = Summary::of((1..=11).rev().map(f64::from).chain([f64::NAN])).unwrap();
    assert_eq!((found.low, found.median, found.high, found.samples.len()), (2.0, 6.0, 10.0, 11));
    assert_eq!(Summary::of([]), None);
    assert_eq!(TimeSample::from_seconds(6.0).per(3).seconds(), Some(2.0));
    assert_eq!(TimeSample::from_seconds(6.0).per(0), TimeSample::VOID);
}

#[test]
fn a_piece_comes_round_only_after_the_caches_have_lost_it() {
    let gpu = gpu();
    let cache = gpu.device().attribute(Attribute::L2_CACHE_SIZE).unwrap() as usize;
    for len in [1000, 1 << 20, 1 << 30] {
        let mut cold = Rotation::past_caches::<f32>(&gpu, len).unwrap();
        let (first, buffer_len) = (cold.next_piece(len), cold.buffer_len());
        let between = Vec::from_iter(
            std::iter::repeat_with(|| cold.next_piece(len)).take_while(|piece| *piece != first),
        );
        assert!(between.iter().all(|piece| piece.start >= len && piece.end <= buffer_len));
        assert!(between.len() * len * 4 > cache, "{len}");
    }
}

#[test]
fn criterion_is_given_the_median_of_the_clean_samples() {
    let folder = tempfile::tempdir().unwrap();
    let short = Duration::from_millis(5);
    let mut criterion = criterion::Criterion::default()
        .output_directory(folder.path())
        .without_plots()
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(short)
        .measurement_time(short);
    let samples = [TimeSample::VOID, TimeSample::from_seconds(9.0).disturbed_if(true)];
    let mut samples = samples.into_iter().chain([TimeSample::from_seconds(3e-6); 2]).cycle();
    criterion.bench_function("x", |b| b.iter_samples(|| samples.next().ok_or("none")));
    let saved = std::fs::read(folder.path().join("x/new/estimates.json")).unwrap();
    let saved: serde_json::Value = serde_json::from_slice(&saved).unwrap();
    assert!((saved["median"]["point_estimate"].as_f64().unwrap() - 3000.0).abs() < 1.0, "{saved}");
}
