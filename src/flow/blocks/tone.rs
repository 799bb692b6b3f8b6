//! A sine wave, made on the GPU.

use super::{floats_only, kernel_block};
use crate::flow::{Block, Item, Shape};

/// An endless source: `amplitude` × e^(2πi × `frequency` × n) as `cf32`, or its real part as `f32`.
/// The frequency is in cycles a sample. [`Block::take`] gives it an end.
pub fn tone(item: Item, frequency: f64, amplitude: f32) -> Block {
    // A whole cycle is 2⁶⁴, so the phase wraps by itself and never drifts.
    let step = (frequency.fract() * 2f64.powi(64)) as i128 as u64;
    let symbol = if item == Item::CF32 { "flow_tone_complex" } else { "flow_tone" };
    let shape = Shape::new().output(item.clone(), 1).pointwise();
    let block = kernel_block("tone", shape, symbol, move |kernel, work| {
        let (count, phase) = (work.steps(), work.position().wrapping_mul(step));
        let args = (work.output(0)?.address(), count, phase, step, amplitude);
        // SAFETY: these are the kernel's parameters, and the window holds `count` items.
        unsafe { work.launch_batched(kernel, count, args) }
    });
    floats_only(block, &item).refuse_if(!frequency.is_finite(), "its frequency is not finite")
}
