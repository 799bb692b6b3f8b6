//! What the tests share: a GPU to test on, fake or real, and the program.
#![allow(dead_code, unused_imports, clippy::undocumented_unsafe_blocks)]

mod fake;
mod workshop;

use std::ffi::OsStr;
use std::ops::Deref;
use std::pin::pin;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{env, iter};

use doorbell::Gpu;
pub use fake::Fake;
pub use fake_cuda::profile;
pub use workshop::Workshop;

/// The PTX of the files in kernels/.
pub mod ptx {
    pub const BASIC: &str = include_str!("../../kernels/basic.ptx");
    pub const FLOW: &str = include_str!("../../kernels/flow.ptx");
    pub const MEASURE: &str = include_str!("../../kernels/measure.ptx");
    pub const PIPELINE: &str = include_str!("../../kernels/pipeline.ptx");
}

/// The name of every scene of `doorbell explain`.
pub fn scenes() -> Vec<String> {
    let recorded: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("../../recordings/explain.json")).unwrap();
    recorded.iter().map(|scene| scene["scene"].as_str().unwrap().into()).collect()
}

/// Whether DOORBELL_TEST_GPU=1 asks for the real driver.
pub fn on_real_gpu() -> bool {
    env::var_os("DOORBELL_TEST_GPU").is_some_and(|value| value == "1")
}

/// Opens a test that is marked `#[ignore = "needs a GPU"]`, and has `real_gpu` in its name.
#[track_caller]
pub fn require_real_gpu() {
    assert!(on_real_gpu(), "this test needs a GPU, and DOORBELL_TEST_GPU=1");
}

/// An open GPU. If it is fake, dropping it fails the test on any violation or leak.
pub struct TestGpu {
    gpu: Gpu,
    pub fake: Option<Fake>,
}

impl Deref for TestGpu {
    type Target = Gpu;
    fn deref(&self) -> &Gpu {
        &self.gpu
    }
}

impl TestGpu {
    pub fn fake(profile: profile::Profile) -> Self {
        let fake = Fake::new(profile);
        Self { gpu: fake.gpu(), fake: Some(fake) }
    }

    /// Says what a test's own kernel does, if the GPU is fake.
    pub fn twin(&self, kernel: &str, twin: impl Fn(&fake_cuda::Call) + Send + Sync + 'static) {
        if let Some(fake) = &self.fake {
            assert!(fake_cuda::add_twin(fake.path(), kernel, twin));
        }
    }

    /// For a test that leaks on purpose.
    pub fn allow_leaks(&self) {
        self.fake.iter().for_each(Fake::allow_leaks);
    }
}

/// The real GPU if it is asked for, and otherwise a fake discrete one.
pub fn gpu() -> TestGpu {
    // One reference is kept for good, because opening a real context takes a good part of a second.
    static REAL: std::sync::LazyLock<Gpu> = std::sync::LazyLock::new(|| Gpu::open(0).unwrap());
    if on_real_gpu() {
        TestGpu { gpu: REAL.clone(), fake: None }
    } else {
        TestGpu::fake(profile::DISCRETE)
    }
}

/// The real GPU if it is asked for, and otherwise each fake one in turn.
pub fn every_gpu() -> impl Iterator<Item = TestGpu> {
    let others = profile::WORKING.into_iter().skip(1).filter(|_| !on_real_gpu());
    iter::once_with(gpu).chain(others.map(TestGpu::fake))
}

/// Runs a program of this target, through the emulator if cargo runs the tests through one.
pub fn target_command(program: impl AsRef<OsStr>) -> Command {
    let variable =
        format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", env::consts::ARCH.to_uppercase());
    let runner = env::var(variable).unwrap_or_default();
    let mut words = runner.split_whitespace().map(OsStr::new).chain([program.as_ref()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// The `doorbell` program. DOORBELL_BIN names it where the tests have been moved to another machine.
pub fn doorbell() -> Command {
    target_command(
        env::var_os("DOORBELL_BIN")
            .unwrap_or(option_env!("CARGO_BIN_EXE_doorbell").unwrap_or("doorbell").into()),
    )
}

/// The program, on the same kind of GPU as `gpu`.
pub fn doorbell_on(gpu: &TestGpu) -> Command {
    gpu.fake.as_ref().map_or_else(doorbell, Fake::doorbell)
}

/// The program, on a machine with no driver.
pub fn doorbell_without_driver() -> Command {
    let mut command = doorbell();
    command.env("DOORBELL_LIBCUDA", "/nonexistent/libcuda.so.1");
    command
}

/// The output of a command that must succeed.
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn json_of(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&stdout_of(command)).unwrap()
}

/// The least executor: it sleeps until it is woken, and fails if that takes a minute.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Ring(mpsc::Sender<()>);
    impl Wake for Ring {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let ((ring, rung), mut future) = (mpsc::channel(), pin!(future));
    let waker = Waker::from(Arc::new(Ring(ring)));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => {
                rung.recv_timeout(Duration::from_secs(60)).expect("it was never woken")
            }
        }
    }
}

/// Bytes that depend on the seed and on their position.
pub fn random_bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Runs the calling test again in a process of its own, and gives the parent its output. In that
/// process it gives `None`.
pub fn in_own_process() -> Option<std::process::Output> {
    const MARK: &str = "DOORBELL_TEST_CHILD";
    env::var_os(MARK).is_none().then(|| {
        let mut command = target_command(env::current_exe().unwrap());
        command
            .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
            .arg("--include-ignored")
            .env(MARK, "1")
            .output()
            .unwrap()
    })
}

/// Whether this is the process of its own in which the calling test is to run. The parent checks
/// that it passes there.
pub fn is_own_process() -> bool {
    let Some(output) = in_own_process() else { return true };
    let (out, error) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    println!("{out}{error}");
    assert!(out.contains(" 1 passed"), "{}", output.status);
    false
}
