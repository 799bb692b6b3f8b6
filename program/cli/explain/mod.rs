//! `doorbell explain`.

mod command;

use std::process::ExitCode;

use indicatif::ProgressBar;
use serde::Serialize;

use super::failure::{Failure, Outcome, notice, print, print_json};
use super::{Common, RECORDED};
use crate::report::driver_split::{self, Detail};
use crate::trace::explanation::{Explanation, scene_counts};
use crate::trace::recording;
use crate::trace::scene_log::SceneLog;
use crate::trace::scenes::{self, Options, Scene, SceneError};
use doorbell_decode::tables::Branch;
use doorbell_host::text::plain;
use doorbell_run::SceneCounts;

#[derive(clap::Args)]
pub struct Args {
    /// The operation to watch. With none, a table compares them
    scene: Option<Scene>,
    #[command(flatten)]
    reading: Reading,
    /// Show the bundled recording, even where there is a GPU
    #[arg(long, value_name = "OF", conflicts_with = "record")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "scenes")]
    recorded: Option<Recording>,
    /// Write the raw bytes of the scene, of all, or of the program, as recordings/ has them
    #[arg(long, hide = true)]
    record: bool,
    /// Be the fresh process that a scene runs in
    #[arg(long, hide = true, requires = "scene")]
    child: Option<Role>,
    #[command(flatten)]
    program: command::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Recording {
    /// The scenes
    Scenes,
    /// One line of PyTorch
    Pytorch,
}

/// The options that `explain` and `trace` share.
#[derive(clap::Args)]
pub(super) struct Reading {
    /// Fold nothing, and leave nothing out
    #[arg(long)]
    all: bool,
    /// Read a driver that the tables do not cover as if it were of this branch, such as 580
    #[arg(long, value_name = "N", value_parser = branch)]
    pub assume_branch: Option<Branch>,
}

impl Reading {
    pub fn detail(&self) -> Detail {
        if self.all { Detail::Everything } else { Detail::Folded }
    }
}

fn branch(text: &str) -> Result<Branch, String> {
    text.parse().ok().and_then(Branch::new).ok_or_else(|| {
        let known: Vec<_> = Branch::known().map(|number| number.to_string()).collect();
        format!("the tables cover {}", known.join(", "))
    })
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Run the scene, and count doorbells.
    Stepping,
    /// Run the scene, and leave the doorbell alone.
    Plain,
    /// Make the `fault` scene's illegal access.
    Victim,
}

/// A scene and how it went.
type Run = (Scene, Result<SceneLog, SceneError>);

/// The JSON of a result, which says whether it is the recording.
#[derive(Serialize)]
struct Marked<T> {
    recorded: bool,
    #[serde(flatten)]
    result: T,
}

#[derive(Serialize)]
struct Overview<'a> {
    gpu: Option<&'a str>,
    driver: Option<&'a str>,
    scenes: Vec<SceneCounts>,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let options = Options { device: common.device, assumed_branch: args.reading.assume_branch };
    if let Some((role, scene)) = args.child.zip(args.scene) {
        return be_child(role, scene, options);
    }
    if !args.program.command.is_empty() {
        return command::run(&args.program, &args.reading, args.record, common);
    }
    if args.recorded == Some(Recording::Pytorch) {
        return match args.scene {
            Some(_) => {
                Err(Failure::input("--recorded=pytorch shows a program, and takes no scene"))
            }
            None => command::show_recording(&args.reading, common),
        };
    }
    let scenes = match args.scene {
        Some(scene) => vec![scene],
        None if args.record => Scene::all().to_vec(),
        None => Scene::overview(),
    };
    if args.recorded.is_some() {
        return show(args, common, &from_recording(&scenes), true);
    }
    match run_scenes(&scenes, options) {
        Ok(runs) if args.record => record(runs),
        Ok(runs) => show(args, common, &runs, false),
        Err(SceneError::NoGpu(why)) if !common.json && !args.record => {
            notice(format_args!("doorbell: {why}"));
            show(args, common, &from_recording(&scenes), true)
        }
        Err(error) => Err(failure(&error)),
    }
}

