//! A call is put down to the user's own line.

use std::collections::BTreeMap;
use std::env;

use serde_json::json;

use crate::workshop::{Trace, Workshop};

/// How many launches each site made.
fn launches(trace: &Trace) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for call in trace.named("cuLaunchKernel") {
        *counts.entry(call["args"]["site"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    counts
}

#[test]
fn each_native_line_is_its_own_site_optimised_or_not() {
    for flags in ["-g -O0", "-g -O1 -no-pie"] {
        let workshop = Workshop::with_scenes(&format!("{flags} -DLINKED -L. -l:libcuda.so.1"));
        let site = |mark, function| {
            (format!("scenes.c:{} in {function}", workshop.line("scenes.c", mark)), 50)
        };
        let expected = [site("first", "lines"), site("second", "lines"), site("helper", "helper")];
        assert_eq!(launches(&workshop.trace("./scenes lines")), expected.into());
        let expected = [site("one", "runtime"), site("other", "runtime")];
        assert_eq!(launches(&workshop.trace("./scenes runtime")), expected.into());
    }
}

#[test]
fn with_no_debug_information_a_site_is_a_symbol_and_an_address() {
    let workshop = Workshop::with_scenes("-DLINKED -L. -l:libcuda.so.1");
    let sites = launches(&workshop.trace("./scenes runtime"));
    assert_eq!(Vec::from_iter(sites.values()), [&50, &50]);
    assert!(sites.keys().all(|site| site.starts_with("runtime at scenes+0x")), "{sites:?}");

    let stripped = Workshop::with_scenes("-s -DLINKED -L. -l:libcuda.so.1");
    let sites = launches(&stripped.trace("./scenes lines"));
    assert_eq!(Vec::from_iter(sites.values()), [&50, &50, &50]);
    assert!(sites.keys().all(|site| site.starts_with("scenes+0x")), "{sites:?}");
}

/// DOORBELL_TEST_PYTHON names another interpreter than `python3`.
#[test]
#[ignore = "needs CPython 3.10 to 3.14"]
fn a_python_site_is_the_innermost_frame_outside_the_frameworks() {
    let workshop = Workshop::new();
    workshop.write("site-packages/torch/__init__.py", &workshop.read("framework.py"));
    workshop.write("site-packages/trainer.py", "import torch\ndef step():\n    torch.launch()\n");
    workshop.cc("autograd.c -shared -fPIC -pthread -o autograd.so -L. -l:libcuda.so.1");
    let python = env::var("DOORBELL_TEST_PYTHON").unwrap_or("python3".into());
    let trace = workshop.trace_with(&format!("{python} lines.py"), |command| {
        workshop.slow_down(command);
    });

    let line = |mark| workshop.line("lines.py", mark);
    let site = |mark, function, calls| (format!("lines.py:{}{function}", line(mark)), calls);
    let expected = [
        site("module", "", 100),
        site("direct", "", 100),
        site("package", "", 100),
        site("constructor", " in __init__", 100),
        site("generator", " in generator", 100),
        site("deep", " in größer", 100),
        site("callback", " in <lambda>", 100),
        site("backward", "", 2),
        site("thread", " in on_thread", 1),
    ];
    let cells = (10..30).map(|cell| (format!("cell{cell}.py:{}", cell + 1), 1));
    assert_eq!(launches(&trace), expected.into_iter().chain(cells).collect());

    let findings = trace.report["findings"].as_array().unwrap();
    let churn = findings.iter().find(|finding| finding["id"] == "allocate-in-loop").unwrap();
    let site = json!({"file": "lines.py", "line": line("churn"), "function": "<module>"});
    assert_eq!(json!([churn["site"], churn["framework"]]), json!([site, "pytorch"]));
    assert!(churn["advice"].as_str().unwrap().contains("torch.cuda.empty_cache()"));
}
