// stress ROUNDS [fork]: 16 threads make about 20 correct calls a round, of every kind that the layer tracks.
// Each thread first makes one mistake, at one line, and "ready" is printed when all have. With `fork`, the main
// thread forks meanwhile, and each child calls the driver.
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#define MUST(call) \
    if (CUresult status = call) std::fprintf(stderr, "%s gave %d\n", #call, status), _exit(3)

constexpr int THREADS = 16;
static std::atomic<int> ready;

static void work(CUcontext context, int seed, long rounds) {
    std::mt19937 random(seed);
    MUST(cuCtxSetCurrent(context));
    CUmodule module;
    CUfunction fill;
    CUdeviceptr kept;
    MUST(cuModuleLoad(&module, "kernels.sm_90.cubin"));
    MUST(cuMemAlloc(&kept, 4096));
    if (!cuMemFree(kept + 64)) _exit(4);
    if (++ready == THREADS) std::puts("ready"), std::fflush(stdout);
    for (long round = 0; round < rounds; round++) {
        char host[256] = {};
        int n = 1;
        CUstream stream;
        CUevent event;
        CUdeviceptr plain, ordered, base;
        size_t size = 256 << random() % 4;
        MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        MUST(cuEventCreate(&event, 0));
        MUST(cuMemAlloc(&plain, size));
        MUST(cuMemAllocAsync(&ordered, size, stream));
        MUST(cuModuleGetFunction(&fill, module, "fill"));
        MUST(cuMemcpyHtoDAsync(plain, host, sizeof host, stream));
        MUST(cuMemsetD8Async(ordered, 0, size, stream));
        for (CUdeviceptr out : {plain, ordered, kept, plain + 128}) {
            void* arguments[] = {&out, &n};
            MUST(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
        }
        MUST(cuMemGetAddressRange(&base, nullptr, plain + 8));
        MUST(cuCtxGetCurrent(&context));
        MUST(cuEventRecord(event, stream));
        MUST(cuMemFreeAsync(ordered, stream));
        MUST(cuStreamSynchronize(stream));
        MUST(cuMemFree(plain));
        MUST(cuEventDestroy(event));
        MUST(cuStreamDestroy(stream));
        if (random() % 512 == 0) {
            MUST(cuModuleUnload(module));
            MUST(cuModuleLoad(&module, "kernels.sm_90.cubin"));
        }
    }
}

int main(int argc, char** argv) {
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    std::vector<std::thread> threads;
    for (int seed = 0; seed < THREADS; seed++) threads.emplace_back(work, context, seed, std::atol(argv[1]));
    for (int forks = 0; argc > 2 && forks < 40; forks++) {
        if (fork() == 0) _exit(cuInit(0) == CUDA_ERROR_NOT_INITIALIZED ? 0 : 5);
        int status;
        if (wait(&status) < 0 || status) return 6;
    }
    for (auto& thread : threads) thread.join();
}
