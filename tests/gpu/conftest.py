"""These tests compare a GPU's results with the CPU's, in each library that has a GPU: real, or emulated."""

import os
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import pytest

from tercet._frameworks import library_named
from tercet._operators import OPERATORS

IS_EMULATED = "TERCET_EMULATED_DEVICE" in os.environ


class Gpu:
    is_emulated = IS_EMULATED

    def put(self, array):
        """An array on the GPU, with the same strides and misalignment."""
        if not isinstance(array, np.ndarray):
            return array
        base = array
        while isinstance(base.base, np.ndarray):
            base = base.base
        if array.size == 0 or not (base.flags.forc and base.dtype == array.dtype):
            return self.upload(array.copy())
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        return self.view(self.upload(base.ravel("K")), offset, array)

    def call(self, function, *arguments, **options):
        """With each NumPy array on the GPU, and the results back."""
        options = {name: self.put(value) for name, value in options.items()}
        results = function(*map(self.put, arguments), **options)
        return self.get_all(results)

    def get_all(self, results):
        return type(results)(*map(self.get, results)) if isinstance(results, tuple) else self.get(results)

    def backward(self, name, *operands, **options):
        """An operator's backward pass, as an autograd would call it."""
        results = library_named(self.name).run(OPERATORS[name].backward, [*map(self.put, operands)], options)
        return [*map(self.get, results)]


class CuPy(Gpu):
    name = "cupy"

    def __init__(self):
        import cupy

        self.cupy = cupy

    def upload(self, array):
        return self.cupy.asarray(array)

    def view(self, base, offset, like):
        return self.cupy.ndarray(like.shape, base.dtype, base.data + offset, like.strides)

    def get(self, array):
        assert isinstance(array, self.cupy.ndarray)
        return array.get()

    def manual_seed(self, seed):
        self.cupy.random.seed(seed)

    def side_stream(self):
        self.cupy.cuda.get_current_stream().synchronize()
        return self.cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def captured(self):
        """Records the block as a graph, which then runs. It gives a function that runs it again."""

        def replay():
            self.cupy.cuda.get_current_stream().synchronize()
            with stream:
                graph.launch()
                stream.synchronize()

        # The graph holds the addresses of scratch space, so nothing else may get that memory.
        self.pool = self.cupy.cuda.MemoryPool()
        with self.side_stream() as stream, self.cupy.cuda.using_allocator(self.pool.malloc):
            stream.begin_capture()
            try:
                yield replay
            finally:
                graph = stream.end_capture()
        replay()


class Torch(Gpu):
    name = "torch"

    def __init__(self):
        import torch

        self.torch = torch

    def upload(self, array):
        if array.dtype.name == "bfloat16":
            return self.upload(array.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(array.copy()).cuda()

    def view(self, base, offset, like):
        if min(like.strides, default=0) < 0:
            return self.upload(like)
        return base.as_strided(
            like.shape, [step // like.itemsize for step in like.strides], offset // like.itemsize
        )

    def get(self, array):
        assert array.is_cuda
        return array.cpu().numpy()

    def manual_seed(self, seed):
        self.torch.manual_seed(seed)

    def side_stream(self):
        self.torch.cuda.synchronize()
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    @contextmanager
    def captured(self):
        def replay():
            graph.replay()
            self.torch.cuda.synchronize()

        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            yield replay
        replay()


_LIBRARIES = [CuPy] if IS_EMULATED else [kind for kind in (Torch, CuPy) if find_spec(kind.name)]
assert _LIBRARIES, "the GPU tests need PyTorch or CuPy"
collect_ignore = [] if Torch in _LIBRARIES else ["test_autograd.py"]
collect_ignore += ["test_large.py"] if IS_EMULATED else []


@pytest.fixture(params=_LIBRARIES, ids=lambda kind: kind.name)
def gpu(request):
    return request.param()


def require_working_device():
    library = _LIBRARIES[0]()
    library.get(library.upload(np.zeros(1)))
