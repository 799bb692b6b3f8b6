//! A flow that cannot run is refused before it starts, by the name of the block.

use doorbell::flow::blocks::*;
use doorbell::flow::{Block, Complex, CpuWork, Error, Flow, Item, Shape};

use crate::support::{Fake, gpu, profile};
use crate::{assert_fails, chain, double, ramp};

fn between(block: Block) -> Flow {
    chain([null_source(Item::F32), block, null_sink(Item::F32)])
}

fn idle(shape: Shape) -> Block {
    Block::cpu("mine", shape, |_: &mut CpuWork| Ok(()))
}

#[test]
fn types_must_match() {
    assert_fails(
        between(magnitude()).check(),
        "magnitude: input 0 takes cf32, but zeros gives f32",
    );
    let wide = Item::new("f32", 8);
    assert_fails(
        between(idle(Shape::one_to_one(wide, Item::F32))).check(),
        "mine: input 0 takes f32 of 8 bytes, but zeros gives f32 of 4 bytes",
    );
}

#[test]
fn every_port_is_connected_once() {
    assert_fails(Flow::new().check(), "it has no blocks");
    assert_fails(between(add(Item::F32)).check(), "add: input 1 is not connected");
    let open = chain([null_source(Item::F32), double(), double()]);
    assert_fails(open.check(), "multiply #2: output 0 is not connected");
    let stranger = Flow::new().add(double());
    for (mistake, expected) in [
        "null: input 0 is connected 2 times",
        "zeros: it has no output 1",
        "null: it has no input 3",
        "a block of another flow",
    ]
    .into_iter()
    .enumerate()
    {
        let mut flow = Flow::new();
        let ids = flow.chain([null_source(Item::F32), null_sink(Item::F32)]);
        match mistake {
            0 => flow.connect(ids[0], ids[1]),
            1 => flow.connect(ids[0].output(1), ids[1]),
            2 => flow.connect(ids[0], ids[1].input(3)),
            _ => flow.connect(stranger, ids[1]),
        }
        assert_fails(flow.check(), expected);
    }
}

#[test]
fn a_cycle_is_named_by_a_block_that_is_in_it() {
    let mut flow = Flow::new();
    let sink = flow.add(null_sink(Item::F32));
    let ids =
        flow.chain([null_source(Item::F32), add(Item::F32).named("loop"), double().named("loop")]);
    flow.connect(ids[2], ids[1].input(1));
    flow.connect(ids[2], sink);
    let Err(Error::Refused { block, reason, .. }) = flow.check() else { panic!("not refused") };
    assert!(block.starts_with("loop") && reason.contains("cycle"), "{block}: {reason}");
}

#[test]
fn a_ring_holds_the_history_and_a_step() {
    let filter = |ring: Option<usize>| {
        let (sink, collected) = memory_sink::<f32>();
        let mut flow =
            chain([memory_source(ramp(4000, 1.0)), fir(Item::F32, vec![1.0; 1021], 4), sink]);
        ring.map(|size| flow.ring_size(size));
        flow.run(&gpu()).map(|_| collected.take())
    };
    assert_fails(
        filter(Some(4095)),
        "fir: a ring of 4.0 KiB is too small for input 0: a history of 1020",
    );
    assert_eq!(filter(Some(4096)).unwrap(), filter(None).unwrap());
}

#[test]
fn senseless_shapes_and_arguments() {
    let to_f32 = |shape: Shape| idle(shape.output(Item::F32, 1));
    for (block, expected) in [
        (idle(Shape::new()), "mine: it has no ports"),
        (to_f32(Shape::new().input(Item::F32, 0)), "mine: a port moves no items"),
        (
            to_f32(Shape::new().input(Item::new("void", 0), 1)),
            "mine: its items of void have no size",
        ),
        (
            to_f32(Shape::new().input_with_history(Item::F32, 1, usize::MAX)),
            "mine: one step is more",
        ),
        (fir(Item::F32, vec![], 1), "fir: it has no taps"),
        (fir(Item::F32, vec![1.0], 0), "fir: its decimation"),
        (fir(Item::F32, vec![1.0], usize::MAX), "fir: one step is more"),
        (multiply_by(Item::I16, 2.0), "multiply: it works on f32 or cf32, and not on i16"),
        (add_constant(Item::F32, Complex { re: 0.0, im: 1.0 }), "add: its constant is complex"),
        (tone(Item::F32, f64::NAN, 1.0), "tone: its frequency"),
    ] {
        assert_fails(between(block).check(), expected);
    }
    assert_fails(between(double()).piece_size(0).check(), "piece size");
    assert_fails(between(double()).ring_size(usize::MAX).check(), "ring size");
}

#[test]
fn a_ring_larger_than_memory_is_an_error() {
    let mut flow = between(double());
    flow.ring_size(1 << 46);
    assert_fails(flow.run(&gpu()), "cannot map a ring of 64 TiB");
}

#[test]
fn a_refused_flow_makes_no_driver_call() {
    let fake = Fake::new(profile::DISCRETE);
    let gpu = fake.gpu();
    assert_eq!(fake.calls(|| assert_fails(between(magnitude()).run(&gpu), "magnitude")), [""; 0]);
}
