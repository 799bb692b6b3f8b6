//! The fake driver is worth having only if it catches these.

use doorbell::driver::DeviceSlice;

use crate::support::{TestGpu, profile};

#[test]
fn a_missing_wait_gives_wrong_bytes_for_some_seed() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (a, b, on_gpu) =
        (gpu.stream().unwrap(), gpu.stream().unwrap(), gpu.alloc::<u8>(1).unwrap());
    let mut output = gpu.pinned(1).unwrap();
    let right = (0..20).filter(|&seed| {
        gpu.fake.as_ref().unwrap().seed(seed.into());
        gpu.scope(|s| {
            s.queue(&a).fill(&on_gpu, seed).and(s.queue(&b).download(&on_gpu, &mut output))
        })
        .unwrap();
        output[0] == seed
    });
    assert!((1..20).contains(&right.count()));
}

#[test]
fn misuse_is_a_violation() {
    let gpu = TestGpu::fake(profile::TWO_GPUS);
    let (fake, stream, api) =
        (gpu.fake.as_ref().unwrap(), gpu.stream().unwrap(), gpu.driver().api());
    let caught = |what: &str| assert!(fake.violations().concat().contains(what), "{what}");
    let buffer = gpu.alloc::<u8>(8).unwrap();
    let (address, bytes) = (buffer.as_raw(), |address, len| unsafe {
        DeviceSlice::<u8>::borrow_raw(&gpu, address, len)
    });
    assert!(stream.upload_sync(&[0; 9], bytes(address, 9)).is_err());
    caught("out of bounds");
    gpu.scope(|s| s.queue(&stream).fill(bytes(address, 8), 1).map(|()| drop(buffer))).unwrap();
    caught("freed while queued work uses it");
    assert!(stream.upload_sync(&[0; 8], bytes(address, 8)).is_err());
    caught("freed");
    let query = || unsafe { api.cuStreamQuery.get().unwrap()(stream.as_raw()) };
    query();
    caught("no live context");
    let other = gpu.driver().device(1).unwrap().open().unwrap();
    let current = other.make_current().unwrap();
    query();
    caught("wrong context");
    unsafe { api.cuMemAlloc_v2.get().unwrap()(&mut 0, 64) };
    drop(current);
    drop(other);
    caught("leaks: Device memory of 64 bytes");
    gpu.allow_leaks();
}
