//! The bundled recordings of every scene and of a program, on a real GPU. `doorbell explain --record`
//! writes them.

use super::command::log::ProgramLog;
use super::scene_log::{SceneEvent, SceneLog, Watched};
use super::scenes::Scene;

pub fn captures() -> Vec<SceneLog> {
    serde_json::from_str(include_str!("../../recordings/explain.json"))
        .expect("a test reads the bundled recording")
}

pub fn program() -> ProgramLog {
    serde_json::from_str(include_str!("../../recordings/explain-pytorch.json"))
        .expect("a test reads the bundled recording")
}

/// A recording's text, with a line for each scene.
pub fn text(mut captures: Vec<SceneLog>) -> serde_json::Result<String> {
    let contexts = captures.iter_mut().filter(|capture| capture.scene == Scene::Context);
    contexts
        .flat_map(|capture| &mut capture.calls)
        .for_each(|it| leave_out_code(&mut it.watched, 0));
    let lines: Vec<_> = captures.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    Ok(format!("[\n{}\n]\n", lines.join(",\n")))
}

pub fn program_text(mut log: ProgramLog) -> serde_json::Result<String> {
    // A kernel's first launch loads it, and then sends one entry that is the launch.
    let launches = log.calls.iter_mut().filter(|call| call.watched.kernel.is_some());
    launches.for_each(|call| leave_out_code(&mut call.watched, 1));
    Ok(serde_json::to_string(&log)? + "\n")
}

/// Keeps only the start of each entry but the last few. They upload the driver's code and tables, or
/// a framework's, which are not ours to publish.
fn leave_out_code(watched: &mut Watched, whole: usize) {
    const KEPT_BYTES: usize = 64;
    let entries = watched.events.iter_mut().rev().filter_map(|event| match event {
        SceneEvent::Entry { commands, .. } => Some(commands),
        _ => None,
    });
    entries.skip(whole).for_each(|commands| commands.truncate(KEPT_BYTES));
}
