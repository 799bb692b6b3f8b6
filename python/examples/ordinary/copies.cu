// Ordinary uses of the CUDA runtime, for benchmark_run.py. Each prints its name and its seconds.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <pthread.h>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

using Words = std::vector<unsigned>;
constexpr size_t BYTES = 512 << 20;
constexpr int REPEATS = 4, RANKS = 8;

void check(bool is_right, const char *what) {
    if (!is_right) fprintf(stderr, "%s has failed\n", what), exit(1);
}
#define CUDA(call) check((call) == cudaSuccess, #call)

// The mean counts the first time too, and so whatever must be set up for it.
template <class Work> double mean_seconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    for (int turn = 0; turn < REPEATS; turn++) work();
    CUDA(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / REPEATS;
}

template <class Work> void report(const char *name, Work work) { printf("%s %g\n", name, mean_seconds(work)); }

struct Buffers {
    Words sent, back;
    char *device;

    explicit Buffers(size_t bytes) : sent(bytes / 4), back(bytes / 4) {
        std::iota(sent.begin(), sent.end(), getpid());
        CUDA(cudaMalloc(&device, 2 * bytes));
    }
    void up(cudaMemcpyKind kind) { CUDA(cudaMemcpy(device, sent.data(), 4 * sent.size(), kind)); }
    void down() { CUDA(cudaMemcpy(back.data(), device, 4 * back.size(), cudaMemcpyDeviceToHost)); }
    ~Buffers() { check(sent == back, "the round trip"); }
};

void linear() {
    Buffers it(BYTES);
    report("cpp-up", [&] { it.up(cudaMemcpyHostToDevice); });
    report("cpp-down", [&] { it.down(); });
}

void default_kind() {
    Buffers it(BYTES);
    report("cpp-default-kind", [&] { it.up(cudaMemcpyDefault); });
    it.down();
}

void shapes() {
    Buffers it(BYTES);
    constexpr size_t ROW = 16 << 10, ITEMS = 128, ITEM = BYTES / ITEMS;
    report("cpp-2d", [&] {
        CUDA(cudaMemcpy2D(it.device, 2 * ROW, it.sent.data(), ROW, ROW, BYTES / ROW, cudaMemcpyHostToDevice));
    });
    CUDA(cudaMemcpy2D(it.back.data(), ROW, it.device, 2 * ROW, ROW, BYTES / ROW, cudaMemcpyDeviceToHost));
#if CUDART_VERSION >= 13000
    check(it.sent == it.back, "the 2-D copy");
    std::vector<void *> to, from;
    std::vector<size_t> sizes(ITEMS, ITEM);
    for (size_t at = 0; at < BYTES; at += ITEM) to.push_back(it.device + at), from.push_back(&it.sent[at / 4]);
    cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
    cudaStream_t stream;
    CUDA(cudaStreamCreate(&stream));
    report("cpp-batch", [&] {
        CUDA(cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), ITEMS, attributes, stream));
        CUDA(cudaStreamSynchronize(stream));
    });
    it.down();
#endif
}

// What has nothing to gain.
void small() {
    Buffers it(64 << 10);
    report("cpp-small", [&] { for (int turn = 0; turn < 2000; turn++) it.up(cudaMemcpyHostToDevice); });
    it.down();
    char *pinned;
    CUDA(cudaMallocHost(&pinned, 64 << 20));
    CUDA(cudaMalloc(&it.device, 64 << 20));
    report("cpp-pinned", [&] {
        for (int turn = 0; turn < 8; turn++) CUDA(cudaMemcpy(it.device, pinned, 64 << 20, cudaMemcpyDefault));
    });
}

// Each `append` is one call of `memcpy`.
void short_memcpy() {
    std::string text, word(256, 'x');
    report("cpp-short-memcpy", [&] {
        for (size_t turn = 0; turn < 5000000; turn++) {
            if (turn % 100 == 0) text.clear();
            text.append(word, 0, 2 + turn % 200);
        }
    });
    check(text.back() == 'x', "append");
}

// Processes that all copy at once. The time is the last one's.
void ranks() {
    auto barrier = (pthread_barrier_t *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &shared, RANKS);
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork()) continue;
        // If one fails, the others must not wait for it for ever.
        alarm(120);
        Buffers it(BYTES / 2);
        pthread_barrier_wait(barrier);
        double seconds = mean_seconds([&] {
            it.up(cudaMemcpyHostToDevice), it.down();
            pthread_barrier_wait(barrier);
        });
        if (rank == 0) printf("cpp-eight-ranks %g\n", seconds);
        return;
    }
    for (int status; wait(&status) > 0;) check(status == 0, "a rank");
}

int main(int count, char **words) {
    std::string name = count == 2 ? words[1] : "";
    if (name == "linear") linear();
    else if (name == "default-kind") default_kind();
    else if (name == "shapes") shapes();
    else if (name == "small") small();
    else if (name == "short-memcpy") short_memcpy();
    else if (name == "ranks") ranks();
    else check(false, "copies linear|default-kind|shapes|small|short-memcpy|ranks");
}
