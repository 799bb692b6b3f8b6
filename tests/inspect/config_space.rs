//! Decoding raw configuration space.

use doorbell_machine::pci::{Function, Id, Link, Role, config};

use crate::fixtures::*;

fn decode(space: &[u8]) -> Function {
    nvidia(&parse(dump(space))).pci
}

#[test]
fn a_whole_dump() {
    let pci = decode(&gpu_space());
    assert_eq!((pci.device, pci.revision), (Some(Id(0x2786)), Some(0xa1)));
    let link = Link {
        speed_gts: Some(2.5),
        width: Some(16),
        max_speed_gts: Some(16.0),
        max_width: Some(16),
    };
    assert_eq!(pci.link, link);
    assert_eq!((pci.max_payload, pci.max_read_request), (Some(256), Some(512)));
    assert_eq!(
        (pci.msix.enabled, pci.msix.vectors, pci.msi.present),
        (Some(true), Some(9), Some(false))
    );
    assert_eq!(pci.ats.enabled, Some(true));
    assert_eq!(pci.errors.status.unwrap(), ["CmpltTO", "BadTLP"]);
    assert_eq!(pci.resizable_bar.bars[0].supported.len(), 9);
    // Only Resizable BAR gives a size without a write.
    let bars: Vec<_> = pci.bars.iter().map(|b| (b.index, b.role, b.address, b.size)).collect();
    let expected = [
        (0, Role::Registers, 0x8000_0000, None),
        (1, Role::Memory, 0x60_0000_0000, Some(16 * GIB)),
        (3, Role::Instance, 0x64_0000_0000, None),
        (5, Role::Io, 0x4000, None),
    ];
    assert_eq!(bars, expected.map(|(i, role, at, size)| (Some(i), Some(role), Some(at), size)));
}

#[test]
fn a_short_dump_leaves_the_rest_unknown() {
    let (x, xxx) = (decode(&gpu_space()[..64]), decode(&gpu_space()[..256]));
    assert_eq!((x.bars.len(), x.link, x.msix.present), (4, Link::default(), None));
    assert_eq!(
        (xxx.link.width, xxx.ats.present, xxx.resizable_bar.present),
        (Some(16), None, None)
    );
    assert!(x.problems.is_empty() && xxx.problems.is_empty());
}

#[test]
fn a_missing_row_ends_the_dump() {
    let text = dump(&gpu_space());
    let text: String = text.split_inclusive('\n').filter(|row| !row.starts_with("50:")).collect();
    assert_eq!(nvidia(&parse(text)).pci.link, Link::default());
}

#[test]
fn null_capabilities_are_stepped_over() {
    let mut space = gpu_space();
    put(&mut space, 0x100, &[0x1400_0000]);
    let pci = decode(&space);
    assert_eq!((pci.errors.status, pci.ats.present), (None, Some(true)));
}

#[test]
fn a_broken_list_is_reported_and_what_came_before_is_kept() {
    for (at, header, problem) in [
        (0xb0, 0x8008_6011, "its capability list loops at 0x60"),
        (0xb0, 0x8008_1011, "its capability list points back into the header at 0x10"),
        (0xb0, u32::MAX, "its capability list reads all ones at 0xb0"),
        (0x160, 0x1001_0015, "its extended capability list loops at 0x100"),
    ] {
        let mut space = gpu_space();
        put(&mut space, at, &[header]);
        let pci = decode(&space);
        assert_eq!((pci.problems, pci.link.width), (vec![problem.to_owned()], Some(16)));
    }
}

#[test]
fn only_the_serial_number_is_erased() {
    let mut expected = gpu_space();
    expected[0x144..0x14c].fill(0);
    assert_eq!(config::without_serial_numbers(gpu_space()), expected);
}
