//! A CPU thread copies each chunk of ordinary memory into a ring of pinned buffers. A buffer goes
//! round by ownership: to the host thread when it is full, into a ticket while it uploads, and back.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use super::chunked::BatchStreams;
use crate::lab::pipeline::job::WORD;
use crate::lab::pipeline::recorder::Track;
use crate::lab::pipeline::variant::Variant;
use crate::lab::pipeline::workload::Workload;
use doorbell::driver::{DeviceBuffer, Pinned, Result, Ticket};
use doorbell_run::pipeline::kind;

const SLOTS: usize = 4;

type Uploading = Ticket<(Pinned<u8>, DeviceBuffer<u8>)>;
/// A buffer, and when its filling began and ended.
type Filled = (Pinned<u8>, Instant, Instant);

pub fn make_ring(workload: &Workload, variant: Variant, ring: &mut Vec<Pinned<u8>>) -> Result<()> {
    let size = (variant.size / WORD).div_ceil(variant.chunks) * WORD;
    ring.retain(|slot| slot.len() >= size);
    while ring.len() < SLOTS.min(variant.chunks) {
        ring.push(workload.gpu.pinned(size)?);
    }
    Ok(())
}

pub fn batch(
    workload: &Workload,
    variant: Variant,
    ring: &mut Vec<Pinned<u8>>,
    output: &mut [u8],
) -> Result<()> {
    let ((send_filled, filled), (send_uploading, uploading)) = (channel(), channel());
    let input = &workload.input[..];
    std::thread::scope(|threads| {
        let producer = threads.spawn(move || produce(input, variant, ring, send_filled, uploading));
        let consumed = consume(workload, variant, filled, send_uploading, output);
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(consumed)
    })
}

/// If either side fails, it hangs up, and the other then stops.
fn produce(
    input: &[u8],
    variant: Variant,
    free: &mut Vec<Pinned<u8>>,
    filled: Sender<Filled>,
    uploading: Receiver<Uploading>,
) -> Result<()> {
    for range in variant.ranges() {
        let mut slot = match free.pop() {
            Some(slot) => slot,
            None => match uploading.recv() {
                Ok(ticket) => ticket.wait()?.0,
                Err(_) => return Ok(()),
            },
        };
        let start = Instant::now();
        slot[..range.len()].copy_from_slice(&input[range]);
        let _ = filled.send((slot, start, Instant::now()));
    }
    drop(filled);
    for ticket in uploading {
        free.push(ticket.wait()?.0);
    }
    Ok(())
}

fn consume(
    workload: &Workload,
    variant: Variant,
    filled: Receiver<Filled>,
    uploading: Sender<Uploading>,
    mut output: &mut [u8],
) -> Result<()> {
    workload.batch(move |s| {
        let streams = BatchStreams::of_streams(workload, s, &workload.streams);
        for (chunk, range) in variant.ranges().enumerate() {
            let Ok((slot, start, end)) =
                workload.recorder.host(kind::WAIT, chunk, || filled.recv())
            else {
                break;
            };
            workload.recorder.note(Track::Producer.label(kind::CPU, chunk), start, end);
            let held = (slot, workload.device_input.part(range.clone())?);
            let ticket = streams.put(0, (kind::UPLOAD, chunk), |_| {
                Ok(workload.streams[0]
                    .submit(held, |queue, (slot, to)| queue.upload(slot.slice(..to.len())?, to))?)
            })?;
            let _ = uploading.send(ticket);
            let part;
            (part, output) = output.split_at_mut(range.len());
            streams.finish_chunk((chunk, range), variant.passes, part)?;
        }
        Ok(())
    })
}
