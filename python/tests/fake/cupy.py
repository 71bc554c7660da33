"""The outline of CuPy that the hooks touch, for machines with no GPU: real CuPy does not start without one.

It compiles with nvcc and launches nothing. The GPU suite runs the same cases on real CuPy.
"""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy


class ndarray(numpy.ndarray):
    _c_contiguous = property(lambda self: self.flags.c_contiguous)
    data = property(lambda self: MemoryPointer())


class MemoryPointer:
    ptr = 0x7F00_0000_0000


def arange(count, dtype):
    return ndarray(count, dtype)


def zeros(shape, dtype, order):
    return ndarray(shape, dtype, order=order)


class CompileException(Exception):
    def get_message(self):
        return self.args[0]


class CUDADriverError(RuntimeError):
    status = 500


class Module:
    def load(self, image):
        self.image = image


@functools.cache
def _load(code):
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    source = Path(os.environ["CUPY_CACHE_DIR"], hashlib.sha1(code.encode()).hexdigest() + ".cubin.cu")
    cubin = source.with_suffix("")
    if not cubin.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(code)
        done = subprocess.run(["nvcc", "-cubin", "-arch=sm_90", source, "-o", cubin], capture_output=True, text=True)
        if done.returncode:
            raise CompileException(done.stderr)
    module = cuda.compiler.function.Module()
    module.load(cubin.read_bytes()[:-1])  # As CuPy does.
    return module


class RawKernel:
    max_threads_per_block, shared_size_bytes, max_dynamic_shared_size_bytes = 1024, 0, 49152
    kernel = property(lambda self: self._kernel())

    def __init__(self, code, name, options=(), backend="nvrtc"):
        self.code, self.name, self.options, self.backend, self.file_path = code, name, options, backend, None

    def __getstate__(self):
        state = {key: getattr(self, key) for key in ("code", "name", "options", "backend", "file_path")}
        return state | dict.fromkeys(("translate_cucomplex", "enable_cooperative_groups", "name_expressions"))

    def __setstate__(self, state):
        vars(self).update(state)

    def __call__(self, grid, block, args, **kwargs):
        self._kernel()

    def compile(self):
        self._kernel()

    def _kernel(self, log_stream=None):
        module = _load(self.code)
        if f"\0.text.{self.name}\0".encode() not in module.image:
            raise CUDADriverError("CUDA_ERROR_NOT_FOUND: named symbol not found")
        return SimpleNamespace(module=module)


class RawModule:
    module = property(lambda self: self._module())

    def __init__(self, *, code, path=None, options=(), backend="nvrtc", **others):
        self.code, self.file_path, self.options, self.backend = code, path, options, backend

    def compile(self):
        self._module()

    def _module(self, log_stream=None):
        return _load(self.code)

    def get_function(self, name):
        kernel = _CompiledRawKernel(self.code, name)
        kernel.compile()
        return kernel


_CompiledRawKernel = RawKernel
cuda = SimpleNamespace(
    compiler=SimpleNamespace(function=SimpleNamespace(Module=Module), CompileException=CompileException),
    driver=SimpleNamespace(CUDADriverError=CUDADriverError),
    Device=lambda: SimpleNamespace(compute_capability="90", attributes={"MaxSharedMemoryPerBlockOptin": 232448}),
    MemoryPointer=MemoryPointer,
    get_nvcc_path=lambda: shutil.which("nvcc"),
)
