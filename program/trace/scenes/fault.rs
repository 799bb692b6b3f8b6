//! Whom does a kernel's illegal access hurt? A child makes one while this process holds a context.

use super::{Scene, SceneError, kernel, process};
use crate::trace::scene_log::StepResult;
use crate::trace::watch::Watcher;
use doorbell::driver::{self, Gpu, Grid};

pub const CHILD: &str = "child";
pub const PARENT: &str = "parent";

/// No context has anything mapped in its first pages.
const UNMAPPED_ADDRESS: u64 = 16;

pub(super) fn run(w: &mut Watcher, gpu: &Gpu, device: usize) -> Result<(), SceneError> {
    let (stream, store, word) = (gpu.stream()?, kernel(gpu, "store_word")?, gpu.alloc::<u32>(1)?);
    let round_trip = |value: u32| {
        let mut read = [0];
        // SAFETY: the kernel takes a pointer and a value, and writes that one word.
        gpu.scope(|s| unsafe { s.queue(&stream).launch(&store, Grid::ONE, (&word, value)) })
            .and_then(|()| stream.download_sync(&word, &mut read))
            .map_err(error_name)?;
        if read == [value] { Ok(()) } else { Err(format!("read {}, not {value}", read[0])) }
    };

    let results = &mut w.capture.results;
    results.push(result(PARENT, "run a kernel, and check what it wrote", round_trip(1)));
    let victim = process::child(Scene::Fault, "victim", device).and_then(process::run_to_end);
    results.extend(victim.map_err(SceneError::failed)?.answer::<Vec<StepResult>>()?);
    results.push(result(PARENT, "do the same again, in the same context", round_trip(2)));
    Ok(())
}

/// The child's part.
pub fn run_victim(device: usize) -> Result<Vec<StepResult>, SceneError> {
    let gpu = Gpu::open(device).map_err(SceneError::no_gpu)?;
    let (stream, store) = (gpu.stream()?, kernel(&gpu, "store_word")?);
    let step =
        |step: &str, outcome: driver::Result<()>| result(CHILD, step, outcome.map_err(error_name));
    let mut results = Vec::new();
    let waited = gpu.scope(|s| {
        // SAFETY: the kernel takes a pointer and a value. Nothing is mapped there, on the GPU or
        // the CPU, so the store faults and writes nothing.
        let launch =
            unsafe { s.queue(&stream).launch(&store, Grid::ONE, (UNMAPPED_ADDRESS, 1u32)) };
        results
            .push(step(&format!("launch a kernel that writes to {UNMAPPED_ADDRESS:#x}"), launch));
        Ok(())
    });
    results.push(step("wait for it", waited));
    results.push(step("allocate memory", gpu.alloc::<u8>(1).map(drop)));
    results.push(step("create a stream", gpu.stream().map(drop)));
    Ok(results)
}

fn result(process: &str, step: &str, outcome: Result<(), String>) -> StepResult {
    StepResult { process: process.to_owned(), step: step.to_owned(), error: outcome.err() }
}

fn error_name(error: driver::Error) -> String {
    error.code().map_or_else(|| error.to_string(), |code| code.to_string())
}
