// scenes NAME: one situation in which a program could tell that it is helped. Each checks itself.
#include "calls.h"
#include <dirent.h>
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#define SIZE (16 * MIB)

static Device device;
static char *source, *back;

static void round_trip(Device place) {
    static __thread uint64_t seed;
    fill(source, SIZE, ++seed);
    OK(cuMemcpyHtoD_v2(place, source, SIZE));
    OK(cuMemcpyDtoH_v2(back, place, SIZE));
    CHECK(!memcmp(source, back, SIZE));
}

static char *pin(void) {
    char *bytes;
    OK(cuMemHostAlloc(&bytes, SIZE, 0));
    return bytes;
}

static int count_threads(void) {
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static long mapped_kib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    return pages * (getpagesize() >> 10);
}

static void copies(void) {
    for (int turn = 0; turn < 4; turn++) round_trip(device);
}

static void all_helps(void) {
    copies();
    char *pinned = pin();
    memcpy(pinned, source, SIZE);
    OK(cuMemcpyHtoD_v2(device, pinned, 2 * MIB));
    CHECK(!memcmp(pinned, source, SIZE));
    OK(cuMemFreeHost(pinned));
}

// Prints how many threads its small calls, and then its large ones, have added.
static void threads(void) {
    char *pinned;
    OK(cuMemcpyHtoD_v2(device, source, 4096));
    int before = count_threads();
    OK(cuMemHostAlloc(&pinned, MIB, 0));
    for (int turn = 0; turn < 200; turn++) OK(cuMemcpyHtoD_v2(device, source, MIB - 1));
    memcpy(back, source, SIZE);
    printf("%d ", count_threads() - before);
    copies();
    printf("%d\n", count_threads() - before);
}

// The driver returns from this upload while its stream is held, and only then is the stream let go.
static void held_stream(void) {
    volatile uint32_t *gate;
    Device gate_on_device;
    Stream stream;
    // It is registered, so that nothing of ours is set up before the stream is held.
    OK(cuMemHostRegister_v2((void *)(gate = (uint32_t *)fresh(4)), 4, 2));
    OK(cuMemHostGetDevicePointer_v2(&gate_on_device, (void *)gate, 0));
    OK(cuStreamCreateWithPriority(&stream, 1, 0));
    *gate = 0;
    OK(cuStreamWaitValue32_v2(stream, gate_on_device, 1, 0));
    fill(source, MIB, 99);
    uint64_t sent = digest(source, MIB);
    OK(cuMemcpyHtoDAsync_v2(device, source, MIB, stream));
    memset(source, 0, MIB);
    // Nor may the held stream delay a pin, or a copy in another.
    pin();
    OK(cuMemcpyDtoH_v2(back, device + MIB, SIZE - MIB));
    *gate = 1;
    OK(cuMemcpyDtoHAsync_v2(back, device, MIB, stream));
    CHECK(digest(back, MIB) == sent);
}

static volatile int is_over;

static void *copy_until_over(void *unused) {
    OK(cuCtxSetCurrent(context));
    while (!is_over && !cuMemcpyHtoD_v2(device, source, SIZE)) {}
    return 0;
}

static pthread_t copy_in_background(void) {
    pthread_t thread;
    copies();
    OK(pthread_create(&thread, 0, copy_until_over, 0));
    usleep(20000);
    return thread;
}

