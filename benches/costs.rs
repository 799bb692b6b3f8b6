//! The four costs under criterion: the experiments of `doorbell bench`, at their headline sizes.
//!
//! `cargo bench -- staging` runs one cost. Criterion reports each figure as a time.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use doorbell::Gpu;
use doorbell::lab::{Figure, Lab, Outcome, Sampler, Settings, Trial, Unit, experiments};

const COSTS: [&str; 6] = ["descriptor", "staging", "link", "iommu", "launch", "vmm"];

struct ByCriterion(Criterion);

impl Sampler for ByCriterion {
    fn sample(&mut self, figures: &[Figure], trial: &mut Trial<'_>) -> Outcome<Vec<Vec<f64>>> {
        let failure = RefCell::new(None);
        for (index, figure) in figures.iter().enumerate() {
            let mut group = self.0.benchmark_group(figure.id);
            if figure.unit == Unit::GBps {
                group.throughput(Throughput::BytesDecimal(figure.size));
            }
            group.sampling_mode(SamplingMode::Flat).bench_function(
                BenchmarkId::from_parameter(figure.size),
                |bencher| {
                    bencher.iter_custom(|iterations| {
                        let samples =
                            std::iter::repeat_with(|| trial(index)).filter_map(Result::transpose);
                        // Their median, as in `doorbell bench`: a mean would measure the rare slow call.
                        let seconds = samples
                            .take(iterations as usize)
                            .collect::<Outcome<Vec<_>>>()
                            .map(|mut samples| {
                                samples.sort_by(f64::total_cmp);
                                samples[samples.len() / 2] * iterations as f64
                            });
                        // Criterion has no way to fail a benchmark, so the failure is kept for later.
                        let seconds = seconds.unwrap_or_else(|error| {
                            failure.replace(Some(error)).map_or(1.0, |_| 1.0)
                        });
                        Duration::from_secs_f64(seconds.max(1e-9))
                    });
                },
            );
            if let Some(failure) = failure.take() {
                return Err(failure);
            }
        }
        Ok(vec![Vec::new(); figures.len()])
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
