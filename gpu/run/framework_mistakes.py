"""Mistakes made through frameworks: `framework_mistakes.py CASE`, or `CASE fixed` for the correct twin."""

import sys


def index_out_of_range(bad: bool) -> None:
    import torch

    values = torch.ones(8, device="cuda")
    index = torch.tensor([800 if bad else 0]).cuda()
    picked = values[index]
    picked.cpu()


def graph_outlives_its_input(bad: bool) -> None:
    import cupy

    cupy.cuda.set_allocator(None)
    data, out = cupy.ones(1024), cupy.ones(1024)
    kernel = cupy.RawKernel('extern "C" __global__ void first(double* a, double* b) { *b = *a; }', "first")
    kernel.compile()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernel((1,), (1,), (data, out))
        graph = stream.end_capture()
        if bad:
            del data
        graph.launch()
        stream.synchronize()


if __name__ == "__main__":
    globals()[sys.argv[1]](len(sys.argv) == 2)
