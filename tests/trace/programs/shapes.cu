// What only the real runtime and driver can show: `shapes copies|legacy|managed [mended]`.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1)

constexpr size_t MIB = 1 << 20;
bool mended;

__global__ void relax(float *field, int rounds) {
    float &value = field[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < rounds; i++) value = sinf(value);
}

// Each copy has a size of its own.
void copies() {
    std::vector<char> pageable(MIB);
    char *pinned, *device, *managed;
    CHECK(cudaMallocHost(&pinned, MIB));
    CHECK(cudaMalloc(&device, MIB));
    CHECK(cudaMallocManaged(&managed, MIB));
    CHECK(cudaMemcpy(device, pageable.data(), 1000, cudaMemcpyDefault));
    CHECK(cudaMemcpy(pinned, device, 2000, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpyAsync(device, managed, 3000, cudaMemcpyDefault));
    CHECK(cudaMemcpy2D(device, 512, pinned, 512, 400, 10, cudaMemcpyHostToDevice));
    cudaMemcpy3DParms volume = {};
    volume.srcPtr = make_cudaPitchedPtr(device, 512, 512, 10);
    volume.dstPtr = make_cudaPitchedPtr(pageable.data(), 512, 512, 10);
    volume.extent = make_cudaExtent(100, 10, 5);
    volume.kind = cudaMemcpyDeviceToHost;
    CHECK(cudaMemcpy3D(&volume));
    cudaLaunchConfig_t config = {};
    config.gridDim = config.blockDim = 1;
    CHECK(cudaLaunchKernelEx(&config, relax, (float *)device, 1));  // [extended]
    relax<<<1, 1>>>((float *)device, 1);  // [plain]
}

void legacy() {
    constexpr size_t PIECES = 16, ITEMS = 2 * MIB, BYTES = ITEMS * sizeof(float);
    float *host, *device;
    cudaStream_t streams[4];
    CHECK(cudaMallocHost(&host, PIECES * BYTES));
    CHECK(cudaMalloc(&device, PIECES * BYTES));
    for (auto &stream : streams) CHECK(cudaStreamCreate(&stream));
    for (int step = 0; step < 100; step++) {
        for (size_t i = 0, at = 0; i < PIECES; i++, at += ITEMS) {
            cudaStream_t stream = streams[i % 4];
            CHECK(cudaMemcpyAsync(device + at, host + at, BYTES, cudaMemcpyDefault, stream));
            relax<<<ITEMS / 256, 256, 0, mended ? stream : 0>>>(device + at, 60);  // [legacy]
            CHECK(cudaMemcpyAsync(host + at, device + at, BYTES, cudaMemcpyDefault, stream));
        }
        CHECK(cudaDeviceSynchronize());
    }
}

void managed() {
    constexpr size_t ITEMS = 16 * MIB, BYTES = ITEMS * sizeof(float);
    float *field;
    CHECK(cudaMallocManaged(&field, BYTES));
    for (int step = 0; step < 20; step++) {
        for (size_t i = 0; i < ITEMS; i += 1024) field[i] = step;
        relax<<<ITEMS / 256, 256>>>(field, 1);  // [managed]
        CHECK(cudaDeviceSynchronize());
    }
}

int main(int count, char **words) {
    std::string scene = words[1];
    mended = count > 2;
    CHECK(cudaFree(0));
    auto start = std::chrono::steady_clock::now();
    scene == "copies" ? copies() : scene == "legacy" ? legacy() : managed();
    CHECK(cudaDeviceSynchronize());
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    fprintf(stderr, "%s took %.3f s\n", words[1], time.count());
}
