//! Getting pinned memory.

use crate::declare::declare;

declare! {
    family "pin";
    measured {
        HOST_ALLOC = "pin/host-alloc", Ms by Bytes, "cuMemHostAlloc";
        FAST = "pin/fast", Ms by Bytes, "huge pages, touched in parallel and registered";
        POOL = "pin/pool", Ms by Bytes, "a block that PinnedPool has kept";
    }
}
