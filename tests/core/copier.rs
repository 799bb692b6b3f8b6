use std::time::Duration;

use doorbell::driver::Until;
use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN};
use doorbell::transfer::CopierOptions;
use doorbell::{Copier, Error, Gpu};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{MIB, assert_fails, is_own_process, read, small_copier};

/// Checks each direction apart, and that neither touches a byte outside its range.
fn round_trip(copier: &Copier, gpu: &Gpu, data: &[u8], offset: usize) {
    let (stream, range) = (gpu.stream().unwrap(), offset..offset + data.len());
    let on_gpu = gpu.alloc::<u8>(range.end + 64).unwrap();
    gpu.scope(|s| s.queue(&stream).fill(&on_gpu, 0xee)).unwrap();
    let mut expected = vec![0xee; on_gpu.len()];
    let mut back = expected.clone();
    expected[range.clone()].copy_from_slice(data);
    copier.upload(&stream, data, on_gpu.slice(range.clone()).unwrap()).unwrap();
    assert!(read(&on_gpu) == expected, "upload of {range:?}");
    copier
        .download(&stream, on_gpu.slice(range.clone()).unwrap(), &mut back[range.clone()])
        .unwrap();
    assert!(back == expected, "download of {range:?}");
}

#[test]
fn any_length_alignment_ring_and_thread_count() {
    let (gpu, data) = (gpu(), random_bytes(8 * MIB, 6));
    let length = prop_oneof![0..100usize, MIB - 70..MIB + 70, 0..7 * MIB];
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let cases = (length, 0..130usize, 0..130usize, MIB..5 * MIB, 2..5usize);
    TestRunner::new(config)
        .run(&cases, |(len, skip, offset, pinned, threads)| {
            let copier = Copier::with_options(
                &gpu,
                CopierOptions::default().pinned_bytes(pinned).threads(threads),
            )
            .unwrap();
            round_trip(&copier, &gpu, &data[skip..skip + len], offset);
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_default_ring_wraps() {
    let gpu = gpu();
    round_trip(&Copier::new(&gpu).unwrap(), &gpu, &random_bytes(MIB + 1, 7).repeat(70), 3);
}

#[test]
fn only_a_gpu_behind_a_link_is_staged_for() {
    for gpu in every_gpu() {
        let copier = small_copier(&gpu);
        round_trip(&copier, &gpu, &random_bytes(2 * MIB, 8), 0);
        if let Some(fake) = &gpu.fake {
            assert_eq!(
                (copier.threads(), fake.pinned_bytes()),
                if fake.profile.integrated { (0, 0) } else { (3, MIB) }
            );
        }
    }
}

#[test]
fn small_and_pinned_copies_are_one_driver_copy() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc::<u8>(4 * MIB).unwrap());
    let copies = |from: &[u8]| {
        let calls =
            gpu.fake.as_ref().unwrap().calls(|| {
                copier.upload(&stream, from, on_gpu.slice(..from.len()).unwrap()).unwrap()
            });
        calls.iter().filter(|call| call.contains("Memcpy")).count()
    };
    assert_eq!((copies(&[1; 4096]), copies(&gpu.pinned(4 * MIB).unwrap())), (1, 1));
    assert!(copies(&vec![1; 4 * MIB]) >= 16);
}

#[test]
fn it_comes_after_the_work_in_the_callers_stream() {
    let gpu = gpu();
    let (copier, stream, on_gpu, go) = (
        small_copier(&gpu),
        gpu.stream().unwrap(),
        gpu.alloc::<u8>(2 * MIB).unwrap(),
        gpu.signal().unwrap(),
    );
    let mut host = vec![9; 2 * MIB];
    for turn in [1, 2] {
        std::thread::scope(|threads| {
            threads.spawn(|| (std::thread::sleep(Duration::from_millis(50)), go.store(turn)));
            gpu.scope(|s| {
                unsafe { s.queue(&stream).wait_value(&go, Until::Equal(turn)) }
                    .and(s.queue(&stream).fill(&on_gpu, turn as u8))?;
                if turn == 1 {
                    copier.download(&stream, &on_gpu, &mut host)
                } else {
                    copier.upload(&stream, &host, &on_gpu)
                }
            })
            .unwrap();
        });
        assert!(host == vec![1; 2 * MIB] && read(&on_gpu) == host, "{turn}");
    }
}

#[test]
fn threads_share_one_copier_within_its_pinned_bound() {
    let gpu = gpu();
    let copier = small_copier(&gpu);
    std::thread::scope(|threads| {
        for seed in 0..6 {
            let (copier, gpu, data) = (&copier, &*gpu, random_bytes(3 * MIB + seed, seed as u64));
            threads.spawn(move || (0..4).for_each(|offset| round_trip(copier, gpu, &data, offset)));
        }
    });
    assert!(gpu.fake.iter().all(|fake| fake.pinned_bytes() <= 2 * MIB));
}

#[test]
fn bad_arguments_are_refused() {
    let gpu = TestGpu::fake(profile::TWO_GPUS);
    let other = gpu.driver().device(1).unwrap().open().unwrap();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc::<u8>(2).unwrap());
    assert_fails(copier.upload(&stream, &vec![0; 2 * MIB], &on_gpu), "destination 2");
    assert_fails(copier.download(&stream, &on_gpu, &mut []), "source has 2");
    assert_fails(
        copier.upload(&other.stream().unwrap(), &[0; 2], &on_gpu),
        "stream belongs to another GPU",
    );
    assert_fails(copier.upload(&stream, &[0u8; 2], &other.alloc(2).unwrap()), "another GPU");
    assert_fails(
        Copier::with_options(&gpu, CopierOptions::default().threads(0)),
        "1 to 256 threads",
    );
    assert_fails(
        Copier::with_options(&gpu, CopierOptions::default().pinned_bytes(100)),
        "at least 1 MiB",
    );
    assert!(Copier::with_options(&gpu, CopierOptions::default().pinned_bytes(usize::MAX)).is_err());
}

