//! The CPU's reads of each kind of memory that the GPU can write.

use crate::declare::declare;

declare! {
    family "read";
    measured {
        FIRST_PAGEABLE = "read/first/pageable", GBps by Bytes,
            "one CPU thread's first read of a result that was downloaded to ordinary memory";
        FIRST_PINNED = "read/first/pinned", GBps by Bytes,
            "the same of one that a kernel wrote to pinned memory";
        FIRST_WRITE_COMBINED = "read/first/write-combined", GBps by Bytes,
            "the same in write-combined memory";
        FIRST_MANAGED = "read/first/managed", GBps by Bytes,
            "the same in managed memory, with its page faults";
        FIRST_PREFETCHED = "read/first/prefetched", GBps by Bytes,
            "the same with a prefetch to the host, which is timed too";
        AGAIN_PAGEABLE = "read/again/pageable", GBps by Bytes,
            "reading ordinary memory that the thread has just read";
        AGAIN_PINNED = "read/again/pinned", GBps by Bytes, "the same in pinned memory";
        AGAIN_WRITE_COMBINED = "read/again/write-combined", GBps by Bytes,
            "the same in write-combined memory";
        AGAIN_MANAGED = "read/again/managed", GBps by Bytes, "the same in managed memory";
    }
}
