// A bare loop of launches. For each line of input it times one burst and prints the microseconds a launch.
#include <chrono>
#include <cstdio>

__global__ void touch(float* out, const float* in, int n) {
    if (n < 0) *out = *in;
}

int main() {
    float *out, *in;
    cudaMalloc(&out, 1024);
    cudaMalloc(&in, 1024);
    for (int launches; std::scanf("%d", &launches) == 1;) {
        auto start = std::chrono::steady_clock::now();
        for (int index = 0; index < launches; index++) touch<<<1, 1>>>(out, in, index);
        if (cudaDeviceSynchronize()) return 1;
        std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        std::printf("%f\n", time.count() / launches);
        std::fflush(stdout);
    }
}
