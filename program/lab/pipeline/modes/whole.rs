//! The modes that take the batch in one piece, with no copy call of the driver's.

use super::chunked::BatchStreams;
use crate::lab::pipeline::variant::Variant;
use crate::lab::pipeline::workload::Workload;
use doorbell::Copier;
use doorbell::driver::{PinnedSlice, Result};
use doorbell_run::pipeline::kind;

/// `sync`, with Copier in place of the driver's staging.
pub fn copier(workload: &Workload, copier: &Copier, input: &[u8], output: &mut [u8]) -> Result<()> {
    let (stream, size) = (&workload.streams[0], input.len());
    let (from, to) = (workload.device_input.slice(..size)?, workload.device_output.slice(..size)?);
    workload.batch(|s| {
        let streams = BatchStreams::of_streams(workload, s, &workload.streams[..1]);
        streams.put(0, (kind::UPLOAD, 0), |_| copier.upload(stream, input, from))?;
        // SAFETY: both slices have this size.
        let launch = |queue| unsafe { workload.job.launch(queue, from, to, size) };
        streams.put(0, (kind::KERNEL, 0), launch)?;
        streams.put(0, (kind::DOWNLOAD, 0), |_| copier.download(stream, to, output))
    })
}

/// The kernel loads from and stores to host memory, on every pass.
pub fn zerocopy(
    workload: &Workload,
    variant: Variant,
    input: &PinnedSlice<u8>,
    output: &mut PinnedSlice<u8>,
) -> Result<()> {
    let (from, to) = (input.mapped(&workload.gpu)?, output.mapped_mut(&workload.gpu)?);
    workload.batch(|s| {
        let streams = BatchStreams::of_streams(workload, s, &workload.streams[..1]);
        (0..variant.passes).try_for_each(|_| {
            // SAFETY: the caller has cut both to this size.
            streams.put(0, (kind::KERNEL, 0), |queue| unsafe {
                workload.job.launch(queue, from, to, variant.size)
            })
        })
    })
}
