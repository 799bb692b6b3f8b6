// Reaches the driver in the way that $REACH names: linked, dlsym, resolver or per-thread.
// Built with -DLINKED, the program needs libcuda to start.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(1)
#define OK(call) CHECK((call) == 0)

typedef uint64_t Device;

// Each function's name here, its name in the manual, its symbol's suffix, and its parameters.
#define FUNCTIONS(X) \
    X(init, cuInit, , unsigned) \
    X(retain, cuDevicePrimaryCtxRetain, , void **, int) \
    X(set_current, cuCtxSetCurrent, , void *) \
    X(get_current, cuCtxGetCurrent, , void **) \
    X(allocate, cuMemAlloc, _v2, Device *, size_t) \
    X(release, cuMemFree, _v2, Device) \
    X(pin, cuMemHostAlloc, , void **, size_t, unsigned) \
    X(unpin, cuMemFreeHost, , void *) \
    X(upload, cuMemcpyHtoDAsync, _v2, Device, const void *, size_t, void *) \
    X(download, cuMemcpyDtoHAsync, _v2, void *, Device, size_t, void *) \
    X(load, cuModuleLoadDataEx, , void **, const void *, unsigned, void *, void *) \
    X(find_kernel, cuModuleGetFunction, , void **, void *, const char *) \
    X(launch, cuLaunchKernel, , void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **) \
    X(make_stream, cuStreamCreateWithPriority, , void **, unsigned, int) \
    X(synchronize, cuStreamSynchronize, , void *) \
    X(begin_capture, cuStreamBeginCapture, _v2, void *, int) \
    X(end_capture, cuStreamEndCapture, , void *, void **)

#define DECLARE(own, name, suffix, ...) int name##suffix(__VA_ARGS__); static int (*own)(__VA_ARGS__);
FUNCTIONS(DECLARE)

static void *look_up(const char *name, const char *symbol) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *found = 0;
    if (!strcmp(getenv("REACH"), "dlsym")) return dlsym(driver, symbol);
    // As the runtime does: the resolver that it goes on with is one that the first gave it.
    int (*first)(const char *, void *, int, uint64_t) = dlsym(driver, "cuGetProcAddress");
    int (*resolve)(const char *, void *, int, uint64_t, int *);
    OK(first("cuGetProcAddress", &resolve, 12000, 0));
    int status = -1;
    OK(resolve(name, &found, 12000, strcmp(getenv("REACH"), "per-thread") ? 0 : 2, &status));
    CHECK(found && status == 0);
    return found;
}

static void *context, *empty, *store_word;

static void start(void) {
#ifdef LINKED
#define FIND(own, name, suffix, ...) own = name##suffix;
#else
#define FIND(own, name, suffix, ...) own = look_up(#name, #name #suffix);
#endif
    FUNCTIONS(FIND)
    static const char ptx[] = ".version 6.3\n.target sm_50\n.address_size 64\n"
        ".visible .entry empty() { ret; }\n"
        ".visible .entry store_word(.param .u64 place, .param .u32 value) {\n"
        "  .reg .u64 p; .reg .u32 v; ld.param.u64 p, [place]; ld.param.u32 v, [value];\n"
        "  st.u32 [p], v; ret; }\n";
    void *module;
    OK(init(0));
    OK(retain(&context, 0));
    OK(set_current(context));
    OK(load(&module, ptx, 0, 0, 0));
    OK(find_kernel(&empty, module, "empty"));
    OK(find_kernel(&store_word, module, "store_word"));
}

#define LAUNCH(stream) OK(launch(empty, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0))
