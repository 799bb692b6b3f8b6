// random SEED THREADS STEPS: makes random calls, and prints each one's code and a digest of what
// came back. It relies only on what NVIDIA documents, so one seed has one right output.
#include "calls.h"

#define SIZE (9 * MIB)
enum { BUFFERS = 3, STREAMS = 6, FIRST_NON_BLOCKING = 4 };

typedef struct {
    Device address;
    // The stream that used it last.
    int stream;
} Buffer;

static __thread uint64_t state;
static __thread FILE *journal;
static __thread Stream streams[STREAMS] = {LEGACY, PER_THREAD};
static __thread Buffer buffers[BUFFERS];
static __thread Device managed;
static __thread void *event;
static __thread char *host;
static int threads, steps;
static volatile int is_over;
static void *store_word;
// It keeps counting, so a stream that waits for it is held for a while.
static volatile uint32_t *ticks;
static Device ticks_on_device;
static pthread_barrier_t barrier;

#define NOTE(call) fprintf(journal, "%s = %d\n", #call, call)
#define NOTE_BYTES(bytes, size) fprintf(journal, "line %d: %lx\n", __LINE__, digest(bytes, size))

static size_t below(size_t limit) { return mixed(state += 0x9e3779b97f4a7c15) % limit; }
static size_t some_size(void) { return 1 + below(SIZE >> (below(3) ? 0 : below(20))); }

// A buffer that is ready for use in that stream. Where the legacy stream's rules order the two uses,
// nothing else does.
static Device buffer_for(int stream) {
    Buffer *buffer = &buffers[below(BUFFERS)];
    int last = buffer->stream, is_implied = (!last || !stream) && last + stream < FIRST_NON_BLOCKING;
    if (last != stream && !is_implied) {
        if (below(4)) {
            OK(cuEventRecord(event, streams[last]));
            OK(cuStreamWaitEvent(streams[stream], event, 0));
        } else {
            OK(cuStreamSynchronize(streams[last]));
        }
    }
    buffer->stream = stream;
    return buffer->address;
}

