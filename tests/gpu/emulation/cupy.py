"""As much of CuPy as tercet and its tests use, on the stand-in driver."""

import ctypes
import itertools
import sys
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

_driver = ctypes.CDLL("libcuda.so.1")
_context = ctypes.c_void_p()
_driver.cuInit(0)
_driver.cuDevicePrimaryCtxRetain(ctypes.byref(_context), 0)
_current = threading.local()
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _call(name, *arguments):
    _driver.cuCtxPushCurrent_v2(_context)
    status = getattr(_driver, name)(*map(ctypes.c_uint64, arguments))
    _driver.cuCtxPopCurrent_v2(None)
    if status:
        raise (MemoryError if status == 2 else RuntimeError)(f"{name} failed with {status}")


class Device(nullcontext):
    id = 0


class Stream:
    _handles = itertools.count(16)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._handles)

    def __enter__(self):
        self._outer, _current.stream = get_current_stream(), self
        return self

    def __exit__(self, *_):
        _current.stream = self._outer

    def synchronize(self):
        _call("cuStreamSynchronize", self.ptr)

    def begin_capture(self):
        _call("emulatedBeginCapture", self.ptr)

    def is_capturing(self):
        status = ctypes.c_int()
        _call("cuStreamIsCapturing", self.ptr, ctypes.addressof(status))
        return bool(status)

    def end_capture(self):
        graph = ctypes.c_uint64()
        _call("emulatedEndCapture", self.ptr, ctypes.addressof(graph))
        return SimpleNamespace(launch=lambda: _call("emulatedLaunch", graph.value, get_current_stream().ptr))


def get_current_stream(device=0):
    return getattr(_current, "stream", Stream(null=True))


class _Memory:
    def __init__(self, size):
        self.stream, address, self.ptr = get_current_stream(), ctypes.c_uint64(), 0
        if size:
            _call("cuMemAllocAsync", ctypes.addressof(address), size, self.stream.ptr)
        self.ptr, self.size = address.value, size

    def __del__(self):
        if self.ptr and not sys.is_finalizing():
            _call("cuMemFreeAsync", self.ptr, self.stream.ptr)


class _Pointer:
    def __init__(self, memory, offset=0):
        self.memory, self.offset = memory, offset

    def __add__(self, offset):
        return _Pointer(self.memory, self.offset + offset)


class ndarray:
    device = Device()

    def __init__(self, shape, dtype, memptr=None, strides=None):
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), np.dtype(dtype)
        dense = tuple(int(np.prod(shape[axis + 1 :])) * self.dtype.itemsize for axis in range(self.ndim))
        self.strides = strides or dense
        self.flags = SimpleNamespace(c_contiguous=self.strides == dense)
        self.data = memptr or _Pointer(_Memory(int(np.prod(shape)) * self.dtype.itemsize))

    @property
    def __array_interface__(self):
        raise TypeError("an array on a GPU doesn't become NumPy's unasked")

    def __dlpack__(self, *, stream):
        """NumPy's capsule for the same addresses, with the device put right."""
        assert stream == -1
        is_brain, address = self.dtype.name == "bfloat16", self.data.memory.ptr + self.data.offset
        layout = {
            "shape": self.shape,
            "strides": self.strides,
            "typestr": "<u2" if is_brain else self.dtype.str,
        }
        interface = layout | {"data": (address or 1, False), "version": 3}
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self)).__dlpack__()
        tensor = _capsule_pointer(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = 2
        if is_brain:
            ctypes.c_uint8.from_address(tensor + 20).value = 4
        return capsule

    def _fetch(self):
        """A copy of all its memory, and its own part of that."""
        memory = self.data.memory
        whole = np.empty(memory.size, np.uint8)
        _call("cuMemcpyDtoHAsync_v2", whole.ctypes.data, memory.ptr, memory.size, get_current_stream().ptr)
        if 0 in self.shape:
            return whole, np.empty(self.shape, self.dtype)
        return whole, np.ndarray(self.shape, self.dtype, whole, self.data.offset, self.strides)

    def _store(self, whole):
        _call(
            "emulatedStore", self.data.memory.ptr, whole.ctypes.data, whole.nbytes, get_current_stream().ptr
        )

    def get(self):
        return self._fetch()[1].copy()

    def __setitem__(self, index, value):
        whole, own = self._fetch()
        own[index] = value.get()
        self._store(whole)


def empty(shape, dtype):
    return ndarray(shape, dtype)


def asarray(values):
    array = ndarray(values.shape, values.dtype)
    array._store(np.ascontiguousarray(values))
    return array


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    MemoryPool=lambda: SimpleNamespace(malloc=None),
    using_allocator=nullcontext,
    get_current_stream=get_current_stream,
    runtime=SimpleNamespace(runtimeGetVersion=lambda: 13000, getDeviceCount=lambda: 1),
)
random = SimpleNamespace(_state=np.random.RandomState())
random.seed = random._state.seed
random.randint = lambda *arguments: asarray(random._state.randint(*arguments))
