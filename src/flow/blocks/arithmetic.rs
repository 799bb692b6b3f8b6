//! Blocks that work on each item by itself.

use super::{floats_only, kernel_block};
use crate::driver::Kernel;
use crate::flow::{Block, Complex, GpuWork, Item, Shape, Window};

/// The floats that each thread of these kernels takes at a time.
const WIDTH: usize = 4;

fn floats(window: Window<'_>) -> usize {
    window.bytes() / size_of::<f32>()
}

/// `ci16` to `cf32`, times `scale`. A scale of 1/32768 gives the range from -1 to 1.
pub fn to_complex(scale: f32) -> Block {
    let shape = Shape::one_to_one(Item::CI16, Item::CF32).pointwise();
    kernel_block("complex", shape, "flow_to_complex", move |kernel, work| {
        let (count, from, to) = (work.steps(), work.input(0)?, work.output(0)?);
        // SAFETY: these are the kernel's parameters, and both windows hold `count` items.
        unsafe { work.launch_batched(kernel, count, (from.address(), to.address(), count, scale)) }
    })
}

/// `cf32` to `f32`: each item's distance from zero.
pub fn magnitude() -> Block {
    let shape = Shape::one_to_one(Item::CF32, Item::F32).pointwise();
    kernel_block("magnitude", shape, "flow_magnitude", |kernel, work| {
        let (count, from, to) = (work.steps(), work.input(0)?, work.output(0)?);
        // SAFETY: these are the kernel's parameters, and both windows hold `count` items.
        unsafe { work.launch_batched(kernel, count, (from.address(), to.address(), count)) }
    })
}

/// Multiplies `f32` or `cf32` items by a constant, which may be complex for `cf32`.
pub fn multiply_by(item: Item, factor: impl Into<Complex<f32>>) -> Block {
    let factor = factor.into();
    let symbol = if factor.im == 0.0 { "flow_scale" } else { "flow_rotate" };
    with_constant("multiply", item, symbol, factor, factor)
}

/// Adds a constant to `f32` or `cf32` items. It may be complex for `cf32`.
pub fn add_constant(item: Item, term: impl Into<Complex<f32>>) -> Block {
    let term = term.into();
    let pair = if item == Item::CF32 { term } else { Complex { re: term.re, im: term.re } };
    with_constant("add", item, "flow_offset", term, pair)
}

/// The kernel sees floats two at a time, and is given `pair`.
fn with_constant(
    name: &str,
    item: Item,
    symbol: &'static str,
    constant: Complex<f32>,
    pair: Complex<f32>,
) -> Block {
    let shape = Shape::one_to_one(item.clone(), item.clone()).pointwise();
    let block = kernel_block(name, shape, symbol, move |kernel, work| {
        let (from, to) = (work.input(0)?, work.output(0)?);
        let args = (from.address(), to.address(), floats(to), pair.re, pair.im);
        // SAFETY: these are the kernel's parameters, and both windows hold that many floats.
        unsafe { work.launch_batched(kernel, floats(to).div_ceil(WIDTH), args) }
    });
    let mixed = item == Item::F32 && constant.im != 0.0;
    floats_only(block, &item).refuse_if(mixed, "its constant is complex, and its items are real")
}

/// Multiplies two inputs of `f32` or `cf32`, item by item. With a [`tone`](super::tone) it is a
/// mixer.
pub fn multiply(item: Item) -> Block {
    let symbol = if item == Item::CF32 { "flow_multiply_complex" } else { "flow_multiply" };
    of_two("multiply", item, symbol)
}

/// Adds two inputs of `f32` or `cf32`, item by item.
pub fn add(item: Item) -> Block {
    of_two("add", item, "flow_add")
}

fn of_two(name: &str, item: Item, symbol: &'static str) -> Block {
    let shape = Shape::one_to_one(item.clone(), item.clone()).input(item.clone(), 1).pointwise();
    let launch = |kernel: &Kernel, work: &mut GpuWork<'_>| {
        let (a, b, to) = (work.input(0)?, work.input(1)?, work.output(0)?);
        let args = (a.address(), b.address(), to.address(), floats(to));
        // SAFETY: these are the kernel's parameters, and each window holds that many floats.
        unsafe { work.launch_batched(kernel, floats(to).div_ceil(WIDTH), args) }
    };
    floats_only(kernel_block(name, shape, symbol, launch), &item)
}
