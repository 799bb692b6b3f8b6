//! The library's `file_sink`.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use doorbell::flow::blocks::*;
use doorbell::flow::{Block, CpuWork, Error, Flow, Item, Shape};

use crate::support::{gpu, random_bytes};
use crate::{Folder, SCRIPT};

/// One source that feeds every sink.
fn fan(source: Block, sinks: impl IntoIterator<Item = Block>) -> Flow {
    let mut flow = Flow::new();
    flow.ring_size(64 << 10);
    let source = flow.add(source);
    for sink in sinks {
        let sink = flow.add(sink);
        flow.connect(source, sink);
    }
    flow
}

fn sink(path: impl AsRef<Path>) -> Block {
    file_sink(path.as_ref(), Item::F32)
}

fn zeros(count: u64) -> Block {
    null_source(Item::F32).take(count)
}

#[test]
fn a_sink_on_a_file_that_the_flow_uses_is_refused_under_any_name() {
    let (gpu, folder) = (gpu(), Folder::new());
    let input = folder.put("in", random_bytes(4000, 1));
    fs::hard_link(&input, folder.at("hard")).unwrap();
    symlink("in", folder.at("soft")).unwrap();
    symlink("new", folder.at("dangling")).unwrap();
    fs::create_dir(folder.at("sub")).unwrap();
    let open = File::options().append(true).open(&input).unwrap();
    let by_number = format!("/proc/self/fd/{}", open.as_raw_fd());
    for names in [
        &["in"][..],
        &["./in"],
        &["sub/../in"],
        &["hard"],
        &["soft"],
        &[&by_number],
        &["new", "sub/../new"],
        &["dangling", "new"],
    ] {
        let source = file_source(&input, Item::F32).take(1000);
        let flow = fan(source, names.iter().map(|name| sink(folder.at(name))));
        let error = folder.survives(names[0], || flow.run(&gpu)).unwrap_err();
        assert!(matches!(error, Error::Refused { .. }), "{error}");
        assert!(error.to_string().ends_with("Name another file"), "{error}");
    }
}

#[test]
fn samples_replace_samples_and_nothing_else() {
    let (gpu, folder) = (gpu(), Folder::new());
    for other in [SCRIPT.as_bytes(), b"{\"format\":1}", b"\x93NUMPY\x01\0v\0", b"\x7fELF\x02\x01"] {
        let flow = fan(zeros(1), [sink(folder.put("other", other))]);
        let error = folder.survives("other", || flow.run(&gpu)).unwrap_err();
        assert!(error.to_string().contains("is not raw samples"), "{error}");
    }
    // The bytes of 0.54 are text, with a line break.
    for samples in [random_bytes(4000, 1), 0.54f32.to_le_bytes().repeat(99), Vec::new()] {
        let path = folder.put("out", samples);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        fan(zeros(2), [sink(&path)]).run(&gpu).unwrap();
        assert_eq!(fs::read(&path).unwrap(), [0; 8]);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    }
    assert_eq!(folder.contents().len(), 2);
}

#[test]
fn an_earlier_file_survives_whatever_else_fails() {
    let (gpu, folder) = (gpu(), Folder::new());
    let earlier = folder.put("earlier", random_bytes(4000, 1));
    let unopened = [sink(&earlier), sink(folder.at("new")), sink(folder.at("no/folder"))];
    let late = Block::cpu("late", Shape::new().input(Item::F32, 1), |work: &mut CpuWork| {
        if work.position() > 100_000 { Err("it broke".into()) } else { Ok(()) }
    });
    for (flow, says) in [
        (fan(zeros(9), unopened), "No such file"),
        (fan(zeros(9), [sink(&earlier), sink("/dev/full")]), "No space left"),
        (fan(zeros(u64::MAX), [sink(&earlier).take(1), late]), "it broke"),
        (fan(file_source(folder.put("short", [0; 3]), Item::F32), [sink(&earlier)]), "inside"),
    ] {
        let error = folder.survives(says, || flow.run(&gpu)).unwrap_err();
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[test]
fn an_earlier_file_survives_a_cancel_and_a_stop_before_the_first_item() {
    let (gpu, folder) = (gpu(), Folder::new());
    let earlier = folder.put("earlier", random_bytes(4000, 1));
    let (silent, _writer) = std::io::pipe().unwrap();
    let source = file_source(format!("/proc/self/fd/{}", silent.as_raw_fd()), Item::F32);
    folder.survives("stop", || {
        let running = fan(source, [sink(&earlier)]).start(&gpu).unwrap();
        running.stop();
        running.wait().unwrap();
    });
    let (sender, flowing) = mpsc::channel();
    let watch = Block::cpu("watch", Shape::new().input(Item::F32, 1), move |_: &mut CpuWork| {
        Ok(sender.send(())?)
    });
    folder.survives("cancel", || {
        let _running = fan(zeros(u64::MAX), [sink(&earlier), watch]).start(&gpu).unwrap();
        flowing.iter().take(20).for_each(drop);
    });
}

#[test]
fn a_new_file_grows_as_the_flow_runs_and_outlives_a_cancel() {
    let (gpu, folder) = (gpu(), Folder::new());
    let running = fan(zeros(u64::MAX), [sink(folder.at("new")).take(5), null_sink(Item::F32)]);
    let running = running.start(&gpu).unwrap();
    while fs::metadata(folder.at("new")).unwrap().len() < 20 {
        assert!(!running.wait_timeout(Duration::from_millis(1)));
    }
    drop(running);
    assert_eq!(fs::read(folder.at("new")).unwrap(), [0; 20]);
}

#[test]
fn a_descriptor_is_written_as_it_was_opened() {
    let (gpu, folder) = (gpu(), Folder::new());
    let log = File::options().append(true).open(folder.put("log", "kept")).unwrap();
    let mut nameless = tempfile::tempfile().unwrap();
    let sinks = [&log, &nameless].map(|file| sink(format!("/dev/fd/{}", file.as_raw_fd())));
    fan(zeros(1), sinks).run(&gpu).unwrap();
    assert_eq!(fs::read(folder.at("log")).unwrap(), b"kept\0\0\0\0");
    assert_eq!(nameless.read(&mut [0; 9]).unwrap(), 4);
}
