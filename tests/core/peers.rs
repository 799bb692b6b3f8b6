//! Two GPUs, which only the fake has, and what one real GPU can show of the same calls.

use doorbell::Gpu;
use doorbell::driver::{Access, DeviceSlice, Grid, Location};
use doorbell::sys::{CU_POINTER_ATTRIBUTE_CONTEXT, CUDA_ERROR_UNKNOWN};

use crate::support::{TestGpu, gpu, profile};
use crate::{assert_fails, kernel, read};

fn two() -> (Gpu, TestGpu) {
    let first = TestGpu::fake(profile::TWO_GPUS);
    (first.driver().device(1).unwrap().open().unwrap(), first)
}

fn double(on_gpu: DeviceSlice<'_, f32>) -> doorbell::Result<()> {
    let (gpu, len) = (on_gpu.gpu(), on_gpu.len());
    let (stream, scale) = (gpu.stream()?, kernel(gpu, "scale"));
    gpu.scope(|s| unsafe { s.queue(&stream).launch(&scale, Grid::ONE, (on_gpu, 2f32, len)) })
}

/// The second GPU is dropped before the fake looks for leaks.
fn with_two(test: impl FnOnce(&TestGpu, &Gpu)) {
    let (second, first) = two();
    test(&first, &second);
    drop(second);
}

#[test]
fn a_peer_copy_needs_no_access_and_may_be_queued_on_either_side() {
    with_two(|first, second| {
        let (ours, theirs) = (first.alloc::<u8>(2).unwrap(), second.alloc::<u8>(2).unwrap());
        for (value, gpu) in [(1, &**first), (2, second)] {
            let stream = gpu.stream().unwrap();
            first.stream().unwrap().upload_sync(&[value; 2], &ours).unwrap();
            gpu.scope(|s| s.queue(&stream).copy_peer(&ours, &theirs)).unwrap();
            assert_eq!(read(&theirs), [value; 2]);
        }
    });
}

#[test]
fn one_gpu_is_not_its_own_peer_and_can_make_a_peer_copy() {
    let gpu = gpu();
    assert!(gpu.peer(&gpu).unwrap_err().is_unsupported());
    let (stream, items) = (gpu.stream().unwrap(), gpu.alloc::<u8>(3).unwrap());
    let part = |range: std::ops::Range<usize>| items.slice(range).unwrap();
    let copy = |from, to| gpu.scope(|s| s.queue(&stream).copy_peer(part(from), part(to)));
    stream.upload_sync(&[1, 2, 3], &items).and(copy(0..1, 2..3)).unwrap();
    assert_eq!(read(&items), [1, 2, 1]);
    assert_fails(copy(0..2, 1..3), "overlap");
    assert_fails(copy(0..2, 2..3), "2 items");
    assert_fails(gpu.capture(|c| c.queue()?.copy_peer(part(0..1), part(1..2))), "during a capture");
}

#[test]
fn a_kernel_uses_a_peers_memory_in_one_direction_only() {
    with_two(|first, second| {
        let (ours, theirs) = (first.alloc::<f32>(1).unwrap(), second.alloc::<f32>(2).unwrap());
        second.stream().unwrap().upload_sync(&[1.0, 3.0], &theirs).unwrap();
        for call in ["cuDeviceCanAccessPeer", "cuCtxEnablePeerAccess"] {
            first.fake.as_ref().unwrap().fail(call, 0, 1, CUDA_ERROR_UNKNOWN);
            assert_fails(first.peer(second), call);
        }
        // The second finds it enabled, and the access outlasts the first.
        let peer = first.peer(second).and_then(|_| first.peer(second)).unwrap();
        double(peer.slice(theirs.slice(1..).unwrap()).unwrap()).unwrap();
        assert_eq!(read(&theirs), [1.0, 6.0]);
        assert_fails(peer.slice(&ours), "another GPU");
        let pooled = second.stream().unwrap().alloc::<f32>(1).unwrap();
        assert_fails(peer.slice(&pooled), "does not cover this memory");
        assert_fails(
            double(unsafe { DeviceSlice::borrow_raw(second, ours.as_raw(), 1) }),
            "ILLEGAL_ADDRESS",
        );
    });
}

#[test]
fn a_peers_buffer_keeps_the_memory_and_its_context_alive() {
    let (second, first) = two();
    let seen = first.peer(&second).unwrap().buffer(&second.alloc::<u8>(2).unwrap()).unwrap();
    drop(second);
    let ticket = first.stream().unwrap().submit(seen, |q, seen| q.fill(seen, 4)).unwrap();
    assert_eq!(read(&ticket.wait().unwrap()), [4; 2]);
}

#[test]
fn a_reserved_range_gives_each_gpu_its_own_access() {
    with_two(|first, second| {
        let size = first.granularity(Location::Device).unwrap();
        let mut range = first.reserve(size).unwrap();
        range.map(0, &first.create_physical(size, Location::Device).unwrap()).unwrap();
        range.set_access(.., Access::ReadWrite).unwrap();
        first.stream().unwrap().upload_sync(&[2f32], range.slice(..4).unwrap()).unwrap();
        assert_fails(range.slice_for::<f32>(second, ..4), "lacks access");
        assert_fails(
            second.peer(first).unwrap().slice(range.slice::<f32>(..4).unwrap()),
            "set_access_for",
        );
        range.set_access_for(second, .., Access::ReadWrite).unwrap();
        double(range.slice_for(second, ..4).unwrap()).unwrap();
        range.set_access_for(second, .., Access::Read).unwrap();
        assert_fails(range.slice_for::<f32>(second, ..4), "lacks access");
        assert_fails(
            second.peer(first).unwrap().slice(range.slice::<f32>(..4).unwrap()),
            "`slice_for`",
        );
        assert_eq!(read(range.slice::<f32>(..4).unwrap()), [4.0]);
    });
}

/// `Peer::slice` goes by this.
#[test]
fn memory_that_peer_access_leaves_out_has_no_context() {
    let gpu = gpu();
    let has_context = |address| {
        let get = gpu.driver().api().cuPointerGetAttributes.get().unwrap();
        let (mut asked, mut context) = (CU_POINTER_ATTRIBUTE_CONTEXT, 1usize);
        let mut answer = (&raw mut context).cast();
        let ask = || unsafe { get(1, &mut asked, &mut answer, address) };
        gpu.call("cuPointerGetAttributes", ask).unwrap();
        context != 0
    };
    let size = gpu.granularity(Location::Device).unwrap();
    let mut range = gpu.reserve(size).unwrap();
    range.map(0, &gpu.create_physical(size, Location::Device).unwrap()).unwrap();
    range.set_access(.., Access::ReadWrite).unwrap();
    let (plain, pooled) = (gpu.alloc::<u8>(1), gpu.stream().unwrap().alloc::<u8>(1));
    let (plain, pooled) = (plain.unwrap(), pooled.unwrap());
    let addresses = [plain.as_raw(), pooled.as_raw(), range.slice::<u8>(..1).unwrap().as_raw()];
    assert_eq!(addresses.map(has_context), [true, false, false]);
}
