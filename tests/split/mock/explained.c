// A program to explain. Its first argument names one of the functions in `main`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(1)

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int);
int cuMemAlloc_v2(uint64_t *, size_t), cuMemFree_v2(uint64_t);
int cuMemcpyHtoDAsync_v2(uint64_t, const void *, size_t, void *);
int cuLaunchHostFunc(void *, void *, _Atomic int *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                   void **, void **);

static uint64_t on_gpu;

// A copy is known by its length.
static void copy(size_t length) {
    cuMemcpyHtoDAsync_v2(on_gpu, "", length, 0);
}

static void basic(void) {
    uint64_t pointer = on_gpu + 64;
    uint32_t value = 7;
    void *arguments[] = {&pointer, &value};
    cuMemcpyHtoDAsync_v2(on_gpu + 32, "", 100, 0); // copy
    cuLaunchKernel("_Z4fill\033Pjj", 7, 5, 3, 11, 3, 2, 512, 0, arguments, 0); // launch
    cuMemFree_v2(on_gpu);
    cuMemAlloc_v2(&on_gpu, 2048); // second
    copy(1);
}

static void many(void) {
    for (int length = 1; length <= 3000; length++) copy(length);
}

static void *fifty(void *first) {
    for (int i = 0; i < 50; i++) copy((long)first + i);
    return 0;
}

static void threads(void) {
    pthread_t all[4];
    for (long i = 0; i < 4; i++) pthread_create(&all[i], 0, fifty, (void *)(1000 * (i + 1)));
    for (int i = 0; i < 4; i++) pthread_join(all[i], 0);
}

static _Atomic int until;

static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;

static void *stay_in_driver(void *blocks) {
    pthread_mutex_lock(&creating), pthread_mutex_unlock(&creating);
    sigset_t all;
    sigfillset(&all);
    if (blocks) pthread_sigmask(SIG_BLOCK, &all, 0);
    cuLaunchHostFunc(0, 0, &until);
    return 0;
}

// Runs `work` while another thread is in a call, which ends only afterwards.
static void beside_a_call(void (*work)(void), long blocks) {
    pthread_t thread;
    until = 0;
    // pthread_create blocks this thread's signals for a moment, and a call then would not be guarded.
    pthread_mutex_lock(&creating);
    pthread_create(&thread, 0, stay_in_driver, (void *)blocks);
    pthread_mutex_unlock(&creating);
    while (!until) usleep(100);
    work();
    until = 1;
    pthread_join(thread, 0);
}

static void one_copy(void) {
    copy(5);
}

static void one_copy_with_no_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    copy(5);
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

static void waits(void) {
    beside_a_call(one_copy, 0);
    beside_a_call(one_copy_with_no_signals, 0);
    beside_a_call(one_copy, 1);
    one_copy_with_no_signals();
    copy(6);
}

static char *lazy, small_stack[12 << 10];
static volatile sig_atomic_t faults, traps;

static void open_page(int signal, siginfo_t *info, void *context) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, 0, &blocked);
    char *frame = __builtin_frame_address(0);
    CHECK(info->si_addr == lazy && sigismember(&blocked, SIGUSR1));
    CHECK(sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGUSR2));
    CHECK(frame > small_stack && frame < small_stack + sizeof small_stack);
    mprotect(lazy, 4096, PROT_WRITE);
    faults++;
}

static void count_trap(int signal) {
    traps++;
}

static void fault(void) {
    mprotect(lazy, 4096, PROT_NONE);
    *(volatile char *)lazy = 1;
}

static struct sigaction opener = {.sa_sigaction = open_page, .sa_flags = SA_SIGINFO | SA_ONSTACK};

static void install_and_fault(void) {
    CHECK(sigaction(SIGSEGV, &opener, 0) == 0);
    fault();
    raise(SIGTRAP);
}

static void prepare_faults(void) {
    lazy = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaddset(&opener.sa_mask, SIGUSR1);
    CHECK(sigaltstack(&(stack_t){.ss_sp = small_stack, .ss_size = sizeof small_stack}, 0) == 0);
    sigaction(SIGSEGV, &opener, 0);
}

