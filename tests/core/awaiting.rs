//! Tickets as futures, and waits that sleep.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use doorbell::driver::{Code, DeviceBuffer, Grid, Pinned, Stream, Ticket};
use doorbell::sys::CUDA_ERROR_UNKNOWN;
use doorbell::{Error, Gpu};

use crate::support::{TestGpu, block_on, every_gpu, gpu, profile, random_bytes};
use crate::{MIB, assert_fails, is_own_process, kernel, small_copier, while_held};

const DEADLINE: Duration = Duration::from_secs(60);

type Buffers = (DeviceBuffer<u32>, Pinned<u32>);

fn buffers(gpu: &Gpu) -> Buffers {
    (gpu.alloc(4).unwrap(), gpu.pinned(4).unwrap())
}

/// More work than the fake does for one query.
fn filling(stream: &Stream, buffers: Buffers, value: u32) -> Ticket<Buffers> {
    let ticket = stream.submit(buffers, |q, (on_gpu, output)| {
        q.fill(on_gpu, 0).and(q.fill(on_gpu, value)).and(q.download(on_gpu, output))
    });
    ticket.unwrap()
}

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        self.0()
    }
}

#[track_caller]
fn start<H>(ticket: &mut Ticket<H>, on_wake: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(Calls(on_wake)));
    assert!(Pin::new(ticket).poll(&mut Context::from_waker(&waker)).is_pending());
}

#[track_caller]
fn start_for_channel<H>(ticket: &mut Ticket<H>) -> mpsc::Receiver<()> {
    let (wake, woken) = mpsc::channel();
    start(ticket, move || _ = wake.send(()));
    woken
}

#[test]
fn a_ticket_can_be_awaited_or_slept_for() {
    for gpu in every_gpu() {
        let (stream, mut held) = (gpu.stream().unwrap(), buffers(&gpu));
        for value in 0..20 {
            let ticket = filling(&stream, held, value);
            held = if value % 2 == 0 { block_on(ticket) } else { ticket.wait_asleep() }.unwrap();
            assert_eq!(held.1[..], [value; 4]);
        }
    }
}

#[test]
fn tasks_on_tokios_threads_await_tickets_of_shared_streams() {
    let gpu = gpu();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    let streams = [gpu.stream().unwrap(), gpu.stream().unwrap()];
    let tasks = Vec::from_iter((0..12).map(|task| {
        let (stream, mut held) = (streams[task as usize % 2].clone(), buffers(&gpu));
        runtime.spawn(async move {
            for value in (0..30).map(|round| task * 100 + round) {
                held = filling(&stream, held, value).await?;
                assert_eq!(held.1[..], [value; 4]);
            }
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(())
        })
    }));
    tasks.into_iter().for_each(|task| block_on(task).unwrap().unwrap());
}

#[test]
fn only_the_latest_waker_is_woken_and_not_before_the_work_has_ended() {
    let gpu = gpu();
    let (stream, held) = (gpu.stream().unwrap(), buffers(&gpu));
    let (ticket, first, second) = while_held(&stream, || {
        let mut ticket = filling(&stream, held, 1);
        let (first, second) = (start_for_channel(&mut ticket), start_for_channel(&mut ticket));
        assert!(second.recv_timeout(Duration::from_millis(50)).is_err());
        (ticket, first, second)
    });
    second.recv_timeout(DEADLINE).unwrap();
    assert!(first.try_recv().is_err() && ticket.is_done().unwrap());
    assert_eq!(block_on(ticket).unwrap().1[..], [1; 4]);
}

#[test]
fn nothing_polls_the_driver_and_what_wakes_is_made_once() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (stream, fake) = (gpu.stream().unwrap(), gpu.fake.as_ref().unwrap());
    let (_current, held) = (gpu.make_current().unwrap(), buffers(&gpu));
    let ticket = filling(&stream, block_on(filling(&stream, held, 1)).unwrap(), 2);
    let mut held = None;
    let mut calls = fake.calls(|| held = Some(block_on(ticket).unwrap()));
    calls.retain(|call| !call.contains("Current"));
    let expected =
        "cuEventQuery cuStreamWaitEvent cuEventRecord cuEventSynchronize cuEventSynchronize";
    assert_eq!(calls.join(" "), expected);
}

