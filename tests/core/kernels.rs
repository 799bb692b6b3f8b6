use doorbell::Error;
use doorbell::driver::{Grid, Value};

use crate::support::{every_gpu, gpu, on_real_gpu};
use crate::{assert_fails, kernel, read};

const DOUBLE: &str = r#"extern "C" __global__ void twice(int *item) { *item *= FACTOR; }"#;

#[test]
fn a_kernel_runs_at_its_occupancy_after_its_module_is_dropped() {
    for gpu in every_gpu() {
        let (stream, scale, n) = (gpu.stream().unwrap(), kernel(&gpu, "scale"), 100_003);
        let input = gpu.pinned_from(&Vec::from_iter((0..n).map(|i| i as f32))).unwrap();
        let (on_gpu, mut output) = (gpu.alloc(n).unwrap(), gpu.pinned(n).unwrap());
        let grid = scale.occupancy(0).unwrap().at_most(n);
        gpu.scope(|s| {
            let q = s.queue(&stream);
            q.upload(&input, &on_gpu)?;
            unsafe { q.launch(&scale, grid, (&on_gpu, Value(2.0f32), n))? };
            q.download(&on_gpu, &mut output)
        })
        .unwrap();
        assert!(output.iter().enumerate().all(|(i, &item)| item == 2.0 * i as f32));
        assert!(scale.occupancy(1 << 30).is_err());
    }
}

#[test]
fn grids_fit_their_work() {
    let full = Grid::new(8, 256);
    assert_eq!([0, 257, usize::MAX].map(|items| full.at_most(items).blocks[0]), [1, 2, 8]);
    assert_eq!(full.covering(256 * 100 + 1).unwrap().blocks, [101, 1, 1]);
    assert_fails(full.covering(usize::MAX), "more blocks");
}

#[test]
fn a_bad_grid_is_an_error_and_the_context_lives_on() {
    let gpu = gpu();
    let (stream, empty) = (gpu.stream().unwrap(), kernel(&gpu, "empty"));
    let launch = |grid| gpu.scope(|s| unsafe { s.queue(&stream).launch(&empty, grid, ()) });
    assert_fails(launch(Grid::new(0, 1)), "cuLaunchKernel failed");
    assert_fails(launch(Grid::new(1, 5000)), "cuLaunchKernel failed");
    launch(Grid::ONE).unwrap();
}

#[test]
fn bad_code_gives_the_compilers_log() {
    let gpu = gpu();
    assert_fails(gpu.load_ptx(".version 6.3\n.target sm_50\n.entry broken(\n"), "ptxas");
    assert_fails(gpu.load_ptx(""), "cuModuleLoadDataEx failed");
    assert_fails(gpu.load_ptx("a\0b"), "NUL at byte 1");
    assert_fails(gpu.load_ptx("\x7fELF\x02\x01"), "not PTX");
    assert_fails(gpu.load_cubin(b"\x7fELF\x02\x01\x01"), "not a whole cubin");
    assert_fails(
        gpu.load_ptx(crate::support::ptx::BASIC).unwrap().kernel("absent"),
        "\"absent\": CUDA_ERROR_NOT_FOUND",
    );
}

#[test]
fn without_nvrtc_the_error_says_how_to_name_it() {
    if !crate::is_own_process() {
        return;
    }
    unsafe { std::env::set_var("DOORBELL_LIBNVRTC", "/nonexistent/libnvrtc.so") };
    let error = gpu().compile(DOUBLE, &[]).unwrap_err();
    assert!(matches!(error, Error::Load { .. }) && error.to_string().contains("DOORBELL_LIBNVRTC"));
}

#[test]
#[ignore = "needs NVRTC: run with --ignored with_nvrtc"]
fn with_nvrtc_cuda_c_compiles() {
    let gpu = gpu();
    let error = gpu.compile(DOUBLE, &[]).unwrap_err();
    assert!(
        error.to_string().contains(r#"kernel.cu(1): error: identifier "FACTOR" is undefined"#),
        "{error}"
    );
    let module = gpu.compile(DOUBLE, &["-DFACTOR=2"]);
    if !on_real_gpu() {
        // The cubin passed our check, and got as far as the fake, which cannot run it.
        return assert_fails(module, "NO_BINARY_FOR_GPU");
    }
    let (stream, twice, item) =
        (gpu.stream().unwrap(), module.unwrap().kernel("twice").unwrap(), gpu.alloc(1).unwrap());
    stream.upload_sync(&[21], &item).unwrap();
    gpu.scope(|s| unsafe { s.queue(&stream).launch(&twice, Grid::ONE, (&item,)) }).unwrap();
    assert_eq!(read(&item), [42]);
    // Shared memory is a section that takes no room in the file.
    let shared = r#"extern "C" __global__ void k(int *p) { __shared__ int s[9000]; s[*p] = 1; __syncthreads(); *p = s[p[1]]; }"#;
    gpu.compile(shared, &[]).unwrap().kernel("k").unwrap();
}
