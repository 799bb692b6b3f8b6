//! Loading and saving a file.

use crate::declare::declare;

declare! {
    family "file";
    measured {
        LOAD_COPIER = "file/load/copier", GBps by Bytes, "Copier::load from the page cache";
        LOAD_MMAP = "file/load/mmap", GBps by Bytes,
            "mmap and the driver's copy, from the page cache";
        LOAD_RANGES = "file/load/ranges", GBps by Count,
            "Copier::load_ranges of a model's n tensors, from the page cache";
        LOAD_COPIER_COLD = "file/load/copier-cold", GBps by Bytes,
            "Copier::load with nothing in the page cache";
        LOAD_BUFFERED_COLD = "file/load/buffered-cold", GBps by Bytes,
            "the same with direct reads turned off";
        LOAD_DISK_COLD = "file/load/disk-cold", GBps by Bytes,
            "the disk's own rate, by direct reads and with no GPU";
        SAVE_COPIER = "file/save/copier", GBps by Bytes, "Copier::save to the page cache";
        SAVE_DOWNLOAD_WRITE = "file/save/download-write", GBps by Bytes,
            "the driver's copy to new memory, and then a write";
        SAVE_RANGES = "file/save/ranges", GBps by Count, "Copier::save_ranges of a model's n tensors";
    }
    families {
        SAVE = "file/save": SAVE_COPIER, SAVE_DOWNLOAD_WRITE, SAVE_RANGES;
    }
}
