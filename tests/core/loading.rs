use doorbell::driver::{Attribute, Code, Driver, Version};
use doorbell::sys::Api;

use crate::assert_fails;
use crate::support::{Fake, TestGpu, every_gpu, gpu, profile};

#[test]
fn what_is_no_driver_is_named_as_such() {
    let open = |name: &std::path::Path| unsafe { Driver::open(name) };
    assert_fails(
        open("/nonexistent/libcuda.so.1".as_ref()),
        "cannot load /nonexistent/libcuda.so.1: cannot open shared object file: No such file",
    );
    assert_fails(open("libm.so.6".as_ref()), "not a CUDA driver");
    let text = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&text, "no library\n".repeat(100)).unwrap();
    assert_fails(open(text.path()), "invalid ELF header");
}

#[test]
fn the_stub_and_a_missing_gpu_get_advice() {
    assert_fails(Fake::new(profile::STUB).driver(), "toolkit's stub");
    let error = Fake::new(profile::NO_DEVICE).driver().unwrap_err();
    assert_eq!(error.code(), Some(Code::NO_DEVICE));
    assert!(error.to_string().contains("CUDA_VISIBLE_DEVICES"));
}

#[test]
fn a_wrong_ordinal_says_how_many_there_are() {
    let gpu = gpu();
    let count = gpu.driver().device_count().unwrap();
    for ordinal in [count, 1 << 32, usize::MAX] {
        assert_fails(
            gpu.driver().device(ordinal),
            &format!("no device {ordinal}: the driver sees {count}"),
        );
    }
}

#[test]
fn a_driver_has_every_symbol_of_its_version() {
    for gpu in every_gpu() {
        let (version, api) = (gpu.driver().version(), format!("{:?}", gpu.driver().api()));
        for (symbol, since) in Api::SYMBOLS {
            assert_eq!(
                api.contains(&format!("symbol: {symbol:?}")),
                *since > version.as_raw(),
                "{symbol} in {version}"
            );
        }
    }
}

#[test]
fn a_newer_function_is_unsupported_by_name_and_version() {
    let gpu = TestGpu::fake(profile::NANO);
    assert_eq!(gpu.driver().version(), Version::new(10, 2));
    let error = gpu.stream().unwrap().alloc::<u8>(1).unwrap_err();
    assert!(error.is_unsupported());
    assert_eq!(error.to_string(), "cuMemAllocAsync needs CUDA 11.2, and this driver is older");
}

#[test]
fn a_device_describes_itself() {
    for gpu in every_gpu() {
        let device = gpu.device();
        assert_eq!(device.name().unwrap().contains("fake"), gpu.fake.is_some());
        let address = device.pci_address().unwrap();
        assert!(address.len() == 12 && address == address.to_lowercase(), "{address}");
        assert!((1..=device.total_memory().unwrap()).contains(&gpu.free_memory().unwrap()));
        assert!(device.compute_capability().unwrap() >= (5, 0));
        assert!(device.attribute(Attribute::MULTIPROCESSOR_COUNT).unwrap() > 0);
        assert!(!device.has(Attribute::from_raw(9999)).unwrap());
    }
}

#[test]
fn an_unknown_result_code_is_harmless() {
    assert_eq!(Code::from_raw(123_456).to_string(), "CUDA error 123456");
    assert_eq!(Code::OUT_OF_MEMORY.to_string(), "CUDA_ERROR_OUT_OF_MEMORY");
}
