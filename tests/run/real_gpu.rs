//! Other people's frameworks, launchers and tests.

use std::collections::BTreeSet;

use crate::support::{require_real_gpu, stdout_of};
use crate::workshop::Workshop;

fn workshop() -> Workshop {
    require_real_gpu();
    Workshop::with_sources(&[
        ("train.py", include_str!("programs/train.py")),
        ("for_numba.py", include_str!("programs/for_numba.py")),
    ])
}

fn sorted(text: &str) -> BTreeSet<&str> {
    text.lines().collect()
}

#[test]
#[ignore = "needs a GPU, and PyTorch"]
fn training_gives_the_same_losses_to_the_bit() {
    let workshop = workshop();
    let helped = workshop.helped("--threshold 0 --memcpy --verify", "python3 train.py");
    assert_eq!(sorted(&helped.output).len(), 24);
    assert_eq!(helped.output, workshop.plain("python3 train.py"));
    assert!(helped.taken("upload") >= 12 && helped.taken("pin") > 0, "{}", helped.summary);
}

#[test]
#[ignore = "needs a GPU, PyTorch and Open MPI"]
fn ranks_are_helped_under_their_launchers() {
    let workshop = workshop();
    let helped = workshop.helped("", "torchrun --standalone --nproc-per-node 2 train.py");
    assert_eq!(sorted(&helped.output).len(), 24);
    // The launcher may start CUDA too.
    assert!(helped.summary["processes"].as_u64() >= Some(2), "{}", helped.summary);
    assert!(helped.taken("upload") > 0, "{}", helped.summary);

    let inner = workshop.doorbell("run --json --output {rank}.json -- python3 train.py");
    let mut mpirun = workshop.program("mpirun --allow-run-as-root --oversubscribe -n 2");
    let output = stdout_of(mpirun.arg(inner.get_program()).args(inner.get_args()));
    assert_eq!(sorted(&output), sorted(&helped.output));
    for rank in 0..2 {
        assert_eq!(workshop.json(&format!("{rank}.json"))["rank"], rank);
    }
}

/// How each of numba's tests ends, with these options of `run` or else plain.
fn numbas_outcomes(options: Option<&str>) -> BTreeSet<String> {
    const PYTEST: &str = "python3 -m pytest -q -rA --tb=line -p for_numba -p no:cacheprovider \
        -o consider_namespace_packages=true --pyargs numba.cuda.tests.cudadrv";
    let workshop = workshop();
    let mut command = options.map_or(workshop.program(PYTEST), |it| workshop.command(it, PYTEST));
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    text.lines().filter(|it| !it.starts_with("PASSED")).for_each(|it| println!("{it}"));
    if options.is_some_and(|it| it.contains("--threshold 0")) {
        let summary = workshop.json("summary.json");
        println!("{summary}");
        assert!(summary["taken_over"][0]["calls"].as_u64() > Some(100));
    }
    let is_outcome =
        |it: &&str| ["PASSED ", "FAILED ", "ERROR "].iter().any(|word| it.starts_with(word));
    text.lines().filter(is_outcome).map(|it| it.split(" - ").next().unwrap().into()).collect()
}

#[test]
#[ignore = "needs a GPU, numba-cuda, NumPy before 2.5, pytest, cffi and filecheck"]
fn numbas_own_tests_end_as_they_do_without() {
    let [plain, helped @ ..] = [None, Some(""), Some("--threshold 0 --memcpy")]
        .map(|options| std::thread::spawn(move || numbas_outcomes(options)))
        .map(|thread| thread.join().unwrap());
    assert!(plain.iter().filter(|it| it.starts_with("PASSED")).count() > 150);
    for helped in helped {
        assert_eq!(Vec::from_iter(helped.symmetric_difference(&plain)), Vec::<&String>::new());
    }
}
