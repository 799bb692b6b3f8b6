//! Reaching functions that are not bound.

use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use doorbell::driver::{Code, Driver, Version};
use doorbell::sys::{Api, CUdevice, CUresult};

use crate::assert_fails;
use crate::support::{Fake, every_gpu, profile};

type GetDevice = unsafe extern "C" fn(*mut CUdevice) -> CUresult;

#[test]
fn any_function_is_found_by_its_symbol_or_by_name_and_version() {
    for gpu in every_gpu() {
        let driver = gpu.driver();
        let works = |get: GetDevice| {
            let mut device = -1;
            gpu.call("cuCtxGetDevice", || unsafe { get(&mut device) }).unwrap();
            assert_eq!(device, gpu.device().as_raw());
        };
        let (by_symbol, by_name) = (
            |symbol| unsafe { driver.api().find::<GetDevice>(symbol, 99_000) },
            |name, version| unsafe { driver.function::<GetDevice>(name, version) },
        );
        works(by_symbol("cuCtxGetDevice").unwrap());
        assert_fails(by_symbol("cuFromTheFuture"), "cuFromTheFuture needs CUDA 99.0");
        assert!(by_symbol("cu\0Init").is_err());
        assert_fails(
            by_name("cuCtxGetDevice", Version::new(99, 0)),
            "cuCtxGetDevice needs CUDA 99.0",
        );
        if driver.version() < Version::new(11, 3) {
            assert_fails(
                by_name("cuCtxGetDevice", Version::new(10, 0)),
                "cuGetProcAddress needs CUDA 11.3",
            );
            continue;
        }
        works(by_name("cuCtxGetDevice", Version::new(11, 3)).unwrap());
        assert_fails(by_name("cuMisspelt", Version::new(11, 3)), "for cuMisspelt as of CUDA 11.3");
        let alloc = driver.api().cuMemAlloc_v2.get().unwrap();
        let error = gpu.call("cuMemAlloc", || unsafe { alloc(&mut 0, 1 << 50) }).unwrap_err();
        assert_eq!(error.code(), Some(Code::OUT_OF_MEMORY));
    }
}

#[test]
fn the_table_can_be_filled_by_the_callers_resolver() {
    let fake = Fake::new(profile::DISCRETE);
    let library = unsafe { libloading::Library::new(fake.path()) }.unwrap();
    let asked = Arc::new(Mutex::new(0));
    let count = asked.clone();
    let resolve = move |symbol: &CStr| {
        *count.lock().unwrap() += 1;
        let found = unsafe { library.get(symbol) }.ok().filter(|_| symbol != c"cuMemAllocManaged");
        found.map_or(std::ptr::null(), |found| *found)
    };
    let driver = unsafe { Driver::from_api(Api::from_resolver(resolve)) }.unwrap();
    assert_eq!(*asked.lock().unwrap(), Api::SYMBOLS.len());
    let gpu = driver.device(0).unwrap().open().unwrap();
    assert!(gpu.alloc::<u8>(1).is_ok() && gpu.managed::<u8>(1).unwrap_err().is_unsupported());
    assert!(unsafe { driver.api().find::<GetDevice>("cuCtxGetDevice", 2000) }.is_ok());
    assert_fails(unsafe { Driver::from_api(Api::from_resolver(|_| std::ptr::null())) }, "cuInit");
}
