//! Memory that is pinned in part, or that the device sees at another address.

use doorbell::driver::{Code, PinnedSlice, Version};
use doorbell::sys::CUDA_ERROR_UNKNOWN;
use doorbell::transfer::pin;
use doorbell::{Copier, Gpu, Result};

use crate::support::{TestGpu, every_gpu, profile, random_bytes};
use crate::{assert_fails, read};

const MIB: usize = 1 << 20;

fn can_register(gpu: &Gpu) -> bool {
    gpu.register(vec![0u8; 1]).is_ok()
}

#[test]
fn a_batch_copies_registered_memory_wherever_the_device_sees_it() {
    let can_batch = |gpu: &TestGpu| gpu.driver().version() >= Version::new(12, 8);
    for gpu in every_gpu().filter(can_batch) {
        let (stream, data) = (gpu.stream().unwrap(), random_bytes(2 * MIB, 1));
        let (input, mut output) =
            (gpu.register(data.clone()).unwrap(), gpu.register(vec![0; 2 * MIB]).unwrap());
        let on_gpu = gpu.alloc::<u8>(2 * MIB).unwrap();
        let halves = || [on_gpu.slice(..MIB).unwrap(), on_gpu.slice(MIB..).unwrap()];
        gpu.scope(|s| {
            let (mut up, mut down) = (s.queue(&stream).batch(), s.queue(&stream).batch());
            input.pieces(MIB).zip(halves()).try_for_each(|(from, to)| up.upload(from, to))?;
            output.pieces_mut(MIB).zip(halves()).try_for_each(|(to, at)| down.download(at, to))?;
            up.submit().and_then(|()| down.submit())
        })
        .unwrap();
        assert!(output[..] == data);

        // Small pieces go by the kernel, and large ones by a batch.
        let copier = Copier::new(&gpu).unwrap();
        for size in [4096, MIB] {
            let places =
                || (0..2 * MIB).step_by(size).map(|at| on_gpu.slice(at..at + size).unwrap());
            gpu.scope(|s| s.queue(&stream).fill(&on_gpu, 0)).unwrap();
            output.fill(0);
            copier.gather(&stream, input.chunks(size).zip(places())).unwrap();
            copier.scatter(&stream, places().zip(output.chunks_mut(size))).unwrap();
            assert!(output[..] == data, "in pieces of {size}");
        }
    }
}

#[test]
fn what_we_pin_for_others_is_at_its_host_address_on_the_device() {
    for gpu in every_gpu() {
        let memory = pin::<u8>(&gpu, 4 * MIB).unwrap();
        assert_eq!(memory.mapped(&gpu).unwrap().as_raw(), memory.as_ptr() as u64);
    }
}

#[test]
fn the_fake_wsl2_faults_on_a_batch_with_a_registered_host_address() {
    let gpu = TestGpu::fake(profile::WSL2);
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u8>(64).unwrap());
    let registered = gpu.register(vec![0u8; 64]).unwrap();
    assert_ne!(registered.mapped(&gpu).unwrap().as_raw(), registered.as_ptr() as u64);
    let mut attributes =
        doorbell::sys::CUmemcpyAttributes { srcAccessOrder: 1, ..Default::default() };
    let (_current, batch) = (gpu.make_current().unwrap(), gpu.driver().api().cuMemcpyBatchAsync);
    let (mut to, mut from) = (on_gpu.as_raw(), registered.as_ptr() as u64);
    let queued = unsafe {
        batch.get().unwrap()(
            &mut to,
            &mut from,
            &mut 64,
            1,
            &mut attributes,
            &mut 0,
            1,
            &mut 0,
            stream.as_raw(),
        )
    };
    assert_eq!(queued, 0);
    assert_eq!(stream.wait().unwrap_err().code(), Some(Code::ILLEGAL_ADDRESS));
}

