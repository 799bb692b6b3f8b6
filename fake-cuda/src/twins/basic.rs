//! Twins of kernels/basic.cu.

use std::sync::atomic::Ordering::Release;

use super::{Launch, Twin, now_ns};
use crate::state::Outcome;

pub const TWINS: &[Twin] = &[
    Twin::new("empty", nothing),
    Twin::new("three_buffers", nothing),
    Twin::new("arguments_64", nothing),
    Twin::new("arguments_512", nothing),
    Twin::new("arguments_4096", nothing),
    Twin::new("scale", scale),
    Twin::new("store_word", store_word),
    Twin::new("link_chain", link_chain),
    Twin::new("chase", chase),
    Twin::new("compare", compare),
];

fn nothing(_: &Launch) -> Outcome {
    Ok(())
}

fn scale(launch: &Launch) -> Outcome {
    let factor: f32 = launch.argument(1);
    launch
        .items_mut::<f32>(launch.argument(0), launch.argument(2))?
        .iter_mut()
        .for_each(|item| *item *= factor);
    Ok(())
}

fn store_word(launch: &Launch) -> Outcome {
    launch.word(launch.argument(0)).map(|word| word.store(launch.argument(1), Release))
}

fn link_chain(launch: &Launch) -> Outcome {
    let (base, offsets): (u64, &[u64]) =
        (launch.argument(0), launch.items(launch.argument(1), launch.argument(2))?);
    for (offset, next) in offsets.iter().zip(offsets.iter().cycle().skip(1)) {
        launch.items_mut(base + offset, 1)?[0] = *next;
    }
    Ok(())
}

fn chase(launch: &Launch) -> Outcome {
    let (base, mut offset): (u64, u64) = (launch.argument(0), launch.argument(1));
    let (start, mut sum) = (now_ns(), 0);
    for _ in 0..launch.argument::<u64>(2) {
        offset = launch.items(base + offset, 1)?[0];
        sum += offset;
    }
    launch.items_mut(launch.argument(3), 2)?.copy_from_slice(&[now_ns() - start, sum]);
    Ok(())
}

fn compare(launch: &Launch) -> Outcome {
    let side = |index| launch.items::<u8>(launch.argument(index), launch.argument(2));
    if side(0)? != side(1)? {
        launch.word(launch.argument(3))?.store(1, Release);
    }
    Ok(())
}