// A child shares its parent's pinned memory, and copies into it with no worker to help.
static void forks(void) {
    char *pinned = pin();
    pthread_t thread = copy_in_background();
    for (int turn = 0, status; turn < 8; turn++) {
        fill(back, SIZE, turn);
        pid_t child = fork();
        if (!child) {
            alarm(60);
            memcpy(pinned, back, SIZE);
            if (turn % 2) execlp("true", "true", (char *)0);
            _exit(turn % 2);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(!memcmp(pinned, back, SIZE));
    }
    is_over = 1;
    pthread_join(thread, 0);
    round_trip(device);
}

static sem_t stopped;
static volatile int collections;

static void on_stop(int signal) {
    int before = collections;
    sem_post(&stopped);
    while (collections == before) usleep(100);
}

static void *call_until_over(void *unused) {
    OK(cuCtxSetCurrent(context));
    while (!is_over) OK(cuStreamSynchronize(PER_THREAD));
    return 0;
}

// As a garbage collector does. A thread may be stopped with one of the driver's locks in hand.
static void stop_the_world(void) {
    pthread_t threads[2] = {copy_in_background()};
    OK(pthread_create(&threads[1], 0, call_until_over, 0));
    sem_init(&stopped, 0, 0);
    signal(SIGUSR1, on_stop);
    for (; collections < 100; collections++) {
        usleep(2000);
        for (int at = 0; at < 2; at++) pthread_kill(threads[at], SIGUSR1);
        for (int at = 0; at < 2; at++) sem_wait(&stopped);
    }
    is_over = 1;
    for (int at = 0; at < 2; at++) pthread_join(threads[at], 0);
}

// A download into a part of a fresh mapping does not keep it from growing.
static void remap(void) {
    round_trip(device);
    char *bytes = fresh(4 * SIZE);
    OK(cuMemcpyDtoH_v2(bytes + SIZE, device, SIZE));
    bytes = mremap(bytes, 4 * SIZE, 8 * SIZE, MREMAP_MAYMOVE);
    CHECK(bytes != MAP_FAILED && !memcmp(bytes + SIZE, source, SIZE));
}

// Only the first finds untouched pages.
static void memsets(void) {
    char *bytes = fresh(2 * SIZE + 2);
    pin();
    for (int value = 0x1a7; value < 0x1a9; value++) {
        CHECK(memset(bytes + 1, value, 2 * SIZE) == bytes + 1);
        CHECK(!bytes[0] && bytes[1] == (char)value && !bytes[2 * SIZE + 1]);
        CHECK(!memcmp(bytes + 1, bytes + 2, 2 * SIZE - 1));
    }
}

// The first `memcpy` has no workers, and the copy that follows it starts them.
static void own_staging(void) {
    OK(cuMemHostRegister_v2(back, SIZE, 0));
    for (int turn = 0; turn < 3; turn++) {
        fill(source, SIZE, turn);
        memcpy(back, source, SIZE);
        for (int part = 0; part < 50; part++) OK(cuMemcpyHtoD_v2(device, back, 2 * MIB));
        CHECK(!memcmp(back, source, SIZE));
    }
}

static void exit_in_mid_copy(void) {
    copy_in_background();
    exit(0);
}

static void exec_in_mid_copy(void) {
    copy_in_background();
    execlp("true", "true", (char *)0);
    CHECK(0);
}

static char *of_handler;
static volatile int handled;

static void on_timer(int signal) {
    memset(of_handler, 0, SIZE);
    memcpy(of_handler, source, SIZE);
    CHECK(!memcmp(of_handler, source, SIZE));
    handled++;
}

static void memcpy_in_a_handler(void) {
    char *pinned = pin();
    of_handler = pin();
    fill(source, SIZE, 1);
    signal(SIGVTALRM, on_timer);
    for (int turn = 0; turn < 10; turn++) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 1000}}, 0);
        while (handled == turn) {
            errno = ENOTTY;
            memcpy(pinned, source, SIZE);
            CHECK(errno == ENOTTY);
        }
        CHECK(!memcmp(pinned, source, SIZE));
    }
}

static pthread_t main_thread;

static void on_fault(int signal) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    mprotect(back, SIZE, PROT_READ | PROT_WRITE);
    handled++;
}

// As a garbage collector does, to learn which pages are written.
static void write_barrier(void) {
    char *pinned = pin();
    main_thread = pthread_self();
    signal(SIGSEGV, on_fault);
    copies();
    memcpy(pinned, source, SIZE);
    for (int turn = 0; turn < 2; turn++) {
        memset(back, 0, SIZE);
        OK(mprotect(back + MIB, SIZE - 2 * MIB, PROT_READ));
        if (turn) memcpy(back, pinned, SIZE);
        else OK(cuMemcpyDtoH_v2(back, device, SIZE));
        CHECK(handled == turn + 1 && !memcmp(back, source, SIZE));
    }
}

// Only the fake's primary contexts can be used.
static int has_own_contexts(void) {
    return !dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fake_control");
}

