// Programs that do the unusual things that real ones do: `corners NAME`. Some need odd.c preloaded.
#include "driver.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { MIB = 1 << 20, RELAXED = 2 };

static void upload_in_a_loop(void *stream) {
    Device device;
    char *pageable = calloc(4, MIB);
    OK(allocate(&device, 4 * MIB));
    for (int step = 0; step < 10; step++) {
        OK(synchronize(stream));
        OK(upload(device, pageable, 4 * MIB, stream));
        LAUNCH(stream);
    }
}

static void *new_stream(void) {
    void *stream;
    OK(make_stream(&stream, 1, 0));
    return stream;
}

static void *capturing_stream(void) {
    void *stream = new_stream();
    OK(begin_capture(stream, RELAXED));
    return stream;
}

static void failed_capture(void) {
    void *stream = capturing_stream(), *graph;
    CHECK(end_capture(stream, &graph) == 905);
    upload_in_a_loop(stream);
}

static void beside_capture(void) {
    void *stream = capturing_stream(), *graph;
    upload_in_a_loop(new_stream());
    end_capture(stream, &graph);
}

static int wait_for_ever(void) {
    alarm(1);
    return ((int (*)(void))dlsym(RTLD_DEFAULT, "cuCtxSynchronize"))();
}

static void hang(void) {
    wait_for_ever();
}

static sigjmp_buf way_out;
static void leave(int signal) {
    siglongjmp(way_out, 1);
}

static void jump(void) {
    signal(SIGALRM, leave);
    if (!sigsetjmp(way_out, 1)) wait_for_ever();
    for (int i = 0; i < 10; i++) LAUNCH(0);
}

// Its stack ends just above its first frame.
static void fiber(void) {
    ucontext_t here, there;
    char *stack = mmap(0, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(mprotect(stack + MIB, MIB, PROT_NONE));
    OK(getcontext(&there));
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = MIB}, there.uc_link = &here;
    makecontext(&there, (void (*)(void))synchronize, 1, 0L);
    OK(swapcontext(&here, &there));
}

static void pending_error(void) {
    CHECK(!dlopen("./absent.so", RTLD_NOW));
    LAUNCH(0);
    CHECK(dlerror());
}

static void mapped(void) {
    char line[512];
    unsigned long from, to, total = 0;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "doorbell-rings") && sscanf(line, "%lx-%lx", &from, &to) == 2) total += to - from;
    CHECK(0 < total && total < 2 * MIB);
}

int main(int count, char **words) {
    start();
#define SCENE(name) if (!strcmp(words[1], #name)) return name(), 0;
    SCENE(failed_capture) SCENE(beside_capture) SCENE(hang) SCENE(jump) SCENE(fiber)
    SCENE(pending_error) SCENE(mapped)
    return 2;
}
