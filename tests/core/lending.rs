//! What tickets and graphs can own, and the errors that leave a scope.

use std::time::Instant;

use bytemuck::Pod;
use doorbell::driver::{
    Attribute, DeviceBuffer, Event, EventFlags, Grid, Kernel, Lend, Managed, Pinned, Value,
};

use crate::support::{TestGpu, every_gpu, gpu, profile};
use crate::{assert_fails, kernel, read};

doorbell::lend! {
    #[derive(Debug)]
    struct Pair<T: Pod> => PairView {
        on_gpu: DeviceBuffer<T>,
        outputs: [Pinned<T>; 2],
    }
}

doorbell::lend! {
    struct Job => JobView {
        pair: Pair<u16>,
        value: u16,
        began: Value<Instant>,
        mark: Option<Event>,
    }
}

#[test]
fn a_ticket_holds_a_struct_of_arrays_options_and_values() {
    let gpu = gpu();
    let pair =
        Pair { on_gpu: gpu.alloc(3).unwrap(), outputs: [0; 2].map(|_| gpu.pinned(3).unwrap()) };
    let (began, mark) = (Instant::now(), gpu.event(EventFlags::empty()).ok());
    let ticket = gpu.stream().unwrap().submit(
        Job { pair, value: 700, began: Value(began), mark },
        |q, job| {
            let PairView { on_gpu, outputs } = job.pair;
            for (value, output) in (job.value..).zip(outputs) {
                q.fill(on_gpu, value).and(q.download(on_gpu, output))?;
            }
            q.timestamp(job.mark.unwrap())
        },
    );
    // The ticket moves, with the struct in it, while the work is queued.
    let job = Box::new(ticket.unwrap()).wait().unwrap();
    assert_eq!(job.pair.outputs.each_ref().map(|output| output.to_vec()), [[700; 3], [701; 3]]);
    assert!(job.began.0 == began && job.mark.unwrap().is_done().unwrap());
}

fn tripled<'q>(
    q: doorbell::driver::Queue<'q>,
    (scale, memory): <(Kernel, Managed<f32>) as Lend>::View<'q>,
) -> doorbell::Result<()> {
    unsafe { q.launch(scale, Grid::ONE, (q.managed(memory)?, 3f32, 2u64)) }
}

#[test]
fn managed_memory_goes_to_and_fro_in_tickets() {
    for gpu in every_gpu() {
        let (stream, mut held) =
            (gpu.stream().unwrap(), (kernel(&gpu, "scale"), gpu.managed(2).unwrap()));
        for round in [1.0, 2.0] {
            let ticket = stream.submit(held, |q, (scale, mut memory)| {
                memory.copy_from_slice(&[round, 10.0]);
                tripled(q, (scale, memory))
            });
            held = ticket.unwrap().wait().unwrap();
            assert_eq!(held.1[..], [3.0 * round, 30.0]);
        }
    }
}

#[test]
fn without_concurrent_access_the_cpu_never_sees_managed_memory_that_the_device_has() {
    let gpu = TestGpu::fake(profile::ORIN);
    let (fake, stream) = (gpu.fake.as_ref().unwrap(), gpu.stream().unwrap());
    let attaches = |work: &mut dyn FnMut()| {
        fake.calls(work).iter().filter(|call| call.contains("Attach")).count()
    };
    let held = (kernel(&gpu, "scale"), gpu.managed(2).unwrap());
    let mut held = stream.submit(held, tripled).unwrap().wait().unwrap();
    assert_eq!([0; 2].map(|_| attaches(&mut || held.1[0] = 1.0)), [1, 0]);
    // A view that is made by hand has no ticket to give the memory back.
    gpu.scope(|s| tripled(s.queue(&stream), held.view())).unwrap();
    assert_eq!(attaches(&mut || assert_eq!(held.view().1[0], 3.0)), 1);
}

#[test]
fn a_graph_records_managed_memory_only_where_the_cpu_may_touch_it_between_replays() {
    for gpu in every_gpu() {
        let (stream, held) =
            (gpu.stream().unwrap(), (kernel(&gpu, "scale"), gpu.managed(2).unwrap()));
        let graph = gpu.capture_with(held, |c, views| tripled(c.queue()?, views));
        if !gpu.device().has(Attribute::CONCURRENT_MANAGED_ACCESS).unwrap() {
            assert!(graph.is_err_and(|refused| refused.error().is_unsupported()));
            continue;
        }
        let mut graph = graph.unwrap();
        graph.buffers().1.fill(2.0);
        gpu.scope(|s| s.queue(&stream).replay(&graph)).unwrap();
        assert_eq!(graph.buffers().1[..], [6.0; 2]);
    }
}

#[test]
fn mapped_memory_can_be_filled_and_copied() {
    for gpu in every_gpu() {
        let (stream, on_gpu, mut host) =
            (gpu.stream().unwrap(), gpu.alloc(5).unwrap(), gpu.pinned(5).unwrap());
        let filled = gpu.scope(|s| {
            let (q, mapped) = (s.queue(&stream), host.mapped_mut(&gpu)?);
            q.fill(mapped, 0x0102_0304u32).and(q.copy(mapped, &on_gpu))
        });
        filled.unwrap();
        assert_eq!((host.to_vec(), read(&on_gpu)), (vec![0x0102_0304; 5], vec![0x0102_0304; 5]));
    }
}

#[test]
fn a_scope_waits_before_it_gives_the_callers_own_error() {
    let gpu = gpu();
    let (stream, on_gpu, mut output) =
        (gpu.stream().unwrap(), gpu.alloc::<u8>(1).unwrap(), gpu.pinned(1).unwrap());
    let outcome: Result<u8, Box<dyn std::error::Error>> = gpu.try_scope(|s| {
        s.queue(&stream).fill(&on_gpu, 9)?;
        s.queue(&stream).download(&on_gpu, &mut output)?;
        Ok("no number".parse()?)
    });
    assert!(outcome.unwrap_err().is::<std::num::ParseIntError>() && output[0] == 9);
}

#[test]
fn a_rejected_graph_is_an_error_that_threads_can_share() {
    let gpu = gpu();
    let submit = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let graph = gpu.capture(|_| Ok(()))?;
        gpu.stream()?.submit(graph, |q, _| q.gpu().reserve(1).map(drop))?.wait()?;
        Ok(())
    };
    assert_fails(submit(), "granularity");
}
