//! Moving scattered pieces.

use crate::declare::declare;

declare! {
    family "gather";
    measured {
        DOORBELL = "gather/doorbell", Us by Count, "1024 pinned pieces of 4 KiB by Copier::gather";
        BATCH = "gather/batch", Us by Count, "the same by cuMemcpyBatchAsync";
        LOOP = "gather/loop", Us by Count, "the same by a copy for each";
        ORDINARY = "gather/ordinary", Us by Count, "Copier::gather from ordinary memory";
        SCATTER = "gather/scatter", Us by Count, "Copier::scatter to the pinned pieces";
        BY_SIZE_CHOSEN = "gather/by-size/chosen", Us by Bytes,
            "Copier::gather by the size of its pinned pieces";
        BY_SIZE_KERNEL = "gather/by-size/kernel", Us by Bytes, "the same, always by kernel";
        BY_SIZE_PACKING = "gather/by-size/packing", Us by Bytes, "the same, always by packing";
        BY_SIZE_BATCH = "gather/by-size/batch", Us by Bytes, "the same, always by the copy engine";
    }
    families {
        BY_SIZE = "gather/by-size": BY_SIZE_CHOSEN, BY_SIZE_KERNEL, BY_SIZE_PACKING, BY_SIZE_BATCH;
    }
}
