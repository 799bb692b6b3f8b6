//! A damaged cubin never reaches the driver, and a sound one always does.

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use crate::assert_fails;
use crate::support::{TestGpu, gpu, profile};

const SM_90: &[u8] = include_bytes!("cubins/sm_90.cubin");
const SM_120: &[u8] = include_bytes!("cubins/sm_120.cubin");
const RELOCATABLE: &[u8] = include_bytes!("cubins/sm_62-relocatable.cubin");

#[test]
fn what_the_compiler_writes_reaches_the_driver() {
    let gpu = gpu();
    for cubin in [SM_90, SM_120, RELOCATABLE] {
        match gpu.load_cubin(cubin) {
            Ok(module) => drop(module.kernel("twice").unwrap()),
            Err(error) => assert!(error.code().is_some(), "{error}"),
        }
    }
}

#[test]
fn one_that_is_cut_short_is_refused() {
    let gpu = gpu();
    for cubin in [SM_90, SM_120, RELOCATABLE] {
        for len in (0..cubin.len()).step_by(97).chain([63, 64, cubin.len() - 1]) {
            assert_fails(gpu.load_cubin(&cubin[..len]), "not a whole cubin");
        }
    }
}

/// Where a section's header starts, and where its contents do.
fn section(cubin: &[u8], name: &str) -> (usize, usize) {
    let file = cubin.to_vec();
    let header = FileHeader64::<LE>::parse(&*file).unwrap();
    let sections = header.sections(LE, &*file).unwrap();
    let (index, found) = sections.section_by_name(LE, name.as_bytes()).expect(name);
    (header.e_shoff(LE) as usize + 64 * index.0, found.sh_offset(LE) as usize)
}

#[test]
fn no_offset_length_or_index_may_lead_outside() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    let segments = u64::from_le_bytes(SM_120[0x20..0x28].try_into().unwrap()) as usize;
    let (header, contents) = (|name| section(SM_120, name).0, |name| section(SM_120, name).1);
    let cases = [
        ("e_shstrndx", 0x3e),
        ("e_phentsize", 0x36),
        ("p_offset", segments + 2 * 56 + 0x0a),
        ("p_filesz", segments + 2 * 56 + 0x22),
        ("sh_name", header(".text.a")),
        ("sh_link", header(".text.a") + 0x28),
        ("the code's symbol", header(".text.a") + 0x2c),
        ("the offset of NVIDIA's section", header(".nv.info") + 0x1a),
        ("the size of NVIDIA's section", header(".nv.info") + 0x22),
        ("the size of Mercury's code", header(".nv.capmerc.text.a") + 0x22),
        ("the section that attributes describe", header(".nv.info.a") + 0x2c),
        ("an attribute's size", contents(".nv.info") + 2),
        ("an attribute's symbol", contents(".nv.info") + 4),
        ("the end of the names", contents(".shstrtab") + 0x3d2 - 2),
        ("a symbol's name", contents(".symtab") + 24),
        ("a symbol's section", contents(".symtab") + 24 + 6),
        ("a symbol's size", contents(".symtab") + 25 * 24 + 18),
        ("a relocation's place", contents(".rela.nv.constant4")),
        ("a relocation's symbol", contents(".rela.nv.constant4") + 12),
        ("a Mercury relocation's symbol", contents(".nv.merc.rela.text.a") + 12),
        ("a symbol's binding", contents(".symtab") + 26 * 24 + 4),
        ("the size of a variable in no bytes", contents(".symtab") + 15 * 24 + 20),
        ("a string of the tool's note", contents(".note.nv.tkinfo") + 34),
        ("a callee", contents(".nv.callgraph") + 12),
        ("a caller", contents(".nv.callgraph")),
        ("a note's size", contents(".note.nv.tkinfo") + 4),
    ];
    for (what, at) in cases {
        let mut damaged = SM_120.to_vec();
        damaged[at..at + 2].fill(0x7f);
        let error = gpu.load_cubin(&damaged).expect_err(what).to_string();
        assert!(error.contains("not a whole cubin"), "{what}: {error}");
    }
    // An address of 8 bytes, in the last 4 of its section's 64.
    let mut damaged = SM_120.to_vec();
    damaged[contents(".rela.nv.constant4")] = 60;
    assert_fails(gpu.load_cubin(&damaged), "a relocation is outside its section");
}
