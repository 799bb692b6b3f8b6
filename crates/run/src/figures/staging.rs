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
        FRESH_PAGEABLE = "staging/fresh/pageable", GBps by Bytes,
            "a download into untouched memory, by the driver";
        FRESH_COPIER = "staging/fresh/copier", GBps by Bytes, "the same by Copier";
        MANY_COPIER = "staging/many/copier", GBps by Count,
            "an upload of a model's n tensors, as one list";
        MANY_ONE_BY_ONE = "staging/many/one-by-one", GBps by Count,
            "the same with a call of Copier for each";
        MANY_DOWNLOAD_COPIER = "staging/many/download/copier", GBps by Count,
            "their download, as one list";
        MANY_DOWNLOAD_ONE_BY_ONE = "staging/many/download/one-by-one", GBps by Count,
            "the same with a call of Copier for each";
        ONE_CPU_PAGEABLE = "staging/one-cpu/pageable", GBps by Bytes,
            "an upload with one CPU, by the driver";
        ONE_CPU_COPIER = "staging/one-cpu/copier", GBps by Bytes, "the same by Copier";
        CORES_UPLOAD = "staging/cores/rate/upload", GBps by Count, "Copier's upload with n cores";
        CORES_DOWNLOAD = "staging/cores/rate/download", GBps by Count,
            "Copier's download with n cores";
        CPU_TIME_UPLOAD = "staging/cores/cpu-time/upload", Ms by Count,
            "the CPU time of that upload, for each GiB";
        CPU_TIME_DOWNLOAD = "staging/cores/cpu-time/download", Ms by Count,
            "the CPU time of that download, for each GiB";
        BUSY_UPLOAD_PAGEABLE = "staging/busy/upload/pageable", GBps by Bytes,
            "an upload while every CPU is busy, by the driver";
        BUSY_UPLOAD_COPIER = "staging/busy/upload/copier", GBps by Bytes, "the same by Copier";
        BUSY_UPLOAD_P99_PAGEABLE = "staging/busy/upload-p99/pageable", Us by Bytes,
            "the 99th percentile of the driver's busy uploads";
        BUSY_UPLOAD_P99_COPIER = "staging/busy/upload-p99/copier", Us by Bytes,
            "the same of Copier's";
        BUSY_DOWNLOAD_PAGEABLE = "staging/busy/download/pageable", GBps by Bytes,
            "a download while every CPU is busy, by the driver";
        BUSY_DOWNLOAD_COPIER = "staging/busy/download/copier", GBps by Bytes,
            "the same by Copier";
        BUSY_DOWNLOAD_P99_PAGEABLE = "staging/busy/download-p99/pageable", Us by Bytes,
            "the 99th percentile of the driver's busy downloads";
        BUSY_DOWNLOAD_P99_COPIER = "staging/busy/download-p99/copier", Us by Bytes,
            "the same of Copier's";
        EIGHT_PROCESSES_PAGEABLE = "staging/eight-processes/pageable", GBps by Bytes,
            "the uploads of eight processes in all, by the driver";
        EIGHT_PROCESSES_COPIER = "staging/eight-processes/copier", GBps by Bytes,
            "the same by Copier";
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
        FRESH = "staging/fresh": FRESH_PAGEABLE, FRESH_COPIER;
        MANY = "staging/many": MANY_COPIER, MANY_DOWNLOAD_COPIER;
        ONE_CPU = "staging/one-cpu": ONE_CPU_PAGEABLE, ONE_CPU_COPIER;
        CORES = "staging/cores": CORES_UPLOAD, CORES_DOWNLOAD;
        CPU_TIME = "staging/cores/cpu-time": CPU_TIME_UPLOAD, CPU_TIME_DOWNLOAD;
        BUSY = "staging/busy": BUSY_UPLOAD_COPIER, BUSY_DOWNLOAD_COPIER;
        EIGHT_PROCESSES = "staging/eight-processes": EIGHT_PROCESSES_PAGEABLE, EIGHT_PROCESSES_COPIER;
        SPLIT = "staging/split": SPLIT_DRIVER, SPLIT_CPU_COPY, SPLIT_DMA;
    }
}
