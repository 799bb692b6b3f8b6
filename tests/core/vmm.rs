use doorbell::driver::{Access, Attribute, Location};

use crate::support::{every_gpu, gpu, random_bytes};
use crate::{assert_fails, read};

#[test]
fn a_buffer_grows_in_place_where_there_is_vmm() {
    for gpu in every_gpu() {
        if !gpu.device().has(Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED).unwrap() {
            assert_fails(gpu.reserve(2 << 20), "does not support virtual memory management");
            continue;
        }
        let (stream, step) = (gpu.stream().unwrap(), gpu.granularity(Location::Device).unwrap());
        let (mut range, data) = (gpu.reserve(4 * step).unwrap(), random_bytes(2 * step, 4));
        for at in [0, step] {
            range.map(at, &gpu.create_physical(step, Location::Device).unwrap()).unwrap();
            range.set_access(at..at + step, Access::ReadWrite).unwrap();
            stream.upload_sync(&data[at..at + step], range.slice(at..at + step).unwrap()).unwrap();
        }
        assert!(read(range.slice::<u8>(..2 * step).unwrap()) == data);
    }
}

#[test]
fn memory_mapped_twice_is_seen_at_both_addresses() {
    let gpu = gpu();
    for location in [Location::Device, Location::Host] {
        let step = gpu.granularity(location).unwrap();
        let (mut range, memory) =
            (gpu.reserve(2 * step).unwrap(), gpu.create_physical(step, location).unwrap());
        range
            .map(0, &memory)
            .and(range.map(step, &memory))
            .and(range.set_access(.., Access::ReadWrite))
            .unwrap();
        drop(memory);
        let ring = range.into_buffer::<u8>().unwrap();
        gpu.stream()
            .unwrap()
            .upload_sync(&[1, 2, 3, 4], ring.slice(step - 2..step + 2).unwrap())
            .unwrap();
        assert_eq!(read(ring.slice(..2).unwrap()), [3, 4]);
    }
}

#[test]
fn only_what_is_mapped_and_writable_can_be_sliced() {
    let gpu = gpu();
    let step = gpu.granularity(Location::Device).unwrap();
    assert_fails(gpu.reserve(0), "granularity");
    assert_fails(gpu.create_physical(step + 1, Location::Device), "granularity");
    let (mut range, memory) =
        (gpu.reserve(4 * step).unwrap(), gpu.create_physical(2 * step, Location::Device).unwrap());
    assert_fails(range.map(3 * step, &memory), "not within");
    assert_fails(range.map(usize::MAX, &memory), "not within");
    assert_fails(range.map(1, &memory), "cuMemMap failed for offset 1");
    range.map(step, &memory).unwrap();
    assert_fails(range.map(0, &memory), "overlaps");
    assert_fails(range.map(2 * step, &memory), "overlaps");
    assert_fails(range.set_access(.., Access::Read), "offset 0 is not mapped");
    assert_fails(range.set_access(step..2 * step, Access::Read), "part of a mapping");
    for (access, usable) in [
        (Access::ReadWrite, true),
        (Access::Read, false),
        (Access::None, false),
        (Access::ReadWrite, true),
    ] {
        range.set_access(step..3 * step, access).unwrap();
        assert_eq!(range.slice::<u8>(step + 1..3 * step).is_ok(), usable);
    }
    assert_fails(range.slice::<u8>(step..=3 * step), "not mapped");
    assert_fails(range.unmap(2 * step), "no mapping starts");
    assert_eq!(range.unmap(step).unwrap().as_raw(), memory.as_raw());
    assert_fails(range.slice::<u8>(step..step + 1), "not mapped");
}
