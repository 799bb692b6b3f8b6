//! Loading and saving ranges of files.

use std::fs::{self, File};
use std::io::{ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use doorbell::transfer::CopierOptions;
use doorbell::{Copier, Error};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::support::{every_gpu, gpu, random_bytes};
use crate::{MIB, assert_fails, is_own_process, read, small_copier};

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes).unwrap()
}

fn file_of(data: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(data).unwrap();
    file
}

#[test]
fn any_range_of_a_file_loads() {
    let data = random_bytes(3 * MIB + 5, 11);
    let file = file_of(&data);
    for gpu in every_gpu() {
        let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
        for range in
            [0..data.len(), 4097..2 * MIB + 1, data.len() - 1..data.len(), data.len()..data.len()]
        {
            let on_gpu = gpu.alloc::<u8>(range.len()).unwrap();
            copier.load(&stream, &file, range.start as u64, &on_gpu).unwrap();
            assert!(read(&on_gpu) == data[range]);
        }
    }
}

#[test]
fn a_file_that_is_short_or_unreadable_is_an_error_and_nothing_stale_is_sent() {
    let gpu = gpu();
    let (copier, stream, on_gpu) =
        (small_copier(&gpu), gpu.stream().unwrap(), gpu.alloc::<u8>(2 * MIB).unwrap());
    copier.upload(&stream, &vec![1; 2 * MIB], &on_gpu).unwrap();
    stream.upload_sync(&vec![2; 2 * MIB], &on_gpu).unwrap();
    let load = |file: &File, offset| copier.load(&stream, file, offset, &on_gpu);
    let file = file_of(&vec![3; 2 * MIB]);
    assert_fails(load(&file, 1), "it has only 2097152 bytes");
    assert_fails(load(&file, u64::MAX), "it has only");
    assert_fails(load(&File::open("/").unwrap(), 0), "Is a directory");
    assert_fails(load(&File::open("/dev/null").unwrap(), 0), "it ends before that");
    assert!(read(&on_gpu) == vec![2; 2 * MIB]);
}

#[test]
fn a_file_that_shrinks_after_its_length_is_checked_is_an_error() {
    let gpu = gpu();
    let (copier, stream, on_gpu, go) = (
        small_copier(&gpu),
        gpu.stream().unwrap(),
        gpu.alloc::<u8>(4 * MIB).unwrap(),
        gpu.signal().unwrap(),
    );
    let file = file_of(&vec![3; 4 * MIB]);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            (
                std::thread::sleep(std::time::Duration::from_millis(100)),
                file.set_len(MIB as u64),
                go.store(1),
            )
        });
        let load = gpu.scope(|s| {
            unsafe { s.queue(&stream).wait_value(&go, doorbell::driver::Until::Equal(1)) }?;
            copier.load(&stream, &file, 0, &on_gpu)
        });
        assert!(
            matches!(load, Err(doorbell::Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::UnexpectedEof)
        );
    });
}

#[test]
fn a_save_writes_its_range_and_nothing_else() {
    let (before, data) = (random_bytes(MIB, 20), random_bytes(3 * MIB + 5, 21));
    for gpu in every_gpu() {
        let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
        let on_gpu = gpu.alloc::<u8>(data.len()).unwrap();
        stream.upload_sync(&data, &on_gpu).unwrap();
        for (offset, len) in [(0, data.len()), (4097, 1), (MIB + 9, 2 * MIB), (2 * MIB, 0)] {
            let (mut file, mut expected) = (file_of(&before), before.clone());
            copier.save(&stream, on_gpu.slice(..len).unwrap(), &file, offset as u64).unwrap();
            if len > 0 {
                expected.resize(MIB.max(offset + len), 0);
                expected[offset..offset + len].copy_from_slice(&data[..len]);
            }
            assert!(contents(&file) == expected, "{len} bytes at {offset}");
            assert_eq!(file.stream_position().unwrap(), MIB as u64);
        }
    }
}

/// Enough threads and bytes for the file's new end to be mapped.
#[test]
fn a_large_save_is_exact_in_memory_and_on_a_disk_through_a_write_only_descriptor() {
    let (gpu, before, data) = (gpu(), random_bytes(MIB, 23), random_bytes(MIB + 7, 24).repeat(20));
    let copier = Copier::with_options(&gpu, CopierOptions::default().threads(6)).unwrap();
    let (stream, on_gpu) = (gpu.stream().unwrap(), gpu.alloc::<u8>(data.len()).unwrap());
    stream.upload_sync(&data, &on_gpu).unwrap();
    let expected = [&before[..4099], &data, &[0; 5000], &data].concat();
    for file in [memfd_create(c"saved", MFdFlags::empty()).unwrap().into(), file_of(&[])] {
        File::write_all_at(&file, &before, 0).unwrap();
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let writer = File::options().write(true).open(path).unwrap();
        let offsets = [(expected.len() - data.len()) as u64, 4099];
        copier.save_ranges(&stream, offsets.map(|at| (on_gpu.as_slice(), &writer, at))).unwrap();
        assert!(contents(&file) == expected);
    }
}