/// Runs `work` on `memory` while these quarters of it are registered, each by itself.
fn with_quarters_pinned(
    gpu: &Gpu,
    memory: &mut [u8],
    quarters: &[usize],
    work: impl FnOnce(&mut [u8]),
) {
    let (_current, api) = (gpu.make_current().unwrap(), gpu.driver().api());
    let (start, quarter) = (memory.as_mut_ptr(), memory.len() / 4);
    let starts = || quarters.iter().map(|index| start.wrapping_add(index * quarter).cast());
    for start in starts() {
        assert_eq!(unsafe { api.cuMemHostRegister_v2.get().unwrap()(start, quarter, 3) }, 0);
    }
    work(memory);
    for start in starts() {
        assert_eq!(unsafe { api.cuMemHostUnregister.get().unwrap()(start) }, 0);
    }
}

#[test]
fn a_range_that_is_partly_pinned_is_copied_at_any_size() {
    for gpu in every_gpu().filter(|gpu| can_register(gpu)) {
        let (copier, stream) = (Copier::new(&gpu).unwrap(), gpu.stream().unwrap());
        for size in [64 << 10, 2 * MIB] {
            let (data, on_gpu) = (random_bytes(size, 2), gpu.alloc::<u8>(size).unwrap());
            let mut pages = memmap2::MmapMut::map_anon(size).unwrap();
            type Up<'a> = &'a dyn Fn(&[u8]) -> Result<()>;
            type Down<'a> = &'a dyn Fn(&mut [u8]) -> Result<()>;
            let ways: [(Up, Down); 3] = [
                (&|from| copier.upload(&stream, from, &on_gpu), &|to| {
                    copier.download(&stream, &on_gpu, to)
                }),
                (&|from| stream.upload_sync(from, &on_gpu), &|to| {
                    stream.download_sync(&on_gpu, to)
                }),
                (&|from| copier.gather(&stream, [(from, on_gpu.as_slice())]), &|to| {
                    copier.scatter(&stream, [(on_gpu.as_slice(), to)])
                }),
            ];
            for quarters in [&[0][..], &[1], &[3], &[0, 1], &[0, 2], &[0, 1, 2, 3]] {
                with_quarters_pinned(&gpu, &mut pages, quarters, |memory| {
                    for (up, down) in ways {
                        gpu.scope(|s| s.queue(&stream).fill(&on_gpu, 0)).unwrap();
                        memory.copy_from_slice(&data);
                        up(memory).unwrap();
                        memory.fill(0);
                        down(memory).unwrap();
                        assert!(read(&on_gpu) == data && *memory == data, "{size}, {quarters:?}");
                    }
                });
            }
        }
    }
}

#[test]
fn a_batch_refuses_a_partly_pinned_piece_that_it_cannot_translate() {
    let gpu = TestGpu::fake(profile::WSL2);
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u8>(MIB).unwrap());
    with_quarters_pinned(&gpu, &mut vec![0; MIB], &[0], |memory| {
        let piece = PinnedSlice::assume_pinned(memory);
        assert_fails(
            gpu.scope(|s| s.queue(&stream).batch().upload(piece, &on_gpu)),
            "partly pinned",
        );
    });
}

#[test]
fn memory_that_is_still_registered_is_never_handed_back_in_silence() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let fake = gpu.fake.as_ref().unwrap();
    fake.fail("Unregister", 0, 1, CUDA_ERROR_UNKNOWN);
    let returned = gpu.register(vec![7u8; 64]).unwrap().unregister().unwrap_err().into_inner();
    assert!(returned.is_some_and(|items| items == [7; 64] && !gpu.is_pinned(&items).unwrap()));

    gpu.allow_leaks();
    std::mem::forget(gpu.clone());
    fake.fail("Unregister", 0, 100, CUDA_ERROR_UNKNOWN);
    assert_eq!(gpu.register(vec![7u8; 64]).unwrap().unregister().unwrap_err().into_inner(), None);
    let failing = |_: &mut _| gpu.alloc::<u8>(usize::MAX).map(drop);
    assert_fails(gpu.with_registered(vec![0u8; 64].leak(), failing), "still registered");
}
