// A C++ program with flaws planted in it. A comment names each, and the finding that it is.
// It takes the arguments that harness.py does.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>

#define CHECK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1)

using Mended = std::set<std::string>;
constexpr size_t BYTES = 64 << 20, SCRATCH = 8 << 20, ITEMS = BYTES / sizeof(float);
constexpr int STEPS = 20, ROUNDS = 13, LAUNCHES = 3000, PIECES = 1500, SWEEPS = 1500;

__global__ void nudge(float *state) { state[threadIdx.x] += 1; }

template <int TIMES> __global__ void relax(float *field) {
    float &value = field[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < TIMES; i++) value = sinf(value);
}

std::vector<float> pageable(ITEMS, 1);
float *pinned, *field;
cudaStream_t stream;
cudaGraphExec_t nudges;

void step(const Mended &mended) {
    if (mended.count("upload")) {
        CHECK(cudaMemcpyAsync(field, pinned, BYTES, cudaMemcpyDefault, stream));
    } else {
        CHECK(cudaMemcpy(field, pageable.data(), BYTES, cudaMemcpyDefault));  // upload: pageable-copy
    }
    if (mended.count("launches")) {
        CHECK(cudaGraphLaunch(nudges, stream));
    } else {
        for (int i = 0; i < LAUNCHES; i++)
            nudge<<<1, 32, 0, stream>>>(field);  // launches: small-launches
    }
    if (mended.count("pieces")) {
        CHECK(cudaMemcpyAsync(field, pinned, PIECES * 256, cudaMemcpyHostToDevice, stream));
    } else {
        for (int i = 0; i < PIECES * 64; i += 64)
            CHECK(cudaMemcpy(field + i, pinned + i, 256, cudaMemcpyHostToDevice));  // pieces: small-copies
    }
    for (int i = 0; i < SWEEPS; i++) {
        relax<300><<<1, 256, 0, stream>>>(field);
        if (!mended.count("wait")) CHECK(cudaStreamSynchronize(stream));  // wait: wait-in-loop
    }
    CHECK(cudaStreamSynchronize(stream));
    void *scratch = nullptr, *staging = nullptr;
    if (!mended.count("allocate")) CHECK(cudaMalloc(&scratch, size_t{4} << 30));  // allocate: allocate-in-loop
    if (!mended.count("pin")) CHECK(cudaMallocHost(&staging, 4 * SCRATCH));  // pin: pin-in-loop
    relax<200><<<ITEMS / 256, 256, 0, stream>>>(field);
    CHECK(cudaStreamSynchronize(stream));
    if (scratch) CHECK(cudaFree(scratch));
    if (staging) CHECK(cudaFreeHost(staging));
}

double seconds(const Mended &mended, int steps) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < steps; i++) step(mended);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int count, char **words) {
    CHECK(cudaMallocHost(&pinned, BYTES));
    std::copy(pageable.begin(), pageable.end(), pinned);
    CHECK(cudaMalloc(&field, BYTES));
    CHECK(cudaStreamCreate(&stream));
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < LAUNCHES; i++) nudge<<<1, 32, 0, stream>>>(field);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&nudges, graph, 0));

    const Mended flaws = {"upload", "launches", "pieces", "wait", "allocate", "pin"};
    std::string mode = count == 2 ? words[1] : "";
    if (mode != "savings") return seconds(mode == "mended" ? flaws : Mended{}, STEPS) <= 0;
    // Turns, so that all meet the same noise.
    std::map<std::string, std::vector<double>> saved;
    for (int round = 0; round < ROUNDS; round++)
        for (const std::string &flaw : flaws) saved[flaw].push_back(seconds({}, 1) - seconds({flaw}, 1));
    const char *separator = "{";
    for (auto &[flaw, times] : saved) {
        std::sort(times.begin(), times.end());
        printf("%s\"%s\": %f", separator, flaw.c_str(), STEPS * times[ROUNDS / 2]);
        separator = ", ";
    }
    puts("}");
}