#[test]
fn a_list_of_ranges_goes_to_several_files_and_back() {
    let gpu = gpu();
    let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
    let (files, mut expected) = ([file_of(&[]), file_of(&[])], [Vec::<u8>::new(), Vec::new()]);
    let mut tensors = Vec::new();
    for (index, size) in [MIB + 1, 3, 0, 70_001, 2 * MIB, 4096, 513].into_iter().enumerate() {
        let (data, on_gpu) = (random_bytes(size, index as u64), gpu.alloc::<u8>(size).unwrap());
        stream.upload_sync(&data, &on_gpu).unwrap();
        let offset = expected[index % 2].len() as u64;
        expected[index % 2].extend(&data);
        tensors.push((&files[index % 2], offset, data, on_gpu, gpu.alloc::<u8>(size).unwrap()));
    }
    let saved = tensors.iter().rev().map(|(file, at, _, from, _)| (from.as_slice(), *file, *at));
    copier.save_ranges(&stream, saved).unwrap();
    assert!(files.each_ref().map(contents) == expected);

    let loaded = || tensors.iter().map(|(file, at, _, _, to)| (*file, *at, to.as_slice()));
    copier.load_ranges(&stream, loaded()).unwrap();
    // One range that is too long keeps the others from being copied.
    let shifted = loaded().map(|(file, at, to)| (file, at + 1, to));
    assert_fails(copier.load_ranges(&stream, shifted), "it has only");
    assert!(tensors.iter().all(|(_, _, data, _, to)| read(to) == *data));
}

#[test]
fn a_file_that_cannot_be_saved_to_says_why_and_is_left_alone() {
    let gpu = gpu();
    let (copier, stream) = (small_copier(&gpu), gpu.stream().unwrap());
    let (on_gpu, named) =
        (gpu.alloc::<u8>(3 * MIB).unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&named, "kept").unwrap();
    let save = |file: &File, offset| copier.save(&stream, &on_gpu, file, offset);
    assert_fails(save(&File::open(&named).unwrap(), 0), "open for reading only");
    assert_fails(
        save(&File::options().append(true).open(&named).unwrap(), 0),
        "open for appending",
    );
    assert_fails(save(named.as_file(), u64::MAX - 1), "no file can be that long");
    let (_reader, writer) = std::io::pipe().unwrap();
    assert_fails(save(&std::os::fd::OwnedFd::from(writer).into(), 0), "seek");
    assert_eq!(fs::read(&named).unwrap(), b"kept");

    let full = save(&File::options().write(true).open("/dev/full").unwrap(), 0).unwrap_err();
    assert!(full.to_string().starts_with("cannot write"), "{full}");
    assert!(matches!(full, Error::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull));
    save(named.as_file(), 0).unwrap();
}

/// A limit on the size of files stands in for a disk that fills midway.
#[test]
fn a_save_that_runs_out_of_room_is_an_error() {
    if !is_own_process() {
        return;
    }
    let gpu = gpu();
    let (copier, stream, file) = (small_copier(&gpu), gpu.stream().unwrap(), file_of(&[]));
    let on_gpu = gpu.alloc::<u8>(6 * MIB).unwrap();
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 3 << 20, rlim_max: 3 << 20 });
    }
    assert_fails(copier.save(&stream, &on_gpu, &file, 0), "File too large");
    copier.save(&stream, on_gpu.slice(..3 * MIB).unwrap(), &file, 0).unwrap();
}

/// The share of a file that is in the page cache.
fn cached_share(file: &File) -> f64 {
    doorbell_host::resident_share(&unsafe { memmap2::Mmap::map(file) }.unwrap()).unwrap()
}

#[test]
fn a_cold_file_is_read_past_the_cache_at_any_offset_unless_that_is_turned_off() {
    let (gpu, data) = (gpu(), random_bytes(MIB + 7, 22).repeat(40));
    let (stream, file) = (gpu.stream().unwrap(), file_of(&data));
    file.sync_data().unwrap();
    let ranges = [8..9, 4095..17 * MIB + 1, 17 * MIB + 1..17 * MIB + 700, 18 * MIB..data.len()];
    let on_gpu = ranges.clone().map(|range| gpu.alloc::<u8>(range.len()).unwrap());
    for direct in [true, false] {
        let options =
            CopierOptions::default().pinned_bytes(4 * MIB).threads(4).direct_reads(direct);
        let copier = Copier::with_options(&gpu, options).unwrap();
        gpu.scope(|s| on_gpu.iter().try_for_each(|to| s.queue(&stream).fill(to, 0))).unwrap();
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
        // A file in tmpfs cannot leave the cache, and an emulator cannot tell that it has.
        let is_cold = cached_share(&file) == 0.0 && cfg!(target_arch = "x86_64");
        let list = ranges
            .iter()
            .zip(&on_gpu)
            .map(|(range, to)| (&file, range.start as u64, to.as_slice()));
        copier.load_ranges(&stream, list).unwrap();
        assert!(ranges.iter().zip(&on_gpu).all(|(range, to)| read(to) == data[range.clone()]));
        assert!(!is_cold || (cached_share(&file) < 0.5) == direct, "direct: {direct}");
    }
}
