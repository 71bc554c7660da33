"""Calls the library on PyTorch tensors: python caller.py FOLDER/libvector_add.so"""

import ctypes
import sys

import torch


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    library.vector_add.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t]
    library.vector_add_on.argtypes = [ctypes.c_uint, *library.vector_add.argtypes]

    a = torch.arange(10_000_000, dtype=torch.float32, device="cuda")
    b = torch.ones_like(a)
    total = torch.empty_like(a)

    status = library.vector_add(a.data_ptr(), b.data_ptr(), total.data_ptr(), a.numel())
    print("current context:", status, torch.equal(total, a + b))

    status = library.vector_add_on(a.device.index, a.data_ptr(), a.data_ptr(), total.data_ptr(), a.numel())
    print("named device:", status, torch.equal(total, a + a))


if __name__ == "__main__":
    main()
