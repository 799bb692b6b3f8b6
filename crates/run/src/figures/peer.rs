//! Copies beside cudarc.

use crate::declare::declare;

declare! {
    family "peer";
    measured {
        UPLOAD_COPIER = "peer/upload/copier", GBps by Bytes,
            "ordinary memory to cudarc's buffer, by Copier";
        UPLOAD_CUDARC = "peer/upload/cudarc", GBps by Bytes, "the same by cudarc";
        DOWNLOAD_COPIER = "peer/download/copier", GBps by Bytes,
            "cudarc's buffer to ordinary memory, by Copier";
        DOWNLOAD_CUDARC = "peer/download/cudarc", GBps by Bytes, "the same by cudarc";
    }
}
