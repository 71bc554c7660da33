__global__ void forgotten(int* data) { *data = 2; }

void launch_stale(int* data) { forgotten<<<1, 1>>>(data); }
