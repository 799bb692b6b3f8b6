//! The decoders, on real bytes and on seeded random and truncated ones.

use crate::report::driver_split::{self, Detail};
use crate::trace::capture::{Capture, Channel, Event};
use crate::trace::explanation::{Explanation, Step};
use crate::trace::recording;
use crate::trace::scenes::Scene;
use doorbell_decode::commands::Decoder;
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::ring::Entry;
use doorbell_decode::tables::Branch;
use fastrand::Rng;

fn recorded(scene: Scene) -> Capture {
    recording::captures().into_iter().find(|capture| capture.scene == scene).unwrap()
}

fn text(capture: &Capture) -> String {
    driver_split::scene(&Explanation::of(capture), Detail::Folded)
}

fn events(capture: &mut Capture) -> impl Iterator<Item = &mut Event> {
    capture.calls.iter_mut().flat_map(|call| &mut call.events)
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

#[test]
fn random_and_truncated_bytes_never_panic_or_reach_the_terminal() {
    let captures = recording::captures();
    for seed in 0..9 {
        let mut random = Rng::with_seed(seed);
        for mut capture in captures.clone() {
            for event in events(&mut capture) {
                let bytes = match event {
                    Event::Ioctl { argument, request, node, .. } => {
                        *request = if random.u8(..8) == 0 { random.u32(..) } else { *request };
                        node.extend((random.u8(..20) == 0).then_some('\x1b'));
                        argument
                    }
                    Event::Entry { commands, entry, channel, .. } => {
                        if random.u8(..8) == 0 {
                            (*entry, *channel) = (random.u64(..), random.usize(..40));
                        }
                        commands
                    }
                    _ => continue,
                };
                match seed % 3 {
                    0 => bytes.truncate(random.usize(..=bytes.len())),
                    1 => random.fill(bytes),
                    _ => bytes
                        .iter_mut()
                        .for_each(|b| *b |= [0, 0xff][usize::from(random.u8(..) < 16)]),
                }
            }
            assert!(!text(&capture).contains('\x1b'), "seed {seed}");
        }
    }
}

#[test]
fn commands_cut_anywhere_decode_as_they_do_whole() {
    let mut capture = recorded(Scene::CopyPinned);
    let commands = events(&mut capture).find_map(|event| match event {
        Event::Entry { commands, .. } if !commands.is_empty() => Some(commands.clone()),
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
fn unknown_methods_classes_and_headers_stay_numbers() {
    let decode = |mut decoder: Decoder, words: &[u32]| decoder.decode(bytemuck::cast_slice(words));
    let commands = decode(hopper(), &[0x2001_8fff, 7, 0xe000_0000, 8]);
    assert_eq!(commands.methods[0].method.to_string(), "0x3ffc");
    assert_eq!(commands.raw, [0xe000_0000, 8]);

    let future = Channel { class: 0xff6f, engines: vec![0xffb5], ..Channel::default() };
    let commands = decode(Decoder::new(&future), &[0x8182_80c0]);
    assert_eq!(commands.methods[0].method.to_string(), "0x300");
    assert!(commands.methods[0].effects.is_empty());
}

#[test]
fn ring_entries() {
    let commands = Entry::Commands { address: 0x7f12_3456_7894, words: 15 };
    assert_eq!(Entry::decode(15 << 42 | 0x12_3456_7895, 0x7f << 40), commands);
    assert_eq!(Entry::decode(4 << 32 | 0x7f00, 0), Entry::SetBase(0x7f << 40));
    assert_eq!(Entry::decode(0, 0), Entry::Control);
}

#[test]
fn an_ioctl_is_named_by_its_node_and_never_guessed() {
    let mut control = [0; 32];
    control[8..12].copy_from_slice(&0xdead_0001u32.to_le_bytes());
    let cases = [
        ("/dev/nvidiactl", 0xc020_462a, "NV_ESC_RM_CONTROL 0xdead0001"),
        ("/dev/nvidiactl", 0xc028_462a, "NV_ESC_RM_CONTROL"),
        ("/dev/nvidiactl", 0xc020_4699, "ioctl 0xc0204699"),
        ("/dev/nvidia-uvm", 0x2a, "UVM_SET_PREFERRED_LOCATION"),
        ("/dev/nvidia-modeset", 0xc020_462a, "ioctl 0xc020462a"),
        ("/dev/dxg", 0xc010_4705, "ioctl 0xc0104705"),
        ("/dev/nvgpu/igpu0/ctrl", 0xc010_4705, "NVGPU_GPU_IOCTL_GET_CHARACTERISTICS"),
        ("/dev/nvhost-ctrl-gpu", 0xc010_4708, "NVGPU_GPU_IOCTL_ALLOC_AS"),
        ("/dev/nvhost-ctrl-gpu", 0xc040_4708, "NVGPU_GPU_IOCTL_ALLOC_AS"),
        ("anon_inode:nvhost-17000000.gpu-fd", 0xc018_486b, "NVGPU_IOCTL_CHANNEL_SUBMIT_GPFIFO"),
        ("anon_inode:nvhost-15340000.vic-fd", 0xc018_486b, "ioctl 0xc018486b"),
        ("/dev/nvhost-ctrl", 0xc010_4806, "NVHOST_IOCTL_CTRL_SYNCPT_WAITEX"),
        ("/dev/nvmap", 0x4014_4e03, "NVMAP_IOC_ALLOC"),
    ];
    for (node, request, label) in cases {
        assert_eq!(Ioctl::decode(node, request, &control, Branch::new(580)).label(), label);
    }
    let unknown = Branch::of_version("999.1.2");
    assert_eq!(
        Ioctl::decode("/dev/nvidiactl", 0xc020_462a, &control, unknown).label(),
        "ioctl 0xc020462a"
    );
}

#[test]
fn a_layout_follows_its_branch() {
    let mut argument = [0; 32];
    argument[24] = 0x51;
    let status = |branch| {
        Ioctl::decode("/dev/nvidiactl", 0xc020_462b, &argument, Branch::new(branch)).status
    };
    assert_eq!(status(525).unwrap().name, Some("NV_ERR_NO_MEMORY"));
    assert_eq!(status(535).unwrap().name, Some("NV_OK"));
}

#[test]
fn what_was_not_seen_is_not_zero() {
    let counts = |change: fn(&mut Capture)| {
        let mut capture = recorded(Scene::Launch);
        change(&mut capture);
        let counts = Explanation::of(&capture).counts.unwrap();
        (counts.doorbells, counts.command_words.is_some())
    };
    assert_eq!(counts(|_| {}), (Some(1), true));
    assert_eq!(counts(|c| c.calls[0].rings_read = false), (Some(1), false));
    assert_eq!(
        counts(|c| c.calls[0].events.retain(|e| !matches!(e, Event::Entry { .. }))),
        (Some(1), false)
    );
    assert_eq!(
        counts(|c| c.calls[0].events.retain(|e| matches!(e, Event::Entry { .. }))),
        (None, true)
    );
}
