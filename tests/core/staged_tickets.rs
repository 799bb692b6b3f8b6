//! Copier's transfers that return at once: their order, their bounds, and attempts to escape them.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use doorbell::driver::Grid;
use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN};
use doorbell::{Copier, Error};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{MIB, assert_fails, is_own_process, kernel, read, small_copier, while_held};

#[test]
fn any_size_and_owner_goes_up_and_down_on_every_gpu() {
    for gpu in every_gpu() {
        let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
        for size in [0, 1, 65_537, MIB + 3] {
            let (data, on_gpu) = (random_bytes(size, size as u64), gpu.alloc(size).unwrap());
            let up = copier.upload_owned(&stream, Arc::<[u8]>::from(&data[..]), &on_gpu).unwrap();
            let down = copier.download_owned(&stream, &on_gpu, Box::<[u8]>::from(vec![0; size]));
            assert!(*down.unwrap().wait().unwrap() == *data && *up.wait().unwrap() == *data);
        }
    }
}

#[test]
fn they_return_while_the_stream_is_held_and_keep_their_place_in_it() {
    let gpu = gpu();
    let (copier, stream, scale) =
        (Copier::new(&gpu).unwrap(), gpu.stream().unwrap(), kernel(&gpu, "scale"));
    let (len, on_gpu) = (MIB / 2, gpu.alloc::<f32>(MIB / 2).unwrap());
    let items = |turn: usize| Vec::from_iter((0..len).map(|index| (index + turn) as f32));
    let double = || {
        let held = (scale.clone(), on_gpu.clone());
        stream.submit(held, |q, (scale, items)| unsafe {
            q.launch(scale, Grid::new(8, 256), (items, 2f32, len))
        })
    };
    // A kernel's first launch may wait for the GPU.
    drop(double());
    let turns = while_held(&stream, || {
        let turns = Vec::from_iter((0..7).map(|turn| {
            let up = copier.upload_owned(&stream, items(turn), &on_gpu).unwrap();
            (
                up,
                double().unwrap(),
                copier.download_owned(&stream, &on_gpu, vec![0.0; len]).unwrap(),
            )
        }));
        assert!(
            turns.iter().all(|(up, _, down)| !up.is_done().unwrap() && !down.is_done().unwrap())
        );
        turns
    });
    for (turn, (_, _, down)) in turns.into_iter().enumerate().rev() {
        assert!(
            down.wait().unwrap().into_iter().eq(items(turn).into_iter().map(|item| 2.0 * item))
        );
    }
}

#[test]
fn a_held_stream_holds_up_neither_another_streams_tickets_nor_a_blocking_copy() {
    // On a real GPU, streams that share a channel wait for each other whatever Copier does.
    let (gpu, data) = (TestGpu::fake(profile::DISCRETE), random_bytes(2 * MIB, 30));
    let (copier, held, free) = (small_copier(&gpu), gpu.stream().unwrap(), gpu.stream().unwrap());
    let [stuck, on_gpu] = [(); 2].map(|()| gpu.alloc::<u8>(data.len()).unwrap());
    let tickets = while_held(&held, || {
        let tickets = [(); 5].map(|()| copier.upload_owned(&held, data.clone(), &stuck).unwrap());
        copier.upload(&free, &data, &on_gpu).unwrap();
        let down = copier.download_owned(&free, &on_gpu, vec![0; data.len()]).unwrap();
        assert!(down.wait().unwrap() == data);
        assert!(gpu.fake.as_ref().unwrap().pinned_bytes() <= 2 * MIB + 64);
        tickets
    });
    drop(tickets);
    assert!(read(&stuck) == data);
}

#[test]
fn a_free_that_waits_for_the_gpu_does_not_deadlock_with_a_ticket() {
    let (gpu, data) = (gpu(), random_bytes(8 * MIB, 31));
    let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
    let (on_gpu, spare) = (gpu.alloc(data.len()).unwrap(), gpu.alloc::<u8>(64 * MIB).unwrap());
    let pinned = gpu.pinned::<u8>(8 * MIB).unwrap();
    let ticket = copier.upload_owned(&stream, data.clone(), &on_gpu).unwrap();
    drop((spare, pinned));
    gpu.wait().unwrap();
    assert!(read(&on_gpu) == data && ticket.wait().unwrap() == data);
}

#[test]
fn threads_and_streams_share_the_tickets_of_one_copier() {
    let gpu = gpu();
    let (copier, shared) = (small_copier(&gpu), gpu.stream().unwrap());
    std::thread::scope(|threads| {
        for seed in 0..6 {
            let stream = if seed % 2 == 0 { shared.clone() } else { gpu.stream().unwrap() };
            let (copier, on_gpu) = (&copier, gpu.alloc::<u8>(300_000 + seed).unwrap());
            threads.spawn(move || {
                let turns = Vec::from_iter((0..5).map(|turn| {
                    let data = random_bytes(on_gpu.len(), (10 * seed + turn) as u64);
                    let up = copier.upload_owned(&stream, data, &on_gpu).unwrap();
                    (up, copier.download_owned(&stream, &on_gpu, vec![0; on_gpu.len()]).unwrap())
                }));
                assert!(
                    turns.into_iter().all(|(up, down)| down.wait().unwrap() == up.wait().unwrap())
                );
            });
        }
    });
}

#[test]
fn a_ticket_may_move_and_outlive_all_that_it_was_made_from() {
    let gpu = gpu();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc(4096).unwrap());
    // An array's bytes are in the owner itself.
    let tickets = while_held(&stream, || {
        let up = copier.upload_owned(&stream, [7u8; 4096], &on_gpu).unwrap();
        Box::new((up, copier.download_owned(&stream, &on_gpu, [0u8; 4096]).unwrap()))
    });
    drop((copier, stream, on_gpu));
    let down = std::thread::spawn(move || tickets.1.wait().unwrap()).join().unwrap();
    assert_eq!(down, [7; 4096]);
}

