// A program to trace. `program pin N` pins N times; `program family` does so in threads and children;
// `program odd` makes ioctls that fail; `program guard` guards a page while threads store to it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuMemHostAlloc(void **memory, size_t length, unsigned flags);

static void *pin(void *times) {
    void *memory;
    for (long i = 0; i < (long)times; i++) cuMemHostAlloc(&memory, 1 << 20, 0);
    return 0;
}

static int family(char *program) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, pin, (void *)100);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    if (fork() == 0) {
        for (int fd = 3; fd < 1024; fd++) close(fd);
        pin((void *)20);
        execl(program, program, "pin", "3", (char *)0);
    }
    return wait(0) < 0;
}

static int fails_as_usual(const char *node, unsigned long request) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("MOCK_ROOT"), node);
    int fd = open(path, O_RDWR);
    return ioctl(fd, request, (void *)8) == -1 && errno == ENOTTY;
}

static _Atomic int storing = 1;

static void *store(void *word) {
    while (storing) *(volatile int *)word = 1;
    return 0;
}

static int guard_a_busy_page(void) {
    _Bool (*guard)(void *) = dlsym(RTLD_DEFAULT, "doorbell_shim_guard");
    void (*unguard)(void) = dlsym(RTLD_DEFAULT, "doorbell_shim_unguard");
    char *page = mmap(0, 64 << 10, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, store, page);
    for (int i = 0; i < 2000; i++) {
        if (!guard(page)) return 1;
        usleep(20);
        unguard();
    }
    storing = 0;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    // The kernel can write only to a page that was left open.
    return read(open("/dev/zero", O_RDONLY), page, 4) != 4;
}

int main(int count, char **words) {
    if (!strcmp(words[1], "guard")) return guard_a_busy_page();
    if (!strcmp(words[1], "odd"))
        return !(fails_as_usual("dev/dxg", 0xc0104702) && fails_as_usual("dev/nvmap", 0x40144e03) &&
                 fails_as_usual("dev/nvidia-uvm", 33) && fails_as_usual("nvidiactl", 0xc0104702));
    cuInit(0);
    return strcmp(words[1], "pin") ? family(words[0]) : pin((void *)atol(words[2])) != 0;
}
