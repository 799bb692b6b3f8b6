//! What becomes of memory that is lent or handed over, when its loan ends badly.

use std::mem;

use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN};
use doorbell::transfer::{PinnedPool, pin};
use doorbell_host::page_size;

use crate::support::{Fake, TestGpu, gpu, profile, random_bytes};
use crate::{is_own_process, read};

const SIZE: usize = 4 << 20;

#[test]
fn lending_memory_leaves_a_capture_alone() {
    let (gpu, mut data) = (gpu(), random_bytes(SIZE, 1));
    let on_gpu = gpu.alloc::<u8>(1).unwrap();
    let graph = gpu.capture(|c| {
        let q = c.queue()?;
        gpu.with_registered_read_only(&data, |_| Ok(()))?;
        gpu.with_registered(&mut data, |_| Ok(()))?;
        q.fill(&on_gpu, 1)
    });
    assert_eq!(graph.unwrap().node_count().unwrap(), 1);
}

#[test]
fn a_forked_child_keeps_what_it_maps_where_pinned_memory_was() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let pinned = pin::<u8>(&gpu, SIZE).unwrap();
    let (start, page) = (pinned.as_raw().cast(), page_size());
    let child = unsafe { libc::fork() };
    if child == 0 {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let mapped = unsafe { libc::mmap(start, page, libc::PROT_READ, flags, -1, 0) } == start;
        drop(pinned);
        let kept = unsafe { libc::msync(start, page, libc::MS_ASYNC) } == 0;
        unsafe { libc::_exit(i32::from(!(mapped && kept))) };
    }
    let mut status = -1;
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}

#[test]
fn memory_that_stays_registered_is_not_freed() {
    if !is_own_process() {
        return;
    }
    // So large that malloc maps it by itself, and unmaps it when it is freed.
    const SIZE: usize = 40 << 20;
    let is_mapped = |address: usize| unsafe {
        libc::msync((address & !(page_size() - 1)) as *mut _, 1, libc::MS_ASYNC) == 0
    };
    for (failures, code, kept) in [
        (1, CUDA_ERROR_UNKNOWN, false),
        (100, CUDA_ERROR_UNKNOWN, true),
        (1, CUDA_ERROR_ILLEGAL_ADDRESS, false),
    ] {
        let gpu = TestGpu::fake(profile::DISCRETE);
        if kept {
            gpu.allow_leaks();
            mem::forget(gpu.clone());
        }
        let both = (gpu.register(vec![0u8; SIZE]).unwrap(), pin::<u8>(&gpu, SIZE).unwrap());
        let addresses = [both.0.as_ptr().addr(), both.1.as_ptr().addr()];
        gpu.fake.as_ref().unwrap().fail("Unregister", 0, failures, code);
        drop(both);
        assert_eq!(addresses.map(is_mapped), [kept; 2], "after {failures} of {code}");
    }
}

#[test]
fn a_ticket_that_can_prove_nothing_keeps_its_graph_stream_and_context() {
    let fake = Fake::new(profile::DISCRETE);
    let gpu = fake.gpu();
    let (pool, stream) = (PinnedPool::new(&gpu, SIZE), gpu.stream().unwrap());
    let buffers = (
        gpu.register(vec![7u8; SIZE]).unwrap(),
        stream.alloc::<u8>(SIZE).unwrap(),
        pool.get::<u8>(SIZE).unwrap(),
    );
    let output = buffers.2.as_raw();
    let graph = gpu.capture_with(buffers, |c, (input, on_gpu, output)| {
        let q = c.queue()?;
        q.upload(input, on_gpu).and(q.download(on_gpu, output))
    });
    let ticket = stream.submit(graph.unwrap(), |q, graph| q.replay(graph)).unwrap();
    fake.fail("Synchronize", 0, 100, CUDA_ERROR_UNKNOWN);
    let calls = fake.calls(|| drop((stream, gpu, ticket, pool)));
    let frees = ["Free", "Unregister", "Release", "StreamDestroy", "Graph"];
    assert!(!calls.iter().any(|call| frees.iter().any(|free| call.contains(free))), "{calls:?}");
    fake.heal();
    fake.gpu().wait().unwrap();
    assert_eq!(unsafe { output.add(SIZE - 1).read() }, 7);
    fake.allow_leaks();
}

#[test]
fn a_pool_does_not_hand_out_a_forgotten_tickets_block() {
    let gpu = gpu();
    gpu.allow_leaks();
    let (pool, stream) = (PinnedPool::new(&gpu, 2 * SIZE), gpu.stream().unwrap());
    let block = pool.get::<u8>(SIZE).unwrap();
    let address = block.as_raw();
    mem::forget(stream.download_owned(&gpu.alloc(SIZE).unwrap(), block).unwrap());
    assert_ne!(pool.get::<u8>(SIZE).unwrap().as_raw(), address);
    stream.wait().unwrap();
}

#[test]
fn a_capture_that_fails_runs_nothing_and_gives_its_buffers_back() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, on_gpu) = (gpu.fake.as_ref().unwrap(), gpu.alloc::<u8>(1).unwrap());
    gpu.stream().unwrap().upload_sync(&[1], &on_gpu).unwrap();
    for call in ["BeginCapture", "WaitEvent", "Memcpy", "EndCapture", "Instantiate"] {
        fake.fail(call, 0, 1, CUDA_ERROR_UNKNOWN);
        let input = gpu.pinned_from(&[2]).unwrap();
        let rejected =
            gpu.capture_with(input, |c, input| c.queue()?.upload(input, &on_gpu)).unwrap_err();
        assert!(rejected.to_string().contains(call), "{rejected}");
        assert_eq!(rejected.into_inner().unwrap()[..], [2]);
        assert_eq!((fake.pending(), fake.pinned_bytes(), read(&on_gpu)), (0, 0, vec![1]), "{call}");
    }
}
