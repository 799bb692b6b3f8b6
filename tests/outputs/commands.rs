//! The commands, from a shell, since many routes to a file are the shell's.

use std::fs;
use std::process::{Command, Output};

use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_OUT_OF_MEMORY};
use serde_json::Value;

use crate::support::{Fake, doorbell_on, doorbell_without_driver, gpu, profile, random_bytes};
use crate::{Folder, SCRIPT};

const SMALL: &str = "--max-size 4M --samples 1";
const PIPELINE: &str = "pipeline --size 64K --mode streams --work 1 --samples 1 --hold 0";
const RUN: &str = r#"{"format": 1, "machine": {"gpu": "mine"}, "measurements": [{"id":
    "launch/submit/raw", "size": 1, "unit": "us", "median": 3, "low": 2, "high": 4, "samples": 9}]}"#;
const CLASH: &str = "already reads or writes. Name another file";
const OTHER_KIND: &str = "Name another file, or remove it first";

/// A folder with a user's files in it, and a shell in which `$D` is the program.
struct Shell {
    folder: Folder,
    program: Command,
}

impl Shell {
    fn new(program: Command) -> Self {
        let folder = Folder::new();
        folder.put("train.py", SCRIPT);
        folder.put("job.log", "epoch 1\n");
        folder.put("a.json", RUN);
        folder.put("b.json", RUN.replace("mine", "other"));
        folder.put("in.f32", random_bytes(4000, 1));
        Self { folder, program }
    }

    fn without_gpu() -> Self {
        Self::new(doorbell_without_driver())
    }

    fn output(&self, script: &str) -> Output {
        let variables = self.program.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let mut shell = Command::new("sh");
        shell.args(["-c", &script.replace("$D", "\"$@\""), "sh"]);
        shell.arg(self.program.get_program()).args(self.program.get_args());
        shell.envs(variables).current_dir(self.folder.at("")).output().unwrap()
    }

    /// Standard output and standard error.
    #[track_caller]
    fn run(&self, script: &str, status: i32) -> (String, String) {
        let output = self.output(script);
        let [out, error] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        assert_eq!(output.status.code(), Some(status), "{script}: {error}");
        (out, error)
    }

    /// The command ends so, says so, and leaves the folder as it was. Gives standard output.
    #[track_caller]
    fn changes_nothing(&self, script: &str, status: i32, says: &str) -> String {
        let (out, error) = self.folder.survives(script, || self.run(script, status));
        assert!(error.contains(says), "{script}: {error}");
        out
    }

    #[track_caller]
    fn refuses(&self, script: &str, says: &str) {
        assert_eq!(self.changes_nothing(script, 2, says), "", "{script}");
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.folder.at(name)).unwrap()
    }
}

#[test]
fn no_flag_replaces_a_file_of_another_kind() {
    let shell = Shell::without_gpu();
    shell.folder.put("index.html", "<!DOCTYPE html>\n<title>Mine</title>\n");
    shell.folder.put("data.csv", "run,loss\n1,0.5\n");
    shell.folder.put("config.json", "{\"format\": \"fp16\"}\n");
    for command in [
        "$D --save FILE",
        "$D bench --csv FILE",
        "$D pipeline --html FILE",
        "$D pipeline --chrome FILE",
        "$D report a.json --save FILE",
        "$D trace --chrome FILE -- echo ran",
        "$D trace --output FILE -- echo ran",
        "$D run --output FILE -- echo ran",
        "$D flow 'zeros count=1 ! write FILE'",
        "$D flow 'zeros type=u8 count=1 ! write FILE'",
    ] {
        for file in ["train.py", "index.html", "data.csv", "config.json"] {
            shell.refuses(&command.replace("FILE", file), OTHER_KIND);
        }
    }
}

#[test]
fn samples_replace_no_text_and_no_common_format() {
    let shell = Shell::without_gpu();
    let tar = [&[0; 257][..], b"ustar\0"].concat();
    let files: [&[u8]; 7] = [
        b"x=1",
        b"# caf\xe9, in Latin-1\n",
        b"\x1b[31merror\x1b[0m\n",
        b"\x02\0\0\0\0\0\0\0{\"",
        b"RIFF\x24\0\0\0WAVE",
        b"\x1f\x8b\x08\0",
        &tar,
    ];
    for bytes in files {
        shell.folder.put("mine", bytes);
        shell.refuses("$D flow 'zeros count=1 ! write mine'", OTHER_KIND);
    }
}

#[test]
fn a_glob_does_not_put_one_run_in_anothers_place() {
    let shell = Shell::without_gpu();
    shell.refuses("$D report --save a.json b.json", "it holds another run");
    shell.run("$D report --save c.json b.json && $D report --save c.json b.json", 0);
}

