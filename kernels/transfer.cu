// Kernels for scattered copies, and the mailbox.
#include "prelude.h"

struct Piece {
    const u8 *from;
    u8 *to;
    u64 size;
};

typedef u32 Wide __attribute__((ext_vector_type(4)));

// Copies with 16-byte accesses, where both sides are equally far from such a boundary.
INLINE void copy_aligned(const u8 *from, u8 *to, u32 size) {
    u32 head = -(u64)to & 15;
    if (head > size) head = size;
    u32 wide_count = (size - head) / 16, tail = head + wide_count * 16;
    for (u32 i = threadIdx.x; i < wide_count; i += blockDim.x)
        ((Wide *)(to + head))[i] = ((const Wide *)(from + head))[i];
    if (threadIdx.x < head) to[threadIdx.x] = from[threadIdx.x];
    if (tail + threadIdx.x < size) to[tail + threadIdx.x] = from[tail + threadIdx.x];
}

// Copies each piece with one block of at least 16 threads. The list may be in host memory.
KERNEL copy_pieces(const Piece *pieces, u64 count) {
    const u32 TILE = 4096;
    __shared__ __attribute__((aligned(16))) u8 arrived[TILE + 16], leaving[TILE + 16];
    __shared__ u64 entry[3];
    for (u64 index = blockIdx.x; index < count; index += gridDim.x) {
        // One request crosses the link for the entry, and not one for each warp.
        if (threadIdx.x < 3) entry[threadIdx.x] = ((const u64 *)(pieces + index))[threadIdx.x];
        __syncthreads();
        const u8 *from = (const u8 *)entry[0];
        u8 *to = (u8 *)entry[1];
        u32 size = entry[2], from_skew = (u64)from & 15, to_skew = (u64)to & 15;
        if (from_skew == to_skew) {
            copy_aligned(from, to, size);
        } else {
            // Byte accesses waste the link, so the bytes are shifted in shared memory.
            for (u32 at = 0; at < size; at += TILE) {
                u32 part = size - at < TILE ? size - at : TILE;
                copy_aligned(from + at, arrived + from_skew, part);
                __syncthreads();
                for (u32 i = threadIdx.x; i < part; i += blockDim.x) leaving[to_skew + i] = arrived[from_skew + i];
                __syncthreads();
                copy_aligned(leaving + to_skew, to + at, part);
            }
        }
        __syncthreads();
    }
}

// The layout and the protocol are described in examples/mailbox/mailbox.rs.
const u32 DOORBELL = 0, FENCE = 16, EXITED = 32, RING = 48, SLOTS = 64;

KERNEL serve_mailbox(volatile u64 *mailbox, u64 launch, u64 limit_ns) {
    u64 start = now_ns(), fence = mailbox[FENCE];
    u32 done = fence >> 32, digest = fence;
    while (now_ns() - start < limit_ns) {
        u64 doorbell = mailbox[DOORBELL];
        u32 waiting = (u32)(doorbell >> 32) - done, command = doorbell;
        if (waiting == 0) continue;
        if (waiting > 1) {
            fence_system();
            command = mailbox[RING + done % SLOTS];
        }
        digest = digest * 31 + command;
        mailbox[FENCE] = (u64)++done << 32 | digest;
        // A poll sent now would arrive with the fence, too early for the CPU's next command, which
        // would then wait a whole round trip of the link for the poll after it.
        if (waiting == 1)
            for (u64 answered = now_ns(); now_ns() - answered < 400;) {}
    }
    mailbox[EXITED] = launch;
}
