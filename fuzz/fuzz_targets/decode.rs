//! Any bytes decode, as an ioctl's argument and as a pushbuffer.
#![no_main]

use doorbell_decode::commands::Decoder;
use doorbell_decode::ioctl::Ioctl;
use doorbell_decode::ring::Channel;
use doorbell_decode::tables::Branch;

libfuzzer_sys::fuzz_target!(|input: (u32, &[u8])| {
    let (request, bytes) = input;
    for node in ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvmap"] {
        assert_ne!(Ioctl::decode(node, request, bytes, Branch::new(580)).label(), "");
    }
    // Hopper's channel, with its copy and compute engines.
    let channel = Channel { class: 0xc86f, engines: vec![0xc8b5, 0xcbc0], ..Channel::default() };
    Decoder::new(&channel).decode(bytes);
});
