//! Filters a radio's recording down to one channel's envelope.
//!
//!     cargo run --release --example filter_recording -- in.ci16 out.f32 0.2
//!
//! The last argument is the channel's centre, in cycles a sample.

use doorbell::Gpu;
use doorbell::flow::{Flow, Item, blocks};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output, centre] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: filter_recording IN.ci16 OUT.f32 CENTRE".into());
    };
    let mut flow = Flow::new();
    let ids = flow.chain([
        blocks::file_source(input, Item::CI16),
        blocks::to_complex(1.0 / 32768.0),
        blocks::multiply(Item::CF32),
        blocks::fir(Item::CF32, blocks::low_pass_taps(129, 0.04), 10),
        blocks::magnitude(),
        blocks::file_sink(output, Item::F32),
    ]);
    // Mixing with this tone moves the channel to zero. It ends when the recording does.
    let oscillator = flow.add(blocks::tone(Item::CF32, -centre.parse::<f64>()?, 1.0));
    flow.connect(oscillator, ids[2].input(1));

    let report = flow.run(&Gpu::open(0)?)?;
    for block in &report.blocks {
        println!("{:>12} items, busy for {:>9.2?}: {}", block.items, block.busy, block.name);
    }
    println!("The limit is {}.", report.limit().name);
    Ok(())
}
