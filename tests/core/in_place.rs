//! Uploads that register their source, and when they may not.

use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN};
use doorbell::transfer::CopierOptions;
use doorbell::{Copier, Gpu};

use crate::support::{TestGpu, gpu, profile, random_bytes};
use crate::{MIB, assert_fails, read, while_held};

fn source() -> Vec<u8> {
    random_bytes(MIB + 1, 40).repeat(36)
}

fn copier(gpu: &Gpu, threads: usize, in_place: Option<bool>) -> Copier {
    let options = CopierOptions::default().pinned_bytes(2 * MIB).threads(threads);
    let options = in_place.into_iter().fold(options, CopierOptions::register_in_place);
    Copier::with_options(gpu, options).unwrap()
}

fn is_registered_anywhere(gpu: &Gpu, data: &[u8]) -> bool {
    data.chunks(MIB).any(|part| gpu.pointer_attributes(part.as_ptr() as u64).unwrap().is_some())
}

/// Uploads, checks the bytes, and on the fake gives how many times the source was registered.
fn registrations(gpu: &TestGpu, copier: &Copier, data: &[u8]) -> Option<usize> {
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc(data.len()).unwrap());
    let upload = || copier.upload(&stream, data, &on_gpu).unwrap();
    let calls = gpu.fake.as_ref().map(|fake| fake.calls(upload)).or_else(|| (upload(), None).1);
    assert!(read(&on_gpu) == data && !is_registered_anywhere(gpu, data));
    calls.map(|calls| calls.iter().filter(|call| call.contains("HostRegister")).count())
}

#[test]
fn few_threads_register_the_source_and_leave_none_of_it_registered() {
    let (gpu, data) = (gpu(), source());
    for (threads, skip) in [(1, 0), (1, 4099), (3, 1)] {
        let found = registrations(&gpu, &copier(&gpu, threads, Some(true)), &data[skip..]);
        assert!(found.is_none_or(|count| count > 0), "{threads} threads");
    }
}

#[test]
fn a_source_that_is_read_only_or_partly_registered_arrives_all_the_same() {
    let (gpu, data) = (gpu(), source());
    let copier = copier(&gpu, 1, Some(true));
    let mut pages = memmap2::MmapMut::map_anon(data.len()).unwrap();
    pages.copy_from_slice(&data);
    let pages = pages.make_read_only().unwrap();
    registrations(&gpu, &copier, &pages);
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc(data.len()).unwrap());
    let middle = &pages[10 * MIB..11 * MIB];
    gpu.with_registered_read_only(middle, |_| {
        copier.upload(&stream, &pages, &on_gpu)?;
        gpu.is_pinned(middle).map(|is_pinned| assert!(is_pinned))
    })
    .unwrap();
    assert!(read(&on_gpu) == data && !is_registered_anywhere(&gpu, &pages));
}

#[test]
fn nothing_is_registered_where_unregistering_might_wait() {
    let (gpu, data) = (TestGpu::fake(profile::TWO_GPUS), source());
    let count = |in_place| registrations(&gpu, &copier(&gpu, 2, in_place), &data);
    // The test harness has another thread, which for all that Copier knows could launch a kernel.
    assert_eq!([None, Some(false)].map(count), [Some(0); 2]);
    assert_eq!(while_held(&gpu.stream().unwrap(), || count(Some(true))), Some(0));
    let word = gpu.alloc::<u32>(1).unwrap();
    let graph = gpu.capture(|c| {
        assert_eq!(count(Some(true)), Some(0));
        c.queue()?.fill(&word, 1)
    });
    drop(graph.expect("the capture is not spoiled"));
    assert_ne!(count(Some(true)), Some(0));
    let _other = gpu.driver().device(1).unwrap().open().unwrap();
    assert_eq!(count(Some(true)), Some(0));

    let wsl2 = TestGpu::fake(profile::WSL2);
    assert_eq!(registrations(&wsl2, &copier(&wsl2, 2, Some(true)), &data), Some(0));
}

#[test]
fn an_upload_does_not_wait_for_another_streams_kernel() {
    let (gpu, data) = (gpu(), source());
    let (copier, [busy, stream]) =
        (copier(&gpu, 1, Some(true)), [(); 2].map(|()| gpu.stream().unwrap()));
    let on_gpu = gpu.alloc(data.len()).unwrap();
    while_held(&busy, || copier.upload(&stream, &data, &on_gpu)).unwrap();
    assert!(read(&on_gpu) == data);
}

#[test]
fn whichever_call_fails_nothing_stays_registered() {
    let (gpu, data) = (TestGpu::fake(profile::DISCRETE), source());
    let (fake, copier) = (gpu.fake.as_ref().unwrap(), copier(&gpu, 1, Some(true)));
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc(data.len()).unwrap());
    let upload = || copier.upload(&stream, &data, &on_gpu);
    // What only rules registering out is no error.
    for (call, skip) in [("cuCtxRecordEvent", 0), ("HostRegister", 0), ("HostRegister", 1)] {
        fake.fail(call, skip, 1, CUDA_ERROR_OUT_OF_MEMORY);
        registrations(&gpu, &copier, &data);
        assert_eq!(fake.heal(), 0, "{call}");
    }
    let calls = [
        ("Memcpy", 0),
        ("Memcpy", 1),
        ("HostUnregister", 0),
        ("HostUnregister", 2),
        ("cuStreamSynchronize", 1),
    ];
    for (call, skip) in calls {
        fake.fail(call, skip, 1, CUDA_ERROR_UNKNOWN);
        assert_fails(upload(), call);
        assert_eq!((fake.pending(), fake.pinned_bytes()), (0, MIB), "{call}");
    }
    fake.fail("HostRegister", 1, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_fails(upload(), "The context is dead");
    assert_eq!(fake.pinned_bytes(), MIB);
}

/// The program has no thread but its first, so there it needs no permission.
#[test]
#[cfg(feature = "cli")]
fn a_process_with_one_thread_registers_by_default() {
    let fake = crate::support::Fake::new(profile::DISCRETE);
    let mut bench = fake.doorbell();
    bench.args(["bench", "staging/one-cpu/copier", "--max-size", "32M", "--samples", "1"]);
    let fail = format!("cuCtxRecordEvent 0 1 {CUDA_ERROR_UNKNOWN}");
    let output = bench.env("FAKE_CUDA_FAIL", fail).output().unwrap();
    let asked = String::from_utf8_lossy(&output.stderr).contains("failing cuCtxRecordEvent");
    // An emulator has a thread of its own.
    assert!(output.status.success() && (asked || !cfg!(target_arch = "x86_64")), "{output:?}");
}
