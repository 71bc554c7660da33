// Calls the library on memory from cudaMalloc: nvcc caller.cu -L FOLDER -lvector_add -o caller
#include <cstdio>
#include <thread>

extern "C" int vector_add(const float* a, const float* b, float* sum, size_t n);
extern "C" int vector_add_on(unsigned device, const float* a, const float* b, float* sum, size_t n);

static void print(const char* what, int status, const float* sum) {
    float host[3];
    cudaMemcpy(host, sum, sizeof host, cudaMemcpyDeviceToHost);
    std::printf("%s: status %d, %g %g %g\n", what, status, host[0], host[1], host[2]);
}

int main() {
    float host[3] = {1, 2, 3}, *a, *sum;
    cudaMalloc(&a, sizeof host);
    cudaMalloc(&sum, sizeof host);
    cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);

    print("current context", vector_add(a, a, sum, 3), sum);

    // A new thread has no current context, so there the device must be named.
    int status;
    std::thread([&] { status = vector_add(a, sum, sum, 3); }).join();
    print("new thread", status, sum);
    std::thread([&] { status = vector_add_on(0, a, sum, sum, 3); }).join();
    print("new thread, device 0", status, sum);

    print("host memory", vector_add(host, a, sum, 3), sum);
    print("too long", vector_add(a, a, sum, 1000), sum);
}
