//! The staging engine, built from its source alone.

mod request;

use std::ffi::c_void;
use std::mem::transmute;
use std::process::Command;

use doorbell::driver::EventFlags;

use crate::support::{gpu, random_bytes, stdout_of};
use crate::{MIB, read};
use request::Request;

#[test]
#[ignore = "needs rustc and the source"]
#[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
fn with_rustc_alone_it_builds_cannot_panic_and_copies_in_the_callers_stream() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libpreloaded.so");
    stdout_of(
        Command::new("rustc")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/core/engine/preloaded.rs"))
            .args([
                "--crate-type=cdylib",
                "--edition=2024",
                "-Copt-level=2",
                "-Cpanic=abort",
                "-Clto",
            ])
            .args(["-Clink-arg=-Wl,-z,defs", "-o"])
            .arg(&library),
    );
    let library = unsafe { libloading::Library::new(library) }.unwrap();
    let transfer =
        unsafe { library.get::<unsafe extern "C" fn(&Request) -> bool>("transfer") }.unwrap();

    let (gpu, mut data) = (gpu(), random_bytes(MIB + 1, 50).repeat(33));
    let (_current, api, stream) =
        (gpu.make_current().unwrap(), gpu.driver().api(), gpu.stream().unwrap());
    let (ring, on_gpu) = (gpu.pinned::<u8>(8 * MIB).unwrap(), gpu.alloc::<u8>(data.len()).unwrap());
    let fences = [(); request::FENCES].map(|()| gpu.event(EventFlags::NO_TIMING).unwrap());
    let run = |copy: *const c_void, host: &mut [u8], is_upload| {
        let request = Request {
            copy: unsafe { transmute(copy) },
            record: unsafe { transmute(api.cuEventRecord.get().unwrap()) },
            query: unsafe { transmute(api.cuEventQuery.get().unwrap()) },
            stream: stream.as_raw().cast(),
            fences: fences.each_ref().map(|fence| fence.as_raw().cast()),
            ring: ring.as_raw(),
            ring_bytes: ring.len(),
            host: host.as_mut_ptr(),
            device: on_gpu.as_raw(),
            bytes: host.len(),
            is_upload,
            has_fixed_runs: false,
        };
        assert!(unsafe { transfer(&request) });
    };
    // Nothing waits between the two, so only the stream's own order keeps the ring safe.
    let mut back = vec![0; data.len()];
    run(api.cuMemcpyHtoDAsync_v2.get().unwrap() as _, &mut data, true);
    run(api.cuMemcpyDtoHAsync_v2.get().unwrap() as _, &mut back, false);
    assert!(back == data && read(&on_gpu) == data);
}