#[test]
fn a_glob_does_not_turn_a_run_into_a_page() {
    let shell = Shell::without_gpu();
    shell.refuses("$D report --html *.json", OTHER_KIND);
    shell.refuses("$D report --csv *.json", OTHER_KIND);
}

#[test]
fn an_input_is_known_under_any_name() {
    let shell = Shell::without_gpu();
    shell.run("ln a.json hard; ln -s a.json soft; mkdir sub; touch k.cu; ln k.cu k.json", 0);
    for script in [
        "$D report a.json --save hard",
        "$D report a.json --save soft",
        "$D report soft --save sub/../a.json",
        "$D report - --save a.json < a.json",
        "$D report /dev/stdin --save hard < a.json",
        "$D report a.json --csv /dev/fd/3 3>> a.json",
        "$D report a.json --csv - >> a.json",
        "$D report a.json >> a.json",
        "$D inspect --from job.log >> job.log",
        "$D pipeline --kernel k.cu --chrome k.json",
        "$D flow 'read in.f32 type=f32 ! null' >> in.f32",
    ] {
        shell.refuses(script, CLASH);
    }
}

#[test]
fn another_output_is_known_under_any_name() {
    let shell = Shell::without_gpu();
    shell.run("ln -s new dangling; ln -s . here; touch empty; ln empty hard; mkfifo fifo", 0);
    for (one, two) in [
        ("t.json", "./t.json"),
        ("dangling", "new"),
        ("here/new", "new"),
        ("empty", "hard"),
        ("fifo", "./fifo"),
    ] {
        shell.refuses(&format!("$D trace --chrome {one} --output {two} -- echo ran"), CLASH);
        shell.refuses(&format!("$D report a.json --csv {one} --html {two}"), CLASH);
        shell.refuses(&format!("$D pipeline --chrome {one} --save {two}"), CLASH);
        shell.refuses(&format!("$D flow 'zeros ! @z ! write {one} ; @z ! write {two}'"), CLASH);
    }
}

#[test]
fn trace_leaves_alone_what_its_program_names() {
    let shell = Shell::without_gpu();
    shell.run("$D trace --chrome t.json -- true", 0);
    shell.refuses("$D trace --chrome train.py -- python3 train.py", "cannot write train.py");
    shell.refuses("$D trace --output train.py python3 train.py", "cannot write train.py");
    for program in [
        "cat ./t.json",
        "echo --config=t.json",
        "echo -ct.json",
        "echo a.json,t.json",
        "sh -c 'wc <t.json'",
        "cat < t.json",
    ] {
        shell.refuses(&format!("$D trace --chrome t.json -- {program}"), CLASH);
    }
    shell.refuses("$D trace --output result -- echo --out=result", CLASH);
    // The program makes the file without naming it.
    let script = "$D trace --output made -- sh -c 'echo mine > ma\\de'";
    assert!(shell.run(script, 2).1.contains(OTHER_KIND));
    assert_eq!(shell.text("made"), "mine\n");
    shell.run("$D trace -- echo job.log >> job.log", 0);
}

#[test]
fn a_summary_replaces_only_a_summary_and_not_for_a_program_that_failed_early() {
    let shell = Shell::without_gpu();
    for options in ["", "--json", ""] {
        shell.run(&format!("$D run {options} --output s.txt -- true"), 0);
    }
    assert!(shell.text("s.txt").starts_with("doorbell run: no use of CUDA"));
    shell.refuses("$D run --output s.txt -- cat s.txt", CLASH);
    shell.changes_nothing("$D run --json --output s.txt -- false", 1, "Left s.txt");
    shell.folder.put("libdoorbell_shim.so", SCRIPT);
    shell.refuses("$D run --install .", OTHER_KIND);
}

#[test]
fn a_program_that_fails_before_the_gpu_replaces_no_trace() {
    let shell = Shell::without_gpu();
    shell.run("$D trace --chrome t.json --output r.txt -- true", 0);
    shell.folder.put("t.json", "[\n{\"name\":\"mmap\",\"ph\":\"X\",\"pid\":1}\n]\n");
    shell.changes_nothing("$D trace --chrome t.json --output r.txt -- false", 1, "Left r.txt");
}

