use doorbell::Error;
use doorbell::driver::{Advice, Attribute, Grid, HostFlags, Location};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{assert_fails, kernel, read};

#[test]
fn every_host_flag_round_trips() {
    let gpu = gpu();
    let (stream, on_gpu, data) =
        (gpu.stream().unwrap(), gpu.alloc(5000).unwrap(), random_bytes(5000, 1));
    for flags in (0..8).map(HostFlags::from_bits_retain) {
        let (mut input, mut output) =
            (gpu.pinned_with(5000, flags).unwrap(), gpu.pinned_with(5000, flags).unwrap());
        input.copy_from_slice(&data);
        gpu.scope(|s| {
            s.queue(&stream)
                .upload(&input, &on_gpu)
                .and(s.queue(&stream).download(&on_gpu, &mut output))
        })
        .unwrap();
        assert!(output[..] == data, "{flags:?}");
    }
}

#[test]
fn too_much_memory_is_an_error_that_names_the_size() {
    let gpu = gpu();
    assert_fails(gpu.alloc::<u8>(1 << 50), "cuMemAlloc failed for 1 PiB: CUDA_ERROR_OUT_OF_MEMORY");
    assert_fails(gpu.alloc::<u8>(1 << 50), "of device memory is free");
    assert_eq!(gpu.alloc::<u8>(1).unwrap().len(), 1);
    assert_fails(TestGpu::fake(profile::WSL2).pinned::<u8>(1 << 30), "Pin less");
}

#[test]
fn sizes_that_overflow_never_reach_the_driver() {
    let gpu = gpu();
    for len in [usize::MAX, usize::MAX / 8 + 2, usize::MAX / 8] {
        let errors = [
            gpu.alloc::<u64>(len).err(),
            gpu.pinned::<u64>(len).err(),
            gpu.managed::<u64>(len).err(),
            gpu.stream().unwrap().alloc::<u64>(len).err(),
        ];
        assert!(
            errors.iter().all(|error| matches!(error, Some(Error::SizeOverflow { .. }))),
            "{errors:?}"
        );
    }
}

#[test]
fn nothing_at_all_can_be_allocated_and_copied() {
    let gpu = gpu();
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u32>(0).unwrap());
    let (mut pinned, mut managed) = (gpu.pinned::<u32>(0).unwrap(), gpu.managed::<u32>(0).unwrap());
    let registered = gpu.register(Vec::<u32>::new()).unwrap();
    assert_eq!(pinned.mapped(&gpu).unwrap().as_raw(), 0);
    gpu.scope(|s| {
        let q = s.queue(&stream);
        q.upload(&registered, &on_gpu)?;
        q.fill(&on_gpu, 1)?;
        q.copy(&on_gpu, s.managed(&mut managed)?)?;
        q.batch().submit()?;
        q.download(&on_gpu, &mut pinned)
    })
    .unwrap();
    assert!(pinned.is_empty() && managed.is_empty());
    assert_eq!(read(&gpu.alloc::<()>(7).unwrap()).len(), 7);
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn slices_keep_to_their_bounds() {
    let gpu = gpu();
    let buffer = gpu.alloc::<u32>(10).unwrap();
    assert_eq!(buffer.slice(2..).unwrap().slice(3..=4).unwrap().as_raw(), buffer.as_raw() + 20);
    assert_fails(buffer.slice(5..11), "5..11 is not within a length of 10");
    assert_fails(buffer.slice(6..5), "not within");
    assert_fails(buffer.part(..=usize::MAX), "not within");
    assert_fails(gpu.pinned::<u8>(4).unwrap().split_mut(5), "not within");
    assert_eq!(buffer.as_slice().cast::<u64>().unwrap().len(), 5);
    assert_fails(buffer.slice(1..9).unwrap().cast::<u64>(), "alignment");
    assert_fails(buffer.slice(..3).unwrap().cast::<u64>(), "whole number");
}

#[test]
fn a_part_keeps_its_allocation_alive() {
    let gpu = gpu();
    let part = gpu.alloc::<u8>(100).unwrap().part(97..).unwrap();
    gpu.stream().unwrap().upload_sync(&[1, 2, 3], &part).unwrap();
    assert_eq!(read(&part), [1, 2, 3]);
}

#[test]
fn stream_ordered_memory_outlives_the_handle_of_its_stream() {
    let gpu = gpu();
    let stream = gpu.stream().unwrap();
    let buffer = stream.alloc::<u16>(3).unwrap();
    gpu.scope(|s| s.queue(&stream).fill(&buffer, 0x1234)).unwrap();
    drop(stream);
    assert_eq!(read(&buffer), [0x1234; 3]);
}