// What a context had pinned goes with it.
static void contexts(void) {
    long early = 0;
    for (int turn = 0; turn < 6; turn++) {
        int is_own = has_own_contexts() && turn % 2;
        void *current;
        OK(is_own ? cuCtxCreate_v2(&current, 0, 0) : cuDevicePrimaryCtxRetain(&current, 0));
        OK(cuCtxSetCurrent(current));
        OK(cuMemAlloc_v2(&device, SIZE));
        round_trip(device);
        for (int pins = 0; pins < 8; pins++) pin();
        OK(is_own ? cuCtxDestroy_v2(current) : cuDevicePrimaryCtxReset_v2(0));
        CHECK(cuMemcpyHtoD_v2(device, source, SIZE) != 0);
        if (turn == 1) early = mapped_kib();
    }
    CHECK(mapped_kib() - early < 100 << 10);
}

// With no context current, the end of one must not be taken for the end of all.
static void another_context_ends(void) {
    char *pinned = pin();
    void *other;
    fill(pinned, SIZE, 1);
    OK(has_own_contexts() ? cuCtxCreate_v2(&other, 0, 0) : cuDevicePrimaryCtxRetain(&other, 1));
    OK(cuCtxSetCurrent(0));
    OK(has_own_contexts() ? cuCtxDestroy_v2(other) : cuDevicePrimaryCtxReset_v2(1));
    OK(cuCtxSetCurrent(context));
    OK(cuMemcpyHtoD_v2(device, pinned, SIZE));
    OK(cuMemcpyDtoH_v2(back, device, SIZE));
    CHECK(!memcmp(back, pinned, SIZE));
    OK(cuMemFreeHost(pinned));
}

static void two_gpus(void) {
    void *second;
    Device other;
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    for (int turn = 0; turn < 2; turn++) {
        OK(cuCtxSetCurrent(second));
        OK(cuMemAlloc_v2(&other, SIZE));
        round_trip(other);
        OK(cuCtxSetCurrent(context));
        round_trip(device);
    }
    printf("%d\n", cuMemcpyHtoD_v2(other, source, SIZE));
}

// Memory from a pool, and a reservation that is mapped in parts, at first with a hole.
static void mappings(void) {
    struct { int type, handles, place, id; uint64_t rest[2]; } properties = {1, 0, 1, 0};
    struct { int place, id, flags; } access = {1, 0, 3};
    Device start;
    uint64_t part;
    OK(cuMemAllocAsync(&start, SIZE, 0));
    round_trip(start);
    OK(cuMemAddressReserve(&start, SIZE, 0, 0, 0));
    for (int turn = 0; turn < 4; turn++) {
        Device at = start + (turn + 2) % 4 * SIZE / 4;
        if (turn == 3) CHECK(cuMemcpyHtoD_v2(start, source, SIZE) == 1);
        OK(cuMemCreate(&part, SIZE / 4, &properties, 0));
        OK(cuMemMap(at, SIZE / 4, 0, part, 0));
        OK(cuMemSetAccess(at, SIZE / 4, &access, 1));
    }
    round_trip(start);
}

// It checks nothing, so that only `--verify` can find wrong bytes.
static void one_way(void) {
    fill(source, SIZE, 1);
    OK(cuMemcpyHtoD_v2(device, source, SIZE));
}

int main(int count, char **words) {
#define SCENE(name) {#name, name}
    static const struct { const char *name; void (*play)(void); } scenes[] = {
        SCENE(copies), SCENE(all_helps), SCENE(threads), SCENE(held_stream), SCENE(forks),
        SCENE(exit_in_mid_copy), SCENE(exec_in_mid_copy), SCENE(memcpy_in_a_handler), SCENE(write_barrier),
        SCENE(contexts), SCENE(two_gpus), SCENE(mappings), SCENE(one_way), SCENE(stop_the_world),
        SCENE(remap), SCENE(memsets), SCENE(own_staging), SCENE(another_context_ends)};
    // A deadlock fails, and does not hang the tests.
    alarm(120);
    start();
    OK(cuMemAlloc_v2(&device, SIZE));
    source = fresh(SIZE), back = fresh(SIZE);
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++)
        if (!strcmp(words[1], scenes[at].name)) return scenes[at].play(), 0;
    CHECK(!"a known scene");
}
