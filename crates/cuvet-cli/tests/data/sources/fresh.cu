void launch_stale(int* data);

__global__ void fresh(int* data) { *data = 1; }

int main() {
    fresh<<<1, 1>>>(nullptr);
    launch_stale(nullptr);
}
