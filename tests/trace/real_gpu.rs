//! The real runtime's calls, as nvcc builds them.

use std::process::Command;

use serde_json::json;

use crate::support::{self, stdout_of};
use crate::workshop::Workshop;

/// With `./shapes`, and without the fake driver.
fn workshop(flags: &str) -> Workshop {
    support::require_real_gpu();
    let workshop = Workshop::with_sources(&[("shapes.cu", include_str!("programs/shapes.cu"))]);
    let mut nvcc = Command::new("nvcc");
    nvcc.current_dir(workshop.path("")).args(["shapes.cu", "-o", "shapes"]);
    stdout_of(nvcc.args(flags.split(' ')));
    workshop
}

#[test]
#[ignore = "needs a GPU, and nvcc"]
fn copies_of_every_shape_and_launches_are_read() {
    for flags in ["-g -O2", "-g --cudart shared --default-stream per-thread"] {
        let workshop = workshop(flags);
        let trace = workshop.trace("./shapes copies");
        let copies = trace.calls.iter().map(|call| &call["args"]).filter(|it| it["to"].is_string());
        let copies: Vec<_> = copies.map(|it| json!([it["from"], it["to"], it["bytes"]])).collect();
        let expected = json!([
            ["pageable", "device", 1000],
            ["device", "pinned", 2000],
            ["managed", "device", 3000],
            ["pinned", "device", 4000],
            ["device", "pageable", 5000],
        ]);
        assert_eq!(json!(copies), expected);
        for (name, mark) in [("cuLaunchKernelEx", "extended"), ("cuLaunchKernel", "plain")] {
            let launch = &trace.named(name).next().unwrap()["args"];
            let site = format!("shapes.cu:{} in copies", workshop.line("shapes.cu", mark));
            assert_eq!(
                json!([launch["site"], launch["kernel"]]),
                json!([site, "relax(float*, int)"])
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU, and nvcc"]
fn the_legacy_stream_and_faults_on_managed_memory_are_found() {
    let workshop = workshop("-g -O2");
    for (scene, id) in [("legacy", "legacy-stream"), ("managed", "managed-faults")] {
        let first = &workshop.trace(&format!("./shapes {scene}")).report["findings"][0];
        let line = workshop.line("shapes.cu", scene);
        assert_eq!(json!([first["id"], first["site"]["line"]]), json!([id, line]));
    }
    assert_eq!(workshop.trace("./shapes legacy mended").report["findings"], json!([]));
}
