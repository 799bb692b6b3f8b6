//! Any bytes decode, as an ioctl's argument, a pushbuffer and a launch descriptor.
#![no_main]

use doorbell_decode::commands::Decoder;
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::qmd::Qmd;
use doorbell_decode::ring::Channel;
use doorbell_decode::tables::Branch;
use doorbell_decode::uploads::Uploads;

libfuzzer_sys::fuzz_target!(|input: (u32, &[u8])| {
    let (request, bytes) = input;
    for node in ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvmap"] {
        assert_ne!(Ioctl::decode(node, request, bytes, Branch::new(580)).label(), "");
    }
    // Hopper's channel, with its copy and compute engines.
    let channel = Channel { class: 0xc86f, engines: vec![0xc8b5, 0xcbc0], ..Channel::default() };
    let mut uploads = Uploads::default();
    uploads.write(0, bytes);
    uploads.follow(&Decoder::new(&channel).decode(bytes));
    for class in [0xc7c0, 0xcbc0, 0xcec0] {
        Qmd::at(0, class, &uploads);
    }
});