#[test]
fn an_earlier_ticket_is_woken_though_a_later_one_was_polled_first() {
    let gpu = gpu();
    let (stream, [a, b]) = (gpu.stream().unwrap(), [buffers(&gpu), buffers(&gpu)]);
    let [first_gate, second_gate] = [gpu.signal().unwrap(), gpu.signal().unwrap()];
    let open = doorbell::driver::Until::Equal(1);
    let outcome = gpu.scope(|s| {
        unsafe { s.queue(&stream).wait_value(&first_gate, open) }?;
        let mut early = filling(&stream, a, 1);
        unsafe { s.queue(&stream).wait_value(&second_gate, open) }?;
        let mut late = filling(&stream, b, 2);
        let woken =
            catch_unwind(AssertUnwindSafe(|| [&mut late, &mut early].map(start_for_channel)));
        first_gate.store(1);
        let seen = woken.map(|[late, early]| {
            (early.recv_timeout(DEADLINE / 6).is_ok(), late.try_recv().is_ok())
        });
        second_gate.store(1);
        Ok(seen)
    });
    assert_eq!(outcome.unwrap().unwrap(), (true, false));
}

#[test]
fn what_tickets_took_by_being_polled_newest_first_is_given_back() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (stream, fake) = (gpu.stream().unwrap(), gpu.fake.as_ref().unwrap());
    let held = Vec::from_iter((0..12).map(|_| buffers(&gpu)));
    let mut calls = fake.calls(|| {
        let tickets = while_held(&stream, || {
            let mut tickets = Vec::from_iter(held.into_iter().map(|it| filling(&stream, it, 1)));
            tickets.iter_mut().rev().for_each(|ticket| start(ticket, || ()));
            tickets
        });
        tickets.into_iter().for_each(|ticket| drop(block_on(ticket).unwrap()));
    });
    calls.extend(fake.calls(|| drop(block_on(filling(&stream, buffers(&gpu), 2)).unwrap())));
    let count = |name| calls.iter().filter(|call| call.starts_with(name)).count();
    assert_eq!((count("cuStreamCreate"), count("cuStreamDestroy")), (12, 8));
}

#[test]
fn a_staged_ticket_is_woken_after_its_threads_too() {
    let gpu = gpu();
    let (copier, stream, data) =
        (small_copier(&gpu), gpu.stream().unwrap(), random_bytes(3 * MIB, 1));
    let on_gpu = gpu.alloc(data.len()).unwrap();
    let up = copier.upload_owned(&stream, data.clone(), &on_gpu).unwrap();
    let (down, woken) = while_held(&stream, || {
        let mut down = copier.download_owned(&stream, &on_gpu, vec![0; data.len()]).unwrap();
        let woken = start_for_channel(&mut down);
        (down, woken)
    });
    woken.recv_timeout(DEADLINE).unwrap();
    assert!(down.is_done().unwrap());
    assert!(block_on(down).unwrap() == data && up.wait_asleep().unwrap() == data);
}

#[test]
fn a_future_that_is_dropped_waits_and_one_that_is_forgotten_leaks() {
    let gpu = gpu();
    let (stream, [a, b]) = (gpu.stream().unwrap(), [buffers(&gpu), buffers(&gpu)]);
    let (on_gpu, (dropping, dropped)) = (b.0.clone(), mpsc::channel());
    std::thread::scope(|threads| {
        while_held(&stream, || {
            let [mut cancelled, mut forgotten] = [filling(&stream, a, 1), filling(&stream, b, 2)];
            start(&mut cancelled, || ());
            start(&mut forgotten, || ());
            std::mem::forget(forgotten);
            threads.spawn(move || (drop(cancelled), dropping.send(())));
            assert!(dropped.recv_timeout(Duration::from_millis(50)).is_err());
        })
    });
    stream.wait().unwrap();
    assert_eq!(crate::read(&on_gpu), [2; 4]);
    gpu.fake.iter().for_each(|fake| assert_eq!(fake.pinned_bytes(), 16));
    gpu.allow_leaks();
}