// Calls the entry for the per-thread stream if that is the stream, and may call it for any other.
#define BLOCKING(name, ...) (stream ? name##_ptds : name)(__VA_ARGS__)
#define QUEUED(name, ...) \
    (below(2) ? name(__VA_ARGS__, stream ? streams[stream] : 0) \
              : name##_ptsz(__VA_ARGS__, stream == 1 ? 0 : streams[stream]))

static void linear(void) {
    int blocks = below(2), stream = below(blocks ? 2 : STREAMS), is_generic = !below(3);
    size_t size = some_size();
    Device device = buffer_for(stream) + below(SIZE - size + 1);
    char *base = below(4) ? host : fresh(SIZE), *bytes = base + below(SIZE - size + 1);
    if (below(2)) {
        fill(bytes, size, state);
        if (blocks && is_generic) NOTE(BLOCKING(cuMemcpy, device, (Device)bytes, size));
        else if (blocks) NOTE(BLOCKING(cuMemcpyHtoD_v2, device, bytes, size));
        else if (is_generic) NOTE(QUEUED(cuMemcpyAsync, device, (Device)bytes, size));
        else NOTE(QUEUED(cuMemcpyHtoDAsync_v2, device, bytes, size));
        memset(bytes, 0, size);
    } else {
        if (blocks && is_generic) NOTE(BLOCKING(cuMemcpy, (Device)bytes, device, size));
        else if (blocks) NOTE(BLOCKING(cuMemcpyDtoH_v2, bytes, device, size));
        else if (is_generic) NOTE(QUEUED(cuMemcpyAsync, (Device)bytes, device, size));
        else NOTE(QUEUED(cuMemcpyDtoHAsync_v2, bytes, device, size));
        NOTE_BYTES(base, SIZE);
    }
    if (base != host) munmap(base, SIZE);
}

static void rectangle(void) {
    int blocks = below(2), stream = below(blocks ? 2 : STREAMS), is_upload = below(2);
    size_t width = 64 + below(below(4) ? 40000 : 2 * MIB), pitch = (width + 2047) / 512 * 512;
    size_t height = 1 + below(SIZE / pitch - 1), host_pitch = below(2) ? width : pitch;
    End near = {below(host_pitch - width + 1), below(2), HOST, host, 0, 0, host_pitch};
    End far = {below(pitch - width), below(2), DEVICE, 0, buffer_for(stream), 0, pitch};
    if (!below(4)) far.kind = UNIFIED;
    Rectangle copy = {is_upload ? near : far, is_upload ? far : near, width, height};
    fill(host, SIZE, state);
    if (!blocks) NOTE(QUEUED(cuMemcpy2DAsync_v2, &copy));
    else if (below(2)) NOTE(BLOCKING(cuMemcpy2D_v2, &copy));
    else NOTE(BLOCKING(cuMemcpy2DUnaligned_v2, &copy));
    // The manual does not say when a queued 2-D copy has finished with pageable memory.
    if (!blocks) OK(cuStreamSynchronize(streams[stream]));
    NOTE_BYTES(host, SIZE);
    memset(host, 0, SIZE);
}

static void batch(void) {
    int stream = 2 + below(STREAMS - 2), is_upload = below(2);
    Device device = buffer_for(stream), near[3], far[3];
    size_t sizes[3], first = 0, failed;
    for (int item = 0; item < 3; item++) {
        sizes[item] = 1 + below(SIZE / 3);
        near[item] = (Device)host + item * SIZE / 3;
        far[item] = device + (2 - item) * SIZE / 3;
    }
    // 0 is no valid order.
    BatchAttributes attributes = {below(8) ? 1 : 0};
    fill(host, SIZE, state);
    NOTE(cuMemcpyBatchAsync(is_upload ? far : near, is_upload ? near : far, sizes, 3, &attributes, &first,
                            1, &failed, streams[stream]));
    OK(cuStreamSynchronize(streams[stream]));
    NOTE_BYTES(host, SIZE);
}

// Work that a later copy must wait for, and that must wait for an earlier one.
static void work(void) {
    int stream = below(STREAMS);
    Device device = buffer_for(stream), place = device + 4 * below(SIZE / 4);
    uint32_t value = state;
    size_t size = some_size() / 2;
    if (below(2)) OK(cuStreamWaitValue32_v2(streams[stream], ticks_on_device, *ticks + 1 + value % 40, 0));
    OK(cuMemsetD8Async(device + below(SIZE - size), value, size + 1, streams[stream]));
    OK(cuMemcpyDtoDAsync_v2(device, device + SIZE / 2, size / 2 + 1, streams[stream]));
    OK(cuLaunchKernel(store_word, 1, 1, 1, 1, 1, 1, 0, streams[stream], (void *[]){&place, &value}, 0));
}

// A graph reads its source when it runs.
static void capture(void) {
    int stream = FIRST_NON_BLOCKING + below(2);
    Device device = buffer_for(stream);
    size_t size = some_size();
    void *graph, *ready;
    // A global capture would fail other threads' calls, at times that no seed fixes.
    OK(cuStreamBeginCapture_v2(streams[stream], threads > 1 ? 1 + below(2) : below(3)));
    NOTE(cuMemcpyHtoDAsync_v2(device, host, size, streams[stream]));
    OK(cuStreamEndCapture(streams[stream], &graph));
    OK(cuGraphInstantiateWithFlags(&ready, graph, 0));
    fill(host, size, state);
    OK(cuGraphLaunch(ready, streams[stream]));
    OK(cuStreamSynchronize(streams[stream]));
    OK(cuGraphExecDestroy(ready));
    OK(cuGraphDestroy(graph));
}

static void pinned(void) {
    int stream = below(STREAMS), is_plain = below(2);
    unsigned flags = below(5), kind = 0;
    size_t size = some_size(), range = 0;
    char *bytes;
    OK(is_plain ? cuMemAllocHost_v2(&bytes, size) : cuMemHostAlloc(&bytes, size, flags));
    Device device = buffer_for(stream), start = 0, seen = 0;
    void *owner = 0, *answers[] = {&owner, &kind, &seen, &start, &range};
    OK(cuPointerGetAttributes(5, (int[]){1, 2, 3, 11, 12}, answers, (Device)bytes + size / 2));
    // A small one has the flags of whichever block it was carved from.
    if (cuMemHostGetFlags) OK(cuMemHostGetFlags(&flags, bytes));
    fprintf(journal, "pinned: %d %u %d %d %zu %u\n", owner == context, kind,
            seen == (Device)bytes + size / 2, start == (Device)bytes, range, size > 2 * MIB ? flags : 0);
    NOTE(cuMemHostRegister_v2(bytes, size, 0));
    if (size > 1) NOTE(cuMemFreeHost(bytes + size / 2));
    fill(host, size, state);
    memcpy(bytes, host, size);
    NOTE(cuMemcpyHtoDAsync_v2(device, bytes, size / 2 + 1, streams[stream]));
    NOTE(cuMemcpyDtoHAsync_v2(bytes, device + SIZE - size / 2, size / 2, streams[stream]));
    OK(cuStreamSynchronize(streams[stream]));
    NOTE(cuMemHostUnregister(bytes));
    memmove(host + SIZE - size, bytes, size);
    NOTE_BYTES(host, SIZE);
    NOTE(cuMemFreeHost(bytes));
}

static void not_pageable(void) {
    Device device = buffer_for(0);
    fill(host, SIZE, state);
    NOTE(cuMemcpyHtoD_v2(managed, host, SIZE));
    char *part = host + below(SIZE / MIB) * MIB;
    OK(cuMemHostRegister_v2(part, MIB, 0));
    NOTE(cuMemcpyHtoD_v2(device, host, SIZE));
    OK(cuStreamSynchronize(LEGACY));
    OK(cuMemHostUnregister(part));
}

static void mistake(void) {
    Device device = buffer_for(0);
    End near = {0, 0, HOST, host, 0, 0, 4096}, far = {0, 0, DEVICE, 0, device, 0, 4096};
    char *bytes;
    NOTE(cuMemcpyHtoD_v2(device + 4 * MIB, host, SIZE));
    NOTE(cuMemcpyDtoHAsync_v2(host, device + 4 * MIB, SIZE, 0));
    NOTE(cuMemcpyHtoD_v2(0, host, SIZE));
    NOTE(cuMemcpyDtoH_v2(0, device, SIZE));
    NOTE(cuMemcpy2DAsync_v2(&(Rectangle){near, far, 4097, 1024}, 0));
    NOTE(cuMemHostAlloc(&bytes, SIZE, 64));
    // The buffer's next use counts on work in the legacy stream, and the mistakes queue none.
    OK(cuMemsetD8Async(device, 0, 1, LEGACY));
    NOTE_BYTES(host, SIZE);
}

static void *act(void *seed) {
    static void (*const acts[])(void) = {linear, linear, linear, linear, linear, linear, linear, linear,
        work, work, work, work, rectangle, rectangle, batch, capture, pinned, not_pageable, mistake};
    char *text;
    size_t length;
    state = mixed((uintptr_t)seed), journal = open_memstream(&text, &length), host = fresh(SIZE);
    OK(cuCtxSetCurrent(context));
    OK(cuEventCreate(&event, 2));
    OK(cuMemAllocManaged(&managed, SIZE, 1));
    for (int at = 2; at < STREAMS; at++) OK(cuStreamCreateWithPriority(&streams[at], at >= FIRST_NON_BLOCKING, 0));
    for (int at = 0; at < BUFFERS; at++) {
        OK(cuMemAlloc_v2(&buffers[at].address, SIZE));
        OK(cuMemsetD8Async(buffers[at].address, at, SIZE, LEGACY));
    }
    pthread_barrier_wait(&barrier);
    for (int step = 0; step < steps; step++) acts[below(sizeof acts / sizeof *acts)]();
    for (int at = 0; at < BUFFERS; at++) {
        NOTE(cuMemcpyDtoHAsync_v2(host, buffers[at].address, SIZE, streams[buffers[at].stream]));
        NOTE_BYTES(host, SIZE);
    }
    fclose(journal);
    return text;
}

static void *tick(void *unused) {
    for (; !is_over; usleep(100)) ++*ticks;
    return 0;
}

int main(int count, char **words) {
    static const char ptx[] = ".version 6.3\n.target sm_50\n.address_size 64\n"
        ".visible .entry store_word(.param .u64 place, .param .u32 value) {\n"
        "  .reg .u64 p; .reg .u32 v; ld.param.u64 p, [place]; ld.param.u32 v, [value];\n"
        "  st.u32 [p], v; ret; }\n";
    void *module, *text;
    pthread_t clock, actors[64];
    threads = atoi(words[2]), steps = atoi(words[3]);
    alarm(600);
    start();
    OK(cuModuleLoadDataEx(&module, ptx, 0, 0, 0));
    OK(cuModuleGetFunction(&store_word, module, "store_word"));
    OK(cuMemHostAlloc(&ticks, 4, 2));
    OK(cuMemHostGetDevicePointer_v2(&ticks_on_device, (void *)ticks, 0));
    *ticks = 0;
    pthread_barrier_init(&barrier, 0, threads);
    OK(pthread_create(&clock, 0, tick, 0));
    for (long at = 0; at < threads; at++) OK(pthread_create(&actors[at], 0, act, (void *)(atol(words[1]) * 64 + at)));
    for (int at = 0; at < threads; at++) pthread_join(actors[at], &text), fputs(text, stdout);
    is_over = 1;
    pthread_join(clock, 0);
}
