//! Waits that fail, and contexts that die.

use std::os::unix::process::ExitStatusExt;

use doorbell::driver::{Code, Grid};
use doorbell::sys::CUDA_ERROR_UNKNOWN;

use crate::support::{TestGpu, gpu, profile};
use crate::{assert_fails, in_own_process, is_own_process, kernel};

#[test]
fn a_scope_whose_wait_fails_still_waits_for_every_stream() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, streams) =
        (gpu.fake.as_ref().unwrap(), [gpu.stream().unwrap(), gpu.stream().unwrap()]);
    let buffer = gpu.alloc::<u8>(1).unwrap();
    for failures in 1..=3 {
        fake.fail("cuStreamSynchronize", 0, failures, CUDA_ERROR_UNKNOWN);
        let result = gpu.scope(|s| {
            streams.iter().cycle().take(40).try_for_each(|stream| s.queue(stream).fill(&buffer, 1))
        });
        assert_fails(result, "cuStreamSynchronize failed: CUDA_ERROR_UNKNOWN");
        assert_eq!(fake.pending(), 0);
    }
}

#[test]
fn a_scope_that_can_prove_nothing_aborts() {
    if let Some(output) = in_own_process() {
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
        return assert!(
            String::from_utf8_lossy(&output.stderr).contains("may still be using borrowed memory")
        );
    }
    let gpu = TestGpu::fake(profile::DISCRETE);
    gpu.fake.as_ref().unwrap().fail("Synchronize", 0, 100, CUDA_ERROR_UNKNOWN);
    let _ = gpu.stream().unwrap().upload_sync(&[1u8], &gpu.alloc(1).unwrap());
}

#[test]
fn a_ticket_that_can_prove_nothing_leaks() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, stream) = (gpu.fake.as_ref().unwrap(), gpu.stream().unwrap());
    let upload =
        || stream.upload_owned(gpu.pinned::<u8>(10).unwrap(), &gpu.alloc(10).unwrap()).unwrap();
    fake.fail("Synchronize", 0, 1, CUDA_ERROR_UNKNOWN);
    assert!(upload().wait().unwrap_err().into_inner().is_some());
    assert_eq!((fake.pending(), fake.pinned_bytes()), (0, 0));
    fake.fail("Synchronize", 0, 100, CUDA_ERROR_UNKNOWN);
    assert!(upload().wait().unwrap_err().into_inner().is_none());
    assert_eq!(fake.pinned_bytes(), 10);
    gpu.allow_leaks();
}

#[test]
fn an_illegal_access_is_an_error_that_sticks() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let (stream, store) = (gpu.stream().unwrap(), kernel(&gpu, "store_word"));
    let (on_gpu, mut output) = (gpu.alloc::<u8>(10).unwrap(), gpu.pinned(10).unwrap());
    let result = gpu.scope(|s| {
        let q = s.queue(&stream);
        unsafe { q.launch(&store, Grid::ONE, (16u64, 1u32)) }.and(q.download(&on_gpu, &mut output))
    });
    assert_eq!(result.unwrap_err().code(), Some(Code::ILLEGAL_ADDRESS));
    assert_fails(gpu.alloc::<u8>(1), "The context is dead");
    assert!(stream.upload_owned(output, &on_gpu).unwrap_err().into_inner().is_some());
}
