//! The modes. Each wipes its output, times its batch and checks the result.

mod chunked;
mod graph;
mod managed;
mod producer;
mod stages;
mod whole;

use super::nvtx;
use super::rig::{Outputs, Pace, Rig, Sample};
use super::tape::Source;
use super::variant::{Variant, Way};
use crate::lab::check::same_bytes;
use crate::lab::{Failure, Outcome};

pub fn run(rig: &Rig, outputs: &mut Outputs, variant: Variant, pace: Pace<'_>) -> Outcome<Sample> {
    let _range = nvtx::range(variant.id);
    rig.tape.rewind(match variant.way {
        _ if !variant.recorded => Source::Off,
        Way::Graph => Source::Kernels,
        _ => Source::Events,
    });
    let outcome = match variant.way {
        Way::Graph => graph::run(rig, &mut outputs.pinned, variant, pace),
        Way::Faults | Way::Prefetch => managed::run(rig, &mut outputs.managed, variant, pace),
        Way::Sync | Way::Pageable | Way::Copier => into_ordinary(rig, outputs, variant, pace),
        _ => into_pinned(rig, outputs, variant, pace),
    };
    outcome.map_err(|failure| match failure {
        Failure::Check(_) if rig.job.is_built_in() => {
            Failure::Check("the result is not what the CPU computes".into())
        }
        Failure::Check(_) => Failure::Check(
            "the result is not what sync gave; out[i] must depend on in[i] and work alone".into(),
        ),
        other => other,
    })
}

fn into_ordinary(
    rig: &Rig,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Sample> {
    let size = variant.size;
    outputs.ordinary.resize(rig.size(), 0);
    let (input, output) = (&rig.input[..size], &mut outputs.ordinary[..size]);
    output.fill(0);
    rig.wipe_device(size)?;
    let sample = if variant.way == Way::Copier {
        let copier = outputs.copier.take().map_or_else(|| doorbell::Copier::new(&rig.gpu), Ok)?;
        let copier = outputs.copier.insert(copier);
        rig.time(pace, || whole::copier(rig, copier, input, output))?
    } else {
        rig.time(pace, || chunked::on_streams(rig, variant, input, output))?
    };
    same_bytes(output, &rig.expected[..size]).map(|()| sample)
}

fn into_pinned(
    rig: &Rig,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Sample> {
    let input = rig.pinned_input.slice(..variant.size)?;
    let output = outputs.pinned.slice_mut(..variant.size)?;
    rig.wipe(output)?;
    let sample = match variant.way {
        Way::Alone(stage) => stages::run(rig, stage, variant, output)?,
        Way::Zerocopy => rig.time(pace, || whole::zerocopy(rig, variant, input, output))?,
        Way::Producer => {
            producer::make_ring(rig, variant, &mut outputs.ring)?;
            rig.time(pace, || producer::batch(rig, variant, &mut outputs.ring, output))?
        }
        _ => rig.time(pace, || chunked::on_streams(rig, variant, input, output))?,
    };
    rig.check(output).map(|()| sample)
}
