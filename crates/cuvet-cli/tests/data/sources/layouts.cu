// Kernels and variables of every form that the reader has to tell apart.
#include <cstdio>
#include <cuda_fp16.h>

struct Pair { char tag; double value; };
struct alignas(32) Wide { float lanes[8]; };
struct Large { int words[1200]; };
struct Empty {};

__device__ int zeroed;
__device__ short filled[3] = {1, 2, 3};
__constant__ double table[5];
__managed__ float shared_with_host;
namespace ns { __device__ long counter; }

__device__ __noinline__ int helper(int x) { volatile int slots[8]; slots[x & 7] = x; return slots[3]; }

extern "C" __global__ void none() { printf("a string is no global\n"); }
extern "C" __global__ void __launch_bounds__(128) bounded(int* out) { *out = helper(zeroed) + filled[1]; }
__global__ void mixed(char a, Pair b, __half c, Empty, const float4* d) { shared_with_host = a + b.value + (float)c + d->x; }
__global__ void wide(int a, Wide b, float* out) { *out = b.lanes[a] + table[a]; }
__global__ void large(int* out, Large in) { *out = in.words[*out] + ns::counter; }
__global__ void staged(float* data) {
    __shared__ float tile[100];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[99 - threadIdx.x];
}
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2, 1, 1) hopper_only(int* out) { *out = 9; }
#endif