#[test]
fn a_vec_is_pinned_where_it_is_or_given_back() {
    for gpu in every_gpu() {
        let (stream, on_gpu, data) =
            (gpu.stream().unwrap(), gpu.alloc(1 << 20).unwrap(), random_bytes(1 << 20, 2));
        stream.upload_sync(&data, &on_gpu).unwrap();
        let mut registered = match gpu.register(vec![0u8; 1 << 20]) {
            Ok(registered) => registered,
            Err(rejected) => {
                assert!(
                    rejected.error().is_unsupported()
                        && !gpu.device().has(Attribute::HOST_REGISTER_SUPPORTED).unwrap()
                );
                assert_eq!(rejected.into_inner().unwrap().len(), 1 << 20);
                continue;
            }
        };
        assert!(gpu.is_pinned(&registered[5..]).unwrap());
        gpu.scope(|s| s.queue(&stream).download(&on_gpu, &mut registered)).unwrap();
        let plain = registered.unregister().unwrap();
        assert!(plain == data && !gpu.is_pinned(&plain).unwrap());
    }
}

#[test]
fn read_only_memory_can_be_registered_and_uploaded() {
    static TABLE: [u8; 8192] = [7; 8192];
    for gpu in every_gpu() {
        let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc(8192).unwrap());
        let lent = gpu.with_registered_read_only(&TABLE, |table| {
            gpu.scope(|s| s.queue(&stream).upload(table, &on_gpu))
        });
        if !gpu.device().has(Attribute::READ_ONLY_HOST_REGISTER_SUPPORTED).unwrap() {
            assert!(lent.unwrap_err().is_unsupported());
            continue;
        }
        lent.unwrap();
        assert_eq!(read(&on_gpu), TABLE);
        let owned = gpu.register_read_only(vec![9u8; 1 << 20]).unwrap();
        gpu.scope(|s| s.queue(&stream).upload(owned.slice(..8192)?, &on_gpu)).unwrap();
        assert_eq!(read(&on_gpu), [9; 8192]);
    }
}

#[test]
fn a_kernel_works_on_mapped_memory_in_place() {
    for gpu in every_gpu() {
        let (stream, scale) = (gpu.stream().unwrap(), kernel(&gpu, "scale"));
        let mut data = gpu.pinned_from(&[1.0f32, 2.0, 3.0]).unwrap();
        gpu.scope(|s| unsafe {
            s.queue(&stream).launch(
                &scale,
                Grid::ONE,
                (data.slice_mut(1..)?.mapped_mut(&gpu)?, 2.0f32, 2u64),
            )
        })
        .unwrap();
        assert_eq!(data[..], [1.0, 4.0, 6.0]);
    }
}

#[test]
fn managed_memory_goes_to_the_gpu_and_back() {
    for gpu in every_gpu() {
        let (stream, scale) = (gpu.stream().unwrap(), kernel(&gpu, "scale"));
        let concurrent = gpu.device().has(Attribute::CONCURRENT_MANAGED_ACCESS).unwrap();
        let works = |result: doorbell::Result<()>| {
            assert_eq!(result.map_err(|e| e.is_unsupported()), concurrent.then_some(()).ok_or(true))
        };
        let mut data = gpu.managed::<f32>(5000).unwrap();
        data.fill(1.5);
        for on in [true, false] {
            works(data.advise(Advice::ReadMostly(on)));
            works(data.advise(Advice::PreferredLocation(on.then_some(Location::Host))));
            works(data.advise(Advice::AccessedBy(Location::Device, on)));
        }
        gpu.scope(|s| {
            let (q, data) = (s.queue(&stream), s.managed(&mut data)?);
            works(q.prefetch(data, Location::Device));
            unsafe { q.launch(&scale, Grid::new(4, 64), (data, 2.0f32, data.len())) }?;
            works(q.prefetch(data, Location::Host));
            Ok(())
        })
        .unwrap();
        assert!(data.iter().all(|&item| item == 3.0));
    }
}

#[test]
fn without_concurrent_access_managed_memory_returns_to_the_host_even_after_a_panic() {
    let gpu = TestGpu::fake(profile::ORIN);
    let (fake, mut data) = (gpu.fake.as_ref().unwrap(), gpu.managed::<u8>(10).unwrap());
    let calls = fake.calls(|| {
        let lend = || gpu.scope::<()>(|s| s.managed(&mut data).map(|_| panic!("on purpose")));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(lend)).is_err());
    });
    assert_eq!(calls.iter().filter(|call| *call == "cuStreamAttachMemAsync").count(), 2);
    assert_eq!(fake.pending(), 0);
}

#[test]
fn registrations_share_a_page_only_if_they_are_of_one_kind() {
    let (gpu, mut page) = (gpu(), doorbell_host::anonymous_pages(4096, false).unwrap());
    let (front, back) = page.split_at_mut(100);
    let both = gpu.with_registered(front, |_| {
        assert_fails(gpu.with_registered_read_only(back, |_| Ok(())), "cannot share a page");
        gpu.with_registered(back, |back| gpu.is_pinned(back))
    });
    assert!(both.unwrap());
}
