//! examples/camera, on files and on a mock of a V4L2 driver.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, process};

use doorbell::driver::Attribute;
use fake_cuda::{Call, add_twin};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{Process, become_example, camera_example, example};
use crate::support::{self, TestGpu, Workshop, profile, random_bytes};

/// `KERNEL N` has that kernel's twin do nothing in its n-th launch, from 0.
const SKIP: &str = "DOORBELL_TEST_SKIP_LAUNCH";

/// The frame that a kernel was given, and the offsets of its luma.
fn frame_of(call: &Call) -> (Vec<u8>, impl Iterator<Item = usize> + use<>) {
    let [width, height, step, stride] = call.argument::<[u32; 4]>(1).map(|n| n as usize);
    let luma = (0..width * height).map(move |i| i / width * stride + i % width * step);
    (call.read(call.argument(0), stride * height), luma)
}

fn count_luma(call: &Call) {
    assert_eq!(call.threads, [256, 1, 1]);
    let ((frame, luma), mut bins) = (frame_of(call), call.read::<u32>(call.argument(2), 256));
    luma.for_each(|at| bins[usize::from(frame[at])] += 1);
    call.write(call.argument(2), &bins);
}

fn make_curve(call: &Call) {
    assert_eq!((call.blocks, call.threads), ([1; 3], [256, 1, 1]));
    let [width, height, ..] = call.argument::<[u32; 4]>(1);
    let bins = call.read::<u32>(call.argument(0), 256);
    let curve = bins.iter().scan(0, |sum, count| {
        *sum += u64::from(*count);
        Some((*sum * 255 / u64::from(width * height)) as u8)
    });
    call.write(call.argument(2), &Vec::from_iter(curve));
    call.write(call.argument(3), &bins);
}

fn apply_curve(call: &Call) {
    let ((mut frame, luma), curve) = (frame_of(call), call.read::<u8>(call.argument(2), 256));
    luma.for_each(|at| frame[at] = curve[usize::from(frame[at])]);
    call.write(call.argument(0), &frame);
}

fn become_camera() {
    let add = |name: &'static str, twin: fn(&Call)| {
        let Some(library) = env::var_os("DOORBELL_LIBCUDA") else { return };
        let (skip, launches) = (env::var(SKIP).unwrap_or_default(), AtomicUsize::new(0));
        add_twin(library, name, move |call| {
            if skip != format!("{name} {}", launches.fetch_add(1, Relaxed)) {
                twin(call);
            }
        });
    };
    become_example(|options| {
        add("count_luma", count_luma);
        add("make_curve", make_curve);
        add("apply_curve", apply_curve);
        camera_example::run(options)
    });
}

/// Each way that this GPU can run reported frames of this mean luma, and the other said why not.
#[track_caller]
fn assert_reports(gpu: &TestGpu, output: &str, mean: &str) {
    let can_register = gpu.device().has(Attribute::HOST_REGISTER_SUPPORTED).unwrap();
    for (way, runs) in [("in place: ", can_register), ("with copies: ", true)] {
        let line = output.lines().find(|line| line.contains(way)).expect(output);
        let figures = ["frames/s", "99th percentile", &format!("mean luma {mean}")];
        assert_eq!(figures.map(|figure| line.contains(figure)), [runs; 3], "{output}");
        assert_eq!(line.contains("registering host memory"), !runs, "{output}");
    }
}

#[test]
fn a_file_is_processed_both_ways_on_every_gpu_and_never_changed() {
    become_camera();
    let (workshop, clip) = (Workshop::with_sources(&[]), random_bytes(5 * 36 * 10 * 2, 1));
    fs::write(workshop.path("clip"), &clip).unwrap();
    for gpu in support::every_gpu() {
        let arguments = "--file clip --width 36 --height 10 --frames 20";
        let output = Process::start(example(&gpu, &workshop, arguments)).succeeds();
        let luma: f64 = clip.iter().step_by(2).copied().map(f64::from).sum();
        assert_reports(&gpu, &output, &format!("{:.2}", luma / (5.0 * 36.0 * 10.0)));
        assert!(fs::read(workshop.path("clip")).unwrap() == clip);
    }
}

#[test]
fn with_no_source_it_makes_frames_and_leaves_no_file() {
    become_camera();
    let (gpu, workshop) = (support::gpu(), Workshop::with_sources(&[]));
    let arguments = "--format grey --width 100 --height 30 --frames 9";
    assert_reports(&gpu, &Process::start(example(&gpu, &workshop, arguments)).succeeds(), "");
    assert_eq!(fs::read_dir(workshop.path("")).unwrap().count(), 0);
}