#[test]
fn a_descriptor_is_appended_to() {
    let shell = Shell::without_gpu();
    let csv = shell.run("$D report a.json --csv a.csv > /dev/null; cat a.csv", 0).0;
    shell.run("ln -s /dev/stdout link", 0);
    for route in [
        "/dev/stdout >> job.log",
        "- >> job.log",
        "link >> job.log",
        "job.log >> job.log",
        "/dev/fd/3 3>> job.log",
        "/proc/self/fd/3 3>> job.log",
    ] {
        let before = shell.text("job.log");
        shell.run(&format!("$D report a.json --csv {route}"), 0);
        assert_eq!(shell.text("job.log"), before + &csv, "{route}");
    }
    shell.run("{ echo a; $D report a.json --csv /dev/stdout; echo z; } > all", 0);
    assert_eq!(shell.text("all"), format!("a\n{csv}z\n"));
    shell.run("$D trace --chrome /dev/stdout --output /dev/stderr true >> job.log 2>> all", 0);
    assert!(shell.text("job.log").ends_with(&format!("{csv}[\n]\n")));
    let mut all = shell.text("all");
    if cfg!(target_arch = "aarch64") {
        // Under an emulator `true` is the host's, whose loader says that it cannot preload the shim.
        all = all.split_inclusive('\n').filter(|line| !line.starts_with("ERROR: ld.so:")).collect();
    }
    assert!(all.contains("z\ndoorbell trace:"), "{all}");
    shell.refuses("$D report a.json --csv /dev/stdin < job.log", "not open for writing");
    shell.refuses("$D report a.json --csv /dev/fd/99", "not open for writing");
}

#[test]
fn a_dash_is_standard_output_and_only_one_thing_may_take_it() {
    let shell = Shell::without_gpu();
    let csv = shell.changes_nothing("$D report a.json --csv -", 0, "launch/submit");
    assert!(csv.starts_with("run,gpu,") && csv.lines().count() == 2, "{csv}");
    assert_eq!(shell.changes_nothing("$D trace --chrome - true", 0, "doorbell trace"), "[\n]\n");
    let report = shell.changes_nothing("$D trace --json --output - true", 0, "");
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["processes"], 0);
    for (script, says) in [
        ("$D report a.json --csv - --html /dev/stdout", "another output takes"),
        ("$D report a.json --csv - --html - > /dev/null", "another output takes"),
        ("$D trace --chrome - --output - true", "another output takes"),
        ("$D report a.json --json --csv -", "--json needs"),
        ("$D bench --json --save /dev/fd/1", "--json needs"),
        ("$D pipeline --json --chrome -", "--json needs"),
        ("$D trace --json --chrome - true", "--json needs"),
        ("$D inspect --save -", "Name a folder"),
    ] {
        shell.refuses(script, says);
    }
}

#[test]
fn devices_fifos_links_and_empty_files_are_written() {
    let shell = Shell::without_gpu();
    let shown = shell.run("$D report a.json --csv /dev/null --html /dev/null", 0).0;
    assert!(shown.contains("launch/submit"));
    shell.run("mkfifo fifo; touch empty; ln -s page dangling", 0);
    let views = "--csv fifo --save empty --html dangling";
    shell.run(&format!("timeout 60 cat fifo > got & $D report a.json {views} && wait"), 0);
    assert!(shell.text("got").starts_with("run,gpu,") && shell.text("empty").contains("mine"));
    assert!(shell.folder.at("dangling").is_symlink() && shell.text("page").contains("<h1>mine"));
}

#[test]
fn what_cannot_be_written_is_refused_before_a_gpu_is_looked_for() {
    let shell = Shell::without_gpu();
    shell.run("chmod a-w b.json in.f32; ln -s no/folder lost", 0);
    for (script, says) in [
        ("$D report a.json --save b.json", "read-only"),
        ("$D flow 'zeros ! write in.f32'", "read-only"),
        ("$D flow 'zeros ! write no/folder'", "cannot write no/folder"),
        ("$D bench --save lost", "cannot write lost"),
        ("$D bench --save new/", "Name a file"),
    ] {
        shell.refuses(script, says);
    }
}

#[test]
fn every_command_runs_again_over_its_own_output() {
    let gpu = gpu();
    let shell = Shell::new(doorbell_on(&gpu));
    let views = "--save r.json --csv r.csv --html r.html";
    for (script, files) in [
        (format!("$D bench launch/submit {SMALL} {views}"), "r.json r.csv r.html"),
        (format!("$D {PIPELINE} --chrome t.json {views}"), "t.json r.json r.csv r.html"),
        (
            format!("$D report --bundled {}", views.replace("r.json", "s.json")),
            "s.json r.csv r.html",
        ),
        ("$D trace --chrome t.json --output t.txt true".into(), "t.json t.txt"),
        ("$D trace --json --output t.txt true".into(), "t.txt"),
        ("$D flow 'tone 0.1 count=99 ! write out'".into(), "out"),
    ] {
        shell.run(&format!("{script} && touch -d 2001-01-01 {files} && {script}"), 0);
        assert_eq!(shell.run(&format!("find {files} -mtime +1"), 0).0, "", "{script}");
    }
    assert!(shell.folder.contents().keys().all(|name| !name.contains("partial")));
}

