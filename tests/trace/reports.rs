//! The findings, the views, and the options for long runs and for many ranks.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{json_of, stdout_of};
use crate::workshop::{Workshop, api};

fn findings<'a>(report: &'a Value, id: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["id"] == id)
}

#[test]
fn flaws_are_found_at_their_lines_and_start_up_is_not() {
    let workshop = Workshop::linked();
    let report = workshop.trace_with("./scenes flawed", |it| workshop.slow_down(it)).report;
    let site = |mark| json!({"file": "scenes.c", "line": workshop.line("scenes.c", mark), "function": "flawed"});
    let found = |id| findings(&report, id).map(|it| json!([it["site"], it["calls"]]));
    let copies = [json!([site("large"), 10]), json!([site("smaller"), 10])];
    assert_eq!(Vec::from_iter(found("pageable-copy")), copies);
    assert_eq!(Vec::from_iter(found("allocate-in-loop")), [json!([site("allocate"), 10])]);

    let first = &report["findings"][0];
    assert_eq!(json!([first["id"], first["bytes"]]), json!(["pageable-copy", 80 << 20]));
    let (seconds, saving) = (first["seconds"].as_f64(), first["saving_seconds"].as_f64());
    assert!(Some(0.8) < saving && saving < seconds, "{first}");
    // Given a second CPU, `doorbell run` helps the weights at start-up too, and not the frees.
    let in_the_loop = findings(&report, "pageable-copy").filter_map(|it| it["seconds"].as_f64());
    let bounds = in_the_loop.sum()..api(&report, "cuMemcpyHtoDAsync")["seconds"].as_f64().unwrap();
    let under_run = report["run_saving_seconds"].as_f64().filter(|it| bounds.contains(it));
    assert_eq!(under_run.is_some(), doorbell_host::usable_cpus() > 1, "{report}");
    let cause = findings(&report, "allocate-in-loop").next().unwrap()["cause"].as_str().unwrap();
    assert!(cause.contains(&format!("freed at scenes.c:{}", workshop.line("scenes.c", "free"))));
}

#[test]
fn the_text_opens_with_the_findings_and_a_name_stays_text_in_it_and_in_the_page() {
    let workshop = Workshop::new();
    let name = "<b>\u{1b}[2J.c";
    workshop.write(name, &workshop.read("scenes.c"));
    workshop
        .cc(&format!("{name} runtime.c -g -o scenes -pthread -ldl -DLINKED -L. -l:libcuda.so.1"));
    let mut command = workshop.command("--output text --html page.html -- ./scenes flawed");
    workshop.slow_down(&mut command);
    stdout_of(&mut command);
    let (text, page) = (workshop.read("text"), workshop.read("page.html"));
    let opening = text.lines().take(5).find(|line| line.starts_with("1. Save "));
    assert!(opening.unwrap().contains("pageable-copy at <b>\\u{1b}[2J.c:"), "{text}");
    assert!(page.contains("pageable-copy") && page.contains("&#60;b&#62;"), "{page}");

    // Each may replace its own kind, and nothing else.
    stdout_of(&mut workshop.command("--output text --html page.html -- ./scenes launches 1"));
    assert!(workshop.read("page.html").contains("No findings"));
    let refused = workshop.command("--html text -- ./scenes launches 1").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
}

#[test]
fn rates_come_from_a_saved_run_and_the_report_says_so() {
    let workshop = Workshop::new();
    let rates = |options: &str| {
        json_of(&mut workshop.command(&format!("--json {options} -- true")))["rates"].clone()
    };
    assert_ne!(rates("")["source"], "saved-run");
    let row = |id| json!({"id": id, "size": 1 << 20, "unit": "GB/s", "median": 8, "low": 8, "high": 8, "samples": 1});
    let rows = [row("staging/upload/pinned"), row("staging/download/pinned")];
    let mut run = json!({"format": 1, "machine": {"gpu": "any"}, "measurements": rows});
    workshop.write("run.json", &run.to_string());
    let named = rates("--rates run.json");
    assert_eq!(json!([named["source"], named["file"]]), json!(["saved-run", "run.json"]));
    assert!((named["upload_gbs"].as_f64().unwrap() - 8.0).abs() < 1e-9);

    run["recording"] = true.into();
    workshop.write("doorbell-run.json", &run.to_string());
    assert_ne!(rates("")["source"], "saved-run", "the recording is another machine's");

    workshop.write("empty.json", r#"{"format": 1, "machine": {"gpu": "any"}, "measurements": []}"#);
    for options in ["--rates empty.json", "--rates absent", "--delay soon", "--duration=-1"] {
        let output = workshop.command(&format!("{options} -- echo ran")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{options}");
    }
}

#[test]
fn a_window_is_reported_while_the_program_runs_on() {
    let workshop = Workshop::linked();
    let mut command = workshop.command("--json --output r --delay 2 --duration 3 -- ./scenes obey");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut launch = move |count: u32| {
        writeln!(input, "{count}").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), "done");
    };
    launch(1);
    sleep(Duration::from_millis(2500));
    launch(20);
    while !workshop.path("r").exists() {
        sleep(Duration::from_millis(50));
    }
    // More than a ring holds, with nobody reading it.
    launch(20_000);
    drop(launch);
    assert!(child.wait().unwrap().success());
    let report = workshop.json("r");
    assert_eq!(api(&report, "cuLaunchKernel")["calls"], 20);
    assert_eq!(report["kernels"][0]["name"], "empty", "it was named before the window");
    assert_eq!(report["api"].as_array().unwrap().len(), 1);
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "an emulator does not follow an exec")]
fn ranks_are_told_apart_and_save_their_time_once() {
    let workshop = Workshop::linked();
    let job =
        "RANK=0 ./scenes flawed & SLURM_PROCID=1 ./scenes flawed & RANK=2 ./scenes each; wait";
    workshop.write("job", job);
    let report = workshop.trace_with("sh job", |it| workshop.slow_down(it)).report;
    let processes = report["by_process"].as_array().unwrap().iter();
    assert_eq!(json!(Vec::from_iter(processes.map(|it| &it["rank"]))), json!([0, 1, 2]));
    let first = &report["findings"][0];
    assert_eq!(json!([first["ranks"], first["calls"]]), json!([[0, 1], 20]));
    assert!(first["saving_seconds"].as_f64().unwrap() < 0.8 * first["seconds"].as_f64().unwrap());
    assert!(workshop.read("timeline.json").contains("rank 1: scenes"));
}

#[test]
fn an_outputs_name_takes_the_host_and_the_rank() {
    let workshop = Workshop::new();
    let mut command = workshop.command("--json --output {host}-{rank}.json --html all -- true");
    command.env("OMPI_COMM_WORLD_RANK", "3").env("OMPI_COMM_WORLD_SIZE", "4");
    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    let warnings = Vec::from_iter(said.lines().filter(|line| line.starts_with("doorbell:")));
    assert_eq!(warnings, ["doorbell: if every rank writes all, put {rank} in it."]);
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let report = workshop.json(&format!("{}-3.json", host.trim()));
    assert_eq!(json!([report["host"], report["rank"]]), json!([host.trim(), 3]));
}