/// An executor that has shut down drops a task where it is woken.
#[test]
fn a_waker_may_panic_or_drop_the_ticket_and_its_stream() {
    let gpu = gpu();
    let (stream, [a, b]) = (gpu.stream().unwrap(), [buffers(&gpu), buffers(&gpu)]);
    let (task, (done, is_done)) = (Arc::new(Mutex::new(None)), mpsc::channel());
    let mut slot = task.lock().unwrap();
    let panicking = while_held(&stream, || {
        let mut panicking = filling(&stream, a, 1);
        start(&mut panicking, || panic!("on purpose"));
        let task = task.clone();
        start(slot.insert(filling(&stream, b, 2)), move || {
            let ticket = task.lock().unwrap().take();
            done.send(ticket.unwrap().wait().map(|held| held.1[0])).unwrap()
        });
        panicking
    });
    assert_eq!(panicking.wait().unwrap().1[0], 1);
    drop((stream, slot));
    assert_eq!(is_done.recv_timeout(DEADLINE).unwrap().unwrap(), 2);
}

#[test]
fn a_future_ends_when_the_context_dies_by_an_illegal_access() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let (stream, store, gate) =
        (gpu.stream().unwrap(), kernel(&gpu, "store_word"), gpu.signal().unwrap());
    // A kernel's first launch may wait for the held stream.
    gpu.scope(|s| unsafe { s.queue(&stream).launch(&store, Grid::ONE, (&gate, 0u32)) }).unwrap();
    let (ticket, woken) = {
        let gate = &*Box::leak(Box::new(gate));
        let ticket = stream.submit(store, |q, store| unsafe {
            q.wait_value(gate, doorbell::driver::Until::Equal(1))?;
            q.launch(store, Grid::ONE, (16u64, 1u32))
        });
        let mut ticket = ticket.unwrap();
        let woken = catch_unwind(AssertUnwindSafe(|| start_for_channel(&mut ticket)));
        gate.store(1);
        (ticket, woken.unwrap())
    };
    woken.recv_timeout(DEADLINE).unwrap();
    let rejected = block_on(ticket).unwrap_err();
    assert_eq!(rejected.error().code(), Some(Code::ILLEGAL_ADDRESS));
    assert!(rejected.into_inner().is_some());
    gpu.allow_leaks();
}

#[test]
fn a_future_that_can_prove_nothing_leaks() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (fake, stream) = (gpu.fake.as_ref().unwrap(), gpu.stream().unwrap());
    let ticket = filling(&stream, buffers(&gpu), 1);
    fake.fail("Synchronize", 0, 100, CUDA_ERROR_UNKNOWN);
    let (error, held) = block_on(ticket).unwrap_err().into_parts();
    assert_fails(Err::<(), _>(error), "cuEventSynchronize failed");
    assert!(held.is_none() && fake.pinned_bytes() == 16);
    gpu.allow_leaks();
}

#[test]
fn a_forked_child_does_not_wait_for_a_thread_that_it_lacks() {
    if !is_own_process() {
        return;
    }
    let gpu = TestGpu::fake(profile::DISCRETE);
    let (stream, held) = (gpu.stream().unwrap(), buffers(&gpu));
    let ticket = while_held(&stream, || {
        let mut ticket = filling(&stream, held, 1);
        start(&mut ticket, || ());
        std::thread::sleep(Duration::from_millis(20));
        let child = unsafe { libc::fork() };
        if child == 0 {
            let is_refused = block_on(ticket).is_err_and(|it| matches!(it.error(), Error::Forked));
            unsafe { libc::_exit(i32::from(!is_refused)) };
        }
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        ticket
    });
    assert_eq!(block_on(ticket).unwrap().1[0], 1);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_real_gpu_awaiting_and_sleeping_leave_the_core_to_others() {
    crate::support::require_real_gpu();
    if !is_own_process() {
        return;
    }
    let cpu_time = || {
        let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID);
        Duration::from(now.unwrap())
    };
    let gpu = gpu();
    let (stream, held) = (gpu.stream().unwrap(), Duration::from_millis(500));
    let waits: [fn(Ticket<Buffers>); 2] = [|it| drop(block_on(it)), |it| drop(it.wait_asleep())];
    for wait in waits {
        let buffers = buffers(&gpu);
        std::thread::scope(|threads| {
            while_held(&stream, || {
                let (ticket, before) = (filling(&stream, buffers, 1), cpu_time());
                let waiting = threads.spawn(move || wait(ticket));
                std::thread::sleep(held);
                let used = cpu_time() - before;
                assert!(!waiting.is_finished() && used < held / 4, "{used:?}");
            })
        });
    }
}
