// Stands in for both halves of the driver, on ordinary files in $MOCK_ROOT/dev.
//
// It is preloaded after the shim, so its `ioctl` plays the kernel. Its cu* functions make the
// requests, ring entries and doorbell stores that libcuda makes, then pass the call on to the fake
// driver if that is linked in.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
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

enum { SLOTS = 1024, CHANNEL = 0x5c000001, TOKEN = 0x30007 };

static uint64_t *ring;
static uint32_t *pushbuffer, put;
static volatile uint32_t *registers;

int ioctl(int fd, unsigned long request, void *argument) {
    return (request >> 8 & 0xff) == 'F' ? 0 : syscall(SYS_ioctl, fd, request, argument);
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

int cuInit(unsigned flags) {
    char version[72] = {0};
    strcpy(version + 8, getenv("MOCK_VERSION") ?: "580.1.2");
    request(RM(0xd2, version), version);
    PASS_ON(cuInit, flags);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    registers = map("nvidia0", 64 << 10, PROT_WRITE, 0);
    ring = map("nvidia0", SLOTS * 8, PROT_READ | PROT_WRITE, 64 << 10);
    pushbuffer = map("nvidiactl", 64 << 10, PROT_READ | PROT_WRITE, 0);
    memset(ring, 0, SLOTS * 8);
    uint64_t channel[3] = {0, is_broken("ring") ? 4096 : (uintptr_t)ring, SLOTS};
    allocate(1, CHANNEL, 0xc86f, channel);
    allocate(CHANNEL, 2, 0xc8b5, 0);
    uint32_t token = TOKEN;
    uint64_t control[4] = {(uint64_t)CHANNEL << 32, 0xc36f0108, (uintptr_t)&token, 4};
    request(RM(0x2a, control), control);
    ring[put++] = 4ull << 32 | (uintptr_t)pushbuffer >> 40 << 8;
    PASS_ON(cuDevicePrimaryCtxRetain, context, device);
}

int cuMemHostAlloc(void **memory, size_t length, unsigned flags) {
    uint64_t argument[7] = {0, 0x71ull << 32, 0, 0x10000, length - 1};
    request(RM(0x27, argument), argument);
    *memory = 0;
    PASS_ON(cuMemHostAlloc, memory, length, flags);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *source, size_t length, void *stream) {
    uint64_t from = (uintptr_t)source;
    uint32_t words[] = {0x20048100, from >> 32, from, to >> 32, to, 0x20018106, length, 0x818280c0};
    uint32_t *commands = memcpy(pushbuffer + 8 * put, words, sizeof words);
    ring[put++] = ((uintptr_t)commands & ((1ull << 40) - 1)) | 8ull << 42;

    sigset_t faults, before;
    sigemptyset(&faults);
    if (is_broken("signals")) sigaddset(&faults, SIGSEGV);
    sigprocmask(SIG_BLOCK, &faults, &before);
    volatile uint32_t token = TOKEN;
    registers[0x90 / 4] = token;
    registers[0x94 / 4] = token + 1;
    sigprocmask(SIG_SETMASK, &before, 0);
    PASS_ON(cuMemcpyHtoDAsync_v2, to, source, length, stream);
}
