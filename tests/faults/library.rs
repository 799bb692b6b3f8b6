use doorbell::driver::Code;
use doorbell::sys::{CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_UNKNOWN, CUresult};
use doorbell::{Error, Result};

use crate::is_clean_up;
use crate::operations::{ALL, Shared};
use crate::support::{Fake, gpu, is_own_process, profile, random_bytes};

const MIB: usize = 1 << 20;

/// Fails each call that `work` makes, in turn.
fn sweep(
    fake: &Fake,
    name: &str,
    code: CUresult,
    work: impl Fn() -> Result<()>,
    after: impl Fn(&str),
) {
    for nth in 0.. {
        let mut result = Ok(());
        let calls = fake.calls(|| result = (fake.fail("cu", nth, 1, code), work()).1);
        if fake.heal() > 0 {
            return assert!(nth > 0 && result.is_ok(), "{name}: {result:?}");
        }
        let case = format!("{name}, with {} failing as call {nth}", calls[nth]);
        match result {
            Ok(()) => assert!(is_clean_up(&calls[nth]), "{case}: no error"),
            Err(error) => {
                assert_eq!(error.code(), Some(Code::from_raw(code)), "{case}: {error}");
                let is_named = error.to_string().contains(calls[nth].trim_end_matches("_v2"));
                assert!(is_named || code == CUDA_ERROR_ILLEGAL_ADDRESS, "{case}: {error}");
            }
        }
        assert_eq!((fake.violations(), fake.pending()), (Vec::new(), 0), "{case}");
        after(&case);
    }
}

fn sweep_everything(code: CUresult) {
    let data = random_bytes(MIB, 1);
    for profile in [profile::DISCRETE, profile::XAVIER] {
        let fake = Fake::new(profile);
        let open = || Shared::new(&fake.driver()?.device(0)?.open()?, MIB, 2);
        let nothing_is_left = |case: &str| assert_eq!(fake.live(), [""; 0], "{case}");
        sweep(&fake, "set-up", code, || open().map(drop), nothing_is_left);
        // A flow polls, so its calls cannot be numbered. tests/flow has a sweep of its own.
        for (name, operation) in ALL.iter().filter(|(name, _)| *name != "flow") {
            let work =
                || open().and_then(|shared| operation(&shared, &shared.gpu.stream()?, &data));
            if !work().is_err_and(|error| error.is_unsupported()) {
                sweep(&fake, name, code, work, nothing_is_left);
            }
        }
    }
}

#[test]
fn any_call_may_fail() {
    sweep_everything(CUDA_ERROR_UNKNOWN);
}

#[test]
fn the_context_may_die_at_any_call() {
    sweep_everything(CUDA_ERROR_ILLEGAL_ADDRESS);
}

#[test]
fn running_out_of_device_memory_is_an_error_that_passes() {
    if !is_own_process() {
        return;
    }
    let (gpu, data) = (gpu(), random_bytes(4 * MIB, 2));
    let (shared, stream) = (Shared::new(&gpu, 2 * MIB, 2).unwrap(), gpu.stream().unwrap());
    let (mut hoard, mut size) = (Vec::new(), 1 << 40);
    while size >= MIB {
        match gpu.alloc::<u8>(size) {
            Ok(buffer) => hoard.push(buffer),
            Err(error) => {
                (size, _) = (size / 2, assert_eq!(error.code(), Some(Code::OUT_OF_MEMORY)))
            }
        }
    }
    // Managed memory is left out: asking for more of it than is free can hang a real GPU.
    for (name, operation) in
        ALL.iter().filter(|(name, _)| !["queries", "managed", "managed ticket"].contains(name))
    {
        let error: Error = operation(&shared, &stream, &data).expect_err(name);
        assert!(error.to_string().contains("OUT_OF_MEMORY"), "{name}: {error}");
    }
    drop(hoard);
    for (name, operation) in ALL {
        operation(&shared, &stream, &data).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
