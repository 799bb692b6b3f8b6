//! Long streams, with memory use watched. On a real GPU, one is 100 GiB with every byte checked.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use doorbell::flow::Item;
use doorbell::flow::blocks::{multiply_by, sink_fn, source_fn, tone};

use crate::support::{gpu, on_real_gpu};
use crate::{chain, is_own_process};

/// The stream repeats after this many items. It is prime, so no lap of a ring is like another.
const PERIOD: usize = 250_007;
const THREADS: usize = 6;

fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

/// `len` items of the stream from `position` on, out of two periods of it.
fn part(pattern: &[f32], position: u64, len: usize) -> &[u8] {
    bytemuck::cast_slice(&pattern[(position % PERIOD as u64) as usize..][..len])
}

#[test]
fn every_byte_arrives_and_memory_stays_flat() {
    if !is_own_process() {
        return;
    }
    let (total, piece): (u64, usize) =
        if on_real_gpu() { (100 << 30, 32 << 20) } else { (48 << 20, 1 << 19) };
    let (gpu, items) = (gpu(), total / 4);
    let sent = Vec::from_iter((0..PERIOD).map(|_| fastrand::f32())).repeat(2);
    let expected = Vec::from_iter(sent.iter().map(|item| item * -2.0));

    let mut given = 0;
    let source = source_fn(move |room: &mut [f32]| {
        let (share, sent) = (room.len().div_ceil(THREADS), &sent);
        thread::scope(|threads| {
            for (room, start) in room.chunks_mut(share).zip((given..).step_by(share)) {
                threads.spawn(move || {
                    for (to, at) in room.chunks_mut(PERIOD).zip((start..).step_by(PERIOD)) {
                        let from = part(sent, at, to.len());
                        bytemuck::cast_slice_mut(to).copy_from_slice(from);
                    }
                });
            }
        });
        given += room.len() as u64;
        Ok(room.len())
    });
    let (checked, (tell, told), device) =
        (Arc::new(AtomicU64::new(0)), mpsc::channel(), (*gpu).clone());
    let count = checked.clone();
    let sink = sink_fn(move |found: &[f32]| {
        let (share, expected, taken) =
            (found.len().div_ceil(THREADS), &expected, count.load(SeqCst));
        thread::scope(|threads| {
            for (found, start) in found.chunks(share).zip((taken..).step_by(share)) {
                threads.spawn(move || {
                    for (found, at) in found.chunks(PERIOD).zip((start..).step_by(PERIOD)) {
                        let same =
                            bytemuck::cast_slice::<_, u8>(found) == part(expected, at, found.len());
                        assert!(same, "wrong bytes after item {at}");
                    }
                });
            }
        });
        let now = count.fetch_add(found.len() as u64, SeqCst) + found.len() as u64;
        if now * 10 / items > taken * 10 / items {
            tell.send((resident_bytes(), device.free_memory()?))?;
        }
        Ok(())
    });

    let middle = [-4.0, 0.5].map(|factor| multiply_by(Item::F32, factor));
    let mut flow = chain([source.take(items)].into_iter().chain(middle).chain([sink]));
    flow.piece_size(piece).ring_size(4 * piece);
    let report = flow.run(&gpu).unwrap();
    assert_eq!((checked.load(SeqCst), report.bytes_up, report.bytes_down), (items, total, total));
    let tenths = Vec::from_iter(told);
    println!("{total} bytes in {:?}; resident and free on the device: {tenths:?}", report.elapsed);
    assert_flat(&tenths);
}

/// Small pieces go in graphs, whose arguments are changed for each piece.
#[test]
fn memory_stays_flat_over_a_million_small_pieces() {
    if !is_own_process() {
        return;
    }
    const PIECE: usize = 16 << 10;
    let (gpu, pieces) = (gpu(), if on_real_gpu() { 1_000_000 } else { 500 });
    let (items, mut taken) = (pieces * PIECE / 4, 0);
    let ((tell, told), device) = (mpsc::channel(), (*gpu).clone());
    let sink = sink_fn(move |found: &[f32]| {
        // No lap of the ring is a whole number of cycles, so an old argument gives a wrong item.
        assert!((found[0] - [2.0, -1.0, -1.0][taken % 3]).abs() < 0.01, "item {taken}");
        let before = taken;
        taken += found.len();
        if taken * 10 / items > before * 10 / items {
            tell.send((resident_bytes(), device.free_memory()?))?;
        }
        Ok(())
    });
    let mut flow = chain([tone(Item::F32, 1.0 / 3.0, 2.0).take(items as u64), sink]);
    flow.piece_size(PIECE).ring_size(if on_real_gpu() { 16 << 20 } else { 2 << 20 });
    flow.run(&gpu).unwrap();
    assert_flat(&Vec::from_iter(told));
}

/// Takes the resident bytes, and those free on the device, after each tenth of a stream.
#[track_caller]
fn assert_flat(tenths: &[(usize, usize)]) {
    let (early, last) = (tenths[2], tenths[9]);
    assert!(last.0 < early.0 + (8 << 20) && last.1 + (8 << 20) > early.1, "{tenths:?}");
}
