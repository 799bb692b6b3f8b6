//! Fast pinning, the pool, gather and scatter, and the mailbox.

use doorbell::transfer::{CopierOptions, Method, PinnedPool, pin};
use doorbell::{Copier, Gpu};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{MIB, assert_fails, read};

fn copier(gpu: &Gpu) -> Copier {
    Copier::with_options(gpu, CopierOptions::default().pinned_bytes(MIB).threads(3)).unwrap()
}

#[test]
fn fast_pinned_memory_is_pinned_and_mapped_on_every_gpu() {
    for gpu in every_gpu() {
        for len in [1, MIB / 2 + 1, 5 * MIB] {
            let mut memory = pin::<u32>(&gpu, len).unwrap();
            memory[len - 1] = 7;
            assert!(
                memory.len() == len
                    && gpu.is_pinned(&memory).unwrap()
                    && memory.mapped(&gpu).is_ok()
            );
        }
        assert!(pin::<u32>(&gpu, 0).unwrap().is_empty());
    }
    assert_fails(pin::<u8>(&gpu(), 1 << 50), "cannot pin 1 PiB, with");
    assert_fails(pin::<u64>(&gpu(), usize::MAX), "more than an address space");
}

#[test]
fn a_pool_reuses_blocks_within_its_limit() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, pool) = (gpu.fake.as_ref().unwrap(), PinnedPool::new(&gpu, 3 * MIB));
    let address = pool.get::<u8>(MIB).unwrap().as_raw();
    assert_eq!(
        fake.calls(|| assert_eq!(pool.get::<u32>(MIB / 4 - 9).unwrap().as_raw().cast(), address)),
        [""; 0]
    );
    let out = Vec::from_iter((0..5).map(|_| pool.get::<u8>(MIB).unwrap()));
    assert_eq!(
        std::collections::BTreeSet::from_iter(out.iter().map(|block| block.as_raw())).len(),
        5
    );
    drop((out, pool.get::<u8>(4 * MIB).unwrap()));
    assert_eq!((pool.idle_bytes(), fake.pinned_bytes()), (3 * MIB, 3 * MIB));
    fake.fail("cuMemHostAlloc", 0, 1, doorbell::sys::CUDA_ERROR_OUT_OF_MEMORY);
    let mut survivor = pool.get::<u8>(100).unwrap();
    assert_eq!(pool.idle_bytes(), 0);
    drop(pool);
    survivor.fill(1);
}

/// Cuts `0..len` into ranges of up to `most`, with gaps of up to `gap` between them.
fn cut(
    len: usize,
    most: usize,
    gap: usize,
    random: &mut fastrand::Rng,
) -> Vec<std::ops::Range<usize>> {
    let next = |last: &std::ops::Range<usize>| {
        let start = last.end + random.usize(..=gap);
        Some(start..start + random.usize(..=most)).filter(|range| range.end <= len)
    };
    std::iter::successors(Some(0..0), next).collect()
}

/// Gathers pieces of `data` from `host`, and scatters them back into it.
fn gather_and_scatter(
    copier: &Copier,
    stream: &doorbell::driver::Stream,
    method: Option<Method>,
    host: &mut [u8],
    (most, gap): (usize, usize),
) {
    let (mut random, data) =
        (fastrand::Rng::with_seed(most as u64), random_bytes(host.len(), most as u64));
    let ranges = cut(host.len(), most, 20, &mut random);
    let (mut expected, mut places) = (Vec::new(), Vec::new());
    for range in &ranges {
        expected.resize(expected.len() + random.usize(..=gap), 0xee);
        places.push(expected.len()..expected.len() + range.len());
        expected.extend_from_slice(&data[range.clone()]);
    }
    let on_gpu = stream.gpu().alloc::<u8>(expected.len()).unwrap();
    let slices = || places.iter().map(|place| on_gpu.slice(place.clone()).unwrap());
    stream.gpu().scope(|s| s.queue(stream).fill(&on_gpu, 0xee)).unwrap();
    host.copy_from_slice(&data);
    copier
        .gather_by(method, stream, ranges.iter().map(|range| &host[range.clone()]).zip(slices()))
        .unwrap();
    assert!(read(&on_gpu) == expected, "gather by {method:?} of up to {most} with gaps of {gap}");

    let (mut rest, mut at) = (&mut *host, 0);
    let holes = ranges.iter().map(|range| {
        let hole = &mut rest.split_off_mut(..range.end - at).unwrap()[range.start - at..];
        at = range.end;
        hole.fill(0);
        hole
    });
    copier.scatter_by(method, stream, slices().zip(holes)).unwrap();
    assert!(host == data, "scatter by {method:?} of up to {most} with gaps of {gap}");
}

