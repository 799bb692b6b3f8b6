// The little of CUDA C that these kernels need, so that clang compiles them with no toolkit.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define KERNEL extern "C" __global__ void
#define INLINE static __device__ inline __attribute__((always_inline))

#include <__clang_cuda_builtin_vars.h>

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

INLINE u64 first_item() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u64 item_stride() { return (u64)gridDim.x * blockDim.x; }

// Orders this thread's memory accesses as the CPU sees them.
INLINE void fence_system() { __nvvm_membar_sys(); }

// The GPU's own clock, in nanoseconds. Its step is between 32 ns and about a microsecond.
INLINE u64 now_ns() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
    return time;
}
