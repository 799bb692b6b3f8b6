//! The small operations that `doorbell explain` watches, each in a fresh process.

pub mod bar;
pub mod fault;
mod hello;
mod kernels;
mod memory;
mod process;
mod work;

use serde::{Deserialize, Serialize};

pub use super::scene::Scene;
use super::scene_log::SceneLog;
use super::watch::Watcher;
use doorbell::driver::{self, Driver, Gpu};
use doorbell_decode::tables::Branch;
pub use process::capture;

/// The size of the scenes' buffers. The driver serves small ones from memory that it already has.
const SIZE: usize = 64 * doorbell_host::units::MIB;

pub const YOUR_BUFFER: &str = "your buffer";
pub const YOUR_DEVICE_BUFFER: &str = "your device buffer";
/// How many kernels the `graph` scene's graph has.
pub const GRAPH_KERNELS: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub device: usize,
    /// The tables to use on a driver whose own branch is unknown.
    pub assumed_branch: Option<Branch>,
}

/// Why a scene gave no capture.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum SceneError {
    #[error("{0}")]
    NoGpu(String),
    /// There are GPUs, but not the one that was asked for.
    #[error("{0}")]
    NoSuchDevice(String),
    /// This GPU or driver lacks what the scene is about.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Failed(String),
}

impl SceneError {
    fn no_gpu(error: impl ToString) -> Self {
        Self::NoGpu(error.to_string())
    }

    fn failed(error: impl ToString) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<driver::Error> for SceneError {
    fn from(error: driver::Error) -> Self {
        if error.is_unsupported() {
            Self::Unsupported(error.to_string())
        } else {
            Self::failed(error)
        }
    }
}

/// Runs `scene` in this process, which must have the shim preloaded and must not have used CUDA.
pub fn run_here(scene: Scene, options: Options, single_step: bool) -> Result<SceneLog, SceneError> {
    let mut watcher =
        Watcher::start(scene, options.assumed_branch, single_step).map_err(SceneError::failed)?;
    let w = &mut watcher;
    let open = |w: &mut Watcher| open(w, scene, options.device);
    let on_gpu = |w: &mut Watcher, run: fn(&mut Watcher, &Gpu) -> driver::Result<()>| {
        let gpu = open(w)?;
        let _current = gpu.make_current()?;
        Ok::<_, SceneError>(run(w, &gpu)?)
    };
    match scene {
        Scene::Hello => hello::run(w),
        Scene::Init => find_device(w, scene, options.device).map(drop),
        Scene::Context => open(w).map(drop),
        Scene::Alloc => on_gpu(w, memory::alloc),
        Scene::HostAlloc => on_gpu(w, memory::host_alloc),
        Scene::Register => on_gpu(w, memory::register),
        Scene::Vmm => on_gpu(w, memory::vmm),
        Scene::ManagedFault => on_gpu(w, memory::managed_fault),
        Scene::CopyPinned => on_gpu(w, work::copy_pinned),
        Scene::CopyPageable => on_gpu(w, work::copy_pageable),
        Scene::CopySmall => on_gpu(w, work::copy_small),
        Scene::Memset => on_gpu(w, kernels::memset),
        Scene::Launch => on_gpu(w, kernels::launch),
        Scene::FirstLaunch => on_gpu(w, kernels::first_launch),
        Scene::Graph => on_gpu(w, kernels::graph),
        Scene::GraphUpdate => on_gpu(w, kernels::graph_update),
        Scene::Event => on_gpu(w, work::event),
        Scene::WaitSpin => on_gpu(w, work::wait_spin),
        Scene::WaitSleep => on_gpu(w, work::wait_sleep),
        Scene::Bar => on_gpu(w, bar::run),
        Scene::Fault => open(w).and_then(|gpu| fault::run(w, &gpu, options.device)),
    }?;
    Ok(watcher.finish())
}

fn find_device(
    w: &mut Watcher,
    scene: Scene,
    ordinal: usize,
) -> Result<driver::Device, SceneError> {
    let driver = match scene {
        Scene::Init => w.call("dlopen of libcuda, then cuInit", Driver::load),
        _ => Driver::load(),
    };
    let driver = driver.map_err(SceneError::no_gpu)?;
    let device = driver.device(ordinal).map_err(|error| match error {
        driver::Error::NoSuchDevice { count: 1.., .. } => {
            SceneError::NoSuchDevice(error.to_string())
        }
        _ => SceneError::no_gpu(error),
    })?;
    w.capture.gpu = Some(device.name()?);
    Ok(device)
}

fn open(w: &mut Watcher, scene: Scene, ordinal: usize) -> Result<Gpu, SceneError> {
    let device = find_device(w, scene, ordinal)?;
    match scene {
        Scene::Context => w.call("cuDevicePrimaryCtxRetain", || device.open()),
        _ => device.open(),
    }
    .map_err(SceneError::no_gpu)
}

fn kernel(gpu: &Gpu, name: &str) -> driver::Result<driver::Kernel> {
    gpu.load_ptx(crate::lab::kernels::BASIC)?.kernel(name)
}

/// `cuMemAlloc of 64 MiB`.
fn sized(call: &str, size: usize) -> String {
    format!("{call} of {}", doorbell_host::units::bytes(size as u64))
}