#[test]
fn pieces_of_any_size_and_alignment_move_by_every_method() {
    let gpu = gpu();
    let (copier, stream) = (copier(&gpu), gpu.stream().unwrap());
    let (mut pinned, mut registered) =
        (gpu.pinned(MIB).unwrap(), gpu.register(vec![0; MIB]).unwrap());
    for shape in [(5000, 0), (5000, 40), (200_000, 3)] {
        for method in [None, Some(Method::Kernel), Some(Method::Packing), Some(Method::Batch)] {
            gather_and_scatter(&copier, &stream, method, &mut pinned, shape);
        }
        gather_and_scatter(&copier, &stream, None, &mut registered, shape);
        gather_and_scatter(&copier, &stream, None, &mut vec![0; MIB], shape);
        gather_and_scatter(&copier, &gpu.legacy_stream(), Some(Method::Batch), &mut pinned, shape);
    }
    // More pieces than the ring has room to list, and more bytes than the scratch holds.
    gather_and_scatter(&copier, &stream, Some(Method::Kernel), &mut pinned, (40, 5));
    gather_and_scatter(&copier, &stream, None, &mut vec![0; 40 * MIB], (300_000, 5));
    // Pieces so large that each gets a DMA of its own.
    gather_and_scatter(&copier, &stream, None, &mut vec![0; 40 * MIB], (3 * MIB, 5));
}

#[test]
fn pieces_move_on_every_gpu_and_a_bad_one_moves_none() {
    for gpu in every_gpu() {
        let (copier, stream, mut pinned) =
            (copier(&gpu), gpu.stream().unwrap(), gpu.pinned(50_000).unwrap());
        gather_and_scatter(&copier, &stream, None, &mut pinned, (5000, 9));
        gather_and_scatter(&copier, &stream, Some(Method::Batch), &mut pinned, (5000, 9));
        let on_gpu = gpu.alloc::<u8>(2).unwrap();
        let (first, second) = (on_gpu.slice(..1).unwrap(), on_gpu.slice(1..).unwrap());
        pinned[0] = 1;
        copier.gather(&stream, [(&pinned[..1], first), (&[2][..], second)]).unwrap();
        assert_fails(
            copier.gather(&stream, [(&[8][..], first), (&[9, 9][..], second)]),
            "source has 2",
        );
        copier.gather::<u8>(&stream, []).unwrap();
        assert_eq!(read(&on_gpu), [1, 2]);
    }
}

#[test]
fn pieces_in_neighbouring_allocations_are_not_one_copy() {
    const SIZE: usize = 64 << 10;
    let gpu = gpu();
    let (copier, stream, data) = (copier(&gpu), gpu.stream().unwrap(), random_bytes(2 * SIZE, 12));
    let mut buffers = Vec::from_iter((0..200).map(|_| gpu.alloc::<u8>(SIZE).unwrap()));
    buffers.sort_by_key(|buffer| buffer.as_raw());
    let pair = buffers.windows(2).find(|pair| pair[0].as_raw() + SIZE as u64 == pair[1].as_raw());
    let slices = || pair.expect("two are neighbours").iter().map(|buffer| buffer.as_slice());
    copier.gather(&stream, data.chunks(SIZE).zip(slices())).unwrap();
    assert!(Vec::from_iter(slices().flat_map(read)) == data);
    let mut back = vec![0; 2 * SIZE];
    copier.scatter(&stream, slices().zip(back.chunks_mut(SIZE))).unwrap();
    assert!(back == data);
}

