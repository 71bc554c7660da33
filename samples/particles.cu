// The source of particles.fatbin, which is built with CUDA 13.0:
//   nvcc -fatbin -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 \
//        -compress-mode=size particles.cu -o particles.fatbin

__device__ unsigned int steps_taken;
__managed__ float total_energy;

namespace physics {

__constant__ float gravity[3];

__global__ void __launch_bounds__(256) integrate(float3* velocity, float dt, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) velocity[i].z += gravity[2] * dt;
    if (i == 0) steps_taken++;
}

}  // namespace physics

template <class T>
__global__ void scale(T* data, T factor, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] *= factor;
}
template __global__ void scale<float>(float*, float, size_t);
template __global__ void scale<double>(double*, double, size_t);

extern "C" __global__ void sum_energy(const float* energy) {
    __shared__ float partial[100];
    partial[threadIdx.x] = energy[threadIdx.x];
    __syncthreads();
    atomicAdd(&total_energy, partial[99 - threadIdx.x]);
}
