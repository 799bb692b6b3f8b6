use std::collections::VecDeque;

use doorbell::driver::{DeviceBuffer, EventFlags, Stream, StreamFlags, Until};

use crate::support::{TestGpu, every_gpu, gpu, profile, random_bytes};
use crate::{assert_fails, read};

#[test]
fn priorities_are_clamped_to_the_range() {
    let gpu = gpu();
    let range = gpu.stream_priorities().unwrap();
    let priority =
        |wanted| gpu.stream_with(StreamFlags::NON_BLOCKING, wanted).unwrap().priority().unwrap();
    assert_eq!((priority(-1000), priority(1000)), range.into_inner());
}

#[test]
fn an_event_or_the_legacy_stream_orders_two_streams() {
    let gpu = gpu();
    let event = gpu.event(EventFlags::NO_TIMING).unwrap();
    let (first, second) = (gpu.stream().unwrap(), gpu.stream().unwrap());
    let (blocking, legacy) =
        (gpu.stream_with(StreamFlags::empty(), 0).unwrap(), gpu.legacy_stream());
    let (on_gpu, mut output) = (gpu.alloc(1 << 20).unwrap(), gpu.pinned(1 << 20).unwrap());
    let pairs = [(&first, &second, true), (&blocking, &legacy, false), (&legacy, &blocking, false)];
    for (seed, (up, down, by_event)) in pairs.into_iter().cycle().take(24).enumerate() {
        let input = gpu.pinned_from(&random_bytes(1 << 20, seed as u64)).unwrap();
        gpu.scope(|s| {
            let (down, up) = (s.queue(down), s.queue(up));
            up.upload(&input, &on_gpu)?;
            if by_event {
                up.record(&event).and(down.wait_for(&event))?;
            }
            down.download(&on_gpu, &mut output)
        })
        .unwrap();
        assert!(output[..] == input[..], "{seed}");
    }
}

#[test]
fn events_time_work_and_can_sleep() {
    let gpu = gpu();
    let (stream, buffer) = (gpu.stream().unwrap(), gpu.alloc::<u8>(16 << 20).unwrap());
    let (start, end) =
        (gpu.event(EventFlags::empty()).unwrap(), gpu.event(EventFlags::SLEEP).unwrap());
    assert!(end.is_done().unwrap());
    assert_fails(end.since(&start), "INVALID_HANDLE");
    gpu.scope(|s| {
        let q = s.queue(&stream);
        q.record(&start).and(q.fill(&buffer, 1)).and(q.record(&end))?;
        end.wait()?;
        assert!(stream.is_done()?);
        Ok(())
    })
    .unwrap();
    assert!(!end.since(&start).unwrap().is_zero());
    assert_fails(start.since(&end), "came");
}

#[test]
fn a_stream_waits_for_a_value_and_writes_one() {
    for gpu in every_gpu() {
        let (stream, go, done) =
            (gpu.stream().unwrap(), gpu.signal().unwrap(), gpu.signal().unwrap());
        for (until, not_yet, met) in [
            (Until::AtLeast(5), 4, 6),
            (Until::Equal(9), 10, 9),
            (Until::AnyBits(0x30), 0x0f, 0x10),
        ] {
            go.store(not_yet);
            let early = gpu.scope(|s| {
                let q = s.queue(&stream);
                let queued = unsafe { q.wait_value(&go, until) }.and(q.write_value(&done, met));
                let early = (0..50).any(|_| stream.is_done().unwrap_or(true)) || done.load() == met;
                go.store(met);
                queued.map(|()| early)
            });
            assert_eq!((early.unwrap(), done.load()), (false, met));
        }
    }
}

#[test]
fn tickets_keep_a_pipeline_full() {
    let gpu = gpu();
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u32>(256).unwrap());
    let mut in_flight = VecDeque::new();
    let mut seen = Vec::new();
    for frame in 0..20 {
        let up = stream.upload_owned(gpu.pinned_from(&[frame; 256]).unwrap(), &on_gpu).unwrap();
        in_flight
            .push_back((up, stream.download_owned(&on_gpu, gpu.pinned(256).unwrap()).unwrap()));
        if in_flight.len() > 3 {
            let (up, down) = in_flight.pop_front().unwrap();
            seen.push(down.wait().unwrap()[255]);
            assert!(up.is_done().unwrap());
        }
    }
    assert_eq!(seen, Vec::from_iter(0..17));
}

