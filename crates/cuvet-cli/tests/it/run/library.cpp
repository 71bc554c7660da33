// Built under two names: one that cuvet takes for a library of NVIDIA's, and one that it takes for the user's.
#include <cuda.h>

static CUfunction start() {
    CUcontext context;
    CUmodule module;
    CUfunction function;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoad(&module, "kernels.sm_90.cubin");
    cuModuleGetFunction(&function, module, "fill");
    return function;
}

extern "C" int probe() {
    start();
    return 1 + cuMemGetAddressRange(nullptr, nullptr, 0x5ca1ab1e00);
}

extern "C" int launch_nothing() {
    CUdeviceptr out = 0;
    void* arguments[] = {&out, &out};
    return 1 + cuLaunchKernel(start(), 0, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
}

extern "C" int launch_after_failed_lookup() {
    CUmodule module;
    CUfunction function = nullptr;
    cuFuncGetModule(&module, start());
    cuModuleGetFunction(&function, module, "absent");
    return 1 + cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}