/// Notes its last byte when it is dropped.
struct Witness(Vec<u8>, Rc<Cell<Option<u8>>>);

impl AsMut<[u8]> for Witness {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.1.set(self.0.last().copied());
    }
}

#[test]
fn a_drop_or_a_panic_waits_for_the_threads_and_forgetting_leaks() {
    let gpu = gpu();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc(2 * MIB).unwrap());
    gpu.scope(|s| s.queue(&stream).fill(&on_gpu, 9u8)).unwrap();
    let seen = Rc::new(Cell::new(None));
    let download =
        || copier.download_owned(&stream, &on_gpu, Witness(vec![0; 2 * MIB], seen.clone()));
    drop(download().unwrap());
    assert_eq!(seen.take(), Some(9));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        let _ticket = download().unwrap();
        std::panic::resume_unwind(Box::new(()))
    }));
    assert!(panicked.is_err() && seen.take() == Some(9));

    gpu.allow_leaks();
    std::mem::forget(download().unwrap());
    let mut back = vec![0; 2 * MIB];
    copier.download(&stream, &on_gpu, &mut back).unwrap();
    drop((copier, on_gpu));
    assert!(seen.get().is_none() && back == vec![9; 2 * MIB]);
}

#[test]
fn a_ticket_that_is_done_has_its_data() {
    let (gpu, data) = (gpu(), random_bytes(3 * MIB, 32));
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc(data.len()).unwrap());
    stream.upload_sync(&data, &on_gpu).unwrap();
    let landing = vec![0u8; data.len()];
    let start = landing.as_ptr();
    let ticket = copier.download_owned(&stream, &on_gpu, landing).unwrap();
    while !ticket.is_done().unwrap() {}
    assert!(unsafe { std::slice::from_raw_parts(start, data.len()) } == data);
}

#[test]
fn bad_arguments_give_the_memory_back() {
    let gpu = TestGpu::fake(profile::TWO_GPUS);
    let other = gpu.driver().device(1).unwrap().open().unwrap();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc::<u8>(2).unwrap());
    let rejected = copier.upload_owned(&stream, vec![1, 2, 3], &on_gpu).unwrap_err();
    assert!(matches!(rejected.error(), Error::LengthMismatch { .. }));
    assert_eq!(rejected.into_inner(), Some(vec![1, 2, 3]));
    assert_fails(copier.download_owned(&other.stream().unwrap(), &on_gpu, [0; 2]), "another GPU");
    assert_fails(copier.upload_owned(&stream, [0u8; 2], &other.alloc(2).unwrap()), "another GPU");
}

#[test]
fn a_failure_midway_leaves_no_stream_waiting_and_the_next_ticket_whole() {
    let (gpu, data) = (TestGpu::fake(profile::DISCRETE), random_bytes(MIB, 33));
    let (fake, copier, stream) =
        (gpu.fake.as_ref().unwrap(), small_copier(&gpu), gpu.stream().unwrap());
    let on_gpu = gpu.alloc::<u8>(MIB).unwrap();
    for (call, skip) in
        ["WaitValue", "Memcpy", "WriteValue"].into_iter().flat_map(|call| [(call, 0), (call, 9)])
    {
        let before = copier.upload_owned(&stream, data.clone(), &on_gpu).unwrap();
        fake.fail(call, skip, 1, CUDA_ERROR_UNKNOWN);
        assert_fails(copier.download_owned(&stream, &on_gpu, vec![0; MIB]), call);
        fake.fail(call, skip, 1, CUDA_ERROR_UNKNOWN);
        let rejected = copier.upload_owned(&stream, data.clone(), &on_gpu).unwrap_err();
        assert!(fake.pending() == 0 && before.wait().is_ok());
        let up = copier.upload_owned(&stream, rejected.into_inner().unwrap(), &on_gpu).unwrap();
        let downs =
            [(); 4].map(|()| copier.download_owned(&stream, &on_gpu, vec![0; MIB]).unwrap());
        assert!(downs.into_iter().chain([up]).all(|ticket| ticket.wait().unwrap() == data));
    }
    let tickets = [(); 5].map(|()| copier.upload_owned(&stream, data.clone(), &on_gpu).unwrap());
    fake.fail("cuEventSynchronize", 0, 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    for ticket in tickets.into_iter().rev() {
        let rejected = ticket.wait().unwrap_err();
        assert!(
            rejected.to_string().contains("The context is dead") && rejected.into_inner().is_some()
        );
    }
}

#[test]
fn a_forked_child_can_drop_a_ticket_and_idle_threads_use_no_cpu() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc(MIB).unwrap());
    let ticket = copier.upload_owned(&stream, vec![1u8; MIB], &on_gpu).unwrap();
    let child = unsafe { libc::fork() };
    if child == 0 {
        let refused =
            ticket.wait().is_err_and(|rejected| matches!(rejected.error(), Error::Forked));
        drop(copier);
        unsafe { libc::_exit(i32::from(!refused)) };
    }
    let mut status = -1;
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert!(status == 0 && ticket.wait().is_ok());

    let settle = |done: &dyn Fn() -> bool| {
        assert!((0..500).any(|_| (std::thread::sleep(Duration::from_millis(20)), done()).1))
    };
    let threads = || crate::copier::threads_named("doorbell-ticket");
    settle(&|| threads().iter().map(|thread| thread.0).eq(['S'; 4]));
    let asleep = threads();
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(threads(), asleep);
    drop(copier);
    settle(&|| threads().is_empty());
}
