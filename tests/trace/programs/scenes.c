// Programs to trace: `scenes NAME [NUMBER]`. A comment in brackets marks a line that a test looks for.
#include "driver.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };
static long number;
static char **command;

// Every argument, in registers and on the stack, must arrive, and so must every result.
static void each(void) {
    Device device;
    uint32_t *pinned, *pageable = calloc(1, MIB), value = 77;
    OK(allocate(&device, MIB));
    OK(pin((void **)&pinned, MIB, 0));
    pageable[1] = 42;
    OK(upload(device, pageable, MIB, 0));  // [upload]
    OK(launch(store_word, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&device, &value}, 0));  // [store]
    for (int i = 0; i < 300; i++) LAUNCH(0);  // [launch]
    OK(download(pinned, device, 4096, 0));
    OK(synchronize(0));
    CHECK(pinned[0] == 77 && pinned[1] == 42);
    CHECK(launch(empty, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0) == 1);
    for (int i = 0; i < 1000; i++) OK(get_current(&context));
}

static __attribute__((noinline)) void helper(void) {
    LAUNCH(0);  // [helper]
}

// The same stack pointer, function and kernel, from lines that differ.
static void lines(void) {
    for (int i = 0; i < 50; i++) {
        LAUNCH(0);  // [first]
        LAUNCH(0);  // [second]
        helper();
    }
}

// The driver is reached through frames that are no part of the user's code.
void cudaLaunchEmpty(int (*launch)(), void *kernel);
static void runtime(void) {
    for (int i = 0; i < 50; i++) {
        cudaLaunchEmpty(launch, empty);  // [one]
        cudaLaunchEmpty(launch, empty);  // [other]
    }
}

static void flawed(void) {
    Device weights[20], device, scratch;
    char *pageable = calloc(8, MIB);
    for (int i = 0; i < 20; i++) {
        OK(allocate(&weights[i], MIB));
        OK(upload(weights[i], pageable, MIB, 0));
    }
    OK(allocate(&device, 8 * MIB));
    for (int step = 0; step < 10; step++) {
        OK(synchronize(0));
        OK(upload(device, pageable, 8 * MIB, 0));  // [large]
        OK(synchronize(0));
        OK(upload(device, pageable, 2 * MIB, 0));  // [smaller]
        OK(synchronize(0));
        OK(allocate(&scratch, MIB));  // [allocate]
        OK(release(scratch));  // [free]
        LAUNCH(0);
    }
}

static void *work(void *times) {
    void *stream;
    OK(set_current(context));
    OK(make_stream(&stream, 1, 0));
    for (long i = 0; i < (long)times; i++) LAUNCH(stream);
    for (int i = 0; i < 300; i++) OK(get_current(&(void *){0}));
    OK(synchronize(stream));
    return 0;
}

static void *launch_once(void *unused) {
    OK(set_current(context));
    LAUNCH(0);
    return 0;
}

// More threads than there are rings, a child that closes everything, and an exec.
static void family(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, (void *)100);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    for (int i = 0; i < 600; i++) pthread_create(threads, 0, launch_once, 0), pthread_join(*threads, 0);
    int status;
    work((void *)0);
    if (fork() == 0) {
        for (int fd = 3; fd < 1024; fd++) close(fd);
        work((void *)20);
        execl(command[0], command[0], "launches", "3", (char *)0);
    }
    work((void *)7);
    CHECK(wait(&status) > 0 && status == 0);
}

static void launches(void) {
    for (long i = 1; i <= number; i++) {
        LAUNCH(0);
        if (i % 100 == 0) OK(synchronize(0));
    }
}

// A query of the stream would spoil this.
static void capture(void) {
    void *stream, *graph;
    OK(make_stream(&stream, 1, 0));
    OK(begin_capture(stream, 0));
    for (int i = 0; i < 200; i++) {
        LAUNCH(stream);
        usleep(50);
    }
    OK(end_capture(stream, &graph));
}

static void crash(void) {
    launches();
    raise(SIGKILL);
}

// With the tracer stopped, the ring fills.
static void flood(void) {
    kill(getppid(), SIGSTOP);
    launches();
    kill(getppid(), SIGCONT);
}

// Makes as many launches as each line of input says, and answers it.
static void obey(void) {
    while (scanf("%ld", &number) == 1) {
        launches();
        puts("done"), fflush(stdout);
    }
}

int main(int count, char **words) {
    command = words;
    number = count > 2 ? atol(words[2]) : 0;
    start();
#define SCENE(name) if (!strcmp(words[1], #name)) return name(), 0;
    SCENE(each) SCENE(lines) SCENE(runtime) SCENE(flawed) SCENE(family) SCENE(launches)
    SCENE(capture) SCENE(crash) SCENE(flood) SCENE(obey)
    return 2;
}
