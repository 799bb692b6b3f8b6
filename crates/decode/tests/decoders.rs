//! The decoders, on bytes whose meaning is known.

use doorbell_decode::commands::Decoder;
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::ring::{Channel, Entry};
use doorbell_decode::tables::{Branch, CLASSES};

fn hopper() -> Decoder {
    Decoder::new(&Channel { class: 0xc86f, engines: vec![0xcbc0, 0xc8b5], ..Channel::default() })
}

#[test]
fn unknown_methods_classes_and_headers_stay_numbers() {
    let decode = |mut decoder: Decoder, words: &[u32]| {
        decoder.decode(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    };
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
fn branch_610_has_lost_range_groups_and_gained_a_class() {
    let names = |branch| {
        let ioctl = Ioctl::decode("/dev/nvidia-uvm", 0x17, &[], Branch::new(branch));
        (ioctl.request.name, CLASSES.named(0xcdcd, Branch::new(branch).unwrap()).name)
    };
    assert_eq!(names(595), (Some("UVM_CREATE_RANGE_GROUP"), None));
    assert_eq!(names(610), (None, Some("TRACE_DEVICE_EVENT")));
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
