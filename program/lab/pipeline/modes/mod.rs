//! The modes. Each wipes its output, times its batch and checks the result.

mod chunked;
mod graph;
mod managed;
mod producer;
mod stages;
mod tickets;
mod whole;

use super::nvtx;
use super::recorder::Source;
use super::variant::{Variant, Way};
use super::workload::{Outputs, Pace, Timing, Workload};
use crate::lab::check::same_bytes;
use crate::lab::failure::{Failure, Outcome};

pub fn run(
    workload: &Workload,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let _range = nvtx::range(variant.timed_as().id);
    workload.recorder.reset(match variant.way {
        _ if !variant.recorded => Source::Off,
        Way::Graph => Source::Kernels,
        _ => Source::Events,
    });
    let outcome = match variant.way {
        Way::Graph => graph::run(workload, &mut outputs.pinned, variant, pace),
        Way::Faults | Way::Prefetch => managed::run(workload, &mut outputs.managed, variant, pace),
        Way::Copier if variant.chunks > 1 => tickets::run(workload, outputs, variant, pace),
        Way::Sync | Way::Pageable | Way::Copier => into_ordinary(workload, outputs, variant, pace),
        _ => into_pinned(workload, outputs, variant, pace),
    };
    outcome.map_err(|failure| match failure {
        Failure::Check(_) if workload.job.is_built_in() => {
            Failure::Check("the result is not what the CPU computes".into())
        }
        Failure::Check(_) => Failure::Check(
            "the result is not what sync gave; out[i] must depend on in[i] and work alone".into(),
        ),
        other => other,
    })
}

fn into_ordinary(
    workload: &Workload,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let size = variant.size;
    outputs.ordinary.resize(workload.size(), 0);
    let (input, output) = (&workload.input[..size], &mut outputs.ordinary[..size]);
    output.fill(0);
    workload.wipe_device(size)?;
    let timing = if variant.way == Way::Copier {
        let copier = workload.copier(&mut outputs.copier)?;
        workload.time(pace, || whole::copier(workload, copier, input, output))?
    } else {
        workload.time(pace, || chunked::on_streams(workload, variant, input, output))?
    };
    same_bytes(output, &workload.expected[..size]).map(|()| timing)
}

fn into_pinned(
    workload: &Workload,
    outputs: &mut Outputs,
    variant: Variant,
    pace: Pace<'_>,
) -> Outcome<Timing> {
    let input = workload.pinned_input.slice(..variant.size)?;
    let output = outputs.pinned.slice_mut(..variant.size)?;
    workload.wipe(output)?;
    let timing = match variant.way {
        Way::Alone(stage) => stages::run(workload, stage, variant, output)?,
        Way::Zerocopy => {
            workload.time(pace, || whole::zerocopy(workload, variant, input, output))?
        }
        Way::Producer => {
            producer::make_ring(workload, variant, &mut outputs.ring)?;
            workload.time(pace, || producer::batch(workload, variant, &mut outputs.ring, output))?
        }
        _ => workload.time(pace, || chunked::on_streams(workload, variant, input, output))?,
    };
    workload.check(output).map(|()| timing)
}
