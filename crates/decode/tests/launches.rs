//! Launch descriptors, packed here by the bits that NVIDIA's headers give and not by the tables.

use doorbell_decode::arguments::Parameter;
use doorbell_decode::commands::Decoder;
use doorbell_decode::effects::{Effect, Place};
use doorbell_decode::qmd::Qmd;
use doorbell_decode::ring::Channel;
use doorbell_decode::uploads::Uploads;

const AT: u64 = 0x2_04e5_4000;
const CONSTANTS: u64 = 0x7f12_3456_7800;
const CODE: u64 = 0x7f9a_bcde_f100;

/// The lowest bit of each field.
struct Bits {
    classes: &'static [u32],
    version: (usize, u64),
    kind: Option<usize>,
    grid: usize,
    block: usize,
    registers: usize,
    /// These have the shift of their value too.
    shared: (usize, u32),
    code: (usize, u32),
    constants: (usize, u32),
    constants_valid: usize,
    arguments: u64,
}

const AMPERE: Bits = Bits {
    classes: &[0xc6c0, 0xc7c0, 0xc9c0],
    version: (576, 0x30),
    kind: None,
    grid: 384,
    block: 592,
    registers: 648,
    shared: (544, 0),
    code: (1536, 0),
    constants: (1024, 0),
    constants_valid: 640,
    arguments: 0x160,
};
const HOPPER: Bits = Bits {
    classes: &[0xcbc0],
    version: (576, 0x40),
    kind: Some(23),
    grid: 1024,
    block: 1152,
    registers: 1200,
    shared: (584, 0),
    code: (1216, 0),
    constants: (1536, 6),
    constants_valid: 416,
    arguments: 0x210,
};
const BLACKWELL: Bits = Bits {
    classes: &[0xcdc0, 0xcec0],
    version: (464, 0x50),
    kind: Some(151),
    grid: 1248,
    block: 1088,
    registers: 1128,
    shared: (1152, 7),
    code: (1024, 4),
    constants: (1344, 6),
    constants_valid: 1856,
    arguments: 0x380,
};

fn put(bytes: &mut [u8], low: usize, value: u64) {
    let set = (0..64).filter(|bit| value >> bit & 1 == 1);
    set.for_each(|bit| bytes[(low + bit) / 8] |= 1 << ((low + bit) % 8));
}

fn packed(bits: &Bits) -> Vec<u8> {
    let mut bytes = vec![0; 384];
    let mut put = |low, value| put(&mut bytes, low, value);
    put(bits.version.0, bits.version.1);
    bits.kind.into_iter().for_each(|low| put(low, 2));
    (0..3).for_each(|i| put(bits.grid + 32 * i, [70_000, 5, 3][i]));
    (0..3).for_each(|i| put(bits.block + 16 * i, [11, 3, 2][i]));
    put(bits.registers, 40);
    put(bits.shared.0, 0x2_0080 >> bits.shared.1);
    put(bits.code.0, CODE >> bits.code.1);
    put(bits.constants.0, CONSTANTS >> bits.constants.1);
    put(bits.constants.0 + 51, 0x400 >> 4);
    put(bits.constants_valid, 1);
    bytes
}