#[test]
fn a_model_is_one_stream_with_no_kernel_and_no_wait_between_its_tensors() {
    let gpu = gpu();
    let (copier, stream) = (copier(&gpu), gpu.stream().unwrap());
    let sizes = [5 * MIB + 3, 1, 0, 700, MIB, 3072, 2 * MIB - 1].repeat(3);
    let tensors =
        Vec::from_iter(sizes.iter().zip(0..).map(|(&size, seed)| random_bytes(size, seed)));
    let on_gpu = Vec::from_iter(sizes.iter().map(|&size| gpu.alloc::<u8>(size).unwrap()));
    let places = || on_gpu.iter().map(|buffer| buffer.as_slice());
    let upload =
        || copier.gather(&stream, tensors.iter().map(|tensor| &tensor[..]).zip(places())).unwrap();
    match &gpu.fake {
        Some(fake) => {
            let calls = fake.calls(upload);
            let count = |name: &str| calls.iter().filter(|call| call.contains(name)).count();
            assert_eq!([count("Launch"), count("Synchronize")], [0, 2]);
        }
        None => upload(),
    }
    assert!(places().map(read).eq(tensors.iter().cloned()));
    let mut back = Vec::from_iter(sizes.iter().map(|&size| vec![0; size]));
    copier.scatter(&stream, places().zip(back.iter_mut().map(|tensor| &mut tensor[..]))).unwrap();
    assert!(back == tensors);
}

#[test]
fn the_tiniest_pinned_pieces_are_packed() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (copier, stream) = (copier(&gpu), gpu.stream().unwrap());
    let (host, on_gpu) = (gpu.pinned::<u8>(MIB).unwrap(), gpu.alloc(MIB).unwrap());
    let launches = |size: usize| {
        let places = (0..64).map(|index| on_gpu.slice(index * size..(index + 1) * size).unwrap());
        let gather = || copier.gather(&stream, host.chunks(size).zip(places)).unwrap();
        gpu.fake
            .as_ref()
            .unwrap()
            .calls(gather)
            .iter()
            .filter(|call| call.contains("Launch"))
            .count()
    };
    assert_eq!([64, 256].map(launches), [0, 1]);
}

#[test]
fn small_pinned_pieces_are_one_launch() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (copier, stream, host, on_gpu) = (
        copier(&gpu),
        gpu.stream().unwrap(),
        gpu.pinned::<u8>(MIB).unwrap(),
        gpu.alloc(MIB).unwrap(),
    );
    let pieces = host
        .chunks(4096)
        .zip((0..MIB).step_by(4096).map(|at| on_gpu.slice(at..at + 4096).unwrap()));
    let calls = gpu.fake.as_ref().unwrap().calls(|| copier.gather(&stream, pieces).unwrap());
    let count = |name: &str| calls.iter().filter(|call| call.contains(name)).count();
    assert_eq!([count("Launch"), count("PointerGetAttributes"), count("Memcpy")], [1, 1, 0]);
}

#[test]
#[cfg(feature = "cli")]
fn every_command_of_a_mailbox_runs_once_across_its_kernels_exits() {
    use crate::mailbox::{digest, with_mailbox};
    let gpu = gpu();
    let run = with_mailbox(&gpu.stream().unwrap(), |mailbox| {
        let (mut random, mut expected) = (fastrand::Rng::with_seed(1), 0);
        // It is never idle, so each launch after the first shows that a busy kernel exits.
        while mailbox.launches() < 30 {
            let burst = if random.bool() { 1 } else { random.usize(..200) };
            for command in std::iter::repeat_with(|| random.u32(..)).take(burst) {
                mailbox.submit(command)?;
                expected = digest(expected, command);
            }
            assert_eq!(mailbox.wait()?, expected);
        }
        Ok(())
    });
    run.unwrap();
}
