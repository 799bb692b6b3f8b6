//! Memory that DMA cannot reach.

use crate::declare::declare;

declare! {
    family "staging";
    measured {
        UPLOAD_PAGEABLE = "staging/upload/pageable", GBps by Bytes,
            "ordinary memory, staged by the driver";
        UPLOAD_COPIER = "staging/upload/copier", GBps by Bytes, "ordinary memory, staged by Copier";
        UPLOAD_PINNED = "staging/upload/pinned", GBps by Bytes, "memory from cuMemHostAlloc";
        UPLOAD_REGISTERED = "staging/upload/registered", GBps by Bytes,
            "ordinary memory after cuMemHostRegister";
        UPLOAD_WRITE_COMBINED = "staging/upload/write-combined", GBps by Bytes,
            "pinned memory that bypasses the CPU's caches";
        DOWNLOAD_PAGEABLE = "staging/download/pageable", GBps by Bytes,
            "ordinary memory, staged by the driver";
        DOWNLOAD_COPIER = "staging/download/copier", GBps by Bytes,
            "ordinary memory, staged by Copier";
        DOWNLOAD_PINNED = "staging/download/pinned", GBps by Bytes, "memory from cuMemHostAlloc";
        DOWNLOAD_REGISTERED = "staging/download/registered", GBps by Bytes,
            "ordinary memory after cuMemHostRegister";
        DOWNLOAD_WRITE_COMBINED = "staging/download/write-combined", GBps by Bytes,
            "pinned memory that bypasses the CPU's caches";
        SPLIT_DRIVER = "staging/split/driver", Ms by Bytes, "a pageable upload";
        SPLIT_CPU_COPY = "staging/split/cpu-copy", Ms by Bytes, "its CPU copy alone";
        SPLIT_DMA = "staging/split/dma", Ms by Bytes, "its DMA alone";
        REUSE_REGISTER = "staging/reuse/register", Ms by Bytes,
            "registering and unregistering the same memory";
        REUSE_REGISTERED_COPY = "staging/reuse/registered-copy", Ms by Bytes,
            "an upload while it is registered";
        DEVICE_TO_DEVICE = "staging/device-to-device", GBps by Bytes, "a copy within device memory";
    }
    derived {
        CPU_SHARE = "staging/cpu-share", "%", "the CPU's copy, as a share of a pageable upload";
        REUSES_TO_PAY = "staging/reuses-to-pay", "copies", "the upload from which registering pays";
    }
    families {
        SPLIT = "staging/split": SPLIT_DRIVER, SPLIT_CPU_COPY, SPLIT_DMA;
    }
}