// Its handlers come before the first guard, after it, and in the middle of one.
static void handlers(void) {
    struct sigaction old;
    prepare_faults();
    copy(1);
    fault();
    CHECK(sigaction(SIGSEGV, 0, &old) == 0 && old.sa_sigaction == open_page);
    CHECK(signal(SIGTRAP, count_trap) == SIG_DFL);
    copy(2);
    __asm__("int3");
    signal(SIGSEGV, SIG_DFL);
    beside_a_call(install_and_fault, 0);
    if (fork() == 0) fault(), _exit(faults);
    int status;
    wait(&status);
    CHECK(faults == 2 && traps == 2 && WEXITSTATUS(status) == 3);
}

static void large_frame(int signal) {
    volatile char frame[2 * sizeof small_stack];
    for (size_t i = 0; i < sizeof frame; i += 512) frame[i] = 1;
    fault();
}

// A profiler's timer, whose handler needs more than the small stack, and faults.
static void timer(void) {
    prepare_faults();
    signal(SIGALRM, large_frame);
    ualarm(500, 500);
    for (int i = 0; i < 19; i++) copy(1);
    ualarm(0, 0);
    CHECK(faults > 0);
}

// This is `signal` in strict ISO C.
void (*__sysv_signal(int, void (*)(int)))(int);

static void strict(void) {
    copy(1);
    CHECK(__sysv_signal(SIGSEGV, count_trap) == SIG_DFL);
    copy(2);
    CHECK(__sysv_signal(SIGSEGV, SIG_DFL) == count_trap);
    copy(3);
}

static void cancels(void) {
    pthread_t thread;
    pthread_create(&thread, 0, stay_in_driver, 0);
    while (!until) usleep(100);
    pthread_cancel(thread), pthread_join(thread, 0);
    copy(1);
}

static int started[2];

static void outlive_parent(void) {
    CHECK(write(started[1], "", 1) == 1);
    // doorbell takes its library away as it ends.
    char *library = strtok(strdup(getenv("LD_PRELOAD")), ":");
    while (access(library, F_OK) == 0) usleep(1000);
    one_copy_with_no_signals();
    puts("survived");
}

static void daemonizes(void) {
    void *context;
    CHECK(pipe(started) == 0);
    if (fork()) exit(read(started[0], &context, 1) != 1);
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    beside_a_call(outlive_parent, 0);
}

static void crashes(void) {
    copy(1);
    *(volatile char *)8 = 1;
}

static sigjmp_buf timeout;

static void jump(int signal) {
    siglongjmp(timeout, 1);
}

static void *interrupt(void *thread) {
    while (!until) usleep(100);
    pthread_kill(*(pthread_t *)thread, SIGALRM);
    return 0;
}

static void jumps(void) {
    pthread_t this = pthread_self(), other;
    signal(SIGALRM, jump);
    pthread_create(&other, 0, interrupt, &this);
    if (!sigsetjmp(timeout, 1)) cuLaunchHostFunc(0, 0, &until);
    copy(9);
}

// As NVTX's header does: it loads the tool, and lets it fill in a table of functions.
static void *functions[16], **slots[16];

static int table_of(int module, void ****table, unsigned *size) {
    for (int i = 0; i < 16; i++) slots[i] = &functions[i];
    *table = slots, *size = 16;
    return module == 1;
}

static const void *export_table(unsigned id) {
    static const struct { size_t size; void *table_of; } callbacks = {16, table_of};
    return id == 1 ? &callbacks : 0;
}

static void ranges(void) {
    void *tool = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_LAZY);
    CHECK(((int (*)(void *))dlsym(tool, "InitializeInjectionNvtx2"))(export_table));
    int (*push)(const char *) = functions[9], (*pop)(void) = functions[11];
    uint64_t (*start)(const int *) = functions[6];
    void (*end)(uint64_t) = functions[7];
    copy(1);
    push("Schritt"), copy(2), push("Schritt ü"), copy(3), push("inner"), copy(4);
    CHECK(pop() == 2);
    copy(5), pop(), copy(6), pop();
    uint64_t id = start(L"Schritt ü");
    copy(7), end(id), copy(8);
}

int main(int count, char **words) {
    void *context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuMemAlloc_v2(&on_gpu, 4096); // first
#define RUN(name) if (!strcmp(words[1], #name)) name();
    RUN(basic) RUN(many) RUN(threads) RUN(waits) RUN(handlers) RUN(crashes) RUN(jumps) RUN(ranges)
    RUN(timer) RUN(strict) RUN(cancels) RUN(daemonizes)
    return count > 2 ? atoi(words[2]) : 0;
}
