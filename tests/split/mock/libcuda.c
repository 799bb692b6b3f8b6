// Stands in for both halves of the driver, on ordinary files in $MOCK_ROOT/dev.
//
// It is preloaded after the shim, so its `ioctl` plays the kernel. Its cu* functions make the
// requests, ring entries and doorbell stores that libcuda makes, then pass the call on to the fake
// driver if that is linked in. With $MOCK_NVGPU, its channel is made as an Orin's is.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RM(number, argument) (0xc0004600u | sizeof(argument) << 16 | (number))
#define PASS_ON(name, ...) \
    __typeof__(name) *next = dlsym(RTLD_NEXT, #name); \
    return next ? next(__VA_ARGS__) : 0

enum { SLOTS = 1024, CHANNEL = 0x5c000001, MEMORY = 0x5c000017, TOKEN = 0x30007 };

static uint64_t *ring, pushbuffer_on_gpu;
static uint32_t *pushbuffer, *userd, put;
static volatile uint32_t *registers;

int ioctl(int fd, unsigned long request, void *argument) {
    char magic = request >> 8;
    return magic == 'F' || magic == 'H' || magic == 'A' ? 0 : syscall(SYS_ioctl, fd, request, argument);
}

static int open_node(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/dev/%s", getenv("MOCK_ROOT"), name);
    return open(path, O_RDWR);
}

static void request(unsigned code, void *argument) {
    int fd = open_node("nvidiactl");
    ioctl(fd, code, argument);
    close(fd);
}

static void *map(const char *node, size_t length, int protection, off_t offset) {
    return mmap(0, length, protection, MAP_SHARED, open_node(node), offset);
}

static void allocate(uint32_t parent, uint32_t object, uint32_t class, void *parameters) {
    uint64_t argument[6] = {(uint64_t)parent << 32, (uint64_t)class << 32 | object, (uintptr_t)parameters};
    request(RM(0x2b, argument), argument);
}

static int is_broken(const char *part) {
    return getenv("MOCK_BROKEN") && !strcmp(getenv("MOCK_BROKEN"), part);
}

static const char *version(void) {
    return getenv("MOCK_VERSION") ?: "580.1.2";
}

int cuInit(unsigned flags) {
    char answer[72] = {0}, grown[40] = {0};
    strcpy(answer + 8, version());
    if (!getenv("MOCK_NVGPU")) request(RM(0xd2, answer), answer);
    if (is_broken("size")) request(RM(0x2a, grown), grown);
    PASS_ON(cuInit, flags);
}

static void *map_buffer(const char *name, int *fd) {
    char path[64];
    snprintf(path, sizeof path, "../%s", name);
    *fd = open_node(path);
    return mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
}

// Ordinary files stand for the dma-bufs, and the GPU has the pushbuffer at an address of its own.
static void open_nvgpu_channel(void) {
    int ring_fd, userd_fd, pushbuffer_fd, channel = open_node("nvhost-gpu");
    ring = map_buffer("ring", &ring_fd);
    userd = map_buffer("userd", &userd_fd);
    pushbuffer = map_buffer("pushbuffer", &pushbuffer_fd);
    pushbuffer_on_gpu = 0x1ffc000000;
    uint64_t mapping[5] = {0, pushbuffer_fd, 0, 0, pushbuffer_on_gpu};
    ioctl(open_node("nvhost-as-gpu"), 0xc0284107, mapping);
    uint32_t bind[26] = {SLOTS, 0, 1 << 3 | 1 << 1, userd_fd, ring_fd, TOKEN}, engine[4] = {0xc7c0};
    ioctl(channel, 0xc0684880, bind);
    ioctl(channel, 0xc010486c, engine);
    registers = calloc(1, 4096);
}

static void put_entry(uint64_t entry) {
    ring[put] = entry;
    userd[0x8c / 4] = put = (put + 1) % SLOTS;
}

static void open_channel(void) {
    registers = map("nvidia0", 64 << 10, PROT_WRITE, 0);
    char *room = mmap(0, 4 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ring = mmap(room + -(uintptr_t)room % (2 << 20), SLOTS * 8 + 4096, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, open_node("nvidia0"), 64 << 10);
    userd = (uint32_t *)(ring + SLOTS);
    pushbuffer = map("nvidiactl", 1 << 20, PROT_READ | PROT_WRITE, 0);
    pushbuffer_on_gpu = (uintptr_t)pushbuffer;
    memset(ring, 0, SLOTS * 8 + 4096);

    // Branch 610 has one more handle before those of USERD.
    int is_new = atoi(version()) >= 610;
    uint32_t channel[20] = {0, MEMORY, [4] = SLOTS};
    uint64_t address = is_broken("ring") ? 4096 : (uintptr_t)ring;
    memcpy(channel + 2, &address, 8);
    channel[8 + is_new] = is_broken("userd") ? 0 : MEMORY;
    channel[16 + 2 * is_new] = SLOTS * 8;
    allocate(1, CHANNEL, 0xc86f, channel);
    allocate(CHANNEL, 2, 0xc8b5, 0);
    allocate(CHANNEL, 3, 0xcbc0, 0);
    uint32_t token = TOKEN;
    uint64_t control[4] = {(uint64_t)CHANNEL << 32, 0xc36f0108, (uintptr_t)&token, 4};
    request(RM(0x2a, control), control);
    put_entry(4ull << 32 | pushbuffer_on_gpu >> 40 << 8);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    getenv("MOCK_NVGPU") ? open_nvgpu_channel() : open_channel();
    PASS_ON(cuDevicePrimaryCtxRetain, context, device);
}

int cuMemHostAlloc(void **memory, size_t length, unsigned flags) {
    uint64_t argument[7] = {0, 0x71ull << 32, 0, 0x10000, length - 1};
    request(RM(0x27, argument), argument);
    *memory = 0;
    PASS_ON(cuMemHostAlloc, memory, length, flags);
}

// With no fake behind it, every allocation has the same address.
int cuMemAlloc_v2(uint64_t *memory, size_t length) {
    *memory = 0x7000000000;
    PASS_ON(cuMemAlloc_v2, memory, length);
}

int cuMemFree_v2(uint64_t memory) {
    PASS_ON(cuMemFree_v2, memory);
}

static void submit(const uint32_t *words, size_t size) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    memcpy(pushbuffer + 256 * put, words, size);
    if (is_broken("commands")) pushbuffer[256 * put] = 0xe0000000;
    put_entry(((pushbuffer_on_gpu + 1024 * put) & ((1ull << 40) - 1)) | (uint64_t)size / 4 << 42);

    sigset_t faults, before;
    sigemptyset(&faults);
    if (is_broken("signals")) sigaddset(&faults, SIGSEGV);
    sigprocmask(SIG_BLOCK, &faults, &before);
    volatile uint32_t token = TOKEN;
    registers[0x90 / 4] = token;
    registers[0x94 / 4] = token + 1;
    sigprocmask(SIG_SETMASK, &before, 0);
    pthread_mutex_unlock(&lock);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *source, size_t length, void *stream) {
    uint64_t from = (uintptr_t)source;
    uint32_t words[] = {0x20048100, from >> 32, from, to >> 32, to, 0x20018106, length, 0x818280c0};
    submit(words, sizeof words);
    PASS_ON(cuMemcpyHtoDAsync_v2, to, source, length, stream);
}

// It stays in the driver until `*until` is set, and then submits.
int cuLaunchHostFunc(void *stream, void *function, void *until) {
    for (*(_Atomic int *)until = -1; *(_Atomic int *)until < 1;) usleep(100);
    uint32_t nothing[] = {0x20012040, 0};
    submit(nothing, sizeof nothing);
    return 0;
}

static uint32_t *inline_data(uint32_t *next, uint64_t to, const void *data, uint32_t size) {
    uint32_t head[] = {0x20042060, size, 1, to >> 32, to, 0x2001206c, 0x41, 0x6000206d | size / 4 << 16};
    return mempcpy(mempcpy(next, head, sizeof head), data, size);
}

// Hopper's descriptor, for a kernel that takes a pointer and a word.
int cuLaunchKernel(void *kernel, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                   unsigned depth, unsigned shared, void *stream, void **arguments, void **extra) {
    const uint64_t constants_at = 0x7100000000, qmd_at = 0x204e54000;
    uint32_t words[256], constants[0x210 / 4 + 3] = {0};
    uint32_t qmd[96] = {2 << 23, [13] = 1, [18] = 0x40 | shared << 8, [32] = x, y, z,
                        [36] = width | height << 16, depth | 8 << 16,
                        [48] = constants_at >> 6, constants_at >> 38 | 0x30 << 19};
    memcpy(mempcpy(constants + 0x210 / 4, arguments[0], 8), arguments[1], 4);
    uint32_t *end = inline_data(words, constants_at, constants, sizeof constants);
    end = inline_data(end, qmd_at, qmd, sizeof qmd);
    uint32_t send[] = {0x200120ad, qmd_at >> 8, 0x800a20b0};
    submit(words, (char *)mempcpy(end, send, sizeof send) - (char *)words);
    return 0;
}

int cuFuncGetName(const char **name, void *kernel) {
    *name = kernel;
    return 0;
}

int cuFuncGetParamInfo(void *kernel, size_t index, size_t *offset, size_t *size) {
    *offset = 8 * index, *size = index ? 4 : 8;
    return index > 1;
}
