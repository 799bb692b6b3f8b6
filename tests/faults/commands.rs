//! Each place at which a command calls the driver fails in turn. That is thousands of processes, so
//! `cargo test` takes every 41st place, and DOORBELL_TEST_THOROUGH=1 takes them all.

use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN};

use crate::support::{Fake, profile};

fn sweep(arguments: &[&str]) {
    let (fake, folder) = (Fake::new(profile::DISCRETE), tempfile::tempdir().unwrap());
    let step = if std::env::var_os("DOORBELL_TEST_THOROUGH").is_some() { 1 } else { 41 };
    for place in (0..).step_by(step) {
        // Neighbouring places take turns, since most calls come as a pair with the context's check.
        let (code, cause) = [
            (CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"),
            (CUDA_ERROR_ILLEGAL_ADDRESS, "ILLEGAL_ADDRESS"),
        ][usize::from(place % 3 == 2)];
        let output = fake
            .doorbell()
            .args(arguments)
            .current_dir(&folder)
            .env("FAKE_CUDA_FAIL", format!("path {place} 1 {code}"))
            .output()
            .unwrap();
        let said =
            String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
        let case = format!("{arguments:?} at place {place}: {}\n{said}", output.status);
        assert!(!said.contains("panicked") && !said.contains("leaked"), "{case}");
        let Some((_, rest)) = said.split_once("fake libcuda: failing ") else {
            return assert!(place > 0 && output.status.success(), "{case}");
        };
        let (call, rest) = rest.split_once('\n').unwrap();
        match output.status.code() {
            Some(0) => assert!(rest.contains(cause) || crate::is_clean_up(call), "{case}"),
            Some(1 | 3) => assert!(rest.contains(cause), "{case}"),
            _ => panic!("{case}"),
        }
    }
}

fn bench(prefixes: &[&str]) {
    for prefix in prefixes {
        sweep(&["bench", prefix, "--max-size", "4M", "--samples", "1"]);
    }
}

#[test]
fn bench_of_copies() {
    bench(&["descriptor/submit", "descriptor/complete", "descriptor/inline", "descriptor/pieces"]);
    bench(&["staging/upload", "staging/download", "staging/split", "staging/reuse", "link"]);
}

#[test]
fn bench_of_the_rest() {
    bench(&[
        "iommu",
        "launch/submit",
        "launch/arguments",
        "launch/round-trip",
        "launch/chain",
        "launch/wait",
        "vmm",
    ]);
    bench(&["pin", "file", "gather/doorbell", "gather/scatter"]);
}

#[test]
fn flow() {
    sweep(&["flow", "zeros count=100000 ! multiply 2 ! lowpass 0.1 decimate=4 ! magnitude ! null"]);
}

#[test]
fn pipeline() {
    // A mode at a time, so that the runs are short.
    for mode in [
        "sync,pinned,copier",
        "streams,default-stream,pageable",
        "managed,zerocopy",
        "graph,producer",
    ] {
        sweep(&[
            "pipeline",
            "--mode",
            mode,
            "--size",
            "64K",
            "--chunks",
            "2",
            "--work",
            "1",
            "--samples",
            "1",
            "--hold",
            "0",
        ]);
    }
    sweep(&["pipeline", "--workload", "transpose", "--side", "64", "--samples", "1"]);
}
