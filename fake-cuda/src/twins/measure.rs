//! The twin of kernels/measure.cu.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Launch, Twin, now_ns};
use crate::state::Outcome;

pub const TWINS: &[Twin] = &[Twin::polling("gate", gate)];

fn gate(launch: &Launch) -> Outcome {
    let (opened, expired) = (launch.word(launch.argument(0))?, launch.word(launch.argument(1))?);
    let (turn, deadline) = (launch.argument(2), now_ns() + launch.argument::<u64>(3));
    while opened.load(Acquire) != turn {
        if now_ns() > deadline {
            expired.store(turn, Release);
            break;
        }
        std::thread::sleep(std::time::Duration::from_micros(20));
    }
    Ok(())
}