#[test]
fn a_failure_in_the_middle_leaves_nothing_in_flight() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, copier, stream) =
        (gpu.fake.as_ref().unwrap(), small_copier(&gpu), gpu.stream().unwrap());
    let (on_gpu, mut data) = (gpu.alloc::<u8>(4 * MIB).unwrap(), random_bytes(4 * MIB, 9));
    for (call, skip) in [
        ("Memcpy", 0),
        ("Memcpy", 9),
        ("cuEventRecord", 5),
        ("cuEventQuery", 7),
        ("cuStreamSynchronize", 1),
    ] {
        fake.fail(call, skip, 1, CUDA_ERROR_UNKNOWN);
        assert_fails(copier.upload(&stream, &data, &on_gpu), call);
        fake.fail(call, skip, 1, CUDA_ERROR_UNKNOWN);
        assert_fails(copier.download(&stream, &on_gpu, &mut data.clone()), call);
        assert_eq!(fake.pending(), 0);
        round_trip(&copier, &gpu, &data, 0);
    }
    fake.fail("Memcpy", 3, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_fails(copier.download(&stream, &on_gpu, &mut data), "The context is dead");
}

#[test]
fn fresh_pages_are_filled_exactly_at_any_alignment_and_with_any_threads() {
    let (gpu, data) = (gpu(), random_bytes(MIB + 1, 23).repeat(33));
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u8>(data.len()).unwrap());
    stream.upload_sync(&data, &on_gpu).unwrap();
    for (threads, skip) in [(1, 16), (3, 0), (3, MIB + 4097)] {
        let options = CopierOptions::default().pinned_bytes(32 * MIB).threads(threads);
        let copier = Copier::with_options(&gpu, options).unwrap();
        let mut pages = memmap2::MmapMut::map_anon(skip + data.len() + 100).unwrap();
        copier.download(&stream, &on_gpu, &mut pages[skip..][..data.len()]).unwrap();
        let (before, (found, after)) = (&pages[..skip], pages[skip..].split_at(data.len()));
        assert!(found == data && before.iter().chain(after).all(|&byte| byte == 0));
        let modes = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        if cfg!(target_arch = "x86_64") && modes.is_ok() {
            assert!(mapping_flags(found).contains(" hg"), "no huge pages were asked for");
        }
    }
    let mut warm = memmap2::MmapMut::map_anon(data.len()).unwrap();
    warm.fill(1);
    small_copier(&gpu).download(&stream, &on_gpu, &mut warm).unwrap();
    assert!(warm[..] == data && !mapping_flags(&warm).contains(" hg"));
}

/// The VmFlags of the mapping that `memory` is in.
fn mapping_flags(memory: &[u8]) -> String {
    let holds = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|bound| usize::from_str_radix(bound, 16).ok());
        Some((start?..end?).contains(&memory.as_ptr().addr()))
    };
    let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let mut lines = smaps.lines().skip_while(|line| holds(line) != Some(true));
    lines.find(|line| line.starts_with("VmFlags")).unwrap_or_default().into()
}