fn uploaded(bits: &Bits, descriptor: &[u8]) -> Uploads {
    let mut uploads = Uploads::default();
    uploads.write(AT, descriptor);
    uploads.write(CONSTANTS, &vec![0; bits.arguments as usize]);
    uploads.write(CONSTANTS + bits.arguments, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    uploads
}

#[test]
fn every_generations_fields_are_read() {
    for bits in [AMPERE, HOPPER, BLACKWELL] {
        for &class in bits.classes {
            let qmd = Qmd::at(AT, class, &uploaded(&bits, &packed(&bits))).unwrap();
            assert_eq!((qmd.grid, qmd.block, qmd.cluster), ([70_000, 5, 3], [11, 3, 2], None));
            assert_eq!(
                (qmd.shared_bytes, qmd.registers, qmd.program.address),
                (0x2_0080, 40, CODE)
            );
            assert_eq!((qmd.kind.name, qmd.constant_buffers[0].length), (Some("GRID_CTA"), 0x400));
            let each = qmd.arguments.unwrap().each;
            assert_eq!((each[0].bytes.len(), &each[1].bytes[..]), (8, &[9, 10, 11, 12][..]));
        }
    }
}

#[test]
fn a_grid_of_clusters_is_given_in_blocks() {
    let mut bytes = packed(&HOPPER);
    [(23, 1), (2144, 2), (2152, 4), (2160, 1)]
        .into_iter()
        .for_each(|(low, it)| put(&mut bytes, low, it));
    let qmd = Qmd::at(AT, 0xcbc0, &uploaded(&HOPPER, &bytes)).unwrap();
    assert_eq!((qmd.grid, qmd.cluster), ([140_000, 20, 3], Some([2, 4, 1])));
}

#[test]
fn what_is_not_known_is_not_decoded() {
    let whole = packed(&HOPPER);
    for class in [0xc3c0, 0xc7c0, 0xcec0, 0xffc0] {
        assert_eq!(Qmd::at(AT, class, &uploaded(&HOPPER, &whole)), None, "{class:#x}");
    }
    let full = Qmd::at(AT, 0xcbc0, &uploaded(&HOPPER, &whole));
    for length in 0..whole.len() {
        let cut = Qmd::at(AT, 0xcbc0, &uploaded(&HOPPER, &whole[..length]));
        assert_eq!(cut, full.clone().filter(|_| length >= 256), "{length}");
    }
    let mut bare = Uploads::default();
    bare.write(AT, &whole);
    assert_eq!(Qmd::at(AT, 0xcbc0, &bare).unwrap().arguments, None);
}

#[test]
fn random_descriptors_of_a_known_version_decode() {
    let mut random = fastrand::Rng::with_seed(17);
    for (bits, _) in [AMPERE, HOPPER, BLACKWELL].iter().cycle().zip(0..600) {
        let mut bytes = vec![0; 384];
        random.fill(&mut bytes);
        bytes[bits.version.0 / 8] = bits.version.1 as u8;
        let mut qmd = Qmd::at(AT, bits.classes[0], &uploaded(bits, &bytes)).unwrap();
        qmd.resolve(&Place::at);
    }
}

#[test]
fn parameters_that_reach_past_the_upload_leave_the_words_as_they_are() {
    let arguments =
        || Qmd::at(AT, 0xcbc0, &uploaded(&HOPPER, &packed(&HOPPER))).unwrap().arguments.unwrap();
    let cut = |parameters: &[(usize, usize)]| {
        let mut all = arguments();
        all.cut(&Vec::from_iter(
            parameters.iter().map(|&(offset, size)| Parameter { offset, size }),
        ));
        all
    };
    assert_eq!(cut(&[(0, 1), (2, 2)]).each[1].bytes, [3, 4]);
    assert_eq!([cut(&[(0, 1), (8, 8)]), cut(&[(usize::MAX, 2)])], [arguments(), arguments()]);
}

fn decode(engines: [u32; 2], words: &[u32]) -> doorbell_decode::commands::Commands {
    let channel = Channel { class: 0xc56f, engines: engines.into(), ..Channel::default() };
    Decoder::new(&channel).decode(&Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes())))
}

#[test]
fn a_descriptor_may_travel_in_methods_of_its_own() {
    let data = packed(&AMPERE);
    let data = data[..256].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let words = [0x2042_20c6, (AT >> 40) as u32, (AT >> 8) as u32].into_iter().chain(data);
    let (commands, mut uploads) =
        (decode([0xc7c0, 0xc7b5], &Vec::from_iter(words)), Uploads::default());
    uploads.follow(&commands);
    assert_eq!(
        commands.methods[1].effects,
        [Effect::Launch { descriptor: Place::at(AT), qmd: None }]
    );
    assert_eq!(Qmd::at(AT, 0xc7c0, &uploads).unwrap().block, [11, 3, 2]);
}

#[test]
fn inline_data_patch_single_bytes_and_a_copy_makes_them_unknown() {
    let mut uploads = Uploads::default();
    uploads.write(0x1000, &[0; 100]);
    let patch = [0x2004_2060, 3, 1, 0, 0x103f, 0x8041_206c, 0x6001_206d, 0x4433_2211];
    uploads.follow(&decode([0xcbc0, 0xc8b5], &patch));
    assert_eq!(uploads.read(0x103e, 5), [0, 0x11, 0x22, 0x33, 0]);
    let copy = [0x2004_8100, 0, 0x9000, 0, 0x1041, 0x2001_8106, 8, 0x8182_80c0];
    uploads.follow(&decode([0xcbc0, 0xc8b5], &copy));
    assert_eq!(
        (uploads.read(0x103e, 5), uploads.read(0x1049, 2)),
        (vec![0, 0x11, 0x22], vec![0, 0])
    );
}

#[test]
fn launch_dmas_flags_are_spelt_out_and_a_prefetch_is_no_copy() {
    let start = |class, launch| {
        let words = [0x2004_8100, 0, 0x9000, 0, 0x1000, 0x2001_8106, 8, 0x2001_80c0, launch];
        let method = decode([0xcec0, class], &words).methods.pop().unwrap();
        let flags =
            method.flags.iter().map(|it| format!("{}={}", it.field.unwrap_or("?"), it.value));
        (Vec::from_iter(flags).join(" "), method.effects.len())
    };
    assert_eq!(
        start(0xcab5, 0x81),
        ("DATA_TRANSFER_TYPE=PIPELINED SRC_MEMORY_LAYOUT=PITCH".into(), 1)
    );
    assert_eq!(start(0xcab5, 0x803), ("DATA_TRANSFER_TYPE=PREFETCH ?=0x800".into(), 0));
    assert_eq!(start(0xc8b5, 3), ("DATA_TRANSFER_TYPE=0x3".into(), 0));
}
