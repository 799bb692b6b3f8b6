//! Explaining the recording's real bytes, and seeded random and truncated ones.

use crate::report::driver_split::{self, Detail};
use crate::trace::command::log::{GraphUse, Process, ProgramCall, ProgramLog};
use crate::trace::explanation::{Explanation, ProgramExplanation, Step};
use crate::trace::recording;
use crate::trace::scene_log::{Channel, SceneEvent, SceneLog, Watched};
use crate::trace::scenes::Scene;
use doorbell_decode::commands::Decoder;

use fastrand::Rng;

fn recorded(scene: Scene) -> SceneLog {
    recording::captures().into_iter().find(|capture| capture.scene == scene).unwrap()
}

fn text(capture: &SceneLog) -> String {
    driver_split::scene(&Explanation::of(capture), Detail::Folded)
}

fn events(capture: &mut SceneLog) -> impl Iterator<Item = &mut SceneEvent> {
    capture.calls.iter_mut().flat_map(|call| &mut call.watched.events)
}

fn hopper() -> Decoder {
    Decoder::new(&Channel { class: 0xc86f, engines: vec![0xcbc0, 0xc8b5], ..Channel::default() })
}

#[test]
fn the_recording_has_every_scene_and_all_of_it_decodes() {
    let captures = recording::captures();
    assert_eq!(captures.iter().map(|capture| capture.scene).collect::<Vec<_>>(), Scene::all());
    for seen in captures.iter().map(Explanation::of) {
        assert_eq!(seen.notes, [""; 0], "{:?}", seen.scene);
        assert!(!seen.shows.is_empty(), "{:?}", seen.scene);
        assert!(seen.ioctls().all(|ioctl| ioctl.request.name.is_some()), "{:?}", seen.scene);
        for step in seen.steps() {
            if let Step::Entry { commands, .. } = step {
                assert_eq!(commands.raw, [0; 0], "{:?}", seen.scene);
            }
        }
    }
}

#[test]
fn long_repeats_are_folded() {
    let seen = Explanation::of(&recorded(Scene::CopyPageable));
    let lines = |detail| driver_split::scene(&seen, detail).lines().count();
    assert!(lines(Detail::Folded) < 80 && lines(Detail::Everything) > 900);
}

fn spoil(event: &mut SceneEvent, seed: u64, random: &mut Rng) {
    let bytes = match event {
        SceneEvent::Ioctl { argument, request, node, .. } => {
            *request = if random.u8(..8) == 0 { random.u32(..) } else { *request };
            node.extend((random.u8(..20) == 0).then_some('\x1b'));
            argument
        }
        SceneEvent::Entry { commands, entry, channel, .. } => {
            if random.u8(..8) == 0 {
                (*entry, *channel) = (random.u64(..), random.usize(..40));
            }
            commands
        }
        _ => return,
    };
    match seed % 4 {
        0 => bytes.truncate(random.usize(..=bytes.len())),
        1 => random.fill(bytes),
        // Few enough for the headers to last, so that the descriptors' fields are reached.
        2 => bytes.iter_mut().for_each(|b| *b ^= u8::from(random.u8(..) < 2) << random.u8(..8)),
        _ => bytes.iter_mut().for_each(|b| *b |= [0, 0xff][usize::from(random.u8(..) < 16)]),
    }
}

#[test]
fn random_and_truncated_bytes_never_panic_or_reach_the_terminal() {
    let (captures, program) = (recording::captures(), recording::program());
    for seed in 0..12 {
        let (mut random, detail) =
            (Rng::with_seed(seed), [Detail::Folded, Detail::Everything][usize::from(seed > 7)]);
        for mut capture in captures.clone() {
            events(&mut capture).for_each(|event| spoil(event, seed, &mut random));
            let upload = capture.graph_upload.iter_mut().flat_map(|it| &mut it.events);
            upload.for_each(|event| spoil(event, seed, &mut random));
            assert!(
                !driver_split::scene(&Explanation::of(&capture), detail).contains('\x1b'),
                "seed {seed}"
            );
        }
        let mut program = program.clone();
        let all = program.calls.iter_mut().flat_map(|call| &mut call.watched.events);
        all.for_each(|event| spoil(event, seed, &mut random));
        assert!(
            !driver_split::program(&ProgramExplanation::of(&program), detail).contains('\x1b'),
            "seed {seed}"
        );
    }
}

