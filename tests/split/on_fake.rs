//! `doorbell explain -- COMMAND` on a driver that cannot be seen into, which runs on any CPU.

use serde_json::json;

use crate::seen::items;
use crate::support::{Workshop, json_of, profile};

const PROGRAM: &str = "#include \"driver.h\"
int main(void) {
    Device buffer;
    start();
    OK(allocate(&buffer, 64));
    LAUNCH(0);
    OK(synchronize(0));
    OK(release(buffer));
}";

#[test]
fn calls_have_their_lines_and_what_is_not_visible_is_not_zero() {
    let header = ("driver.h", include_str!("../trace/programs/driver.h"));
    let workshop = Workshop::with_fake(profile::DISCRETE, &[header, ("main.c", PROGRAM)]);
    workshop.cc("-g main.c -o main -ldl");
    let mut explain = workshop.doorbell("explain --json -- ./main");
    let seen = json_of(explain.env("REACH", "resolver").env("FAKE_CUDA_LENIENT", "1"));
    let calls = items(&seen["calls"])
        .iter()
        .map(|it| json!([it["name"], it["site"]["line"], it["counts"]["ring_entries"]]));
    let expected =
        [("cuMemAlloc", 5), ("cuLaunchKernel", 6), ("cuStreamSynchronize", 7), ("cuMemFree", 8)];
    assert_eq!(Vec::from_iter(calls), expected.map(|(name, line)| json!([name, line, null])));
    assert!(seen["notes"].to_string().contains("Rings are not visible"));
}
