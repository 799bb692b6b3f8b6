//! Do the GPUs of one machine slow each other's copies down?
//!
//! Runs differ only in whether the other GPUs copy too.

mod copies;
mod together;

use super::failure::{Failure, Outcome};
use super::harness::{Lab, observed};
use super::watch::Watch;
use copies::Copies;
use doorbell::driver::Gpu;
use doorbell::measure::{Summary, TimeSample};
use doorbell_host::units::MIB;
use doorbell_run::figures::devices::{self, DIRECTIONS, Direction, of_gpu};
use doorbell_run::{ComparedGpu, Point, Reason, Sharing};

/// A copy takes milliseconds, and its buffer is larger than most CPUs' caches.
const SIZE: usize = 256 * MIB;

/// One GPU's view through NVML, and who else has used that GPU.
struct Watched {
    ordinal: usize,
    watch: Option<Watch>,
    sharing: Option<Sharing>,
}

/// Measures `gpus`, each of which comes with its ordinal.
pub fn run(lab: &mut Lab<'_>, gpus: &[(usize, Gpu)]) -> Outcome {
    lab.announce("every GPU")?;
    let mut watched = Vec::from_iter(gpus.iter().map(|&(ordinal, ref gpu)| {
        let watch = Watch::on(gpu);
        Watched { ordinal, sharing: watch.as_ref().and_then(Watch::sharing), watch }
    }));
    let (size, mut each) = allocate(lab, gpus)?;
    for (copies, (ordinal, gpu)) in each.iter_mut().zip(gpus) {
        lab.announce(&format!("preparing GPU {ordinal}"))?;
        copies.fill().map_err(|failure| on_gpu(*ordinal, failure))?;
        lab.results.compared_gpus.push(ComparedGpu {
            ordinal: *ordinal,
            name: gpu.device().name()?,
            pci_address: gpu.device().pci_address()?,
            memory_node: copies.memory_node(),
        });
    }
    if gpus.len() == 1 {
        lab.skip(devices::FAMILY, &Reason::OneGpu);
    }
    DIRECTIONS.iter().try_for_each(|way| compare(lab, &mut each, &mut watched, way, size))
}

/// All get the same size, which is the largest that each has room for.
fn allocate(lab: &mut Lab<'_>, gpus: &[(usize, Gpu)]) -> Outcome<(usize, Vec<Copies>)> {
    let all = Vec::from_iter(gpus.iter().map(|(_, gpu)| gpu));
    let ((on_host, on_device), mut refused) = (copies::BUFFERS, None);
    let buffers = (on_host * gpus.len(), on_device);
    let fitted = lab.fit_on(&all, devices::FAMILY, SIZE, buffers, |size| {
        let on = |&(ordinal, ref gpu): &(usize, Gpu)| {
            Copies::allocate(ordinal, gpu, size).inspect_err(|_| refused = Some(ordinal))
        };
        gpus.iter().map(on).collect()
    });
    fitted.map_err(|failure| match (&failure, refused) {
        (Failure::Gpu(_), Some(ordinal)) => on_gpu(ordinal, failure),
        _ => failure,
    })
}

/// Samples each GPU alone and all together, in turns.
fn compare(
    lab: &mut Lab<'_>,
    each: &mut [Copies],
    watched: &mut [Watched],
    way: &Direction,
    size: usize,
) -> Outcome {
    let count = each.len();
    let mut points = vec![way.alone.at(size); count];
    points.extend((count > 1).then_some(way.together.at(size)));
    // Each GPU's seconds, for every sample of all together.
    let mut rounds = Vec::new();
    let summaries = lab.sample(&points, |index| {
        let copying = if index < count { &mut each[index..=index] } else { &mut *each };
        let seconds = together::time(copying, way)?;
        let at_their_sum = 1.0 / seconds.iter().map(|time| 1.0 / time).sum::<f64>();
        rounds.extend((index == count).then_some(seconds));
        Ok(TimeSample::from_seconds(at_their_sum))
    })?;
    let sum = summaries.get(count);
    // The rounds before these were the warm-up.
    let rounds = &rounds[rounds.len() - sum.map_or(0, |sum| sum.samples.len())..];
    for (index, (gpu, alone)) in watched.iter_mut().zip(&summaries).enumerate() {
        gpu.record(lab, way.alone.at(size), alone);
        if let Some(together) = Summary::of(rounds.iter().map(|seconds| seconds[index])) {
            gpu.record(lab, way.together.at(size), &together);
        }
    }
    let sum = sum.and_then(|sum| observed(way.sum.at(size), sum, None, &mut None, 0));
    lab.results.measurements.extend(sum);
    // Another process on any one GPU takes from what they all share.
    lab.results.gpu_sharing = watched.iter().filter_map(|gpu| gpu.sharing).reduce(|a, b| Sharing {
        other_processes: a.other_processes.max(b.other_processes),
        busy: a.busy || b.busy,
    });
    Ok(())
}

impl Watched {
    fn record(&mut self, lab: &mut Lab<'_>, point: Point, summary: &Summary) {
        if let Some(mut found) = observed(point, summary, self.watch.as_ref(), &mut self.sharing, 0)
        {
            found.id = of_gpu(&found.id, self.ordinal);
            lab.results.measurements.push(found);
        }
    }
}

/// Says which GPU it was.
fn on_gpu(ordinal: usize, failure: Failure) -> Failure {
    Failure::Check(format!("GPU {ordinal}: {failure}"))
}
