//! The bundled recording of every scene on a real GPU. `doorbell explain --record` writes one.

use super::scene_log::{SceneEvent, SceneLog};
use super::scenes::Scene;

pub fn captures() -> Vec<SceneLog> {
    serde_json::from_str(include_str!("../../recordings/explain.json"))
        .expect("a test reads the bundled recording")
}

/// A recording's text, with a line for each scene.
pub fn text(mut captures: Vec<SceneLog>) -> serde_json::Result<String> {
    // A new context uploads the driver's own code and tables, which are not ours to publish.
    const BYTES_OF_A_CONTEXTS_ENTRY: usize = 64;
    let contexts = captures.iter_mut().filter(|capture| capture.scene == Scene::Context);
    for event in contexts.flat_map(|capture| &mut capture.calls).flat_map(|call| &mut call.events) {
        if let SceneEvent::Entry { commands, .. } = event {
            commands.truncate(BYTES_OF_A_CONTEXTS_ENTRY);
        }
    }
    let lines: Vec<_> = captures.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    Ok(format!("[\n{}\n]\n", lines.join(",\n")))
}