#[test]
fn a_launch_shows_both_its_descriptors() {
    let text = text(&recorded(Scene::Launch));
    assert!(
        ["GRID_NULL", "GRID_CTA", "The other runs nothing"].iter().all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn a_kernels_name_is_not_put_on_what_may_be_another_threads_descriptor() {
    let launch = |is_shared| {
        let mut scene = recorded(Scene::Launch);
        let watched = &mut scene.calls[0].watched;
        watched.events.extend_from_within(..);
        watched.is_shared = is_shared;
        Explanation::of(&scene).launch.is_some()
    };
    assert_eq!([launch(false), launch(true)], [true, false]);
}

#[test]
fn a_graph_whose_upload_was_not_seen_is_not_guessed_at() {
    let scene = recorded(Scene::Graph);
    let call = |graph, watched: &Watched| ProgramCall {
        name: "cuGraphLaunch".into(),
        graph,
        watched: watched.clone(),
        ..ProgramCall::default()
    };
    let (first, again) = (scene.graph_upload.as_ref().unwrap(), &scene.calls[0].watched);
    let log = ProgramLog {
        processes: vec![Process { id: 1, program: String::new(), setup: scene.setup.clone() }],
        calls: vec![
            call(GraphUse::Follows, first),
            call(GraphUse::Follows, again),
            call(GraphUse::AfterGap, again),
        ],
        ..ProgramLog::default()
    };
    let seen = ProgramExplanation::of(&log);
    let kernels = seen.calls.iter().map(|call| call.path.graph.as_ref().unwrap().kernels().count());
    assert_eq!(Vec::from_iter(kernels), [100, 100, 0]);
    assert!(seen.calls[2].shows[0].contains("the CPU cannot read"));
    assert!(driver_split::program(&seen, Detail::Folded).lines().count() < 300);

    let calls = [first].into_iter().chain([again; 600]).map(|it| call(GraphUse::Follows, it));
    let seen = ProgramExplanation::of(&ProgramLog { calls: calls.collect(), ..log });
    assert!(
        seen.calls.len() < 500 && seen.notes.concat().contains("leaves out the last 105 calls")
    );
}

#[test]
fn commands_cut_anywhere_decode_as_they_do_whole() {
    let mut capture = recorded(Scene::CopyPinned);
    let commands = events(&mut capture).find_map(|event| match event {
        SceneEvent::Entry { commands, .. } if !commands.is_empty() => Some(commands.clone()),
        _ => None,
    });
    let bytes = commands.unwrap();
    let effects = |pieces: &[&[u8]]| {
        let mut decoder = hopper();
        let methods = pieces.iter().flat_map(|piece| decoder.decode(piece).methods);
        methods.flat_map(|method| method.effects).collect::<Vec<_>>()
    };
    let whole = effects(&[&bytes]);
    assert!(whole.len() >= 2);
    for cut in 0..bytes.len() {
        assert!(whole.starts_with(&effects(&[&bytes[..cut]])));
        assert_eq!(effects(&[&bytes[..cut / 4 * 4], &bytes[cut / 4 * 4..]]), whole);
    }
}

#[test]
fn what_was_not_seen_is_not_zero() {
    let counts = |change: fn(&mut SceneLog)| {
        let mut capture = recorded(Scene::Launch);
        change(&mut capture);
        let counts = Explanation::of(&capture).counts.unwrap();
        (counts.doorbells, counts.command_words.is_some())
    };
    assert_eq!(counts(|_| {}), (Some(1), true));
    assert_eq!(counts(|c| c.calls[0].watched.rings_read = false), (Some(1), false));
    assert_eq!(
        counts(|c| c.calls[0].watched.events.retain(|e| !matches!(e, SceneEvent::Entry { .. }))),
        (Some(1), false)
    );
    assert_eq!(
        counts(|c| c.calls[0].watched.events.retain(|e| matches!(e, SceneEvent::Entry { .. }))),
        (None, true)
    );
}
