"""What `cuvet.enable()` adds to a kernel call after its first: checked and unchecked calls in alternating pairs.

Usage: overhead.py [pycuda] [cupy]
"""

import statistics
import sys
import time

import cuvet
import numpy as np

PAIRS, CALLS = 200, 200
SOURCE = 'extern "C" __global__ void axpy(float *y, const float *x, float a, int n) { if (n < 0) *y += a * *x; }'
A, N = np.float32(2), np.int32(32)


def compare(name, checked, unchecked, synchronize):
    def microseconds(call):
        synchronize()
        start = time.perf_counter()
        for index in range(CALLS):
            call(index)
        return (time.perf_counter() - start) / CALLS * 1e6

    microseconds(checked), microseconds(unchecked)
    added, alone = [], []
    for pair in range(PAIRS):
        times = {call: microseconds(call) for call in (checked, unchecked)[:: 1 if pair % 2 else -1]}
        added.append(times[checked] - times[unchecked])
        alone.append(times[unchecked])
    # The 95% confidence interval of a median, from the ranks around the middle.
    added.sort()
    reach = round(0.98 * PAIRS**0.5)
    low, middle, high = (added[PAIRS // 2 + offset] for offset in (-reach, 0, reach))
    print(f"{name:34} {statistics.median(alone):5.2f} us alone, {middle:+.2f} us ({low:+.2f} to {high:+.2f})")


def with_pycuda():
    import pycuda.autoinit
    from pycuda import driver, gpuarray
    from pycuda.compiler import SourceModule

    kernel = SourceModule(SOURCE).get_function("axpy").prepare("PPfi")
    x, y = (gpuarray.to_gpu(np.zeros(32, np.float32)) for _ in range(2))
    p, q, block = x.gpudata, y.gpudata, (32, 1, 1)
    styles = {
        "direct, gpuarray": ("__call__", lambda f: lambda i: f(kernel, y, x, A, N, block=block, grid=(1, 1))),
        "direct, mem_alloc": ("__call__", lambda f: lambda i: f(kernel, q, p, A, N, block=block, grid=(1, 1))),
        "prepared": ("prepared_call", lambda f: lambda i: f(kernel, (1, 1), block, q, p, 2.0, 32)),
        "prepared, a new grid": ("prepared_call", lambda f: lambda i: f(kernel, (i + 1, 1), block, q, p, 2.0, 32)),
    }
    for name, (method, style) in styles.items():
        hooked = getattr(driver.Function, method)
        compare(f"PyCUDA, {name}", style(hooked), style(hooked.__wrapped__), pycuda.autoinit.context.synchronize)


def with_cupy():
    import cupy

    kernels = [kind(SOURCE, "axpy") for kind in (cupy.RawKernel, cupy.RawKernel.__base__)]
    x, y = (cupy.zeros(32, np.float32) for _ in range(2))
    styles = {
        "RawKernel": lambda f: lambda i: f((1,), (32,), (y, x, A, N)),
        "RawKernel, a new grid": lambda f: lambda i: f((i + 1,), (32,), (y, x, A, N)),
    }
    for name, style in styles.items():
        compare(f"CuPy, {name}", *map(style, kernels), cupy.cuda.runtime.deviceSynchronize)


cuvet.enable()
for library in sys.argv[1:] or ["pycuda", "cupy"]:
    {"pycuda": with_pycuda, "cupy": with_cupy}[library]()