#[test]
fn wrong_results_fail_it() {
    become_camera();
    let (gpu, workshop) = (TestGpu::fake(profile::ORIN), Workshop::with_sources(&[]));
    // Each way has 12 frames whose pixels are checked, and then the 10 that are timed.
    for skip in ["apply_curve 4", "make_curve 17", "apply_curve 26", "count_luma 40"] {
        let mut command = example(&gpu, &workshop, "--width 16 --height 8 --frames 10");
        command.env(SKIP, skip);
        Process::start(command).fails_saying("the GPU and the CPU disagree on frame");
    }
}

#[test]
fn bad_input_is_explained() {
    become_camera();
    let (gpu, workshop) =
        (support::gpu(), Workshop::with_sources(&[("empty", ""), ("odd", "123")]));
    let cases = [
        ("--file empty", "empty is empty"),
        ("--file odd", "odd has 3 bytes, which is no whole number of frames of 1843200"),
        ("--file missing", "cannot read missing"),
        ("--file .", "no regular file"),
        ("--width 0", "cannot process 0x720"),
        ("--width 4000000000", "under 1 GiB"),
        ("--format grey --width 7", "rows of 7 bytes"),
        ("--device missing", "cannot open missing"),
        ("--device odd", "VIDIOC_QUERYCAP failed"),
    ];
    let running =
        cases.map(|(arguments, why)| (Process::start(example(&gpu, &workshop, arguments)), why));
    running.into_iter().for_each(|(process, why)| process.fails_saying(why));
    assert_eq!(workshop.read("odd"), "123");
}

struct MockCamera {
    workshop: Workshop,
}

impl MockCamera {
    fn new() -> Self {
        let workshop = Workshop::with_sources(&[("v4l2.c", include_str!("v4l2.c"))]);
        workshop.cc("-shared -fPIC v4l2.c -o v4l2.so");
        Self { workshop }
    }

    /// The device is a file in memory, whose pages can be pinned as a disk's cannot.
    fn start(&self, gpu: &TestGpu, quirk: &str, format: &str) -> (Process, File) {
        let device = File::from(memfd_create(c"camera", MFdFlags::MFD_CLOEXEC).unwrap());
        let path = format!("/proc/{}/fd/{}", process::id(), device.as_raw_fd());
        let arguments = format!("--device {path} --format {format} --frames 20");
        let mut command = example(gpu, &self.workshop, &arguments);
        command.env("LD_PRELOAD", self.workshop.path("v4l2.so")).env("MOCK_QUIRK", quirk);
        (Process::start(command), device)
    }
}

#[test]
fn a_camera_is_read_with_its_own_size_and_padding() {
    become_camera();
    let (mock, gpu, nano) = (MockCamera::new(), support::gpu(), TestGpu::fake(profile::NANO));
    for (gpu, quirk, format, stride, ring) in [
        (&gpu, "", "yuyv", 108, "3 of the ring's 6"),
        (&gpu, "two-buffers", "grey", 64, "1 of the ring's 2"),
        (&nano, "", "yuyv", 108, "3 of the ring's 6"),
    ] {
        let (process, _device) = mock.start(gpu, quirk, format);
        let output = process.succeeds();
        assert!(output.contains(&format!("42x20 in rows of {stride} bytes")), "{output}");
        assert!(output.contains(ring), "{output}");
        // Colour, padding or a damaged frame would raise it.
        assert_reports(gpu, &output, "60.00");
        // The mock sees the buffers that come back.
        let is_in_place = !output.contains("not run");
        assert_eq!(output.contains("mock: a buffer came back equalised"), is_in_place, "{output}");
    }
}

#[test]
fn a_cameras_refusals_are_explained() {
    become_camera();
    let (mock, gpu) = (MockCamera::new(), support::gpu());
    let cases = [
        ("metadata", "does not stream single-plane video"),
        ("mjpeg", "offers MJPG and not YUYV"),
        ("busy", "VIDIOC_S_FMT failed: EBUSY"),
        ("unplugged", "The camera has gone"),
    ];
    let running = cases.map(|(quirk, why)| (mock.start(&gpu, quirk, "yuyv"), why));
    running.into_iter().for_each(|((process, _device), why)| process.fails_saying(why));
}
