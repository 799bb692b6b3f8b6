// The usual first CUDA program, with an NVTX range around its work, and then a graph of it.
#include <nvtx3/nvToolsExt.h>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
    const int n = 1 << 20;
    std::vector<float> host(n, 1);
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMemset(y, 0, n * sizeof(float));

    nvtxRangePushA("work");
    cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice); // upload
    saxpy<<<n / 256, 256>>>(n, 2.5f, x, y); // launch

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 30; i++) saxpy<<<n / 256, 256, 0, stream>>>(n, 1, x, y);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&replay, graph, 0);
    for (int i = 0; i < 2; i++) cudaGraphLaunch(replay, stream);

    // On 6 × 3 blocks, with nothing to do: together, and from Hopper on in clusters too.
    int has_clusters;
    cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0);
    cudaLaunchAttribute ways[2] = {{cudaLaunchAttributeCooperative}, {cudaLaunchAttributeClusterDimension}};
    ways[0].val.cooperative = 1;
    ways[1].val.clusterDim = {2, 1, 1};
    for (unsigned way = 0; way < (has_clusters ? 3 : 1); way++) {
        cudaLaunchConfig_t config = {dim3(6, 3), dim3(32), 0, stream, ways + way % 2, 1 + way / 2};
        if (cudaLaunchKernelEx(&config, saxpy, 0, 1.f, (const float *)x, y)) return 2;
    }
    cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
    nvtxRangePop();
    return host[n - 1] != 62.5f;
}
