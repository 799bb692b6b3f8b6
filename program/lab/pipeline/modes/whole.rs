//! The modes that take the batch in one piece, with no copy call of the driver's.

use super::chunked::Lanes;
use crate::lab::pipeline::kind;
use crate::lab::pipeline::rig::Rig;
use crate::lab::pipeline::variant::Variant;
use doorbell::Copier;
use doorbell::driver::{PinnedSlice, Result};

/// `sync`, with Copier in place of the driver's staging.
pub fn copier(rig: &Rig, copier: &Copier, input: &[u8], output: &mut [u8]) -> Result<()> {
    let (stream, size) = (&rig.streams[0], input.len());
    let (from, to) = (rig.device_input.slice(..size)?, rig.device_output.slice(..size)?);
    rig.batch(|s| {
        let lanes = Lanes::of_streams(rig, s, &rig.streams[..1]);
        lanes.put(0, (kind::UPLOAD, 0), |_| copier.upload(stream, input, from))?;
        // SAFETY: both slices have this size.
        let launch = |queue| unsafe { rig.job.launch(queue, from, to, size) };
        lanes.put(0, (kind::KERNEL, 0), launch)?;
        lanes.put(0, (kind::DOWNLOAD, 0), |_| copier.download(stream, to, output))
    })
}

/// The kernel loads from and stores to host memory, on every pass.
pub fn zerocopy(
    rig: &Rig,
    variant: Variant,
    input: &PinnedSlice<u8>,
    output: &mut PinnedSlice<u8>,
) -> Result<()> {
    let (from, to) = (input.mapped(&rig.gpu)?, output.mapped_mut(&rig.gpu)?);
    rig.batch(|s| {
        let lanes = Lanes::of_streams(rig, s, &rig.streams[..1]);
        (0..variant.passes).try_for_each(|_| {
            // SAFETY: the caller has cut both to this size.
            lanes.put(0, (kind::KERNEL, 0), |queue| unsafe {
                rig.job.launch(queue, from, to, variant.size)
            })
        })
    })
}
