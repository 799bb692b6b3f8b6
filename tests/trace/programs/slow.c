// Another preloaded library, which gives the fake driver's calls the cost of a slow real one's. It
// goes on to the driver in both ways that such libraries do.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <unistd.h>

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
    __typeof__(cuMemcpyHtoDAsync_v2) *next = dlsym(RTLD_NEXT, "cuMemcpyHtoDAsync_v2");
    usleep(bytes / 100);
    return next(to, from, bytes, stream);
}

int cuMemFree_v2(uint64_t address) {
    __typeof__(cuMemFree_v2) *next = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemFree_v2");
    usleep(5000);
    return next(address);
}
