//! Twins of kernels/transfer.cu.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Launch, Twin, now_ns};
use crate::state::Outcome;

pub const TWINS: &[Twin] =
    &[Twin::new("copy_pieces", copy_pieces), Twin::polling("serve_mailbox", serve_mailbox)];

fn copy_pieces(launch: &Launch) -> Outcome {
    for &[from, to, size] in launch.items::<[u64; 3]>(launch.argument(0), launch.argument(1))? {
        launch
            .items_mut::<u8>(to, size as usize)?
            .copy_from_slice(launch.items(from, size as usize)?);
    }
    Ok(())
}

fn serve_mailbox(launch: &Launch) -> Outcome {
    let words: &[AtomicU64] = launch.items(launch.argument(0), 48 + 64)?;
    let (doorbell, fence, exited, ring) = (&words[0], &words[16], &words[32], &words[48..]);
    let deadline = now_ns() + launch.argument::<u64>(2);
    let split = |word: u64| ((word >> 32) as u32, word as u32);
    let (mut done, mut digest) = split(fence.load(Acquire));
    while now_ns() < deadline {
        let command = match split(doorbell.load(Acquire)) {
            (rung, _) if rung == done => {
                std::thread::yield_now();
                continue;
            }
            (rung, latest) if rung.wrapping_sub(done) == 1 => latest,
            _ => ring[done as usize % ring.len()].load(Acquire) as u32,
        };
        (done, digest) = (done.wrapping_add(1), digest.wrapping_mul(31).wrapping_add(command));
        fence.store(u64::from(done) << 32 | u64::from(digest), Release);
    }
    exited.store(launch.argument(1), Release);
    Ok(())
}
