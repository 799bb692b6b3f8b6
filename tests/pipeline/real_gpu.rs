//! What only a real GPU can show. Run them with DOORBELL_TEST_GPU=1 and `--ignored`.

use std::fs;

use crate::support::{doorbell, require_real_gpu};
use crate::{QUICK, failure_of, run_of};

#[test]
#[ignore = "needs a GPU"]
fn streams_overlap_and_the_traps_do_not() {
    require_real_gpu();
    // A pageable batch varies by a tenth or more, so its median needs many samples.
    let args = "pipeline --hold 0 --samples 25 --chunks 16 --mode streams,pageable,default-stream";
    let results = run_of(doorbell().args(args.split(' '))).results;
    for line in &results.pipeline.timelines {
        assert_eq!(line.overlap.unwrap() > 0.5, line.mode() == "streams", "{}", line.id);
        assert_eq!(line.cause.is_none(), line.mode() == "streams", "{}", line.id);
        let seconds =
            |id: &str| results.with_id(id).find(|found| found.size == 16).unwrap().seconds();
        let ratio = seconds(&format!("{}/recorded", line.id)) / seconds(&line.id);
        assert!((0.8..1.2).contains(&ratio), "recording changes {} by {ratio}", line.id);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_users_cuda_c_is_checked_against_sync() {
    require_real_gpu();
    let file = tempfile::Builder::new().suffix(".cu").tempfile().unwrap();
    let command = |count: &str, value: &str| {
        let source = format!(
            "extern \"C\" __global__ void process(const float *in, float *out, {count} count, unsigned work) {{
                unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
                if (i < count) out[i] = {value};
            }}"
        );
        fs::write(file.path(), source).unwrap();
        let mut command = doorbell();
        command.args(QUICK).args(["--size", "1M", "--kernel"]).arg(file.path());
        command
    };
    assert_eq!(
        run_of(&mut command("size_t", "2 * in[i]")).results.pipeline.timelines[0].mode(),
        "sync"
    );
    assert!(failure_of(&mut command("size_t", "i"), 1).contains("not what sync gave"));
    assert!(failure_of(&mut command("int", "in[i]"), 2).contains("process must take"));
    assert!(failure_of(&mut command("size_t", "nothing"), 2).contains("\"nothing\" is undefined"));
}
