// Kernels for the pipeline's workloads, and for shared virtual memory.
#include "prelude.h"

// In assembly, so that the compiler does not fold the steps into one.
template <int COUNT> INLINE u32 steps(u32 x) {
#pragma unroll
    for (int step = 0; step < COUNT; step++)
        asm volatile("mad.lo.u32 %0, %0, 1664525, 1013904223;" : "+r"(x));
    return x;
}

// Steps a linear congruential generator `work` times for each byte, and once more. The GPU takes
// every step, and the CPU checks the result by jumping ahead. `in` and `out` may be the same.
KERNEL process(const u32 *in, u32 *out, u64 count, u32 work) {
    for (u64 i = first_item(); i < count; i += item_stride()) {
        u32 x = steps<1>(in[i]), left = work;
        for (; left >= 8; left -= 8) x = steps<32>(x);
        for (; left > 0; left--) x = steps<4>(x);
        out[i] = x;
    }
}

// Notes the GPU's time, inside a graph.
KERNEL stamp(u64 *time) { *time = now_ns(); }

// Transposes a square matrix, with blocks of 32 by 8 threads. A tile turns in shared memory, so
// that both the loads and the stores run along rows. Its extra column keeps the banks apart.
KERNEL transpose(const u32 *in, u32 *out, u32 side) {
    __shared__ u32 tile[32][33];
    u32 left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x;
#pragma unroll
    for (u32 step = 0; step < 32; step += 8) {
        u32 y = threadIdx.y + step;
        if (left + x < side && top + y < side) tile[y][x] = in[(u64)(top + y) * side + left + x];
    }
    __syncthreads();
#pragma unroll
    for (u32 step = 0; step < 32; step += 8) {
        u32 y = threadIdx.y + step;
        if (top + x < side && left + y < side) out[(u64)(left + y) * side + top + x] = tile[x][y];
    }
}

// The next node's address, and a value. One load fetches both.
typedef u64 Node __attribute__((ext_vector_type(2)));

// Follows a list for `most` nodes at most. The result is the time, and a hash of the values in order.
KERNEL walk_list(const volatile Node *node, u64 most, volatile u64 *result) {
    u64 start = now_ns(), hash = 0;
    for (; node && most; most--) {
        Node fields = *node;
        node = (const volatile Node *)fields.x;
        hash = hash * 31 + fields.y;
    }
    // The store waits for the last load, so the clock is not read early.
    result[1] = hash;
    result[0] = now_ns() - start;
}

// Adds to a counter that the CPU adds to as well, for `limit_ns`. `*phase` is 1 meanwhile, and 2
// afterwards. The result is the time and the number of additions.
// sm_50 has no system scope, so the program widens the atomic's scope when it loads this.
KERNEL count_together(u32 *counter, volatile u32 *phase, u64 limit_ns, u64 *result) {
    *phase = 1;
    fence_system();
    u64 start = now_ns(), elapsed, additions = 0;
    do {
        u32 before;
        asm volatile("atom.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
        // Storing what it gave makes the next one wait for it.
        *(volatile u64 *)result = before;
        additions++;
    } while ((elapsed = now_ns() - start) < limit_ns);
    result[0] = elapsed;
    result[1] = additions;
    *phase = 2;
}
