//! A profiler that attaches as Nsight Systems does sees the ranges.

use std::process::Command;

use crate::QUICK;
use crate::support::{Fake, profile};

const PROFILER: &str = r#"
#include <stdio.h>
static int push(const char *name) { return fprintf(stderr, "(%s", name); }
static int pop(void) { return fprintf(stderr, ")"); }
struct Callbacks { size_t size; int (*functions)(int module, void ****table, unsigned *count); };
int InitializeInjectionNvtx2(const void *(*export_table)(unsigned)) {
    const struct Callbacks *callbacks = export_table(1);
    void ***table;
    unsigned count;
    if (!callbacks->functions(1, &table, &count) || count < 12 || table[count]) return 0;
    *table[9] = push;
    *table[11] = pop;
    return 1;
}
"#;

#[test]
fn each_batch_and_each_call_has_a_range() {
    let folder = tempfile::tempdir().unwrap();
    let [source, library] = ["profiler.c", "profiler.so"].map(|name| folder.path().join(name));
    std::fs::write(&source, PROFILER).unwrap();
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
    assert!(built.unwrap().success());
    let fake = Fake::new(profile::DISCRETE);
    let mut command = fake.doorbell();
    command
        .env("NVTX_INJECTION64_PATH", library)
        .args(QUICK)
        .args(["--size", "4K", "--mode", "sync"]);
    let ranges = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(ranges.starts_with("(pipeline/sync(upload)(kernel)(download))"), "{ranges}");
}