fn be_child(role: Role, scene: Scene, options: Options) -> Outcome {
    let answer = match role {
        Role::Stepping => serde_json::to_string(&scenes::run_here(scene, options, true)),
        Role::Plain => serde_json::to_string(&scenes::run_here(scene, options, false)),
        Role::Victim => serde_json::to_string(&scenes::fault::run_victim(options.device)),
    };
    print(&format!("\n{}\n", answer.map_err(Failure::check)?))?;
    Ok(ExitCode::SUCCESS)
}

/// Gives up at once if the first scene finds no GPU to run on.
fn run_scenes(scenes: &[Scene], options: Options) -> Result<Vec<Run>, SceneError> {
    let progress = ProgressBar::new(scenes.len() as u64);
    let mut runs = Vec::new();
    for &scene in scenes {
        match scenes::capture(scene, options) {
            Err(error @ (SceneError::NoGpu(_) | SceneError::NoSuchDevice(_)))
                if runs.is_empty() =>
            {
                return Err(error);
            }
            result => runs.push((scene, result)),
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(runs)
}

fn from_recording(scenes: &[Scene]) -> Vec<Run> {
    let wanted = recording::captures().into_iter().filter(|one| scenes.contains(&one.scene));
    wanted.map(|capture| (capture.scene, Ok(capture))).collect()
}

fn record(runs: Vec<Run>) -> Outcome {
    let capture = |(scene, result): Run| {
        result.map_err(|error| Failure::check(format_args!("{}: {error}", scene.name())))
    };
    let captures = runs.into_iter().map(capture).collect::<Result<_, _>>()?;
    print(&recording::text(captures).map_err(Failure::check)?)?;
    Ok(ExitCode::SUCCESS)
}

fn show(args: &Args, common: &Common, runs: &[Run], recorded: bool) -> Outcome {
    let captures = || runs.iter().filter_map(|(_, result)| result.as_ref().ok());
    let gpu = captures().find_map(|capture| capture.gpu.as_deref());
    let driver = captures().find_map(|capture| capture.setup.driver.as_deref());
    let banner = if recorded { RECORDED } else { "" };

    if let (Some(_), [(_, result)]) = (args.scene, runs) {
        let result = Explanation::of(result.as_ref().map_err(failure)?);
        match common.json {
            true => print_json(&Marked { recorded, result })?,
            false => {
                print(&(banner.to_owned() + &driver_split::scene(&result, args.reading.detail())))?
            }
        }
        return Ok(ExitCode::SUCCESS);
    }

    let scenes: Vec<_> =
        runs.iter().map(|(scene, result)| scene_counts(*scene, result.as_ref())).collect();
    if common.json {
        print_json(&Marked { recorded, result: Overview { gpu, driver, scenes } })?;
    } else {
        let [gpu, driver] = [gpu, driver].map(|name| plain(name.unwrap_or("unknown")));
        let table = driver_split::overview(&scenes);
        print(&format!(
            "{banner}{gpu}, driver {driver}\n\n{table}\n`doorbell explain SCENE` shows the path that \
             one took. Three more scenes: hello, bar, fault.\n`doorbell explain -- COMMAND` shows the paths \
             of your own program's calls.\n"
        ))?;
    }
    let failed =
        |(_, result): &Run| matches!(result, Err(SceneError::Failed(_) | SceneError::NoGpu(_)));
    Ok(ExitCode::from(u8::from(runs.iter().any(failed) || captures().next().is_none())))
}

fn failure(error: &SceneError) -> Failure {
    match error {
        SceneError::NoGpu(_) | SceneError::Unsupported(_) => Failure::no_gpu(error),
        SceneError::NoSuchDevice(_) => Failure::input(error),
        SceneError::Failed(_) => Failure::check(error),
    }
}
