//! Any bytes decode, and erasing serial numbers leaves the header's meaning alone.
#![no_main]

use doorbell_machine::pci::{Address, config};

libfuzzer_sys::fuzz_target!(|space: &[u8]| {
    let before = config::decode(Address::default(), space);
    let after = config::decode(Address::default(), &config::without_serial_numbers(space.to_vec()));
    assert_eq!((before.vendor, before.class, before.bars), (after.vendor, after.class, after.bars));
});
