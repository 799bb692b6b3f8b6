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

const FATBIN: &[u8] = include_bytes!("cubins/twice.fatbin");
const COMPRESSED_FATBIN: &[u8] = include_bytes!("cubins/twice-compressed.fatbin");

#[test]
fn a_fatbins_kernel_runs() {
    let gpu = gpu();
    gpu.twin("twice", |call| {
        call.write(call.argument(0), &[2 * call.read::<i32>(call.argument(0), 1)[0]])
    });
    let (stream, item) = (gpu.stream().unwrap(), gpu.alloc::<i32>(1).unwrap());
    for fatbin in [FATBIN, COMPRESSED_FATBIN] {
        let twice = match gpu.load_fatbin(fatbin) {
            Ok(module) => module.kernel("twice").unwrap(),
            // The fake unpacks nothing.
            Err(error) if gpu.fake.is_some() && fatbin == COMPRESSED_FATBIN => {
                return assert_fails(Err::<(), _>(error), "NO_BINARY_FOR_GPU");
            }
            Err(error) => panic!("{error}"),
        };
        stream.upload_sync(&[21], &item).unwrap();
        let grid = doorbell::driver::Grid::ONE;
        gpu.scope(|s| unsafe { s.queue(&stream).launch(&twice, grid, (&item,)) }).unwrap();
        assert_eq!(crate::read(&item), [42]);
    }
}

#[test]
fn a_fatbin_that_is_cut_short_or_leads_outside_is_refused() {
    let gpu = TestGpu::fake(profile::DISCRETE);
    for fatbin in [FATBIN, COMPRESSED_FATBIN] {
        (0..fatbin.len())
            .for_each(|len| assert_fails(gpu.load_fatbin(&fatbin[..len]), "whole fatbin"));
        // The first header's sizes, and of the first entry's its sizes, options and name.
        for at in [0, 6, 8, 14, 20, 24, 30, 32, 36, 48, 52] {
            let mut damaged = fatbin.to_vec();
            damaged[at..at + 2].fill(0x78);
            assert_fails(gpu.load_fatbin(&damaged), "not a whole fatbin");
        }
    }
    for at in [0, 0x3e] {
        let mut damaged = FATBIN.to_vec();
        damaged[16 + 64 + at] = 0x78;
        assert_fails(gpu.load_fatbin(&damaged), "in one of its cubins");
    }
    assert_fails(gpu.load_fatbin(SM_90), "as `nvcc -fatbin` starts one");
}
