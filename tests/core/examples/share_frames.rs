//! examples/share_frames, with each side killed in turn.

use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::share_frames_example::ring::{Ring, SLOTS};
use super::share_frames_example::run;
use super::share_frames_example::socket::Listener;
use super::{Process, become_example, example, this_test};
use crate::support::{self, TestGpu, Workshop, profile};

struct Sides {
    gpu: TestGpu,
    workshop: Workshop,
}

impl Sides {
    /// It opens each test, since it never returns in a process that is to be the example.
    fn on(gpu: impl FnOnce() -> TestGpu) -> Self {
        let consumer = |socket: &Path| Ok(this_test(&format!("consume {}", socket.display())));
        become_example(|options| run(options, consumer));
        Self { gpu: gpu(), workshop: Workshop::with_sources(&[]) }
    }

    fn start(&self, arguments: &str) -> Process {
        Process::start(example(&self.gpu, &self.workshop, arguments))
    }

    fn producer(&self, options: &str) -> Process {
        let mut producer = self.start(&format!("produce socket --verbose {options}"));
        producer.wait_for("listening");
        producer
    }

    fn consumer(&self) -> Process {
        self.start("consume socket --verbose")
    }
}

/// The number at the end of each line that has `text`.
fn numbers(output: &str, text: &str) -> Vec<u64> {
    output.lines().filter_map(|line| line.split_once(text)?.1.parse().ok()).collect()
}

/// Stops a consumer in mid-stream until frames have piled up for it. Gives the last that it checked.
fn stop_holding_frames(consumer: &mut Process, producer: &mut Process) -> u64 {
    consumer.wait_for("checked frame 5\n");
    let pid = Pid::from_raw(consumer.child.id() as i32);
    kill(pid, Signal::SIGSTOP).unwrap();
    assert!(matches!(waitpid(pid, Some(WaitPidFlag::WUNTRACED)), Ok(WaitStatus::Stopped(..))));
    let last = *numbers(&consumer.output(), "checked frame ").last().unwrap();
    // It may not have given that one back.
    producer.wait_for(&format!("sent frame {}\n", last + SLOTS - 1));
    last
}

#[test]
fn with_no_argument_it_starts_its_consumer_and_ends() {
    let sides = Sides::on(support::gpu);
    let output = sides.start("").succeeds();
    assert!(output.contains("frames 0..60 were right and in order"), "{output}");
    assert!(output.contains("all 60 frames were consumed"), "{output}");
}

#[test]
fn the_next_consumer_gets_the_frames_that_a_killed_one_held() {
    let sides = Sides::on(support::gpu);
    let (mut producer, mut first) = (sides.producer(""), sides.consumer());
    let last = stop_holding_frames(&mut first, &mut producer);
    first.kill();
    producer.wait_for("lost the consumer");

    let mut second = sides.consumer();
    second.wait_for(&format!("checked frame {}\n", last + 3 * SLOTS));
    producer.kill();
    let checked = numbers(&second.succeeds(), "checked frame ");
    assert!([last, last + 1].contains(&checked[0]), "{checked:?} after {last}");
    assert!(checked.windows(2).all(|pair| pair[1] == pair[0] + 1), "{checked:?}");
}

#[test]
fn a_killed_producers_frames_are_finished_and_its_socket_is_replaced() {
    let sides = Sides::on(support::gpu);
    let (mut producer, mut consumer) = (sides.producer(""), sides.consumer());
    let last = stop_holding_frames(&mut consumer, &mut producer);
    let sent = numbers(&producer.kill(), "sent frame ");
    assert!(sent[sent.len() - 1] <= last + SLOTS, "it drew over a frame that was held");
    kill(Pid::from_raw(consumer.child.id() as i32), Signal::SIGCONT).unwrap();
    let checked = numbers(&consumer.succeeds(), "checked frame ");
    assert!(checked.starts_with(&sent), "{checked:?} of {sent:?}");

    assert!(sides.workshop.path("socket").exists());
    let next = sides.producer("--frames 3");
    assert_eq!(numbers(&sides.consumer().succeeds(), "checked frame "), [0, 1, 2]);
    next.succeeds();
    assert!(!sides.workshop.path("socket").exists());
}

#[test]
fn a_path_that_is_in_use_is_left_alone() {
    let sides = Sides::on(support::gpu);
    let producer = sides.producer("--frames 2");
    sides.workshop.write("notes", "mine");
    let _other = UnixListener::bind(sides.workshop.path("other")).unwrap();
    let cases = [
        ("produce socket", "a producer has socket"),
        ("produce notes", "cannot listen on notes"),
        ("produce other", "cannot listen on other"),
        ("consume missing", "Start a producer first"),
    ];
    let running = cases.map(|(arguments, why)| (sides.start(arguments), why));
    running.into_iter().for_each(|(process, why)| process.fails_saying(why));

    assert_eq!(sides.workshop.read("notes"), "mine");
    assert!(sides.workshop.path("other").exists());
    assert_eq!(numbers(&sides.consumer().succeeds(), "checked frame "), [0, 1]);
    assert!(!producer.succeeds().contains("lost"));
}

#[test]
fn the_consumer_refuses_a_stale_or_skipped_frame() {
    let sides = Sides::on(support::gpu);
    let listener = std::sync::Arc::new(Listener::bind(&sides.workshop.path("socket")).unwrap());
    let ring = Ring::create(&sides.gpu).unwrap();
    let (descriptor, size) = ring.export().unwrap();
    ring.draw(1).unwrap();
    for (first, sent, why) in
        [(1 + SLOTS, 1 + SLOTS, "has the wrong pixels"), (0, 1, "frame 1 came when 0 was due")]
    {
        let (mut consumer, listener) = (sides.consumer(), listener.clone());
        let accepting = std::thread::spawn(move || listener.accept().unwrap());
        consumer.wait_until(|_| accepting.is_finished().then_some(()));
        let mut connection = accepting.join().unwrap();
        connection.send_descriptor(&descriptor).unwrap();
        [size as u64, first, sent].into_iter().for_each(|number| connection.send(number).unwrap());
        consumer.fails_saying(why);
    }
}

#[test]
fn a_board_that_cannot_share_says_so() {
    Sides::on(|| TestGpu::fake(profile::NANO)).start("").fails_saying("virtual memory management");
}
