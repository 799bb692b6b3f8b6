//! The four costs under criterion: the experiments of `doorbell bench`, at their headline sizes.
//!
//! `cargo bench -- staging` runs one cost. Criterion reports each figure as a time.

#[allow(unused)]
#[path = "../program/lab/mod.rs"]
mod lab;

use std::process::ExitCode;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use doorbell::Gpu;
use doorbell::measure::{GpuBencher, Summary};
use lab::sampling::Trial;
use lab::{Figure, Lab, Outcome, Sampler, Settings, Unit, experiments};

const COSTS: [&str; 6] = ["descriptor", "staging", "link", "iommu", "launch", "vmm"];

struct ByCriterion(Criterion);

impl Sampler for ByCriterion {
    fn sample(&mut self, figures: &[Figure], trial: &mut Trial<'_>) -> Outcome<Vec<Summary>> {
        for (index, figure) in figures.iter().enumerate() {
            let mut group = self.0.benchmark_group(figure.id);
            if figure.unit == Unit::GBps {
                group.throughput(Throughput::BytesDecimal(figure.size));
            }
            group
                .sampling_mode(SamplingMode::Flat)
                .bench_function(BenchmarkId::from_parameter(figure.size), |bencher| {
                    bencher.iter_samples(|| trial(index))
                });
        }
        Ok(Vec::new())
    }
}

fn main() -> ExitCode {
    let gpu = match Gpu::open(0) {
        Ok(gpu) => gpu,
        Err(error) => {
            println!("There is no usable GPU, so nothing was measured: {error}");
            return ExitCode::SUCCESS;
        }
    };
    let criterion = Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(20))
        .measurement_time(Duration::from_millis(150));
    let mut sampler = ByCriterion(criterion.configure_from_args());
    let settings =
        Settings { prefixes: COSTS.map(String::from).into(), brief: true, max_size: None };
    let mut lab = Lab::new(&gpu, settings.clone(), &mut sampler);
    let mut wanted =
        experiments().filter(|experiment| experiment.ids.iter().any(|(id, _)| settings.wants(id)));
    if let Err(failure) = wanted.try_for_each(|experiment| lab.run(experiment)) {
        eprintln!("{failure}");
        return ExitCode::FAILURE;
    }
    lab.results
        .skipped
        .iter()
        .for_each(|skipped| println!("skipped {}: {}", skipped.id, skipped.reason));
    drop(lab);
    sampler.0.final_summary();
    ExitCode::SUCCESS
}