#[test]
fn with_no_free_core_a_short_copy_is_the_drivers_and_a_long_one_is_staged() {
    if !is_own_process() {
        return;
    }
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (copier, stream) = (Copier::new(&gpu).unwrap(), gpu.stream().unwrap());
    let (on_gpu, mut host) = (gpu.alloc::<u8>(32 * MIB).unwrap(), vec![1; 32 * MIB]);
    let loadavg = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    if copier.threads() == 0 || loadavg.contains(" 0/") {
        return eprintln!("this machine has one CPU, or does not say how busy it is");
    }
    let stop = std::sync::atomic::AtomicBool::new(false);
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
    let spinning = std::sync::atomic::AtomicUsize::new(0);
    let copies = std::thread::scope(|threads| {
        for _ in 0..cpus {
            threads.spawn(|| {
                spinning.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                while !stop.load(std::sync::atomic::Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        // A thread that is still starting may be asleep on a lock, and so leave its core free.
        while spinning.load(std::sync::atomic::Ordering::Relaxed) < cpus {
            std::thread::yield_now();
        }
        let copies = [4 * MIB, 32 * MIB].map(|size| {
            let from = on_gpu.slice(..size).unwrap();
            let download = || drop(copier.download(&stream, from, &mut host[..size]));
            let calls = gpu.fake.as_ref().unwrap().calls(download);
            calls.iter().filter(|call| call.contains("Memcpy")).count()
        });
        stop.store(true, std::sync::atomic::Ordering::Relaxed);
        copies
    });
    assert!(copies[0] == 1 && copies[1] > 1, "{copies:?}");
}

#[test]
fn the_copiers_of_several_gpus_share_their_workers() {
    if !is_own_process() {
        return;
    }
    let gpu = TestGpu::fake(profile::TWO_GPUS);
    let gpus = [gpu.clone(), gpu.driver().device(1).unwrap().open().unwrap()];
    let [first, second] = gpus.each_ref().map(small_copier);
    std::thread::scope(|threads| {
        for (copier, gpu) in [&first, &second].into_iter().zip(&gpus) {
            threads.spawn(move || round_trip(copier, gpu, &random_bytes(8 * MIB, 24), 1));
        }
    });
    assert_eq!(workers().len(), 2);
    drop(first);
    round_trip(&second, &gpus[1], &random_bytes(2 * MIB, 25), 0);
    assert_eq!(workers().len(), 2);
}

fn workers() -> Vec<(char, String)> {
    threads_named("doorbell-copy")
}

/// The state letter of each such thread, and how often it has been switched out.
pub fn threads_named(name: &str) -> Vec<(char, String)> {
    let statuses = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("status")));
    let field = |status: &str, name| {
        status.split_once(name).map_or("", |(_, rest)| rest.trim_start()).to_owned()
    };
    (statuses.filter(|status| status.contains(name)))
        .map(|status| {
            (field(&status, "State:").remove(0), field(&status, "voluntary_ctxt_switches:"))
        })
        .collect()
}

#[test]
fn its_threads_keep_to_the_affinity_mask_sleep_when_idle_and_end_with_it() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let copier = small_copier(&gpu);
    round_trip(&copier, &gpu, &random_bytes(8 * MIB, 10), 0);
    let settle = |done: &dyn Fn() -> bool| {
        assert!((0..500).any(|_| (std::thread::sleep(Duration::from_millis(20)), done()).1))
    };
    settle(&|| workers().iter().map(|worker| worker.0).eq(['S', 'S']));
    let asleep = workers();
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(workers(), asleep);

    let child = unsafe { libc::fork() };
    if child == 0 {
        let refused = matches!(
            copier.upload::<u8>(&gpu.legacy_stream(), &[], unsafe {
                doorbell::driver::DeviceSlice::borrow_raw(&gpu, 0, 0)
            }),
            Err(Error::Forked)
        );
        drop(copier);
        unsafe { libc::_exit(i32::from(!refused)) };
    }
    let mut status = -1;
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);

    drop(copier);
    settle(&|| workers().is_empty());
    doorbell_host::keep_thread_on(&[unsafe { libc::sched_getcpu() } as usize]).unwrap();
    assert_eq!(Copier::new(&gpu).unwrap().threads(), 0);
}
