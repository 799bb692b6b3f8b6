//! Twins of kernels/pipeline.cu.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Launch, Twin, now_ns};
use crate::state::Outcome;

pub const TWINS: &[Twin] = &[
    Twin::new("process", process),
    Twin::new("stamp", stamp),
    Twin::new("transpose", transpose),
    Twin::new("walk_list", walk_list),
    Twin::polling("count_together", count_together),
];

fn process(launch: &Launch) -> Outcome {
    let count = launch.argument(2);
    // They may be the same memory, so neither stays a reference.
    let input = launch.items::<u32>(launch.argument(0), count)?.as_ptr();
    let output = launch.items_mut::<u32>(launch.argument(1), count)?.as_mut_ptr();
    let (mut factor, mut offset) = (1u32, 0u32);
    for _ in 0..4 * launch.argument::<u32>(3) + 1 {
        factor = factor.wrapping_mul(1_664_525);
        offset = offset.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    }
    // An iterator would be several times slower in a debug build.
    let mut i = 0;
    while i < count {
        unsafe {
            *output.wrapping_add(i) =
                (*input.wrapping_add(i)).wrapping_mul(factor).wrapping_add(offset)
        };
        i += 1;
    }
    Ok(())
}

fn stamp(launch: &Launch) -> Outcome {
    launch.items_mut(launch.argument(0), 1).map(|time| time[0] = now_ns())
}

fn transpose(launch: &Launch) -> Outcome {
    let side = launch.argument::<u32>(2) as usize;
    let input = launch.items::<u32>(launch.argument(0), side * side)?;
    let output = launch.items_mut::<u32>(launch.argument(1), side * side)?;
    for (index, item) in input.iter().enumerate() {
        output[index % side * side + index / side] = *item;
    }
    Ok(())
}

fn walk_list(launch: &Launch) -> Outcome {
    let (mut node, mut most): (u64, u64) = (launch.argument(0), launch.argument(1));
    let (start, mut hash) = (now_ns(), 0u64);
    while node != 0 && most > 0 {
        let fields = launch.items::<u64>(node, 2)?;
        (node, hash, most) = (fields[0], hash.wrapping_mul(31).wrapping_add(fields[1]), most - 1);
    }
    launch.items_mut(launch.argument(2), 2)?.copy_from_slice(&[now_ns() - start, hash]);
    Ok(())
}

fn count_together(launch: &Launch) -> Outcome {
    let (counter, phase) = (launch.word(launch.argument(0))?, launch.word(launch.argument(1))?);
    phase.store(1, Release);
    let (start, mut additions) = (now_ns(), 0);
    while additions == 0 || now_ns() - start < launch.argument(2) {
        counter.fetch_add(1, Relaxed);
        additions += 1;
    }
    launch.items_mut(launch.argument(3), 2)?.copy_from_slice(&[now_ns() - start, additions]);
    phase.store(2, Release);
    Ok(())
}
