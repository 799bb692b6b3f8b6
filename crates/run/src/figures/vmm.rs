//! The steps of getting device memory.

use crate::declare::declare;

declare! {
    family "vmm";
    measured {
        RESERVE = "vmm/reserve", Us by Bytes, "cuMemAddressReserve";
        CREATE = "vmm/create", Us by Bytes, "cuMemCreate";
        MAP = "vmm/map", Us by Bytes, "cuMemMap";
        SET_ACCESS = "vmm/set-access", Us by Bytes, "cuMemSetAccess";
        UNMAP = "vmm/unmap", Us by Bytes, "cuMemUnmap";
        RELEASE = "vmm/release", Us by Bytes, "cuMemRelease";
        FREE = "vmm/free", Us by Bytes, "cuMemAddressFree";
    }
}
