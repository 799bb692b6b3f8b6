//! How many words of arguments each driver function takes, so that a hook reads no more of the stack.

use super::functions::Symbol::{self, *};

/// Those that take six or fewer, which all come in registers, count as six.
pub const fn words(symbol: Symbol) -> u8 {
    match on_x86_64(symbol) {
        // These take a handle of 64 bytes, which aarch64 passes by its address.
        14 if cfg!(target_arch = "aarch64") => 6,
        words => words,
    }
}

const fn on_x86_64(symbol: Symbol) -> u8 {
    match symbol {
        cuStreamGetCaptureInfo_v3
        | cuStreamGetCaptureInfo_v3_ptsz
        | cuOccupancyMaxPotentialBlockSizeWithFlags => 7,
        cuMemcpyBatchAsync_v2
        | cuMemcpyBatchAsync_v2_ptsz
        | cuLibraryLoadData
        | cuLibraryLoadFromFile
        | cuLinkAddData_v2
        | cuMemPrefetchBatchAsync
        | cuMemPrefetchBatchAsync_ptsz
        | cuMemDiscardAndPrefetchBatchAsync
        | cuMemDiscardAndPrefetchBatchAsync_ptsz => 8,
        cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz => 9,
        cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz => 10,
        cuLaunchKernel | cuLaunchKernel_ptsz => 11,
        cuTensorMapEncodeTiled => 12,
        cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2 | cuIpcOpenEventHandle => 14,
        _ => 6,
    }
}