#[test]
fn a_ticket_waits_for_its_own_work_only() {
    let gpu = gpu();
    let (stream, other, on_gpu) =
        (gpu.stream().unwrap(), gpu.stream().unwrap(), gpu.alloc::<u8>(2).unwrap());
    let (go, mut output) = (gpu.signal().unwrap(), gpu.pinned(2).unwrap());
    let ticket = stream.upload_owned(gpu.pinned_from(&[1, 2]).unwrap(), &on_gpu).unwrap();
    gpu.scope(|s| {
        ticket.precede(s.queue(&other)).and(s.queue(&other).download(&on_gpu, &mut output))
    })
    .unwrap();
    let input = gpu.scope(|s| {
        unsafe { s.queue(&stream).wait_value(&go, Until::Equal(1)) }?;
        let input = ticket.wait();
        go.store(1);
        Ok(input?)
    });
    assert_eq!(input.unwrap()[..], output[..]);
}

#[test]
fn a_refused_ticket_gives_its_memory_back() {
    let gpu = gpu();
    let rejected = gpu
        .stream()
        .unwrap()
        .upload_owned(gpu.pinned_from(&[1u8, 2]).unwrap(), &gpu.alloc(3).unwrap())
        .unwrap_err();
    assert!(rejected.to_string().contains("2 items"));
    assert_eq!(rejected.into_inner().unwrap()[..], [1, 2]);
}

#[test]
fn a_borrowed_raw_stream_is_not_destroyed() {
    let gpu = gpu();
    let (stream, buffer) = (gpu.stream().unwrap(), gpu.alloc(1).unwrap());
    unsafe { Stream::borrow_raw(&gpu, stream.as_raw()) }.upload_sync(&[1u8], &buffer).unwrap();
    stream.upload_sync(&[2u8], &buffer).unwrap();
    assert_eq!(read(&buffer), [2]);
}

#[test]
fn a_borrowed_raw_buffer_takes_a_ticket_and_is_not_freed() {
    let gpu = gpu();
    let (stream, buffer) = (gpu.stream().unwrap(), gpu.alloc::<u8>(2).unwrap());
    let borrowed = unsafe { DeviceBuffer::borrow_raw(&gpu, buffer.as_raw(), 2) };
    stream.upload_owned(gpu.pinned_from(&[3u8, 4]).unwrap(), &borrowed).unwrap().wait().unwrap();
    drop(borrowed);
    assert_eq!(read(&buffer), [3, 4]);
}

#[test]
fn asking_whether_a_stream_is_capturing_spoils_nothing() {
    let gpu = gpu();
    let (other, buffer) = (gpu.stream().unwrap(), gpu.alloc::<u8>(1).unwrap());
    let graph = gpu.capture(|c| {
        let captured = unsafe { Stream::borrow_raw(&gpu, c.queue()?.as_raw()) };
        assert!(captured.is_capturing()? && !other.is_capturing()?);
        c.queue()?.fill(&buffer, 9)
    });
    let graph = graph.unwrap();
    gpu.scope(|s| s.queue(&other).replay(&graph)).unwrap();
    assert_eq!(read(&buffer), [9]);
}

#[test]
fn another_context_is_put_back_and_so_is_none() {
    let ours = TestGpu::fake(profile::TWO_GPUS);
    let theirs = ours.driver().device(1).unwrap().open().unwrap();
    let current = || {
        let mut context = std::ptr::null_mut();
        unsafe { ours.driver().api().cuCtxGetCurrent.get().unwrap()(&mut context) };
        context
    };
    let work = || ours.stream().unwrap().upload_sync(&[1u8], &ours.alloc(1).unwrap()).unwrap();
    work();
    assert!(current().is_null());
    let _theirs = theirs.make_current().unwrap();
    work();
    assert_eq!(ours.scope(|_| Ok(current())).unwrap(), theirs.as_raw());
    assert_eq!(current(), theirs.as_raw());
}