#[test]
fn with_no_gpu_the_recording_replaces_only_itself() {
    let shell = Shell::without_gpu();
    for _ in 0..2 {
        let said = shell.run("$D --save r.json --csv r.csv", 0).1;
        assert_eq!(said.matches("Wrote ").count(), 3, "{said}");
    }
    shell.run("$D report a.json --html doorbell-report.html --csv a.csv", 0);
    let shown = shell.changes_nothing("$D", 0, "Left doorbell-report.html alone");
    assert!(shown.contains("RECORDING"));
    for view in ["--html doorbell-report.html", "--save a.json", "--csv a.csv"] {
        shell.refuses(&format!("$D {view}"), OTHER_KIND);
    }
}

#[test]
fn the_default_files_follow_the_rule() {
    let gpu = gpu();
    let shell = Shell::new(doorbell_on(&gpu));
    shell.folder.put("doorbell-run.json", SCRIPT);
    shell.refuses(&format!("$D {SMALL}"), "cannot write doorbell-run.json");
}

#[test]
fn a_run_that_measured_nothing_fails_and_replaces_nothing() {
    let fake = Fake::new(profile::DISCRETE);
    let shell = Shell::new(fake.doorbell());
    let fail = format!("FAKE_CUDA_FAIL='cuMemAlloc 0 999 {CUDA_ERROR_OUT_OF_MEMORY}'");
    let script = format!("{fail} $D bench link {SMALL} --save a.json");
    shell.changes_nothing(&script, 1, "nothing could be measured");
}

#[test]
fn a_run_that_failed_is_saved_beside_the_earlier_one() {
    let fake = Fake::new(profile::DISCRETE);
    let shell = Shell::new(fake.doorbell());
    let fail = format!("FAKE_CUDA_FAIL='cuGraphLaunch 9 1 {CUDA_ERROR_ILLEGAL_ADDRESS}'");
    for name in ["a.partial.json", "a.partial-2.json"] {
        let said = shell.run(&format!("{fail} $D bench launch {SMALL} --save a.json"), 1).1;
        assert!(said.contains(&format!("Wrote {name}")), "{said}");
        assert!(shell.text(name).contains("\"incomplete\"") && shell.text("a.json") == RUN);
    }
}

/// An emulator catches every signal from its start, so it cannot be seen when the program is ready.
#[cfg(target_arch = "x86_64")]
#[test]
fn ctrl_c_leaves_the_earlier_file() {
    let gpu = gpu();
    let shell = Shell::new(doorbell_on(&gpu));
    let catches_sigterm = "grep -q 'SigCgt:.*[4-7c-f]...$' /proc/$$/status";
    let interrupt = format!(
        "(while [ -e /proc/$$ ] && ! {catches_sigterm}; do sleep 0.02; done; kill -INT $$) &"
    );
    shell.run("mkfifo silent", 0);
    let bench = "bench launch/chain/stream --samples 1000000 --save a.json";
    shell.run(&format!("{interrupt} exec $D {bench}"), 130);
    assert_eq!(shell.text("a.json"), RUN);
    let flow = "flow 'read - type=f32 ! write in.f32' <> silent";
    shell.changes_nothing(&format!("{interrupt} exec $D {flow}"), 130, "Interrupted");
}

/// A limit on the size of a file stands in for a full disk.
#[test]
fn a_full_disk_leaves_the_earlier_file() {
    let gpu = gpu();
    let shell = Shell::new(doorbell_on(&gpu));
    shell.run("$D report a.json --html page", 0);
    for (blocks, command) in [
        (4, "report --bundled --html page"),
        (16384, "flow --ring 64K 'zeros count=9000000 ! write in.f32'"),
    ] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; $D {command}");
        shell.changes_nothing(&script, 2, "File too large");
    }
}

#[test]
fn a_flow_that_cannot_open_its_second_output_keeps_its_first() {
    let gpu = gpu();
    let shell = Shell::new(doorbell_on(&gpu));
    shell.refuses("$D flow 'zeros ! @z ! write in.f32 ; @z ! write no/folder'", "no/folder");
    shell.run("$D flow 'zeros type=u8 count=2 ! write /dev/stdout' >> job.log", 0);
    assert_eq!(shell.text("job.log"), "epoch 1\n\0\0");
}
