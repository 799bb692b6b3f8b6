//! `copier` in chunks: the calls of `streams` on ordinary memory, with a ticket for each copy.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::chunked::BatchStreams;
use crate::lab::check::same_bytes;
use crate::lab::failure::Outcome;
use crate::lab::pipeline::variant::Variant;
use crate::lab::pipeline::workload::{Outputs, Pace, Timing, Workload};
use doorbell::Copier;
use doorbell::driver::Result;
use doorbell_run::pipeline::kind;

/// A chunk of the input, for a ticket to own.
struct InputChunk(Arc<Vec<u8>>, Range<usize>);

impl AsRef<[u8]> for InputChunk {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

pub fn run(
    workload: &Workload,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let (copier, chunks) = (workload.copier(&mut outputs.copier)?, &mut outputs.chunks);
    chunks.resize(variant.chunks, Vec::new());
    for (chunk, range) in chunks.iter_mut().zip(variant.ranges()) {
        chunk.clear();
        chunk.resize(range.len(), 0);
    }
    workload.wipe_device(variant.size)?;
    let timing = workload.time(pace, || batch(workload, copier, variant, chunks))?;
    let mut results = chunks.iter().zip(variant.ranges());
    results.try_for_each(|(chunk, range)| same_bytes(chunk, &workload.expected[range]))?;
    Ok(timing)
}

fn batch(
    workload: &Workload,
    copier: &Copier,
    variant: Variant,
    outputs: &mut Vec<Vec<u8>>,
) -> Result<()> {
    let (mut uploads, mut downloads) = (Vec::new(), Vec::new());
    let queued = workload.gpu.scope(|s| {
        let streams = BatchStreams::of_streams(workload, s, &workload.streams);
        for (chunk, (range, output)) in variant.ranges().zip(outputs.drain(..)).enumerate() {
            let input = InputChunk(workload.input.clone(), range.clone());
            let (to, from) = (
                workload.device_input.part(range.clone())?,
                workload.device_output.part(range.clone())?,
            );
            uploads.push(streams.put(0, (kind::UPLOAD, chunk), |_| {
                Ok(copier.upload_owned(&workload.streams[0], input, &to)?)
            })?);
            let last = streams.process_chunk((chunk, range), variant.passes)?;
            downloads.push(streams.put(last, (kind::DOWNLOAD, chunk), |_| {
                Ok(copier.download_owned(&workload.streams[last], &from, output)?)
            })?);
        }
        Ok(Instant::now())
    })?;
    uploads.into_iter().try_for_each(|upload| upload.wait().map(drop))?;
    downloads
        .into_iter()
        .try_for_each(|download| download.wait().map(|output| outputs.push(output)))?;
    workload.recorder.waited_since(queued);
    Ok(())
}
